"""Rows from a grid of cells, as CSV files and worksheets hold them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from calibrant._data.cells import is_blank
from calibrant._data.rows import Row, Vocabulary
from calibrant._errors import CalibrantError, counted, excerpt

Line = tuple[str, Sequence[Any]]  # its place and its cells

HEADER_WITHIN = 50  # lines that are not blank


def filled(cells: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def find_header(lines: Sequence[Sequence[Any]], expected: Vocabulary) -> int:
    """The line with the most expected names, of those that are wider than every line above them.

    A title is narrower than its table, so a row of data can never displace the header above it.
    """
    widest, candidates = 0, []
    for index, cells in enumerate(lines):
        width = 1 if str(cells[0]).startswith("# ") and cells[0] not in expected else filled(cells)
        known = sum(cell in expected for cell in cells)
        if width > widest or (known > 1 and known * 2 > width):
            candidates.append((known, width > 1, -index))
        widest = max(widest, width)
    return -max(candidates)[2]


def grid_rows(lines: Iterable[Line], name: str, expected: Vocabulary, columns: list[str]) -> Iterator[Row]:
    """The rows under the header, whose names are put in `columns`. Blank rows and titles are left out."""
    rest = (line for line in lines if not all(map(is_blank, line[1])))
    top = list(islice(rest, HEADER_WITHIN))
    if not top:
        return
    start = find_header([cells for _, cells in top], expected)
    header_place, header = top[start]
    names = columns[:] = _column_names(header, f"{name}, {header_place}")
    for place, cells in chain(top[start + 1 :], rest):
        if cells == header and len(names) > 1:
            continue  # files that were joined end to end
        if len(cells) > len(names) and filled(cells[len(names) :]):
            raise CalibrantError(
                f"{name}, {place} has {counted(len(cells), 'cell')}, and the header ({header_place}) has "
                f"{len(names)}. `{excerpt(next(c for c in cells[len(names) :] if not is_blank(c)), 40)}` "
                "has no column. Put quotes around a cell that holds the separator."
            )
        yield Row(place, dict(zip(names, cells, strict=False)))


def _column_names(header: Sequence[Any], where: str) -> list[str]:
    names = [" ".join(str(cell).replace("\ufeff", "").split()) for cell in header]
    names = [name or f"column {number}" for number, name in enumerate(names, 1)]
    seen: dict[str, int] = {}
    for number, name in enumerate(names, 1):
        if seen.setdefault(name, number) != number:
            raise CalibrantError(
                f"{where}: columns {seen[name]} and {number} are both named `{excerpt(name, 40)}`. "
                "Rename one, or add a header row if there is none."
            )
    return names
