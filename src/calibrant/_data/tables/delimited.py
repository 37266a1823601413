"""CSV and TSV, with whichever separator they were saved."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import TextIO

from calibrant._data.tables.grid import HEADER_WITHIN, Line, filled, find_header
from calibrant._data.tables.rows import MAX_ROW_CHARACTERS, Vocabulary, too_large
from calibrant._errors import CalibrantError

_SAMPLE = 1 << 17
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)  # Excel's first line


_FENCE = re.compile(r"```\w*\n?")  # around a table that was pasted from a chat


@dataclass(frozen=True)
class Dialect:
    separator: str
    padded: bool = False  # a space follows each separator
    quoted: bool = True


def find_dialect(file: TextIO, name: str, expected: Vocabulary) -> Dialect:
    """The separator that gives the most expected column names, then the most even rows."""
    sample = file.read(_SAMPLE)
    declared = _DECLARED.match(sample)
    separators = declared[1] if declared else "\t,;|" if name.lower().endswith(".tsv") else ",\t;|"
    body = sample[declared.end() :] if declared else sample
    dialect = max((_trial(body, separator, expected) for separator in separators), key=lambda t: t[0])[1]
    # Many programs write TSV with no quoting at all, so that a cell may begin with a quote of its own.
    if dialect.separator == "\t":
        bare = replace(dialect, quoted=False)
        widths = _widths(file, name, bare) or [0]
        even = len(set(widths[widths.index(max(widths)) :])) == 1
        if even and len(_widths(file, name, dialect) or ()) < len(widths):
            return bare
    return dialect


def _trial(sample: str, separator: str, expected: Vocabulary) -> tuple[tuple[float, ...], Dialect]:
    _allow_long_cells()
    rows = list(islice(filter(filled, csv.reader(io.StringIO(sample), delimiter=separator)), HEADER_WITHIN))
    if not rows:
        return (0, False, 0, 0), Dialect(separator)
    header, *body = rows[find_header(rows, expected) :]
    even = sum(len(row) == len(header) for row in body) / max(len(body), 1)
    padded = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    padded = padded and all(cell[:1] in ("", " ") for row in body[:1] for cell in row[1:2])
    known = sum(cell.strip(' "') in expected for cell in header)
    return (known, len(header) > 1, even, len(header)), Dialect(separator, padded)


def _widths(file: TextIO, name: str, dialect: Dialect) -> list[int] | None:
    """The number of cells in each row, or None where the file cannot be read so."""
    file.seek(0)
    try:
        return [len(cells) for _, cells in delimited_lines(file, name, dialect) if any(cells)]
    except CalibrantError:
        return None


def delimited_lines(file: TextIO, name: str, dialect: Dialect) -> Iterator[Line]:
    """Each record, with its row number as a spreadsheet shows it, and its line where that differs."""
    _allow_long_cells()
    number, line, size = 1, 1, 0

    def place() -> str:
        return f"row {number}" if number == line else f"row {number} (line {line})"

    def text_lines() -> Iterator[str]:
        nonlocal size
        while text := file.readline(MAX_ROW_CHARACTERS + 1):
            size += len(text)
            if size > MAX_ROW_CHARACTERS:
                raise too_large(f"{name}, {place()}")
            if text != "\x1a":  # the end-of-file mark of DOS
                aside = _DECLARED.match(text) if line == 1 else None
                # A fence is the table's own only where it starts a row: inside a cell it is text.
                yield "\n" if aside or (size == len(text) and _FENCE.fullmatch(text)) else text

    reader = csv.reader(
        text_lines(),
        delimiter=dialect.separator,
        skipinitialspace=dialect.padded,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        strict=True,  # or a stray quote would swallow the rows after it
    )
    try:
        for cells in reader:
            yield place(), cells
            number, line, size = number + 1, reader.line_num + 1, 0
    except csv.Error as error:
        raise CalibrantError(
            f"{name}, {place()}: a cell opens with a quote and does not end with one ({error}). Put the "
            'whole cell in quotes, and write each quote inside it twice: "say ""yes"" now".'
        ) from None


def _allow_long_cells() -> None:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
