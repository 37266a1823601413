"""The share of outputs that the raters would pass, from the judge's scores and labels for a few of them.

Each interval is about new outputs like the run's, as the judge's own is. Where the items come in groups, such
as conversations, that means new groups.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.special import expit, ndtri, stdtrit

from calibrant._stats.agreement import share
from calibrant._stats.design import Design, Floats, Ints, design_effect
from calibrant._stats.figure import TAIL, Bounds, Figure, Tails
from calibrant._stats.resampling import varies

_NOT_RANDOM = 0.001  # the share of random samples that are taken for picked ones
_BY_GROUP = 1.25  # a design effect above this shows that the labels came in whole groups
# Labels in which the judge is seldom wrong understate how wrong it can be, so the interval supposes at least
# this much squared error: about that of four wholly wrong items.
_LEAST_ERROR = 4.0

_PENALTY = 1.0  # on standardised features
_INTERCEPT_PENALTY = 0.01  # so that labels which all agree still have a fit
_STEPS = 50

_DRAWS = 20_000
_SEED = 1978


def logistic_fit(x: Floats, y: Floats, penalty: Floats) -> tuple[Floats, Floats, Floats]:
    """Ridge logistic regression, by Newton's method: the slopes, the fitted chances and the curvature."""
    slopes = np.zeros(x.shape[1])
    for _ in range(_STEPS):
        chance = expit(x @ slopes)
        curvature = (x.T * (chance * (1 - chance))) @ x + np.diag(penalty)
        step = np.linalg.solve(curvature, x.T @ (y - chance) - penalty * slopes)
        slopes += step / max(1.0, np.abs(step).max() / 2)  # a full step can overshoot
        if np.abs(step).max() < 1e-8:
            break
    return slopes, chance, curvature


def pass_chances(features: Floats, labelled: Ints, passed: Floats) -> tuple[Floats, Floats]:
    """By a ridge logistic model: for each row of `features`, and for each labelled one from a fit without it.

    Leaving one out is one Newton step (Pregibon, 1981).
    """
    spread = features.std(axis=0)
    varied = spread > 1e-9
    standard = (features[:, varied] - features[:, varied].mean(axis=0)) / spread[varied]
    everyone = np.column_stack([np.ones(len(features)), standard])
    x = everyone[labelled]
    penalty = np.full(x.shape[1], _PENALTY)
    penalty[0] = _INTERCEPT_PENALTY

    slopes, chance, curvature = logistic_fit(x, passed, penalty)
    leverage = (x * np.linalg.solve(curvature, x.T).T).sum(axis=1)
    left_out = x @ slopes - leverage * (passed - chance) / (1 - leverage * chance * (1 - chance))
    return expit(everyone @ slopes), expit(left_out)


def prediction_powered(
    passed: Floats, labelled: Ints, features: Floats, unit: Ints, design: Design
) -> tuple[Figure, float]:
    """The pass rate, and how many labels would be as precise without the judge.

    It is prediction-powered inference (Angelopoulos et al., 2023): the run's mean chance of passing, by a
    model learnt from these very labels, plus the weighted mean of the model's errors on labelled items that
    it was not fitted to. A poor model makes it less precise, and does not bias it. `features` and `unit` have
    a row for each item of the run, and `design` one for each of `labelled`.

    The interval covers two others. Wilson's holds where the labels are few, and that over the run's groups
    holds where the groups are few, however many of their items are labelled.
    """
    n, total = len(labelled), len(features)
    if not varies(passed):
        size = design.effective_size(passed) if design.weighted else n / _clustering(passed, labelled, unit)
        of_labels = _wilson(float(passed[0]), size, n, design.tails)
        return _over_groups(of_labels, np.full(total, passed[0]), unit, design.tails), size

    # A labelled item's own label is in the model that predicts it, so its left-out chance is used.
    corrected, left_out = pass_chances(features, labelled, passed)
    corrected[labelled] = left_out
    residuals = passed - left_out
    weight = design.weight / design.weight.sum() * total
    corrected += design.mean(residuals)
    residuals -= design.mean(residuals)
    corrected[labelled] += weight * residuals
    value = float(passed.mean() if n == total else np.clip(corrected.mean(), 0, 1))

    rate = design.mean(passed)
    spread = rate * (1 - rate) * n / (n - 1)
    squares = residuals**2 + max(0.0, min(_LEAST_ERROR, spread * (n - 1)) - (residuals**2).sum()) / n
    variance = float((weight * np.maximum(weight - 1, 0) * squares).sum()) / total**2 * n / (n - 1)
    effect = 1.0 if design.weighted else _clustering(residuals, labelled, unit)
    size = float(spread / (variance * effect + spread / total))
    # A few whole groups may happen to be alike, so their design effect alone is not trusted.
    by_group = effect > _BY_GROUP or _drawn_by_group(labelled, unit) > 0.5
    freedom = len(set(unit[labelled])) - 1 if by_group else n - 1
    of_labels = _wilson(value, size, freedom, design.tails)

    # Half a label from either end, since values that vary and have a mean of 0 or 1 fit no beta distribution.
    corrected += np.clip(value, 0.5 / n, 1 - 0.5 / n) - corrected.mean()
    return _over_groups(of_labels, corrected, unit, design.tails), size


