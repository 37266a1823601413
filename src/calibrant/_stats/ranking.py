"""Several systems' scores, from their outputs or their battles, with the differences and ranks that follow.

A score is a weighted sum of the rows' values, exactly or nearly. One matrix of those weights therefore gives
the sampling error by group, the reach of rows in error, and the correction by labels.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, ndtr, ndtri, softmax, stdtrit

from calibrant._stats.design import Floats, Ints, Mask, effective_units
from calibrant._stats.figure import ALPHA, TAIL
from calibrant._stats.prevalence import is_random_sample

FEWEST_LABELS = 3  # of a system's, to say anything of the judge's bias on it

_FEWEST_TO_TEST = 10  # labels, before it is asked whether they look random
_BORROWED = 8  # labels' worth of the other systems' spread
_RIDGE = 0.25  # on strengths, so that a system which never lost has a finite one
_SLOPE_RIDGE = 0.1  # about one label's worth, towards people's scores moving as the judge's do
# What a judge's bias on one system may be, in log-odds: the spreads that are tried for the usual systems,
# the spread for one that is unlike them, and the odds that a given system is that one.
_SPREADS = 0.05 * 2 ** np.arange(0, 5, 0.5)
_OUTLIER_SPREAD, _OUTLIER_ODDS = 2.0, 0.05
_VAGUE = 25.0  # a variance that says nothing
_STEPS = 40


class Fit(NamedTuple):
    scores: Floats
    weights: Floats  # rows by systems: how far each row's value moves each score
    expected: Floats  # each row's value, by its systems alone


@dataclass(frozen=True)
class Means:
    """A row is one system's answer to a question. Its value is the system's score plus the question's ease.

    So systems are compared on the questions that they share. Where all answered all, a score is a plain mean.
    """

    sides: Floats  # rows by systems: 1 for the row's own
    question: Ints
    least_surprise = 0.0

    @cached_property
    def answered(self) -> Mask:
        """Questions by systems."""
        return _totals(self.sides, self.question) > 0

    def fit(self, values: Floats, rows: Mask) -> Fit:
        sides = self.sides * rows[:, None]
        sizes = np.maximum(1, np.bincount(self.question, rows))
        within = (sides - (_totals(sides, self.question) / sizes[:, None])[self.question]) * rows[:, None]
        weights = within @ np.linalg.pinv(within.T @ within, 1e-10, hermitian=True)
        weights += ((rows - weights @ sides.sum(axis=0)) / max(1, rows.sum()))[:, None]
        scores = values @ weights
        return Fit(scores, weights, self.sides @ scores)


@dataclass(frozen=True)
class Strengths:
    """A row is a battle, worth 1 if the first system won and a half for a tie (Bradley and Terry, 1952)."""

    sides: Floats  # rows by systems: 1 for the first and -1 for the second
    least_surprise = 0.5  # an upset is always possible

    def fit(self, values: Floats, rows: Mask) -> Fit:
        sides = self.sides * rows[:, None]
        battles = np.abs(sides).T @ np.abs(sides)
        most = np.diag(battles) / 2
        leads = np.clip((values - 0.5) @ sides, -most, most)  # corrected values may overshoot
        np.fill_diagonal(battles, 0)
        scores = np.zeros(len(most))
        for _ in range(_STEPS):
            chance = expit(scores[:, None] - scores)
            spread = battles * chance * (1 - chance)
            inverse = np.linalg.inv(np.diag(spread.sum(axis=1) + _RIDGE) - spread)
            step = inverse @ (leads - (battles * (chance - 0.5)).sum(axis=1) - _RIDGE * scores)
            scores += step / max(1.0, np.abs(step).max())  # a full step can overshoot
            if np.abs(step).max() < 1e-9:
                break
        return Fit(scores, sides @ inverse, expit(self.sides @ scores))


def islands(took_part: Floats | Mask) -> Ints:
    """From 0, a number for each system, which it shares with all that a chain of rows links it to."""
    return np.asarray(connected_components(took_part.T @ took_part)[1])


class Labelled(NamedTuple):
    rows: Ints
    values: Floats
    weights: Floats  # how many rows each stands for


@dataclass(frozen=True)
class Standings:
    """What is known of the scores: a mixture of normal distributions, often of only one.

    A contrast is a row of weights on the systems, such as 1 and -1 for a difference.
    """

    scores: Floats  # with errors left out
    known: Mask  # false for a system of which there is too little to say anything
    shares: Floats  # of each part of the mixture
    means: Floats  # parts by systems, with errors at the middle of their range
    covariances: Floats
    slack: Floats  # rows in error by systems: how far each could move each score

    def interval(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """The 95% one of each contrast, from errors at their worst to errors at their best."""
        means, errors, slack = self._of(contrasts)
        ends = []
        for share in (TAIL, 1 - TAIL):
            each = means + ndtri(share) * errors
            low, high = each.min(axis=0), each.max(axis=0)
            for _ in range(_STEPS):
                middle = (low + high) / 2
                over = self.shares @ ndtr((middle - means) / errors) > share
                low, high = np.where(over, low, middle), np.where(over, middle, high)
            ends.append(low)
        values = contrasts @ self.scores
        return np.minimum(values, ends[0] - slack), np.maximum(values, ends[1] + slack)

    def _of(self, contrasts: Floats) -> tuple[Floats, Floats, Floats]:
        variances = np.array([((contrasts @ own) * contrasts).sum(axis=1) for own in self.covariances])
        slack = np.array([np.abs(self.slack @ contrast).sum() for contrast in contrasts])
        return self.means @ contrasts.T, np.sqrt(np.maximum(variances, 1e-18)), slack

    @cached_property
    def _doubts(self) -> Floats:
        """Systems by systems: the chance that the first is not ahead of the second."""
        each = np.eye(len(self.scores))
        means, errors, slack = self._of((each[:, None] - each).reshape(-1, len(each)))
        doubts = (self.shares @ ndtr((slack - means) / errors)).reshape(each.shape)
        return np.where(np.outer(self.known, self.known), doubts, 1.0)

    def ahead(self, tail: float = TAIL) -> Mask:
        """Systems by systems: whether the first is ahead of the second, clearly enough to set their ranks.

        One of many rivals may beat the best system by luck. So those that lead a system share one chance of
        error, and each that is shown to be ahead adds to it (Benjamini and Hochberg, 1995, stepping down).
        """
        ahead = np.zeros(self._doubts.shape, dtype=bool)
        rivals = np.maximum(1, (self._doubts < 0.5).sum(axis=0))
        while True:
            allowed = tail * np.minimum(1, ALPHA / TAIL * (1 + ahead.sum(axis=0)) / rivals)
            if np.array_equal(self._doubts < allowed, ahead):
                return ahead
            ahead = self._doubts < allowed


@dataclass(frozen=True)
class Evidence:
    """What the judge said of each row. The intervals that follow are about new units like these."""

    model: Means | Strengths
    worst: Floats
    best: Floats  # it differs only for a row in error
    unit: Ints
    errors_fail: bool = False  # whether a plain score has errors at their worst, or leaves them out

    @property
    def middle(self) -> Floats:
        return (self.worst + self.best) / 2

    @property
    def errors(self) -> Mask:
        return self.worst < self.best

    def counts(self, rows: Ints | Mask) -> Ints:
        """How many of these rows each system is in."""
        return np.asarray(np.count_nonzero(self.model.sides[rows], axis=0))

    def by_judge(self) -> Standings:
        rows = np.arange(len(self.unit))
        fit = self.model.fit(self.middle, rows >= 0)
        covariance = _covariance(self, rows, fit.weights, self.middle - fit.expected)
        known = self._in_several_units(~self.errors)
        found = Standings(fit.scores, known, np.ones(1), fit.scores[None], covariance[None], fit.weights[:0])
        return self._with_errors(found, fit, self.middle, self.errors)

    def by_labels(self, labelled: Labelled) -> Standings:
        """By people's values, of which only a few are known: a regression estimator (Särndal et al., 1992).

        Each system's own bias is a term of the regression, so a poor judge widens the intervals, and does
        not move them. A row in error keeps its whole range, unless it has a label.
        """
        model, judged, sound = self.model, self.middle, ~self.errors
        usable = sound[labelled.rows]
        rows, said, weights = labelled.rows[usable], labelled.values[usable], labelled.weights[usable]
        terms = np.column_stack([model.sides, np.ones(len(sound)), judged - judged.mean()]) * sound[:, None]
        ridge = np.array([*[1e-6] * (terms.shape[1] - 1), _SLOPE_RIDGE]) * labelled.weights.mean()
        weighted = terms[rows] * weights[:, None]
        inverse = np.linalg.inv(weighted.T @ terms[rows] + np.diag(ridge))
        predicted = judged + terms @ (inverse @ weighted.T @ (said - judged[rows]))
        predicted[labelled.rows[~usable]] = labelled.values[~usable]
        residuals, values = said - predicted[rows], predicted.copy()
        values[rows] += weights * residuals
        fit = model.fit(values, np.ones_like(sound))

        # A label moves the scores through its own row, and through the predictions for all the others.
        through_terms = inverse @ (terms.T @ fit.weights - weighted.T @ fit.weights[rows])
        pull = weights[:, None] * fit.weights[rows] + weighted @ through_terms
        leverage = np.minimum(0.9, (weighted @ inverse * terms[rows]).sum(axis=1))
        covariance = partial(_covariance, self, rows, pull, residuals / np.sqrt(1 - leverage))
        of_run = _totals(fit.weights * (predicted - fit.expected)[:, None], self.unit)
        untold = ridge[:, None] * through_terms / 2  # of the terms that these labels cannot tell apart
        known = (self.counts(rows) >= FEWEST_LABELS) & self._in_several_units(rows)

        if isinstance(model, Strengths):
            part, of_labels = len(rows) / max(1, sound.sum()), covariance(0 * of_run)
            noise = (1 - part) * of_labels + untold.T @ untold + np.diag(_VAGUE * ~known)
            shares, means, covariances = _pooled(fit.scores, noise, model.fit(judged, sound).scores)
            covariances += of_run.T @ of_run + part * of_labels
        else:
            shares, means = np.ones(1), fit.scores[None]
            covariances = (covariance(of_run) + untold.T @ untold)[None]
        found = Standings(shares @ means, known, shares, means, covariances, fit.weights[:0])
        return self._with_errors(found, fit, values, ~sound & ~np.isin(range(len(sound)), labelled.rows))

    def _with_errors(self, found: Standings, fit: Fit, values: Floats, errors: Mask) -> Standings:
        """`fit` is of `values`, in which the `errors` stand at the middle of their range."""
        if not errors.any():
            return found
        plain = self.model.fit(np.where(errors, self.worst, values), ~errors | self.errors_fail)
        slack = fit.weights[errors] * (self.best - self.middle)[errors, None]
        return replace(found, scores=found.scores + plain.scores - fit.scores, slack=slack)

    def _in_several_units(self, rows: Ints | Mask) -> Mask:
        return np.asarray((_totals(np.abs(self.model.sides[rows]), self.unit[rows]) > 0).sum(axis=0) > 1)

    def looks_random(self, rows: Ints) -> bool:
        """False where these are plainly not like the rest of their systems' rows, in what the judge said."""
        sides = self.model.sides
        deviations = self.middle - self.model.fit(self.middle, np.ones(len(sides), dtype=bool)).expected
        labelled = np.isin(range(len(sides)), rows)
        checks = [(np.abs(side) > 0, side * deviations) for side in sides.T if side[rows].any()]
        # Systems may have unequal shares of the labels, so over all of them only a standard score compares.
        sizes = np.abs(sides) @ np.sqrt(deviations**2 @ np.abs(sides) / np.abs(sides).sum(axis=0))
        checks.append((sizes > 1e-9, deviations / np.maximum(sizes, 1e-9)))
        return all(
            is_random_sample(values[own], np.flatnonzero(labelled[own]), self.unit[own], len(checks))
            for own, values in checks
            if labelled[own].sum() >= _FEWEST_TO_TEST
        )


