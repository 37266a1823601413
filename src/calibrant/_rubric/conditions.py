"""Whether a criterion's `when` holds for an item."""

import unicodedata
from collections.abc import Callable
from typing import Any

from calibrant._data.cells import parsed
from calibrant._rubric.criterion import Condition, Criterion

_SAME = ({"true", "yes", "1", "1.0"}, {"false", "no", "0", "0.0"})


def condition_fields(criterion: Criterion) -> tuple[str, ...]:
    when = criterion.when
    if when is None:
        return ()
    if isinstance(when, str):
        return (when,)
    return tuple(when)


def applies(criterion: Criterion, get: Callable[[str], Any]) -> bool:
    """`get` gives the item's value for a field, or None."""
    when = criterion.when
    if when is None:
        return True
    if isinstance(when, str):
        return parsed(get(when)) not in (None, "", (), [], {})
    for name, wanted in when.items():
        value = parsed(get(name))
        choices = wanted if isinstance(wanted, tuple) else (wanted,)
        if not any(_matches(value, choice) for choice in choices):
            return False
    return True


def _matches(value: Any, wanted: Condition) -> bool:
    """A spreadsheet's `TRUE` or `2.0` equals the rubric's `true` or `2`, as it would coming from JSON."""
    if isinstance(value, list | tuple):
        return any(_matches(part, wanted) for part in value)
    if value is None:
        return False
    text, word = _plain(value), _plain(wanted)
    if any({text, word} <= same for same in _SAME):
        return True
    if isinstance(wanted, str | bool):
        return text == word
    try:
        return float(text.replace(",", ".")) == wanted
    except ValueError:
        return False


def _plain(value: object) -> str:
    text = unicodedata.normalize("NFKC", str(value)).casefold()
    return " ".join(text.split()).removesuffix(".")
