"""People's labels, and a judge's recorded scores, from any table."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from statistics import multimode
from typing import NamedTuple, Unpack

from calibrant._data.cells import as_id, reach
from calibrant._data.item import Item
from calibrant._data.labels.ids import bare_id
from calibrant._data.labels.label import (
    PLAN_COLUMN,
    Label,
    Labels,
    OffScaleLabel,
    VerdictLabel,
    labelled_twice,
    without_repeats,
)
from calibrant._data.labels.opening import open_labels
from calibrant._data.labels.shapes import LABEL_NAMES, Shape, lookalikes
from calibrant._data.labels.tasks import check_tasks, tasks_of
from calibrant._data.labels.values import BadLabel, Winner, read_score, read_verdict, read_winner, unwrapped
from calibrant._data.names import fold, one_spelling, spelled
from calibrant._data.reading import DEFAULT_READING, Reading, ReadingOptions
from calibrant._data.tables.columns import Columns
from calibrant._data.tables.formulas import unescape_formula
from calibrant._data.tables.records import RawRecord, Records
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, did_you_mean, excerpt, listed
from calibrant._notices import warn
from calibrant._scale import Classes, Scale


class _Cell(NamedTuple):
    record: RawRecord
    rater: str
    name: str
    value: object
    where: str


_MOST_SHOWN = 5  # bad labels in one message


def read_labels(
    source: Source,
    scales: Mapping[str, Scale | None],
    reading: Reading = DEFAULT_READING,
    *,
    in_items: bool = False,
    set_aside_off_scale: bool = False,
    what: str = "labels",
    read_elsewhere: Container[str] = (),
    **old: Unpack[ReadingOptions],  # BRIDGE
) -> Labels:
    """The labels for the criteria in `scales`, where None stands for scores from 0 to 1.

    `read_elsewhere` has the folded names of a tool's other questions, which are passed over with no warning.
    """
    if not in_items:
        reading = replace(reading, format=None)
    reading = replace(reading, **old)  # BRIDGE
    wanted = list(dict.fromkeys([*scales, "verdict"]))

    def is_label(name: str, value: object) -> bool:
        if name in scales:
            return _reads(lambda: read_score(value, scales[name], ranks=what == "scores"))
        return _reads(lambda: read_verdict(value))

    records, shape = open_labels(source, wanted, reading, what, is_label)
    extra_columns = _extra_columns(records.columns, scales)
    labels = []
    verdicts = []
    off_scale = []
    refusals = []
    warn_once = cache(warn)
    for cell in _cells(records, shape, wanted, read_elsewhere):
        try:
            if cell.name in scales:
                scale = scales[cell.name]
                score = read_score(_written(cell, scale), scale, ranks=what == "scores")
                if score is None and cell.value == "NA":  # which is also how R writes a missing value
                    warn_once(f"{records.name}: `NA` is read as not applicable. For no label, leave a blank.")
                labels.append(_label(cell, score, extra_columns))
            else:
                passed = read_verdict(cell.value)
                if passed is not None:
                    verdicts.append(_verdict(cell, passed, extra_columns))
        except BadLabel as error:
            if "anchors_hash" not in _extras(cell, extra_columns):
                refusals.append(_refusal(cell, error))
            elif set_aside_off_scale:
                off_scale.append(OffScaleLabel(cell.rater, cell.name))
            else:
                again = f"calibrant label --stale --rater {shlex.quote(cell.rater)}"
                refusals.append(f"{_refusal(cell, error)} If the scale changed, `{again}` asks it again.")
    if refusals:
        lines = refusals[:_MOST_SHOWN]
        if len(refusals) > _MOST_SHOWN:
            lines.append(f"And {len(refusals) - _MOST_SHOWN:,} more.")
        raise CalibrantError("\n".join(lines))
    ids, groups = _ids_and_groups(records)
    return Labels(
        records.name,
        without_repeats(labels),
        without_repeats(verdicts),
        groups,
        ids,
        _plans(records),
        shape.long,
        tasks_of(records, wanted),
        tuple(off_scale),
    )


def _reads(read: Callable[[], object]) -> bool:
    try:
        read()
    except BadLabel:
        return False
    return True


def _written(cell: _Cell, scale: Scale | None) -> object:
    """An export has a class's value under the criterion's name, and the class in a column beside it."""
    if isinstance(scale, Classes):
        exported = unwrapped(cell.record.cells.get(f"{cell.name}.level"))
        if exported is not None:
            return exported
    return cell.value


def read_winners(
    source: Source,
    reading: Reading = DEFAULT_READING,
    *,
    items: Iterable[Item] = (),
    **old: Unpack[ReadingOptions],  # BRIDGE
) -> Mapping[str, Winner]:
    """The `winner` of each labelled pair. Among raters the most votes win, and a split is a tie."""
    reading = replace(reading, **old)  # BRIDGE
    records, shape = open_labels(
        source,
        ["winner"],
        replace(reading, format=None),
        "labels",
        lambda _, value: _reads(lambda: read_winner(value)),
    )
    check_tasks(records.name, tasks_of(records, ["winner"]), items)
    votes: dict[str, dict[str, tuple[Winner, str]]] = {}
    for cell in _cells(records, shape, ["winner"]):
        try:
            winner = read_winner(cell.value)
        except BadLabel as error:
            raise CalibrantError(_refusal(cell, error)) from None
        if winner is None:
            continue
        by_rater = votes.setdefault(cell.record.id, {})
        first_winner, first_where = by_rater.setdefault(cell.rater, (winner, cell.where))
        if first_winner != winner:
            raise labelled_twice(cell.rater, cell.record.id, "winner", first_where, cell.where)
    winners = {}
    for id, by_rater in votes.items():
        winners[id] = _most_voted(winner for winner, _ in by_rater.values())
    return winners


def _most_voted(votes: Iterable[Winner]) -> Winner:
    leaders = multimode(votes)
    return leaders[0] if len(leaders) == 1 else "tie"


def _cells(
    records: Records, shape: Shape, wanted: Sequence[str], read_elsewhere: Container[str] = ()
) -> Iterator[_Cell]:
    """Every label for a wanted name. Warns at the end of those that may have been meant for one."""
    columns = records.columns
    names = {name: name for name in wanted}  # as the file spells it -> the wanted name
    if shape.long:
        for name, target in {**columns.unmet, **columns.mapped}.items():
            if name in wanted:
                names[target] = name
    raters: dict[str, str] = {}  # each keeps the spelling that it first had
    unknown: Counter[str] = Counter()
    labelled: set[str] = set()
    for record in records:
        where = f"{records.name}, {record.place}"
        for rater, name, value in shape.entries(record.cells):
            value = unwrapped(value)
            if value is None:
                continue
            if not name:
                raise CalibrantError(f"{where}: the label has no criterion. Name it in every row.")
            if name not in names:
                alike = spelled(name, names)
                if len(alike) != 1:
                    if fold(name) not in read_elsewhere:
                        unknown[name] += 1
                    continue
                names[name] = names[alike[0]]
            if rater is None:
                raise CalibrantError(
                    f"{where}: the label for `{name}` has no rater. Name one for every label."
                )
            labelled.add(names[name])
            rater = raters.setdefault(one_spelling(rater).casefold(), rater)
            yield _Cell(record, rater, names[name], value, where)
    if unknown and not labelled:
        raise CalibrantError(
            f"{records.name} has labels for {listed(unknown)}, and none for {listed(wanted)}. "
            f"Rename them, or add --map {wanted[0]}={next(iter(unknown))}."
        )
    for name, count in unknown.most_common(10):
        warn(
            f"{records.name}: left out {counted(count, 'label')} for `{excerpt(name, 40)}`, which is not a "
            f"criterion here.{did_you_mean(name, wanted)}"
        )
    if not shape.long:
        _warn_of_lookalikes(columns, wanted, labelled)


def _warn_of_lookalikes(columns: Columns, wanted: Sequence[str], labelled: set[str]) -> None:
    for name in wanted:
        suspects = []
        for column in lookalikes(columns, name, wanted):
            # Beside a criterion's own column, only a copy such as `accuracy.1` or `accuracy 2` is suspect.
            if name in labelled and not column[-1].isdigit():
                continue
            if columns.filled.get(column):
                suspects.append(f"`{column}`")
        if suspects:
            warn(
                f"{columns.table.name}: {listed(suspects)} looks like `{name}` and was not "
                f"read. Rename it, or add --map {name}=COLUMN. Each rater's labels go in rows of their own."
            )


def _extra_columns(columns: Columns, criteria: Container[str]) -> dict[str, str]:
    """The columns of a label's step, hashes and note. A criterion may have one of these names itself."""
    extra_columns = {}
    for name in ("step", "item_hash", "anchors_hash", "note"):
        if name in criteria:
            continue
        if column := columns.find(name, LABEL_NAMES[name]):
            extra_columns[name] = column
    return extra_columns


