"""Checking, before any call, that the items have the fields that the criteria read, and are read rightly."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Protocol

from calibrant._answer import warn
from calibrant._commands import option
from calibrant._data import guessing
from calibrant._data.cells import fold, has_words, without
from calibrant._data.formats import PLAIN
from calibrant._data.images import IN_USE, MARKER
from calibrant._data.item import FIELDS, IMAGES_COLUMN, PROBLEMS_COLUMN, WHOLE_ITEM, Item, as_text
from calibrant._data.items import Items
from calibrant._data.tables.columns import ITEM_NAMES, folded, folded_names
from calibrant._errors import CalibrantError, counted, did_you_mean, excerpt, listed
from calibrant._judge.backend import Backend
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import (
    Has,
    UnusableItemError,
    applies,
    check_withheld,
    condition_fields,
    has_field,
    partial_view_of,
    scale_for,
    subjects_of,
    usable_steps,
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
    """The fields that each criterion reads in these items. An image in any of them counts as `images`."""
    has, with_images = _presence(items), set(_shown_images(rubric, items))
    present = {IMAGES_COLUMN if name == "images" else name for name in taken_as_present}

    def of(criterion: Criterion) -> tuple[str, ...]:
        fields = fields_of(criterion, lambda name: name in present or has(name, criterion.each))
        return ("images", *fields) if criterion.name in with_images and "images" not in fields else fields

    return {criterion.name: of(criterion) for criterion in rubric.criteria}


def check_fields(rubric: Rubric, items: ItemSet, fields_of: FieldsOf) -> Fields:
    """`fields_read`, but it raises where no row has a field that a criterion needs."""
    fields, has = fields_read(rubric, items, fields_of), _presence(items)
    if all(WHOLE_ITEM in item.problems for item in items):
        return fields
    for criterion in rubric.criteria:
        if criterion.each and not (has("steps", None) or has("messages", None)):
            raise no_row_has("steps", criterion, items)
        needed = [
            name for name in fields[criterion.name] if name != "images" or name in criterion.named_fields
        ]
        never = f"`{criterion.name}` applies to no item"
        if absent := [name for name in condition_fields(criterion) if not has(name, criterion.each)]:
            warn("never_applies", f"{never}: its `when` needs `{absent[0]}`, which none has.", criterion.name)
        elif absent := [name for name in needed if not has(name, criterion.each)]:
            raise no_row_has(absent[0], criterion, items)
        elif not criterion.each and not any(applies(criterion, item.get) for item in items):
            warn("never_applies", f"{never}: none meets its `when`.", criterion.name)
    _check_question(rubric, items, has)
    _check_distinct(rubric, items)
    check_withheld(rubric, items)
    for criterion in rubric.criteria:
        if criterion.expect and (problems := dict(_unknown_classes(criterion, items))):
            id, first = next(iter(problems.items()))
            message = f"will be in error on {counted(len(problems), 'item')}. In {id}, {first}."
            warn("unknown_class", f"{criterion.name} {message}", criterion.name, items=len(problems))
    _warn_of_uneven_views(rubric, items)
    return fields


async def check_images(rubric: Rubric, items: Iterable[Item], judges: Sequence[Backend]) -> None:
    """Raises where a judge would be shown an image that it cannot see."""
    if judges and any(_shown_images(rubric, items)):
        for judge in judges:
            await judge.check_sight()


def _shown_images(rubric: Rubric, items: Iterable[Item]) -> Iterator[str]:
    """The name of a criterion, for each time that its judge is shown images."""
    judged = [criterion for criterion in rubric.criteria if criterion.judged]
    subjects = (one for item in items if item.held for one in subjects_of(item, judged)) if IN_USE else ()
    for subject in subjects:
        for criterion in subject.criteria:
            if any(map(MARKER.search, partial_view_of(subject.item, criterion).values())):
                yield criterion.name


def what_is_read(items: Items, fields: Fields, *, by_step: bool = False) -> str:
    """Which column became which field, and which columns no criterion reads."""
    read = list(dict.fromkeys(name for names in fields.values() for name in names))
    renamed = {name: taken for name, taken in items.taken.items() if taken.columns != [name]}
    origins = [f"{name} from {renamed[name].origin}" if name in renamed else name for name in read]
    source = items.name
    if items.format != PLAIN:
        source, origins = f"{items.name} ({items.format})", read
    line = f"Read {counted(len(items), 'item')} of {source}, with {listed(origins)}."
    unread = [excerpt(column, 40) for column in items.unread_columns([*read, "steps"] if by_step else read)]
    return f"{line}\nNo criterion sees {listed(unread, 12)}." if unread else line


def _used(items: ItemSet) -> set[str]:
    """The columns that are read as a field, or have the name of one."""
    first = next(iter(items))
    used = {"id", "group", PROBLEMS_COLUMN, IMAGES_COLUMN, *first.columns.values()}
    used |= {column for column in first.row if fold(column) in folded_names(ITEM_NAMES)}
    if isinstance(items, Items):
        used |= {column for taken in items.taken.values() for column in taken.columns}
    return used


def _check_question(rubric: Rubric, items: ItemSet, has: Callable[[str, str | None], bool]) -> None:
    """Raises where the judge would not see what was asked, and a column seems to hold it."""
    blind = [one for one in rubric.criteria if one.judged and not (one.uses or one.claims or one.each)]
    if not blind or has("messages", None):
        return
    used = _used(items)
    used |= {name for one in rubric.criteria for name in (*one.named_fields, one.name, one.expect or "")}
    if has("input", None):
        first = next(iter(items))
        unused = guessing.examples_in([first.row], used)
        guesses = guessing.unseen_beside(as_text(first.get("input") or ""), unused)
    else:
        unused = guessing.examples_in((item.row for item in items), used)
        guesses = {"question": guessing.likely_questions(unused)}
    for what, found in guesses.items():
        if not found or (what == "passages" and has("context", None)):
            continue
        field, column = found[0]
        problem = f"`{blind[0].name}` would be judged without the {what}, which `{column}` seems to hold."
        advice = "" if field == "context" and has("context", None) else guessing.advice(unused, found)
        raise CalibrantError(f"{problem} To choose what it sees, give it `uses`. {advice}".rstrip())


def _check_distinct(rubric: Rubric, items: ItemSet) -> None:
    """Raises where rows that say different things are all read as one and the same item."""
    judged = [criterion for criterion in rubric.criteria if criterion.judged]
    if not judged:
        return
    names = [*FIELDS, IMAGES_COLUMN, *(name for criterion in judged for name in criterion.named_fields)]
    readable = (item for item in items if not item.problems)
    first, differing = next(readable, None), None
    for item in readable:
        if first is None or any(as_text(item.get(name)) != as_text(first.get(name)) for name in names):
            return
        # Two responses may differ in their reasoning alone.
        unwrapped = ITEM_NAMES["output"] if "unwrapped_output" in item.row else ()
        for column, cell in without(item.row, "id", "group", *(one.name for one in rubric.criteria)).items():
            if has_words(cell) and cell != first.row.get(column) and fold(column) not in folded(unwrapped):
                differing = differing or column
    if differing:
        raise CalibrantError(
            f"All {len(items):,} items would make one and the same prompt, though their `{differing}` "
            f"differs. Name the columns to judge with {option('map')}."
        )


def _presence(items: ItemSet) -> Callable[[str, str | None], bool]:
    """Whether any item has a field or, given a criterion's `each`, whether any step has."""

    @cache
    def has(name: str, each: str | None) -> bool:
        if isinstance(items, Items) and not each:
            return name in items.counts
        steps = (step for item in items for step in usable_steps(item))
        return any(has_field(one)(name) for one in (steps if each else items))

    return has


