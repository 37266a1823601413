"""The mapping from a judge's scale to the raters', and any fitted heads, as the record keeps them."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import field_serializer

from calibrant._digest import digest
from calibrant._json import Model, Omittable
from calibrant._rubric.schema import Criterion
from calibrant._scale import TOLERANCE, Level, Scale
from calibrant._stats.design import Floats

_REACH = 4.0  # standard deviations, beyond which an input moves a head no further


def can_align(criterion: Criterion) -> bool:
    """A metric is no judge's opinion, and classes have no scale to move along."""
    return criterion.judged and criterion.scale.ordered


@dataclass(frozen=True)
class Curve(Model):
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


@dataclass(frozen=True)
class Head(Model):
    """A linear prediction of the label's rank, from hidden states or else from features, and its curve.

    The inputs start with the criterion's own state, or with the judges' weighted mean value. `features`
    names the rest: the criteria whose states follow, or the features.
    """

    layer: str | None
    features: tuple[str, ...]
    centre: tuple[float, ...]  # of each input, among the labelled rows
    spread: tuple[float, ...]
    weights: tuple[float, ...]  # of the standardised inputs
    offset: float
    curve: Curve  # from the prediction
    limit: float | None = None  # unused, but heads of record format 2 have one, and it is part of their hash
    # A hash of each labelled text -> its prediction with its group left out. Only for hidden states.
    held_out: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        parts = len(self.features) + 1
        inputs = len(self.centre) // parts * parts if self.layer else parts
        if not len(self.centre) == len(self.spread) == len(self.weights) == inputs or min(self.spread) <= 0:
            raise ValueError("a head needs a centre, a positive spread and a weight for each input")

    def predict(self, inputs: ArrayLike) -> Floats:
        """For one row of inputs, or for each of several."""
        centre, spread, weights = self._arrays
        return np.asarray(self.offset + standardised(np.asarray(inputs), centre, spread) @ weights)

    @cached_property
    def _arrays(self) -> Floats:
        return np.array([self.centre, self.spread, self.weights])

    @property
    def hash(self) -> str:
        return digest(self.to_dict())


def standardised(inputs: Floats, centre: Floats, spread: Floats) -> Floats:
    """An input that is missing, such as another criterion's n/a, is NaN and counts as typical."""
    return np.where(np.isnan(inputs), 0.0, (inputs - centre) / spread).clip(-_REACH, _REACH)


@dataclass(frozen=True)
class Alignment(Model):
    """A criterion has a curve, a head or neither."""

    criteria: Mapping[str, Curve]
    heads: Omittable[Mapping[str, Head]] = field(default_factory=dict)

    @property
    def hash(self) -> str:
        return digest(self.to_dict())

    @field_serializer("heads")
    def _by_hash(self, heads: Mapping[str, Head]) -> dict[str, Any]:
        """Their numbers are in a file of their own."""
        return {
            name: {"layer": head.layer, "features": list(head.features), "hash": head.hash}
            for name, head in heads.items()
        }
