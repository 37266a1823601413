"""About how many labelled items a rubric's minimums will need, before any are labelled."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from calibrant._acceptance.decision import VERDICT, AcceptanceRule
from calibrant._calibration.decision import round_up
from calibrant._calibration.sampling.plan import MOST_ROUNDS, ROUND_SIZE
from calibrant._rubric.schema import Rubric
from calibrant._scoring.kinds import acceptance_rules
from calibrant._stats.figure import ALPHA
from calibrant._stats.looks import look_tails

ASSUMPTION = "That assumes a judge clearly above each minimum, and ungrouped items spread over the levels."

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
class LabelsNeeded:
    # In one random sample, for each gated criterion and `verdict`. None is for a minimum of 1.
    criteria: Mapping[str, int | None]
    in_rounds: tuple[int, int] | None = None  # with `sample`: for a strong judge, and for a fair one
    assumption: str = ASSUMPTION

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

    def to_dict(self) -> dict[str, Any]:
        return {
            "items": self.items,
            "criteria": dict(self.criteria),
            "assumption": self.assumption,
            "in_rounds": self.in_rounds and {"low": self.in_rounds[0], "high": self.in_rounds[1]},
        }


def labels_needed(rubric: Rubric) -> LabelsNeeded:
    levels = {c.name: len(c.choices.levels) for c in rubric.criteria if c.choices} | {VERDICT: 2}
    gates = {name: (gate, levels.get(name, 5)) for name, gate in acceptance_rules(rubric).items()}
    at_once: dict[str, int | None] = {}
    for name, (gate, count) in gates.items():
        reachable = max(gate.minimums.values()) < 1
        at_once[name] = round_up(_for_gate(gate, count, _FAIR, ALPHA, 1)) if reachable else None
    if not gates or None in at_once.values():
        return LabelsNeeded(at_once)

    tail = look_tails([ROUND_SIZE], MOST_ROUNDS).accept

    def in_rounds(judge: _Judge) -> int:
        most = max(_for_gate(gate, count, judge, tail, len(gates)) for gate, count in gates.values())
        return math.ceil(most / ROUND_SIZE) * ROUND_SIZE

    return LabelsNeeded(at_once, (in_rounds(_STRONG), in_rounds(_FAIR)))


def _for_gate(gate: AcceptanceRule, levels: int, judge: _Judge, tail: float, gates: int) -> float:
    """`gates` must all be met at once, so each needs the more power."""
    z = NormalDist().inv_cdf(1 - tail) + NormalDist().inv_cdf(judge.power ** (1 / gates))
    needed = float(gate.min_items)
    for name, least in gate.minimums.items():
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
