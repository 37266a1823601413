"""CSV and TSV, with whichever separator they were saved."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple, TextIO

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


class _Fit(NamedTuple):
    """How well a separator suits a file. The fields are in order of weight, so the greatest fit is best."""

    expected_names: int = 0
    splits_header: bool = False
    even_share: float = 0.0  # of the rows, those as wide as the header
    width: int = 0


class _Trial(NamedTuple):
    dialect: Dialect
    fit: _Fit


def find_dialect(file: TextIO, name: str, expected: Vocabulary) -> Dialect:
    """The separator that gives the most expected column names, then the most even rows."""
    sample = file.read(_SAMPLE)
    if declared := _DECLARED.match(sample):
        separators = declared[1]
        sample = sample[declared.end() :]
    elif name.lower().endswith(".tsv"):
        separators = "\t,;|"
    else:
        separators = ",\t;|"
    trials = [_trial(sample, separator, expected) for separator in separators]
    dialect = max(trials, key=lambda trial: trial.fit).dialect
    # Many programs write TSV with no quoting at all, so that a cell may begin with a quote of its own.
    if dialect.separator == "\t" and _reads_better_unquoted(file, name, dialect):
        return replace(dialect, quoted=False)
    return dialect


def _trial(sample: str, separator: str, expected: Vocabulary) -> _Trial:
    _allow_long_cells()
    reader = csv.reader(io.StringIO(sample), delimiter=separator)
    rows = list(islice(filter(filled, reader), HEADER_WITHIN))
    if not rows:
        return _Trial(Dialect(separator), _Fit())
    header, *body = rows[find_header(rows, expected) :]
    even_rows = sum(len(row) == len(header) for row in body)
    fit = _Fit(
        expected_names=sum(cell.strip(' "') in expected for cell in header),
        splits_header=len(header) > 1,
        even_share=even_rows / max(len(body), 1),
        width=len(header),
    )
    return _Trial(Dialect(separator, _is_padded(header, body)), fit)


def _is_padded(header: list[str], body: list[list[str]]) -> bool:
    """Whether a space follows each separator of the header, and the first one below it."""
    if len(header) < 2 or not all(cell.startswith(" ") for cell in header[1:]):
        return False
    if not body or len(body[0]) < 2:
        return True
    second_cell = body[0][1]
    return not second_cell or second_cell.startswith(" ")


def _reads_better_unquoted(file: TextIO, name: str, dialect: Dialect) -> bool:
    """Whether taking quotes as text gives even rows, and more of them."""
    widths = _widths(file, name, replace(dialect, quoted=False)) or [0]
    below_titles = widths[widths.index(max(widths)) :]
    if len(set(below_titles)) > 1:
        return False
    return len(_widths(file, name, dialect)) < len(widths)


def _widths(file: TextIO, name: str, dialect: Dialect) -> list[int]:
    """The number of cells in each row. A file that cannot be read in this dialect has no rows."""
    file.seek(0)
    try:
        return [len(cells) for _, cells in delimited_lines(file, name, dialect) if any(cells)]
    except CalibrantError:
        return []


def delimited_lines(file: TextIO, name: str, dialect: Dialect) -> Iterator[Line]:
    """Each record, with its row number as a spreadsheet shows it, and its line where that differs."""
    _allow_long_cells()
    number = line = 1
    size = 0  # characters read of this record

    def place() -> str:
        if number == line:
            return f"row {number}"
        return f"row {number} (line {line})"

    def text_lines() -> Iterator[str]:
        nonlocal size
        while text := file.readline(MAX_ROW_CHARACTERS + 1):
            size += len(text)
            if size > MAX_ROW_CHARACTERS:
                raise too_large(f"{name}, {place()}")
            if text == "\x1a":  # the end-of-file mark of DOS
                continue
            is_declaration = line == 1 and _DECLARED.match(text)
            # A fence is the table's own only where it starts a row: inside a cell it is text.
            is_fence = size == len(text) and _FENCE.fullmatch(text)
            if is_declaration or is_fence:
                yield "\n"
            elif dialect.quoted and '" ' in text:
                yield _without_space_after_quotes(text, dialect, in_quotes=size > len(text))
            else:
                yield text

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
            number += 1
            line = reader.line_num + 1
            size = 0
    except csv.Error as error:
        raise CalibrantError(
            f"{name}, {place()}: a cell opens with a quote and does not end with one ({error}). Put the "
            'whole cell in quotes, and write each quote inside it twice: "say ""yes"" now".'
        ) from None


def _without_space_after_quotes(line: str, dialect: Dialect, *, in_quotes: bool) -> str:
    """A line without spaces between a cell's closing quote and its end, which a strict reader refuses."""
    separator = re.escape(dialect.separator)
    padding = " *" if dialect.padded else ""
    cell = rf'((?:^|(?<={separator})){padding}"(?:[^"]++|"")*+"?)(?: +(?={separator}|$))?'
    opening = '"' if in_quotes else ""
    return re.sub(cell, r"\1", opening + line)[len(opening) :]


def _allow_long_cells() -> None:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
