"""Checking, before any call, that the items have the fields that the criteria read."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Protocol

from calibrant._answer import warn
from calibrant._commands import option
from calibrant._data.item import WHOLE_ITEM, Item
from calibrant._data.items import Items
from calibrant._errors import CalibrantError, counted, did_you_mean, listed
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import (
    Has,
    UnusableItemError,
    applies,
    check_withheld,
    condition_fields,
    has_field,
    scale_for,
    steps_in_view,
    subjects_of,
)

Fields = Mapping[str, tuple[str, ...]]  # by criterion
FieldsOf = Callable[[Criterion, Has], tuple[str, ...]]


class ItemSet(Protocol):
    """Items that can be gone through more than once."""

    def __iter__(self) -> Iterator[Item]: ...

    def __len__(self) -> int: ...


def fields_read(
    rubric: Rubric, items: ItemSet, fields_of: FieldsOf, taken_as_present: Collection[str] = ()
) -> Fields:
    """The fields that each criterion reads in these items."""
    in_items, in_steps = _any_item_has(items), _any_step_has(items)

    def of(criterion: Criterion) -> tuple[str, ...]:
        has = in_steps if criterion.each else in_items
        return fields_of(criterion, lambda name: name in taken_as_present or has(name))

    return {criterion.name: of(criterion) for criterion in rubric.criteria}


def check_fields(rubric: Rubric, items: ItemSet, fields_of: FieldsOf) -> Fields:
    """`fields_read`, but it raises where no row has a field that a criterion needs."""
    fields = fields_read(rubric, items, fields_of)
    if all(WHOLE_ITEM in item.problems for item in items):
        return fields
    in_items, in_steps = _any_item_has(items), _any_step_has(items)
    for criterion in rubric.criteria:
        if criterion.each and not (in_items("steps") or in_items("messages")):
            raise no_row_has("steps", criterion, items)
        _check_criterion(criterion, fields[criterion.name], in_steps if criterion.each else in_items, items)
    check_withheld(rubric, items)
    for criterion in rubric.criteria:
        if criterion.expect:
            _warn_of_unknown_classes(criterion, items)
    _warn_of_uneven_views(rubric, items)
    return fields


def _check_criterion(criterion: Criterion, fields: Sequence[str], has: Has, items: ItemSet) -> None:
    for name in condition_fields(criterion):
        if not has(name):
            message = f"`{criterion.name}` applies to no item: its `when` needs `{name}`, which none has."
            warn("never_applies", message, criterion.name)
            return
    for name in fields:
        if not has(name):
            raise no_row_has(name, criterion, items)
    if criterion.each or not criterion.when:
        return
    if not any(applies(criterion, item.get) for item in items):
        warn(
            "never_applies", f"`{criterion.name}` applies to no item: none meets its `when`.", criterion.name
        )


def _warn_of_unknown_classes(criterion: Criterion, items: ItemSet) -> None:
    problems: dict[str, str] = {}  # by id
    for item in items:
        for subject in subjects_of(item, [criterion]):
            if not subject.criteria or subject.item.get(str(criterion.expect)) is None:
                continue
            try:
                scale_for(criterion, subject.item)
            except UnusableItemError as problem:
                problems.setdefault(item.id, str(problem))
    if problems:
        id, first = next(iter(problems.items()))
        message = f"{criterion.name} will be in error on {counted(len(problems), 'item')}. In {id}, {first}."
        warn("unknown_class", message, criterion.name, items=len(problems))


def _warn_of_uneven_views(rubric: Rubric, items: ItemSet) -> None:
    """The signature lists a field if any item has it, so it would not show that most go without."""
    names = [criterion.name for criterion in rubric.criteria if _sees_every_field(criterion)]
    if not names:
        return
    for field in ("context", "reference"):
        count = _count_with(field, items)
        if 0 < count < len(items):
            warn(
                "field_on_some_items",
                f"Only {count:,} of {len(items):,} items have `{field}`, so {listed(names)} will "
                "judge the others without it. A calibration holds only for the mix that it saw.",
                field,
            )


def _sees_every_field(criterion: Criterion) -> bool:
    return criterion.judged and not (criterion.each or criterion.uses or criterion.claims)


def _count_with(field: str, items: ItemSet) -> int:
    if isinstance(items, Items):
        return items.counts.get(field, 0)
    return sum(field in item.fields for item in items)


def _any_item_has(items: ItemSet) -> Has:
    if isinstance(items, Items):
        return lambda name: name in items.counts
    return cache(lambda name: any(has_field(item)(name) for item in items))


def _any_step_has(items: ItemSet) -> Has:
    def steps() -> Iterator[Item]:
        for item in items:
            with suppress(UnusableItemError):
                yield from steps_in_view(item)

    return cache(lambda name: any(has_field(step)(name) for step in steps()))


def no_row_has(field: str, criterion: Criterion, items: ItemSet) -> CalibrantError:
    if isinstance(items, Items):
        columns, place = list(items.columns), f" of {items.name}"
    else:
        columns, place = list(dict.fromkeys(column for item in items for column in item.row)), ""
    holder = "step" if criterion.each and field != "steps" else "row"
    hint = did_you_mean(field, columns)
    if field in columns and holder == "row":
        hint = " That column is blank."
    return CalibrantError(
        f"`{criterion.name}` needs `{field}`, and no {holder}{place} has it.{hint} "
        f"Columns found: {listed(columns, 40)}. Name the right one with {option('map', {field: 'COLUMN'})}."
    )
