"""The mean of paired differences, and its interval."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean

from calibrant._stats.figure import TAIL


@dataclass(frozen=True)
class PairedMean:
    """A mean of differences that each lie from -1 to 1."""

    observed: float
    centre: float
    error: float
    freedom: float

    @classmethod
    def of(cls, differences: Sequence[float], groups: Sequence[Hashable | None]) -> "PairedMean":
        """Bonett and Price's interval for paired proportions, which adds one pair that went each way.

        It departs from theirs in taking any bounded difference, in adding and weighing whole groups, and in
        using Student's t. The added pairs keep the width above zero where nothing changed. A difference
        whose group is None is a group of its own.
        """
        totals = _group_totals(differences, groups)
        # The size of a typical row's group, so that a few large groups count as few.
        typical = sum(size * size for _, size in totals) / len(differences)
        added = typical * _unseen(differences)
        padded = [*totals, (added, typical), (-added, typical)]
        rows = len(differences) + 2 * typical
        centre = math.fsum(differences) / rows
        error = math.sqrt(sum((total - centre * size) ** 2 for total, size in padded)) / rows
        return cls(fmean(differences), centre, error, rows / typical - 1)

    def low(self, tail: float = TAIL) -> float:
        return max(-1.0, min(self.observed, self.centre - self._reach(tail)))

    def high(self, tail: float = TAIL) -> float:
        return min(1.0, max(self.observed, self.centre + self._reach(tail)))

    def _reach(self, tail: float) -> float:
        from scipy.special import stdtrit

        return -float(stdtrit(self.freedom, tail)) * self.error


def _group_totals(
    differences: Sequence[float], groups: Sequence[Hashable | None]
) -> list[tuple[float, float]]:
    totals: dict[Hashable, tuple[float, float]] = {}
    for index, (difference, group) in enumerate(zip(differences, groups, strict=True)):
        total, size = totals.get(key := index if group is None else (group,), (0.0, 0.0))
        totals[key] = total + difference, size + 1
    return list(totals.values())


def _unseen(differences: Sequence[float]) -> float:
    """The size of the added differences: 1 for pass or fail and where nothing changed, less for fine scores.

    After k changes the next is the largest with a chance of 1 in k + 1. This is the root mean square of a
    change that is then the whole range, and otherwise the largest so far.
    """
    largest = max(map(abs, differences))
    changes = sum(difference != 0 for difference in differences)
    return math.sqrt((changes * largest**2 + 1) / (changes + 1))