def _pooled(scores: Floats, noise: Floats, judged: Floats) -> tuple[Floats, Floats, Floats]:
    """A vote says little, so each system borrows from how the judge fares on the rest (Fay and Herriot).

    People's strengths lie near a line through the judge's. How near is learnt from the labels, and any one
    system may lie far off it. Gives the share, the mean and the covariance of each such case.
    """
    line = np.column_stack([np.ones(len(judged)), judged - np.median(judged)])
    # The further out the judge puts a system, the more wrong it can be. That keeps it from tilting the line.
    outliers = np.vstack([np.zeros(len(judged)), np.diag(_OUTLIER_SPREAD**2 * (1 + line[:, 1] ** 2))])
    evidence, means, covariances = [], [], []
    for spread, outlier in product(_SPREADS, outliers):
        total = _VAGUE * line @ line.T + np.diag(spread**2 + outlier) + noise
        inverse = np.linalg.inv(total)
        prior = _OUTLIER_ODDS if outlier.any() else 1
        evidence.append(np.log(prior) - (np.linalg.slogdet(total)[1] + scores @ inverse @ scores) / 2)
        means.append(scores - noise @ inverse @ scores)
        covariances.append(noise - noise @ inverse @ noise)
    shares = softmax(evidence)
    kept = shares > 1e-6
    return shares[kept] / shares[kept].sum(), np.array(means)[kept], np.array(covariances)[kept]


