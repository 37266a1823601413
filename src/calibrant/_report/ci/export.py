"""Results as a CSV or XLSX table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from calibrant._data.tables.writing import MOST_WORKSHEET_ROWS, write_table
from calibrant._errors import CalibrantError
from calibrant._files import StrPath
from calibrant._results.run import Run, flat_row


def check_export(path: StrPath) -> None:
    if Path(path).suffix.lower() not in (".csv", ".xlsx"):
        raise CalibrantError(f"Cannot export to {path}. Name a .csv or .xlsx file.")


def export(run: Run, path: StrPath) -> None:
    """One row for each item: the columns of `Run.to_frame`, then the item's own as `item.NAME`."""
    check_export(path)
    if Path(path).suffix.lower() == ".xlsx" and len(run) >= MOST_WORKSHEET_ROWS:
        raise CalibrantError(f"A worksheet cannot hold {len(run):,} items. Export to a .csv file.")
    result_columns, item_columns = _columns(run)
    header = result_columns + [f"item.{column}" for column in item_columns]
    write_table(path, header, _rows(run, result_columns, item_columns), sheet="results")


def _columns(run: Run) -> tuple[list[str], list[str]]:
    """The columns of the results and those of the items, each in the order in which they first appear."""
    result_columns: dict[str, None] = {}
    item_columns: dict[str, None] = {}
    for result in run:
        result_columns.update(dict.fromkeys(flat_row(result)))
        item_columns.update(dict.fromkeys(result.item))
    return list(result_columns), list(item_columns)


def _rows(run: Run, result_columns: Sequence[str], item_columns: Sequence[str]) -> Iterator[list[Any]]:
    for result in run:
        yield _cells(flat_row(result), result_columns) + _cells(result.item, item_columns)


def _cells(row: Mapping[str, Any], columns: Iterable[str]) -> list[Any]:
    return [row.get(column) for column in columns]
