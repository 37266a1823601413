"""What every table format yields, and the limits on it."""

import re
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

from calibrant._data.cells import MAX_NESTING, fold
from calibrant._data.images import BASE64, DATA_URL
from calibrant._errors import CalibrantError, excerpt

MAX_ROW_CHARACTERS = 20_000_000  # about five million tokens, more than any judge reads
MAX_EXPORT_CHARACTERS = 200_000_000  # an export that is one JSON object, or a row with its images
MAX_CELL_CHARACTERS = 32_767  # a spreadsheet cuts longer text to this

_IMAGE_DATA = re.compile(rf"(?:{DATA_URL.pattern}|{BASE64.pattern})[\w+/]*")


class Row(NamedTuple):
    place: str  # `row 3` or `line 3`, as the program that opens such a file counts
    cells: dict[str, Any]  # fit for JSON


@dataclass(frozen=True)
class Vocabulary:
    """The folded column names that a reader expects. They show where a header is, and on which sheet."""

    telling: Set[str] = frozenset()  # only the wanted table has these
    common: Set[str] = frozenset()  # other tables may have them too
    is_export: Callable[[Mapping[str, Any]], bool] = lambda _: False  # such an object is never taken apart

    def __contains__(self, name: object) -> bool:
        return self.tells(name) or (isinstance(name, str) and fold(name[:200]) in self.common)

    def tells(self, name: object) -> bool:
        return isinstance(name, str) and fold(name[:200]) in self.telling


def as_row(value: object, name: str, place: str) -> Row:
    if not isinstance(value, dict):
        raise CalibrantError(
            f"{name}, {place}: found `{excerpt(value, 40)}` where a row "
            'should be. Each row is an object, such as {"id": "a1", "output": "..."}.'
        )
    return Row(place, value)


def check_size(text: str, where: str, before: int = 0) -> int:
    """Gives the size of a row, with that of any lines `before`. Images have a limit of their own."""
    size = len(_IMAGE_DATA.sub("", text) if MAX_ROW_CHARACTERS < len(text) < MAX_EXPORT_CHARACTERS else text)
    if before + size > MAX_ROW_CHARACTERS:
        limit = MAX_ROW_CHARACTERS if size < MAX_EXPORT_CHARACTERS else MAX_EXPORT_CHARACTERS
        raise CalibrantError(
            f"{where}: the row is over the limit of {limit:,} characters. Look for a quote that is never "
            "closed. Save a large table or export as JSON Lines, and a large Inspect log as .eval."
        )
    return before + size


def too_deep(where: str) -> CalibrantError:
    return CalibrantError(f"{where}: values are nested more than {MAX_NESTING} deep. Flatten them.")
