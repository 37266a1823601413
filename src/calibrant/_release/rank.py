"""`rank`: the order of several systems, how far it is known, and which labels would settle the rest."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, count
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Unpack

import numpy as np
from pydantic import computed_field

from calibrant._acceptance.decision import MOST_UNSCORED
from calibrant._answer import Answer, Finding, Step, collecting, step
from calibrant._calibration.rated import check_files_differ
from calibrant._calibration.sampling.blind import Contest, with_round
from calibrant._calibration.sampling.plan import load_plan, plan_path, pool_hash, save_plan
from calibrant._calibration.sampling.sheet import Round, round_notes, sheet_path
from calibrant._calibration.scores import each_source
from calibrant._commands import Command, option
from calibrant._data.labels.reading import read_winners, spell_ids
from calibrant._data.reading import Reading, ReadingOptions
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, excerpt, listed
from calibrant._files import same_file
from calibrant._json import Answered, Hidden, Model
from calibrant._pairwise import Pairwise
from calibrant._release.rank_sources import Battles, Outputs, Sample
from calibrant._results.file import is_results_file
from calibrant._results.run import Run, RunSource, as_run, command_of, heading_of
from calibrant._results.table import PASS_RATE, spoken
from calibrant._stats.design import Floats
from calibrant._stats.figure import TAIL, Figure
from calibrant._stats.ranking import FEWEST_LABELS, Labelled, Standings

if TYPE_CHECKING:
    import pandas as pd

RankSource: TypeAlias = Run | Pairwise | Source

_LABELS_A_SYSTEM = 10  # in a round
_SETTLED = 0.25  # the open pairs that a system with none is taken to have, so that any row may be drawn


@dataclass(frozen=True)
class Ranks(Model):
    low: int  # the best place that the system may have, from 1
    high: int

    def __str__(self) -> str:
        return str(self.low) if self.low == self.high else f"{self.low}–{self.high}"


@dataclass(frozen=True)
class System(Model):
    name: str
    score: Figure
    rank: Ranks
    judge_only: Figure
    items: int  # its outputs or battles
    errors: int
    labelled: int


@dataclass(frozen=True)
class Lead(Model):
    """Of `a`, which is listed first, over `b`."""

    a: str
    b: str
    difference: Figure
    apart: bool  # whether the interval leaves out zero


@dataclass(frozen=True, repr=False)
class Ranking(Answered):
    """What `rank` found, with the best system first. It is true unless the order is in doubt."""

    basis: Literal["judge", "labels"]
    figure: str  # `overall`, `pass_rate`, `criteria.NAME`, or for battles `strength`
    ends: tuple[float, float] | None  # the worst score and the best; a strength has none
    systems: tuple[System, ...]
    pairs: tuple[Lead, ...]
    model_labelled: bool
    title: Hidden[str]
    answer: Hidden[Answer]

    @computed_field
    @property
    def best(self) -> list[str]:
        """Those that no other system is shown to beat."""
        return [system.name for system in self.systems if system.rank.low == 1]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each system, with columns such as `score.value` and `rank.low`."""
        import pandas as pd

        return pd.json_normalize([system.to_dict() for system in self.systems])

    def __repr__(self) -> str:
        return f"<Ranking: {self.answer.headline}>"


@collecting()
def rank(
    results: RankSource | Sequence[RankSource] | Mapping[str, RunSource],
    *,
    by: str | None = None,
    criterion: str | Sequence[str] | None = None,
    labels: Source | None = None,
    **options: Unpack[ReadingOptions],
) -> Ranking:
    """Order several systems, and say how far the order is known. No judge is called.

    Args:
        results: A run or results file for each system, in a list or by name. Or battles: what `pairwise`
            gave, or tables with `id`, `model_a`, `model_b` and `winner`.
        by: The column that names each item's system, where a run holds several.
        criterion: What to rank on, if not the overall score: a criterion, or `pass_rate`. In a table of
            battles, the column of the judge's votes, or those of several judges.
        labels: People's labels of a random or a planned sample, which correct the judge's bias on each
            system. Those of battles have `id` and `winner`.
        options: How the files are read: `map`, `sheet`, `format` and `unwrap`.
    """
    ranker = _Ranker(results, by, criterion, labels, Reading(**options))
    return ranker.ranking(ranker.sample())


