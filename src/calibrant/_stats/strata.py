"""Dividing a scored pool into strata, and the order in which to draw from them."""

from collections.abc import Sequence

import numpy as np

from calibrant._stats.design import Floats, Ints, Mask, design_effect
from calibrant._stats.prevalence import pass_chances
from calibrant._stats.resampling import varies

MOST_STRATA = 6
UNKNOWN = -1  # a level that an error hides
NOT_APPLICABLE = -2

_LEAST_IN_ROUND = 4  # the first round has about this many items or more for each stratum
_BY_LEVEL = 1 / 3  # of the labels
_STEPS = 30
_FEWEST_TO_LEARN = 20  # labels, before a model of them steers a round
_EVEN_SHARE = 0.2  # of the labels are spread evenly, in case the model is wrong


def drawing_rates(levels: Ints) -> Floats:
    """How often to draw each item, as shares that add up to 1. `levels` has a column for each criterion.

    Most labels follow the pool, so that no item weighs much: those that the judge passes are where its
    misses are found. The criteria share the rest equally, as do the levels of each, so a rare one is seen.
    """
    even = np.full(len(levels), 1 / len(levels))
    wishes = []
    for column in levels.T:
        known = column >= 0
        if not known.any():
            continue
        wish = np.zeros(len(levels))
        wish[known] = 1 / np.bincount(column[known])[column[known]]
        wish[column == UNKNOWN] = wish[known].mean()
        wishes.append(wish / wish.sum())
    return np.asarray((1 - _BY_LEVEL) * even + _BY_LEVEL * np.mean(wishes or [even], axis=0))


def stratify(levels: Ints, passed: Mask, overall: Floats, rates: Floats, round_size: int) -> Ints:
    """Each item's stratum, from 0. The judge's passes and failures are kept apart where there is room."""
    most = int(np.clip(round_size // _LEAST_IN_ROUND, 1, MOST_STRATA))
    cells, cell = np.unique(np.column_stack([passed, levels]), axis=0, return_inverse=True)
    if len(cells) <= most:
        return cell.astype(np.intp)
    if most == 1:
        return np.zeros(len(cell), dtype=np.intp)
    sizes, drawn = np.bincount(cell), np.bincount(cell, rates)
    # Cells that are drawn about as often go together, and among those the ones with a like overall.
    rarity = np.round(2 * np.log2(drawn / sizes * len(cell)))
    order = np.lexsort((np.bincount(cell, overall) / sizes, -rarity))
    failing = order[cells[order, 0] == 0]
    passing = order[cells[order, 0] == 1]
    for_failing = most
    if len(passing):
        for_failing = int(np.clip(round(most * drawn[failing].sum()), 1, most - 1)) if len(failing) else 0
    stratum = np.zeros(len(cells), dtype=np.intp)
    stratum[failing] = _equal_parts(drawn[failing], for_failing)
    stratum[passing] = for_failing + _equal_parts(drawn[passing], most - for_failing)
    return np.unique(stratum[cell], return_inverse=True)[1].astype(np.intp)


def _equal_parts(amounts: Floats, parts: int) -> Ints:
    """Which of `parts` runs of about equal total each amount falls in. A large one fills only one."""
    amounts = _chances(amounts, parts)
    return (np.cumsum(amounts) - amounts / 2).astype(np.intp)


def drawing_order(
    stratum: Ints, rates: Floats, unit: Ints, random: Floats, size: int, groups: int
) -> tuple[Ints, Floats]:
    """The pool's rows in the order in which to draw them, and for each of those the draw that it is due by.

    `random` has two numbers from 0 to 1 for each row. Each stratum gives one item first, and then its share
    by Webster's method. Each group's items come at even intervals from a random start. So any start of the
    order is spread over both.

    One item of a group is then brought forward: for the first `groups`, and for any more that would come
    within two rounds of this `size` and fit into one. It is due by when its group would surely have come.
    """
    shares = np.bincount(stratum, rates).round(12)
    rates = (shares / np.bincount(stratum))[stratum]
    interval = 1 / np.bincount(unit, rates)[unit]
    start = np.bincount(unit, random[:, 0])[unit] % 1
    rank = _ranks_within(stratum, (start + _ranks_within(unit, random[:, 1] / rates)) * interval)
    order = np.lexsort((stratum, np.where(rank, rank + 0.5, 0) / shares[stratum]))

    firsts = first_of_each(unit[order])
    reached = max(groups, min(size, int(np.searchsorted(firsts, 2 * size))))
    horizon = firsts[reached] if reached < len(firsts) else len(order)
    early = np.isin(np.arange(len(order)), firsts[:reached])
    due = np.where(early, np.minimum(horizon, interval[order]), 1.0)
    moved = np.argsort(~early & (rank[order] > 0), kind="stable")
    return order[moved], due[moved].round(1)


def first_of_each(values: Ints) -> Ints:
    """The positions at which a new value comes."""
    return np.sort(np.unique(values, return_index=True)[1])


def _ranks_within(part: Ints, key: Floats) -> Ints:
    order = np.lexsort((key, part))
    ranks = np.empty(len(part), dtype=np.intp)
    ranks[order] = np.arange(len(part)) - np.searchsorted(part[order], part[order])
    return ranks


def effective_pool(stratum: Ints, unit: Ints) -> float:
    """How many independent items would show the strata's shares as well as this pool does."""
    effects = [design_effect((stratum == number).astype(float), unit) for number in np.unique(stratum)]
    return len(stratum) / max(effects)


def stratified_weights(sizes: Floats, drawn: Ints, due: Floats) -> Floats:
    """The pool items that each drawn item stands for. `drawn` holds their strata.

    An item that was brought forward counts by the chance that it would have come by now in any case. Those
    chances add up to how far the order has really got, on which they in turn depend.
    """
    counts = np.ones(len(drawn))
    for _ in range(_STEPS):
        counts = np.minimum(1, counts.sum() / due)
    return np.asarray(sizes[drawn] * counts / np.bincount(drawn, counts)[drawn])


def active_round(
    features: Floats, labelled: Ints, passed: Floats, left: Ints, size: int, start: float
) -> tuple[Ints, Floats]:
    """The rows to label next, and the chance that each had (Zrnic and Candes, 2024).

    `features` starts with the overall. `left` holds the rows not yet drawn, in a random order, and `start`
    is a random number from 0 to 1. The draw is systematic, so that it is spread over the scores.
    """
    ranking, rates = features[left, 0], np.ones(len(left))
    if len(labelled) >= _FEWEST_TO_LEARN and varies(passed):
        ranking = pass_chances(features, labelled, passed)[0][left]
        doubt = np.sqrt(ranking * (1 - ranking))
        rates = (1 - _EVEN_SHARE) * doubt / doubt.mean() + _EVEN_SHARE
    order = np.argsort(ranking.round(9), kind="stable")
    picked, chances = systematic_draw(rates[order], size, start)
    return left[order[picked]], chances


def systematic_draw(rates: Floats, size: int, start: float) -> tuple[Ints, Floats]:
    """Positions at even steps along `rates`, from a random `start` of 0 to 1, and the chance of each."""
    chances = _chances(rates, size)
    picked = np.searchsorted(np.cumsum(chances)[:-1], start + np.arange(size), side="right")
    return picked, chances[picked]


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
