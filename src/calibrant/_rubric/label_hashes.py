"""Hashes of what a rater saw. A label keeps them, so that it is never taken for a label of other text.

Each starts with a letter, since a spreadsheet would turn one such as `12e45` into a number.
"""

import json
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress

from calibrant._data.cells import parsed
from calibrant._data.item import IMAGE_NAMES, IMAGES_COLUMN, Item, ToolCall, Turn
from calibrant._digest import digest
from calibrant._rubric.schema import Criterion
from calibrant._rubric.views import has_field, shown_fields

_LENGTH = 12
_HASHED_FIELDS = ("input", "messages", "context", "reference", "output", "steps")


def item_hash(item: Item, criterion: Criterion | None = None) -> str:
    """A hash of an item's text, whatever file format it came in. Its id and metadata take no part.

    Pass the label's criterion, so that other columns that it shows (`uses`, `claims`, `checklist`) count
    too. For a criterion that shows no such column the hash is the same with it and without it.
    """
    named = list(criterion.named_fields) if criterion else []
    if IMAGES_COLUMN in item.fields:  # their content counts where they are shown, and their paths never
        named = [name for name in named if name not in IMAGE_NAMES]
        if criterion is None or "images" in shown_fields(criterion, has_field(item)):
            named.append("images")
    return "t" + digest(_content(item, named), _LENGTH)


def anchors_hash(criterion: Criterion) -> str:
    """A hash of a criterion's question and anchors. Weights, floors and hints to the judge take no part."""
    anchors = {str(level): " ".join(anchor.split()) for level, anchor in criterion.anchors.items()}
    question = " ".join((criterion.question or "").split())
    return "q" + digest([criterion.kind, question, anchors], _LENGTH)


def equivalent_hashes(criterion: Criterion) -> frozenset[str]:
    """The `anchors_hash` of every wording whose labels stand for this criterion.

    `wordings` lists anchors that were reworded to say what the labels already meant. Any later edit gives a
    hash that is not among them, and so ends the equivalence.
    """
    present = anchors_hash(criterion)
    if present in criterion.wordings:
        return frozenset(criterion.wordings)
    return frozenset([present])


def _content(item: Item, named: list[str]) -> object:
    values = {name: _from_cell(item.get(name)) for name in named}
    for name in _HASHED_FIELDS:
        values[name] = item.fields.get(name)
    return _canonical(values, named)


def _from_cell(value: object) -> object:
    """The list, object, truth or number that a spreadsheet can hold only as text."""
    if isinstance(value, str) and re.fullmatch(r"true|false|-?[0-9]{1,15}\.[0-9]+", value.lower()):
        with suppress(ValueError):
            return json.loads(value.lower())
    return parsed(value)


def _canonical(value: object, named: list[str]) -> object:
    """One form for what file formats store differently: line ends, numbers and blanks."""
    if isinstance(value, Item):
        return _content(value, named)
    # These keys are part of every stored hash. A new field of a turn must not be added here.
    if isinstance(value, Turn):
        value = {"role": value.role, "text": value.text, "tool_calls": value.tool_calls}
    elif isinstance(value, ToolCall):
        value = {"name": value.name, "arguments": value.arguments}
    if isinstance(value, Mapping):
        entries = {str(key): _canonical(part, named) for key, part in value.items()}
        return {key: part for key, part in entries.items() if part is not None} or None
    if isinstance(value, list | tuple):
        return [_canonical(part, named) for part in value] or None
    if value is None:
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    lines = str(value).strip().splitlines()
    return unicodedata.normalize("NFC", "\n".join(lines)) or None
