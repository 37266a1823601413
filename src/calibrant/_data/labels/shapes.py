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
    if questions := [c.removesuffix(".responses") for c in columns.names if c.endswith(".responses")]:
        return Shape(lambda cells: _argilla_flat(cells, questions), long=True)
    if {"fields", "responses"} <= set(columns.names):
        return Shape(_argilla_nested, long=True)
    rater = columns.find("rater", LABEL_NAMES["rater"])

    def rater_of(cells: _Cells) -> str | None:
        return (
            as_id(reach(cells, rater)) if rater and columns.filled.get(rater, "." in rater) else UNNAMED_RATER
        )

    wide = {name: column for name in wanted if (column := _wide_column(columns, name, wanted))}
    criterion = columns.find("criterion", LABEL_NAMES["criterion"][: 1 if wide else None])
    if criterion and (label := columns.find("label", LABEL_NAMES["label"])):
        return Shape(
            lambda cells: iter(
                [Entry(rater_of(cells), as_id(reach(cells, criterion)) or "", reach(cells, label))]
            ),
            long=True,
        )
    if lost := [name for name in wanted if name in columns.unmet and name not in wide]:
        raise columns.missing(lost[0])
    if not wide:
        raise _no_labels(columns, wanted)
    return Shape(
        lambda cells: (Entry(rater_of(cells), name, reach(cells, column)) for name, column in wide.items())
    )


def lookalikes(columns: Columns, name: str, wanted: Sequence[str]) -> list[str]:
    """Columns that may be meant for a criterion: misspelt, or with something added to its name."""
    others = {fold(other) for other in (*wanted, *columns.mapped.values(), *LABEL_NAMES, "id", "group")}
    free = {fold(column): column for column in columns.names if fold(column) not in others}
    close = get_close_matches(fold(name), free, cutoff=0.8)
    added = [key for key in free if len(name) > 3 and fold(name) in key]
    return [free[key] for key in dict.fromkeys(close + added)]


def _wide_column(columns: Columns, name: str, wanted: Sequence[str]) -> str | None:
    if name in columns.mapped:
        return columns.mapped[name]
    free = [c for c in columns.names if c not in columns.mapped.values() and (c == name or c not in wanted)]
    alike = [column for column in free if fold(_RANGE.sub("", column)) == fold(name)]
    used = [column for column in alike if columns.filled.get(column)]
    if len(used) > 1:
        raise CalibrantError(
            f"{columns.table.name}: `{used[0]}` and `{used[1]}` could each hold the labels of `{name}`. "
            f"Choose one with --map {name}=COLUMN."
        )
    return next(iter(used or alike), None)


def _no_labels(columns: Columns, wanted: Sequence[str]) -> CalibrantError:
    near = [(name, found[0]) for name in wanted if (found := lookalikes(columns, name, wanted))]
    name, column = near[0] if near else (wanted[0], "COLUMN")
    return CalibrantError(
        f"{columns.table.name} has no column for {' or '.join(f'`{name}`' for name in wanted)}, and no "
        f"`criterion` and `label` columns. {columns} Rename one, or add --map {name}={column}."
    )


def _objects(value: object) -> list[dict[str, Any]]:
    return [entry for entry in as_list(value) if isinstance(entry, dict)]


def _holds_annotations(columns: Columns) -> bool:
    notes = (note for _, cells in columns.table.rows() for note in _objects(cells.get("annotations")))
    return any("result" in note for note in notes)


def _label_studio(cells: _Cells) -> Iterator[Entry]:
    for annotation in _objects(cells.get("annotations")):
        if annotation.get("was_cancelled") or annotation.get("skipped"):
            continue
        who = annotation.get("completed_by")
        rater = as_id(who.get("email") or who.get("id") if isinstance(who, dict) else who)
        for result in _objects(annotation.get("result")):
            if "from_name" in result:
                yield Entry(rater or UNNAMED_RATER, str(result["from_name"]), result.get("value"))


def _argilla_flat(cells: _Cells, questions: Sequence[str]) -> Iterator[Entry]:
    for name in questions:
        values, users, states = (
            as_list(cells.get(f"{name}.responses{end}")) for end in ("", ".users", ".status")
        )
        users = users or [UNNAMED_RATER] * (len(values) == 1)
        states = states or [None] * len(values)
        for index, value in enumerate(values):
            paired = len(users) == len(values) == len(states)
            if not paired or states[index] not in ("discarded", "draft"):
                yield Entry(as_id(users[index]) if paired else None, name, value)


def _argilla_nested(cells: _Cells) -> Iterator[Entry]:
    responses = parsed(cells.get("responses"))
    for name, answers in responses.items() if isinstance(responses, dict) else ():
        for answer in _objects(answers):
            if answer.get("status") not in ("discarded", "draft"):
                yield Entry(as_id(answer.get("user_id")), name, answer.get("value"))