def _covariance(
    evidence: Evidence, rows: Ints, pull: Floats, deviations: Floats, of_run: Floats | None = None
) -> Floats:
    """The scores' sampling error, from how far each of `rows` deviates, and its pull on each score.

    Where the rows are the labelled ones, `of_run` has each unit's further effect on each score.
    """
    sides, unit, units = evidence.model.sides[rows], evidence.unit[rows], evidence.unit.max() + 1
    moves = _totals(pull * deviations[:, None], unit, units)
    mass = _totals(np.abs(pull * sides), unit, units)  # units by systems
    signed = _totals(np.abs(pull) * sides * deviations[:, None], unit, units)
    squares, squared = (signed / np.maximum(mass, 1e-12)) ** 2, (mass**2).sum(axis=0) + 1e-24
    count = np.maximum(2, mass.sum(axis=0) ** 2 / squared)
    # Each system is given one more unit, which deviates as those that do deviate typically do, and by the
    # whole range if none of its own did. So no interval is narrow only for want of a rare fault.
    typical, added = (squares**2).sum() / max(squares.sum(), 1e-12), 0.0
    if of_run is not None:
        # A few labels say little of their own spread, so it is moved towards that of all (Smyth, 2004).
        usual, borrowed = squares.sum() / max(1, np.count_nonzero(mass)), _BORROWED / (_BORROWED + count)
        moves, added = moves * np.sqrt(1 - borrowed) + of_run, borrowed * usual * squared
        typical = max(0.0, typical - 3 * usual)  # what a normal distribution would not have
        count = np.clip(effective_units(evidence.unit), 2, count + _BORROWED)
    surprise = np.maximum(typical + (1 + (squares > 1e-9).sum(axis=0)) ** -2.0, evidence.model.least_surprise)
    added += surprise * (squared / np.maximum(mass.sum(axis=0), 1e-9)) ** 2
    # Student's t, as a wider normal distribution for each system (Cochran and Cox, 1957).
    widening = stdtrit(count - 1, TAIL) / ndtri(TAIL) * np.sqrt(count / (count - 1))
    return np.asarray((moves.T @ moves + np.diag(added)) * np.outer(widening, widening))


def _totals(columns: Floats, group: Ints, groups: int = 0) -> Floats:
    return np.column_stack([np.bincount(group, column, groups) for column in columns.T])
