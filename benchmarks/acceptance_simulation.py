"""How often a judge meets the floor on `tnr`, the share of people's failures that it catches.

    python benchmarks/acceptance_simulation.py [--trials 1000] [--seed 2] [--floors]

People fail some items and give the rest one of two passing levels. The judge catches each failure with a set
chance, gives the others the lower passing level, and is right about everything else. So only the floor and
the pass-rate gap can stand in its way. Random samples go through the whole of `calibrate`. Groups and rounds
go through its interval and its ruling, on arrays. `--floors` compares other floors; the default was chosen
from that table with seed 1.
"""

import argparse
import itertools
import logging
import time
from functools import cache

import numpy as np
import pandas as pd
from rounds import Pool, Rounds

from calibrant import calibrate
from calibrant._acceptance.decision import LEAST_TNR, Check
from calibrant._calibration.sampling.plan import MOST_ROUNDS
from calibrant._stats.agreement import recall
from calibrant._stats.design import Design

LEVELS = {level: f"{level} of its four parts are right." for level in range(1, 5)}
RUBRIC = {
    "name": "simulated",
    "criteria": [{"name": "q", "question": "Is it right?", "levels": LEVELS}],
    "pass": {"threshold": 0.6},
}
LABELS = 150
POOL = 2000
GROUP = 5
JUST_UNDER = 0.24
# The share of the failures that the judge catches, and the share of the items that fail.
SETTINGS = [*itertools.product((0.0, JUST_UNDER), (0.03, 0.1, 0.3)), (0.8, 0.03), (0.8, 0.1), (0.8, 0.2)]


def counts(random, trials, labels, catches, failing):
    failed = random.binomial(labels, failing, trials)
    return zip(failed.tolist(), random.binomial(failed, catches).tolist(), strict=True)


@cache
def calibrated(failed, caught):
    """Whether it is accepted, and whether it meets the floor. Both follow from these two counts."""
    passes = [3 + number % 2 for number in range(LABELS - failed)]
    sides = [2] * caught + [3] * (failed - caught) + passes, [2] * failed + passes
    scores, labels = ([{"id": n, "q": level} for n, level in enumerate(side)] for side in sides)
    found = calibrate(RUBRIC, scores, labels=labels, record=False)
    return bool(found), found.verdict.checks["tnr"].outcome == "met"


def outcome(judged, said, design, floor=LEAST_TNR):
    return Check("tnr", recall(judged, said, 0, design, "no failure"), floor).outcome


def meets_in_groups(random, catches, failing):
    """Half of a group's items share its luck: whether they fail, and whether they are caught."""
    unit = np.arange(LABELS) // GROUP
    draws = np.where(
        random.random(LABELS) < 0.5, random.random((2, LABELS))[:, unit], random.random((2, LABELS))
    )
    failed = draws[0] < failing
    return outcome(1.0 - (failed & (draws[1] < catches)), 1.0 - failed, Design.random(unit)) == "met"


def meets_in_rounds(random, catches, failing):
    """At any look of a plan, which draws most heavily from what the judge fails."""
    failed = round(POOL * failing)
    labels = np.where(np.arange(POOL) < failed, 1.0, random.integers(2, 4, POOL) + 1.0)[:, None]
    judge = np.where((np.arange(POOL) >= int(catches * failed))[:, None] & (labels == 1), 3.0, labels)
    rounds = Rounds(Pool(5, judge, labels, labels, np.arange(POOL), False), random.permutation(POOL))
    for number in range(2, MOST_ROUNDS + 1):
        look = rounds.look(number)
        judged, said = (1.0 * (side[look.rows, 0] > 1) for side in (judge, labels))
        if (found := outcome(judged, said, look.design)) != "open":
            break
    return found == "met"


def by_design(random, trials):
    rows = {}
    for catches, failing in SETTINGS:
        accepted, met = np.mean(
            [calibrated(*one) for one in counts(random, trials, LABELS, catches, failing)], 0
        )
        rows[catches, failing] = {
            "accepted": accepted,
            "floor met": met,
            "in groups": np.mean([meets_in_groups(random, catches, failing) for _ in range(trials)]),
            "in rounds": np.mean([meets_in_rounds(random, catches, failing) for _ in range(trials)]),
        }
    return pd.DataFrame(rows).T.rename_axis(["catches", "failing"])


@cache
def meets(failed, caught, floor):
    judged = np.repeat([0.0, 1.0], [caught, failed - caught])
    return outcome(judged, np.zeros(failed), Design.random(np.arange(failed)), floor) == "met"


def by_floor(random, trials):
    rows = {}
    for catches, (labels, failing) in itertools.product(
        (0.2, 0.55, 0.8), ((100, 0.1), (150, 0.2), (500, 0.3))
    ):
        drawn = list(counts(random, trials, labels, catches, failing))
        floors = (0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
        rows[catches, labels, failing] = {
            floor: np.mean([meets(*one, floor) for one in drawn]) for floor in floors
        }
    return pd.DataFrame(rows).T.rename_axis(["catches", "labels", "failing"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1000, help="for each setting")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--floors", action="store_true", help="compare floors, on random samples")
    arguments = parser.parse_args()
    logging.disable()
    simulate = by_floor if arguments.floors else by_design
    shares = simulate(np.random.default_rng(arguments.seed), arguments.trials)
    print(f"{(100 * shares).round(1).to_string()}\n\n{time.process_time():.0f} s of CPU.")


if __name__ == "__main__":
    main()
