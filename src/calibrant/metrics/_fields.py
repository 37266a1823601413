"""An item's fields in the shapes that metrics take. What has no such shape is that row's error."""

import math
from typing import Any

from calibrant._data.item import Item, Turn
from calibrant._data.text import as_text
from calibrant.metrics._check import UnmeasurableError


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
