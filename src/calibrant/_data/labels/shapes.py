"""Where the labels are in a row: wide, long, or as a tool exports them."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice

from calibrant._data.cells import as_id, as_object, objects_in, parsed, reach
from calibrant._data.formats.trace import OTHER_SCORES, PEOPLES_SCORES, Cells
from calibrant._data.labels.tools import (
    UNNAMED_RATER,
    Entry,
    argilla_flat,
    argilla_nested,
    argilla_responses,
    has_work_status,
    holds_annotations,
    is_withdrawn,
    label_studio,
)
from calibrant._data.labels.values import unwrapped
from calibrant._data.names import fold
from calibrant._data.tables.columns import ITEM_NAMES, KEY_NAMES, Aliases, Columns, folded_names
from calibrant._errors import CalibrantError

__all__ = ["LABEL_NAMES", "UNNAMED_RATER", "IsLabel", "Shape", "find_shape", "lookalikes"]

LABEL_NAMES: Aliases = {
    "rater": (
        "rater",
        "rater_id annotator annotator_id",
        "labeler labeller reviewer coder worker_id rater_name",
    ),
    "criterion": ("criterion", "criteria dimension aspect metric"),
    "label": ("label", "score rating level value"),
    "step": ("step",),
    "item_hash": ("item_hash",),
    "anchors_hash": ("anchors_hash",),
    "note": ("note", "notes", "comment", "comments"),
}

_RANGE = re.compile(r"\s*[(\[](?:\d+\s*(?:-|–|to)\s*\d+|y(?:es)?/no?|pass/fail)[)\]]$", re.IGNORECASE)
_NOT_PEOPLES = re.compile(r"suggest|predict|judge|model|llm|gpt|auto|(?:^|[\W_])id$", re.IGNORECASE)
_TOOLS_SCORES = {OTHER_SCORES, "score", "success", "feedback_stats", "gradingResult", "namedScores"}

IsLabel = Callable[[str, object], bool]  # whether a value is a label of the criterion with this name


@dataclass(frozen=True)
class Shape:
    entries: Callable[[Cells], Iterator[Entry]]
    long: bool = False  # criteria are named in cells, so a strange name is surely meant as one


def find_shape(
    columns: Columns, wanted: Sequence[str], is_label: IsLabel, *, of_people: bool = True
) -> Shape:
    """The shape of a table. A wide one yields the wanted names only; the others yield every name."""
    if columns.table.export:
        return _of_export(columns, wanted, of_people=of_people)
    if "annotations" in columns.names and holds_annotations(columns):
        return Shape(label_studio, long=True)
    questions = [name.removesuffix(".responses") for name in columns.names if name.endswith(".responses")]
    if questions:
        return Shape(lambda cells: argilla_flat(cells, questions), long=True)
    if {"fields", "responses"} <= set(columns.names):
        return Shape(argilla_nested, long=True)
    shape = _long_or_wide(columns, wanted, is_label)
    if not has_work_status(columns):
        return shape
    return Shape(lambda cells: iter(()) if is_withdrawn(cells) else shape.entries(cells), shape.long)


def _of_export(columns: Columns, wanted: Sequence[str], *, of_people: bool) -> Shape:
    """The scores that a tool says people gave, and any columns of labels that were added to its export."""
    rater_column = _rater_column(columns)
    added = {}
    for name in wanted:
        column = _wide_column(columns, name, wanted)
        if column and not (of_people and column.split(".")[0] in _TOOLS_SCORES):
            added[name] = column

    def entries(cells: Cells) -> Iterator[Entry]:
        for name, column in added.items():
            value = reach(cells, column)
            if not (of_people and isinstance(parsed(value), list)):  # as Langfuse lists anyone's scores
                yield Entry(_rater(cells, rater_column), name, value)
        if of_people:
            for score in objects_in(cells.get(PEOPLES_SCORES)):
                yield Entry(
                    as_id(score.get("rater")) or UNNAMED_RATER, str(score.get("name")), score.get("value")
                )
        else:
            for name, value in as_object(cells.get(OTHER_SCORES)).items():
                yield Entry(UNNAMED_RATER, name, value)

    if of_people and not _has_entries(columns, entries):
        raise CalibrantError(
            f"{columns.table.name} holds no scores that it marks as people's, so it gives no labels. Scores "
            "from models, code or an unnamed source can be given as --scores. For people's, export the "
            "tool's list of scores, which names each one's source, or run `calibrant label`."
        )
    return Shape(entries, long=True)


def _has_entries(columns: Columns, entries: Callable[[Cells], Iterator[Entry]]) -> bool:
    for _, cells in columns.table.rows():
        if any(unwrapped(entry.value) is not None for entry in entries(cells)):
            return True
    return False


def _long_or_wide(columns: Columns, wanted: Sequence[str], is_label: IsLabel) -> Shape:
    rater_column = _rater_column(columns)
    wide_columns = {}
    for name in wanted:
        if column := _wide_column(columns, name, wanted):
            wide_columns[name] = column

    criterion_names = LABEL_NAMES["criterion"]
    if wide_columns:  # beside a criterion's own column, only the very name `criterion` makes a table long
        criterion_names = criterion_names[:1]
    criterion_column = columns.find("criterion", criterion_names)
    if criterion_column:
        label_column = columns.find("label", LABEL_NAMES["label"])
        if label_column:
            return Shape(lambda cells: _long(cells, rater_column, criterion_column, label_column), long=True)

    for name in wanted:
        if name in columns.unmet and name not in wide_columns:
            raise columns.missing(name)
    if not wide_columns:
        raise _no_labels(columns, wanted, is_label)
    return Shape(lambda cells: _wide(cells, rater_column, wide_columns))


def _rater_column(columns: Columns) -> str | None:
    """The column or path that names the raters. A column that is blank throughout names none."""
    column = columns.find("rater", LABEL_NAMES["rater"])
    if column and (columns.filled.get(column) or "." in column):
        return column
    return None


def _rater(cells: Cells, column: str | None) -> str | None:
    if column is None:
        return UNNAMED_RATER
    return as_id(reach(cells, column))


def _long(
    cells: Cells, rater_column: str | None, criterion_column: str, label_column: str
) -> Iterator[Entry]:
    criterion = as_id(reach(cells, criterion_column)) or ""
    yield Entry(_rater(cells, rater_column), criterion, reach(cells, label_column))


def _wide(cells: Cells, rater_column: str | None, label_columns: Mapping[str, str]) -> Iterator[Entry]:
    rater = _rater(cells, rater_column)
    for name, column in label_columns.items():
        cell = reach(cells, column)
        responses = argilla_responses(name, cell)
        yield from [Entry(rater, name, cell)] if responses is None else responses


def lookalikes(columns: Columns, name: str, wanted: Sequence[str]) -> list[str]:
    """Columns that may be meant for a criterion: misspelt, or with something added to its name."""
    others = {fold(other) for other in (*wanted, *columns.mapped.values(), *LABEL_NAMES, "id", "group")}
    free = {fold(column): column for column in columns.names if fold(column) not in others}
    keys = get_close_matches(fold(name), free, cutoff=0.8)
    if len(name) > 3:
        keys += [key for key in free if fold(name) in key]
    return [free[key] for key in dict.fromkeys(keys)]


def _wide_column(columns: Columns, name: str, wanted: Sequence[str]) -> str | None:
    if name in columns.mapped:
        return columns.mapped[name]
    taken = set(wanted) - {name}
    taken.update(columns.mapped.values())
    free = [column for column in columns.names if column not in taken]
    alike = [column for column in free if fold(_RANGE.sub("", column)) == fold(name)]
    used = [column for column in alike if columns.filled.get(column)]
    if len(used) > 1:
        raise CalibrantError(
            f"{columns.table.name}: `{used[0]}` and `{used[1]}` could each hold the labels of `{name}`. "
            f"Choose one with --map {name}=COLUMN."
        )
    if used:
        return used[0]
    return alike[0] if alike else None


def _no_labels(columns: Columns, wanted: Sequence[str], is_label: IsLabel) -> CalibrantError:
    names = " or ".join(f"`{name}`" for name in wanted)
    return CalibrantError(
        f"{columns.table.name} has no column for {names}, and no `criterion` and `label` columns. "
        f"{columns} Rename one, or add --map {_suggestion(columns, wanted, is_label)}."
    )


def _suggestion(columns: Columns, wanted: Sequence[str], is_label: IsLabel) -> str:
    """A column that holds a criterion's levels, whatever its name; of several, the likeliest by name."""
    rows = [cells for _, cells in islice(columns.table.rows(), 200)]
    label_names = folded_names({"label": LABEL_NAMES["label"]})
    taken = folded_names(KEY_NAMES, ITEM_NAMES, LABEL_NAMES) - label_names
    free = [name for name in columns.names if fold(name) not in taken and not _NOT_PEOPLES.search(name)]

    def holds_levels(name: str, column: str) -> bool:
        values = [unwrapped(cells.get(column)) for cells in rows]
        fits = [is_label(name, value) for value in values if value is not None]
        return sum(fits) * 2 > len(fits)

    for name in wanted:
        for column in lookalikes(columns, name, wanted):
            if column in free and (holds_levels(name, column) or not columns.filled.get(column)):
                return shlex.quote(f"{name}={column}")
    for column in sorted(free, key=lambda column: fold(column) not in label_names):
        for name in wanted:
            if holds_levels(name, column):
                return shlex.quote(f"{name}={column}")
    return f"{wanted[0]}=COLUMN"
