"""Rows from a grid of cells, as CSV files and worksheets hold them, and the cells of a CSV or TSV file."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from typing import Any, NamedTuple, TextIO

from calibrant._answer import warn
from calibrant._data.cells import fold, is_blank
from calibrant._data.tables.rows import MAX_EXPORT_CHARACTERS, Row, Vocabulary, check_size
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
        body = (line for line in body if line[1] not in (header, [""]))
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


def _column_names(header: Sequence[Any], where: str) -> list[str]:
    numbers: dict[str, int] = {}
    for number, cell in enumerate(header, 1):
        name = " ".join(str(cell).replace("\ufeff", "").split()) or f"column {number}"
        if name in numbers:
            raise CalibrantError(
                f"{where}: columns {numbers[name]} and {number} are both named `{excerpt(name, 40)}`. "
                "Rename one, or add a header row if there is none."
            )
        numbers[name] = number
    return list(numbers)


# CSV and TSV, with whichever separator they were saved.


_SAMPLE = 1 << 17
# A fence around a table that was pasted from a chat, Excel's first line, and the end-of-file mark of DOS.
_NO_ROW = re.compile(r'```\w*\n?|"?sep=."?[,;\t]*\n|\x1a', re.IGNORECASE)


class Dialect(NamedTuple):
    separator: str
    padded: bool = False  # a space follows each separator
    quoted: bool = True


def find_dialect(file: TextIO, name: str, expected: Vocabulary) -> Dialect:
    """The separator that gives the most expected column names, then the most even rows."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_EXPORT_CHARACTERS))
    sample = file.read(_SAMPLE)
    separators = "\t,;|" if name.lower().endswith(".tsv") else ",\t;|"
    tops = {separator: _top_rows(sample, separator, expected) for separator in separators}
    separator = max(tops, key=lambda separator: _fit(tops[separator], expected))
    dialect = Dialect(separator, _is_padded(*tops[separator][:2]))
    # Many programs write TSV with no quoting at all, so that a cell may begin with a quote of its own.
    if separator == "\t":
        unquoted = dialect._replace(quoted=False)
        widths = _widths(file, name, unquoted) or [0]
        is_even = len(set(widths[widths.index(max(widths)) :])) == 1  # below any titles
        if is_even and len(widths) > len(_widths(file, name, dialect)):
            return unquoted
    return dialect


def _top_rows(sample: str, separator: str, expected: Vocabulary) -> list[list[str]]:
    """The header, and the first rows under it."""
    rows = list(islice(filter(filled, csv.reader(io.StringIO(sample), delimiter=separator)), HEADER_WITHIN))
    return rows[find_header(rows, expected) :] if rows else [[]]


def _fit(rows: list[list[str]], expected: Vocabulary) -> tuple[float, ...]:
    """How well a separator suits a file, with what weighs most first."""
    header, *body = rows
    expected_names = sum(cell.strip(' "') in expected for cell in header)
    even_share = sum(len(row) == len(header) for row in body) / max(len(body), 1)
    return expected_names, len(header) > 1, even_share, len(header)


def _is_padded(header: Sequence[str], first_row: Sequence[str] = ()) -> bool:
    """Whether a space follows each separator of the header, and the first one below it."""
    cells = [*header[1:], *filter(None, first_row[1:2])]
    return len(header) > 1 and all(cell.startswith(" ") for cell in cells)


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
        return f"row {number}" if number == line else f"row {number} (line {line})"

    def text_lines() -> Iterator[str]:
        nonlocal size
        while text := file.readline(MAX_EXPORT_CHARACTERS):
            in_quotes = size > 0
            size = check_size(text, f"{name}, {place()}", before=size)
            if not in_quotes and _NO_ROW.fullmatch(text):  # inside a cell it is text
                yield "\n"
            elif dialect.quoted and '" ' in text:
                yield _without_space_after_quotes(text, dialect, in_quotes=in_quotes)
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
