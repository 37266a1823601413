"""People's labels, and a judge's recorded scores: read from any table, and matched to items by id.

`shapes` finds the labels in a row, and `values` says what each one means.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from statistics import multimode
from typing import NamedTuple, TypeVar

from calibrant._answer import warn
from calibrant._commands import Command
from calibrant._data.cells import as_id, fold, one_spelling, spelled, unescape_formula, without_guards
from calibrant._data.item import Item
from calibrant._data.labels.shapes import UNNAMED_RATER, LabelTable, open_labels
from calibrant._data.labels.texts import RatedText, check_tasks, rated_texts
from calibrant._data.labels.values import BadLabel, Winner, read_score, read_verdict, read_winner, unwrapped
from calibrant._data.reading import DEFAULT_READING, Reading
from calibrant._data.tables.columns import map_option
from calibrant._data.tables.records import RawRecord, Records
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, did_you_mean, excerpt, listed
from calibrant._scale import Scale

PLAN_COLUMN = "sampling_plan"

_MOST_SHOWN = 5  # bad labels in one message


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
    note: str | None = None
    item_hash: str | None = None


@dataclass(frozen=True)
class Labels:
    name: str
    labels: tuple[Label, ...]
    verdicts: tuple[VerdictLabel, ...] = ()
    groups: Mapping[str, str] = field(default_factory=dict)
    ids: tuple[str, ...] = ()  # every id in the file, labelled or not
    plans: tuple[str, ...] = ()  # the sampling plans that its rows name
    long: bool = False  # a row names its criterion, which has no column of its own
    texts: Mapping[str, RatedText] = field(default_factory=dict)  # by id, where the file shows them
    unreadable: tuple[Label, ...] = ()  # those that were set aside. Each has no score, and its note says why

    tasks = property(lambda self: self.texts)  # BRIDGE


AnyLabel = TypeVar("AnyLabel", Label, VerdictLabel)


class _Cell(NamedTuple):
    """A label as it was written."""

    record: RawRecord
    rater: str
    name: str
    value: object
    where: str

    def refusal(self, error: BadLabel) -> str:
        return f"{self.where}: `{excerpt(self.value, 40)}` for `{self.name}` {error}."


def read_labels(
    source: Source,
    scales: Mapping[str, Scale],
    reading: Reading = DEFAULT_READING,
    *,
    what: str = "labels",
    in_items: bool = False,
    set_aside_off_scale: bool = False,
    keep_unreadable: bool = False,
) -> Labels:
    """The verdicts, and the labels for the criteria in `scales`.

    Args:
        what: "labels" for people's, or "scores" for a judge's.
        in_items: The source is the items file, so the reading's `format` concerns it.
        set_aside_off_scale: A label that the page wrote for an earlier scale is `unreadable`, and no error.
        keep_unreadable: So is any criterion's label that cannot be read.
    """
    wanted = list(dict.fromkeys([*scales, "verdict"]))
    table = open_labels(source, wanted, reading, what=what, in_items=in_items)
    labels, verdicts, unreadable, refusals = [], [], [], []
    for cell in _cells(table):
        try:
            if cell.name not in scales:
                if (passed := read_verdict(cell.value)) is not None:
                    verdicts.append(_verdict(cell, table, passed))
            elif not _is_missing(cell, scales[cell.name], table.name):
                scale = scales[cell.name]
                score = read_score(_written(cell, scale), scale, ranks=what == "scores")
                labels.append(_label(cell, table, score))
        except BadLabel as error:
            label = _label(cell, table, None)
            refusal = cell.refusal(error)
            if (keep_unreadable and cell.name in scales) or (set_aside_off_scale and label.anchors_hash):
                unreadable.append(replace(label, note=refusal))
            elif label.anchors_hash:
                again = Command("label", {"stale": True, "rater": cell.rater})
                refusals.append(f"{refusal} If the scale changed, `{again}` asks it again.")
            else:
                refusals.append(refusal)
    if len(refusals) > _MOST_SHOWN:
        refusals[_MOST_SHOWN:] = [f"And {len(refusals) - _MOST_SHOWN:,} more."]
    if refusals:
        raise CalibrantError("\n".join(refusals))
    ids, groups, plans = _ids_groups_and_plans(table.records)
    return Labels(
        table.name,
        _without_repeats(labels),
        _without_repeats(verdicts),
        groups,
        ids,
        plans,
        table.long,
        rated_texts(table, {label.id for label in labels} | {verdict.id for verdict in verdicts}),
        tuple(unreadable),
    )


def read_winners(
    source: Source, reading: Reading = DEFAULT_READING, *, items: Iterable[Item] = ()
) -> Mapping[str, Winner]:
    """The `winner` of each labelled pair. Among raters the most votes win, and a split is a tie."""
    table = open_labels(source, ["winner"], reading)
    votes: dict[str, dict[str, tuple[Winner, str]]] = {}
    for cell in _cells(table):
        try:
            winner = read_winner(cell.value)
        except BadLabel as error:
            raise CalibrantError(cell.refusal(error)) from None
        if winner is None:
            continue
        by_rater = votes.setdefault(cell.record.id, {})
        first_winner, first_where = by_rater.setdefault(cell.rater, (winner, cell.where))
        if first_winner != winner:
            raise _labelled_twice(cell.rater, cell.record.id, "winner", first_where, cell.where)
    check_tasks(table.name, rated_texts(table, votes), items)
    winners: dict[str, Winner] = {}
    for id, by_rater in votes.items():
        leaders = multimode(winner for winner, _ in by_rater.values())
        winners[id] = leaders[0] if len(leaders) == 1 else "tie"
    return winners


def _cells(table: LabelTable) -> Iterator[_Cell]:
    """Every label for a wanted name. Warns at the end of those that may have been meant for one."""
    names = dict(table.spellings)
    raters: dict[str, str] = {}  # each keeps the spelling that it first had
    unknown: Counter[str] = Counter()
    labelled: set[str] = set()
    for record in table.records:
        where = f"{table.name}, {record.place}"
        for rater, name, value in table.entries(record.cells):
            value = unwrapped(value)
            if value is None:
                continue
            if not name:
                raise CalibrantError(f"{where}: the label has no criterion. Name it in every row.")
            if name not in names:
                alike = spelled(name, names)
                if len(alike) != 1:
                    if fold(name) not in table.note_names:
                        unknown[name] += 1
                    continue
                names[name] = names[alike[0]]
            if rater is None:
                raise CalibrantError(f"{where}: the label for `{name}` has no rater. Name one for each.")
            labelled.add(names[name])
            rater = raters.setdefault(one_spelling(rater).casefold(), rater)
            yield _Cell(record, rater, names[name], value, where)
    if unknown and not labelled:
        raise CalibrantError(
            f"{table.name} has labels for {listed(unknown)}, and none for {listed(table.wanted)}. "
            f"Rename them, or add {map_option(table.wanted[0], next(iter(unknown)))}."
        )
    for name, count in unknown.most_common(10):
        message = (
            f"{table.name}: left out {counted(count, 'label')} for `{excerpt(name, 40)}`, which is not a "
            f"criterion here.{did_you_mean(name, table.wanted)}"
        )
        warn("unknown_criterion", message, table.name, name=name, count=count)
    table.warn_of_unread_columns(labelled)


def _label(cell: _Cell, table: LabelTable, score: float | None) -> Label:
    details = table.details(cell.record.cells)
    step = bare_id(details.pop("step")) if "step" in details else None
    if step and not re.fullmatch(r"[1-9][0-9]{0,8}", step):
        raise CalibrantError(f"{cell.where}: the step is `{excerpt(step, 40)}`. Number steps from 1.")
    return Label(
        cell.record.id, cell.rater, cell.name, score, int(step) if step else None, where=cell.where, **details
    )


def _verdict(cell: _Cell, table: LabelTable, passed: bool) -> VerdictLabel:
    details = table.details(cell.record.cells)
    return VerdictLabel(
        cell.record.id, cell.rater, passed, cell.where, details.get("note"), details.get("item_hash")
    )


def _is_missing(cell: _Cell, scale: Scale, file: str) -> bool:
    """`NA` is how R writes a missing value. As n/a, it could let an item pass on its other criteria."""
    if cell.value != "NA":
        return False
    if scale.optional:
        message = f"{file}: `NA` for `{cell.name}` is read as not applicable. For no label, leave a blank."
        warn("na_is_not_applicable", message, cell.name)
    else:
        message = f"{file}: `NA` for `{cell.name}` is read as no label. For not applicable, write n/a."
        warn("na_is_missing", message, cell.name)
    return not scale.optional


def _written(cell: _Cell, scale: Scale) -> object:
    """An export has a class's value under the criterion's name, and the class in a column beside it."""
    exported = None if scale.ordered else unwrapped(cell.record.cells.get(f"{cell.name}.level"))
    return cell.value if exported is None else exported


def _ids_groups_and_plans(records: Records) -> tuple[tuple[str, ...], dict[str, str], tuple[str, ...]]:
    ids: dict[str, None] = {}
    groups: dict[str, str] = {}
    places: dict[str, str] = {}  # where each item was first given its group
    plans = set()
    for id, group, place, cells in records:
        ids[id] = None
        if plan := as_id(cells.get(PLAN_COLUMN)):
            plans.add(unescape_formula(plan))
        if group is None:
            continue
        places.setdefault(id, place)
        if groups.setdefault(id, unescape_formula(group)) != unescape_formula(group):
            raise CalibrantError(
                f"{records.name}: item `{id}` is in group `{groups[id]}` in {places[id]} and in group "
                f"`{group}` in {place}. An item belongs to one group."
            )
    return tuple(ids), groups, tuple(sorted(plans))


def _without_repeats(labels: Iterable[AnyLabel]) -> tuple[AnyLabel, ...]:
    """A pasted row must not count twice. Raises where a repeat differs."""
    kept: dict[tuple[object, ...], tuple[AnyLabel, object]] = {}
    for label in labels:
        if isinstance(label, Label):
            name, step, value = label.criterion, label.step, label.score
        else:
            name, step, value = "verdict", None, label.passed
        first, first_value = kept.setdefault((label.id, label.rater, name, step), (label, value))
        if first_value != value:
            raise _labelled_twice(label.rater, label.id, name, first.where, label.where)
    return tuple(label for label, _ in kept.values())


def _labelled_twice(rater: str, id: str, name: str, first: str, second: str) -> CalibrantError:
    """The error for two different labels from one rater. `first` and `second` are their files and rows."""
    _, _, second_row = second.rpartition(", ")
    problem = f"{first} and {second_row}: item `{excerpt(id, 40)}` has two different labels for `{name}`"
    if rater == UNNAMED_RATER:
        return CalibrantError(f"{problem}. Keep one, or add a `rater` column if two people gave them.")
    return CalibrantError(f"{problem} from rater `{rater}`. Keep one.")


# Matching the ids of labels with those of items.


def match_ids(labels: Labels, ids: Iterable[str]) -> tuple[Labels, tuple[str, ...]]:
    """The labels of these items, with ids spelled as theirs are, and the labelled ids that match none."""
    known = dict.fromkeys(ids)
    labelled = dict.fromkeys(label.id for label in labels.labels)
    labelled |= dict.fromkeys(verdict.id for verdict in labels.verdicts)
    spellings = spell_ids(labelled, known)
    if labelled and not spellings:
        raise no_id_matches(labels.name, labelled, known)
    return respelled(labels, known), tuple(id for id in labelled if id not in spellings)


def no_id_matches(name: str, labelled: Iterable[str], known: Iterable[str]) -> CalibrantError:
    return CalibrantError(
        f"No id in {name} is among the items. It has {listed(labelled, 3)}; the items have "
        f"{listed(known, 3)}. Check that the files belong together, or add {map_option('id')}."
    )


def respelled(labels: Labels, ids: Iterable[str]) -> Labels:
    """The labels of these items alone, with ids spelled as theirs are."""
    found = [*labels.ids, *labels.groups]
    found += [label.id for label in labels.labels]
    found += [verdict.id for verdict in labels.verdicts]
    spellings = spell_ids(found, ids)

    def matched(given: Iterable[AnyLabel]) -> tuple[AnyLabel, ...]:
        return _without_repeats(replace(one, id=spellings[one.id]) for one in given if one.id in spellings)

    return replace(
        labels,
        labels=matched(labels.labels),
        verdicts=matched(labels.verdicts),
        groups={spellings[id]: group for id, group in labels.groups.items() if id in spellings},
        ids=tuple(dict.fromkeys(spellings[id] for id in labels.ids if id in spellings)),
        texts={spellings[id]: text for id, text in labels.texts.items() if id in spellings},
    )


def spell_ids(found: Iterable[str], ids: Iterable[str]) -> dict[str, str]:
    """Each found id that is among `ids` -> its spelling there. A spreadsheet's `7.0` is `7`; `007` is not."""
    known = set(ids)
    by_bare_id: dict[str, list[str]] = {}
    for id in known:
        by_bare_id.setdefault(bare_id(id), []).append(id)
    spellings = {}
    for id in found:
        alike = [id] if id in known else by_bare_id.get(bare_id(id), [])
        if len(alike) == 1:
            spellings[id] = alike[0]
    return spellings


def bare_id(id: str) -> str:
    """Without what a spreadsheet adds to an id."""
    id = without_guards(one_spelling(id))
    if whole_number := re.fullmatch(r"(0|-?[1-9][0-9]*)[.,]0+", id):
        return whole_number[1]
    return id
