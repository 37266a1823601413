"""About how many labelled items a rubric's minimums will need, before any are labelled."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist

from pydantic import computed_field, field_serializer
from scipy.special import bdtrc

from calibrant._acceptance.decision import LEAST_TNR, VERDICT, AcceptanceRule, acceptance_rules
from calibrant._calibration.forecast import round_up
from calibrant._calibration.sampling.plan import MOST_ROUNDS, ROUND_SIZE
from calibrant._json import Model
from calibrant._rubric.schema import Rubric
from calibrant._stats.figure import ALPHA
from calibrant._stats.looks import look_tails

ASSUMPTION = "That assumes a judge clearly above each minimum, and ungrouped items spread over the levels."

_CATCHES = 0.8  # of the failures, by the judge that is planned for
_FAILING = 0.1  # of the items
_IMAGINED = 25  # the items that it takes to outweigh the interval's imagined disagreement


@dataclass(frozen=True)
class _Judge:
    """One that is `margin` above each minimum, or `share` of the way from it to 1 if that is less."""

    margin: float
    share: float
    power: float  # the chance of accepting it that is planned for

    def above(self, least: float) -> float:
        return least + min(self.margin, self.share * (1 - least))


_FAIR = _Judge(0.2, 0.5, 0.8)
_STRONG = _Judge(0.35, 0.75, 0.5)


@dataclass(frozen=True)
class LabelsNeeded(Model):
    # In one random sample, for each gated criterion and `verdict`. None is for a minimum of 1.
    criteria: Mapping[str, int | None]
    in_rounds: tuple[int, int] | None = None  # with `sample`: for a strong judge, and for a fair one
    failures: int = 0  # among them, to show that the judge catches failures; 0 under the rubric's own `tnr`
    assumption: str = ASSUMPTION

    @computed_field
    @property
    def items(self) -> int | None:
        """The most that any needs; 0 where nothing is gated; None where no number would do."""
        counts = [count for count in self.criteria.values() if count is not None]
        return max(counts, default=0) if len(counts) == len(self.criteria) else None

    @property
    def round_size(self) -> int:
        """With which the rounds reach the top of the range."""
        most = self.in_rounds[1] if self.in_rounds else 0
        return max(ROUND_SIZE, round_up(most / MOST_ROUNDS))

    @field_serializer("in_rounds")
    def _as_range(self, in_rounds: tuple[int, int] | None) -> dict[str, int] | None:
        return {"low": in_rounds[0], "high": in_rounds[1]} if in_rounds else None


def labels_needed(rubric: Rubric) -> LabelsNeeded:
    rules = acceptance_rules(rubric)
    levels = {name: len(scale.levels) or 5 for name, scale in rubric.scales.items()} | {VERDICT: 2}
    at_once: dict[str, int | None] = {}
    for name, rule in rules.items():
        reachable = max(rule.minimums.values()) < 1
        at_once[name] = round_up(_for_rule(rule, levels[name], _FAIR, ALPHA, 1)) if reachable else None
    if not rules or None in at_once.values():
        return LabelsNeeded(at_once)
    failures = 0
    if VERDICT not in rules or "tnr" not in rules[VERDICT].minimums:
        failures = _failures_needed()
        at_once[VERDICT] = max(at_once.get(VERDICT) or 0, round_up(failures / _FAILING))

    def in_rounds(judge: _Judge) -> int:
        """Rounds seek out failures, so it is the other minimums that set their number."""
        tail = look_tails([ROUND_SIZE], MOST_ROUNDS).accept
        most = max(_for_rule(rule, levels[name], judge, tail, len(rules)) for name, rule in rules.items())
        return math.ceil(most / ROUND_SIZE) * ROUND_SIZE

    assumption = ASSUMPTION
    if failures:
        assumption += f" People must fail {failures} or more of them, so rare failures need more labels."
    return LabelsNeeded(at_once, (in_rounds(_STRONG), in_rounds(_FAIR)), failures, assumption)


def _failures_needed() -> int:
    """The fewest with which a judge that catches `_CATCHES` of them is likely to meet the floor on `tnr`."""
    for failures in itertools.count(1):
        # It meets the floor where a judge that is just at the floor would seldom catch as many.
        enough = [
            caught for caught in range(1, failures + 1) if bdtrc(caught - 1, failures, LEAST_TNR) <= ALPHA
        ]
        if enough and bdtrc(enough[0] - 1, failures, _CATCHES) >= _FAIR.power:
            break
    return failures


def _for_rule(rule: AcceptanceRule, levels: int, judge: _Judge, tail: float, rules: int) -> float:
    """`rules` must all be met at once, so each needs the more power."""
    z = NormalDist().inv_cdf(1 - tail) + NormalDist().inv_cdf(judge.power ** (1 / rules))
    needed = float(rule.min_items)
    for name, least in rule.minimums.items():
        true = judge.above(least)
        # The interval reaches from the figure to the minimum, and its width is about that of their middle.
        variance = _variance(name, (least + 2 * true) / 3, levels)
        needed = max(needed, z**2 * variance / (true - least) ** 2 + _IMAGINED)
    return needed


def _variance(name: str, value: float, levels: int) -> float:
    """The large-sample variance of a statistic, times the number of items."""
    if name in ("exact", "adjacent"):
        return value * (1 - value)
    if name in ("tpr", "tnr"):
        return 2 * value * (1 - value)  # each is measured on half of the items
    if name == "kappa" or levels == 2:  # on two levels, every correlation is close to kappa
        chance = 1 / levels
        agreed = chance + value * (1 - chance)
        return agreed * (1 - agreed) / (1 - chance) ** 2
    return (0.65 if name == "kendall" else 1.0) * (1 - value**2) ** 2
