"""What `rank` reads: the scored outputs of several systems or their battles, and people's labels of them."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, takewhile
from math import isnan, nan
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from calibrant._answer import Finding, Step, warn
from calibrant._calibration.rated import Rated, join_labels, models_among, raters_of
from calibrant._calibration.sampling.blind import Blind
from calibrant._calibration.sampling.plan import (
    Drawn,
    SamplingPlan,
    find_plan,
    load_plan,
    plan_path,
    planned_draw,
    pool_hash,
)
from calibrant._calibration.sampling.sheet import append_rows
from calibrant._calibration.selection import Draw, without_tuned
from calibrant._commands import option
from calibrant._data.cells import as_id, as_object, fold, is_blank, one_spelling, reach
from calibrant._data.fields import restore_item
from calibrant._data.item import Item
from calibrant._data.labels.reading import no_id_matches, read_labels, read_winners, respelled, spell_ids
from calibrant._data.labels.texts import other_outputs
from calibrant._data.labels.values import BadLabel, read_winner
from calibrant._data.reading import Reading
from calibrant._data.tables.columns import ITEM_NAMES, folded_names, map_option
from calibrant._data.tables.records import open_records
from calibrant._data.tables.rows import Vocabulary
from calibrant._data.tables.table import Source
from calibrant._data.tables.writing import write_table
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, excerpt, listed
from calibrant._files import FileKind, check_destination
from calibrant._pairwise import POINTS_FOR_A, Pairwise
from calibrant._release.compare_labels import as_labelled
from calibrant._release.trust import cut_short, under_present_record
from calibrant._results.judgment import Result
from calibrant._results.run import Run, heading_of
from calibrant._results.signature import judgment_changes, verdict_changes
from calibrant._results.table import (
    CRITERIA,
    NO_VALUE,
    OVERALL,
    PASS_RATE,
    ScoreTable,
    no_such_column,
    slice_of,
    spoken,
    table_of,
    with_copies_joined,
)
from calibrant._stats.design import Floats, Ints, number_units
from calibrant._stats.figure import TAIL
from calibrant._stats.looks import look_tails
from calibrant._stats.ranking import Evidence, Means, Strengths, islands
from calibrant._stats.strata import active_weights

_MOST_SYSTEMS = 100
_LEAST_SHARED = 0.1  # of the smallest system's rows: with fewer on shared questions, pairs say too little
_SIDES = ("model_a", "model_b")


@dataclass(frozen=True)
class Sample:
    """People's values, by the key of each row. NaN where its labels settle none."""

    values: Mapping[str, float]
    weights: Mapping[str, float] | None = None  # None where no plan drew them
    tail: float = TAIL  # it is smaller where labels come in rounds, each of which is a look at the order
    model_labelled: bool = False
    doubt: Finding | None = None  # why they cannot be used

    @classmethod
    def of_rounds(
        cls, values: Mapping[str, float], plan: SamplingPlan, rounds: Sequence[Sequence[Drawn]]
    ) -> "Sample":
        """From the whole `rounds` alone."""
        if not rounds:
            message, mend = (
                "The first round still lacks labels, and only whole rounds count.",
                "Label the rest.",
            )
            return cls({}, doubt=Finding("round_unfinished", message, "hold", remedy=Step(mend)))
        keys = [one.id for one in chain(*rounds)]
        if left_out := len(values) - len(keys):
            message = f"{counted(left_out, 'label is', 'labels are')} in no whole round, and left out."
            warn("labels_outside_plan", message, items=left_out)
        weights = active_weights([np.array([one.chance for one in drawn]) for drawn in rounds])
        tail = min(TAIL, look_tails([len(drawn) for drawn in rounds], plan.looks).accept)
        return cls({key: values[key] for key in keys}, dict(zip(keys, weights.tolist(), strict=True)), tail)


def _systems(names: Iterable[str]) -> list[str]:
    distinct = sorted(set(names))
    if not 2 <= len(distinct) <= _MOST_SYSTEMS:
        raise CalibrantError(
            f"A ranking is of 2 to {_MOST_SYSTEMS} systems, and there is evidence on {len(distinct):,} "
            f"({listed(distinct, 5)}). Give a run for each, or name their column with {option('by')}."
        )
    return distinct


def _indicators(names: Iterable[str], systems: Sequence[str]) -> Floats:
    """A row for each name, with 1 in its system's column."""
    column = {name: number for number, name in enumerate(systems)}
    return np.eye(len(systems))[[column[name] for name in names]]


# Scored outputs


