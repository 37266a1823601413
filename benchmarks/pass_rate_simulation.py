"""How often a judge passes the check on its pass rate.

The gap is the judge's pass rate minus people's. Where items come in groups of five, any two of a group
have the same pair of verdicts for that reason alone with the chance shown. Each trial goes through the
product's own bounds and decision.

    python benchmarks/pass_rate_simulation.py [--trials 1000] [--seed 1]
"""

import argparse
import itertools
import time
from functools import cache

import numpy as np
import pandas as pd

from calibrant._acceptance.decision import PASS_RATE_GAP, Check
from calibrant._stats.agreement import PassRateGap
from calibrant._stats.design import Design

LABELS = (50, 100, 300)
JUST_OVER = PASS_RATE_GAP + 0.001
GROUP_SIZE = 5
UNGROUPED_FACTOR = 20  # ungrouped trials are cheap, since their decision follows from two counts


def passes_check(differences, unit):
    """A difference is 1 where only the judge passes the item, and -1 where only people do."""
    judged, labelled = (differences > 0).astype(float), (differences < 0).astype(float)
    gap = PassRateGap(judged, labelled, Design.random(unit))
    return Check("gap", gap.figure(), PASS_RATE_GAP).outcome == "met"


@cache
def counts_pass_check(counts):
    return passes_check(np.repeat([-1, 0, 1], counts), np.arange(sum(counts)))


def share_passing(random, trials, labels, gap, disagreement, in_group=0.0):
    chances = np.clip([(disagreement - gap) / 2, 1 - disagreement, (disagreement + gap) / 2], 0, 1)
    if not in_group:
        samples = random.multinomial(labels, chances, trials * UNGROUPED_FACTOR)
        return np.mean([counts_pass_check(tuple(counts)) for counts in samples.tolist()])
    unit = np.arange(labels) // GROUP_SIZE
    passed = 0
    for _ in range(trials):
        of_group = random.choice([-1, 0, 1], labels // GROUP_SIZE, p=chances)[unit]
        of_item = random.choice([-1, 0, 1], labels, p=chances)
        follows_group = random.random(labels) < np.sqrt(in_group)
        passed += passes_check(np.where(follows_group, of_group, of_item), unit)
    return passed / trials


def just_over(random, trials):
    ungrouped = itertools.product([0.0], (JUST_OVER, 0.25, 0.3, 0.4, 0.6))
    grouped = itertools.product((0.3, 0.8), (JUST_OVER, 0.4))
    rows = []
    for in_group, disagreement in (*ungrouped, *grouped):
        for labels, gap in itertools.product(LABELS, (JUST_OVER, -JUST_OVER)):
            passed = share_passing(random, trials, labels, gap, disagreement, in_group)
            rows.append((in_group, disagreement, labels, gap, passed))
    frame = pd.DataFrame(rows, columns=["in group", "disagreement", "labels", "gap", "passed"])
    return frame.pivot_table("passed", ["in group", "disagreement"], ["labels", "gap"])


def within(random, trials):
    rows = []
    disagreements = (0.05, 0.1, 0.15, 0.18, 0.2, 0.22, 0.25, 0.3, 0.35, 0.4)
    for disagreement, gap in itertools.product(disagreements, (-0.05, 0.0, 0.025, 0.05)):
        rows.append((disagreement, gap, share_passing(random, trials, 100, gap, disagreement)))
    frame = pd.DataFrame(rows, columns=["disagreement", "gap", "passed"])
    return frame.pivot_table("passed", "disagreement", "gap")


def show(title, shares):
    print(f"\n{title}\n{(100 * shares).round(1).to_string()}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1000, help="for each grouped setting")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    first, second = np.random.default_rng(arguments.seed).spawn(2)
    show("A judge whose gap is just over 0.2 passes the check, %", just_over(first, arguments.trials))
    show("With 100 labels, one within 0.05 passes it, %", within(second, arguments.trials))
    print(f"\n{time.process_time():.0f} s of CPU.")


if __name__ == "__main__":
    main()
