"""A criterion's levels or classes, and the arithmetic between level, score and value."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from calibrant._errors import CalibrantError

Level = int | str

TOLERANCE = 1e-9


@dataclass(frozen=True)
class Scale:
    """Levels from worst to best. Numbered levels score as themselves; named ones count from 0."""

    levels: tuple[Level, ...]

    @cached_property
    def numbered(self) -> bool:
        return all(isinstance(level, int) for level in self.levels)

    @cached_property
    def scores(self) -> tuple[float, ...]:
        """The score of each level, worst first. They descend where the lowest number is the best."""
        if self.numbered:
            return tuple(map(float, self.levels))
        return tuple(map(float, range(len(self.levels))))

    @property
    def worst(self) -> Level:
        return self.levels[0]

    @property
    def best(self) -> Level:
        return self.levels[-1]

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest score."""
        return min(self.scores), max(self.scores)

    def rank(self, level: Level) -> int:
        """The level's position, 0 being the worst."""
        return self.levels.index(level)

    def score(self, level: Level) -> float:
        return self.scores[self.rank(level)]

    def value(self, score: float) -> float:
        """A score mapped onto 0 (the worst level) to 1 (the best)."""
        worst, best = self.scores[0], self.scores[-1]
        return (score - worst) / (best - worst) + 0.0  # adding zero turns -0.0 into 0.0

    def holds(self, score: float) -> bool:
        low, high = self.bounds
        return low - TOLERANCE <= score <= high + TOLERANCE

    def nearest(self, score: float) -> Level:
        """The level closest to a score, halves going to the worse one."""
        distances = [abs(score - level_score) for level_score in self.scores]
        least = min(distances)
        rank = next(rank for rank, distance in enumerate(distances) if distance <= least + TOLERANCE)
        return self.levels[rank]

    def __str__(self) -> str:
        if not self.numbered:
            return ", ".join(map(str, self.levels))
        numbers = sorted(int(level) for level in self.levels)
        unbroken = numbers[-1] - numbers[0] == len(numbers) - 1
        if unbroken:
            return f"{numbers[0]} to {numbers[-1]}"
        return ", ".join(map(str, numbers))


@dataclass(frozen=True)
class Classes(Scale):
    """Named levels with no order. A score on this scale is only a class's place in the list.

    So no mean of such scores names a class, and `worst` and `best` mean nothing.
    """

    good: frozenset[Level] = frozenset()
    expected: Level | None = None  # one item's own right class, in place of `good`

    def is_good(self, name: Level) -> bool:
        return name in self.good or name == self.expected

    def value(self, score: float) -> float:
        return float(self.is_good(self.nearest(score)))

    def nearest(self, score: float) -> Level:
        if score not in self.scores:
            raise CalibrantError(f"The judge gave a score between classes ({self}), which have no order.")
        return self.levels[int(score)]

    def likeliest(self, weights: Mapping[Level, float]) -> Level:
        """By chances or by votes. A tie goes to a class that is not good, and then to the first by name."""
        most = max(weights.values())
        leaders = [name for name in self.levels if weights.get(name, 0) >= most - TOLERANCE]
        return min(leaders, key=self.is_good)
