"""The cells of an XLSX worksheet."""

import re
import warnings
import zipfile
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any, BinaryIO

from calibrant._commands import option
from calibrant._data.cells import is_blank, plain, spelled
from calibrant._data.tables.grid import HEADER_WITHIN, Line, filled, find_header
from calibrant._data.tables.rows import Vocabulary, check_size
from calibrant._errors import CalibrantError, did_you_mean, excerpt, listed

MAX_UNPACKED_BYTES = 1_000_000_000
MAX_EMPTY_CELLS = 20_000_000  # in the rows and columns that hold anything

_MERGED = re.compile(rb"mergeCell\s+ref=\"([A-Z]+[0-9]+:[A-Z]+[0-9]+)\"")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
_ESCAPED = re.compile(r"_x(00[01][0-9A-F])_")  # how a workbook stores control characters

CellsByColumn = dict[int, Any]  # those of a row that are not empty, by the column's number


def sheet_lines(file: BinaryIO, name: str, sheet: str | None, expected: Vocabulary) -> list[Line]:
    """The rows of the sheet that was named, or of the only one that can be meant."""
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise CalibrantError(f"{name} unpacks to over {MAX_UNPACKED_BYTES:,} bytes. Save it as CSV.")
        # openpyxl warns of each feature that it would lose on saving, and nothing is saved here.
        with warnings.catch_warnings(action="ignore"), closing(_load(file, data_only=True)) as book:
            return _lines(file, _choose(book, name, sheet, expected), name, expected)
    except CalibrantError:
        raise
    except Exception as error:  # a damaged workbook fails in zipfile, zlib, XML or openpyxl itself
        raise CalibrantError(
            f"{name} is not a readable XLSX workbook ({excerpt(error)}). Save it again as XLSX or CSV. "
            "The name of an Inspect log must end in .eval."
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
    headers = {}
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            _, top = _aligned([cells for _, cells in islice(_rows(sheet), HEADER_WITHIN)], name)
            if top:
                headers[sheet.title] = top[find_header(top, expected)]
    likely = [title for title, header in headers.items() if any(map(expected.tells, header))] or list(headers)
    if len(likely) > 1:
        raise CalibrantError(
            f"{name} has several sheets that could be meant: {listed(likely)}. Add {option('sheet', 'NAME')}."
        )
    return book[(likely or titles)[0]]


def _lines(file: BinaryIO, sheet: Any, name: str, expected: Vocabulary) -> list[Line]:
    xml = _sheet_xml(file, sheet.title)
    if _FORMULA.search(xml):
        _check_formulas(file, sheet, name)
    rows = dict(_rows(sheet))
    numbers = list(rows)
    for span in _MERGED.findall(xml):
        _fill_merged(rows, numbers, span.decode())
    for number, cells in rows.items():
        check_size("".join(cell for cell in cells.values() if isinstance(cell, str)), f"{name}, row {number}")
    columns, grid = _aligned(list(rows.values()), name)
    # A column with no name goes by its number in the sheet, which counts the empty ones.
    header = grid[find_header(grid[:HEADER_WITHIN], expected)] if grid else []
    named = [
        f"column {column}" if is_blank(cell) and column != index else cell
        for index, (column, cell) in enumerate(zip(columns, header, strict=True), 1)
    ]
    return [(f"row {n}", named if cells == header else cells) for n, cells in zip(numbers, grid, strict=True)]


def _rows(sheet: Any) -> Iterator[tuple[int, CellsByColumn]]:
    """The rows that are not blank, with their numbers."""
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = {cell.column: _value(cell) for cell in row if cell.value not in (None, "")}
        if filled(list(cells.values())):
            yield number, cells


def _aligned(rows: list[CellsByColumn], name: str) -> tuple[list[int], list[list[Any]]]:
    """The columns that hold anything, and their grid. One stray cell can add 16,000 empty columns."""
    columns = sorted(set[int]().union(*rows))
    if len(rows) * len(columns) - sum(map(len, rows)) > MAX_EMPTY_CELLS:
        raise CalibrantError(
            f"{name} has over {MAX_EMPTY_CELLS:,} empty cells among its {len(rows):,} rows and "
            f"{len(columns):,} columns. Delete the stray columns, or save it as CSV."
        )
    return columns, [[cells.get(column, "") for column in columns] for cells in rows]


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
    if isinstance(value, str):
        return _ESCAPED.sub(lambda code: chr(int(code[1], 16)), value).replace("\r\n", "\n")
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # shown, and meant, as 007
    return plain(value)


def _fill_merged(rows: dict[int, CellsByColumn], numbers: list[int], span: str) -> None:
    """A cell merged downwards holds for each of its rows. One merged sideways is a title, and stays one."""
    from openpyxl.utils import range_boundaries

    column, top, _, bottom = range_boundaries(span)
    value = rows.get(top, {}).get(column)
    if value is not None:
        for number in numbers[bisect_right(numbers, top) : bisect_right(numbers, bottom)]:
            rows[number][column] = value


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
