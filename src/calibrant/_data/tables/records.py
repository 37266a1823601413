"""A table as one record for each item, with its id and group. Items and labels both start here."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from calibrant._data.cells import as_id, is_blank, parsed, reach
from calibrant._data.names import fold
from calibrant._data.tables.columns import ITEM_NAMES, KEY_NAMES, Aliases, Columns, folded_names
from calibrant._data.tables.rows import Row, Vocabulary
from calibrant._data.tables.table import Source, Table, open_table
from calibrant._errors import CalibrantError, excerpt
from calibrant._notices import warn

_TURN_NAMES: Aliases = {
    "conversation": (
        "conversation conversation_id",
        "conv_id dialogue_id dialog_id chat_id thread_id session_id",
    ),
    "role": ("role", "speaker from sender author"),
    "text": ("text content", "message utterance value"),
    "turn": ("turn turn_index turn_number", "turn_id message_index position"),
}
_PER_TURN = {"toolcalls": "tool_calls", "functioncall": "function_call"}


class RawRecord(NamedTuple):
    id: str
    group: str | None
    place: str
    cells: dict[str, Any]


@dataclass(frozen=True)
class Records:
    columns: Columns
    id_column: str | None  # with none, rows are numbered from 1
    group_column: str | None

    @property
    def name(self) -> str:
        return self.columns.table.name

    def __iter__(self) -> Iterator[RawRecord]:
        number = 0
        for place, cells in self.columns.table.rows():
            if len(cells) != 1 and all(value is None for value in cells.values()):
                continue  # a spreadsheet's blank row, by way of a DataFrame
            number += 1
            found = reach(cells, self.id_column) if self.id_column else number
            if (item_id := as_id(found)) is None or isinstance(found, dict | list):
                problem = "is blank" if item_id is None else f"holds `{excerpt(item_id, 40)}`"
                raise CalibrantError(
                    f"{self.name}, {place}: `{self.id_column}` {problem}. Give the row an id, or remove it."
                )
            group = as_id(reach(cells, self.group_column)) if self.group_column else None
            yield RawRecord(item_id, group, place, cells)


def open_records(
    source: Source, expected: Vocabulary, mapping: Mapping[str, str] | None, sheet: str | None, what: str
) -> Records:
    own = {fold(name): name for name in (*KEY_NAMES, *ITEM_NAMES, *_TURN_NAMES)}
    mapping = {own.get(fold(field), field): target.strip() for field, target in (mapping or {}).items()}
    common = folded_names(KEY_NAMES, ITEM_NAMES, _TURN_NAMES) | set(map(fold, mapping.values()))
    table = open_table(source, Vocabulary(expected.telling, common | expected.common), sheet=sheet, what=what)
    columns = Columns.survey(table, mapping)
    if {"data", "annotations"} <= set(columns.names):
        columns = Columns.survey(_tasks(table, mapping), mapping)
    elif turn_columns := _turn_columns(columns):
        rest = {field: target for field, target in mapping.items() if target not in turn_columns.values()}
        columns = Columns.survey(_conversations(table, turn_columns), rest)
    # One map serves the items and the labels, so a file may keep its own `id` while the other is renamed.
    id_column = "id" if columns.filled.get("id") and "id" not in columns.mapped else None
    id_column = id_column or columns.find("id", KEY_NAMES["id"])
    if id_column is None and "id" in columns.unmet:
        raise columns.missing("id")
    if id_column in columns.names and columns.filled and not columns.filled.get(id_column):
        id_column = None
    return Records(columns, id_column, columns.find("group", KEY_NAMES["group"]))


def _tasks(table: Table, mapping: Mapping[str, str]) -> Table:
    """Label Studio's tasks as the rows that were imported into it, each with its annotations."""
    kept = {"annotations", *(target.split(".")[0] for target in mapping.values())} - {"id"}
    id_names = folded_names({"id": KEY_NAMES["id"]})
    warn_once = cache(warn)

    def rows() -> Iterator[Row]:
        for place, task in table.rows():
            if isinstance(data := parsed(task.get("data")), dict):
                if id_names.isdisjoint(map(fold, data)) and mapping.get("id", "id") == "id":
                    warn_once(
                        f"{table.name}: the tasks' data has no `id`, so Label Studio's task numbers are the "
                        "ids. If the items have ids of their own, add --map id=COLUMN."
                    )
                    data = {"id": task.get("inner_id") or task.get("id"), **data}
                task = {key: value for key, value in task.items() if key in kept} | data
            yield Row(place, task)

    return Table(table.name, rows)


def _turn_columns(columns: Columns) -> dict[str, str] | None:
    """The columns of a table that has one row for each turn; None for any other table."""
    folded = set(map(fold, columns.names))

    def has(field: str, names: Aliases) -> bool:
        return field in columns.mapped or bool(folded & folded_names({field: names[field]}))

    if not (has("role", _TURN_NAMES) and has("text", _TURN_NAMES)):
        return None
    if any(has(field, ITEM_NAMES) for field in ("output", "output_a", "messages")):
        return None
    found = {field: columns.find(field, ranks) for field, ranks in _TURN_NAMES.items()}
    if found["conversation"] is None and (role := found["role"]):
        # `id`, `author` and `text` may as well be a table of reviews, so here the roles must show it.
        roles = (str(reach(cells, role)).strip().lower() for _, cells in columns.table.rows())
        found["conversation"] = columns.find("conversation", ["id"]) if "assistant" in roles else None
    return {field: column for field, column in found.items() if column} if found["conversation"] else None


def _conversations(table: Table, columns: Mapping[str, str]) -> Table:
    def key(row: Row) -> str:
        if (found := as_id(reach(row.cells, columns["conversation"]))) is None:
            raise CalibrantError(
                f"{table.name}, {row.place}: `{columns['conversation']}` is blank. Name the conversation "
                "in every row."
            )
        return found

    # Knowing each length lets a conversation go as soon as it is whole, even where they are interleaved.
    lengths = Counter(map(key, table.rows()))

    def rows() -> Iterator[Row]:
        waiting: dict[str, list[Row]] = {}
        for row in table.rows():
            waiting.setdefault(key(row), []).append(row)
            while waiting and len(waiting[first := next(iter(waiting))]) == lengths[first]:
                yield _joined(first, waiting.pop(first), columns)

    return Table(table.name, rows)


def _joined(name: str, turns: list[Row], columns: Mapping[str, str]) -> Row:
    """One row for a conversation. Another column keeps its one value, or else the list of its values."""
    place = turns[0].place
    if "turn" in columns:
        with suppress(TypeError, ValueError):  # turns that have names, not numbers, stay in the file's order
            turns = sorted(turns, key=lambda turn: float(reach(turn.cells, columns["turn"])))
    messages = []
    others: dict[str, list[Any]] = {}
    for _, cells in turns:
        message = {"role": reach(cells, columns["role"]), "content": reach(cells, columns["text"])}
        for column, value in cells.items():
            if fold(column) in _PER_TURN:
                message[_PER_TURN[fold(column)]] = value
            elif column not in columns.values() and fold(column) != "id":
                values = others.setdefault(column, [])
                if not is_blank(value) and value not in values:
                    values.append(value)
        messages.append(message)
    rest = {column: values[0] if len(values) == 1 else values or None for column, values in others.items()}
    return Row(place, {"id": name, **rest, "messages": messages})
