"""Learning an alignment from labels, and the out-of-fold judgments that test it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression, nnls

from calibrant._acceptance.alignment import Alignment, Curve, can_align
from calibrant._calibration.consensus import value_of
from calibrant._calibration.matching import at_step, rows_of
from calibrant._calibration.rated import Rated, Unit, reported
from calibrant._digest import digest
from calibrant._errors import CalibrantError, listed
from calibrant._notices import warn
from calibrant._results.judgment import Judgment
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._stats.design import Floats, Ints
from calibrant._stats.tables import tidy

FOLDS = 10

_FEWEST_ROWS = 10  # with fewer, a criterion is left as it is
_PLACES = 6  # so that the record reads well, and is the same on every machine


@dataclass(frozen=True)
class _Training:
    values: Floats  # a row for each label, a column for each judge
    mean: Floats  # the raters', as a value
    median: Floats  # the raters', as a position on the scale
    fold: Ints
    weight: Floats  # by the sampling design


def align(
    rubric: Rubric, sample: Sequence[Rated], weights: Mapping[str, float]
) -> tuple[Alignment, list[dict[str, Judgment]]]:
    """The alignment learnt from every label, and each item's judgments under one that never saw its group.

    `weights` are the sampling design's, by id. Without them every item weighs the same.
    """
    with_classes = listed(criterion.name for criterion in rubric.criteria if criterion.classes)
    if with_classes:
        why = f"--align moves scores along a scale, and the classes of {with_classes} have none"
        if not any(map(can_align, rubric.criteria)):
            raise CalibrantError(
                f"{why}. Revise their descriptions, or correct the pass rate with `estimate`."
            )
        warn(f"{why}, so they are left as they are.")
    units = sorted({rated.unit for rated in sample}, key=digest)
    folds = {unit: position % FOLDS for position, unit in enumerate(units)}
    trainable = []
    for criterion in rubric.criteria:
        if can_align(criterion):
            training = _training(criterion, sample, folds, weights)
            if len(training.fold) >= _FEWEST_ROWS and len(set(training.fold)) > 1:
                trainable.append((criterion, training))
    if not trainable:
        raise CalibrantError(
            f"--align needs a judged criterion with {_FEWEST_ROWS} or more items that have a label and a "
            "score, in more than one group. Label more items, or leave --align out."
        )

    def without(fold: int | None) -> Alignment:
        curves = {}
        for criterion, training in trainable:
            curves[criterion.name] = _curve(criterion, training, np.flatnonzero(training.fold != fold))
        return Alignment(curves)

    held_out = [without(fold) for fold in range(FOLDS)]
    return without(None), [reported(rubric, rated, held_out[folds[rated.unit]]) for rated in sample]


def _training(
    criterion: Criterion, sample: Sequence[Rated], folds: Mapping[Unit, int], weights: Mapping[str, float]
) -> _Training:
    values, means, medians, fold, weight = [], [], [], [], []
    for row in rows_of(criterion, sample, (rated.judgments[criterion.name][0] for rated in sample)):
        own = [at_step(member, row.step).value for member in row.rated.judgments[criterion.name]]
        if row.said and None not in own:
            values.append(own)
            means.append(value_of(criterion, row.said.mean))
            medians.append(criterion.scale.levels.index(row.said.median) if criterion.scale else 0)
            fold.append(folds[row.rated.unit])
            weight.append(weights.get(row.rated.id, 1.0))
    return _Training(tidy(values), tidy(means), tidy(medians), np.array(fold, dtype=np.intp), tidy(weight))


def _curve(criterion: Criterion, training: _Training, rows: Ints) -> Curve:
    values, mean, weight = training.values[rows], training.mean[rows], training.weight[rows]
    panel = _panel_weights(values, mean, weight)
    raw = tidy(np.average(values, axis=1, weights=panel))
    knots, aligned = _isotonic(raw, mean, weight)
    cuts = np.empty(0)
    if criterion.scale:
        cuts = _cuts(raw, training.median[rows], weight, len(criterion.scale.levels))
    return Curve(_stored(panel), _stored(knots), _stored(aligned), _stored(cuts))


def _stored(values: Floats) -> tuple[float, ...]:
    return tuple(np.round(values, _PLACES).tolist())


def _panel_weights(values: Floats, mean: Floats, weight: Floats) -> Floats:
    """Least squares with no weight under 0, so that a judge who is wrong is ignored and never inverted.

    The weights only order the items, and the curve then sets the scale, so the target is the labels' ranks.
    """
    _, which = np.unique(mean, return_inverse=True)
    counts = np.bincount(which, weight)
    ranks = (np.cumsum(counts) - counts / 2)[which] / weight.sum()
    centred, root = values - np.average(values, axis=0, weights=weight), np.sqrt(weight)
    weights, _ = nnls(centred * root[:, None], (ranks - 0.5) * root)
    if weights.sum() <= 1e-9:
        weights = np.ones(values.shape[1])
    return np.asarray(np.round(weights / weights.sum(), _PLACES))


def _isotonic(raw: Floats, mean: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Centred isotonic regression (Oron and Flournoy, 2017), which has no flat steps to tie the scores.

    Beyond the raw values that were seen, it moves as far as the judge does, so that a score far worse than
    any in the sample is not raised to the sample's worst.
    """
    seen, which = np.unique(raw, return_inverse=True)
    counts = np.bincount(which, weight)
    fit = isotonic_regression(np.bincount(which, mean * weight) / counts, weights=counts)
    starts = fit.blocks[:-1]
    centres, fitted = np.add.reduceat(seen * counts, starts) / fit.weights, fit.x[starts]
    knots = np.concatenate(([0, seen[0]], centres, [seen[-1], 1]))
    aligned = np.concatenate(
        ([fitted[0] - seen[0], fitted[0]], fitted, [fitted[-1], fitted[-1] + 1 - seen[-1]])
    )
    knots, first = np.unique(np.round(knots, _PLACES), return_index=True)
    return knots, np.clip(aligned[first], 0, 1)


def _cuts(raw: Floats, median: Floats, weight: Floats, levels: int) -> Floats:
    """Matching quantiles: the judge comes to give each level about as often as the raters do.

    Rounding the regression would pull every level towards the middle, and floors would seldom be broken.
    """
    seen, which = np.unique(raw, return_inverse=True)
    counts = np.bincount(which, weight)
    step = 1 / (levels - 1)
    wanted = np.cumsum(np.bincount(median.astype(np.intp), weight, minlength=levels))[:-1]
    below = np.append(0, np.cumsum(counts))
    chosen = np.abs(below - wanted[:, None]).argmin(axis=1)
    cuts = np.empty(levels - 1)
    for gap, count in zip(*np.unique(chosen, return_counts=True), strict=True):
        # Levels that share a gap between the values seen divide it, and those beyond all stay a step apart.
        low = seen[gap - 1] if gap else seen[0] - step * count
        high = seen[gap] if gap < len(seen) else seen[-1] + step * count
        cuts[chosen == gap] = low + (high - low) * (np.arange(count) + 0.5) / count
    return cuts
