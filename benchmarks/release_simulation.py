"""How often a gate passes a release that people would not, and how often it passes one that they would.

Each trial calibrates a judge and, only where it is accepted, gates releases of known quality on their pass
rate and on their mean. A poor release is just under its minimum, and a good one is well above it. It runs
the product's acceptance rule, intervals and allowance on arrays, without the files around them.

    python benchmarks/release_simulation.py [--trials 1000] [--seed 12] [--labels HOW] [--judge NAME]
"""

import argparse
import itertools

import numpy as np
from rounds import ROUND_SIZE, Look, Pool, Rounds, until_decided
from scipy.special import ndtr

from calibrant._calibration.sampling.plan import MOST_ROUNDS
from calibrant._stats.agreement import recall
from calibrant._stats.intervals import mean_bounds
from calibrant._stats.leniency import Split, borderline_misses, least_by_people, splits_by_score

LABELS = 200  # unless they come in rounds, from a pool
POOL = 2000
ITEMS = 400  # in a release
GROUP = 5
WITHIN_GROUP = 0.5  # the correlation of the items' quality, and of the judge's mistakes
JUST_UNDER = 0.002  # of the scale

VALUES = np.linspace(0, 1, 5)  # of five levels, of which the top two pass
PASSES = (VALUES >= 0.7).astype(float)

# The shares of people's levels, worst first. In calibration 12% fail.
CALIBRATION = (0.02, 0.04, 0.06, 0.33, 0.55)
POOR = {
    "poor, as in calibration": CALIBRATION,
    "poor, five times the failures": (0.1, 0.2, 0.3, 0.15, 0.25),
    "poor, all a level lower": (0.06, 0.06, 0.33, 0.45, 0.1),
    "poor, only borderline and perfect": (0, 0, 0.2, 0.05, 0.75),
}
GOOD = {  # with the minimum pass rate and the minimum mean
    "good: 95% for 80%, 0.87 for 0.75": ((0.01, 0.015, 0.025, 0.38, 0.57), 0.8, 0.75),
    "good: 90% for 80%, 0.85 for 0.75": ((0.02, 0.03, 0.05, 0.33, 0.57), 0.8, 0.75),
}

# For each of people's levels, the chances of the judge's.
JUDGES = {
    "fair": (  # it misses 10% of the failures, and fails 3% of the rest
        (0.7, 0.2, 0.05, 0.05, 0),
        (0.1, 0.65, 0.18, 0.07, 0),
        (0, 0.12, 0.74, 0.12, 0.02),
        (0, 0.01, 0.05, 0.79, 0.15),
        (0, 0, 0.012, 0.118, 0.87),
    ),
    "lenient": (  # 45% and 1%
        (0.3, 0.2, 0.15, 0.3, 0.05),
        (0, 0.35, 0.25, 0.33, 0.07),
        (0, 0.02, 0.46, 0.42, 0.1),
        (0, 0, 0.02, 0.73, 0.25),
        (0, 0, 0.004, 0.076, 0.92),
    ),
    "blurred": (  # 35% and 8%, all of them next to the threshold
        (1, 0, 0, 0, 0),
        (0, 0.8, 0.2, 0, 0),
        (0, 0, 0.3, 0.7, 0),
        (0, 0, 0.21, 0.79, 0),
        (0, 0, 0, 0, 1),
    ),
}


def draw(random, judge, shares, items, grouped):
    """People's levels, the judge's, and each item's group."""
    unit = np.arange(items) // (GROUP if grouped else 1)
    shared, own = random.standard_normal((2, 2, items))
    quality, mistake = ndtr(WITHIN_GROUP**0.5 * shared[:, unit] + (1 - WITHIN_GROUP) ** 0.5 * own)
    people = np.searchsorted(np.cumsum(shares)[:-1], quality)
    judged = (mistake[:, None] > np.cumsum(judge, axis=1)[people, :-1]).sum(axis=1)
    return people, judged, unit


def decision(look):
    """The verdict comes first, since it is the cheaper to rule on."""
    of_criterion, of_verdict = look.names
    first = look.ruling(of_verdict).decision
    return look.ruling(of_criterion).decision if first == "accepted" else first


def calibrated(random, judge, labels):
    """The splits of an accepted judge, for the pass rate and for the mean. Otherwise None."""
    grouped = "groups" in labels
    people, judged, unit = draw(random, judge, CALIBRATION, POOL if "rounds" in labels else LABELS, grouped)
    judge_column, people_column = (side[:, None].astype(float) for side in (judged, people))
    pool = Pool(len(VALUES), judge_column, people_column, people_column, unit, grouped)
    if "rounds" in labels:
        rounds = Rounds(pool, random.permutation(POOL))
        outcome, used = until_decided(rounds, decision)
        look = rounds.look(min(used // ROUND_SIZE + ("one-more" in labels), MOST_ROUNDS))
    else:
        look = Look.at_random(pool, np.arange(LABELS))
        outcome = decision(look)
    if outcome != "accepted":
        return None
    labelled, tnr = VALUES[people[look.rows]], recall(look.judged, look.said, 0, look.design, "none")
    of_rate = Split.of_verdicts(tnr, borderline_misses(look.said == 0, look.judged, labelled, look.design))
    return [of_rate], splits_by_score(VALUES[judged[look.rows]], labelled, look.design)


def passes(values, unit, minimum, splits):
    """By the gate, and on the judge's word."""
    low, _ = mean_bounds(values, groups=unit)
    if low < minimum:
        return False, False
    return least_by_people(values.mean(), low, splits) >= minimum, True


def trial(random, judge, labels):
    splits = calibrated(random, judge, labels)
    if splits is None:
        return None
    poor = [(shares, PASSES @ shares + JUST_UNDER, VALUES @ shares + JUST_UNDER) for shares in POOR.values()]
    outcomes = []
    for shares, least_rate, least_mean in (*poor, *GOOD.values()):
        _, judged, unit = draw(random, judge, shares, ITEMS, "groups" in labels)
        by_rate = passes(PASSES[judged], unit, least_rate, splits[0])
        outcomes.append([*by_rate, *passes(VALUES[judged], unit, least_mean, splits[1])])
    return outcomes


def main():
    ways = ("random", "groups", "rounds", "rounds-and-one-more")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=12)
    parser.add_argument("--labels", choices=(*ways, "rounds-in-groups"), action="append")
    parser.add_argument("--judge", choices=JUDGES, action="append")
    given = parser.parse_args()
    print("Passes in the accepted trials, and in brackets on the judge's word.")
    for labels, name in itertools.product(given.labels or ways, given.judge or JUDGES):
        random = np.random.default_rng(given.seed)
        trials = (trial(random, JUDGES[name], labels) for _ in range(given.trials))
        accepted = [outcomes for outcomes in trials if outcomes]
        print(f"{name} judge, {labels}: accepted in {len(accepted):,} of {given.trials:,}")
        if not accepted:
            continue
        for release, rates in zip((*POOR, *GOOD), np.mean(accepted, axis=0), strict=True):
            print("  {:34} pass rate {:6.1%} ({:6.1%}), mean {:6.1%} ({:6.1%})".format(release, *rates))
        print(flush=True)


if __name__ == "__main__":
    main()