class _Ranker:
    def __init__(
        self, results: Any, by: str | None, criterion: Any, labels: Source | None, reading: Reading
    ) -> None:
        sources: list[Any] = list(results.values()) if isinstance(results, Mapping) else each_source(results)
        criteria = [criterion] if isinstance(criterion, str) else list(criterion or ())
        # One table of battles may hold people's votes in a column beside the judge's.
        if not criteria or (reading.map or {}).get("winner", "winner") in criteria:
            check_files_differ(labels, sources)
        self._labels, self.label_reading, self._by, self._criteria = labels, reading, by, criteria
        self.field: Outputs | Battles
        self._rubric: object = ()  # battles have none
        if is_battles(sources[0] if sources else None):
            if by:
                raise CalibrantError(f"{option('by')} is for results files. Score the items first.")
            self.field = Battles(sources, criteria, reading)
            if not criteria:  # then the map names the judge's column, which must not be read as people's
                kept = {name: column for name, column in (reading.map or {}).items() if name != "winner"}
                self.label_reading = replace(reading, map=kept)
        elif len(criteria) > 1:
            raise CalibrantError(f"Runs are ranked on one {option('criterion')} at a time.")
        else:
            runs = [as_run(source) for source in sources]
            names = list(results) if isinstance(results, Mapping) else _names(runs)
            self._runs = dict(zip(names, runs, strict=True))
            self.field = Outputs(self._runs, by, criteria[0] if criteria else None)
            self._rubric = command_of(runs[0]).options["rubric"]
            sources = [heading_of(run).file for run in runs]
        files = [one if isinstance(one, str | os.PathLike) else "RESULTS" for one in sources]
        self._settings = {"by": by, "criterion": criteria, **reading.options}
        self.asked = Command("rank", {"results": files, **self._settings, "labels": labels})

    def sample(self) -> Sample | None:
        if self._labels is None:
            return None
        sample = self.field.sample(self._labels, self.label_reading)
        if isinstance(self.field, Outputs) and not self._criteria and _unsettled(sample):
            by_verdict = Outputs(self._runs, self._by, PASS_RATE)  # the labels may be only verdicts
            if not _unsettled(verdicts := by_verdict.sample(self._labels, self.label_reading)):
                self.field = by_verdict
                return verdicts
        return sample

    def ranking(self, sample: Sample | None) -> Ranking:
        field, evidence = self.field, self.field.evidence
        labelled, doubt = self._labelled(sample) if sample else (None, None)
        judged = evidence.by_judge()
        found = evidence.by_labels(labelled) if labelled else judged
        ahead = found.ahead(sample.tail if sample else TAIL)
        order = np.lexsort((-found.scores.round(9), ~found.known)).tolist()
        scores, judge_only = self._scores(found), self._scores(judged)
        items, errors = evidence.counts(evidence.unit >= 0), evidence.counts(evidence.errors)
        counts = evidence.counts(labelled.rows) if labelled else 0 * items
        systems = []
        for own in order:
            ranks = Ranks(1 + int(ahead[:, own].sum()), len(order) - int(ahead[own].sum()))
            sizes = (int(column[own]) for column in (items, errors, counts))
            systems.append(System(field.systems[own], scores[own], ranks, judge_only[own], *sizes))
        ranking = Ranking(
            basis="labels" if labelled else "judge",
            figure=field.figure,
            ends=field.ends,
            systems=tuple(systems),
            pairs=tuple(self._leads(found, order)),
            model_labelled=bool(labelled and sample and sample.model_labelled),
            title=field.title,
            answer=Answer(),
        )
        findings = [*([doubt] if doubt else []), *self._findings(ranking, sample), *field.notes]
        answer = Answer.of(findings, headline=self._headline(ranking), then=self._next(ranking, sample))
        return replace(ranking, answer=answer)

    def _labelled(self, sample: Sample) -> tuple[Labelled | None, Finding | None]:
        """Those that can correct the judge, or else a hold that says why none can."""
        keys, evidence = self.field.keys, self.field.evidence
        rows = np.flatnonzero([not isnan(sample.values.get(key, np.nan)) for key in keys])
        anew = self._sampling(None)
        if sample.doubt:
            return None, replace(sample.doubt, remedy=sample.doubt.remedy or anew)
        if _unsettled(sample) or not len(rows):
            message = (
                f"Too many labels are blank or partial: they settle {spoken(self.field.figure)} for only "
                f"{counted(len(rows), self.field.noun)}."
            )
            mend = Step(f"Label every criterion that counts, or rank on one with {option('criterion')}.")
            return None, Finding("labels_unsettled", message, "hold", remedy=mend if sample.values else anew)
        if sample.weights is None and not evidence.looks_random(rows):
            message = "The labels do not look like a random sample, so they cannot correct the judge."
            return None, Finding("labels_not_random", message, "hold", remedy=anew)
        values = np.array([sample.values[keys[row]] for row in rows])
        weights = np.array([sample.weights[keys[row]] if sample.weights else 1.0 for row in rows])
        return Labelled(rows, values, weights * len(keys) / weights.sum()), None

    # From shares of the range to figures on the scale

    def _scores(self, found: Standings) -> list[Figure]:
        contrasts = np.eye(len(found.known))
        if self.field.ends is None:  # a strength is a lead over the average system
            contrasts -= found.known / max(1, found.known.sum())
        return self._figures(found, contrasts, found.known, lowest=0.0)

    def _leads(self, found: Standings, order: Sequence[int]) -> Iterator[Lead]:
        a, b = np.array(list(combinations(order, 2))).T
        each, names = np.eye(len(order)), self.field.systems
        figures = self._figures(found, each[a] - each[b], found.known[a] & found.known[b], lowest=-1.0)
        for first, second, own in zip(a, b, figures, strict=True):
            apart = own.low is not None and own.high is not None and own.low * own.high > 0
            yield Lead(names[first], names[second], own, apart)

    def _figures(self, found: Standings, contrasts: Floats, known: Any, lowest: float) -> list[Figure]:
        """`lowest` is -1 for a difference, and 0 for a score."""
        columns = np.array([contrasts @ found.scores, *found.interval(contrasts)])
        unknown = Figure.undefined("too little is known of the system")
        if self.field.ends is not None:
            worst, best = self.field.ends
            start = 0.0 if lowest else worst
            columns = start + (best - worst) * np.clip(columns, lowest, 1)
            low, high = sorted((start + (best - worst) * lowest, start + best - worst))
            unknown = replace(unknown, low=low, high=high)
        figures = (Figure(value, *sorted(ends)) for value, *ends in columns.round(12).T.tolist())
        return [figure if is_known else unknown for figure, is_known in zip(figures, known, strict=True)]

    # The answer

    def _headline(self, ranking: Ranking) -> str:
        basis = "By the judge alone" if self.field.judged else "By the metrics"
        if ranking.basis == "labels":
            basis = "By the labelling model" if ranking.model_labelled else "By people's labels"
        best, among = [excerpt(name, 40) for name in ranking.best], len(ranking.systems)
        if len(best) == 1:
            return f"{basis}, {best[0]} is the best of {among} systems."
        if len(best) == among:
            return f"{basis}, any of the {among} systems could be the best."
        return f"{basis}, {len(best)} of {among} systems are tied for best: {listed(best, 8)}."

    def _findings(self, ranking: Ranking, sample: Sample | None) -> Iterator[Finding]:
        noun, by_labels = self.field.noun, ranking.basis == "labels"
        if failing := [one.name for one in ranking.systems if one.errors]:
            many = any(one.errors > MOST_UNSCORED * one.items for one in ranking.systems)
            message = (
                f"Some {noun}s of {listed(failing, 5)} could not be judged. The intervals and the ranks "
                "take each of them at its worst and at its best."
            )
            mend = Step("Mend what caused the errors, and judge again. Only what failed is paid for again.")
            yield Finding("errors", message, "hold" if many else "note", None, {"systems": failing}, mend)
        if unknown := [one.name for one in ranking.systems if one.score.value is None]:
            code, lack, mend = "too_few_items", f"judged {noun}s in two groups", Step(f"Judge more {noun}s.")
            if by_labels:
                code, lack, mend = "too_few_labels", f"{FEWEST_LABELS} labels", self._more(unknown, sample)
            message = f"For want of {lack} or more, {listed(unknown, 5)} could have any rank."
            yield Finding(code, message, "hold", None, {"systems": unknown}, mend)
        if ranking.model_labelled:
            message = "The items are model-labelled, so this is not the order that people would give."
            yield Finding("model_labelled", message, "warning")
        if not by_labels and self.field.judged:
            message = (
                "This order is the judge's. A judge can favour one system's way of writing, which no "
                "interval here allows for, so people may order them otherwise."
            )
            yield Finding("judges_order", message)
        sign = -1 if ranking.ends and ranking.ends[0] > ranking.ends[1] else 1
        judged = {one.name: sign * (one.judge_only.value or 0.0) for one in ranking.systems}
        if wrong := [one for one in ranking.pairs if one.apart and judged[one.a] < judged[one.b]]:
            pairs = listed((f"{excerpt(one.a, 40)} ahead of {excerpt(one.b, 40)}" for one in wrong), 3)
            values = {"pairs": [[one.a, one.b] for one in wrong]}
            yield Finding("judge_overturned", f"Against the judge, the labels put {pairs}.", values=values)

    def _next(self, ranking: Ranking, sample: Sample | None) -> Step | None:
        if ranking.basis == "judge":
            return self._sampling(None) if self.field.judged else None
        unsettled = [one for one in ranking.systems if one.rank.low < one.rank.high]
        names = [one.name for one in unsettled if one.labelled < one.items]
        return self._more(names, sample) if names else None

    def _more(self, systems: Sequence[str], sample: Sample | None) -> Step:
        if sample and sample.weights:
            return self._sampling(self._labels)
        # A plan would begin anew, with no use for the labels so far.
        return Step(f"Add labels for more {self.field.noun}s of {listed(systems, 5)}, chosen at random.")

    def _sampling(self, labels: Source | None) -> Step:
        """With no `labels`, into a file that is not there yet."""
        if labels is None:
            names = (Path(f"rank-labels{f'-{number}' if number > 1 else ''}.csv") for number in count(1))
            labels = next(name for name in names if not list(Path().glob(f"{name.stem}.*")))
        files = {"rubric": self._rubric, "scores": self.asked.options["results"], "labels": labels}
        text = "Label a sample, which goes mostly to the systems whose order is open."
        return step(text, "sample", **files, for_="rank", **self._settings).after(None)

    # Where labels are worth most

    def rates(self, sample: Sample | None) -> dict[str, float] | None:
        """For each row, how often to draw it next. None once every rank is settled."""
        labelled, _ = self._labelled(sample) if sample and sample.weights else (None, None)
        evidence, rivals = self.field.evidence, np.ones(len(self.field.systems))
        if sample and labelled:
            ahead = evidence.by_labels(labelled).ahead(sample.tail)
            rivals = len(ahead) - 1 - (ahead | ahead.T).sum(axis=1)
        if not rivals.any():
            return None
        # A system's share is spread evenly over its rows, however many it has.
        shares = np.sqrt(np.maximum(rivals, _SETTLED)) / evidence.counts(evidence.unit >= 0)
        shares *= 1 + 1e-6 * np.arange(len(shares))  # rows of one rate are drawn as a stratum
        rates = np.abs(evidence.model.sides) @ shares
        return dict(zip(self.field.keys, (rates / rates.min()).tolist(), strict=True))

    @property
    def then(self) -> Step:
        return Step("Once the round is labelled, see the order.", str(self.asked))


