"""A table as one record for each item, with its id and group. Items and labels both start here."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from calibrant._answer import warn
from calibrant._data.cells import as_id, fold, is_blank, parsed, reach
from calibrant._data.formats import BUILT_IN, PLAIN, is_export, read_export, usual_name
from calibrant._data.reading import Reading
from calibrant._data.tables.columns import ITEM_NAMES, KEY_NAMES, Aliases, Columns, folded_names, map_option
from calibrant._data.tables.plugins import find_reader
from calibrant._data.tables.rows import Row, Vocabulary
from calibrant._data.tables.table import Source, Table, open_table
from calibrant._errors import CalibrantError, excerpt

TASK_NUMBER = "task_number"

IdOf = Callable[[str, Mapping[str, Any]], str]  # from the id that a row has, and its cells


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
    by_task_number: bool  # the ids are an annotation tool's own
    format: str
    id_of: IdOf | None = None

    @property
    def name(self) -> str:
        return self.columns.table.name

    def __iter__(self) -> Iterator[RawRecord]:
        number = 0
        for place, cells in self.columns.table.rows():
            if len(cells) != 1 and all(value is None for value in cells.values()):
                continue  # a spreadsheet's blank row, by way of a DataFrame
            number += 1
            id_cell = reach(cells, self.id_column) if self.id_column else number
            item_id = as_id(id_cell)
            if item_id is None or isinstance(id_cell, dict | list):
                problem = "is blank" if item_id is None else f"holds `{excerpt(item_id, 40)}`"
                raise CalibrantError(
                    f"{self.name}, {place}: `{self.id_column}` {problem}. Give the row an id, or remove it."
                )
            group = as_id(reach(cells, self.group_column)) if self.group_column else None
            yield RawRecord(self.id_of(item_id, cells) if self.id_of else item_id, group, place, cells)


def open_records(
    source: Source, expected: Vocabulary, reading: Reading, what: str, prepare: Callable[[Any], Any] = dict
) -> Records:
    """Open a source with the reader that it needs, and find its ids and groups. `prepare` edits each row."""
    usual = {fold(name): name for name in (*KEY_NAMES, *ITEM_NAMES, *_TURN_NAMES)}
    mapping = {usual.get(fold(field), field): target.strip() for field, target in (reading.map or {}).items()}
    common = folded_names(KEY_NAMES, ITEM_NAMES, _TURN_NAMES) | set(map(fold, mapping.values()))
    plugin = None
    if isinstance(source, str | os.PathLike) and usual_name(reading.format or "") not in BUILT_IN:
        plugin = find_reader(Path(source), reading.format)
    format = PLAIN if plugin else reading.format
    vocabulary = Vocabulary(expected.telling, common | expected.common, partial(is_export, format))
    raw = open_table(source, vocabulary, sheet=reading.sheet, what=what, plugin=plugin)
    table = replace(raw, rows=lambda: (Row(place, prepare(cells)) for place, cells in raw.rows()))
    table = read_export(table, format, mapping)
    columns = Columns.survey(table, mapping)
    # Label Studio's flat exports put the task's number in `id`, over any id that the data had.
    has_task_numbers = {"annotation_id", "annotator"} <= set(columns.names)
    if {"data", "annotations"} <= set(columns.names):
        columns = Columns.survey(_tasks(table, mapping), mapping)
        has_task_numbers = TASK_NUMBER in columns.names
    elif turn_columns := _turn_columns(columns):
        rest = {field: target for field, target in mapping.items() if target not in turn_columns.values()}
        columns = Columns.survey(_conversations(table, turn_columns), rest)
    id_column = _id_column(columns)
    group_column = columns.find("group", KEY_NAMES["group"])
    if id_column and id_column == group_column:
        if has_shared_ids(columns, id_column):
            id_column = None
        else:  # the map is meant for the items, and these are their labels
            group_column = next(iter(columns.named(KEY_NAMES["group"])), None)
    format_name = plugin.name if plugin else table.export or PLAIN
    return Records(columns, id_column, group_column, has_task_numbers and id_column == "id", format_name)


def _id_column(columns: Columns) -> str | None:
    # One map serves the items and the labels, so a file may keep its own `id` while the other is renamed.
    if columns.filled.get("id") and "id" not in columns.mapped:
        return "id"
    column = columns.find("id", KEY_NAMES["id"])
    if column is None and "id" in columns.unmet:
        raise columns.missing("id")
    if column in columns.names and columns.filled and not columns.filled.get(column):
        return None
    return column


def has_shared_ids(columns: Columns, id_column: str) -> bool:
    """Whether rows with one id are several outputs for one question, and not several labels of one output."""
    if columns.named(["rater annotator criterion"]):
        return False
    ids = [hash(as_id(reach(cells, id_column))) for _, cells in columns.table.rows()]
    return len(set(ids)) < len(ids)


def _tasks(table: Table, mapping: Mapping[str, str]) -> Table:
    """Label Studio's tasks as the rows that were imported into it, each with its annotations."""
    kept_keys = {"annotations", "drafts", *(target.split(".")[0] for target in mapping.values())} - {"id"}

    def rows() -> Iterator[Row]:
        for place, task in table.rows():
            data = parsed(task.get("data"))
            if not isinstance(data, dict):
                yield Row(place, task)
                continue
            if {"id", "itemid"}.isdisjoint(map(fold, data)) and mapping.get("id", "id") == "id":
                message = (
                    f"{table.name}: the tasks' data has no `id`, so Label Studio's task numbers are the "
                    f"ids. If the items have ids of their own, add {map_option('id')}."
                )
                warn("task_numbers", message, table.name)
                number = task.get("inner_id") or task.get("id")
                data = {"id": number, TASK_NUMBER: number, **data}
            kept = {key: value for key, value in task.items() if key in kept_keys}
            yield Row(place, kept | data)

    return Table(table.name, rows)


