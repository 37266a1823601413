"""An item's fields in the shapes that metrics take. What has no such shape is that row's error."""

import math
import re
from collections.abc import Set
from typing import Any

from calibrant._data.cells import is_blank, parsed, reach
from calibrant._data.item import Item, Turn
from calibrant._data.text import as_text
from calibrant._errors import excerpt
from calibrant.metrics._check import UnmeasurableError
from calibrant.metrics._words import unfenced

_SEPARATORS = "\n;|,"
_BARE_LIST = re.compile(r"""\[([^\[\]{}"']*)\]""")  # [d1, d2], or numpy's [1 2]
_BULLET = re.compile(r"^(?:[-*•]|\d{1,3}[.)])\s+")


def value_of(item: Item, name: str) -> Any:
    if name in item.problems:
        raise UnmeasurableError(item.problems[name])
    value = item.get(name)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        raise UnmeasurableError(f"the item has no `{name}`")
    return value


def text_of(item: Item, name: str) -> str:
    """One text. Passages and turns are joined bare, so that no numbering or role counts as a word."""
    value = value_of(item, name)
    if isinstance(value, tuple):
        return "\n".join(part.text if isinstance(part, Turn) else as_text(part) for part in value)
    return as_text(value)


def references_of(item: Item, name: str, *, allow_blank: bool = False) -> list[str]:
    """Alternative right answers. The passages of `context` and the turns of `messages` are one source."""
    value = value_of(item, name)
    if isinstance(value, list | tuple) and name not in ("context", "messages"):
        texts = [as_text(part) for part in value if part is not None]
    else:
        texts = [text_of(item, name)]
    texts = [text for text in texts if allow_blank or text.strip()]
    if not texts:
        raise UnmeasurableError(f"`{name}` is empty, so there is nothing to compare with")
    return texts


def structure_of(item: Item, name: str) -> Any:
    """The list or mapping that a field holds or spells; any other value as it is."""
    value = value_of(item, name)
    if name in ("reference", "context") and isinstance(value, tuple) and len(value) == 1:
        # The field is a tuple whether or not the file had a list, and only text may be split.
        listed = parsed(reach(item.row, item.columns.get(name, name)))
        value = listed if isinstance(listed, list) else value[0]
    return parsed(unfenced(value)) if isinstance(value, str) else value


def list_of(item: Item, name: str, separator: str | None = None) -> list[Any]:
    """A list, its spelling, or text split at `separator`: by default the first of `_SEPARATORS` in it."""
    value = structure_of(item, name)
    if isinstance(value, list | tuple | Set):
        return [entry for entry in value if not is_blank(entry)]
    if not isinstance(value, str):
        return [value]
    text = value.strip()
    if bare := _BARE_LIST.fullmatch(text):
        text = bare[1]
    elif name != "output" and text.startswith(("[", "{")):
        raise UnmeasurableError(f"`{name}` is {excerpt(text)!r}, which cannot be read as a list")
    separator = separator or next((mark for mark in _SEPARATORS if mark in text), " " if bare else "\n")
    entries = (_BULLET.sub("", entry.strip()) for entry in text.split(separator))
    return [entry for entry in entries if entry]