def _unknown_classes(criterion: Criterion, items: ItemSet) -> Iterator[tuple[str, str]]:
    """The id and the problem of each item whose right answer is none of the criterion's classes."""
    for item in items:
        for subject in subjects_of(item, [criterion]):
            try:
                if subject.criteria and subject.item.get(str(criterion.expect)) is not None:
                    scale_for(criterion, subject.item)
            except UnusableItemError as problem:
                yield item.id, str(problem)


def _warn_of_uneven_views(rubric: Rubric, items: ItemSet) -> None:
    """The signature lists a field if any item has it, so it would not show that most go without."""
    judged = [one for one in rubric.criteria if one.judged]
    names = [one.name for one in judged if not (one.each or one.uses or one.claims)]  # these see every field
    counts = items.counts if isinstance(items, Items) else Counter(f for item in items for f in item.fields)
    for field in ("images", "context", "reference") if names else ():
        if 0 < (count := counts.get(IMAGES_COLUMN if field == "images" else field, 0)) < len(items):
            warn(
                "field_on_some_items",
                f"Only {count:,} of {len(items):,} items have `{field}`, so {listed(names)} will "
                "judge the others without it. A calibration holds only for the mix that it saw.",
                field,
            )


def no_row_has(field: str, criterion: Criterion, items: ItemSet) -> CalibrantError:
    if isinstance(items, Items):
        columns, place = list(items.columns), f" of {items.name}"
    else:
        columns, place = list(dict.fromkeys(column for item in items for column in item.row)), ""
    holder = "step" if criterion.each and field != "steps" else "row"
    if holder == "step" and all("steps" in item.problems for item in items):
        return CalibrantError(f"No item's steps can be judged: {next(iter(items)).problems['steps']}.")
    hint = did_you_mean(field, columns)
    if field in columns and holder == "row":
        hint = " That column is blank."
    problem = f"`{criterion.name}` needs `{field}`, and no {holder}{place} has it."
    found = f"Columns found: {listed(columns, 40)}."
    advice = f"Name the right one with {option('map', {field: 'COLUMN'})}."
    if holder == "row" and field in ("input", "output", "messages", "steps"):
        examples, wanted = _candidates(items)
        if any(name in (field, "messages") for candidates in wanted for name, _ in candidates):
            hint, advice = "", guessing.advice(examples, *wanted)
        elif field in ("input", "output") and (texts := guessing.prose(examples)):
            advice += f" These hold the most text:{guessing.excerpts(texts, examples)}"
    if "scenario" in columns and field in ("input", "output", "messages", "steps"):
        play = f"{option('target', 'MODULE:FUNCTION')} and {option('user', 'MODEL')}"
        advice = f"If these are scenarios, `score` plays them with {play}. Otherwise: {advice}"
    return CalibrantError(f"{problem}{hint} {found} {advice}")


def _candidates(items: ItemSet) -> tuple[guessing.Examples, list[guessing.Candidates]]:
    """For whichever of the output and the question the items lack."""
    has, examples = _presence(items), guessing.examples_in((item.row for item in items), _used(items))
    outputs = [] if has("output", None) else guessing.likely_outputs(examples)
    if not (outputs or has("output", None)):  # the input or the steps may be a whole conversation
        every = guessing.examples_in(item.row for item in items)
        if turns := guessing.conversations(every):
            return every, [turns]
    if has("input", None) or has("messages", None) or "messages" in dict(outputs):
        return examples, [outputs]
    return examples, [outputs, guessing.likely_questions(examples, [path for _, path in outputs])]
