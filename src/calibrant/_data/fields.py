"""A row as an item: text, passages, turns, steps and tool calls."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from calibrant._data.cells import as_object, first_of, fold, is_blank, parsed, reach
from calibrant._data.conversation import (
    NotAConversation,
    calls_in,
    is_content,
    is_conversation,
    media_in,
    media_problem,
    read_calls,
    read_turns,
    said,
)
from calibrant._data.item import FIELDS, OUTPUT_FIELDS, PROBLEMS_COLUMN, Item, Turn, as_text, turn_text
from calibrant._errors import excerpt, listed

_RESERVED = frozenset((*FIELDS, "id", "group", PROBLEMS_COLUMN))
_NOT_VALUES = frozenset(("id", "group", "messages", "steps", "tool_calls"))
_STEP_NAMES = {
    "input": ("input", "prompt"),
    "output": ("output", "response"),
    "reference": ("reference", "expected_facts", "expected_output"),
    "context": ("context",),
    "tool_calls": ("tool_calls",),
}


def restore_item(id: str, row: Mapping[str, Any], columns: Mapping[str, str], group: str | None) -> Item:
    """The item that a row makes. Files are read through this too, so a stored row gives the same item."""
    fields = {name: value for name, value in row.items() if name not in _RESERVED and not is_blank(value)}
    taken = columns.values()
    cells = {name: row[name] for name in FIELDS if name in row and name not in taken}
    for name, column in columns.items():
        fields.pop(name, None)
        cells[name] = reach(row, column)
    problems: dict[str, str] = {}
    for name, value in cells.items():
        is_given = value is not None if name in OUTPUT_FIELDS else not is_blank(value)  # "" is an output
        if is_given and name not in _NOT_VALUES:
            _add_value(name, value, fields, problems)
    # A later source of tool calls replaces an earlier one: messages, then steps, then a column of them.
    if not is_blank(cells.get("messages")):
        _add_messages(cells["messages"], fields, problems)
    if not is_blank(cells.get("steps")):
        _add_steps(id, cells["steps"], fields, problems)
    if not is_blank(cells.get("tool_calls")):
        _add_calls(cells["tool_calls"], fields, problems)
    for name, problem in as_object(row.get(PROBLEMS_COLUMN)).items():
        problems[name] = str(problem)
        if name in OUTPUT_FIELDS:
            fields.pop(name, None)  # an earlier turn must not stand in for a reply that never came
    return Item(id, fields, group, row, columns, problems)


def steps_of(item: Item) -> tuple[Item, ...]:
    """The item's `steps`, or else one step for each assistant turn of its `messages`."""
    if "steps" in item.fields:
        return tuple(item.fields["steps"])
    steps: list[Item] = []
    since_reply: list[Turn] = []
    for turn in _whole_conversation(item):
        if turn.role == "assistant":
            steps.append(_turn_step(f"{item.id}#{len(steps) + 1}", since_reply, turn))
            since_reply = []
        elif turn.role != "system":
            since_reply.append(turn)
    return tuple(steps)


def _whole_conversation(item: Item) -> list[Turn]:
    """The item's `messages`, followed by its output where that is the reply to them."""
    turns = list(item.fields.get("messages", ()))
    output_cell = reach(item.row, item.columns.get("output", "output"))
    if turns and turns[-1].role != "assistant" and "output" in item.fields and not is_blank(output_cell):
        turns.append(Turn("assistant", item.fields["output"], media=media_in(output_cell)))
    return turns


def _turn_step(id: str, before: Sequence[Turn], reply: Turn) -> Item:
    fields: dict[str, Any] = {"output": turn_text(reply), "tool_calls": reply.tool_calls}
    if len(before) == 1 and before[0].role == "user":
        fields["input"] = before[0].text
    elif before:
        fields["input"] = as_text(tuple(before))
    return Item(id, fields, problems=_media_problem("input", before) | _media_problem("output", [reply]))


def _media_problem(name: str, turns: Sequence[Turn]) -> dict[str, str]:
    """Empty where the turns hold only text."""
    media = next((turn.media for turn in turns if turn.media), None)
    return {name: media_problem(name, media)} if media else {}


