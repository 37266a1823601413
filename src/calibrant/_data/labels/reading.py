"""People's labels, and a judge's recorded scores, from any table."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple, TypeVar

from calibrant._data.cells import as_id, reach
from calibrant._data.labels.shapes import LABEL_NAMES, UNNAMED_RATER, Shape, find_shape, lookalikes
from calibrant._data.labels.values import BadLabel, Winner, read_score, read_verdict, read_winner, unwrapped
from calibrant._data.names import fold, spelled
from calibrant._data.tables.columns import ITEM_NAMES, folded_names
from calibrant._data.tables.formulas import unescape_formula, without_guards
from calibrant._data.tables.records import RawRecord, Records, open_records
from calibrant._data.tables.rows import Vocabulary
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, did_you_mean, excerpt, listed
from calibrant._notices import warn
from calibrant._scale import Scale


@dataclass(frozen=True, slots=True)
class Label:
    id: str
    rater: str
    criterion: str
    score: float | None  # on the scale, and perhaps a mean; None is n/a
    step: int | None = None  # from 1
    item_hash: str | None = None
    anchors_hash: str | None = None
    note: str | None = None
    where: str = ""  # file and row


@dataclass(frozen=True, slots=True)
class VerdictLabel:
    id: str
    rater: str
    passed: bool
    where: str = ""


@dataclass(frozen=True)
class Labels:
    name: str
    labels: tuple[Label, ...]
    verdicts: tuple[VerdictLabel, ...] = ()
    groups: Mapping[str, str] = field(default_factory=dict)
    ids: tuple[str, ...] = ()  # every id in the file, labelled or not


class _Cell(NamedTuple):
    record: RawRecord
    rater: str
    name: str
    value: object
    where: str


_MOST_SHOWN = 5  # bad labels in one message
_Given = TypeVar("_Given", Label, VerdictLabel)
_OUTPUTS = folded_names({name: ITEM_NAMES[name] for name in ("output", "output_a", "messages", "steps")})


def read_labels(
    source: Source,
    scales: Mapping[str, Scale | None],
    *,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    what: str = "labels",
) -> Labels:
    """The labels for the criteria in `scales`, where None stands for scores from 0 to 1."""
    wanted = list(dict.fromkeys([*scales, "verdict"]))
    records, shape = _open(source, wanted, map, sheet, what)
    extras = {
        name: column
        for name in ("step", "item_hash", "anchors_hash", "note")
        if name not in scales and (column := records.columns.find(name, LABEL_NAMES[name]))
    }
    labels, verdicts, bad = [], [], []
    warn_once = cache(warn)
    for cell in _cells(records, shape, wanted):
        id = cell.record.id
        try:
            if cell.name in scales:
                score = read_score(cell.value, scales[cell.name], ranks=what == "scores")
                if score is None and cell.value == "NA":  # which is also how R writes a missing value
                    warn_once(f"{records.name}: `NA` is read as not applicable. For no label, leave a blank.")
                more = {name: as_id(reach(cell.record.cells, column)) for name, column in extras.items()}
                if note := more.get("note"):
                    more["note"] = unescape_formula(note)
                step = _step(more.pop("step", None), cell.where)
                labels.append(Label(id, cell.rater, cell.name, score, step, **more, where=cell.where))
            elif (passed := read_verdict(cell.value)) is not None:
                verdicts.append(VerdictLabel(id, cell.rater, passed, cell.where))
        except BadLabel as error:
            bad.append(str(_refused(cell, error)))
    if bad:
        rest = [f"And {len(bad) - _MOST_SHOWN:,} more."] if len(bad) > _MOST_SHOWN else []
        raise CalibrantError("\n".join([*bad[:_MOST_SHOWN], *rest]))
    ids, groups = _ids_and_groups(records)
    return Labels(records.name, _once(labels), _once(verdicts), groups, ids)


def read_winners(
    source: Source, *, map: Mapping[str, str] | None = None, sheet: str | None = None
) -> Mapping[str, Winner]:
    """The `winner` of each labelled pair. Among raters the most votes win, and a split is a tie."""
    records, shape = _open(source, ["winner"], map, sheet, "labels")
    votes: dict[str, dict[str, tuple[Winner, str]]] = {}
    for cell in _cells(records, shape, ["winner"]):
        try:
            winner = read_winner(cell.value)
        except BadLabel as error:
            raise _refused(cell, error) from None
        if winner:
            earlier, where = votes.setdefault(cell.record.id, {}).setdefault(cell.rater, (winner, cell.where))
            if earlier != winner:
                raise _twice(cell.rater, cell.record.id, "winner", where, cell.where)
    winners: dict[str, Winner] = {}
    for id, by_rater in votes.items():
        (first, most), *rest = Counter(winner for winner, _ in by_rater.values()).most_common()
        winners[id] = "tie" if rest and rest[0][1] == most else first
    return winners


def match_ids(labels: Labels, ids: Iterable[str]) -> tuple[Labels, tuple[str, ...]]:
    """The labels of these items, with ids spelled as theirs are, and the labelled ids that match none."""
    known = dict.fromkeys(ids)
    labelled = dict.fromkeys([*(one.id for one in labels.labels), *(one.id for one in labels.verdicts)])
    own = spell_ids([*labels.ids, *labelled, *labels.groups], known)
    unmatched = tuple(id for id in labelled if id not in own)
    if labelled and len(unmatched) == len(labelled):
        raise CalibrantError(
            f"No id in {labels.name} is among the items. It has {listed(labelled, 3)}; the items have "
            f"{listed(known, 3)}. Check that the files belong together, or add --map id=COLUMN."
        )
    matched = replace(
        labels,
        labels=_once(replace(one, id=own[one.id]) for one in labels.labels if one.id in own),
        verdicts=_once(replace(one, id=own[one.id]) for one in labels.verdicts if one.id in own),
        groups={own[id]: group for id, group in labels.groups.items() if id in own},
        ids=tuple(dict.fromkeys(own[id] for id in labels.ids if id in own)),
    )
    return matched, unmatched


def spell_ids(found: Iterable[str], ids: Iterable[str]) -> dict[str, str]:
    """Each found id that is among `ids` -> its spelling there. A spreadsheet's `7.0` is `7`; `007` is not."""
    known = set(ids)
    alike: dict[str, list[str]] = {}
    for id in known:
        alike.setdefault(_bare(id), []).append(id)
    return {
        id: id if id in known else alike[_bare(id)][0]
        for id in found
        if id in known or len(alike.get(_bare(id), ())) == 1
    }


