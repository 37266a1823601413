"""How often a judge passes the check on its pass rate, and how often a gate with labels passes a poor run.

The gap is the judge's pass rate minus people's. Where items come in groups of five, any two of a group
have the same pair of verdicts for that reason alone with the chance shown. Each trial goes through the
product's own bounds and decision, or through `gate`.

    python benchmarks/pass_rate_simulation.py [--trials 1000] [--gate-trials 600] [--seed 1]
"""

import argparse
import contextlib
import itertools
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from calibrant import Rubric, calibrate, gate
from calibrant._acceptance.decision import PASS_RATE_GAP
from calibrant._calibration.decision import Evidence, rule_on_gap
from calibrant._judge.hosted.prompts import Prompts
from calibrant._notices import LOGGER
from calibrant._results.acceptance import Acceptance
from calibrant._results.file import Heading
from calibrant._results.judgment import Judgment, Result
from calibrant._results.run import run_of
from calibrant._results.signature import JudgeIdentity, JudgmentPart, Signature, criteria_hashes, verdict_part
from calibrant._results.usage import Usage
from calibrant._results.verdicts import rescored
from calibrant._stats.agreement import PassRateGap
from calibrant._stats.design import Design

LABELS = (50, 100, 300)
JUST_OVER = PASS_RATE_GAP + 0.001
GROUP_SIZE = 5
UNGROUPED_FACTOR = 20  # ungrouped trials are cheap, since their decision follows from two counts

RUBRIC = Rubric.load(
    {
        "name": "simulated",
        "criteria": [{"name": "right", "question": "Is it right?", "levels": {0: "Wrong.", 1: "Right."}}],
    }
)
RUN_ITEMS = 300
LENIENCY = 0.12
GATES = ((0.75, 50), (0.75, 100), (0.85, 50))  # the minimum, and how many of the run's items are labelled


def passes_check(differences, unit):
    """A difference is 1 where only the judge passes the item, and -1 where only people do."""
    judged, labelled = (differences > 0).astype(float), (differences < 0).astype(float)
    gap = PassRateGap(judged, labelled, Design.random(unit))
    evidence = Evidence(items=len(unit), rows=len(unit))
    return rule_on_gap(gap, PASS_RATE_GAP, 30, evidence).decision == "accepted"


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


def judged_run(random, items, rate):
    """A lenient judge's run, and people's label for every item. The judge wrongly fails 1 item in 100."""
    draws = random.random(items)
    labels = (draws < rate).astype(int).tolist()
    levels = ((draws > 0.01) & (draws < rate + LENIENCY + 0.01)).astype(int).tolist()
    judge = JudgeIdentity("openai/simulated", Prompts().hash, "direct")
    signature = Signature(JudgmentPart(criteria_hashes(RUBRIC), {}, (judge,)), verdict_part(RUBRIC))
    results = []
    for number, level in enumerate(levels):
        judgments = {"right": Judgment.on_scale(RUBRIC.criteria[0].scale, level)}
        results.append(rescored(RUBRIC, Result(str(number), "pass", None, judgments)))
    run = run_of(Heading(RUBRIC, signature, Usage(), Acceptance()), results)
    return run, [{"id": str(number), "right": label} for number, label in enumerate(labels)]


def gates(random, trials, record):
    run, labels = judged_run(random, 600, 0.7)
    assert calibrate(RUBRIC, run, labels=labels, record=record).decision == "accepted"
    rows = []
    for minimum, labelled in GATES:
        for _ in range(trials):
            run, labels = judged_run(random, RUN_ITEMS, minimum - 0.002)
            by_judge = gate(run, min_pass_rate=minimum)
            # The items are drawn independently, so the first of them are a random sample.
            by_labels = gate(run, min_pass_rate=minimum, labels=labels[:labelled], record=record)
            rows.append((minimum, labelled, bool(by_judge), bool(by_labels)))
    frame = pd.DataFrame(rows, columns=["minimum", "labels", "with no record or labels", "with labels"])
    return frame.groupby(["minimum", "labels"]).mean()


def show(title, shares):
    print(f"\n{title}\n{(100 * shares).round(1).to_string()}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--trials", type=int, default=1000, help="for each grouped setting; 0 skips the check"
    )
    parser.add_argument("--gate-trials", type=int, default=600, help="for each gate; 0 skips them")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    LOGGER.disabled = True
    first, second, third = np.random.default_rng(arguments.seed).spawn(3)
    if arguments.trials:
        show("A judge whose gap is just over 0.2 passes the check, %", just_over(first, arguments.trials))
        show("With 100 labels, one within 0.05 passes it, %", within(second, arguments.trials))
    if arguments.gate_trials:
        # A calibration leaves a note in the working folder, where a gate also looks for a record.
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            passed = gates(third, arguments.gate_trials, Path("lenient.json"))
        show("People's rate is just under the minimum, and the gate passes, %", passed)
    print(f"\n{time.process_time():.0f} s of CPU.")


if __name__ == "__main__":
    main()
