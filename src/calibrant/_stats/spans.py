"""Worst and best: what an error hides lies somewhere in a range, and an interval covers all of it."""

from array import array
from collections.abc import Hashable
from dataclasses import dataclass, replace

from calibrant._stats.figure import Figure
from calibrant._stats.intervals import mean_bounds

SHARE = (0.0, 1.0)


@dataclass(frozen=True, slots=True)
class Span:
    """A value, or the range in which an unknown one lies."""

    lowest: float
    highest: float
    known: bool = True

    @classmethod
    def of(cls, value: float | None, bounds: tuple[float, float] = SHARE) -> "Span":
        """None is a value that could be anywhere within `bounds`."""
        if value is None:
            return cls(*bounds, known=False)
        return cls(value, value)

    def __sub__(self, other: "Span") -> "Span":
        return Span(self.lowest - other.highest, self.highest - other.lowest, self.known and other.known)


class SpanMean:
    """The mean of spans. Its interval runs from the unknown ones at their lowest to them at their highest."""

    def __init__(self, bounds: tuple[float, float] = SHARE) -> None:
        self._bounds = bounds
        self._lowest, self._highest = array("d"), array("d")
        self._groups: list[Hashable | None] = []
        self._total = 0.0
        self.known = 0

    def __len__(self) -> int:
        return len(self._groups)

    def add(self, span: Span, group: Hashable | None = None) -> None:
        self._lowest.append(span.lowest)
        self._highest.append(span.highest)
        self._groups.append(group)
        if span.known:
            self._total += span.lowest
            self.known += 1

    def over_known(self, if_empty: str, if_unknown: str) -> Figure:
        """The value is the mean of the known spans. The notes say why there is none."""
        if not len(self):
            return Figure.undefined(if_empty)
        # A checklist's score can be negative.
        bounds = min(self._bounds[0], min(self._lowest)), self._bounds[1]
        low, high = mean_bounds(self._lowest, self._highest, groups=self._groups, bounds=bounds)
        if not self.known:
            return Figure(None, low, high, if_unknown)
        return Figure(self._total / self.known, low, high)

    def over_all(self, if_empty: str) -> Figure:
        """The value counts the unknown spans at their lowest, as a pass rate counts undetermined items."""
        figure = self.over_known(if_empty, "")
        if not len(self):
            return figure
        return replace(figure, value=sum(self._lowest) / len(self), note=None)
