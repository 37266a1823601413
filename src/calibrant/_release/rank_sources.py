"""What `rank` reads: the scored outputs of several systems or their battles, and people's labels of them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress, takewhile
from math import isnan, nan
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from calibrant._acceptance.decision import MOST_UNSCORED
from calibrant._answer import Finding, warn
from calibrant._calibration.consensus import as_labelled
from calibrant._calibration.estimate import drawn_from_run
from calibrant._calibration.rated import Rated, join_labels, models_among, raters_of
from calibrant._calibration.sampling.blind import Blind
from calibrant._calibration.sampling.plan import Drawn, SamplingPlan, find_plan, load_plan, pool_hash
from calibrant._calibration.sampling.sheet import append_rows
from calibrant._calibration.selection import tuned_among
from calibrant._commands import option
from calibrant._data.cells import as_id, as_object, fold, is_blank, one_spelling, reach
from calibrant._data.item import Item
from calibrant._data.labels.reading import read_labels, read_votes, respelled, winners_of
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
from calibrant._files import has_content, same_file
from calibrant._pairwise import POINTS_FOR_A, Pairwise, by_own_id
from calibrant._release.comparable import judging_changes
from calibrant._release.trust import cut_short, under_present_record
from calibrant._results import table as tables
from calibrant._results.judgment import Result, item_of
from calibrant._results.run import Run, heading_of
from calibrant._results.signature import verdict_changes
from calibrant._results.table import CRITERIA, NO_VALUE, OVERALL, PASS_RATE, ScoreTable, spoken
from calibrant._stats.design import Floats, Ints, Mask, number_units
from calibrant._stats.figure import TAIL
from calibrant._stats.looks import look_tails
from calibrant._stats.ranking import BradleyTerry, Means, Observations, totals

_MOST_SYSTEMS = 100
_LEAST_SHARED = 0.1  # of the smallest system's rows: with fewer on shared questions, pairs say too little
_SIDES = ("model_a", "model_b")


@dataclass(frozen=True)
class Sample:
    """People's values, by the key of each row. NaN where its labels settle none."""

    values: Mapping[str, float]
    model_labelled: bool = False
    weights: Mapping[str, float] = field(default_factory=dict)  # from a plan for `calibrate` or `estimate`
    planned: bool = False  # whether they were drawn for a ranking
    tail: float = TAIL  # it is smaller where labels come in rounds, each of which is a look at the order
    doubt: Finding | None = None  # why they cannot be used

    @property
    def unsettled(self) -> bool:
        return sum(map(isnan, self.values.values())) > MOST_UNSCORED * len(self.values)

    def at(self, keys: Iterable[str]) -> Floats:
        return np.array([self.values.get(key, nan) for key in keys])

    def within(self, rounds: Sequence[Sequence[Drawn]], looks: int) -> "Sample":
        """The part that is in these whole rounds."""
        if not rounds:
            message = "The first round still lacks labels, and only whole rounds count."
            return Sample({}, planned=True, doubt=Finding("round_unfinished", message, "hold"))
        values = {one.id: self.values[one.id] for one in chain(*rounds) if one.id in self.values}
        if left_out := len(self.values) - len(values):
            message = f"{counted(left_out, 'label is', 'labels are')} in no whole round, and left out."
            warn("labels_outside_plan", message, items=left_out)
        tail = min(TAIL, look_tails([len(drawn) for drawn in rounds], looks).accept)
        return replace(self, values=values, planned=True, tail=tail)


def _indicators(names: Sequence[str]) -> tuple[list[str], Floats]:
    """The systems, and a row for each name, with 1 in its system's column."""
    systems = {name: column for column, name in enumerate(sorted(set(names)))}
    if not 2 <= len(systems) <= _MOST_SYSTEMS:
        raise CalibrantError(
            f"A ranking is of 2 to {_MOST_SYSTEMS} systems, and there is evidence on {len(systems):,} "
            f"({listed(systems, 5)}). Give a run for each, or name their column with {option('by')}."
        )
    return list(systems), np.eye(len(systems))[[systems[name] for name in names]]


