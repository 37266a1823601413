"""Whether new rows differ from old ones: as a whole, by a classifier, or in part, by nearest neighbours.

Every feature is taken to be blurred by noise of variance 1. So a difference that is small on that scale shows
nothing, however steady it is. Rows of one unit, in either set, are one piece of evidence.
"""

from typing import NamedTuple

import numpy as np

from calibrant._stats.design import Floats, Ints, Mask

_SHRINKAGE = 0.2  # of each feature's variance, so that a few dozen rows can fit the discriminant
_LOGISTIC = 1.702  # the logistic curve with this slope is the normal one, to within 0.01

_NEIGHBOURS = 0.03  # of the old rows, so that a stray one does not vouch for its kind
_USUAL = 0.9  # the quantile of the old rows' own distances that counts as near
_MARGIN = 1.25
_PLAINLY_FAR = 4.0  # in standard deviations


class Separation(NamedTuple):
    auc: float  # the chance that a new row is ranked above an old one
    chance: float  # the standard error of that, were the two sets alike


def separation(old: Floats, new: Floats, old_units: Ints, new_units: Ints) -> Separation | None:
    """A classifier two-sample test (Lopez-Paz and Oquab, 2017). None where a set has one unit.

    The classifier is Fisher's linear discriminant. Each row is scored by one that never saw the row's unit.
    """
    if min(len(set(old_units)), len(set(new_units))) < 2:
        return None
    rows, units = np.vstack([old, new]), np.concatenate([old_units, new_units])
    old_means, new_means = _means_without(units, old, old_units), _means_without(units, new, new_units)
    spread = np.cov(rows, rowvar=False)
    spread += np.diag(1 + _SHRINKAGE * np.diag(spread))
    weights = np.linalg.solve(spread, (new_means - old_means).T).T
    weights /= np.linalg.norm(weights, axis=1, keepdims=True) + 1e-9
    scores = ((rows - (old_means + new_means) / 2) * weights).sum(axis=1)
    leads = scores[len(old) :, None] - scores[: len(old)]
    auc = 0.5 + 0.5 * np.tanh(_LOGISTIC * leads / np.sqrt(2) / 2).mean()
    chance = np.sqrt((1 / _effective_size(old_units) + 1 / _effective_size(new_units)) / 12)
    return Separation(float(auc), float(chance))


def outliers(old: Floats, new: Floats, old_units: Ints) -> Mask:
    """The new rows that lie much further from the old ones than those lie from each other."""
    spread = np.sqrt(1 + old.var(axis=0))
    old, new = old / spread, new / spread
    among_old = np.where(old_units[:, None] == old_units, np.inf, _distances(old, old))
    neighbour = int(_NEIGHBOURS * len(old))
    usual = np.quantile(np.sort(among_old)[:, neighbour], _USUAL, method="lower")
    far: Mask = np.sort(_distances(new, old))[:, neighbour] > max(_MARGIN * usual, _PLAINLY_FAR)
    return far


def _distances(rows: Floats, others: Floats) -> Floats:
    squares = (rows**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * rows @ others.T
    return np.asarray(np.sqrt(np.maximum(squares, 0)))


def _means_without(left_out: Ints, rows: Floats, units: Ints) -> Floats:
    """For each unit in `left_out`, the mean of the rows of all other units."""
    kept = left_out[:, None] != units
    means: Floats = kept @ rows / kept.sum(axis=1, keepdims=True)
    return means


def _effective_size(units: Ints) -> float:
    """Kish's, as if the rows of a unit were all alike."""
    sizes = np.unique(units, return_counts=True)[1]
    return float(sizes.sum() ** 2 / (sizes**2).sum())
