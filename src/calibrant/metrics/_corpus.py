"""Intervals for figures that are computed from counts summed over a whole run."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from calibrant._stats.figure import TAIL, Figure

Groups = Sequence[Hashable | None] | None

_RESAMPLES = 1000
_SEED = 0


def corpus_figures(
    counts: Any, groups: Groups, figures: Callable[[Sequence[float]], Mapping[str, float]]
) -> dict[str, dict[str, Any]]:
    """`figures` of the column sums of `counts`, a dense or sparse matrix with a row for each item.

    The intervals are 95% percentile bootstraps (Koehn, 2004) that resample whole groups.
    """
    import numpy as np

    from calibrant._stats.intervals import numbered

    rows = counts.shape[0]
    distinct, group_of_row = np.unique(numbered(groups or [None] * rows), return_inverse=True)
    group_count = len(distinct)
    observed = figures((np.ones(rows) @ counts).tolist())

    random = np.random.default_rng(_SEED)
    draws = []
    for _ in range(_RESAMPLES):
        drawn_groups = random.integers(group_count, size=group_count)
        times_drawn = np.bincount(drawn_groups, minlength=group_count)
        row_weights = times_drawn[group_of_row].astype(float)
        draws.append(figures((row_weights @ counts).tolist()))

    def figure(name: str) -> Figure:
        low, high = map(float, np.quantile([draw[name] for draw in draws], [TAIL, 1 - TAIL]))
        if high - low < 1e-12:
            return Figure(
                observed[name], None, None, "every resample gives this value, so it has no interval"
            )
        return Figure(observed[name], min(low, observed[name]), max(high, observed[name]))

    return {name: figure(name).to_dict() for name in observed}
