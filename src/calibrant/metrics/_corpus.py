"""Intervals for figures that are computed from counts summed over a whole run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from calibrant._stats.figure import TAIL, Figure
from calibrant.metrics._check import Groups

_RESAMPLES = 1000
_SEED = 0


def corpus_figures(
    counts: Any, groups: Groups, figures: Callable[[Sequence[float]], Mapping[str, float]]
) -> dict[str, dict[str, Any]]:
    """`figures` of the column sums of `counts`, a dense or sparse matrix with a row for each item.

    The intervals are 95% percentile bootstraps (Koehn, 2004) that resample whole groups.
    """
    import numpy as np

    rows = counts.shape[0]
    keys = [(row,) if group is None else (None, group) for row, group in enumerate(groups or [None] * rows)]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    group_of_row = np.array([numbers[key] for key in keys])
    observed = figures((np.ones(rows) @ counts).tolist())

    random = np.random.default_rng(_SEED)
    draws = []
    for _ in range(_RESAMPLES):
        times_drawn = np.bincount(random.integers(len(numbers), size=len(numbers)), minlength=len(numbers))
        draws.append(figures((times_drawn[group_of_row].astype(float) @ counts).tolist()))

    def figure(name: str) -> Figure:
        low, high = map(float, np.quantile([draw[name] for draw in draws], [TAIL, 1 - TAIL]))
        if high - low < 1e-12:
            return Figure(
                observed[name], None, None, "every resample gives this value, so it has no interval"
            )
        return Figure(observed[name], min(low, observed[name]), max(high, observed[name]))

    return {name: figure(name).to_dict() for name in observed}
