"""A field as the text that a judge or a person reads."""

import json

from calibrant._data.item import Item, ToolCall, Turn


def as_text(value: object) -> str:
    """Text stays as it is, turns and steps become a transcript, passages are numbered, the rest is JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, ToolCall):
        return f"[tool call] {value.name}({as_text(value.arguments)})"
    if isinstance(value, Turn):
        return f"{value.role}: {turn_text(value)}"
    if isinstance(value, Item):
        lines = []
        for name in ("input", "output"):
            if name in value.fields:
                lines.append(f"{name}: {as_text(value.fields[name])}")
        return "\n".join(lines)
    if not isinstance(value, tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    if len(value) == 1 or all(isinstance(part, Turn | ToolCall) for part in value):
        return "\n".join(map(as_text, value))
    return "\n".join(f"[{number}] {as_text(part)}" for number, part in enumerate(value, 1))


def turn_text(turn: Turn) -> str:
    """What was said in a turn, followed by its tool calls."""
    lines = [as_text(call) for call in turn.tool_calls]
    if turn.text:
        lines.insert(0, turn.text)
    return "\n".join(lines)