def _extras(cell: _Cell, extra_columns: Mapping[str, str]) -> dict[str, str]:
    """Those that the cell's row fills."""
    extras = {}
    for name, column in extra_columns.items():
        if text := as_id(reach(cell.record.cells, column)):
            extras[name] = unescape_formula(text) if name == "note" else text
    return extras


def _verdict(cell: _Cell, passed: bool, extra_columns: Mapping[str, str]) -> VerdictLabel:
    extras = _extras(cell, extra_columns)
    return VerdictLabel(
        cell.record.id, cell.rater, passed, cell.where, extras.get("note"), extras.get("item_hash")
    )


def _label(cell: _Cell, score: float | None, extra_columns: Mapping[str, str]) -> Label:
    extras = _extras(cell, extra_columns)
    return Label(
        id=cell.record.id,
        rater=cell.rater,
        criterion=cell.name,
        score=score,
        step=_step(extras.get("step"), cell.where),
        item_hash=extras.get("item_hash"),
        anchors_hash=extras.get("anchors_hash"),
        note=extras.get("note"),
        where=cell.where,
    )


def _refusal(cell: _Cell, error: BadLabel) -> str:
    return f"{cell.where}: `{excerpt(cell.value, 40)}` for `{cell.name}` {error}."


def _step(text: str | None, where: str) -> int | None:
    if text is None:
        return None
    digits = bare_id(text)
    if not re.fullmatch(r"[1-9][0-9]{0,8}", digits):
        raise CalibrantError(f"{where}: the step is `{excerpt(text, 40)}`. Number steps from 1.")
    return int(digits)


def _plans(records: Records) -> tuple[str, ...]:
    if PLAN_COLUMN not in records.columns.names:
        return ()
    names = {as_id(record.cells.get(PLAN_COLUMN)) for record in records}
    return tuple(sorted(unescape_formula(name) for name in names if name))


def _ids_and_groups(records: Records) -> tuple[tuple[str, ...], dict[str, str]]:
    ids: dict[str, None] = {}
    groups: dict[str, str] = {}
    places: dict[str, str] = {}  # where each item was first given its group
    for id, group, place, _ in records:
        ids[id] = None
        if group is None:
            continue
        group = unescape_formula(group)
        if id not in groups:
            groups[id] = group
            places[id] = place
        elif groups[id] != group:
            raise CalibrantError(
                f"{records.name}: item `{id}` is in group `{groups[id]}` in {places[id]} and in group "
                f"`{group}` in {place}. An item belongs to one group."
            )
    return tuple(ids), groups
