"""How many more labels would settle an open decision, as a range.

The true figure is taken to lie about the present one as its interval says, and the interval to narrow with
the root of the sample's size. That gives, for each larger sample, the chance that it decides.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from calibrant._stats.design import Floats
from calibrant._stats.figure import Tails

_QUANTILES = (0.2, 0.5, 0.8)
_MOST_GROWTH = 200
_POINTS = 400


@dataclass(frozen=True)
class Margin:
    """How far a figure is on the good side of its limit, and how far its bounds are from it."""

    lead: float
    to_accept: float
    to_reject: float


@dataclass(frozen=True)
class LabelForecast:
    """Further labelled items. In about 3 of 5 cases a decision comes between `low` and `high`."""

    low: int | None  # None is more than can be had
    likely: int | None
    high: int | None
    most: int  # that can be had
    chance: float  # that those bring a decision

    def to_dict(self) -> dict[str, Any]:
        return {
            "low": self.low,
            "likely": self.likely,
            "high": self.high,
            "most": self.most,
            "chance": self.chance,
        }


def forecast_labels(
    margins: Sequence[Margin], tails: Tails, *, items: int, fewest: int, most: int, step: int = 1
) -> LabelForecast:
    """For a sample of `items` that grows by `step`, and must grow by `fewest` whatever its figures."""
    most = min(most, _MOST_GROWTH * items)
    first = max(1, math.ceil(fewest / step))
    last = max(first, most // step)
    more = np.unique(np.geomspace(first, last, _POINTS).round()) * step
    chances = np.maximum.accumulate(_chance_of_decision(margins, tails, items / (items + more)))
    low, likely, high = (_first_reaching(more, chances, quantile) for quantile in _QUANTILES)
    return LabelForecast(low, likely, high, int(more[-1]), round(float(chances[-1]), 2))


def _chance_of_decision(margins: Sequence[Margin], tails: Tails, known: Floats) -> Floats:
    """`known` is the share of each larger sample that has been labelled already."""
    all_accepted, none_rejected = np.ones(len(known)), np.ones(len(known))
    for margin in margins:
        error = (margin.to_accept / -ndtri(tails.accept) + margin.to_reject / -ndtri(tails.reject)) / 2
        drift = max(error, 1e-9) * np.sqrt(1 - known)
        all_accepted *= ndtr((margin.lead - margin.to_accept * np.sqrt(known)) / drift)
        none_rejected *= ndtr((margin.lead + margin.to_reject * np.sqrt(known)) / drift)
    return np.minimum(1, all_accepted + 1 - none_rejected)


def _first_reaching(more: Floats, chances: Floats, wanted: float) -> int | None:
    reached = more[chances >= wanted]
    return int(reached[0]) if len(reached) else None
