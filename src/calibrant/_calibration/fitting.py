"""Learning an alignment from labels, and the out-of-fold judgments that test it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression, nnls

from calibrant._acceptance.alignment import Alignment, Curve
from calibrant._calibration.consensus import value_of
from calibrant._calibration.matching import at_step, rows_of
from calibrant._calibration.rated import Rated, reported
from calibrant._digest import digest
from calibrant._errors import CalibrantError
from calibrant._results.judgment import Judgment
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._stats.tables import Floats, Ints, tidy

FOLDS = 10

_FEWEST_ROWS = 10  # with fewer, a criterion is left as it is
_PLACES = 6  # so that the record reads well, and is the same on every machine


@dataclass(frozen=True)
class _Training:
    values: Floats  # a row for each label, a column for each judge
    mean: Floats  # the raters', as a value
    median: Floats  # the raters', as a position on the scale
    fold: Ints


def align(rubric: Rubric, sample: Sequence[Rated]) -> tuple[Alignment, list[dict[str, Judgment]]]:
    """The alignment learnt from every label, and each item's judgments under one that never saw its group."""
    units = sorted({rated.unit for rated in sample}, key=digest)
    folds = {unit: position % FOLDS for position, unit in enumerate(units)}
    training = [
        (criterion, rows)
        for criterion in rubric.criteria
        if criterion.judged
        and len((rows := _training(criterion, sample, folds)).fold) >= _FEWEST_ROWS
        and len(set(rows.fold)) > 1
    ]
    if not training:
        raise CalibrantError(
            f"--align needs a judged criterion with {_FEWEST_ROWS} or more items that have a label and a "
            "score, in more than one group. Label more items, or leave --align out."
        )

    def without(fold: int | None) -> Alignment:
        return Alignment({c.name: _curve(c, rows, np.flatnonzero(rows.fold != fold)) for c, rows in training})

    held_out = [without(fold) for fold in range(FOLDS)]
    return without(None), [reported(rubric, rated, held_out[folds[rated.unit]]) for rated in sample]


def _training(criterion: Criterion, sample: Sequence[Rated], folds: dict[tuple[str, str], int]) -> _Training:
    values, means, medians, fold = [], [], [], []
    for row in rows_of(criterion, sample, (rated.judgments[criterion.name][0] for rated in sample)):
        own = [at_step(member, row.step).value for member in row.rated.judgments[criterion.name]]
        if row.said and None not in own:
            values.append(own)
            means.append(value_of(criterion, row.said.mean))
            medians.append(criterion.scale.levels.index(row.said.median) if criterion.scale else 0)
            fold.append(folds[row.rated.unit])
    return _Training(tidy(values), tidy(means), tidy(medians), np.array(fold, dtype=np.intp))


def _curve(criterion: Criterion, training: _Training, rows: Ints) -> Curve:
    values, mean = training.values[rows], training.mean[rows]
    weights = _weights(values, mean)
    raw = tidy(np.average(values, axis=1, weights=weights))
    knots, aligned = _isotonic(raw, mean)
    cuts = _cuts(raw, training.median[rows], len(criterion.scale.levels)) if criterion.scale else ()
    return Curve(*(tuple(np.round(part, _PLACES).tolist()) for part in (weights, knots, aligned, cuts)))


def _weights(values: Floats, mean: Floats) -> Floats:
    """Least squares with no weight under 0, so that a judge who is wrong is ignored and never inverted.

    The weights only order the items, and the curve then sets the scale, so the target is the labels' ranks.
    """
    _, which, counts = np.unique(mean, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[which] / len(mean)
    weights, _ = nnls(values - values.mean(axis=0), ranks - 0.5)
    weights = weights if weights.sum() > 1e-9 else np.ones(values.shape[1])
    return np.asarray(np.round(weights / weights.sum(), _PLACES))


def _isotonic(raw: Floats, mean: Floats) -> tuple[Floats, Floats]:
    """Centred isotonic regression (Oron and Flournoy, 2017), which has no flat steps to tie the scores.

    Beyond the raw values that were seen, it moves as far as the judge does, so that a score far worse than
    any in the sample is not raised to the sample's worst.
    """
    seen, which, counts = np.unique(raw, return_inverse=True, return_counts=True)
    fit = isotonic_regression(np.bincount(which, mean) / counts, weights=counts)
    starts = fit.blocks[:-1]
    centres, fitted = np.add.reduceat(seen * counts, starts) / fit.weights, fit.x[starts]
    knots = np.concatenate(([0, seen[0]], centres, [seen[-1], 1]))
    aligned = np.concatenate(
        ([fitted[0] - seen[0], fitted[0]], fitted, [fitted[-1], fitted[-1] + 1 - seen[-1]])
    )
    knots, first = np.unique(np.round(knots, _PLACES), return_index=True)
    return knots, np.clip(aligned[first], 0, 1)


def _cuts(raw: Floats, median: Floats, levels: int) -> Floats:
    """Matching quantiles: the judge comes to give each level about as often as the raters do.

    Rounding the regression would pull every level towards the middle, and floors would seldom be broken.
    """
    seen, counts = np.unique(raw, return_counts=True)
    step = 1 / (levels - 1)
    wanted = np.cumsum(np.bincount(median.astype(np.intp), minlength=levels))[:-1]
    below = np.append(0, np.cumsum(counts))
    chosen = np.abs(below - wanted[:, None]).argmin(axis=1)
    cuts = np.empty(levels - 1)
    for gap, count in zip(*np.unique(chosen, return_counts=True), strict=True):
        # Levels that share a gap between the values seen divide it, and those beyond all stay a step apart.
        low = seen[gap - 1] if gap else seen[0] - step * count
        high = seen[gap] if gap < len(seen) else seen[-1] + step * count
        cuts[chosen == gap] = low + (high - low) * (np.arange(count) + 0.5) / count
    return cuts
