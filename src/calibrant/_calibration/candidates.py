"""Judges side by side on the same labels, and the cheapest that is accepted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from calibrant._answer import ACCEPTANCE, Answer, Finding, step
from calibrant._calibration.advice import caught
from calibrant._calibration.consensus import Match, matches_of, pairs_of, rows_of
from calibrant._calibration.measuring import Observations
from calibrant._calibration.result import Calibration, Candidate
from calibrant._calibration.selection import DrawDesign
from calibrant._commands import Command
from calibrant._rubric.schema import Criterion
from calibrant._stats.agreement import why_uncorrelated
from calibrant._stats.figure import Figure
from calibrant._stats.resampling import Crosstab, kappa, lead, spearman


@dataclass(frozen=True)
class Tested:
    """One judge's calibration, with what it rests on."""

    calibration: Calibration
    asked: Command  # what calibrates this judge alone
    observed: Observations
    cost_per_item: float | None


def compare_judges(tested: Sequence[Tested]) -> Calibration:
    """That of the cheapest judge that is accepted, or else of the strongest that is not rejected."""
    names = _names(tested)
    ranked = sorted(range(len(tested)), key=lambda index: -_strength(tested[index].calibration))
    best = tested[ranked[0]]
    candidates = []
    for name, one in zip(names, tested, strict=True):
        found, cost = one.calibration, one.cost_per_item and 1000 * one.cost_per_item
        behind = {} if one is best else _differences(one, best)
        candidates.append(Candidate(name, found.decision, found.criteria, found.verdict, cost, behind))

    accepted = [index for index in ranked if tested[index].calibration]
    costs = [math.inf if one.cost_per_item is None else one.cost_per_item for one in tested]
    if accepted:
        chosen = min(accepted, key=costs.__getitem__)
        why = "strongest" if costs[chosen] == math.inf else "cheapest"
        headline = f"Use {names[chosen]}, the {why} that is accepted."
    else:
        chosen = min(ranked, key=lambda index: candidates[index].decision == "rejected")
        headline = f"No judge is accepted. The most promising is {names[chosen]}."

    found = tested[chosen].calibration
    findings = [replace(finding, remedy=None) for finding in found.findings]
    for name, one in zip(names, tested, strict=True):
        if (other := one.calibration) is not found and not other:
            message = f"{name} is {other.decision}. {other.answer.obstacles[0].message}"
            findings.append(Finding(f"candidate_{other.decision}", message, "note", name))
    answer = Answer.of(
        findings,
        headline=f"{headline} {caught(found)}",
        words=ACCEPTANCE,
        asked=tested[chosen].asked,
        then=step("No record was written. Calibrate this judge alone, which needs no new call.", "calibrate"),
    )
    recommended = names[chosen] if accepted else None
    return replace(
        found,
        answer=answer,
        candidates=tuple(candidates),
        recommended=recommended,
        strongest=names[ranked[0]],
    )


def _names(tested: Sequence[Tested]) -> list[str]:
    """Judges of one name are told apart by their files, or else by their places."""
    names = [" + ".join(one.calibration.judges) for one in tested]
    distinct = []
    for number, (name, one) in enumerate(zip(names, tested, strict=True), 1):
        if names.count(name) > 1:
            files = one.asked.options.get("scores")
            name += f" ({files[0] if isinstance(files, list) and files[0] != 'SCORES' else number})"
        distinct.append(name)
    return distinct


def _strength(calibration: Calibration) -> float:
    """The mean of the figures that have a minimum, where every judge has the same."""
    parts = [calibration.verdict] if calibration.basis == "verdict" else calibration.criteria.values()
    values = [part.figures[name].value for part in parts for name in part.minimums]
    return sum(-1.0 if value is None else value for value in values) / max(1, len(values))


def _differences(one: Tested, best: Tested) -> dict[str, Figure]:
    differences = {}
    for criterion in one.calibration.rubric.criteria:
        if criterion.judged and one.calibration.criteria[criterion.name].n:
            ours, theirs = _raw_matches(criterion, one.observed), _raw_matches(criterion, best.observed)
            shared = sorted(ours.keys() & theirs.keys())
            sides = [ours[key] for key in shared], [theirs[key] for key in shared]
            differences[criterion.name] = _difference(
                criterion, sides, DrawDesign(one.observed.draw, [criterion])
            )
    return differences


def _raw_matches(criterion: Criterion, observed: Observations) -> dict[tuple[str, int], Match]:
    rows = rows_of(criterion, observed.sample, [item[criterion.name] for item in observed.raw])
    return {(match.row.rated.id, match.row.step or 0): match for match in matches_of(criterion, rows)}


def _difference(criterion: Criterion, sides: Sequence[Sequence[Match]], drawn: DrawDesign) -> Figure:
    crosstabs = []
    for matches in sides:
        pairs = pairs_of(criterion, matches, drawn)
        judged, labelled, grid = pairs.score, pairs.mean, None
        if not pairs.ordered and pairs.level is not None and pairs.median is not None:
            judged, labelled, grid = pairs.level, pairs.median, np.arange(float(len(pairs.levels)))
        if why := why_uncorrelated(judged, labelled):
            return Figure.undefined(why)
        crosstabs.append(Crosstab(judged, labelled, pairs.design, grid=grid))
    return lead(crosstabs[0], crosstabs[1], spearman if criterion.scale.ordered else kappa)
