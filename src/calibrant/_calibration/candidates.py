"""Judges side by side on the same labels, and the cheapest that is accepted."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calibrant._acceptance.decision import Decision
from calibrant._calibration.consensus import Match, matches_of, pairs_of, rows_of
from calibrant._calibration.rated import Rated, reported
from calibrant._calibration.result import Calibration
from calibrant._calibration.scores import ScoreSource
from calibrant._calibration.selection import Draw, DrawDesign
from calibrant._errors import CalibrantError
from calibrant._judge.settings import Judge
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._stats import resampling
from calibrant._stats.agreement import why_uncorrelated
from calibrant._stats.figure import Figure
from calibrant._stats.resampling import lead

MOST_CANDIDATES = 20


@dataclass(frozen=True)
class Tested:
    """One judge's calibration, with what it rests on."""

    calibration: Calibration
    draw: Draw
    sample: Sequence[Rated]
    cost_per_item: float | None


@dataclass(frozen=True)
class Candidate:
    judge: str
    source: str  # the model or the file, as it was given
    calibration: Calibration
    cost_per_1000: float | None  # dollars for a thousand items; None where it is unknown
    # Its raw Spearman minus the strongest candidate's, paired, by criterion. It is kappa for classes.
    differences: Mapping[str, Figure]

    @property
    def decision(self) -> Decision:
        return self.calibration.decision

    def to_dict(self) -> dict[str, Any]:
        whole = self.calibration.to_dict()
        return {
            "judge": self.judge,
            "decision": self.decision,
            "reasons": whole["reasons"],
            "criteria": whole["criteria"],
            "verdict": whole["verdict"],
            "cost_per_1000": self.cost_per_1000,
            "differences": {name: figure.to_dict() for name, figure in self.differences.items()},
        }


@dataclass(frozen=True)
class Candidates:
    """Several judges on the same labels. Their bounds allow for how many there are."""

    candidates: tuple[Candidate, ...]
    strongest: Candidate

    @property
    def choice(self) -> Candidate | None:
        """The cheapest that is accepted, and of equally cheap ones the strongest. Unknown costs come last."""
        accepted = [candidate for candidate in self.candidates if candidate.decision == "accepted"]
        return min(accepted, key=_preference, default=None)

    @property
    def recommended(self) -> str | None:
        return self.choice.judge if self.choice else None

    @property
    def decision(self) -> Decision:
        """`accepted` if any judge is, and `rejected` if all are."""
        if self.choice:
            return "accepted"
        rejected = all(candidate.decision == "rejected" for candidate in self.candidates)
        return "rejected" if rejected else "inconclusive"

    def to_dict(self) -> dict[str, Any]:
        """What `calibrant calibrate --each-judge --json` prints."""
        first = self.candidates[0].calibration
        return {
            "rubric": first.rubric.name,
            "decision": self.decision,
            "recommended": self.recommended,
            "strongest": self.strongest.judge,
            "candidates": [candidate.to_dict() for candidate in self.candidates],
            "labels": first.labels.to_dict(),
            "sampling": first.sampling.to_dict(),
            "model_labelled": first.model_labelled,
        }


def compare_judges(
    test: Callable[[ScoreSource | None, Judge | None, int], Tested],
    scores: Sequence[ScoreSource],
    judges: Sequence[Judge],
) -> Candidates:
    """`test` calibrates one set of scores or one judge, as one of so many."""
    count = len(scores or judges)
    if not 2 <= count <= MOST_CANDIDATES:
        raise CalibrantError(
            f"--each-judge compares 2 to {MOST_CANDIDATES} judges. Repeat --judge or --scores."
        )
    tested = [test(source, None, count) for source in scores] or list(_within_budget(test, judges))
    sources = [str(source) if isinstance(source, str | os.PathLike) else "" for source in scores]
    sources = sources or [str(judge.model) for judge in judges]
    best = max(tested, key=lambda one: _strength(one.calibration))
    candidates = []
    for name, source, one in zip(_names(tested, sources), sources, tested, strict=True):
        cost = one.cost_per_item and 1000 * one.cost_per_item
        differences = {} if one is best else _differences(one, best)
        candidates.append(Candidate(name, source, one.calibration, cost, differences))
    return Candidates(tuple(candidates), candidates[tested.index(best)])


def _within_budget(test: Callable[[None, Judge, int], Tested], judges: Sequence[Judge]) -> Iterator[Tested]:
    """`max_cost` holds for all of them together."""
    spent = 0.0
    for judge in judges:
        if judge.max_cost is not None:
            judge = replace(judge, max_cost=max(0.0, judge.max_cost - spent))
        tested = test(None, judge, len(judges))
        if tested.calibration.usage:
            spent += tested.calibration.usage.cost or 0.0
        yield tested


def _names(tested: Sequence[Tested], sources: Sequence[str]) -> list[str]:
    names = [" + ".join(one.calibration.judges) for one in tested]
    distinct = []
    for number, (name, source) in enumerate(zip(names, sources, strict=True), 1):
        if names.count(name) > 1:
            name += f" ({source if sources.count(source) == 1 else number})"
        distinct.append(name)
    return distinct


def _preference(candidate: Candidate) -> tuple[float, float]:
    cost = math.inf if candidate.cost_per_1000 is None else candidate.cost_per_1000
    return cost, -_strength(candidate.calibration)


def _strength(calibration: Calibration) -> float:
    """The mean of the figures that have a minimum."""
    values = []
    for part in calibration.parts.values():
        for statistic in part.minimums:
            value = part.figures[statistic].value
            values.append(-1.0 if value is None else value)
    return sum(values) / max(1, len(values))


def _differences(one: Tested, best: Tested) -> dict[str, Figure]:
    rubric, differences = one.calibration.rubric, {}
    for criterion in rubric.criteria:
        if criterion.judged and one.calibration.criteria[criterion.name].n:
            ours, theirs = _matches(rubric, criterion, one), _matches(rubric, criterion, best)
            shared = sorted(ours.keys() & theirs.keys())
            sides = [ours[key] for key in shared], [theirs[key] for key in shared]
            differences[criterion.name] = _difference(criterion, sides, DrawDesign(one.draw, [criterion]))
    return differences


def _matches(rubric: Rubric, criterion: Criterion, tested: Tested) -> dict[tuple[str, int], Match]:
    judgments = [reported(rubric, rated)[criterion.name] for rated in tested.sample]
    matches = matches_of(criterion, rows_of(criterion, tested.sample, judgments))
    return {(match.row.rated.id, match.row.step or 0): match for match in matches}


def _difference(criterion: Criterion, sides: Sequence[Sequence[Match]], drawn: DrawDesign) -> Figure:
    crosstabs = []
    for matches in sides:
        pairs = pairs_of(criterion, matches, drawn)
        judged, labelled, grid = pairs.score, pairs.mean, None
        if not pairs.ordered and pairs.level is not None and pairs.median is not None:
            judged, labelled, grid = pairs.level, pairs.median, np.arange(float(len(pairs.levels)))
        if why := why_uncorrelated(judged, labelled):
            return Figure.undefined(why)
        crosstabs.append(resampling.Crosstab(judged, labelled, pairs.design, grid=grid))
    return lead(crosstabs[0], crosstabs[1], resampling.kappa if criterion.classes else resampling.spearman)
