"""Rows from a grid of cells, as CSV files and worksheets hold them, and the cells of a CSV or TSV file."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, dropwhile, islice
from typing import Any, NamedTuple, TextIO

from calibrant._answer import warn
from calibrant._data.cells import fold, is_blank
from calibrant._data.tables.rows import MAX_ROW_CHARACTERS, Row, Vocabulary, too_large
from calibrant._errors import CalibrantError, counted, excerpt

Line = tuple[str, Sequence[Any]]  # its place and its cells

HEADER_WITHIN = 50  # lines that are not blank

_FOOTER_WITHIN = 10
_SUMMARY = re.compile(r"(grand )?(totals?|sum|average|avg|mean|median|count):?", re.IGNORECASE)
_FIGURE = re.compile(r"[\d\s.,%+-]*")


def filled(cells: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def find_header(lines: Sequence[Sequence[Any]], expected: Vocabulary) -> int:
    """The line with the most expected names, of those that are wider than every line above them.

    A title is narrower than its table, so a row of data cannot displace the header above it.
    """
    widest = 0
    merits: dict[int, tuple[int, bool]] = {}
    for index, cells in enumerate(lines):
        is_comment = str(cells[0]).startswith("# ") and cells[0] not in expected
        width = 1 if is_comment else filled(cells)
        known = len({fold(cell) for cell in cells if cell in expected})
        mostly_known = known > 1 and known * 2 > width
        if width > widest or mostly_known:
            merits[index] = (known, width > 1)
        widest = max(widest, width)
    return max(merits, key=lambda index: merits[index])  # of equals, the first


def grid_rows(lines: Iterable[Line], name: str, expected: Vocabulary, columns: list[str]) -> Iterator[Row]:
    """The rows under the header, whose names are put in `columns`. Titles, blanks and totals are left out."""
    # A lone empty cell stays, since it is a row where the table has one column.
    rest = (line for line in lines if line[1] == [""] or not all(map(is_blank, line[1])))
    top = list(islice(dropwhile(lambda line: not filled(line[1]), rest), HEADER_WITHIN))
    if not top:
        return
    start = find_header([cells for _, cells in top], expected)
    header_place, header = top[start]
    names = _column_names(header, f"{name}, {header_place}")
    columns[:] = names

    body: Iterable[Line] = chain(top[start + 1 :], rest)
    # Joined files repeat their header. In a table of one column, `""` is an empty cell and no blank row.
    if len(names) > 1:
        no_rows = (header, [""])
        body = (line for line in body if line[1] not in no_rows)
    usual = 0  # the width of the first row
    warned = False
    above: Sequence[Any] = ()
    for place, cells in _without_footer(body, names, name):
        usual = usual or max(len(cells), len(names))  # some programs end every row with a separator
        if len(cells) != usual or usual > len(names):
            uneven = f"{name}, {place} has {counted(len(cells), 'cell')}, and the header has {len(names)}."
            advice = "Put quotes around a cell that holds the separator or a line break."
            if spilled := [cell for cell in cells[len(names) :] if not is_blank(cell)]:
                raise CalibrantError(f"{uneven} `{excerpt(spilled[0], 40)}` has no column. {advice}")
            if _continues(cells, above, len(names)):
                raise CalibrantError(f"{uneven} It looks like the rest of the row above. {advice}")
            if len(cells) != usual and not warned:
                warned = True
                warn("uneven_row", f"{uneven} Check the rows up to it. {advice}", name)
        above = cells
        yield Row(place, dict(zip(names, cells, strict=False)))


def _continues(cells: Sequence[Any], above: Sequence[Any], width: int) -> bool:
    """Whether a short row is text after a line break, and not a row whose last cells were left off."""
    if not above or len(cells) >= width or " " not in str(cells[0]).strip():
        return False
    return len(cells) == 1 or len(above) + len(cells) - 1 == width or " " not in str(above[0]).strip()


def _without_footer(lines: Iterable[Line], names: list[str], file: str) -> Iterator[Line]:
    """Leave out the totals and notes at the very end. Higher up, such a line is a row like any other."""
    held: list[Line] = []
    last_row: Sequence[Any] = ()
    for line in lines:
        _, cells = line
        if last_row and len(held) < _FOOTER_WITHIN and _is_footer(cells, last_row, names):
            held.append(line)
        else:
            yield from held
            yield line
            held = []
            last_row = cells
    for place, cells in held:
        text = excerpt(" ".join(map(str, cells)), 40)
        message = f"{file}, {place}: `{text}` was taken for a total or a note under the table, and left out."
        warn("footer_left_out", message, file)


def _is_footer(cells: Sequence[Any], above: Sequence[Any], names: list[str]) -> bool:
    at = next((index for index, cell in enumerate(cells) if not is_blank(cell)), None)
    if at is None or len(names) < 2 or at >= min(len(names), len(above)):
        return False
    first = str(cells[at]).strip()
    others = cells[at + 1 :]
    under_id = fold(names[at]) == "id"
    if _SUMMARY.fullmatch(first) and not _SUMMARY.fullmatch(str(above[at])):
        leads = under_id or (at == 0 and filled(cells) < filled(above))
        return leads and all(_FIGURE.fullmatch(str(cell)) for cell in others)
    # A note: words alone on their line, in a column whose ids have no spaces.
    return under_id and " " in first and " " not in str(above[at]).strip() and not filled(others)


def unnamed_column(number: int) -> str:
    return f"column {number}"


def _column_names(header: Sequence[Any], where: str) -> list[str]:
    numbers: dict[str, int] = {}
    for number, cell in enumerate(header, 1):
        name = " ".join(str(cell).replace("\ufeff", "").split()) or unnamed_column(number)
        if name in numbers:
            raise CalibrantError(
                f"{where}: columns {numbers[name]} and {number} are both named `{excerpt(name, 40)}`. "
                "Rename one, or add a header row if there is none."
            )
        numbers[name] = number
    return list(numbers)


# CSV and TSV, with whichever separator they were saved.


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


def find_dialect(file: TextIO, name: str, expected: Vocabulary) -> Dialect:
    """The separator that gives the most expected column names, then the most even rows."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    sample = file.read(_SAMPLE)
    if declared := _DECLARED.match(sample):
        separators = declared[1]
        sample = sample[declared.end() :]
    elif name.lower().endswith(".tsv"):
        separators = "\t,;|"
    else:
        separators = ",\t;|"
    trials = [_trial(sample, separator, expected) for separator in separators]
    dialect, _ = max(trials, key=lambda trial: trial[1])
    # Many programs write TSV with no quoting at all, so that a cell may begin with a quote of its own.
    if dialect.separator == "\t" and _reads_better_unquoted(file, name, dialect):
        return replace(dialect, quoted=False)
    return dialect


def _trial(sample: str, separator: str, expected: Vocabulary) -> tuple[Dialect, _Fit]:
    reader = csv.reader(io.StringIO(sample), delimiter=separator)
    rows = list(islice(filter(filled, reader), HEADER_WITHIN))
    if not rows:
        return Dialect(separator), _Fit()
    header, *body = rows[find_header(rows, expected) :]
    even_rows = sum(len(row) == len(header) for row in body)
    fit = _Fit(
        expected_names=sum(cell.strip(' "') in expected for cell in header),
        splits_header=len(header) > 1,
        even_share=even_rows / max(len(body), 1),
        width=len(header),
    )
    return Dialect(separator, _is_padded(header, body)), fit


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
