"""The cells of an XLSX worksheet."""

import re
import warnings
import zipfile
from contextlib import closing
from itertools import islice
from typing import Any, BinaryIO

from calibrant._data.cells import plain
from calibrant._data.names import spelled
from calibrant._data.tables.grid import HEADER_WITHIN, Line, filled, find_header
from calibrant._data.tables.rows import MAX_ROW_CHARACTERS, Vocabulary, too_large
from calibrant._errors import CalibrantError, did_you_mean, excerpt, listed
from calibrant._notices import warn

MAX_UNPACKED_BYTES = 1_000_000_000

_FULL_CELL = 32_767
_MERGED = re.compile(rb"mergeCell\s+ref=\"([A-Z]+[0-9]+:[A-Z]+[0-9]+)\"")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
_ESCAPED = re.compile(r"_x(00[01][0-9A-F])_")  # how a workbook stores control characters


def sheet_lines(file: BinaryIO, name: str, sheet: str | None, expected: Vocabulary) -> list[Line]:
    """The rows of the sheet that was named, or of the only one that can be meant."""
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise CalibrantError(f"{name} unpacks to over {MAX_UNPACKED_BYTES:,} bytes. Save it as CSV.")
        # openpyxl warns of each feature that it would lose on saving, and nothing is saved here.
        with warnings.catch_warnings(action="ignore"), closing(_load(file, data_only=True)) as book:
            return _lines(file, _choose(book, name, sheet, expected), name)
    except CalibrantError:
        raise
    except Exception as error:  # a damaged workbook fails in zipfile, zlib, XML or openpyxl itself
        raise CalibrantError(
            f"{name} is not a readable XLSX workbook ({excerpt(error)}). Save it again as XLSX or CSV."
        ) from error


def _load(file: BinaryIO, *, data_only: bool) -> Any:
    from openpyxl import load_workbook

    book = load_workbook(file, read_only=True, data_only=data_only, keep_links=False)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs state a wrong size, which would cut rows off
    return book


def _choose(book: Any, name: str, wanted: str | None, expected: Vocabulary) -> Any:
    titles = [sheet.title for sheet in book.worksheets]
    if wanted is not None:
        if alike := spelled(wanted, titles):
            return book[alike[0]]
        raise CalibrantError(
            f"{name} has no sheet `{wanted}`.{did_you_mean(wanted, titles)} Its sheets: {listed(titles)}."
        )
    likely = _likely_sheets(book, expected)
    if len(likely) > 1:
        raise CalibrantError(
            f"{name} has several sheets that could be meant: {listed(likely)}. Add --sheet NAME."
        )
    if likely:
        return book[likely[0]]
    return book[titles[0]]


def _likely_sheets(book: Any, expected: Vocabulary) -> list[str]:
    """The visible sheets with a telling name in their header, or else all that hold anything."""
    not_empty = []
    telling = []
    for sheet in book.worksheets:
        if sheet.sheet_state != "visible":
            continue
        top = list(islice(filter(filled, sheet.values), HEADER_WITHIN))
        if not top:
            continue
        not_empty.append(sheet.title)
        header = top[find_header(top, expected)]
        if any(map(expected.tells, header)):
            telling.append(sheet.title)
    return telling or not_empty


def _lines(file: BinaryIO, sheet: Any, name: str) -> list[Line]:
    xml = _sheet_xml(file, sheet.title)
    if _FORMULA.search(xml):
        _check_formulas(file, sheet, name)
    rows = []
    for cells in sheet.iter_rows():
        rows.append([_value(cell) for cell in cells])
    for span in _MERGED.findall(xml):
        _fill_merged(rows, span.decode())
    numbered = [(number, row) for number, row in enumerate(rows, 1) if filled(row)]
    _check_lengths(numbered, name)
    width = max((_width(row) for _, row in numbered), default=0)
    lines: list[Line] = []
    for number, row in numbered:
        padding = [""] * (width - len(row))
        lines.append((f"row {number}", row[:width] + padding))
    return lines


def _width(row: list[Any]) -> int:
    """The number of cells up to the last that is not empty."""
    width = len(row)
    while width and row[width - 1] == "":
        width -= 1
    return width


def _check_lengths(numbered: list[tuple[int, list[Any]]], name: str) -> None:
    """Refuse a row that is too large, and warn of cells that Excel may have cut."""
    full_rows = []
    for number, row in numbered:
        if sum(len(cell) for cell in row if isinstance(cell, str)) > MAX_ROW_CHARACTERS:
            raise too_large(f"{name}, row {number}")
        if any(len(str(cell)) == _FULL_CELL for cell in row):
            full_rows.append(number)
    if full_rows:
        warn(
            f"{name}, row {listed(full_rows, 5)}: a cell is as long as Excel allows, so its text may be cut "
            "short."
        )


def _sheet_xml(file: BinaryIO, title: str) -> bytes:
    """In read-only mode openpyxl does not tell of merged cells, and its other mode is many times slower."""
    from openpyxl.reader.excel import ExcelReader

    reader = ExcelReader(file, read_only=True, keep_links=False)
    with reader.archive as archive:
        reader.read_manifest()
        reader.read_workbook()
        paths = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
        xml: bytes = archive.read(paths[title])
    return xml


def _value(cell: Any) -> Any:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return _ESCAPED.sub(lambda code: chr(int(code[1], 16)), value).replace("\r\n", "\n")
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # shown, and meant, as 007
    return plain(value)


def _fill_merged(rows: list[list[Any]], span: str) -> None:
    """A cell merged downwards holds for each of its rows. One merged sideways is a title, and stays one."""
    from openpyxl.utils import range_boundaries

    column, top, _, bottom = range_boundaries(span)
    if top <= len(rows) and column <= len(rows[top - 1]):
        for row in filter(filled, rows[top:bottom]):
            row.extend([""] * (column - len(row)))
            row[column - 1] = rows[top - 1][column - 1]


def _check_formulas(file: BinaryIO, sheet: Any, name: str) -> None:
    """Refuse a formula that was never calculated: it would be read as an empty cell."""
    with closing(_load(file, data_only=False)) as book:
        for results, written in zip(sheet.iter_rows(), book[sheet.title].iter_rows(), strict=True):
            for result, cell in zip(results, written, strict=True):
                if cell.data_type == "f" and result.value is None and result.data_type != "str":
                    raise CalibrantError(
                        f"{name}, cell {cell.coordinate}: the formula `{excerpt(cell.value, 40)}` has no "
                        "stored result. Save the workbook from a spreadsheet, or make the cell text."
                    )
