"""A row as an item: text, passages, turns, steps and tool calls."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from calibrant._data.cells import as_list, as_object, first_of, fold, is_blank, parsed, reach
from calibrant._data.conversation import (
    UNKNOWN,
    NotAConversation,
    call_turns,
    calls_in,
    is_conversation,
    log_in,
    read_turns,
    said,
    since_last_question,
)
from calibrant._data.images import IN_USE, images_in
from calibrant._data.item import (
    FIELDS,
    IMAGES_COLUMN,
    OUTPUT_FIELDS,
    PROBLEMS_COLUMN,
    Item,
    Turn,
    as_text,
    first_unread,
    is_reply,
    turn_text,
)
from calibrant._data.parts import is_content, is_media, kind_of, media_in, unread_media, unread_problem
from calibrant._errors import excerpt, listed

_RESERVED = frozenset((*FIELDS, "id", "group", PROBLEMS_COLUMN))
_NOT_VALUES = frozenset(("id", "group", "messages", "steps", "tool_calls", "tool_log"))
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
    if isinstance(images := row.get(IMAGES_COLUMN), list):
        fields["images"] = tuple(image if isinstance(image, str) else "[image]" for image in images)
        for unusable in (image for image in images if isinstance(image, dict)):
            problems.setdefault("images", unread_problem("images", unread_media(unusable) or "image"))
    # A later source of tool calls replaces an earlier one: messages, then steps, then a column of them.
    if not is_blank(cells.get("messages")):
        _add_messages(cells["messages"], fields, problems)
    if not is_blank(cells.get("steps")):
        _add_steps(id, cells["steps"], fields, problems)
    made = [turn for step in fields.get("steps", ()) for turn in _calls_of_step(step)]
    if not is_blank(cells.get("tool_calls")):
        made = _add_calls(cells["tool_calls"], fields, problems)
    if log := _log_of(fields, log_in(cells.get("tool_log")), made):
        fields["tool_log"] = tuple(log)
        problems |= _unread("tool_log", log)
    for name, problem in as_object(row.get(PROBLEMS_COLUMN)).items():
        problems[name] = str(problem)
        if name in OUTPUT_FIELDS:
            fields.pop(name, None)  # an earlier turn must not stand in for a reply that never came
    return Item(id, fields, group, row, columns, problems, images_in(as_text(row)) if IN_USE else ())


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
        turns.append(Turn("assistant", item.fields["output"], unread=media_in(output_cell)))
    return turns


def _turn_step(id: str, before: Sequence[Turn], reply: Turn) -> Item:
    fields: dict[str, Any] = {"output": turn_text(reply), "tool_calls": reply.tool_calls}
    if len(before) == 1 and before[0].role == "user":
        fields["input"] = before[0].text
    elif before:
        fields["input"] = as_text(tuple(before))
    if reply.before:
        fields["tool_log"] = reply.before
    return Item(id, fields, problems=_unread("input", before) | _unread("output", [reply]))


def _unread(name: str, turns: Sequence[Turn]) -> dict[str, str]:
    """Empty where the turns hold only text, and all of it is understood."""
    unread = first_unread(turns)
    return {name: unread_problem(name, unread)} if unread else {}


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
        problems |= _unread(name, turns)
    if media := media_in(value):
        problems[name] = unread_problem(name, media)


def _text(value: Any) -> tuple[str, list[Turn]]:
    """Content parts and chat messages as their text, with their turns, and any other value as it is shown."""
    with suppress(NotAConversation):
        if is_content(value) and all(map(kind_of, value)):
            turns = said(value)
            return as_text(tuple(turns)) if turns[1:] else turn_text(turns[0]), turns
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
    problems |= _unread("messages", turns)
    if unknown := [turn.unread for turn in turns if turn.unread and not is_media(turn.unread)]:
        problems["tool_calls"] = unread_problem("messages", unknown[0])  # it may be a call
    if "output" in fields:
        return
    if replies := [turn for turn in turns if turn.role in ("assistant", UNKNOWN)]:
        fields["output"] = turn_text(replies[-1])
        problems |= _unread("output", replies[-1:])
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
            field = name if name in ("tool_calls", "tool_log") else "steps"
            problems[field] = f"in step {number}, {problem}"


def step_columns(row: Mapping[str, Any]) -> dict[str, str]:
    keys = {fold(key): key for key, value in row.items() if value is not None}
    columns = {}
    for name, aliases in _STEP_NAMES.items():
        key = first_of(keys, *map(fold, aliases))
        if key not in (None, name):
            columns[name] = key
    return columns


def _add_calls(value: Any, fields: dict[str, Any], problems: dict[str, str]) -> list[Turn]:
    """Gives the calls as turns, each followed by any result that it records."""
    is_text = isinstance(value, str) and parsed(value) is value
    try:
        if is_text:
            names = [name.strip() for name in re.split("[,;]", value)]
            if not all(re.sub("[-.]", "_", name).isidentifier() for name in names):
                raise NotAConversation(f"`{excerpt(value, 40)}` is not a list of calls or of names")
            value = [name for name in names if name not in ("None", "null", "nan")]
        turns = [turn for entry in as_list(value) for turn in call_turns(entry)]
    except NotAConversation as error:
        fields.pop("tool_calls", None)
        problems["tool_calls"] = f"`tool_calls` cannot be read: {error}"
        if is_text or isinstance(value, int | float):  # a count says nothing, and a judge can read words
            return [Turn("tool calls", value)] if re.search(r"[^\d\s.]", str(value)) else []
        problems["tool_log"] = problems["tool_calls"]
        return []
    fields["tool_calls"] = tuple(calls_in(turns))
    problems.pop("tool_calls", None)
    problems |= _unread(
        "tool_calls", [turn for turn in turns if any(not call.arguments for call in turn.tool_calls)]
    )
    return turns


def _calls_of_step(step: Item) -> list[Turn]:
    log = list(step.fields.get("tool_log", ()))
    shown = calls_in(log)
    return log + [
        Turn("assistant", "", (call,)) for call in step.get("tool_calls") or () if call not in shown
    ]


def _log_of(fields: Mapping[str, Any], log: list[Turn], made: Sequence[Turn]) -> list[Turn]:
    """What led to the output, as far as neither the messages nor the output show it."""
    messages = fields.get("messages", ())
    if made:
        log = log + list(_not_shown(made, [*messages, *log], fields.get("output", "")))
    if messages and is_reply(messages[-1], fields.get("output")):
        return [turn for turn in messages[-1].before if turn.text not in fields.get("context", ())] + log
    return log


def _not_shown(made: Sequence[Turn], shown: Sequence[Turn], output: str) -> Iterator[Turn]:
    shown_calls, made_calls = calls_in(shown), calls_in(made)
    # Two records of one call may spell its arguments differently, or put a prefix before its name.
    unmatched = [call.name for call in calls_in(since_last_question(shown)) if call not in made_calls]
    results = {turn.text for turn in shown if turn.role == "tool"}
    is_shown, answers = False, None
    for turn in made:
        if turn.role != "tool":
            is_shown = turn in shown
        for call in turn.tool_calls:
            is_shown = call in shown_calls or as_text(call) in output
            if not is_shown and (alike := [name for name in unmatched if call.name.endswith(name)]):
                unmatched.remove(alike[0])
                is_shown = True
            answers = call if is_shown else None
        if not is_shown:
            yield turn
        elif turn.role == "tool" and turn.text not in results:
            yield replace(turn, answers=answers)
