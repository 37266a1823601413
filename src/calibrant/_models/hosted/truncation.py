"""Telling, from the input tokens that a server reports, that it read only a part of the prompt."""

import re
import string
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from calibrant._models.hosted.faults import Fault
from calibrant._models.hosted.replies import Response

_DENSE = "\u3000-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Chinese, Japanese and Korean
_PUNCTUATION = re.escape(string.punctuation)
# Anything else is a letter, since Indian scripts write vowels as marks, which `\w` leaves out.
_LETTER = rf"[^\s\d{_PUNCTUATION}{_DENSE}]"
# Tokenizers split text at these borders before they merge anything, and have few tokens longer than this.
_PIECE = re.compile(
    rf"[{_DENSE}]{{1,5}}|\d{{1,3}}|[{_PUNCTUATION}]?{_LETTER}{{1,16}}|[{_PUNCTUATION}]{{1,128}}"
)
_MARGIN = 0.75
# No context is this small. Some servers report a placeholder, or only the tokens that they had not cached.
_LEAST_CREDIBLE = 500
_ESTIMATED_TOKENS = 1 / 4  # for a character, from a gateway that does not count them
# Some releases of Ollama fill the context to its last token or the one before. Others keep half, and two.
_OLLAMA_CUTS = {2**power + offset for power in range(9, 19) for offset in (-1, 0, 2)}
_SMALLEST_OLLAMA_DEFAULT = 2048
_OLLAMA_PORT = ":11434"

Send = Callable[[dict[str, Any]], Awaitable[Response | Fault]]


def fewest_tokens(turns: Sequence[str]) -> int:
    """About the least that any tokenizer makes of these texts."""
    return sum(_PIECE.subn("", turn)[1] for turn in turns)


async def truncation(
    turns: Sequence[str], sent: Mapping[str, Any], response: Response, by_ollama: bool, send: Send
) -> Fault | None:
    """The fault, where the reply is to a prompt that was cut."""
    read = response.tokens.input
    if response.tokens.cached > read:  # this server counts them apart
        read += response.tokens.cached
    if read < _LEAST_CREDIBLE:
        return None
    characters = sum(map(len, turns))
    if not by_ollama and read >= _MARGIN * _ESTIMATED_TOKENS * characters:
        return None
    if read >= _MARGIN * fewest_tokens(turns):
        if not by_ollama or read not in _OLLAMA_CUTS:
            return None
        # The prompt was cut, or it has this length by chance. A longer one tells which.
        longer = await send(_lengthened(sent))
        if isinstance(longer, Fault):
            return longer
        if longer.tokens.input > read:
            return None
    return Fault(
        "overflow",
        f"the server cut the prompt, and read only {read:,} tokens of its {characters:,} characters. "
        "Give the model a longer context: for Ollama, start the server with a higher "
        "OLLAMA_CONTEXT_LENGTH, since its /v1 route ignores `num_ctx`",
    )


def _lengthened(sent: Mapping[str, Any]) -> dict[str, Any]:
    *earlier, last = sent["messages"]
    longer = {**last, "content": f"{last['content']}\nOne more line."}
    limits = {name: 1 for name in ("max_tokens", "max_completion_tokens") if name in sent}
    return {**sent, **limits, "messages": [*earlier, longer]}


def is_ollama(model: str, endpoint: Sequence[str]) -> bool:
    """As far as can be told before a call."""
    return model.startswith(("ollama/", "ollama_chat/")) or any(_OLLAMA_PORT in place for place in endpoint)


def may_overflow_ollama(turns: Sequence[str]) -> bool:
    """Whether a prompt could be longer than the smallest context that Ollama has had by default."""
    return fewest_tokens(turns) > _SMALLEST_OLLAMA_DEFAULT / 2
