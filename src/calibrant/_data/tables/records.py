"""A table as one record for each item, with its id and group. Items and labels both start here."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from calibrant._data.cells import as_id, parsed, reach
from calibrant._data.formats import export_test, read_export
from calibrant._data.names import fold
from calibrant._data.reading import Reading
from calibrant._data.tables.columns import ITEM_NAMES, KEY_NAMES, Columns, folded_names
from calibrant._data.tables.rows import Row, Vocabulary
from calibrant._data.tables.table import Source, Table, open_table
from calibrant._data.tables.turns import TURN_NAMES, conversations, find_turn_columns
from calibrant._errors import CalibrantError, excerpt
from calibrant._notices import warn

TASK_NUMBER = "task_number"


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
    by_task_number: bool = False  # the ids are an annotation tool's own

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
            if item_id is None:
                raise self._bad_id(place, "is blank")
            if isinstance(id_cell, dict | list):
                raise self._bad_id(place, f"holds `{excerpt(item_id, 40)}`")
            group = as_id(reach(cells, self.group_column)) if self.group_column else None
            yield RawRecord(item_id, group, place, cells)

    def _bad_id(self, place: str, problem: str) -> CalibrantError:
        return CalibrantError(
            f"{self.name}, {place}: `{self.id_column}` {problem}. Give the row an id, or remove it."
        )


def open_records(
    source: Source,
    expected: Vocabulary,
    reading: Reading,
    what: str,
) -> Records:
    mapping = _tidied(reading.map or {})
    common = folded_names(KEY_NAMES, ITEM_NAMES, TURN_NAMES) | set(map(fold, mapping.values()))
    vocabulary = Vocabulary(expected.telling, common | expected.common, export_test(reading.format))
    table = read_export(
        open_table(source, vocabulary, sheet=reading.sheet, what=what), reading.format, mapping
    )
    columns = Columns.survey(table, mapping)
    # Label Studio's flat exports put the task's number in `id`, over any id that the data had.
    has_task_numbers = {"annotation_id", "annotator"} <= set(columns.names)
    if {"data", "annotations"} <= set(columns.names):
        columns = Columns.survey(_tasks(table, mapping), mapping)
        has_task_numbers = TASK_NUMBER in columns.names
    elif turn_columns := find_turn_columns(columns):
        rest = {field: target for field, target in mapping.items() if target not in turn_columns.values()}
        columns = Columns.survey(conversations(table, turn_columns), rest)
    id_column = _id_column(columns)
    group_column = columns.find("group", KEY_NAMES["group"])
    return Records(columns, id_column, group_column, has_task_numbers and id_column == "id")


def _tidied(mapping: Mapping[str, str]) -> dict[str, str]:
    """`--map` with each known field in its usual spelling, and no space around a column."""
    fields = {fold(name): name for name in (*KEY_NAMES, *ITEM_NAMES, *TURN_NAMES)}
    return {fields.get(fold(field), field): target.strip() for field, target in mapping.items()}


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


def _tasks(table: Table, mapping: Mapping[str, str]) -> Table:
    """Label Studio's tasks as the rows that were imported into it, each with its annotations."""
    kept_keys = {target.split(".")[0] for target in mapping.values()}
    kept_keys.add("annotations")
    kept_keys.discard("id")
    id_names = folded_names({"id": KEY_NAMES["id"]})
    warn_once = cache(warn)

    def rows() -> Iterator[Row]:
        for place, task in table.rows():
            data = parsed(task.get("data"))
            if not isinstance(data, dict):
                yield Row(place, task)
                continue
            if id_names.isdisjoint(map(fold, data)) and mapping.get("id", "id") == "id":
                warn_once(
                    f"{table.name}: the tasks' data has no `id`, so Label Studio's task numbers are the "
                    "ids. If the items have ids of their own, add --map id=COLUMN."
                )
                number = task.get("inner_id") or task.get("id")
                data = {"id": number, TASK_NUMBER: number, **data}
            kept = {key: value for key, value in task.items() if key in kept_keys}
            yield Row(place, kept | data)

    return Table(table.name, rows)
