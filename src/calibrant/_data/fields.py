"""A row as an item: text, passages, turns, steps and tool calls."""

from collections.abc import Mapping, Sequence
from typing import Any

from calibrant._data.cells import as_list, is_blank, parsed, reach
from calibrant._data.conversation import (
    NotAConversation,
    is_content,
    is_conversation,
    media_in,
    read_calls,
    read_turns,
)
from calibrant._data.item import FIELDS, OUTPUT_FIELDS, Item, Turn
from calibrant._data.names import fold
from calibrant._data.text import as_text, turn_text
from calibrant._errors import excerpt, listed

_OWN = frozenset((*FIELDS, "id", "group"))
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
    taken = columns.values()
    fields = {name: value for name, value in row.items() if name not in _OWN and not is_blank(value)}
    found = {name: row[name] for name in FIELDS if name in row and name not in taken}
    for name, column in columns.items():
        fields.pop(name, None)
        found[name] = reach(row, column)
    problems: dict[str, str] = {}
    for name, value in found.items():
        if name not in _NOT_VALUES and (value is not None if name in OUTPUT_FIELDS else not is_blank(value)):
            _add_value(name, value, fields, problems)
    # A later source of tool calls replaces an earlier one: messages, then steps, then a column of them.
    for name, add in (("messages", _add_messages), ("steps", _add_steps), ("tool_calls", _add_calls)):
        if name in found and not is_blank(found[name]):
            add(id, found[name], fields, problems)
    return Item(id, fields, group, row, columns, problems)


def steps_of(item: Item) -> tuple[Item, ...]:
    """The item's `steps`, or else one step for each assistant turn of its `messages`."""
    if "steps" in item.fields:
        return tuple(item.fields["steps"])
    turns: list[tuple[Turn, str | None]] = [(turn, None) for turn in item.fields.get("messages", ())]
    if "messages" in item.problems:
        turns = read_turns(reach(item.row, item.columns.get("messages", "messages")))
    column = reach(item.row, item.columns.get("output", "output"))
    if turns and turns[-1][0].role != "assistant" and "output" in item.fields and not is_blank(column):
        turns.append((Turn("assistant", item.fields["output"]), media_in(column)))  # the reply to them
    steps: list[Item] = []
    since: list[tuple[Turn, str | None]] = []
    for turn, media in turns:
        if turn.role == "assistant":
            steps.append(_turn_step(f"{item.id}#{len(steps) + 1}", since, turn, media))
            since = []
        elif turn.role != "system":
            since.append((turn, media))
    return tuple(steps)


def _turn_step(id: str, since: Sequence[tuple[Turn, str | None]], turn: Turn, media: str | None) -> Item:
    fields: dict[str, Any] = {"output": turn_text(turn), "tool_calls": turn.tool_calls}
    asked = tuple(earlier for earlier, _ in since)
    if asked:
        fields["input"] = asked[0].text if [t.role for t in asked] == ["user"] else as_text(asked)
    kinds = {"input": next((kind for _, kind in since if kind), None), "output": media}
    return Item(id, fields, problems={name: _holds(name, kind) for name, kind in kinds.items() if kind})


def _holds(name: str, media: str) -> str:
    return f"`{name}` holds {'an' if media[0] in 'ai' else 'a'} {media} part, and only text can be judged"


def _add_value(name: str, value: Any, fields: dict[str, Any], problems: dict[str, str]) -> None:
    if name not in FIELDS:
        fields[name] = value
        return
    media = media_in(value)
    if name in ("reference", "context"):
        # Finding no passages is a result of retrieval; having no references is lacking one.
        if (passages := _passages(value, name)) or name == "context":
            fields[name] = passages
    elif isinstance(value, str):
        fields[name] = value
    else:
        fields[name], shown = _text(value)
        media = media or shown
    if media:
        problems[name] = _holds(name, media)


