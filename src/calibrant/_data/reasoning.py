"""A model's hidden reasoning, where it is marked inside the text of a reply."""

import re

_TAGS = ("think", "thinking", "thought", "reasoning", "seed:think")
# What opens a block, and what closes it.
_BLOCKS = {f"<{tag}>": f"</{tag}>" for tag in _TAGS} | {
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|channel>thought": "<channel|>",
}
_OPENING = re.compile(rf"\s*({'|'.join(map(re.escape, _BLOCKS))})", re.IGNORECASE | re.ASCII)
# Some chat templates open the block in the prompt, so that the reply only closes it.
_LONE_CLOSING = re.compile(r"\n</think>\n|</think>\n\n")
_REPLY_MARK = re.compile(r"<\|(?:begin_of_solution|end_of_solution|START_RESPONSE|END_RESPONSE)\|>")

# OpenAI's Harmony format has a message for each channel. A decoder may have dropped its special tokens.
_HARMONY = re.compile(r"\s*(?:<\|start\|>assistant)?<\|channel\|>")
_CHANNEL = re.compile(
    r"<\|channel\|>(\w+)(.{0,200}?)<\|message\|>(.*?)(?:<\|(?:end|return|call)\|>|\Z)", re.S
)
_BARE_HARMONY = re.compile(r"\s*(?:assistant)?analysis(?=.*assistantfinal|(?:We|The|User|Need|I) )", re.S)

# Lower-case text without any of these holds no reasoning.
MARKS = ("think", "thought", "reasoning", "analysis", "<|channel")


def without_reasoning(text: str) -> str:
    """A reply without the reasoning that it starts with. Empty where that never ends."""
    if _HARMONY.match(text):
        return "\n".join(filter(None, (_spoken(*message) for message in _CHANNEL.findall(text))))
    if _BARE_HARMONY.match(text):
        return text.partition("assistantfinal")[2]
    start = 0
    while opening := _OPENING.match(text, start):
        closer = re.escape(_BLOCKS[opening[1].lower()])
        closing = re.compile(rf"{closer}\s*", re.IGNORECASE).search(text, opening.end())
        if closing is None:
            return ""
        start = closing.end()
    if not start and "<think>" not in text and (closing := _LONE_CLOSING.search(text)):
        return text[closing.end() :].lstrip()
    if _REPLY_MARK.match(text, start):
        return _REPLY_MARK.sub("", text[start:]).strip()
    return text[start:]


def _spoken(channel: str, header: str, text: str) -> str:
    if tool := re.search(r"to=(?:functions\.)?([\w.-]+)", header):
        return f"[tool call] {tool[1]}({text})"
    return "" if channel == "analysis" else text