def _unsettled(sample: Sample) -> bool:
    return sum(map(isnan, sample.values.values())) > MOST_UNSCORED * len(sample.values)


def _names(runs: Sequence[Run]) -> list[str]:
    """The stems of their files, or as much more as tells them apart."""
    files = [heading_of(run).file or Path(f"run {number}") for number, run in enumerate(runs, 1)]
    for names in ([file.stem for file in files], [str(file) for file in files]):
        if len(set(names)) == len(names):
            return names
    raise CalibrantError("The same results file is given twice. Give each system's once.")


def is_battles(source: object) -> bool:
    return not (isinstance(source, Run) or is_results_file(source))


def rank_contest(scores: Any, labels: Path, reading: Reading, settings: Mapping[str, Any]) -> Contest:
    """For `sample` and the labelling page. `settings` are `by` and `criterion`."""
    columns = settings.get("by") or [None]
    by, *more = [columns] if isinstance(columns, str) else columns
    if more or is_battles(scores[0]):
        raise CalibrantError(f"Give results files, with at most one {option('by')}. `sample` takes battles.")
    ranker = _Ranker(scores, by, settings.get("criterion"), labels, reading)
    field = ranker.field
    assert isinstance(field, Outputs)
    blind = field.blind(labels, reading)
    size = _LABELS_A_SYSTEM * len(field.systems)
    return Contest(blind, lambda: ranker.rates(field.blind_sample(blind)), ranker.then, size=size)


