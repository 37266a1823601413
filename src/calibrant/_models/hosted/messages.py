"""A dialogue's turns as the `messages` of a call."""

import re
from collections.abc import Sequence
from itertools import cycle
from typing import Any


def messages_of(model: str, turns: Sequence[str], shared: int) -> list[dict[str, Any]]:
    """`shared` is how many characters at the start other calls have too."""
    messages: list[dict[str, Any]] = []
    for role, turn in zip(cycle(("user", "assistant")), turns):
        messages.append({"role": role, "content": _encodable(turn)})
    # Claude caches a prefix only where it is marked; other providers find it themselves.
    if shared and ("claude" in model or "anthropic" in model):
        text = messages[0]["content"]
        messages[0]["content"] = [
            {"type": "text", "text": text[:shared], "cache_control": {"type": "ephemeral"}},
            {"type": "text", "text": text[shared:]},
        ]
    return messages


def _encodable(text: str) -> str:
    """Half of an emoji, left by a tool that cut a string, cannot be encoded."""
    if text.isascii():
        return text
    return re.sub("[\ud800-\udfff]", "\ufffd", text)
