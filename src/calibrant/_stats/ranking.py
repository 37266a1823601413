"""Several systems' scores, from their outputs or their battles, with the differences and ranks that follow.

1. A model turns the rows' values into a score for each system: `Means` or `BradleyTerry`.
2. With labels, the model is fitted to people's values, and the judge's residuals are a control variate
   (prediction-powered inference; Angelopoulos et al., 2023). That is sound however biased the judge is.
3. A vote says much less than a score does. So strengths are then shrunk towards what the judge's predict (Fay
   and Herriot, 1979), under a prior that lets any one system be an outlier.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr, ndtri, softmax, stdtrit

from calibrant._stats.design import Floats, Ints, Mask, effective_units
from calibrant._stats.figure import TAIL
from calibrant._stats.intervals import bisect
from calibrant._stats.prevalence import is_random_sample, logistic_fit

FEWEST_LABELS = 3  # of a system's, to say anything of the judge's bias on it

_FEWEST_TO_TEST = 10  # labels, before it is asked whether they look random
_RIDGE = 0.25  # on strengths, so that a system which never lost has a finite one
# The prior standard deviations of the judge's bias on a system, in log-odds.
_USUAL_BIASES = (0.025, 0.05, 0.1, 0.2, 0.4, 0.8)
_OUTLIER_BIAS = 1.0
_VAGUE = 25.0  # a variance that says nothing


class Fit(NamedTuple):
    scores: Floats
    influence: Floats  # rows by systems: how far each row's value moves each score
    residuals: Floats


@dataclass(frozen=True)
class Means:
    """A row is one system's answer to a question. Its value is the system's score plus the question's ease.

    So systems are compared on the questions that they share. Where all answered all, a score is a plain mean.
    """

    design: Floats  # rows by systems: 1 for the row's own
    question: Ints

    def at(self, rows: Mask) -> "Means":
        return Means(self.design[rows], self.question[rows])

    @cached_property
    def _influence(self) -> Floats:
        """Of least squares within questions, with the scores' level set by the mean of all rows."""
        sizes = np.maximum(1, np.bincount(self.question))
        within = self.design - (totals(self.design, self.question) / sizes[:, None])[self.question]
        influence = within @ np.linalg.pinv(within.T @ within, 1e-10, hermitian=True)
        level = (1 - influence @ self.design.sum(axis=0)) / max(1, len(within))
        return np.asarray(influence + level[:, None])

    def fit(self, values: Floats) -> Fit:
        scores = values @ self._influence
        return Fit(scores, self._influence, values - self.predict(scores))

    def predict(self, scores: Floats) -> Floats:
        return self.design @ scores

    def fit_sample(self, rows: Mask, values: Floats, weights: Floats) -> Fit:
        """Estimates what `fit` would give, from the values of only these rows of each system."""
        shares = self.design[rows] * weights[:, None]
        shares /= np.maximum(shares.sum(axis=0), 1e-12)
        means = values @ shares
        residuals = values - self.design[rows] @ means
        influence = self._influence[rows] * (shares @ self.design.sum(axis=0))[:, None]
        return Fit(means + residuals @ influence, influence, residuals)


@dataclass(frozen=True)
class BradleyTerry:
    """A row is a battle, worth 1 if the first system won and a half for a tie. Scores are in log-odds."""

    design: Floats  # rows by systems: 1 for the first and -1 for the second

    def at(self, rows: Mask) -> "BradleyTerry":
        return BradleyTerry(self.design[rows])

    def fit(self, values: Floats) -> Fit:
        scores, chances, curvature = logistic_fit(self.design, values, np.full(self.design.shape[1], _RIDGE))
        return Fit(scores, self.design @ np.linalg.inv(curvature), values - chances)

    def predict(self, scores: Floats) -> Floats:
        return np.asarray(expit(self.design @ scores))

    def fit_sample(self, rows: Mask, values: Floats, weights: Floats) -> Fit:
        """Battles are drawn only by their systems, which the model allows for, so they need no weights."""
        return self.at(rows).fit(values)


class Mixture(NamedTuple):
    """Of normal distributions of the scores."""

    shares: Floats
    means: Floats  # components by systems
    covariances: Floats


def _normal(mean: Floats, covariance: Floats) -> Mixture:
    return Mixture(np.ones(1), mean[None], covariance[None])


