"""`rank`: the order of several systems, how far it is known, and which labels would settle the rest."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Unpack

import numpy as np
from pydantic import computed_field

from calibrant._acceptance.decision import MOST_UNSCORED
from calibrant._answer import Answer, Finding, Step, collecting, step
from calibrant._calibration.estimate import unused_path
from calibrant._calibration.rated import check_files_differ
from calibrant._calibration.scores import each_source
from calibrant._commands import option
from calibrant._data.reading import Reading, ReadingOptions
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, excerpt, listed
from calibrant._json import Answered, Hidden, Model
from calibrant._pairwise import Pairwise
from calibrant._release.rank_sources import Battles, Outputs, Sample
from calibrant._results.file import is_results_file
from calibrant._results.run import Run, RunSource, as_run, command_of, heading_of
from calibrant._results.table import spoken
from calibrant._stats.design import Floats, Mask
from calibrant._stats.figure import TAIL, Figure
from calibrant._stats.ranking import FEWEST_LABELS, Estimates

if TYPE_CHECKING:
    import pandas as pd

RankSource: TypeAlias = Run | Pairwise | Source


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
    judges: Hidden[list[str]]  # models, or a table's columns of votes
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
    ranker = Ranker(results, by, criterion, labels, Reading(**options))
    return ranker.ranking(ranker.sample())


class Ranker:
    """It reads what the judge said once, and then ranks with any labels."""

    def __init__(self, results: Any, by: str | None, criterion: Any, labels: Any, reading: Reading) -> None:
        sources: list[Any] = list(results.values()) if isinstance(results, Mapping) else each_source(results)
        criteria = [criterion] if isinstance(criterion, str) else list(criterion or ())
        # One table of battles may hold people's votes in a column beside the judge's.
        if not criteria or (reading.map or {}).get("winner", "winner") in criteria:
            check_files_differ(labels, sources)
        self.rows: Outputs | Battles
        self._rubric: object = ()  # battles have none
        if is_battles(sources[0] if sources else None):
            if by:
                raise CalibrantError(f"{option('by')} is for results files. Score the items first.")
            self.rows = Battles(sources, criteria, reading)
        else:
            runs = [as_run(source) for source in sources]
            names = list(results) if isinstance(results, Mapping) else _names(runs)
            self.rows = Outputs(dict(zip(names, runs, strict=True)), by, criteria, reading)
            self._rubric = command_of(runs[0]).options["rubric"]
            sources = [heading_of(run).file for run in runs]
        self._files = [one if isinstance(one, str | os.PathLike) else "RESULTS" for one in sources]
        self._labels, self._settings = labels, {"by": by, "criterion": criteria, **reading.options}
        self.then = step("Rank on the labels.", "rank", results=self._files, **self._settings, labels=labels)

    def sample(self) -> Sample | None:
        return None if self._labels is None else self.rows.sample(self._labels)

    def ranking(self, sample: Sample | None) -> Ranking:
        rows, observed = self.rows, self.rows.observed
        doubt = self._doubt(sample) if sample else None
        used = None if doubt else sample
        judged = observed.by_judge()
        found = self._by_labels(used) if used else judged
        ahead = found.ahead(used.tail if used else TAIL)
        order = np.lexsort((-found.scores.round(9), ~found.known)).tolist()
        scores, judge_only = self._scores(found), self._scores(judged)
        labelled = ~np.isnan((used or Sample({})).at(rows.keys))
        counts = np.array([observed.counts(), observed.counts(observed.errors), observed.counts(labelled)])
        systems = []
        for own in order:
            ranks = Ranks(1 + int(ahead[:, own].sum()), len(order) - int(ahead[own].sum()))
            name, sizes = rows.systems[own], counts[:, own].tolist()
            systems.append(System(name, scores[own], ranks, judge_only[own], *sizes))
        findings = [*([doubt] if doubt else []), *self._findings(systems, used), *rows.notes]
        headline, then = self._headline(systems, used), self._next(systems, used)
        return Ranking(
            basis="labels" if used else "judge",
            figure=rows.figure,
            ends=rows.ends,
            systems=tuple(systems),
            pairs=tuple(self._pairs(found, order)),
            model_labelled=bool(used and used.model_labelled),
            title=rows.title,
            judges=rows.judges if rows.judged else [],
            answer=Answer.of(findings, headline=headline, then=then),
        )

    def rates(self, sample: Sample | None) -> dict[str, float] | None:
        """For each row, how often to draw it next. None once every rank is settled.

        A rate depends only on the row's systems, so each system's labels stay a simple random sample.
        """
        observed, rivals = self.rows.observed, np.ones(len(self.rows.systems))
        if sample and sample.planned and not self._doubt(sample):
            ahead = self._by_labels(sample).ahead(sample.tail)
            rivals = len(ahead) - 1 - (ahead | ahead.T).sum(axis=1)  # those that it is not told from
        if not rivals.any():
            return None
        # A system's share is spread evenly over its rows, however many it has.
        shares = np.sqrt(np.maximum(rivals, 0.25)) / observed.counts()
        shares *= 1 + 1e-6 * np.arange(len(shares))  # rows of one rate are drawn as a stratum
        rates = np.abs(observed.model.design) @ shares
        return dict(zip(self.rows.keys, (rates / rates.min()).tolist(), strict=True))

    def _by_labels(self, sample: Sample) -> Estimates:
        weights = np.array([sample.weights.get(key, 1.0) for key in self.rows.keys])
        return self.rows.observed.by_labels(sample.at(self.rows.keys), weights)

    def _doubt(self, sample: Sample) -> Finding | None:
        """A hold, where these labels cannot correct the judge."""
        if sample.doubt:  # a plan's round is finished in the same file
            return replace(sample.doubt, remedy=self._draw_labels(self._labels if sample.planned else None))
        labelled, anew = ~np.isnan(sample.at(self.rows.keys)), self._draw_labels(None)
        if sample.unsettled or not labelled.any():
            settled = f"{spoken(self.rows.figure)} for only {counted(int(labelled.sum()), self.rows.noun)}"
            message = f"Too many labels are blank or partial: they settle {settled}."
            mend = Step(f"Label every criterion that counts, or rank on one with {option('criterion')}.")
            return Finding("labels_unsettled", message, "hold", remedy=mend if sample.values else anew)
        if not (sample.planned or sample.weights or self.rows.observed.looks_random(labelled)):
            message = "The labels do not look like a random sample, so they cannot correct the judge."
            return Finding("labels_not_random", message, "hold", remedy=anew)
        return None

    # From shares of the range to figures on the scale

    def _scores(self, found: Estimates) -> list[Figure]:
        contrasts = np.eye(len(found.known))
        if self.rows.ends is None:  # a strength is a lead over the average system
            contrasts -= found.known / max(1, found.known.sum())
        return self._figures(found, contrasts, found.known, of_pairs=False)

    def _pairs(self, found: Estimates, order: Sequence[int]) -> list[Lead]:
        a, b = np.array(list(combinations(order, 2))).T
        each, names = np.eye(len(order)), self.rows.systems
        figures = self._figures(found, each[a] - each[b], found.known[a] & found.known[b], of_pairs=True)
        return [
            Lead(names[first], names[second], own, apart=(own.low or 0) * (own.high or 0) > 0)
            for first, second, own in zip(a, b, figures, strict=True)
        ]

    def _figures(self, found: Estimates, contrasts: Floats, known: Mask, *, of_pairs: bool) -> list[Figure]:
        columns = np.array([contrasts @ found.scores, *found.interval(contrasts)])
        unknown = Figure.undefined("too little is known of the system")
        if self.rows.ends is not None:
            worst, best = self.rows.ends
            start, least = (0.0, -1.0) if of_pairs else (worst, 0.0)
            columns = start + (best - worst) * np.clip(columns, least, 1)
            low, high = sorted(start + (best - worst) * share for share in (least, 1))
            unknown = replace(unknown, low=low, high=high)
        figures = (Figure(value, *sorted(ends)) for value, *ends in columns.round(12).T.tolist())
        return [figure if is_known else unknown for figure, is_known in zip(figures, known, strict=True)]

    # The answer. `used` has the labels that corrected the judge, if any did.

    def _headline(self, systems: Sequence[System], used: Sample | None) -> str:
        basis = "By the judge alone" if self.rows.judged else "By the metrics"
        if used:
            basis = "By the labelling model" if used.model_labelled else "By people's labels"
        best = [excerpt(one.name, 40) for one in systems if one.rank.low == 1]
        if len(best) == 1:
            return f"{basis}, {best[0]} is the best of {len(systems)} systems."
        return f"{basis}, {len(best)} of {len(systems)} systems are tied for best: {listed(best, 8)}."

    def _findings(self, systems: Sequence[System], used: Sample | None) -> Iterator[Finding]:
        noun = self.rows.noun
        if failing := [one.name for one in systems if one.errors]:
            many = any(one.errors > MOST_UNSCORED * one.items for one in systems)
            message = f"Some {noun}s of {listed(failing, 5)} are in error, and count at their worst and best."
            mend = Step("Mend what caused the errors, and judge again. Only what failed is paid for again.")
            yield Finding("errors", message, "hold" if many else "note", None, {"systems": failing}, mend)
        if unknown := [one.name for one in systems if one.score.value is None]:
            lack = f"{FEWEST_LABELS} labels" if used else f"judged {noun}s"
            message = f"For want of {lack} in two groups or more, {listed(unknown, 5)} could have any rank."
            code = "too_few_labels" if used else "too_few_items"
            mend = self._add_labels(unknown, used) if used else Step(f"Judge more {noun}s.")
            yield Finding(code, message, "hold", None, {"systems": unknown}, mend)
        if used and used.model_labelled:
            message = f"The {noun}s are model-labelled, so this is not the order that people would give."
            yield Finding("model_labelled", message, "warning")
        if self.rows.judged and not used:
            message = "This order is the judge's. It may favour one system's style where people would not."
            yield Finding("judges_order", message)

    def _next(self, systems: Sequence[System], used: Sample | None) -> Step | None:
        if not used:
            return self._draw_labels(None) if self.rows.judged else None
        names = [one.name for one in systems if one.rank.low < one.rank.high and one.labelled < one.items]
        return self._add_labels(names, used) if names else None

    def _add_labels(self, systems: Sequence[str], used: Sample) -> Step:
        if used.planned or used.weights:  # a plan for another purpose takes no labels of this one
            return self._draw_labels(self._labels if used.planned else None)
        return Step(f"Add labels for more {self.rows.noun}s of {listed(systems, 5)}, chosen at random.")

    def _draw_labels(self, labels: Source | None) -> Step:
        """With no `labels`, into a file that is not there yet."""
        files = {"scores": self._files, "labels": unused_path("rank-labels") if labels is None else labels}
        text = "Label a sample, which goes mostly to the systems whose order is open."
        return step(text, "sample", rubric=self._rubric, **files, for_="rank", **self._settings)


def _names(runs: Sequence[Run]) -> list[str]:
    """The stems of their files, or as much more as tells them apart."""
    files = [heading_of(run).file or Path(f"run {number}") for number, run in enumerate(runs, 1)]
    for names in ([file.stem for file in files], [str(file) for file in files]):
        if len(set(names)) == len(names):
            return names
    raise CalibrantError("The same results file is given twice. Give each system's once.")


def is_battles(source: object) -> bool:
    return not (isinstance(source, Run) or is_results_file(source))
