"""An item's fields laid out for reading. `assets/item.js` draws these blocks, always as text."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from calibrant._data.fields import steps_of
from calibrant._data.item import Item, Turn, as_text, shown_text
from calibrant._rubric.schema import Criterion
from calibrant._rubric.views import has_field, shown_fields

# The system prompt is part of each step's task, even where the conversation is not shown.
_TASK = "task"
_READING_ORDER = {
    "scenario": -3,
    _TASK: -2,
    "images": -1,
    "input": 0,
    "messages": 1,
    "context": 2,
    "reference": 4,
    "steps": 5,
    "tool_log": 5,
    "output": 6,
}
_ANY_OTHER_FIELD = 3  # its place in that order
_DRAWN_IN_STEPS = ("messages", "reference", "tool_log", "output")
_OF_TOOLS = ("tool_calls", "tool_log")


@dataclass(frozen=True, slots=True)
class Part:
    text: str
    tag: str = ""  # a turn's role, a passage's number or a step's field
    step: int | None = None  # from 1


@dataclass(frozen=True, slots=True)
class Block:
    field: str
    kind: Literal["text", "passages", "turns", "missing"]
    parts: tuple[Part, ...] = ()
    problem: str | None = None


def fields_shown(criterion: Criterion, item: Item) -> tuple[str, ...]:
    """The fields of an item on which a criterion is judged, so that a rater sees what the judge does."""
    has = has_field(item)
    judged = shown_fields(criterion, has)
    if not criterion.each:
        return judged
    # Each step comes with the task. It has its own output and reference, and inherits any other field.
    in_steps = _held_by_steps(item) - {"input"}
    drawn = _DRAWN_IN_STEPS if has("steps") else (*_DRAWN_IN_STEPS, "tool_calls")  # a turn shows its calls
    outside = [name for name in dict.fromkeys(("input", *judged)) if name not in drawn]
    shown = [name for name in outside if has(name) or name in in_steps]
    if has("steps") and _system_parts(item):
        shown.append(_TASK)
    shown.append("steps" if has("steps") else "messages")
    return tuple(shown)


def blocks_of(item: Item, fields: Iterable[str]) -> list[Block]:
    """A block for each field, in reading order: what was asked, the sources, and last what is judged."""
    names = sorted(dict.fromkeys(fields), key=lambda name: _READING_ORDER.get(name, _ANY_OTHER_FIELD))
    has = has_field(item)
    in_steps = _held_by_steps(item) if "steps" in names else set()
    blocks = {}
    for name in names:
        if name == _TASK:
            if "messages" not in names:
                blocks[name] = Block(name, "turns", _system_parts(item))
        # A field that only the steps have is shown with them, and is not missing.
        elif has(name) or name not in in_steps:
            blocks[name] = _block(item, name, names)
    if "output" in blocks and "messages" in blocks and blocks["messages"].parts:
        *earlier, last = blocks["messages"].parts
        if last.tag == "assistant" and last.text == item.get("output"):
            blocks["messages"] = replace(blocks["messages"], parts=tuple(earlier))
            blocks["output"] = replace(blocks["output"], parts=(replace(last, tag=""),))
    unused = [name for name in _OF_TOOLS if not item.get(name) and name not in item.problems]
    return [block for name, block in blocks.items() if name not in unused] or list(blocks.values())


def _system_parts(item: Item) -> tuple[Part, ...]:
    turns = item.fields.get("messages", ())
    return tuple(Part(turn.text, turn.role) for turn in turns if turn.role == "system" and turn.text)


def _held_by_steps(item: Item) -> set[str]:
    return {name for step in item.fields.get("steps", ()) for name in step.fields}


def _block(item: Item, name: str, shown: Sequence[str]) -> Block:
    value = item.get(name)
    problem = item.problems.get(name)
    if value is None:
        return Block(name, "missing", problem=problem)
    if name == "steps":
        return Block(name, "turns", tuple(_step_parts(value, shown)), problem)
    if name == "tool_log":
        return Block(name, "turns", tuple(Part(shown_text(turn), turn.role) for turn in value), problem)
    if name == "messages":
        return Block(name, "turns", tuple(_turn_parts(item)), problem)
    if isinstance(value, tuple) and len(value) > 1:
        parts = (Part(as_text(part), str(number)) for number, part in enumerate(value, 1))
        return Block(name, "passages", tuple(parts), problem)
    is_json = isinstance(value, dict | list)
    text = json.dumps(value, ensure_ascii=False, indent=2, default=str) if is_json else as_text(value)
    return Block(name, "text", (Part(text),), problem)


def _step_parts(steps: Iterable[Item], shown: Sequence[str]) -> Iterator[Part]:
    """A step's other columns are metadata, and appear only where a criterion names them."""
    names = dict.fromkeys(("input", "context", "reference", "tool_log", "output", *shown))
    for number, step in enumerate(steps, 1):
        for name in names:
            if step.fields.get(name) not in (None, ()):
                yield Part(as_text(step.fields[name]), name, number)


def _turn_parts(item: Item) -> Iterator[Part]:
    turns: list[Turn] = list(item.fields["messages"])
    replies_are_steps = "steps" not in item.fields
    replies = sum(turn.role == "assistant" for turn in turns)
    if replies_are_steps and len(steps_of(item)) > replies:
        turns.append(Turn("assistant", item.fields["output"]))
    step = 1
    for turn in turns:
        in_a_step = replies_are_steps and turn.role != "system"
        for one in (*turn.before, turn):
            yield Part(shown_text(one), one.role, step if in_a_step else None)
        if turn.role == "assistant":
            step += 1
