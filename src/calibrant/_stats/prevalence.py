"""The share of a run that the raters would pass, from the judge's scores and labels for a few items."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from calibrant._stats.design import Floats, Ints, design_effect
from calibrant._stats.figure import TAIL, Figure
from calibrant._stats.tables import varies

BY_GROUP = 1.25  # a design effect above this shows that the labels came in whole groups

_DRAWS = 20_000
_SEED = 1978
# Labels in which the judge is seldom wrong understate how wrong it can be, so the interval supposes at least
# this much squared error: about that of four wholly wrong items.
_LEAST_ERROR = 4.0


@dataclass(frozen=True)
class Prediction:
    figure: Figure
    labels_worth: float  # how many labels of random items would, alone, give the same variance


def prediction_powered(passed: Floats, labelled: Ints, overall: Floats, unit: Ints) -> Prediction:
    """PPI++ (Angelopoulos, Duchi and Zrnic, 2023) for a random subset, `labelled`, of the run's items.

    The labels' pass rate is moved by a slope times how far the labelled items' mean `overall` is from the
    whole run's. The slope that minimises the variance is the regression's. It is not held under 1, since
    `overall` is no probability: it often spans less than the verdicts do.
    """
    n, total = len(labelled), len(overall)
    centred = overall[labelled] - overall[labelled].mean()
    slope = (
        max(0.0, float((centred * passed).sum() / (centred**2).sum())) if varies(centred) and n > 3 else 0.0
    )
    gap = overall.mean() - overall[labelled].mean()
    value = float(np.clip(passed.mean() + slope * gap, 0, 1))
    if not varies(passed):
        size = n / label_clustering(passed, labelled, unit)
        return Prediction(_wilson(value, size, n), size)

    residuals = passed - passed.mean() - slope * centred
    spread = float(passed.var(ddof=1))
    error = max(float((residuals**2).sum()), min(_LEAST_ERROR, spread * (n - 1)))
    freedom = n - 1 - (slope > 0)
    leverage = gap**2 / (centred**2).sum() if slope else 0.0
    clustering = label_clustering(residuals, labelled, unit)
    variance = error / freedom * (1 / n - 1 / total + leverage) * clustering + spread / total
    if clustering > BY_GROUP:
        freedom = min(freedom, len(set(unit[labelled])) - 1)
    return Prediction(_wilson(value, spread / variance, freedom), float(spread / variance))


def label_clustering(values: Floats, labelled: Ints, unit: Ints) -> float:
    """The design effect of the labelled items, as far as they were drawn by group and not one by one."""
    together, in_run = (
        float((sizes * (sizes - 1)).sum()) for sizes in map(np.bincount, (unit[labelled], unit))
    )
    if not together:
        return 1.0
    by_chance = in_run * len(labelled) * (len(labelled) - 1) / (len(unit) * (len(unit) - 1))
    return 1 + max(0.0, 1 - by_chance / together) * (design_effect(values, unit[labelled]) - 1)


def rogan_gladen(passed: Floats, labelled: Ints, judged: Floats, unit: Ints) -> Figure:
    """Rogan and Gladen's (1978) correction of the judge's pass rate by its true-pass and true-fail rates.

    The interval draws all three rates from their Jeffreys posteriors, so it carries the uncertainty of the
    labels and of the run. A draw in which the judge is no better than chance could mean any pass rate.
    """
    if not varies(passed):
        return Figure.undefined("it needs items that the labels pass and items that they fail")
    own, groups = judged[labelled], unit[labelled]
    shares = (
        (judged, unit),
        (own[passed == 1], groups[passed == 1]),
        (own[passed == 0], groups[passed == 0]),
    )
    rate, true_pass, false_pass = (float(hits.mean()) for hits, _ in shares)
    if true_pass <= false_pass:
        return Figure(None, 0.0, 1.0, "on these labels the judge's verdict is no better than chance")
    random = np.random.default_rng(_SEED)
    rates, true_passes, false_passes = (_posterior(random, *share) for share in shares)
    useful = true_passes > false_passes
    draws = np.clip((rates - false_passes) / (true_passes - false_passes), 0, 1)
    low, high = (
        np.quantile(np.where(useful, draws, 0), TAIL),
        np.quantile(np.where(useful, draws, 1), 1 - TAIL),
    )
    value = (rate - false_pass) / (true_pass - false_pass)
    if not 0 <= value <= 1:
        note = (
            "the judge's pass rate lies outside what its error rates allow, so they may not hold for this run"
        )
        return Figure(float(np.clip(value, 0, 1)), float(low), float(high), note)
    return Figure(value, min(value, float(low)), max(value, float(high)))


def _posterior(random: np.random.Generator, hits: Floats, unit: Ints) -> Floats:
    effect = design_effect(hits, unit)
    return random.beta(hits.sum() / effect + 0.5, (1 - hits).sum() / effect + 0.5, _DRAWS)


def _wilson(rate: float, size: float, freedom: int) -> Figure:
    """Wilson's interval, with a continuity correction, for a rate that is worth `size` labels."""
    z = -stdtrit(max(1, freedom), TAIL)

    def end(sign: int) -> float:
        near = float(np.clip(rate + sign / (2 * size), 0, 1))
        reach = z * np.sqrt(near * (1 - near) / size + z**2 / (4 * size**2))
        return float(np.clip((near + z**2 / (2 * size) + sign * reach) / (1 + z**2 / size), 0, 1))

    return Figure(rate, min(rate, end(-1)), max(rate, end(1)))