class Outputs:
    """One system for each run, or for each value of the column `by`. `keys` name the rows of `evidence`."""

    noun = "output"

    def __init__(self, runs: Mapping[str, Run], by: str | None, criterion: str | None) -> None:
        runs = _judged_alike(runs)
        self.rubric = rubric = next(iter(runs.values())).rubric
        self.title = rubric.name
        self.notes = [note for name in runs for note in cut_short(runs[name], name, allow_partial=True)]
        self._results: dict[str, Result] = {}
        named = []
        for name, run in runs.items():
            results = list(run)
            prefix = digest([result.item for result in results], 6)  # so that a plan outlives a file's name
            while f"{prefix}/{results[0].id}" in self._results:
                prefix += "+"
            self._results |= {f"{prefix}/{result.id}": result for result in results}
            named += [slice_of(result, by) if by else name for result in results]
        if by and NO_VALUE in named:
            blank = list(self._results.values())[named.index(NO_VALUE)]
            if set(named) == {NO_VALUE}:
                raise no_such_column(by, blank.item)
            raise CalibrantError(f"Item `{excerpt(blank.id, 40)}` has no `{by}`. Name the system of each.")
        self.items = {
            key: restore_item(one.id, one.item, one.columns, one.group) for key, one in self._results.items()
        }

        table = table_of(rubric, self._results.values())
        self.figure = _figure(criterion, table)
        ranked = [one for one in rubric.criteria if CRITERIA + one.name == self.figure]
        self.judged = any(one.judged for one in ranked or rubric.criteria)
        applies = table.figures[self.figure].applies
        if skipped := Counter(compress(named, ~applies)):
            counts = listed((f"{count:,} of {excerpt(name, 40)}" for name, count in skipped.most_common()), 5)
            message = f"Left out the outputs to which {spoken(self.figure)} does not apply: {counts}."
            self.notes.append(Finding("not_applicable", message, values=dict(skipped)))
        self.keys, table = list(compress(self.items, applies)), table.at(applies)
        self.systems = _systems(compress(named, applies))
        scores = table.figures[self.figure]
        self.ends: tuple[float, float] | None = scores.ends
        model, unit = self._paired(table, _indicators(compress(named, applies), self.systems))
        self.evidence = Evidence(model, scores.worst, scores.best, unit, scores.errors_fail)

    def _paired(self, table: ScoreTable, sides: Floats) -> tuple[Means, Ints]:
        """By the finest thing that the systems share. All answers to it are one piece of evidence."""
        items = [self.items[key] for key in self.keys]
        asked = [_asked(item) or item.id for item in items]
        sourced = [(one, item.get("context")) for one, item in zip(asked, items, strict=True)]
        ways = [Means(sides, number_units(names)) for names in (table.keys, sourced, asked, table.groups)]
        linking = [model for model in ways if _links(model)]
        if not linking:
            message = (
                "The systems did not answer the same inputs, so they are compared as separate samples. "
                "One that had easier inputs looks better than it is."
            )
            self.notes.append(Finding("unpaired", message))
            return Means(sides, np.zeros(len(sides), dtype=np.intp)), number_units(table.units)
        model = max(linking, key=lambda one: (one.answered.sum(axis=1) > 1).sum())
        if not model.answered.all():
            message = (
                "Not every system answered every input. They are compared on those that they share, so a "
                "score may differ from the system's plain mean."
            )
            self.notes.append(Finding("uneven_coverage", message))
        return model, number_units(with_copies_joined(table.groups, model.question))

    def blind(self, labels: Source, reading: Reading) -> Blind:
        return Blind(self.rubric, "rank", {key: [item] for key, item in self.items.items()}, labels, reading)

    def sample(self, labels: Source, reading: Reading) -> Sample:
        """From labels under the items' own ids, as `estimate` reads them, or else from blind ones."""
        rubric, key_of = self.rubric, {item.id: key for key, item in self.items.items()}
        given = read_labels(labels, rubric.scales, reading) if len(key_of) == len(self.items) else None
        if given is None or any(id.startswith("o-") for id in given.ids):
            return self.blind_sample(self.blind(labels, reading))
        every = join_labels(rubric, given, self.items.values(), [], reading)
        draw = Draw([rated for rated in every if rated.labelled and not rated.absent])
        if plan := find_plan(labels, given):
            draw = planned_draw(rubric, plan, every, whole_pool=True)
        elif absent := [rated.id for rated in every if rated.absent]:
            warn("labelled_items_absent", f"Left out the labels of ids that no run has: {listed(absent, 5)}.")
        tuned = without_tuned(rubric, draw, every).tuned
        rated = {key_of[one.id]: one for one in draw.items if one.id not in tuned}
        weights = {key_of[id]: weight for id, weight in draw.weights.items()}
        sample = self._valued(Sample(dict.fromkeys(rated, 0.0), weights or None), rated)
        if others := other_outputs(respelled(given, key_of).texts, self.items.values()):
            message = f"In {given.name}, the labels of {listed(others, 5)} stand beside other outputs."
            return replace(sample, doubt=Finding("labels_of_other_text", message, "hold", given.name))
        return sample

    def blind_sample(self, blind: Blind) -> Sample:
        drawn = {one.id for one in chain(*blind.rounds)}
        rated = {key: one for key, (one,) in blind.rated.items() if one.labelled or key in drawn}
        sample = Sample(dict.fromkeys(rated, 0.0))
        if blind.plan:
            sample = Sample.of_rounds(sample.values, blind.plan, blind.rounds)
        elif blind.labels and blind.labels.plans:
            message = f"These labels were drawn by {listed(blind.labels.plans)}, for other runs than these."
            sample = replace(sample, doubt=Finding("labels_not_random", message, "hold"))
        return self._valued(sample, rated)

    def _valued(self, sample: Sample, rated: Mapping[str, Rated]) -> Sample:
        """Without the rows to which the raters say that the figure does not apply."""
        results = [as_labelled(self.rubric, rated[key], self._results[key]) for key in sample.values]
        scores = table_of(self.rubric, results).figures[self.figure]
        values = zip(sample.values, np.where(scores.errors, np.nan, scores.worst).tolist(), strict=True)
        by_model = bool(models_among(raters_of(list(rated.values()))))
        return replace(sample, values=dict(compress(values, scores.applies)), model_labelled=by_model)


