"""Items with the same judged text. The judge gives them one answer, so they are one piece of evidence."""

from collections.abc import Sequence
from dataclasses import replace

from calibrant._calibration.rated import Rated, Unit
from calibrant._data.item import JUDGED_FIELDS, Item
from calibrant._data.text import as_text
from calibrant._digest import digest
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import partial_view_of

_OUTPUTS = ("output", "messages", "steps")


def has_text(item: Item | None) -> bool:
    return item is not None and any(name in item.fields for name in _OUTPUTS)


def judged_texts(sample: Sequence[Rated], criteria: Sequence[Criterion]) -> list[str]:
    """For each item, a hash of all that these criteria see of it. One with no text is like no other."""
    with_judge = any(criterion.judged for criterion in criteria)
    hashes = []
    for rated in sample:
        if rated.item is not None and has_text(rated.item):
            hashes.append(digest([_seen(rated.item, criterion, with_judge) for criterion in criteria]))
        else:
            hashes.append(f"id {rated.id}")
    return hashes


def merged_units(sample: Sequence[Rated], texts: Sequence[str]) -> list[Unit]:
    """Each item's unit, where units that share a text are one, under the least of their names."""
    parent: dict[Unit, Unit] = {}

    def root(unit: Unit) -> Unit:
        while unit in parent:
            parent[unit] = parent.get(parent[unit], parent[unit])
            unit = parent[unit]
        return unit

    first_with: dict[str, Unit] = {}
    for rated, text in zip(sample, texts, strict=True):
        least, other = sorted((root(first_with.setdefault(text, rated.unit)), root(rated.unit)))
        if least != other:
            parent[other] = least
    return [root(rated.unit) for rated in sample]


def with_copies_grouped(rubric: Rubric, every: Sequence[Rated]) -> list[Rated]:
    """So that no split or fold puts an item on one side and its copy on the other."""
    units = merged_units(every, judged_texts(every, rubric.criteria))
    grouped = []
    for rated, unit in zip(every, units, strict=True):
        grouped.append(rated if unit == rated.unit else replace(rated, merged_into=unit))
    return grouped


def _seen(item: Item, criterion: Criterion, with_judge: bool) -> dict[str, list[str]]:
    if criterion.judged:
        shown: dict[str, object] = dict(partial_view_of(item, criterion))
        shown |= {name: item.get(name) for name in criterion.named_fields if name not in shown}
        if criterion.each:
            shown |= {name: item.get(name) for name in _OUTPUTS}
    elif with_judge:
        # A column such as a timestamp must not tell apart items that are the same to the judge.
        shown = {name: item.get(name) for name in JUDGED_FIELDS}
    else:
        # A metric may read any column.
        not_text = {"id", "group", item.columns.get("id"), item.columns.get("group")}
        shown = {name: value for name, value in item.fields.items() if name not in not_text}
    return {name: as_text(value).split() for name, value in shown.items() if value is not None}
