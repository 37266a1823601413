"""Column names as people type them."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from calibrant._data.tables.formulas import without_guards

_IGNORED = re.compile(r"[\s_\-\u200b-\u200d\ufeff]+|[:*?.]+$")


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """One spelling for `Actual Output`, `actual-output` and `actualOutput`."""
    return _IGNORED.sub("", unicodedata.normalize("NFKC", without_guards(name)).strip()).casefold()


def spelled(name: str, columns: Iterable[str]) -> list[str]:
    """The columns that `name` can mean: itself, or else those that fold as it does."""
    folded = fold(name)
    alike = [column for column in columns if fold(column) == folded]
    if name in alike:
        return [name]
    return alike


def one_spelling(text: str) -> str:
    """Without the differences that nobody can see: how an accent is composed, and the kind of space."""
    return " ".join(unicodedata.normalize("NFC", text).split())
