"""Drawing labels for a pass rate: most often where the raters' verdict is hardest to foretell."""

from collections.abc import Sequence

import numpy as np

from calibrant._stats.design import Floats, Ints
from calibrant._stats.logistic import pass_chances
from calibrant._stats.tables import varies

FEWEST_TO_LEARN = 20

_EVEN_SHARE = 0.2  # of the labels are spread evenly, in case the model is wrong


def active_round(
    features: Floats, labelled: Ints, passed: Floats, left: Ints, size: int, start: float
) -> tuple[Ints, Floats]:
    """The rows to label next, and the chance that each had (Zrnic and Candes, 2024).

    `features` starts with the overall. `left` holds the rows not yet drawn, in a random order, and `start`
    is a random number from 0 to 1. The draw is systematic, so that it is spread over the scores.
    """
    ranking, rates = features[left, 0], np.ones(len(left))
    if len(labelled) >= FEWEST_TO_LEARN and varies(passed):
        ranking = pass_chances(features, labelled, passed).everyone[left]
        doubt = np.sqrt(ranking * (1 - ranking))
        rates = (1 - _EVEN_SHARE) * doubt / doubt.mean() + _EVEN_SHARE
    order = np.argsort(ranking.round(9), kind="stable")
    chances = _chances(rates[order], size)
    picked = np.searchsorted(np.cumsum(chances)[:-1], start + np.arange(size), side="right")
    return left[order[picked]], chances[picked]


def _chances(rates: Floats, size: int) -> Floats:
    """In proportion to `rates`, adding up to `size`, and none above 1."""
    certain = np.zeros(len(rates), dtype=bool)
    while not certain.all():
        chances = np.where(certain, 1.0, rates * (size - certain.sum()) / rates[~certain].sum())
        if chances.max() <= 1:
            return chances
        certain |= chances >= 1
    return np.ones(len(rates))


def active_weights(rounds: Sequence[Floats]) -> Floats:
    """The pool items that each drawn item stands for, from the chances in each round.

    Each round estimates what the earlier ones left, whose own items are known by then (Des Raj, 1956). That
    is unbiased however its chances were chosen. The rounds' estimates are averaged by their sizes.
    """
    shares = np.array([len(chances) for chances in rounds]) / sum(map(len, rounds))
    later = 1 - np.cumsum(shares)
    return np.concatenate([shares[index] / chances + later[index] for index, chances in enumerate(rounds)])
