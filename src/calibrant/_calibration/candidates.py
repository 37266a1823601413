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
from calibrant._results.run import Run, heading_of
from calibrant._rubric.schema import Criterion
from calibrant._stats.agreement import lead_of
from calibrant._stats.figure import Figure


@dataclass(frozen=True)
class Tested:
    """One judge's calibration, with what it rests on."""

    calibration: Calibration
    asked: Command  # what calibrates this judge alone
    observed: Observations
    run: Run | None  # None for a table of scores

    @property
    def cost(self) -> float | None:
        """In dollars, of a thousand items with an empty cache."""
        if self.run is None or (heading := heading_of(self.run)).signature.user:
            return None  # a simulated user's calls are in the usage too
        return heading.usage.full_cost and 1000 * heading.usage.full_cost / (len(self.run) + heading.missing)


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

    names = [" + ".join(one.calibration.judges) for one in tested]
    names = [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names, 1)]
    by_name = dict(zip(names, tested, strict=True))
    ranked = sorted(names, key=lambda name: -_strength(by_name[name].calibration))
    costs = {name: math.inf if one.cost is None else one.cost for name, one in by_name.items()}
    if accepted := [name for name in ranked if by_name[name].calibration]:
        chosen = min(accepted, key=costs.__getitem__)
        why = "strongest" if costs[chosen] == math.inf else "cheapest"
        headline = f"Use {chosen}, the {why} that is accepted."
    else:
        chosen = min(ranked, key=lambda name: by_name[name].calibration.decision == "rejected")
        headline = f"No judge is accepted. The most promising is {chosen}."

    found, asked, best = by_name[chosen].calibration, by_name[chosen].asked, by_name[ranked[0]]
    candidates, findings = [], [replace(finding, remedy=None) for finding in found.findings]
    for name, one in by_name.items():
        own, behind = one.calibration, {} if one is best else _differences(one.observed, best.observed)
        candidates.append(Candidate(name, own.decision, own.criteria, own.verdict, one.cost, behind))
        if not own and name != chosen:
            message = f"{name} is {own.decision}. {own.answer.obstacles[0].message}"
            findings.append(Finding(f"candidate_{own.decision}", message, "note", name))
    then = step("No record was written. Calibrate this judge alone, which needs no new call.", "calibrate")
    headline += f" {caught(found)}"
    answer = Answer.of(findings, headline=headline, words=ACCEPTANCE, asked=asked, then=then)
    found = replace(found, answer=answer, candidates=tuple(candidates))
    return replace(found, recommended=chosen if accepted else None, strongest=ranked[0])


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
