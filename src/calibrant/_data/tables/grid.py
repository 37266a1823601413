"""Rows from a grid of cells, as CSV files and worksheets hold them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from typing import Any

from calibrant._data.cells import is_blank
from calibrant._data.names import fold
from calibrant._data.tables.rows import Row, Vocabulary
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


def grid_rows(
    lines: Iterable[Line], name: str, expected: Vocabulary, columns: list[str], warn: Callable[[str], None]
) -> Iterator[Row]:
    """The rows under the header, whose names are put in `columns`. Titles, blanks and totals are left out."""
    rest = _without_blanks(lines)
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
    for place, cells in _without_footer(body, names, lambda note: warn(f"{name}, {note}")):
        usual = usual or max(len(cells), len(names))  # some programs end every row with a separator
        if len(cells) != usual or usual > len(names):
            uneven = f"{name}, {place} has {counted(len(cells), 'cell')}, and the header has {len(names)}."
            advice = "Put quotes around a cell that holds the separator or a line break."
            if spilled := [cell for cell in cells[len(names) :] if not is_blank(cell)]:
                raise CalibrantError(f"{uneven} `{excerpt(spilled[0], 40)}` has no column. {advice}")
            if len(cells) != usual and not warned:
                warned = True
                warn(f"{uneven} Check the rows up to it. {advice}")
        yield Row(place, dict(zip(names, cells, strict=False)))


def _without_blanks(lines: Iterable[Line]) -> Iterator[Line]:
    """A lone empty cell stays, since it is a row where the table has one column."""
    for line in lines:
        _, cells = line
        if cells == [""] or not all(map(is_blank, cells)):
            yield line


def _without_footer(lines: Iterable[Line], names: list[str], warn: Callable[[str], None]) -> Iterator[Line]:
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
        warn(f"{place}: `{text}` was taken for a total or a note under the table, and left out.")


def _is_footer(cells: Sequence[Any], above: Sequence[Any], names: list[str]) -> bool:
    at = _first_filled(cells)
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


def _first_filled(cells: Sequence[Any]) -> int | None:
    for index, cell in enumerate(cells):
        if not is_blank(cell):
            return index
    return None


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
