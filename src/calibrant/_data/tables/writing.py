"""Writing a table as CSV, TSV, XLSX or JSON lines: whole or not at all, and with text kept as text."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

from calibrant._answer import warn
from calibrant._data.cells import guard_formula
from calibrant._data.tables.rows import MAX_CELL_CHARACTERS
from calibrant._errors import CalibrantError, counted
from calibrant._files import StrPath, replacing

SEPARATORS = {".csv": ",", ".tsv": "\t"}
MOST_WORKSHEET_ROWS = 1_048_576  # with the header

_EXACT_BELOW = 10**15  # a spreadsheet keeps 15 digits
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_table(
    path: StrPath, header: Sequence[str], rows: Iterable[Sequence[Any]], *, sheet: str = "table"
) -> None:
    """Write the format that the suffix names. Cells hold JSON's types, and `sheet` names the worksheet."""
    suffix = Path(path).suffix.lower()
    if suffix == ".jsonl":
        write_json_lines(path, (dict(zip(header, row, strict=True)) for row in rows))
    elif suffix == ".xlsx":
        _write_workbook(path, chain([header], rows), sheet)
    elif suffix in SEPARATORS:
        guarded_rows = map(_guarded_row, chain([header], rows))
        # Excel reads a file with no byte-order mark in the local code page.
        write_delimited(path, guarded_rows, SEPARATORS[suffix], encoding="utf-8-sig", line_end="\r\n")
    else:
        raise CalibrantError(f"Cannot write a table to {path}. Name a .csv, .tsv, .xlsx or .jsonl file.")


def write_delimited(
    path: StrPath, rows: Iterable[Iterable[Any]], separator: str, *, encoding: str, line_end: str
) -> None:
    """Write cells exactly as they are given, with no guard against formulas."""
    with replacing(path) as file:
        stream = codecs.getwriter(encoding)(file, "backslashreplace")
        csv.writer(stream, delimiter=separator, lineterminator=line_end).writerows(rows)


def write_json_lines(
    path: StrPath, rows: Iterable[Mapping[str, Any]], *, encoding: str = "utf-8", line_end: str = "\n"
) -> None:
    with replacing(path) as file:
        stream = codecs.getwriter(encoding)(file, "backslashreplace")
        for row in rows:
            stream.write(json.dumps(row, ensure_ascii=False) + line_end)


def xml_safe(text: str) -> str:
    """Text with the characters that XML cannot hold spelled out."""
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], text)


def _flat(value: Any) -> Any:
    """What a spreadsheet's cell cannot hold, as JSON text; any other value as it is."""
    too_many_digits = isinstance(value, int) and abs(value) >= _EXACT_BELOW
    if too_many_digits or isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return value


def _guarded_row(row: Iterable[Any]) -> list[Any]:
    return [guard_formula(value) if isinstance(value, str) else value for value in map(_flat, row)]


def _write_workbook(path: StrPath, rows: Iterable[Sequence[Any]], title: str) -> None:
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    with replacing(path) as file:
        try:
            # A sheet or an archive that a failure leaves open complains when it is collected.
            with closing(book.create_sheet(title)) as sheet:
                sheet.freeze_panes = "B2"
                cut = _fill_worksheet(sheet, rows)
        except Exception as error:
            if type(error).__name__ == "SerialisationError":  # lxml's, which openpyxl uses if it is there
                raise OSError("the disk that holds temporary files may be full") from error
            raise
        book.save(packed := io.BytesIO())
        file.write(packed.getbuffer())
    if cut:
        message = f"{path} cuts {counted(cut, 'cell')} at {MAX_CELL_CHARACTERS:,} characters. CSV cuts none."
        warn("cells_cut", message, path, count=cut)


def _fill_worksheet(sheet: Any, rows: Iterable[Sequence[Any]]) -> int:
    """Returns the number of cells that were cut short."""
    from openpyxl.cell import WriteOnlyCell

    cut = 0
    for number, row in enumerate(rows, 1):
        if number > MOST_WORKSHEET_ROWS:
            raise CalibrantError(f"A worksheet holds {MOST_WORKSHEET_ROWS:,} rows at most. Name a .csv file.")
        cells = []
        for value in map(_flat, row):
            if isinstance(value, str):
                text = xml_safe(value)
                cut += len(text) > MAX_CELL_CHARACTERS
                value = WriteOnlyCell(sheet, text[:MAX_CELL_CHARACTERS])
                value.data_type = "s"  # openpyxl would take `=...` for a formula and `#N/A` for an error
            cells.append(value)
        sheet.append(cells)
    return cut
