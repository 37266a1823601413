"""Judges side by side on the same labels, and the cheapest that is accepted."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from calibrant._answer import ACCEPTANCE, Answer, Finding, Warnings, collecting, step
from calibrant._calibration.advice import caught
from calibrant._calibration.consensus import Match, matches_of, pairs_of, rows_of
from calibrant._calibration.measuring import Observations
from calibrant._calibration.result import Calibration, Candidate
from calibrant._calibration.scores import ScoreSource
from calibrant._calibration.selection import DrawDesign
from calibrant._commands import Command
from calibrant._judge.settings import Judge
from calibrant._rubric.schema import Criterion
from calibrant._stats.agreement import lead_of
from calibrant._stats.figure import Figure


@dataclass(frozen=True)
class Tested:
    """One judge's calibration, with what it rests on."""

    calibration: Calibration
    asked: Command  # what calibrates this judge alone
    observed: Observations
    cost_per_item: float | None


Test = Callable[[Sequence[ScoreSource], Sequence[Judge]], Tested]


def compare_judges(test: Test, tables: Sequence[ScoreSource], judges: Sequence[Judge]) -> Calibration:
    """That of the cheapest judge that is accepted, or else of the strongest that is not rejected."""
    tested: list[Tested] = []
    spent = 0.0  # `max_cost` holds for all of them together
    for table, judge in zip_longest(tables, judges):
        if judge and judge.max_cost is not None:
            judge = replace(judge, max_cost=max(0.0, judge.max_cost - spent))
        with collecting(Warnings(quiet=True)):  # each keeps its warnings to itself
            tested.append(test([], [judge]) if judges else test([table], []))
        usage = tested[-1].calibration.usage
        spent += usage.cost if usage and usage.cost else 0.0

    names = _names(tested)
    ranked = sorted(range(len(tested)), key=lambda index: -_strength(tested[index].calibration))
    best = tested[ranked[0]]
    candidates = []
    for name, one in zip(names, tested, strict=True):
        found, cost = one.calibration, one.cost_per_item and 1000 * one.cost_per_item
        behind = {} if one is best else _differences(one.observed, best.observed)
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
    then = step("No record was written. Calibrate this judge alone, which needs no new call.", "calibrate")
    headline += f" {caught(found)}"
    return replace(
        found,
        answer=Answer.of(
            findings, headline=headline, words=ACCEPTANCE, asked=tested[chosen].asked, then=then
        ),
        candidates=tuple(candidates),
        recommended=names[chosen] if accepted else None,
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


def _differences(one: Observations, best: Observations) -> dict[str, Figure]:
    differences = {}
    for criterion in one.rubric.criteria:
        ours, theirs = _raw_matches(criterion, one), _raw_matches(criterion, best)
        if criterion.judged and ours:
            shared, drawn = sorted(ours.keys() & theirs.keys()), DrawDesign(one.draw, [criterion])
            sides = [pairs_of(criterion, [side[key] for key in shared], drawn) for side in (ours, theirs)]
            differences[criterion.name] = lead_of(*sides)
    return differences


def _raw_matches(criterion: Criterion, observed: Observations) -> dict[tuple[str, int], Match]:
    rows = rows_of(criterion, observed.sample, [item[criterion.name] for item in observed.raw])
    return {(match.row.rated.id, match.row.step or 0): match for match in matches_of(criterion, rows)}
