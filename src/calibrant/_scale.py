"""What a criterion's scores mean: ordered levels, classes with no order, or a share from 0 to 1.

All three answer the same questions, so the code that uses a scale seldom needs to know which it has.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import ClassVar, NamedTuple

from calibrant._errors import CalibrantError

Level = int | str

TOLERANCE = 1e-9


class Grade(NamedTuple):
    """A score as results hold it."""

    level: Level | None
    score: float
    value: float  # from 0 at the worst to 1 at the best


@dataclass(frozen=True)
class Scale:
    """Levels from worst to best. Numbered levels score as themselves; named ones count from 0."""

    levels: tuple[Level, ...]
    optional: bool = field(default=False, compare=False, repr=False, kw_only=True)  # n/a is an answer too

    noun: ClassVar[str] = "level"
    ordered: ClassVar[bool] = True  # a higher value is better by degrees
    ordinal: ClassVar[bool] = True  # it is ordered, and has levels
    # The statistics of agreement that say the most on this scale: the one that ranks judges, and another.
    statistics: ClassVar[tuple[str, str]] = ("spearman", "weighted_kappa")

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
    def ends(self) -> tuple[float, float]:
        """The worst score that a result can hold, and the best."""
        return (self.scores[0], self.scores[-1]) if self.ordinal else (0.0, 1.0)

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The lowest score that a result can hold, and the highest."""
        return min(self.ends), max(self.ends)

    def rank(self, level: Level) -> int:
        """The level's position, 0 being the worst."""
        return self.levels.index(level)

    def score(self, level: Level) -> float:
        return self.scores[self.rank(level)]

    def value(self, score: float) -> float:
        """A score mapped onto 0 (the worst level) to 1 (the best)."""
        worst, best = self.scores[0], self.scores[-1]
        return (score - worst) / (best - worst) + 0.0  # adding zero turns -0.0 into 0.0

    def score_at(self, value: float) -> float:
        """The score that has this value."""
        worst, best = self.ends
        return worst + value * (best - worst)

    def holds(self, score: float) -> bool:
        low, high = self.bounds
        return low - TOLERANCE <= score <= high + TOLERANCE

    def nearest(self, score: float) -> Level:
        """The level closest to a score, halves going to the worse one."""
        distances = [abs(score - level_score) for level_score in self.scores]
        least = min(distances)
        rank = next(rank for rank, distance in enumerate(distances) if distance <= least + TOLERANCE)
        return self.levels[rank]

    def grade(self, score: float, level: Level | None = None) -> Grade:
        """A score with its value and, unless a level was written, the nearest level."""
        return Grade(self.nearest(score) if level is None else level, score, self.value(score))

    def level_named(self, written: object) -> Level | None:
        """The level that is spelled so. A class may have a number for its name."""
        return next((level for level in self.levels if str(level) == str(written)), None)

    def as_label(self, score: float) -> Level | float:
        """The level that has exactly this score, or else the score."""
        return self.nearest(score) if score in self.scores else score

    # Several scores as one.

    def pool(self, scores: Sequence[float]) -> float:
        """What several samples, judges or raters say together: their mean."""
        return fmean(scores)

    def weigh(self, chances: Mapping[Level, float]) -> float:
        """The probability-weighted score. Any total of the chances is taken for 1."""
        weighted = sum(self.score(level) * chances.get(level, 0.0) for level in self.levels)
        low, high = self.bounds  # only rounding could pass them
        return min(high, max(low, weighted / sum(chances.values())))

    def median(self, scores: Iterable[float]) -> Level | float:
        """The middle level, a split going to the worse side."""
        ranked = sorted(scores, key=self.value)
        middle = ranked[(len(ranked) - 1) // 2]
        return self.nearest(middle) if self.levels else middle

    # A floor is a level on an ordinal scale, and a value on any other.

    def floored(self, level: Level | float | None, value: float) -> Level | float:
        """What a floor is compared with."""
        return level if self.ordinal and level is not None else value

    def height(self, floored: Level | float) -> float:
        """A key that sorts floors, and what they are compared with, from worst to best."""
        return self.levels.index(floored) if self.ordinal else float(floored)

    # Classes alone can differ from item to item.

    @property
    def expected(self) -> Level | None:
        """One item's own right class, where the criterion has `expect`."""
        return None

    def expecting(self, name: Level | None) -> "Scale":
        """The scale of an item whose right class is this."""
        return self

    # In words.

    @property
    def shown_levels(self) -> tuple[Level, ...]:
        """In the order in which to list them for people: the best first."""
        return self.levels[::-1] if self.ordered else self.levels

    @property
    def summary(self) -> str:
        """A few words for a table, which say how to read a mean."""
        if not self.numbered:
            return f"{self.worst} (0) to {self.best} ({len(self.levels) - 1})"
        worst, best = self.ends
        return f"{self}, {self.best} best" if worst > best else str(self)

    def show(self, level: Level | None, score: float) -> str:
        """A result's level, with its score where the level alone does not give that."""
        if level is None:
            return f"{score:.2f}"
        is_implied = abs(self.score(level) - score) < 0.005 if self.ordinal else score in (0, 1)
        return str(level) if is_implied else f"{level} ({score:.2f})"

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
    """Named levels with no order, so `worst` and `best` mean nothing.

    A judge's or a rater's score is only a class's place in the list. In a result, the score is the value.
    """

    good: frozenset[Level] = frozenset()
    expected: Level | None = None  # in place of `good`

    noun = "class"
    ordered = False
    ordinal = False
    statistics = ("kappa", "exact")

    def is_good(self, name: Level) -> bool:
        return name in self.good or name == self.expected

    def value(self, score: float) -> float:
        return float(self.is_good(self.nearest(score)))

    def holds(self, score: float) -> bool:
        return score in self.scores

    def nearest(self, score: float) -> Level:
        if not self.holds(score):
            raise CalibrantError(f"The judge gave a score between classes ({self}), which have no order.")
        return self.levels[int(score)]

    def grade(self, score: float, level: Level | None = None) -> Grade:
        name = self.nearest(score) if level is None else level
        value = float(self.is_good(name))
        return Grade(name, value, value)

    def likeliest(self, weights: Mapping[Level, float]) -> Level:
        """By chances or by votes. A tie goes to a class that is not good, and then to the first by name."""
        most = max(weights.values())
        leaders = [name for name in self.levels if weights.get(name, 0) >= most - TOLERANCE]
        return min(leaders, key=self.is_good)

    def pool(self, scores: Sequence[float]) -> float:
        return self.score(self.median(scores))

    def weigh(self, chances: Mapping[Level, float]) -> float:
        return self.score(self.likeliest(chances))

    def median(self, scores: Iterable[float]) -> Level:
        """The class with the most votes."""
        return self.likeliest(Counter(map(self.nearest, scores)))

    def expecting(self, name: Level | None) -> "Classes":
        return replace(self, expected=name)

    @property
    def summary(self) -> str:
        return f"{len(self.levels)} classes"


@dataclass(frozen=True)
class Share(Scale):
    """From 0 to 1 with no levels: a metric, or the share of claims or checklist entries that hold."""

    levels: tuple[Level, ...] = ()
    optional: bool = True  # there may be nothing to count

    noun = "score"
    ordinal = False

    def value(self, score: float) -> float:
        """Only a checklist's score can be under 0."""
        return min(1.0, max(0.0, score))

    def grade(self, score: float, level: Level | None = None) -> Grade:
        return Grade(None, score, self.value(score))

    def __str__(self) -> str:
        return "0 to 1"
