"""Simulated periods of judged traffic, for the simulations of `trend` and of `compare`.

There are four criteria of five levels. Part of an item's quality is shared by its criteria and its group.
Each judgment adds noise. The mean quality is set to give the wanted pass rate.
"""

from functools import cache

import numpy as np

from calibrant import Rubric
from calibrant._results.table import CRITERIA, OVERALL, PASS_RATE, Scores, ScoreTable

NAMES = "abcd"
LEVELS = {level: f"Level {level}." for level in range(1, 6)}
RUBRIC = Rubric.load(
    {"name": "simulated", "criteria": [{"name": name, "question": "?", "levels": LEVELS} for name in NAMES]}
)
SLICES = 5
_SHARED, _OWN, _NOISE = 0.5, 0.6, 0.3  # standard deviations, in levels


def qualities(rng, items, size=1):
    """Around 0, with a row for each item. Each `size` rows are a group."""
    shared = rng.normal(0, _SHARED, (-(-items // size), 1)).repeat(size, axis=0)[:items]
    return shared + rng.normal(0, _OWN, (items, len(NAMES)))


def values_at(rng, quality, mean):
    return (np.clip((quality + mean + rng.normal(0, _NOISE, quality.shape)).round(), 1, 5) - 1) / 4


@cache
def _rates():
    rng = np.random.default_rng(1)
    quality, means = qualities(rng, 400_000), np.linspace(1.5, 6, 46)
    rates = [(values_at(rng, quality, mean).mean(axis=1) >= RUBRIC.threshold).mean() for mean in means]
    return rates, means


def mean_for(rate):
    return np.interp(rate, *_rates())


def table(values, items, size=1, lost=False):
    """`items` numbers the rows, and each `size` numbers are a group. The rows `lost` are wholly in error."""

    def scores(own, **rest):
        return Scores(np.where(lost, 0.0, own), np.where(lost, 1.0, own), **rest)

    overall = values.mean(axis=1)
    figures = {
        PASS_RATE: scores(1.0 * (overall >= RUBRIC.threshold), errors_fail=True),
        OVERALL: scores(overall),
    }
    figures |= {CRITERIA + name: scores(own, ends=(1, 5)) for name, own in zip(NAMES, values.T, strict=True)}
    groups = -1 - items // size
    return ScoreTable(figures, {"slice": groups % SLICES}, items, items, items, groups, items)
