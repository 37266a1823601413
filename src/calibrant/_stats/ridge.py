"""Weighted ridge regression under several penalties at once, with exact held-out predictions.

One eigendecomposition serves every penalty. Leaving a block of rows out needs no new fit: its residuals are
the in-sample ones times the inverse of its part of I - H, where H is the hat matrix.
"""

from collections.abc import Sequence

import numpy as np

from calibrant._stats.design import Floats, Ints

# Of an unpenalised term, so that a block which alone varies in it can still be left out.
_NEARLY_ALL = 1 - 1e-6
_TINY = 1e-10


class Ridge:
    """An intercept and the columns of `free` are unpenalised. Arrays have a row for each penalty."""

    def __init__(
        self, inputs: Floats, free: Floats, target: Floats, weight: Floats, penalties: Sequence[float]
    ) -> None:
        self._target, self._weight = target, weight / weight.mean()
        self._root = np.sqrt(self._weight)
        self._inputs = inputs * self._root[:, None]
        self._free = np.column_stack([self._root, free * self._root[:, None]])
        self._fixed, _ = np.linalg.qr(self._free)
        self._rest = self._inputs - self._fixed @ (self._fixed.T @ self._inputs)
        self._variances, self._directions = _principal_directions(self._rest)
        self._penalties = np.array(penalties)[:, None]
        self._kept = self._variances / (self._variances + self._penalties)
        self._along = self._directions.T @ (target * self._root)

    def posterior(self) -> Floats:
        """Each penalty's share of the marginal likelihood, with the noise integrated out."""
        target = self._target * self._root
        unexplained = target - self._fixed @ (self._fixed.T @ target)
        squares = np.maximum(unexplained @ unexplained - self._kept @ self._along**2, _TINY)
        freedom = len(target) - self._fixed.shape[1]
        logs = -(np.log1p(self._variances / self._penalties).sum(axis=1) + freedom * np.log(squares)) / 2
        likelihoods = np.exp(logs - logs.max())
        return np.asarray(likelihoods / likelihoods.sum())

    def coefficients(self, shares: Floats) -> tuple[Floats, Floats]:
        """The unpenalised ones, the intercept first, and those of the inputs, averaged over the penalties."""
        dual = shares @ (self._along / (self._variances + self._penalties))
        penalised = self._rest.T @ (self._directions @ dual)
        left = self._target * self._root - self._inputs @ penalised
        return np.linalg.lstsq(self._free, left, rcond=None)[0], penalised

    def held_out(self, block: Ints) -> Floats:
        """Each row's prediction by the fit that lacks its block, moved to the mean target of all the rows.

        The mean of the other rows is low just where a block's own is high, which would reverse weak ranks.
        """
        basis = np.column_stack([self._fixed, self._directions])
        of_fixed = np.full((len(self._kept), self._fixed.shape[1]), _NEARLY_ALL)
        kept = np.column_stack([of_fixed, self._kept])
        target = self._target * self._root
        residuals = target - (kept * (basis.T @ target)) @ basis.T
        mean = np.average(self._target, weights=self._weight)
        predictions = np.empty_like(residuals)
        for number in np.unique(block):
            inside = block == number
            errors = _without_block(basis[inside], kept, residuals[:, inside]) / self._root[inside]
            others = np.average(self._target[~inside], weights=self._weight[~inside])
            predictions[:, inside] = self._target[inside] - errors + mean - others
        return np.asarray(predictions)

    def noise_share(self, shares: Floats, held_out: Floats) -> float:
        """How much of the `held_out` predictions' variance is the other rows' noise, from 0 to 1.

        Two rows predict each other, so their errors are correlated, and the variance of a cross-validated
        figure is larger by this share than that of a fixed predictor's. It is the residual variance times
        the sum of squares of the leave-one-out smoother, whose diagonal is taken to be even.
        """
        kept, rows = shares @ self._kept, len(held_out)
        leverage = kept.sum() / rows
        squares = (kept @ kept - rows * leverage**2) / (1 - leverage) ** 2
        residual = np.average((self._target - held_out) ** 2, weights=self._weight)
        variation = self._weight @ (held_out - np.average(held_out, weights=self._weight)) ** 2
        return float(np.clip(residual * squares / (variation + _TINY), 0, 1))


def mid_ranks(values: Floats, weight: Floats) -> Floats:
    """From 0 to 1: the share of the weight that is below each value, and half of that which is tied."""
    _, which = np.unique(values, return_inverse=True)
    counts = np.bincount(which, weight)
    return np.asarray((np.cumsum(counts) - counts / 2)[which] / weight.sum())


def rank_correlation(one: Floats, other: Floats, weight: Floats) -> float:
    """Spearman's, and 0 where either side is constant."""
    x, y = mid_ranks(one, weight) - 0.5, mid_ranks(other, weight) - 0.5
    spreads = float(np.sqrt((weight @ x**2) * (weight @ y**2)))
    return float(weight @ (x * y)) / max(spreads, _TINY)


def _principal_directions(matrix: Floats) -> tuple[Floats, Floats]:
    """The squared singular values that are not 0 and their left vectors, from the smaller Gram matrix."""
    wide = matrix.shape[1] > matrix.shape[0]
    variances, vectors = np.linalg.eigh(matrix @ matrix.T if wide else matrix.T @ matrix)
    real = variances > _TINY * variances.max(initial=1.0)
    variances, vectors = variances[real], vectors[:, real]
    if wide:
        return variances, vectors
    return variances, matrix @ vectors / np.sqrt(variances)


def _without_block(basis: Floats, kept: Floats, residuals: Floats) -> Floats:
    """Where the block has more rows than the basis has columns, Woodbury's identity keeps it small."""
    rows, columns = basis.shape
    weighted = basis * kept[:, None, :]
    if rows <= columns:
        return np.asarray(np.linalg.solve(np.eye(rows) - weighted @ basis.T, residuals[..., None])[..., 0])
    inner = np.linalg.solve(np.eye(columns) - basis.T @ weighted, (residuals @ basis)[..., None])
    return np.asarray(residuals + (weighted @ inner)[..., 0])