def _one_spelling(text: str) -> str:
    """Without the differences that nobody can see: how an accent is composed, and the kind of space."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _bare(id: str) -> str:
    id = without_guards(_one_spelling(id))
    return whole[1] if (whole := re.fullmatch(r"(0|-?[1-9][0-9]*)[.,]0+", id)) else id


def _open(
    source: Source, wanted: Sequence[str], mapping: Mapping[str, str] | None, sheet: str | None, what: str
) -> tuple[Records, Shape]:
    names = [*wanted, "criterion"]
    telling = {fold(name) for name in (*names, *((mapping or {}).get(name, name) for name in names))}
    records = open_records(source, Vocabulary(telling, folded_names(LABEL_NAMES)), mapping, sheet, what)
    columns = records.columns
    if not columns.names:
        raise CalibrantError(f"{records.name} holds no {what}.")
    if {"format", "signature", "criteria"} <= set(columns.names):
        raise CalibrantError(
            f"{records.name} holds a judge's results, not {what} in a table. Give it as --scores."
        )
    shape = find_shape(columns, wanted)
    # The map may be meant for the labels, and a judge's scores need no rater.
    if what != "scores" and "rater" in columns.unmet and not columns.find("rater", LABEL_NAMES["rater"]):
        raise columns.missing("rater")
    # Away from its item a row number proves nothing: one blank or sorted row would shift every label.
    if records.id_column is None and _OUTPUTS.isdisjoint(map(fold, (*columns.names, *columns.mapped))):
        likely = next((column for column in columns.names if fold(column).endswith("id")), "COLUMN")
        raise CalibrantError(
            f"{records.name} has no `id` column. {columns} Name it with --map {shlex.quote(f'id={likely}')}. "
            "Where the items have no ids, add a column with their row numbers, from 1."
        )
    return records, shape


def _cells(records: Records, shape: Shape, wanted: Sequence[str]) -> Iterator[_Cell]:
    """Every label for a wanted name. Warns at the end of those that may have been meant for one."""
    columns = records.columns
    renamed = {target: name for name, target in {**columns.unmet, **columns.mapped}.items() if name in wanted}
    names = {name: name for name in wanted} | (renamed if shape.long else {})
    raters: dict[str, str] = {}
    strangers: Counter[str] = Counter()
    met = set()
    for record in records:
        where = f"{records.name}, {record.place}"
        for rater, name, value in shape.entries(record.cells):
            if (value := unwrapped(value)) is None:
                continue
            if not name:
                raise CalibrantError(f"{where}: the label has no criterion. Name it in every row.")
            if name not in names and len(alike := spelled(name, names)) == 1:
                names[name] = names[alike[0]]
            if name not in names:
                strangers[name] += 1
                continue
            if rater is None:
                raise CalibrantError(
                    f"{where}: the label for `{name}` has no rater. Name one for every label."
                )
            met.add(names[name])
            yield _Cell(
                record, raters.setdefault(_one_spelling(rater).casefold(), rater), names[name], value, where
            )
    if strangers and not met:
        raise CalibrantError(
            f"{records.name} has labels for {listed(strangers)}, and none for {listed(wanted)}. "
            f"Rename them, or add --map {wanted[0]}={next(iter(strangers))}."
        )
    for name, count in strangers.most_common(10):
        warn(
            f"{records.name}: left out {counted(count, 'label')} for `{excerpt(name, 40)}`, which is not a "
            f"criterion here.{did_you_mean(name, wanted)}"
        )
    for name in () if shape.long else wanted:
        # Beside a criterion's own column, only a copy such as `accuracy.1` or `accuracy 2` is suspect.
        near = [c for c in lookalikes(columns, name, wanted) if name not in met or c[-1].isdigit()]
        if near := [column for column in near if columns.filled.get(column)]:
            warn(
                f"{records.name}: {listed(f'`{column}`' for column in near)} looks like `{name}` and was not "
                f"read. Rename it, or add --map {name}=COLUMN. Each rater's labels go in rows of their own."
            )


def _refused(cell: _Cell, error: BadLabel) -> CalibrantError:
    return CalibrantError(f"{cell.where}: `{excerpt(cell.value, 40)}` for `{cell.name}` {error}.")


def _step(text: str | None, where: str) -> int | None:
    if text is not None and not re.fullmatch(r"[1-9][0-9]{0,8}", _bare(text)):
        raise CalibrantError(f"{where}: the step is `{excerpt(text, 40)}`. Number steps from 1.")
    return None if text is None else int(_bare(text))


def _ids_and_groups(records: Records) -> tuple[tuple[str, ...], dict[str, str]]:
    ids: dict[str, None] = {}
    groups: dict[str, tuple[str, str]] = {}
    for id, group, place, _ in records:
        ids[id] = None
        group = group and unescape_formula(group)
        if group is not None and (first := groups.setdefault(id, (group, place)))[0] != group:
            raise CalibrantError(
                f"{records.name}: item `{id}` is in group `{first[0]}` in {first[1]} and in group `{group}` "
                f"in {place}. An item belongs to one group."
            )
    return tuple(ids), {id: group for id, (group, _) in groups.items()}


def _once(given: Iterable[_Given]) -> tuple[_Given, ...]:
    """Without repeats, so that a pasted row does not count twice. Raises where a repeat differs."""
    kept: dict[tuple[object, ...], tuple[_Given, object]] = {}
    for one in given:
        if isinstance(one, Label):
            name, step, value = one.criterion, one.step, one.score
        else:
            name, step, value = "verdict", None, one.passed
        first, earlier = kept.setdefault((one.id, one.rater, name, step), (one, value))
        if earlier != value:
            raise _twice(one.rater, one.id, name, first.where, one.where)
    return tuple(one for one, _ in kept.values())


def _twice(rater: str, id: str, name: str, first: str, second: str) -> CalibrantError:
    unnamed = rater == UNNAMED_RATER
    return CalibrantError(
        f"{first} and {second.rpartition(', ')[2]}: item `{excerpt(id, 40)}` has two different labels for "
        f"`{name}`{'' if unnamed else f' from rater `{rater}`'}. Keep one"
        f"{', or add a `rater` column if two people gave them' if unnamed else ''}."
    )