def _judged_alike(runs: Mapping[str, Run]) -> dict[str, Run]:
    """Each as the first one's present record corrects it. Raises unless their scores then mean the same."""
    first, *others = runs
    recorded = {first: under_present_record(runs[first]).run}
    heading = heading_of(recorded[first])
    for name in others:
        recorded[name] = under_present_record(runs[name], heading.acceptance.record).run
        own, signature = heading_of(recorded[name]).signature, heading.signature
        changes = judgment_changes(signature.judgment, own.judgment)
        if changes := changes + verdict_changes(signature.verdict, own.verdict):
            raise CalibrantError(
                f"{first} and {name} were judged differently ({'; '.join(changes)}), so their order may be "
                "the judges' doing. Score every run with one rubric and judge."
            )
    if empty := [name for name, run in runs.items() if not len(run)]:
        raise CalibrantError(f"{empty[0]} has no results to rank.")
    return recorded


def _figure(criterion: str | None, table: ScoreTable) -> str:
    if criterion is None:
        return OVERALL if table.figures[OVERALL].applies.any() else PASS_RATE
    choices = {figure.removeprefix(CRITERIA): figure for figure in table.figures}
    if criterion not in choices:
        raise CalibrantError(f"{option('criterion')} is one of {listed(choices)}, not `{criterion}`.")
    return choices[criterion]


def _asked(item: Item) -> str:
    turns = [turn.text for turn in item.fields.get("messages", ()) if turn.role == "user"]
    return one_spelling(" ".join([item.fields.get("input", ""), *turns]))


def _links(model: Means) -> bool:
    """Whether every system shares enough questions with the others to be compared on those."""
    shared = model.answered.sum(axis=1) > 1
    rows = model.sides[shared[model.question]].sum(axis=0)
    enough = shared.sum() > 1 and rows.min() >= _LEAST_SHARED * model.sides.sum(axis=0).min()
    return bool(enough and not islands(model.answered).any())


# Battles


