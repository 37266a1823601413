"""Whether new rows differ from old ones: as a whole, by a classifier, or in part, by nearest neighbours.

Every feature is taken to be blurred by noise of variance 1. So a difference that is small on that scale shows
nothing, however steady it is. Rows of one unit, in either set, are one piece of evidence.
"""

from typing import NamedTuple

import numpy as np

from calibrant._stats.design import Floats, Ints, Mask, effective_units

_SHRINKAGE = 0.2  # of each feature's variance, so that a few dozen rows can fit the discriminant
_LOGISTIC = 1.702  # the logistic curve with this slope is the normal one, to within 0.01

# A row's distance from a set is that within which it has this share of the set.
_OLD_NEIGHBOURS = 0.03  # so that a stray row does not vouch for its kind
_NEW_NEIGHBOURS = 0.1
_USUAL = 0.9  # the quantile of the old rows' distances from each other that still counts as near
_MARGIN = 1.25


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
    chance = np.sqrt((1 / effective_units(old_units) + 1 / effective_units(new_units)) / 12)
    return Separation(float(auc), float(chance))


def outliers(old: Floats, new: Floats, old_units: Ints, new_units: Ints, share: float = 1.0) -> Mask:
    """The new rows that are much further from the old ones than is usual there, or than from each other.

    The second finds many rows that are alike, such as one error message. `new` is a `share` of its own set.
    """
    spread = np.sqrt(1 + old.var(axis=0))
    old, new = old / spread, new / spread
    among_old = _reach(old, old, _OLD_NEIGHBOURS, old_units[:, None] == old_units)
    among_new = _reach(new, new, _NEW_NEIGHBOURS / share, new_units[:, None] == new_units)
    near = np.minimum(np.quantile(among_old, _USUAL, method="lower"), among_new)
    return np.asarray(_reach(new, old, _OLD_NEIGHBOURS) > _MARGIN * near + 1)  # the 1 is the blur


def _reach(rows: Floats, others: Floats, share: float, left_out: Mask | bool = False) -> Floats:
    """For each row, the distance within which this share of the others lie."""
    squares = (rows**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * rows @ others.T
    nearest_first = np.sort(np.where(left_out, np.inf, np.maximum(squares, 0)))
    return np.asarray(np.sqrt(nearest_first[:, min(int(share * len(others)), len(others) - 1)]))


def _means_without(left_out: Ints, rows: Floats, units: Ints) -> Floats:
    """For each unit in `left_out`, the mean of the rows of all other units."""
    kept = left_out[:, None] != units
    return np.asarray(kept @ rows / kept.sum(axis=1, keepdims=True))
