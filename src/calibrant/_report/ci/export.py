"""Results as a CSV or XLSX table, in which users' text never becomes a formula."""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from calibrant._errors import CalibrantError, counted
from calibrant._files import StrPath, replacing
from calibrant._notices import warn
from calibrant._results.run import Run, flat_row

_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LONGEST_CELL = 32_767
_MOST_ROWS = 1_048_576
_EXACT_BELOW = 10**15  # a spreadsheet keeps 15 digits


def xml_safe(text: str) -> str:
    """Text with the characters that XML cannot hold spelled out."""
    return _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], text)


def check_export(path: StrPath) -> None:
    if Path(path).suffix.lower() not in (".csv", ".xlsx"):
        raise CalibrantError(f"Cannot export to {path}. Name a .csv or .xlsx file.")


def export(run: Run, path: StrPath) -> None:
    """One row for each item: the columns of `Run.to_frame`, then the item's own as `item.NAME`."""
    check_export(path)
    as_csv = Path(path).suffix.lower() == ".csv"
    if not as_csv and len(run) >= _MOST_ROWS:
        raise CalibrantError(f"A worksheet cannot hold {len(run):,} items. Export to a .csv file.")
    with replacing(path) as file:
        (_write_csv if as_csv else _write_workbook)(file, _table(run))


def _table(run: Run) -> Iterator[list[Any]]:
    own: dict[str, None] = {}
    given: dict[str, None] = {}
    for result in run:
        own |= dict.fromkeys(flat_row(result))
        given |= dict.fromkeys(result.item)
    yield [*own, *(f"item.{column}" for column in given)]
    for result in run:
        yield [_cell(value) for value in (*map(flat_row(result).get, own), *map(result.item.get, given))]


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict) or (isinstance(value, int) and abs(value) >= _EXACT_BELOW):
        return json.dumps(value, ensure_ascii=False)
    return value


def _write_csv(file: BinaryIO, rows: Iterable[list[Any]]) -> None:
    # Excel reads a file with no byte-order mark in the local code page.
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file, "backslashreplace"))
    writer.writerows(map(_guarded, row) for row in rows)


def _guarded(value: Any) -> Any:
    """A leading apostrophe is how spreadsheets are told that a cell is text."""
    risky = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def _write_workbook(file: BinaryIO, rows: Iterable[list[Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("results")
    sheet.freeze_panes = "B2"
    cut = 0

    def typed(value: Any) -> Any:
        nonlocal cut
        if not isinstance(value, str):
            return value
        text = xml_safe(value)
        cut += len(text) > _LONGEST_CELL
        cell = WriteOnlyCell(sheet, text[:_LONGEST_CELL])
        cell.data_type = "s"  # openpyxl would take `=...` for a formula and `#N/A` for an error
        return cell

    for row in rows:
        sheet.append([typed(value) for value in row])
    book.save(file)
    if cut:
        warn(
            f"The export cuts {counted(cut, 'cell')} at {_LONGEST_CELL:,} characters. A .csv file cuts none."
        )
