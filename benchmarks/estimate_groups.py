"""The gate on labels where items come in groups: its false passes, and its interval's coverage and width.

Each trial draws new groups, and the truth is the pass rate of all possible groups. The gate's minimum is just
above that, so every pass is false. In rounds, the gate is tried after each of eight.

    python benchmarks/estimate_groups.py [--trials 1000] [--seed 2]
"""

import argparse
import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from calibrant._stats.design import Design
from calibrant._stats.looks import look_tails
from calibrant._stats.prevalence import prediction_powered
from calibrant._stats.strata import active_round, active_weights

TRUTH = 0.8
ITEMS = 480


def draw_run(random, groups, world):
    """People's verdicts, the judge's features and each item's group."""
    unit = np.arange(ITEMS) % groups
    shared, own = random.normal(size=groups)[unit], random.normal(size=ITEMS)
    if world == "a tenth of groups fail whole":
        passed = (shared > ndtri(0.1)) & (own > ndtri(1 - TRUTH / 0.9))
        seen = np.where(shared > ndtri(0.1), own, -2)
    else:
        quality = np.sqrt(0.3) * shared + np.sqrt(0.7) * own
        passed = quality > ndtri(1 - TRUTH)
        seen = own if world == "the judge is blind to groups" else quality
    overall = expit(seen + 0.6 * random.normal(size=ITEMS) + 1.5)
    return passed.astype(float), np.column_stack([overall, overall > 0.7]), unit


def at_once(random, passed, features, unit, labels):
    rows = random.choice(ITEMS, labels, replace=False)
    yield prediction_powered(passed[rows], rows, features, unit, Design.random(unit[rows]))[0]


def in_rounds(random, passed, features, unit, labels):
    shuffled, rows, chances = random.permutation(ITEMS), np.array([], dtype=np.intp), []
    for number in range(1, 9):
        left = shuffled[~np.isin(shuffled, rows)]
        new, chance = active_round(features, rows, passed[rows], left, labels // 8, random.random())
        rows = np.append(rows, new)
        chances.append(chance)
        tails = look_tails([labels // 8] * number, 8)
        design = replace(Design.random(unit[rows]), weight=active_weights(chances), tails=tails)
        if len(rows) >= 30:
            yield prediction_powered(passed[rows], rows, features, unit, design)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    random, rows = np.random.default_rng(arguments.seed), []
    worlds = ("groups differ", "the judge is blind to groups", "a tenth of groups fail whole")
    settings = [*itertools.product(worlds, (20, 96)), (worlds[0], ITEMS)]
    ways = ((at_once, 60), (at_once, ITEMS), (in_rounds, 200))
    for (world, groups), (way, labels) in itertools.product(settings, ways):
        trials = [
            list(way(random, *draw_run(random, groups, world), labels)) for _ in range(arguments.trials)
        ]
        rows.append(
            {
                "world": world,
                "groups": groups,
                "labels": f"{labels} {way.__name__}",
                "false passes": np.mean([any(one.bounds.low > TRUTH for one in own) for own in trials]),
                "coverage": np.mean([own[-1].low <= TRUTH <= own[-1].high for own in trials]),
                "width": np.mean([own[-1].high - own[-1].low for own in trials]),
            }
        )
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
