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
    widest, candidates = 0, []
    for index, cells in enumerate(lines):
        width = 1 if str(cells[0]).startswith("# ") and cells[0] not in expected else filled(cells)
        known = len({fold(cell) for cell in cells if cell in expected})
        if width > widest or (known > 1 and known * 2 > width):
            candidates.append((known, width > 1, -index))
        widest = max(widest, width)
    return -max(candidates)[2]


def grid_rows(
    lines: Iterable[Line], name: str, expected: Vocabulary, columns: list[str], warn: Callable[[str], None]
) -> Iterator[Row]:
    """The rows under the header, whose names are put in `columns`. Titles, blanks and totals are left out."""
    rest = (line for line in lines if line[1] == [""] or not all(map(is_blank, line[1])))
    top = list(islice(dropwhile(lambda line: not filled(line[1]), rest), HEADER_WITHIN))
    if not top:
        return
    start = find_header([cells for _, cells in top], expected)
    header_place, header = top[start]
    names = columns[:] = _column_names(header, f"{name}, {header_place}")

    # Joined files repeat their header. In a table of one column, `""` is an empty cell and no blank row.
    no_rows = (header, [""]) if len(names) > 1 else ()
    body = (line for line in chain(top[start + 1 :], rest) if line[1] not in no_rows)
    usual, warned = 0, False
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


def _without_footer(lines: Iterable[Line], names: list[str], warn: Callable[[str], None]) -> Iterator[Line]:
    """Leave out the totals and notes at the very end. Higher up, such a line is a row like any other."""
    held: list[Line] = []
    last: Sequence[Any] = ()
    for line in lines:
        if last and len(held) < _FOOTER_WITHIN and _is_footer(line[1], last, names):
            held.append(line)
        else:
            yield from held
            yield line
            held, last = [], line[1]
    for place, cells in held:
        text = excerpt(" ".join(map(str, cells)), 40)
        warn(f"{place}: `{text}` was taken for a total or a note under the table, and left out.")


def _is_footer(cells: Sequence[Any], above: Sequence[Any], names: list[str]) -> bool:
    at = next((index for index, cell in enumerate(cells) if not is_blank(cell)), len(names))
    if len(names) < 2 or at >= min(len(names), len(above)):
        return False
    first, others = str(cells[at]).strip(), cells[at + 1 :]
    under_id = fold(names[at]) == "id"
    if _SUMMARY.fullmatch(first) and not _SUMMARY.fullmatch(str(above[at])):
        leads = under_id or (at == 0 and filled(cells) < filled(above))
        return leads and all(_FIGURE.fullmatch(str(cell)) for cell in others)
    return under_id and " " in first and " " not in str(above[at]).strip() and not filled(others)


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
