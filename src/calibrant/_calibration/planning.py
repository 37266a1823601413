"""About how many labelled items a rubric's minimums will need, before any are labelled."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from calibrant._acceptance.minimums import VERDICT, AcceptanceRule
from calibrant._calibration.decision import round_up
from calibrant._rubric.schema import Rubric
from calibrant._scoring.kinds import acceptance_rules

ASSUMPTION = "That assumes a judge clearly above each minimum, and ungrouped items spread over the levels."

# The plan is for a 4 in 5 chance of accepting a judge this far above a minimum, or halfway from it to 1.
_MARGIN = 0.2
_Z_BOUND, _Z_POWER = 1.96, 0.84
_IMAGINED = 25  # the items that it takes to outweigh the interval's imagined disagreement


@dataclass(frozen=True)
class LabelsNeeded:
    criteria: Mapping[str, int | None]  # for each gated criterion, and `verdict`; None for a minimum of 1
    assumption: str = ASSUMPTION

    @property
    def items(self) -> int | None:
        """The most that any needs; 0 where nothing is gated; None where no number would do."""
        counts = [count for count in self.criteria.values() if count is not None]
        return max(counts, default=0) if len(counts) == len(self.criteria) else None

    def to_dict(self) -> dict[str, Any]:
        return {"items": self.items, "criteria": dict(self.criteria), "assumption": self.assumption}


def labels_needed(rubric: Rubric) -> LabelsNeeded:
    levels = {c.name: len(c.scale.levels) for c in rubric.criteria if c.scale} | {VERDICT: 2}
    return LabelsNeeded(
        {name: _for_gate(gate, levels.get(name, 5)) for name, gate in acceptance_rules(rubric).items()}
    )


def _for_gate(gate: AcceptanceRule, levels: int) -> int | None:
    if max(gate.minimums.values()) >= 1:
        return None
    most = max(_for_minimum(name, least, levels) for name, least in gate.minimums.items())
    return max(gate.min_items, round_up(most))


def _for_minimum(name: str, least: float, levels: int) -> float:
    true = least + min(_MARGIN, (1 - least) / 2)
    at_least, at_true = (math.sqrt(_variance(name, value, levels)) for value in (least, true))
    return ((_Z_BOUND * at_least + _Z_POWER * at_true) / (true - least)) ** 2 + _IMAGINED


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