def _cut_off(took_part: Floats | Mask) -> Mask:
    """The systems that no chain of rows links to the first."""
    return np.asarray(connected_components(took_part.T @ took_part)[1] > 0)


# Scored outputs


class Outputs:
    """One system for each run, or for each value of the column `by`. `keys` name the rows of `observed`."""

    noun = "output"

    def __init__(self, runs: dict[str, Run], by: str | None, criteria: list[str], reading: Reading) -> None:
        runs, self._criteria, self._reading = _judged_alike(runs), criteria, reading
        heading = heading_of(next(iter(runs.values())))
        self._rubric, self.title = heading.rubric, heading.rubric.name
        self.judges = [judge.model for judge in heading.signature.judgment.judges]
        self._cut_short = [note for name in runs for note in cut_short(runs[name], name, allow_partial=True)]
        self._results: dict[str, Result] = {}
        self._names: list[str] = []  # of each result's system
        for name, run in runs.items():
            results = list(run)
            prefix = digest([result.item for result in results], 6)  # so that a plan outlives a file's name
            while f"{prefix}/{results[0].id}" in self._results:
                prefix += "+"
            self._results |= {f"{prefix}/{result.id}": result for result in results}
            self._names += [name] * len(results)
        self._table = tables.table_of(self._rubric, self._results.values(), [by] if by else ())
        self._names = list(self._table.slices[by]) if by else self._names
        if by and NO_VALUE in self._names:
            blank = self._table.ids[self._names.index(NO_VALUE)]
            raise CalibrantError(f"Item `{excerpt(blank, 40)}` has no `{by}`. Name the system of each.")
        self._items = {key: item_of(one) for key, one in self._results.items()}
        self._rank_on(_figure(criteria, self._table))

    def _rank_on(self, figure: str) -> None:
        self.figure, self.notes = figure, list(self._cut_short)
        ranked = [one for one in self._rubric.criteria if CRITERIA + one.name == figure]
        self.judged = any(one.judged for one in ranked or self._rubric.criteria)
        applies = self._table.figures[figure].applies
        if skipped := Counter(compress(self._names, ~applies)):
            counts = listed((f"{count:,} of {excerpt(name, 40)}" for name, count in skipped.most_common()), 5)
            message = f"Left out the outputs to which {spoken(figure)} does not apply: {counts}."
            self.notes.append(Finding("not_applicable", message, values=dict(skipped)))
        self.keys, table = list(compress(self._items, applies)), self._table.at(applies)
        self.systems, design = _indicators(list(compress(self._names, applies)))
        scores = table.figures[figure]
        self.ends: tuple[float, float] | None = scores.ends
        question, unit = self._questions(table, design)
        model = Means(design, question)
        self.observed = Observations(model, scores.worst, scores.best, unit, scores.errors_fail)

    def _questions(self, table: ScoreTable, design: Floats) -> tuple[Ints, Ints]:
        """Each row's question, which is the finest thing that the systems share, and its unit."""
        items = [self._items[key] for key in self.keys]
        asked = [_asked(item) or item.id for item in items]
        sourced = [(one, item.get("context")) for one, item in zip(asked, items, strict=True)]
        ways = [number_units(names) for names in (table.keys, sourced, asked, table.groups)]
        question = max(ways, key=lambda way: _shared_questions(design, way))
        if not _shared_questions(design, question):
            message = "The systems answered different inputs, so one that had easier ones looks too good."
            self.notes.append(Finding("unpaired", message))
            return np.zeros_like(question), number_units(table.units)
        if not totals(design, question).all():
            message = "The systems are compared on the inputs that they share, so a score is no plain mean."
            self.notes.append(Finding("uneven_coverage", message))
        return question, number_units(tables.with_copies_joined(table.groups, question))

    def blind(self, labels: Source) -> Blind:
        sets = {key: [item] for key, item in self._items.items()}
        return Blind(self._rubric, "rank", sets, labels, self._reading)

    def sample(self, labels: Source) -> Sample:
        """From labels under the items' own ids, as `estimate` reads them, or else from blind ones."""
        rubric, key_of = self._rubric, {item.id: key for key, item in self._items.items()}
        given = read_labels(labels, rubric.scales, self._reading) if len(key_of) == len(self._items) else None
        if given is None or any(id.startswith("o-") for id in given.ids):
            return self.blind_sample(self.blind(labels))
        every = join_labels(rubric, given, self._items.values(), [], self._reading)
        draw = drawn_from_run(rubric, find_plan(labels, given), every)
        if others := other_outputs(respelled(given, key_of).texts, self._items.values()):
            message = f"In {given.name}, the labels of {listed(others, 5)} stand beside other outputs."
            return Sample({}, doubt=Finding("labels_of_other_text", message, "hold", given.name))
        tuned = tuned_among(rubric, draw.items, every)
        sample = self._sample_of({key_of[one.id]: one for one in draw.items if one.id not in tuned})
        return replace(sample, weights={key_of[id]: weight for id, weight in draw.weights.items()})

    def blind_sample(self, blind: Blind) -> Sample:
        if blind.labels and blind.labels.plans and not blind.plan:
            message = f"These labels were drawn by {listed(blind.labels.plans)}, for other runs than these."
            return Sample({}, doubt=Finding("labels_not_random", message, "hold"))
        drawn = {one.id for one in chain(*blind.rounds)}
        rated = {key: one for key, (one,) in blind.rated.items() if one.labelled or key in drawn}
        sample = self._sample_of(rated)
        return sample.within(blind.rounds, blind.plan.looks) if blind.plan else sample

    def _sample_of(self, rated: Mapping[str, Rated]) -> Sample:
        """Where no criterion was named and the labels are only verdicts, the pass rate is ranked instead."""
        results = [as_labelled(self._rubric, one, self._results[key]) for key, one in rated.items()]
        figures = tables.table_of(self._rubric, results).figures
        by_model = bool(models_among(raters_of(list(rated.values()))))

        def of(figure: str) -> Sample:
            scores = figures[figure]
            values = zip(rated, np.where(scores.errors, nan, scores.worst).tolist(), strict=True)
            return Sample(dict(compress(values, scores.applies)), by_model)

        if not self._criteria and of(self.figure).unsettled and not of(PASS_RATE).unsettled:
            self._rank_on(PASS_RATE)
        return of(self.figure)


