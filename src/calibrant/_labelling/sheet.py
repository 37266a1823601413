"""A labels file as plain rows, written back in the form in which it was found."""

import csv
import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from calibrant._data.decoding import find_encoding, reading
from calibrant._errors import CalibrantError
from calibrant._files import replacing

SheetRow = dict[str, Any]

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".jsonl": None}


@dataclass
class Sheet:
    separator: str | None  # None for JSON lines
    header: list[str] = field(default_factory=list)
    rows: list[SheetRow] = field(default_factory=list)
    encoding: str = "utf-8"
    line_end: str = "\n"


def unwritable(path: Path, why: str) -> CalibrantError:
    return CalibrantError(
        f"Cannot add labels to {path}: {why}. The file is unchanged. Give --labels a new .csv file, or save "
        "this one as CSV with `id` in its first row."
    )


def read_sheet(path: Path) -> Sheet:
    """An empty sheet where there is no file yet."""
    if path.suffix.lower() not in _SEPARATORS:
        raise unwritable(path, "the page writes only .csv, .tsv and .jsonl files")
    separator = _SEPARATORS[path.suffix.lower()]
    if not path.exists():
        return Sheet(separator)
    with reading(path):
        content = path.read_bytes()
    encoding = find_encoding(io.BytesIO(content), str(path))
    text = content.decode(encoding)
    if not text.strip():
        return Sheet(separator)
    sheet = _json_lines(path, text) if separator is None else _delimited(path, text)
    # A legacy encoding cannot hold every note. The mark tells a spreadsheet that the file is now UTF-8.
    sheet.encoding = encoding if encoding.startswith("utf") else "utf-8-sig"
    sheet.line_end = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    return sheet


def _json_lines(path: Path, text: str) -> Sheet:
    try:
        rows = [json.loads(line) for line in text.split("\n") if line.strip()]
    except (ValueError, RecursionError):
        rows = [None]
    if not all(isinstance(row, dict) for row in rows):
        raise unwritable(path, "not every line is a JSON object")
    return Sheet(None, list(dict.fromkeys(key for row in rows for key in row)), rows)


def _delimited(path: Path, text: str) -> Sheet:
    separator = max(",\t;|", key=text.lstrip().partition("\n")[0].count)
    try:
        header, *lines = filter(
            None, csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
        )
    except csv.Error as error:
        raise unwritable(path, f"it is not plain CSV ({error})") from None
    if len(set(header)) < len(header) or any(any(line[len(header) :]) for line in lines):
        raise unwritable(path, "its first row does not give each column a name of its own")
    return Sheet(separator, header, [dict(zip(header, line, strict=False)) for line in lines])


def write_sheet(path: Path, sheet: Sheet) -> None:
    """On disk when this returns, and never half written."""
    text = io.StringIO(newline="")
    if sheet.separator is None:
        text.writelines(json.dumps(row, ensure_ascii=False) + sheet.line_end for row in sheet.rows)
    else:
        header = list(dict.fromkeys([*sheet.header, *(key for row in sheet.rows for key in row)]))
        writer = csv.DictWriter(text, header, delimiter=sheet.separator, lineterminator=sheet.line_end)
        writer.writeheader()
        writer.writerows(sheet.rows)
    with replacing(path) as file:
        file.write(text.getvalue().encode(sheet.encoding, "backslashreplace"))
