"""A labels file as plain rows, changed under a lock and written back in the form in which it was found."""

import csv
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from calibrant._commands import option
from calibrant._data.cells import is_list_of
from calibrant._data.decoding import explaining_errors, find_encoding
from calibrant._data.tables.writing import SEPARATORS, write_delimited, write_json_lines
from calibrant._errors import CalibrantError

SheetRow = dict[str, Any]

_LOCK_SECONDS = 20


@dataclass
class Sheet:
    separator: str | None  # None for JSON lines
    header: list[str] = field(default_factory=list)
    rows: list[SheetRow] = field(default_factory=list)
    encoding: str = "utf-8"
    line_end: str = "\n"


def unwritable(path: Path, why: str) -> CalibrantError:
    return CalibrantError(
        f"Cannot add labels to {path}: {why}. The file is unchanged. Give {option('labels')} a new .csv "
        "file, or save this one as CSV with `id` in its first row."
    )


def read_sheet(path: Path) -> Sheet:
    """An empty sheet where there is no file yet."""
    suffix = path.suffix.lower()
    if suffix not in (*SEPARATORS, ".jsonl"):
        raise unwritable(path, "only .csv, .tsv and .jsonl files take new rows")
    separator = SEPARATORS.get(suffix)
    if not path.exists():
        return Sheet(separator)
    with explaining_errors(path):
        content = path.read_bytes()
    encoding = find_encoding(content, str(path))
    text = content.decode(encoding)
    if not text.strip():
        return Sheet(separator)
    sheet = _json_lines(path, text) if separator is None else _delimited(path, text)
    # A legacy encoding cannot hold every note. The mark tells a spreadsheet that the file is now UTF-8.
    sheet.encoding = encoding if encoding.startswith("utf") else "utf-8-sig"
    if text.partition("\n")[0].endswith("\r"):
        sheet.line_end = "\r\n"
    return sheet


def write_sheet(path: Path, sheet: Sheet) -> None:
    """On disk when this returns, and never half written. Whoever changes a cell guards it as text."""
    if sheet.separator is None:
        write_json_lines(path, sheet.rows, encoding=sheet.encoding, line_end=sheet.line_end)
        return
    header = list(dict.fromkeys(chain(sheet.header, *sheet.rows)))
    lines = [[row.get(column) for column in header] for row in sheet.rows]
    write_delimited(path, [header, *lines], sheet.separator, encoding=sheet.encoding, line_end=sheet.line_end)


def _json_lines(path: Path, text: str) -> Sheet:
    with suppress(ValueError, RecursionError):
        rows = [json.loads(line) for line in text.split("\n") if line.strip()]
        if is_list_of(rows, dict):
            return Sheet(None, list(dict.fromkeys(chain(*rows))), rows)
    raise unwritable(path, "not every line is a JSON object")


def _delimited(path: Path, text: str) -> Sheet:
    separator = max(",\t;|", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    try:
        header, *lines = [line for line in reader if line]
    except csv.Error as error:
        raise unwritable(path, f"it is not plain CSV ({error})") from None
    repeats_a_name = len(set(header)) < len(header)
    has_unnamed_cells = any(any(line[len(header) :]) for line in lines)
    if repeats_a_name or has_unnamed_cells:
        raise unwritable(path, "its first row does not give each column a name of its own")
    return Sheet(separator, header, [dict(zip(header, line, strict=False)) for line in lines])


@contextmanager
def locked(labels: Path) -> Iterator[None]:
    """The lock on a labels file and its sampling plan. It cannot be taken twice by one thread."""
    from filelock import FileLock, Timeout

    target = labels.resolve()
    try:
        with FileLock(target.with_name(f".{target.name}.lock"), timeout=_LOCK_SECONDS):
            yield
    except Timeout:
        raise CalibrantError(f"Another program is holding {labels}. Try again.") from None
    except OSError as error:
        raise CalibrantError(f"Cannot write {labels}: {error.strerror or error}.") from error