def _judged_alike(runs: Mapping[str, Run]) -> dict[str, Run]:
    """Each as the first one's present record corrects it. Raises unless their scores then mean the same."""
    first = next(iter(runs))
    model, recorded = under_present_record(runs[first]).run, {}
    for name, run in runs.items():
        recorded[name] = run = under_present_record(run, heading_of(model).acceptance.record).run
        if not len(run):
            raise CalibrantError(f"{name} has no results to rank.")
        verdicts = (heading_of(own).signature.verdict for own in (model, run))
        if changes := judging_changes(model, run) + verdict_changes(*verdicts):
            raise CalibrantError(
                f"{first} and {name} were judged differently ({'; '.join(changes)}), so their order may be "
                "the judges' doing. Score every run with one rubric and judge."
            )
    return recorded


def _figure(criteria: Sequence[str], table: ScoreTable) -> str:
    if not criteria:
        return OVERALL if table.figures[OVERALL].applies.any() else PASS_RATE
    choices = {figure.removeprefix(CRITERIA): figure for figure in table.figures}
    if len(criteria) > 1 or criteria[0] not in choices:
        raise CalibrantError(f"{option('criterion')} is one of {listed(choices)}, not {listed(criteria)}.")
    return choices[criteria[0]]


def _asked(item: Item) -> str:
    turns = [turn.text for turn in item.fields.get("messages", ()) if turn.role == "user"]
    return one_spelling(" ".join([item.fields.get("input", ""), *turns]))


def _shared_questions(design: Floats, question: Ints) -> int:
    """How many have answers from several systems, or 0 if they are too few to compare all systems on."""
    answered = totals(design, question) > 0
    shared = answered.sum(axis=1) > 1
    enough = design[shared[question]].sum(axis=0).min() >= _LEAST_SHARED * design.sum(axis=0).min()
    return int(shared.sum()) if enough and shared.sum() > 1 and not _cut_off(answered).any() else 0


