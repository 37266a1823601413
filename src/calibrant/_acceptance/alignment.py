"""The mapping from a judge's scale to the raters', as the record keeps it."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from calibrant._digest import digest
from calibrant._rubric.schema import Criterion
from calibrant._scale import TOLERANCE, Level, Scale


def can_align(criterion: Criterion) -> bool:
    """A metric is no judge's opinion, and classes have no scale to move along."""
    return criterion.judged and not criterion.classes


@dataclass(frozen=True)
class Curve:
    """A monotone mapping from the judges' weighted mean value (0 worst, 1 best) to the raters' scale."""

    weights: tuple[float, ...]  # one for each judge
    raw: tuple[float, ...]  # ascending; the curve is straight between these and flat beyond them
    aligned: tuple[float, ...]  # the value at each
    cuts: tuple[float, ...] = ()  # a raw value above the first k of these takes the level k from the worst

    def __post_init__(self) -> None:
        ordered = all(a <= b for row in (self.raw, self.aligned, self.cuts) for a, b in pairwise(row))
        if not (ordered and 0 < len(self.raw) == len(self.aligned) and sum(self.weights) > 0):
            raise ValueError("a curve needs weights, and as many ascending `raw` as `aligned` values")

    def value(self, raw: float) -> float:
        after = bisect_left(self.raw, raw)
        if after in (0, len(self.raw)):
            return self.aligned[min(after, len(self.raw) - 1)]
        share = (raw - self.raw[after - 1]) / (self.raw[after] - self.raw[after - 1])
        return self.aligned[after - 1] + share * (self.aligned[after] - self.aligned[after - 1])

    def level(self, raw: float, scale: Scale) -> Level:
        return scale.levels[bisect_left(self.cuts, raw - TOLERANCE)]

    def to_dict(self) -> dict[str, Any]:
        return {
            "weights": list(self.weights),
            "raw": list(self.raw),
            "aligned": list(self.aligned),
            "cuts": list(self.cuts),
        }


@dataclass(frozen=True)
class Alignment:
    criteria: Mapping[str, Curve]

    @property
    def hash(self) -> str:
        return digest(self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        """As the record stores it, and as its hash is taken."""
        return {"criteria": {name: curve.to_dict() for name, curve in self.criteria.items()}}