@dataclass(frozen=True)
class Estimates:
    """A contrast is a row of weights on the systems, such as 1 and -1 for a difference."""

    scores: Floats
    known: Mask  # false for a system of which there is too little to say anything
    mixture: Mixture  # with the rows in error at the middle of their range
    error_reach: Floats  # rows in error by systems: how far each could move each score

    def _project(self, contrasts: Floats) -> tuple[Floats, Floats, Floats]:
        """The components' means and standard deviations for each contrast, and the reach of errors."""
        _, means, covariances = self.mixture
        variances = np.array([((contrasts @ own) * contrasts).sum(axis=1) for own in covariances])
        reach = np.array([np.abs(self.error_reach @ contrast).sum() for contrast in contrasts])
        return means @ contrasts.T, np.sqrt(np.maximum(variances, 1e-18)), reach

    def interval(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """The 95% one of each contrast, from errors at their worst to errors at their best."""
        means, deviations, reach = self._project(contrasts)
        tails = np.array([[TAIL], [1 - TAIL]])  # both ends are sought together
        of_each = means + ndtri(tails)[..., None] * deviations

        def is_past(ends: Floats) -> Mask:
            return np.asarray(self.mixture.shares @ ndtr((ends[:, None] - means) / deviations) > tails)

        low, high = bisect(is_past, of_each.min(axis=1), of_each.max(axis=1))[0]
        values = contrasts @ self.scores
        return np.minimum(values, low - reach), np.maximum(values, high + reach)

    def ahead(self, tail: float) -> Mask:
        """Systems by systems: whether the first is ahead of the second, clearly enough to set their ranks.

        One of many rivals may beat the best system by luck. So besides a test of each pair, the rivals that
        lead a system are held to a false discovery rate (Benjamini and Hochberg, 1995).
        """
        from scipy.stats import false_discovery_control  # it is slow to import

        systems = np.eye(len(self.scores))
        ahead = np.zeros(systems.shape, dtype=bool)
        for own in np.flatnonzero(self.known):
            means, deviations, reach = self._project(systems - systems[own])
            not_ahead = self.mixture.shares @ ndtr((reach - means) / deviations)
            leads = self.known & (not_ahead < 0.5 - 1e-9)
            adjusted = false_discovery_control(not_ahead[leads])
            ahead[leads, own] = (not_ahead[leads] < tail) & (adjusted < 2 * tail)
        return ahead


@dataclass(frozen=True)
class Observations:
    """What the judge said of each row. The intervals that follow are about new units like these."""

    model: Means | BradleyTerry
    worst: Floats
    best: Floats  # it differs only for a row in error
    unit: Ints  # rows that share one are not independent
    errors_fail: bool = False  # whether a plain score has errors at their worst, or leaves them out

    @property
    def errors(self) -> Mask:
        return self.worst < self.best

    def counts(self, rows: Mask | slice = slice(None)) -> Ints:
        """How many of these rows each system is in."""
        return np.asarray(np.count_nonzero(self.model.design[rows], axis=0))

    @cached_property
    def _judge(self) -> tuple[Fit, Floats]:
        """The fit to the rows that are not in error, and its covariance."""
        fit = self.model.at(~self.errors).fit(self.worst[~self.errors])
        return fit, self._covariance(fit, ~self.errors)

    def by_judge(self) -> Estimates:
        fit, covariance = self._judge
        return self._with_errors(self._known(~self.errors), _normal(fit.scores, covariance))

    def by_labels(self, labels: Floats, weights: Floats) -> Estimates:
        """Each has an entry for every row. A label is NaN where there is none."""
        judge, of_judge = self._judge
        labelled = ~self.errors & ~np.isnan(labels)
        known = self._known(labelled) & (self.counts(labelled) >= FEWEST_LABELS)
        model, rows = self.model.at(~self.errors), labelled[~self.errors]
        labels, weights, control = labels[labelled], weights[labelled], judge.residuals[rows]

        residuals = model.fit_sample(rows, labels, weights).residuals
        slope = np.clip((weights * control) @ residuals / ((weights * control) @ control + 1e-9), 0, 1)
        fit = model.fit_sample(rows, labels - slope * control, weights)
        of_labels, of_judge = self._covariance(fit, labelled), slope**2 * of_judge
        if isinstance(model, Means):
            return self._with_errors(known, _normal(fit.scores, of_labels + of_judge))

        # Only the error from not labelling every row is shrunk. That of the run itself is added afterwards.
        share = rows.sum() / max(1, len(rows))
        noise = (1 - share) * of_labels + np.diag(_VAGUE * ~known)
        shares, means, covariances = _shrunk(fit.scores, noise, judge.scores)
        return self._with_errors(known, Mixture(shares, means, covariances + share * of_labels + of_judge))

    def _known(self, rows: Mask) -> Mask:
        """Whether each system has some of these rows in two units or more."""
        by_unit = totals(np.abs(self.model.design[rows]), self.unit[rows])
        return np.asarray(np.count_nonzero(by_unit, axis=0) > 1)

    def _covariance(self, fit: Fit, rows: Mask) -> Floats:
        """The cluster-robust one, of a fit to these rows.

        A few units may miss a rare fault. So each system is given one more unit, whose residual is as large
        as those that matter are over all the systems, or the whole range if there are none.
        """
        by_unit = totals(fit.influence * fit.residuals[:, None], self.unit[rows])
        weights = totals(np.abs(fit.influence * self.model.design[rows]), self.unit[rows])
        squared_weights = (weights**2).sum(axis=0) + 1e-24
        units = np.maximum(2, weights.sum(axis=0) ** 2 / squared_weights)  # of equal weight (Kish, 1965)
        squares = np.minimum(1, (by_unit[weights > 1e-12] / weights[weights > 1e-12]) ** 2)
        # The mean square, with each weighted by itself, so that the large ones set it.
        added = ((squares**2).sum() + 0.001) / (squares.sum() + 0.001)
        if isinstance(self.model, BradleyTerry):
            added = max(added, 0.5)  # an upset is always possible
        covariance = by_unit.T @ by_unit + np.diag(added * squared_weights / units)
        # Student's t, as a wider normal distribution for each system.
        freedom = np.clip(effective_units(self.unit[rows]) - 1, 1, units + 1)
        widening = stdtrit(freedom, TAIL) / ndtri(TAIL) * np.sqrt(units / (units + 1))
        return np.asarray(covariance * np.outer(widening, widening))

    def _with_errors(self, known: Mask, mixture: Mixture) -> Estimates:
        """The estimates from the other rows, moved and widened for what those in error could have been."""
        model, errors, scores = self.model, self.errors, mixture.shares @ mixture.means
        if not errors.any():
            return Estimates(scores, known, mixture, model.design[:0])
        corrected = self.worst + model.predict(scores) - model.predict(self._judge[0].scores)
        halfway = model.fit(np.where(errors, (self.worst + self.best) / 2, corrected))
        mixture = mixture._replace(means=mixture.means + halfway.scores - scores)
        if self.errors_fail:
            scores = model.fit(np.where(errors, self.worst, corrected)).scores
        reach = halfway.influence[errors] * (self.best - self.worst)[errors, None] / 2
        return Estimates(scores, known, mixture, reach)

    def looks_random(self, labelled: Mask) -> bool:
        """False where these rows are plainly not like the rest of their systems', in what the judge said."""
        design, residuals = self.model.design[~self.errors], self._judge[0].residuals
        labelled, unit = labelled[~self.errors], self.unit[~self.errors]
        checks = [(column != 0, column * residuals) for column in design.T]
        # Systems may have unequal shares of the labels, so over all of them only a standard score compares.
        spread = np.abs(design) @ np.sqrt(residuals**2 @ np.abs(design) / self.counts())
        checks.append((spread > 1e-9, residuals / np.maximum(spread, 1e-9)))
        return all(
            is_random_sample(values[rows], np.flatnonzero(labelled[rows]), unit[rows], len(checks))
            for rows, values in checks
            if labelled[rows].sum() >= _FEWEST_TO_TEST
        )


def _shrunk(scores: Floats, noise: Floats, judged: Floats) -> Mixture:
    """The posterior of people's scores, which lie near some line through the judge's.

    There is a component for each size of the usual bias and each choice of the outlier, or of none, and all
    are equally likely beforehand.
    """
    line = np.column_stack([np.ones(len(judged)), judged - np.median(judged)])
    # The further out the judge puts a system, the more wrong it can be. That keeps it from tilting the line.
    outliers = np.vstack([np.zeros(len(judged)), np.diag(_OUTLIER_BIAS**2 * (1 + line[:, 1] ** 2))])
    likelihoods, means, covariances = [], [], []
    for usual, outlier in product(_USUAL_BIASES, outliers):
        prior = _VAGUE * line @ line.T + np.diag(usual**2 + outlier)
        inverse = np.linalg.inv(prior + noise)
        likelihoods.append((np.linalg.slogdet(inverse)[1] - scores @ inverse @ scores) / 2)
        means.append(scores - noise @ inverse @ scores)
        covariances.append(noise - noise @ inverse @ noise)
    return Mixture(softmax(likelihoods), np.array(means), np.array(covariances))


def totals(columns: Floats, group: Ints) -> Floats:
    """Groups by columns."""
    return np.column_stack([np.bincount(group, column) for column in columns.T])