# Battles


class Battles:
    """Rows with the same id and systems are one battle, and its votes are averaged, as are `columns`."""

    noun, title, figure, ends, judged = "battle", "Battles", "strength", None, True

    def __init__(self, sources: list[Source | Pairwise], columns: list[str], reading: Reading) -> None:
        self.judges = columns
        self.notes: list[Finding] = []
        self._votes: dict[tuple[str, str, str], list[float]] = {}  # by id, first system and second
        self._groups: dict[tuple[str, str, str], str] = {}
        self._cells: dict[str, Mapping[str, Any]] = {}  # by id
        for source in sources:
            rows = [pair.to_dict() for pair in source] if isinstance(source, Pairwise) else source
            self._read(rows, columns, reading)
        self.keys = [id for id, _, _ in self._votes]
        self.systems, both = _indicators([name for _, *names in self._votes for name in names])
        design = both[::2] - both[1::2]
        if (cut_off := _cut_off(np.abs(design))).any():
            raise CalibrantError(
                f"No chain of battles leads from {self.systems[0]} to {self.systems[cut_off.argmax()]}, so "
                "nothing says which is better. Add battles between them, or rank each set apart."
            )
        worst, best = (
            np.array([fmean(end if isnan(vote) else vote for vote in own) for own in self._votes.values()])
            for end in (0.0, 1.0)
        )
        unit = number_units(map(self._groups.get, self._votes))
        self.observed = Observations(BradleyTerry(design), worst, best, unit)
        # With no `columns`, a map for `winner` names the judge's votes, which must not be read as people's.
        kept = {name: column for name, column in (reading.map or {}).items() if columns or name != "winner"}
        self._reading = replace(reading, map=kept)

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
                self._cells.setdefault(id, cells)
        for judge in judges:
            if all(reach(cells, judge) is None for cells in self._cells.values()) and not of_pairwise:
                raise CalibrantError(
                    f"{records.name} has no votes in `{judge}`. {columns} Name the judge's column with "
                    f"{option('criterion')}, and repeat that for several judges."
                )

    def plan(self, labels: Source) -> SamplingPlan | None:
        """The one beside `labels`, if any. Raises unless votes can be tied to these battles."""
        if len(set(self.keys)) < len(self.keys):
            raise CalibrantError("Some battles share an id, so a vote could be on either. Give each its own.")
        path = find_plan(labels, None)
        plan = load_plan(path) if path else None
        if plan and plan.pool != pool_hash(self.keys):
            raise CalibrantError(f"{path} was drawn from other battles. Name a new labels file for these.")
        return plan

    def votes(self, labels: Source) -> Sample:
        votes = read_votes(labels, self._reading)
        points = {id: POINTS_FOR_A[winner] for id, winner in by_own_id(winners_of(votes), self.keys).items()}
        return Sample(points, model_labelled=bool(models_among(vote.rater for vote in votes)))

    def sample(self, labels: Source) -> Sample:
        """The votes, or where a plan drew them, those of its whole rounds."""
        plan, sample = self.plan(labels), self.votes(labels)
        if plan is None:
            return sample
        whole = takewhile(lambda drawn: all(one.id in sample.values for one in drawn), plan.rounds)
        return sample.within(list(whole), plan.looks)

    def write_sheet(self, path: Path, ids: Sequence[str], labels: Path) -> None:
        """For raters: the texts of these battles, and a blank `winner`."""
        names = folded_names(ITEM_NAMES)
        rows = [{"id": id} | {k: v for k, v in self._cells[id].items() if fold(k) in names} for id in ids]
        header = [*dict.fromkeys(chain(*rows)), "winner"]
        if has_content(path) and same_file(path, labels):
            append_rows(path, header, rows, long=False)
            return
        if has_content(path) and read_votes(path):  # which refuses a file that is no sheet
            mend = f"Add its rows to {labels}, or name another {option('out')}."
            raise CalibrantError(f"{path} holds votes. {mend}")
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