def sample_battles(
    scores: Any, labels: Path, criterion: Any, n: int | None, seed: int | None, out: Any, reading: Reading
) -> Round:
    """`sample` for battles. The sheet has their texts, and names no system and no judge's vote."""
    ranker, path = _Ranker(scores, None, criterion, labels, reading), plan_path(labels)
    field, plan = ranker.field, load_plan(path) if path.exists() else None
    assert isinstance(field, Battles)
    begun = labels.exists() and labels.stat().st_size > 0
    voted = spell_ids(field.keys, read_winners(labels, ranker.label_reading) if begun else ())
    if voted and plan is None:
        raise CalibrantError(f"{labels} holds votes that no plan drew. Name a new labels file for this one.")
    is_new = plan is None or all(one.id in voted for one in plan.drawn)
    if is_new:
        rates = ranker.rates(ranker.sample() if plan else None)
        if plan and not (rates and len(plan.rounds) < plan.looks and len(plan.drawn) < plan.pool_size):
            answer = Answer.of(
                headline="Nothing more to label.", then=Step("See the order.", str(ranker.asked))
            )
            return Round((), len(plan.rounds), plan.looks, False, "rank", plan.pool_size, path, None, answer)
        size, sets = n or _LABELS_A_SYSTEM * len(field.systems), dict.fromkeys(field.keys, ())
        plan = with_round(plan, "rank", pool_hash(field.keys), sets, rates or {}, size, seed)
    assert plan is not None
    ids, number = tuple(one.id for one in plan.drawn if one.id not in voted), len(plan.rounds)
    if sheet := sheet_path(out, labels, number):
        field.write_sheet(sheet, ids, append=begun and same_file(sheet, labels))
    save_plan(path, plan)
    headline = f"Round {number} of at most {plan.looks}: {counted(len(ids), 'battle')} to label."
    answer = Answer.of(round_notes(sheet, labels, path), headline=headline, then=ranker.then)
    return Round(ids, number, plan.looks, is_new, "rank", plan.pool_size, path, sheet, answer)
