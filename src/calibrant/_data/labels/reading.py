"""People's labels, and a judge's recorded scores: read from any table, and matched to items by id.

`shapes` finds the labels in a row, and `values` says what each one means.
"""

import re
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from statistics import multimode

from calibrant._answer import warn
from calibrant._commands import Command
from calibrant._data.cells import as_id, fold, one_spelling, spelled, unescape_formula, without_guards
from calibrant._data.formats.trace import Cells
from calibrant._data.item import Item
from calibrant._data.labels import values
from calibrant._data.labels.shapes import LabelTable, open_labels
from calibrant._data.labels.texts import RatedText, check_tasks, rated_texts
from calibrant._data.labels.values import WINNERS, BadLabel, Winner, read_score, read_verdict, unwrapped
from calibrant._data.reading import DEFAULT_READING, Reading
from calibrant._data.tables.columns import map_option
from calibrant._data.tables.records import IdOf, Records
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, did_you_mean, excerpt, listed
from calibrant._scale import Scale

PLAN_COLUMN = "sampling_plan"

_MOST_SHOWN = 5  # bad labels in one message


@dataclass(frozen=True, slots=True)
class Label:
    id: str
    rater: str
    criterion: str  # or `verdict`, whose score is 1 for a pass and 0 for a failure
    score: float | None  # on the scale, and perhaps a mean; None is n/a
    step: int | None = None  # from 1
    item_hash: str | None = None
    anchors_hash: str | None = None
    note: str | None = None
    where: str = ""  # file and row
    plan: str | None = None  # the sampling plan that its row names

    @property
    def passed(self) -> bool:
        """Of a verdict."""
        return self.score == 1


@dataclass(frozen=True)
class Labels:
    name: str
    labels: tuple[Label, ...]
    verdicts: tuple[Label, ...] = ()
    groups: Mapping[str, str] = field(default_factory=dict)
    ids: tuple[str, ...] = ()  # every id in the file, labelled or not
    plans: tuple[str, ...] = ()  # the sampling plans that its rows name
    long: bool = False  # a row names its criterion, which has no column of its own
    texts: Mapping[str, RatedText] = field(default_factory=dict)  # by id, where the file shows them
    unreadable: tuple[Label, ...] = ()  # those that were set aside. Each has no score, and its note says why


def read_labels(
    source: Source,
    scales: Mapping[str, Scale],
    reading: Reading = DEFAULT_READING,
    *,
    what: str = "labels",
    in_items: bool = False,
    set_aside_off_scale: bool = False,
    keep_unreadable: bool = False,
    id_of: IdOf | None = None,
) -> Labels:
    """The verdicts, and the labels for the criteria in `scales`.

    Args:
        what: "labels" for people's, or "scores" for a judge's.
        in_items: The source is the items file, so the reading's `format` concerns it.
        set_aside_off_scale: A label that the page wrote for an earlier scale is `unreadable`, and no error.
        keep_unreadable: So is any criterion's label that cannot be read.
        id_of: Gives each row another id, where rows with one id are of different outputs.
    """
    table = open_labels(source, [*scales, "verdict"], reading, what=what, in_items=in_items)
    table = replace(table, records=replace(table.records, id_of=id_of))
    labels, verdicts, unreadable, refusals = [], [], [], []
    for label, value, cells in _written_labels(table, stepwise=scales):
        scale = scales.get(label.criterion)
        if scale and not scale.ordered:  # an export has a class's value here, and the class beside it
            exported = unwrapped(cells.get(f"{label.criterion}.level"))
            value = value if exported is None else exported
        try:
            if scale is None:
                if (score := read_verdict(value)) is not None:
                    verdicts.append(replace(label, score=score))
            elif value != "NA" or _na_is_an_answer(label, table.name, scale.optional and what != "scores"):
                labels.append(replace(label, score=read_score(value, scale, ranks=what == "scores")))
        except BadLabel as error:
            refusal = _refusal(label, value, error)
            if (keep_unreadable and scale) or (set_aside_off_scale and label.anchors_hash):
                unreadable.append(replace(label, note=refusal))
            elif label.anchors_hash:
                again = Command("label", {"stale": True, "rater": label.rater})
                refusals.append(f"{refusal} If the scale changed, `{again}` asks it again.")
            else:
                refusals.append(refusal)
    if len(refusals) > _MOST_SHOWN:
        refusals[_MOST_SHOWN:] = [f"And {len(refusals) - _MOST_SHOWN:,} more."]
    if refusals:
        raise CalibrantError("\n".join(refusals))
    texts = rated_texts(table, {label.where for label in labels + verdicts})
    scored, decided = _without_repeats(labels), _without_repeats(verdicts)
    groups, ids, plans = _groups_ids_and_plans(table.records)
    return Labels(table.name, scored, decided, groups, ids, plans, table.long, texts, tuple(unreadable))


def read_votes(
    source: Source, reading: Reading = DEFAULT_READING, *, items: Iterable[Item] = ()
) -> tuple[Label, ...]:
    """Each rater's `winner` of each pair. A score is the winner's place in `WINNERS`."""
    table = open_labels(source, ["winner"], reading)
    labels = []
    for label, value, _ in _written_labels(table):
        try:
            if winner := values.read_winner(value):
                labels.append(replace(label, score=WINNERS.index(winner)))
        except BadLabel as error:
            raise CalibrantError(_refusal(label, value, error)) from None
    votes = _without_repeats(labels)
    check_tasks(table.name, rated_texts(table, ()), items)
    return votes


