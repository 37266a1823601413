"""How often a gate passes a release that people would not, and how often it passes one that they would.

Each trial draws a labelled set, runs the product's `calibrate` on it and, only where the judge is accepted,
runs its `gate` on releases of known quality. A poor release is just under its minimum, and a good one is
well above it. Rates are of the accepted trials, which is the harder test.

    python benchmarks/release_simulation.py [--trials 1000] [--seed 7] [--judge NAME]
"""

import argparse
import logging
import sys
import tempfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from calibrant import calibrate, gate
from tests.runs import make_run

ITEMS = 400  # in a release
RELEASES_OF_MEANS = 200  # of each kind. They are slow to build and never repeat, so trials share them.
JUST_UNDER = 0.002  # of the scale


@dataclass(frozen=True)
class Release:
    name: str
    shares: tuple[float, ...]  # of people's levels, worst first
    minimum: float | None = None  # None puts it just above the truth


@dataclass(frozen=True)
class Setting:
    name: str
    chances: tuple[tuple[float, ...], ...]  # for each of people's levels, the chances of the judge's
    shares: tuple[float, ...]  # of people's levels in the labelled set
    labels: int
    releases: tuple[Release, ...]

    @property
    def levels(self):
        return np.arange(1, len(self.shares) + 1)


def verdicts(misses, false_alarms, failing, labels):
    releases = (
        Release("poor, as in calibration", (failing, 1 - failing)),
        Release("poor, five times the failures", (5 * failing, 1 - 5 * failing)),
        Release("good: 95% against 80%", (0.05, 0.95), 0.8),
        Release("good: 90% against 80%", (0.1, 0.9), 0.8),
    )
    name = f"misses {misses:.0%}, false alarms {false_alarms:.0%}, {failing:.0%} fail, {labels} labels"
    chances = ((1 - misses, misses), (false_alarms, 1 - false_alarms))
    return Setting(name, chances, (failing, 1 - failing), labels, releases)


def means(name, chances):
    releases = (
        Release("poor, as in calibration", (0.05, 0.07, 0.28, 0.6)),
        Release("poor, five times the failures", (0.25, 0.35, 0.127, 0.273)),
        Release("poor, all a level lower", (0.12, 0.28, 0.5, 0.1)),
        Release("good: 3.43 against 3", (0.05, 0.07, 0.28, 0.6), 3.0),
    )
    return Setting(
        f"mean of four levels, {name}, 200 labels", chances, (0.05, 0.07, 0.28, 0.6), 200, releases
    )


SETTINGS = {
    "good": verdicts(0.1, 0.03, 0.12, 200),
    "lenient": verdicts(0.45, 0.01, 0.12, 200),
    "lenient-mean": means(
        "kind to poor outputs",
        ((0.4, 0.4, 0.2, 0), (0, 0.55, 0.45, 0), (0, 0.03, 0.82, 0.15), (0, 0, 0.1, 0.9)),
    ),
}


def run_with(levels, width):
    criterion = {
        "name": "quality",
        "question": "Good?",
        "levels": {n: f"Level {n}." for n in range(1, width + 1)},
    }
    return make_run(levels, [criterion], threshold=0.6, acceptance="none")


@lru_cache(4 * RELEASES_OF_MEANS)
def release_with(counts):
    return run_with(np.repeat(np.arange(1, len(counts) + 1), counts).tolist(), len(counts))


def trial(setting, seed, number, record):
    """None where the judge is not accepted. Else for each release, whether it passes, and would on trust."""
    chances, levels = np.array(setting.chances), setting.levels
    random = np.random.default_rng([seed, number])
    people = random.choice(levels, setting.labels, p=setting.shares)
    judged = 1 + (random.random((setting.labels, 1)) > chances.cumsum(axis=1)[people - 1, :-1]).sum(axis=1)
    run = run_with(judged.tolist(), len(levels))
    labels = [{"id": n, "quality": level} for n, level in enumerate(people.tolist(), 1)]
    record.unlink(missing_ok=True)
    if not calibrate(run.rubric, run, labels=labels, record=record):
        return None
    if len(levels) > 2:
        random = np.random.default_rng([seed, number % RELEASES_OF_MEANS, 1])
    passes = []
    for release in setting.releases:
        shares = np.array(release.shares)
        new = release_with(tuple(random.multinomial(ITEMS, shares @ chances).tolist()))
        if len(levels) == 2:
            minimum = {"min_pass_rate": release.minimum or shares[1] + JUST_UNDER}
        else:
            minimum = {"min_mean": {"quality": release.minimum or shares @ levels + 3 * JUST_UNDER}}
        held = gate(new, record=record, **minimum)
        (requirement,) = held.requirements
        passes.append([bool(held), requirement.figure.low >= requirement.minimum])
    return passes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--judge", choices=SETTINGS, action="append")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in given.judge or SETTINGS:
        setting = SETTINGS[name]
        with tempfile.TemporaryDirectory() as folder:
            trials = [trial(setting, given.seed, n, Path(folder, "record.json")) for n in range(given.trials)]
        accepted = [passes for passes in trials if passes]
        print(f"{setting.name}: accepted in {len(accepted):,} of {given.trials:,}", flush=True)
        for release, (rate, trusted) in zip(
            setting.releases, np.mean(accepted or [[[0, 0]]], axis=0), strict=False
        ):
            print(f"  {release.name:32} passes in {rate:6.1%}; on the judge's word, in {trusted:6.1%}")


if __name__ == "__main__":
    main()
