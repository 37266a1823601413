"""Where the labels are in a row: wide, long, Label Studio or Argilla."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NamedTuple

from calibrant._data.cells import as_id, as_list, parsed, reach
from calibrant._data.names import fold
from calibrant._data.tables.columns import Aliases, Columns
from calibrant._errors import CalibrantError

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
UNNAMED_RATER = "rater"

_RANGE = re.compile(r"\s*[(\[](?:\d+\s*(?:-|–|to)\s*\d+|y(?:es)?/no?|pass/fail)[)\]]$", re.IGNORECASE)
_UNSUBMITTED = ("discarded", "draft")  # statuses of an Argilla response
_Cells = Mapping[str, Any]


class Entry(NamedTuple):
    rater: str | None
    name: str  # the criterion, as the file spells it
    value: object


@dataclass(frozen=True)
class Shape:
    entries: Callable[[_Cells], Iterator[Entry]]
    long: bool = False  # criteria are named in cells, so a strange name is surely meant as one


def find_shape(columns: Columns, wanted: Sequence[str]) -> Shape:
    """The shape of a table. A wide one yields the wanted names only; the others yield every name."""
    if "annotations" in columns.names and _holds_annotations(columns):
        return Shape(_label_studio, long=True)
    questions = [name.removesuffix(".responses") for name in columns.names if name.endswith(".responses")]
    if questions:
        return Shape(lambda cells: _argilla_flat(cells, questions), long=True)
    if {"fields", "responses"} <= set(columns.names):
        return Shape(_argilla_nested, long=True)
    return _long_or_wide(columns, wanted)


def _long_or_wide(columns: Columns, wanted: Sequence[str]) -> Shape:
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
        raise _no_labels(columns, wanted)
    return Shape(lambda cells: _wide(cells, rater_column, wide_columns))


def _rater_column(columns: Columns) -> str | None:
    """The column or path that names the raters. A column that is blank throughout names none."""
    column = columns.find("rater", LABEL_NAMES["rater"])
    if column and (columns.filled.get(column) or "." in column):
        return column
    return None


def _rater(cells: _Cells, column: str | None) -> str | None:
    if column is None:
        return UNNAMED_RATER
    return as_id(reach(cells, column))


def _long(
    cells: _Cells, rater_column: str | None, criterion_column: str, label_column: str
) -> Iterator[Entry]:
    criterion = as_id(reach(cells, criterion_column)) or ""
    yield Entry(_rater(cells, rater_column), criterion, reach(cells, label_column))


def _wide(cells: _Cells, rater_column: str | None, label_columns: Mapping[str, str]) -> Iterator[Entry]:
    rater = _rater(cells, rater_column)
    for name, column in label_columns.items():
        yield Entry(rater, name, reach(cells, column))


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


def _no_labels(columns: Columns, wanted: Sequence[str]) -> CalibrantError:
    suggestion = f"{wanted[0]}=COLUMN"
    for name in wanted:
        if near := lookalikes(columns, name, wanted):
            suggestion = f"{name}={near[0]}"
            break
    names = " or ".join(f"`{name}`" for name in wanted)
    return CalibrantError(
        f"{columns.table.name} has no column for {names}, and no "
        f"`criterion` and `label` columns. {columns} Rename one, or add --map {suggestion}."
    )


def _objects(value: object) -> list[dict[str, Any]]:
    return [entry for entry in as_list(value) if isinstance(entry, dict)]


def _holds_annotations(columns: Columns) -> bool:
    for _, cells in columns.table.rows():
        for annotation in _objects(cells.get("annotations")):
            if "result" in annotation:
                return True
    return False


def _label_studio(cells: _Cells) -> Iterator[Entry]:
    for annotation in _objects(cells.get("annotations")):
        if annotation.get("was_cancelled") or annotation.get("skipped"):
            continue
        annotator = annotation.get("completed_by")
        if isinstance(annotator, dict):
            annotator = annotator.get("email") or annotator.get("id")
        rater = as_id(annotator) or UNNAMED_RATER
        for result in _objects(annotation.get("result")):
            if "from_name" in result:
                yield Entry(rater, str(result["from_name"]), result.get("value"))


def _argilla_flat(cells: _Cells, questions: Sequence[str]) -> Iterator[Entry]:
    for name in questions:
        values = as_list(cells.get(f"{name}.responses"))
        users = as_list(cells.get(f"{name}.responses.users"))
        statuses = as_list(cells.get(f"{name}.responses.status")) or [None] * len(values)
        if not users and len(values) == 1:
            users = [UNNAMED_RATER]
        if len(users) == len(values) == len(statuses):
            for value, user, status in zip(values, users, statuses, strict=True):
                if status not in _UNSUBMITTED:
                    yield Entry(as_id(user), name, value)
        else:  # there is no telling who gave which
            for value in values:
                yield Entry(None, name, value)


def _argilla_nested(cells: _Cells) -> Iterator[Entry]:
    responses = parsed(cells.get("responses"))
    if not isinstance(responses, dict):
        return
    for name, answers in responses.items():
        for answer in _objects(answers):
            if answer.get("status") not in _UNSUBMITTED:
                yield Entry(as_id(answer.get("user_id")), name, answer.get("value"))