def winners_of(votes: Iterable[Label]) -> Mapping[str, Winner]:
    """By id. Among raters the most votes win, and a split is a tie."""
    chosen: dict[str, list[Winner]] = {}
    for vote in votes:
        chosen.setdefault(vote.id, []).append(WINNERS[int(vote.score or 0)])
    leaders = {id: multimode(winners) for id, winners in chosen.items()}
    return {id: most[0] if len(most) == 1 else "tie" for id, most in leaders.items()}


def _written_labels(
    table: LabelTable, stepwise: Container[str] = ()
) -> Iterator[tuple[Label, object, Cells]]:
    """Each label for a wanted name, with no score yet, beside its value as written and its row.

    Only the names in `stepwise` take the row's step. Warns at the end of labels that were left out.
    """
    names = table.spellings
    raters: dict[str, str] = {}  # each keeps the spelling that it first had
    unknown: Counter[str] = Counter()
    left_out: Counter[str] = Counter()
    labelled: set[str] = set()
    for id, _, place, cells in table.records:
        where = f"{table.name}, {place}"
        details = table.details(cells)
        step = details.pop("step", "")
        if plan := as_id(cells.get(PLAN_COLUMN)):
            details["plan"] = unescape_formula(plan)
        for rater, written_name, cell, why in table.entries(cells):
            value = unwrapped(cell)
            if value is None:
                continue
            if why:
                left_out[why] += bool(spelled(written_name, names))
                continue
            if not written_name:
                raise CalibrantError(f"{where}: the label has no criterion. Name it in every row.")
            alike = [written_name] if written_name in names else spelled(written_name, names)
            if len(alike) != 1:
                if fold(written_name) not in table.note_names:
                    unknown[written_name] += 1
                continue
            name = names[alike[0]]
            if rater is None:
                raise CalibrantError(f"{where}: the label for `{name}` has no rater. Name one for each.")
            labelled.add(name)
            rater = raters.setdefault(one_spelling(rater).casefold(), rater)
            number = _step_number(step, where) if step and name in stepwise else None
            yield Label(id, rater, name, None, number, where=where, **details), value, cells
    for why, count in (+left_out).items():
        message = f"{table.name}: left out {counted(count, 'label')} {why}."
        warn("labels_left_out", message, table.name, count=count)
    if unknown and not labelled:
        raise CalibrantError(
            f"{table.name} has labels for {listed(unknown)}, and none for {listed(table.wanted)}. "
            f"Rename them, or add {map_option(table.wanted[0], next(iter(unknown)))}."
        )
    for name, count in unknown.most_common(10):
        why = f"for `{excerpt(name, 40)}`, which is not a criterion here.{did_you_mean(name, table.wanted)}"
        message = f"{table.name}: left out {counted(count, 'label')} {why}"
        warn("unknown_criterion", message, table.name, name=name, count=count)
    table.warn_of_unread_columns(labelled)


def _step_number(step: str, where: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", bare_id(step)):
        raise CalibrantError(f"{where}: the step is `{excerpt(step, 40)}`. Number steps from 1.")
    return int(bare_id(step))


def _refusal(label: Label, value: object, error: BadLabel) -> str:
    return f"{label.where}: `{excerpt(value, 40)}` for `{label.criterion}` {error}."


def _na_is_an_answer(label: Label, file: str, may_abstain: bool) -> bool:
    """`NA` is how R writes a missing value. As n/a, it could let an item pass on its other criteria."""
    code, meaning = "na_is_missing", "no label. For not applicable, write n/a"
    if may_abstain:
        code, meaning = "na_is_not_applicable", "not applicable. For no label, leave a blank"
    warn(code, f"{file}: `NA` for `{label.criterion}` is read as {meaning}.", label.criterion)
    return may_abstain


def _groups_ids_and_plans(records: Records) -> tuple[dict[str, str], tuple[str, ...], tuple[str, ...]]:
    ids: dict[str, None] = {}
    groups: dict[str, str] = {}
    plans = set()
    for id, group, place, cells in records:
        ids[id] = None
        if plan := as_id(cells.get(PLAN_COLUMN)):
            plans.add(unescape_formula(plan))
        if group and groups.setdefault(id, unescape_formula(group)) != unescape_formula(group):
            raise CalibrantError(
                f"{records.name}, {place}: item `{id}` is in group `{group}`, and above in group "
                f"`{groups[id]}`. An item belongs to one group."
            )
    return groups, tuple(ids), tuple(sorted(plans))


def _without_repeats(labels: Iterable[Label]) -> tuple[Label, ...]:
    """A pasted row must not count twice. Raises where a repeat differs."""
    kept: dict[object, Label] = {}
    for label in labels:
        first = kept.setdefault((label.id, label.rater, label.criterion, label.step), label)
        if first.score != label.score:
            raise CalibrantError(
                f"{first.where} and {label.where.rpartition(', ')[2]}: item `{excerpt(label.id, 40)}` has "
                f"two different labels for `{label.criterion}` from one rater. Keep one, or add a `rater` "
                "column that tells two people apart."
            )
    return tuple(kept.values())


# Matching the ids of labels with those of items.


def match_ids(name: str, labelled: Collection[str], known: Collection[str]) -> dict[str, str]:
    """`spell_ids` for those of the file `name`, which is refused if none is among the items."""
    if spellings := spell_ids(labelled, known):
        return spellings
    raise CalibrantError(
        f"No id in {name} is among the items. It has {listed(labelled, 3)}; the items have "
        f"{listed(known, 3)}. Check that the files belong together, or add {map_option('id')}."
    )


def respelled(labels: Labels, ids: Iterable[str]) -> Labels:
    """The labels of these items alone, with ids spelled as theirs are."""
    spellings = spell_ids(labels.ids, ids)

    def matched(given: Iterable[Label]) -> tuple[Label, ...]:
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