class Battles:
    """Rows with the same id and systems are one battle, and its votes are averaged, as are `columns`."""

    noun, title, figure, ends, judged = "battle", "Battles", "strength", None, True

    def __init__(
        self, sources: Sequence[Source | Pairwise], columns: Sequence[str], reading: Reading
    ) -> None:
        self.notes: list[Finding] = []
        self._votes: dict[tuple[str, str, str], list[float]] = {}  # by id, first system and second
        self._groups: dict[tuple[str, str, str], str] = {}
        self.cells: dict[str, Mapping[str, Any]] = {}  # by id
        for source in sources:
            rows = [pair.to_dict() for pair in source] if isinstance(source, Pairwise) else source
            self._read(rows, columns, reading)
        ids, first, second = zip(*self._votes, strict=True) if self._votes else ((), (), ())
        self.keys, self.systems = list(ids), _systems([*first, *second])
        sides = _indicators(first, self.systems) - _indicators(second, self.systems)
        if (island := islands(np.abs(sides))).any():
            raise CalibrantError(
                f"No chain of battles leads from {self.systems[0]} to {self.systems[island.argmax()]}, so "
                "nothing says which is better. Add battles between them, or rank each set apart."
            )
        worst, best = (
            np.array(
                [fmean(end if isnan(vote) else vote for vote in votes) for votes in self._votes.values()]
            )
            for end in (0.0, 1.0)
        )
        self.evidence = Evidence(
            Strengths(sides), worst, best, number_units(map(self._groups.get, self._votes))
        )

    def _read(self, source: Source, wanted: Sequence[str], reading: Reading) -> None:
        records = open_records(source, Vocabulary(set(map(fold, _SIDES))), reading, "battles")
        columns = records.columns
        of_pairwise = {"label", "criteria"} <= set(columns.names)
        sides = [columns.find(side, [side]) for side in _SIDES]
        if not (of_pairwise or all(sides)):
            raise CalibrantError(
                f"{records.name} holds neither results nor battles, which need `model_a`, `model_b` and "
                f"`winner`. {columns} Rename them with {map_option('model_a')}, or score the items first."
            )
        judges = list(wanted) or [columns.mapping.get("winner", "winner")]
        if of_pairwise:
            criteria = as_object(next(iter(records)).cells["criteria"])
            judges = [f"criteria.{name}.winner" for name in wanted or criteria]
        asked = columns.find("input", ITEM_NAMES["input"])
        for id, group, place, cells in records:
            where = f"{records.name}, {place}"
            a, b = (
                one_spelling(as_id(reach(cells, side or "")) or (letter if of_pairwise else ""))
                for side, letter in zip(sides, "AB", strict=True)
            )
            if not (a and b) or a == b:
                raise CalibrantError(f"{where}: a battle needs two systems. Name both, or remove the row.")
            votes = [vote for judge in judges if (vote := _vote(cells, judge, where)) is not None]
            if (id, b, a) in self._votes:  # the same battle, shown the other way round
                a, b, votes = b, a, [1 - vote for vote in votes]
            if votes:
                self._votes.setdefault((id, a, b), []).extend(votes)
                self._groups[id, a, b] = group or as_id(reach(cells, asked or "")) or id
                self.cells.setdefault(id, cells)
        for judge in judges:
            if all(reach(cells, judge) is None for cells in self.cells.values()) and not of_pairwise:
                raise CalibrantError(
                    f"{records.name} has no votes in `{judge}`. {columns} Name the judge's column with "
                    f"{option('criterion')}, and repeat that for several judges."
                )

    def sample(self, labels: Source, reading: Reading) -> Sample:
        if len(set(self.keys)) < len(self.keys):
            raise CalibrantError(
                "Some battles share an id, so a label could be of either. Give each its own."
            )
        winners = read_winners(labels, reading)
        ids = spell_ids(winners, self.keys)
        if winners and not ids:
            raise no_id_matches("the labels", winners, self.keys)
        if absent := [id for id in winners if id not in ids]:
            warn(
                "labelled_items_absent",
                f"Left out the labels of ids that no battle has: {listed(absent, 5)}.",
            )
        values = {ids[id]: POINTS_FOR_A[winners[id]] for id in ids}
        if isinstance(labels, str | os.PathLike) and (path := plan_path(Path(labels))).is_file():
            plan = load_plan(path)
            if plan.pool != pool_hash(self.keys):
                raise CalibrantError(
                    f"{path} was drawn from other battles. Name a new labels file for these."
                )
            whole = takewhile(lambda drawn: all(one.id in values for one in drawn), plan.rounds)
            return Sample.of_rounds(values, plan, list(whole))
        return Sample(values)

    def write_sheet(self, path: Path, ids: Sequence[str], *, append: bool) -> None:
        """For raters: the texts of these battles, and a blank `winner`."""
        names = folded_names(ITEM_NAMES)
        rows = [{"id": id} | {k: v for k, v in self.cells[id].items() if fold(k) in names} for id in ids]
        header = [*dict.fromkeys(chain(*rows)), "winner"]
        if append:
            append_rows(path, header, rows, long=False)
            return
        check_destination(path, kind=FileKind("a sheet with no votes yet", _is_blank_sheet))
        write_table(path, header, ([row.get(column) for column in header] for row in rows), sheet="labels")


def _vote(cells: Mapping[str, Any], column: str, where: str) -> float | None:
    """The first system's points. It is NaN where the judge gave none, and None where none applies."""
    cell = reach(cells, column)
    if is_blank(cell):
        status = reach(cells, f"{column.removesuffix('.winner')}.status")
        return None if status == "not_applicable" else nan
    try:
        return POINTS_FOR_A.get(read_winner(cell), nan)
    except BadLabel as error:
        raise CalibrantError(f"{where}: `{excerpt(cell, 40)}` in `{column}` {error}.") from None


def _is_blank_sheet(path: Path) -> bool:
    try:
        return not read_winners(path)
    except CalibrantError:
        return False