def _text(value: Any) -> tuple[str, str | None]:
    """Content parts and chat messages as their text, and any other value as JSON."""
    try:
        if is_content(value) and any("text" in part for part in value):
            ((turn, media),) = read_turns([{"role": "assistant", "content": value}])
            return turn_text(turn), media
        if is_conversation(value):
            turns = read_turns(value)
            return as_text(tuple(turn for turn, _ in turns)), next((kind for _, kind in turns if kind), None)
    except NotAConversation:
        pass
    return as_text(value), None


def _passages(value: Any, name: str) -> tuple[str, ...]:
    spelled = parsed(value)
    if isinstance(spelled, str):
        return (spelled,)
    # A reference such as `[1, 2]` is an answer, and a context such as `[3]` is a citation.
    kinds = str | dict if name == "context" else str
    if isinstance(spelled, list) and all(part is None or isinstance(part, kinds) for part in spelled):
        value = spelled
    parts = value if isinstance(value, list) else [value]
    return tuple(as_text(part) for part in parts if not is_blank(part))


def _add_messages(_: str, value: Any, fields: dict[str, Any], problems: dict[str, str]) -> None:
    turns = read_turns(value)
    if not turns:
        return
    fields["messages"] = tuple(turn for turn, _ in turns)
    fields["tool_calls"] = tuple(call for turn, _ in turns for call in turn.tool_calls)
    if media := next((kind for _, kind in turns if kind), None):
        problems["messages"] = _holds("messages", media)
    replies = [(turn, kind) for turn, kind in turns if turn.role == "assistant"]
    if not replies and "output" not in fields:
        roles = listed(dict.fromkeys(turn.role for turn, _ in turns))
        problems["output"] = f"`messages` has no assistant turn to be the output (its roles: {roles})"
    elif "output" not in fields:
        reply, media = replies[-1]
        fields["output"] = turn_text(reply)
        if media:
            problems["output"] = _holds("output", media)


def _add_steps(id: str, value: Any, fields: dict[str, Any], problems: dict[str, str]) -> None:
    given = parsed(value)
    if not isinstance(given, list):
        # Often a count, in a file whose steps nobody means to judge.
        problems["steps"] = f"`steps` is `{excerpt(value, 40)}`, not a list of steps"
        return
    steps = tuple(_step(f"{id}#{number}", step) for number, step in enumerate(given, 1))
    if steps:
        fields["steps"] = steps
        calls = tuple(call for step in steps for call in step.fields.get("tool_calls", ()))
        fields["tool_calls"] = calls or fields.get("tool_calls", ())
    for number, step in reversed(list(enumerate(steps, 1))):
        for name, problem in step.problems.items():
            problems["tool_calls" if name == "tool_calls" else "steps"] = f"in step {number}, {problem}"


def _step(id: str, step: Any) -> Item:
    row = step if isinstance(step, dict) else {"output": step}
    keys = {fold(key): key for key, value in row.items() if value is not None}
    columns = {}
    for name, aliases in _STEP_NAMES.items():
        key = next((keys[fold(alias)] for alias in aliases if fold(alias) in keys), name)
        if key != name:
            columns[name] = key
    return restore_item(id, row, columns, None)


def _add_calls(_: str, value: Any, fields: dict[str, Any], problems: dict[str, str]) -> None:
    try:
        if isinstance(value, str) and parsed(value) is value:
            value = _tool_names(value)
        fields["tool_calls"] = read_calls(as_list(value))
        problems.pop("tool_calls", None)
    except NotAConversation as error:
        fields.pop("tool_calls", None)
        problems["tool_calls"] = f"`tool_calls` cannot be read: {error}"


def _tool_names(text: str) -> list[str]:
    names = [name.strip() for name in text.replace(";", ",").split(",")]
    if all(name.replace("-", "_").replace(".", "_").isidentifier() for name in names):
        return names
    raise NotAConversation(f"`{excerpt(text, 40)}` is not a list of calls or of names")