def _add_value(name: str, value: Any, fields: dict[str, Any], problems: dict[str, str]) -> None:
    if name not in FIELDS:
        fields[name] = value
        return
    if name in ("reference", "context"):
        passages = _passages(value, name)
        # Finding no passages is a result of retrieval; having no references is lacking one.
        if passages or name == "context":
            fields[name] = passages
    elif isinstance(value, str):
        fields[name] = value
    else:
        fields[name], turns = _text(value)
        problems |= _media_problem(name, turns)
    if media := media_in(value):
        problems[name] = media_problem(name, media)


def _text(value: Any) -> tuple[str, list[Turn]]:
    """Content parts and chat messages as their text, with their turns, and any other value as it is shown."""
    with suppress(NotAConversation):
        if is_content(value) and any("text" in part for part in value):
            (turn,) = said(value)
            return turn_text(turn), [turn]
        if is_conversation(value):
            turns = read_turns(value)
            return as_text(tuple(turns)), turns
    return as_text(value), []


def _passages(value: Any, name: str) -> tuple[str, ...]:
    structure = parsed(value)
    if isinstance(structure, str):
        return (structure,)
    # A reference such as `[1, 2]` is an answer, and a context such as `[3]` is a citation.
    passage_type = str | dict | None if name == "context" else str | None
    if isinstance(structure, list) and all(isinstance(part, passage_type) for part in structure):
        value = structure
    parts = value if isinstance(value, list) else [value]
    return tuple(as_text(part) for part in parts if not is_blank(part))


def _add_messages(value: Any, fields: dict[str, Any], problems: dict[str, str]) -> None:
    turns = read_turns(value)
    if not turns:
        return
    fields["messages"] = tuple(turns)
    fields["tool_calls"] = tuple(calls_in(turns))
    problems |= _media_problem("messages", turns)
    if "output" in fields:
        return
    if replies := [turn for turn in turns if turn.role == "assistant"]:
        fields["output"] = turn_text(replies[-1])
        problems |= _media_problem("output", replies[-1:])
    else:
        roles = listed(dict.fromkeys(turn.role for turn in turns))
        problems["output"] = f"`messages` has no assistant turn to be the output (its roles: {roles})"


def _add_steps(id: str, value: Any, fields: dict[str, Any], problems: dict[str, str]) -> None:
    entries = parsed(value)
    if not isinstance(entries, list):
        # Often a count, in a file whose steps nobody means to judge.
        problems["steps"] = f"`steps` is `{excerpt(value, 40)}`, not a list of steps"
        return
    if not entries:
        return
    rows = [entry if isinstance(entry, dict) else {"output": entry} for entry in entries]
    steps = [restore_item(f"{id}#{n}", row, step_columns(row), None) for n, row in enumerate(rows, 1)]
    calls = [call for step in steps for call in step.fields.get("tool_calls", ())]
    fields["steps"] = tuple(steps)
    fields["tool_calls"] = tuple(calls) or fields.get("tool_calls", ())
    # Backwards, so that the earliest step's problem is the one that stays.
    for number in range(len(steps), 0, -1):
        for name, problem in steps[number - 1].problems.items():
            field = "tool_calls" if name == "tool_calls" else "steps"
            problems[field] = f"in step {number}, {problem}"


def step_columns(row: Mapping[str, Any]) -> dict[str, str]:
    keys = {fold(key): key for key, value in row.items() if value is not None}
    columns = {}
    for name, aliases in _STEP_NAMES.items():
        key = first_of(keys, *map(fold, aliases))
        if key not in (None, name):
            columns[name] = key
    return columns


def _add_calls(value: Any, fields: dict[str, Any], problems: dict[str, str]) -> None:
    try:
        if isinstance(value, str) and parsed(value) is value:
            names = [name.strip() for name in re.split("[,;]", value)]
            if not all(re.sub("[-.]", "_", name).isidentifier() for name in names):
                raise NotAConversation(f"`{excerpt(value, 40)}` is not a list of calls or of names")
            value = names
        fields["tool_calls"] = read_calls(value)
        problems.pop("tool_calls", None)
    except NotAConversation as error:
        fields.pop("tool_calls", None)
        problems["tool_calls"] = f"`tool_calls` cannot be read: {error}"
