"""How labelled rows were sampled: which go together, what each stands for, and how often they are tested."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from calibrant._stats.figure import ONE_LOOK, Tails

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]

_LEAST_EFFECT = 0.75  # strata are credited with no lower a design effect, since few rows estimate it


@dataclass(frozen=True)
class Strata:
    """The parts of a pool, and the whole sample that was drawn from them."""

    shares: Floats  # of the pool
    pool: float  # how many independent items the pool is worth
    unit: Ints  # of each drawn item
    stratum: Ints
    weight: Floats


@dataclass(frozen=True)
class Design:
    """An entry for each row. Index it for the design of some of the rows."""

    unit: Ints  # rows that share one are not independent
    weight: Floats  # how much of the pool a row stands for; 1 on average
    stratum: Ints
    strata: Strata | None = None
    tails: Tails = ONE_LOOK
    widening: float = 1.0  # of intervals, where each row's score was fitted to the other rows' labels

    @classmethod
    def random(cls, unit: Ints) -> "Design":
        """A simple random sample of units, which is looked at once."""
        return cls(unit, np.ones(len(unit)), np.zeros(len(unit), dtype=np.intp))

    def __len__(self) -> int:
        return len(self.unit)

    def __getitem__(self, rows: Ints | Mask) -> "Design":
        return replace(self, unit=self.unit[rows], weight=self.weight[rows], stratum=self.stratum[rows])

    @property
    def weighted(self) -> bool:
        return self.strata is not None or bool((self.weight != 1).any())

    @property
    def groups(self) -> float:
        """How many groups of equal weight the rows are worth."""
        return effective_units(self.unit, self.weight)

    def renumbered(self) -> "Design":
        """Without gaps in the units' numbers, so that rows which were left out change no seeded draw."""
        if self.strata is not None:
            return self
        return replace(self, unit=np.unique(self.unit, return_inverse=True)[1])

    def mean(self, values: Floats | Mask) -> float:
        return float(np.average(values, weights=self.weight))

    def effective_size(self, values: Floats) -> float:
        """How many independent rows of equal weight would give the mean of `values` as precisely.

        The values differ by about 1. One unit of typical weight is taken to differ too, so that a sample in
        which few rows do is not trusted to show how they cluster.
        """
        rows = len(self)
        weight = self.weight / self.weight.mean()
        deviations = values - self.mean(values)
        at_random = (weight * deviations**2).sum() + 1
        typical = (np.bincount(self.unit, weight) ** 2).sum() / rows
        _, stratum = np.unique(self.stratum, return_inverse=True)
        strata = stratum.max() + 1
        if self.strata is None or rows < 2 * strata:
            by_unit = (np.bincount(self.unit, weight * deviations) ** 2).sum()
            return rows / max(1.0, float((by_unit + typical) / at_random))
        # What lies between the strata is known as well as the pool knows their shares.
        between = (np.bincount(stratum, deviations) / np.bincount(stratum))[stratum]
        of_pool = (weight * between**2).sum() * min(1.0, rows / self.strata.pool)
        within = (np.bincount(self.unit, weight * (deviations - between)) ** 2).sum() * rows / (rows - strata)
        return rows / max(_LEAST_EFFECT, float((within + of_pool + typical) / at_random))


def number_units(names: Iterable[Hashable]) -> Ints:
    """A number for each distinct name, which does not depend on the order of the rows."""
    names = list(names)
    numbers = {name: number for number, name in enumerate(sorted(set(names), key=repr))}
    return np.array([numbers[name] for name in names], dtype=np.intp)


def effective_units(unit: Ints, weight: Floats | None = None) -> float:
    """How many groups of equal size these are worth (Kish, 1965)."""
    sizes = np.bincount(unit, weight)
    return float(sizes.sum() ** 2 / (sizes**2).sum()) if len(unit) else 0.0


def design_effect(values: Floats, unit: Ints, mass: Floats | None = None) -> float:
    """How many rows are worth one independent row: 1 where groups do not matter, and at most their size."""
    if mass is None:
        mass = np.ones(len(values))
    size = float((np.bincount(unit, mass) ** 2).sum() / mass.sum())
    deviations = values - np.average(values, weights=mass)
    spread = float((mass * deviations**2).sum())
    if spread < 1e-12:
        return size  # nothing shows that the rows of a group are not all alike
    return float(np.clip((np.bincount(unit, mass * deviations) ** 2).sum() / spread, 1, max(1, size)))