def _over_groups(figure: Figure, corrected: Floats, unit: Ints, tails: Tails) -> Figure:
    """Widened to the interval that the judge's pass rate has, but of each item's corrected verdict.

    How these differ between groups shows both the groups' own differences and the luck of which items were
    labelled. With every item labelled they are the raters' verdicts themselves.
    """
    sizes = np.bincount(unit)
    if sizes.max() == 1:
        return figure
    means = np.bincount(unit, corrected) / sizes
    groups = replace(Design.random(np.arange(len(sizes))), weight=sizes / sizes.mean(), tails=tails)
    return spanning([figure, share(means, groups)])


def _wilson(rate: float, size: float, freedom: int, tails: Tails) -> Figure:
    """Wilson's interval, with a continuity correction, for a rate that is worth `size` labels.

    Its bounds are the interval's ends, or wider where the labels are looked at round after round.
    """

    def end(sign: int, tail: float) -> float:
        z = -stdtrit(max(1, freedom), tail)
        near = float(np.clip(rate + sign / (2 * size), 0, 1))
        reach = z * np.sqrt(near * (1 - near) / size + z**2 / (4 * size**2))
        return float(np.clip((near + z**2 / (2 * size) + sign * reach) / (1 + z**2 / size), 0, 1))

    low, high = min(rate, end(-1, TAIL)), max(rate, end(1, TAIL))
    return Figure(rate, low, high, bounds=Bounds(min(low, end(-1, tails.accept)), high))


def _clustering(values: Floats, labelled: Ints, unit: Ints) -> float:
    """The design effect of the labelled items, as far as they were drawn by group and not one by one."""
    return 1 + _drawn_by_group(labelled, unit) * (design_effect(values, unit[labelled]) - 1)


def _drawn_by_group(labelled: Ints, unit: Ints) -> float:
    """Of the pairs of labelled items that share a group, the part that chance does not explain."""

    def together(units: Ints) -> float:
        sizes = np.bincount(units)
        return float((sizes * (sizes - 1)).sum() / (len(units) * (len(units) - 1)))

    return max(0.0, 1 - together(unit) / own) if (own := together(unit[labelled])) else 0.0


def is_random_sample(values: Floats, labelled: Ints, unit: Ints, checks: int = 1) -> bool:
    """False where the labelled items' mean is plainly too far from that of all, in one of some `checks`."""
    own = values[labelled]
    variance = values.var() * (1 / len(own) - 1 / len(values)) * _clustering(own, labelled, unit)
    reach = -ndtri(_NOT_RANDOM / 2 / checks) * np.sqrt(variance)
    return bool(abs(own.mean() - values.mean()) <= reach + 1e-9)


def rogan_gladen(passed: Floats, labelled: Ints, judged: Floats, unit: Ints) -> Figure:
    """Rogan and Gladen's (1978) correction of the judge's pass rate by its true-pass and true-fail rates.

    The interval draws all three rates from their Jeffreys posteriors, so it carries the uncertainty of the
    labels and of the run. A draw in which the judge is no better than chance could mean any pass rate.
    """
    if not varies(passed):
        return Figure.undefined("it needs items that the labels pass and items that they fail")
    # The judge's verdicts on the run, on what the raters pass, and on what they fail.
    parts = (np.arange(len(judged)), labelled[passed == 1], labelled[passed == 0])
    rate, true_pass, false_pass = (float(judged[rows].mean()) for rows in parts)
    if true_pass <= false_pass:
        return Figure(None, 0.0, 1.0, "on these labels the judge's verdict is no better than chance")
    random = np.random.default_rng(_SEED)
    rates, true_passes, false_passes = (_posterior(random, judged[rows], unit[rows]) for rows in parts)
    useful = true_passes > false_passes
    draws = np.clip((rates - false_passes) / (true_passes - false_passes), 0, 1)
    low = float(np.quantile(np.where(useful, draws, 0), TAIL))
    high = float(np.quantile(np.where(useful, draws, 1), 1 - TAIL))
    value = (rate - false_pass) / (true_pass - false_pass)
    if not 0 <= value <= 1:
        note = "the judge's pass rate lies outside what its error rates allow, so they may not hold here"
        return Figure(float(np.clip(value, 0, 1)), low, high, note)
    return Figure(value, min(value, low), max(value, high))


def _posterior(random: np.random.Generator, hits: Floats, unit: Ints) -> Floats:
    effect = design_effect(hits, unit)
    return random.beta(hits.sum() / effect + 0.5, (1 - hits).sum() / effect + 0.5, _DRAWS)


def spanning(figures: Iterable[Figure]) -> Figure:
    """The first figure, with an interval and bounds that cover those of all."""
    every = list(figures)
    if every[0].low is None:
        return every[0]
    low = min(0.0 if figure.low is None else figure.low for figure in every)
    high = max(1.0 if figure.high is None else figure.high for figure in every)
    bound = min(low, *(figure.bounds.low if figure.bounds else low for figure in every))
    return replace(every[0], low=low, high=high, bounds=Bounds(bound, high))