# A table with one row for each turn, as a table with one row for each conversation.


_TURN_NAMES: Aliases = {
    "conversation": (
        "conversation conversation_id",
        "conv_id dialogue_id dialog_id chat_id thread_id session_id",
    ),
    "role": ("role", "speaker from sender author"),
    "text": ("text content", "message utterance value"),
    "turn": ("turn turn_index turn_number", "turn_id message_index position"),
}
_PER_TURN = {"toolcalls": "tool_calls", "functioncall": "function_call", "toolcallid": "tool_call_id"}


def _turn_columns(columns: Columns) -> dict[str, str] | None:
    """The columns of a table that has one row for each turn; None for any other table."""
    if not (columns.has("role", _TURN_NAMES) and columns.has("text", _TURN_NAMES)):
        return None
    if any(columns.has(field, ITEM_NAMES) for field in ("output", "output_a", "messages")):
        return None
    found = {field: column for field, ranks in _TURN_NAMES.items() if (column := columns.find(field, ranks))}
    if "conversation" in found:
        return found
    # `id`, `author` and `text` may as well be a table of reviews, so here the roles must show it.
    roles = (str(reach(cells, found["role"])).strip().lower() for _, cells in columns.table.rows())
    if "role" not in found or "assistant" not in roles:
        return None
    if id_column := columns.find("conversation", ["id"]):
        return {"conversation": id_column, **found}
    # Bare turns are one conversation. Any further column, even a turn's number, might tell several apart.
    others = {fold(name) for name in columns.names if name not in (found["role"], found.get("text"))}
    return found if others <= {*_PER_TURN, "name"} else None


def _conversations(table: Table, columns: Mapping[str, str]) -> Table:
    """The table's conversations, in the order in which they begin."""

    def conversation_of(row: Row) -> str:
        name = as_id(reach(row.cells, columns["conversation"])) if "conversation" in columns else "1"
        if name is None:
            raise CalibrantError(
                f"{table.name}, {row.place}: `{columns['conversation']}` is blank. Name the conversation "
                "in every row."
            )
        return name

    # Knowing each length lets a conversation go as soon as it is whole, even where they are interleaved.
    lengths = Counter(map(conversation_of, table.rows()))

    def rows() -> Iterator[Row]:
        waiting: dict[str, list[Row]] = {}
        for row in table.rows():
            waiting.setdefault(conversation_of(row), []).append(row)
            while (oldest := next(iter(waiting), None)) and len(waiting[oldest]) == lengths[oldest]:
                yield _joined(oldest, waiting.pop(oldest), columns)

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

    joined = {column: values[0] if len(values) == 1 else values or None for column, values in others.items()}
    return Row(place, {"id": name, **joined, "messages": messages})
