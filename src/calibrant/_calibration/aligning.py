"""Learning a monotone curve from a judge's scale, or from a head's predictions, to the raters' scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from calibrant._acceptance.alignment import Curve
from calibrant._calibration.consensus import LabelledRow, at_step, rows_of, value_of
from calibrant._calibration.rated import Rated
from calibrant._rubric.schema import Criterion
from calibrant._stats.design import Floats, Ints, Mask
from calibrant._stats.resampling import tidy
from calibrant._stats.ridge import mid_ranks

_PLACES = 6  # so that the record reads well, and is the same on every machine


@dataclass(frozen=True)
class Targets:
    """What the raters said, a row for each label."""

    mean: Floats  # as a value
    median: Floats  # as a position on the scale
    weight: Floats  # by the sampling design
    levels: int  # of the scale; 0 where there is none

    def __getitem__(self, rows: Ints | Mask) -> "Targets":
        return Targets(self.mean[rows], self.median[rows], self.weight[rows], self.levels)


@dataclass(frozen=True)
class Training:
    """The rows of one criterion that the raters and every judge scored."""

    rows: Sequence[LabelledRow]
    values: Floats  # a column for each judge
    targets: Targets


def training_of(criterion: Criterion, sample: Sequence[Rated], weights: Mapping[str, float]) -> Training:
    levels = criterion.scale.levels
    rows, values, means, medians, weight = [], [], [], [], []
    for row in rows_of(criterion, sample, (rated.judgments[criterion.name][0] for rated in sample)):
        own = [at_step(member, row.step).value for member in row.rated.judgments[criterion.name]]
        if row.said and None not in own:
            rows.append(row)
            values.append(own)
            means.append(value_of(criterion, row.said.mean))
            medians.append(levels.index(row.said.median) if levels else 0)
            weight.append(weights.get(row.rated.id, 1.0))
    return Training(rows, tidy(values), Targets(tidy(means), tidy(medians), tidy(weight), len(levels)))


def aligning_curve(values: Floats, targets: Targets) -> Curve:
    """`values` has a column for each judge. Beyond those that were seen, the curve moves as far as the judge
    does, so that a score far worse than any in the sample is not raised to the sample's worst."""
    panel = _stored(_panel_weights(values, targets.mean, targets.weight))
    raw = pooled_values(values, panel)
    centres, fitted = _centred_isotonic(raw, targets.mean, targets.weight)
    knots = np.concatenate(([0, raw.min()], centres, [raw.max(), 1]))
    under, over = [fitted[0] - raw.min(), fitted[0]], [fitted[-1], fitted[-1] + 1 - raw.max()]
    knots, first = np.unique(np.round(knots, _PLACES), return_index=True)
    aligned = np.concatenate((under, fitted, over))[first].clip(0, 1)
    return Curve(panel, _stored(knots), _stored(aligned), _level_cuts(raw, targets))


def pooled_values(values: Floats, panel: tuple[float, ...]) -> Floats:
    return tidy(np.average(values, axis=1, weights=panel))


def quantile_curve(predictions: Floats, targets: Targets, panel: tuple[float, ...]) -> Curve:
    """Each prediction takes the label at its own quantile, so scores come to have the labels' ties."""
    rounded = predictions.round(_PLACES)
    knots, first = np.unique(rounded, return_index=True)
    labels, which = np.unique(targets.mean, return_inverse=True)
    reached = np.cumsum(np.bincount(which, targets.weight)) / targets.weight.sum()
    aligned = labels[np.searchsorted(reached[:-1], mid_ranks(rounded, targets.weight)[first])]
    changes = np.diff(aligned) > 0
    corners = np.append(True, changes) | np.append(changes, True)
    return open_curve(knots[corners], aligned[corners], panel, _level_cuts(rounded, targets))


def regression_curve(predictions: Floats, targets: Targets, panel: tuple[float, ...]) -> Curve:
    """Each prediction takes the mean label of those like it, and keeps its order."""
    rounded = predictions.round(_PLACES)
    centres, fitted = _centred_isotonic(rounded, targets.mean, targets.weight)
    return open_curve(centres, fitted.round(_PLACES), panel, _level_cuts(rounded, targets))


def open_curve(knots: Floats, aligned: Floats, panel: tuple[float, ...], cuts: tuple[float, ...]) -> Curve:
    """It goes on to the ends of the scale, so that an item far worse than any labelled one scores worse."""
    raw = np.concatenate(([knots[0] - 1], knots, [knots[-1] + 1]))
    # Labels are not rounded, since an item that is exactly at the threshold must stay there.
    return Curve(panel, _stored(raw), (0.0, *aligned.clip(0, 1).tolist(), 1.0), cuts)


def _stored(values: Floats) -> tuple[float, ...]:
    return tuple(np.round(values, _PLACES).tolist())


def _panel_weights(values: Floats, mean: Floats, weight: Floats) -> Floats:
    """Least squares with no weight under 0, so that a judge who is wrong is ignored and never inverted.

    The weights only order the items, and the curve then sets the scale, so the target is the labels' ranks.
    """
    from scipy.optimize import nnls  # it is slow to import

    ranks = mid_ranks(mean, weight)
    centred, root = values - np.average(values, axis=0, weights=weight), np.sqrt(weight)
    weights, _ = nnls(centred * root[:, None], (ranks - 0.5) * root)
    if weights.sum() <= 1e-9:
        weights = np.ones(values.shape[1])
    return np.asarray(weights / weights.sum())


def _centred_isotonic(raw: Floats, mean: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Centred isotonic regression (Oron and Flournoy, 2017), which has no flat steps to tie the scores."""
    from scipy.optimize import isotonic_regression

    seen, which = np.unique(raw, return_inverse=True)
    counts = np.bincount(which, weight)
    fit = isotonic_regression(np.bincount(which, mean * weight) / counts, weights=counts)
    starts = fit.blocks[:-1]
    return np.add.reduceat(seen * counts, starts) / fit.weights, fit.x[starts]


def _level_cuts(raw: Floats, targets: Targets) -> tuple[float, ...]:
    """Matching quantiles: the judge comes to give each level about as often as the raters do.

    Rounding the regression would pull every level towards the middle, and floors would seldom be broken.
    """
    if not (levels := targets.levels):
        return ()
    seen, which = np.unique(raw, return_inverse=True)
    counts = np.bincount(which, targets.weight)
    step = 1 / (levels - 1)
    wanted = np.cumsum(np.bincount(targets.median.astype(np.intp), targets.weight, minlength=levels))[:-1]
    below = np.append(0, np.cumsum(counts))
    chosen = np.abs(below - wanted[:, None]).argmin(axis=1)
    cuts = np.empty(levels - 1)
    for gap, count in zip(*np.unique(chosen, return_counts=True), strict=True):
        # Levels that share a gap between the values seen divide it, and those beyond all stay a step apart.
        low = seen[gap - 1] if gap else seen[0] - step * count
        high = seen[gap] if gap < len(seen) else seen[-1] + step * count
        cuts[chosen == gap] = low + (high - low) * (np.arange(count) + 0.5) / count
    return _stored(cuts)
