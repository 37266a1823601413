"""A cascade replayed on public pairs through `calibrate` and `score`, and simulated just under a minimum.

python -m benchmarks.cascade replay PROBABILITIES.csv [--splits 20]
python -m benchmarks.cascade accept [--trials 500] [--labels 150]

The file has `id`, `people` (a or b), and each judge's probability that a is better (Jung et al., 2024).
"""

import argparse
import csv
import logging
from contextlib import chdir
from functools import cache
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import expit

from calibrant import Judge, Judgment, calibrate, score
from calibrant._calibration.thresholds import FOLDS, cross_fit
from calibrant._scale import Scale
from calibrant._stats.agreement import verdict_figures
from calibrant._stats.design import Design

CRITERION = {"name": "better", "question": "Is a better?", "levels": {"no": "b is.", "yes": "a is."}}
RUBRIC = {"name": "pairs", "criteria": [CRITERION], "pass": {"threshold": 0.5}}
SECOND = "gpt-4-turbo"
UNDER = 0.001  # how far the true kappa is under the minimum


def replaying(name: str, chances: list[float], **settings: object) -> Judge:
    async def judge(item: dict[str, str], criterion: object) -> dict[str, float]:
        chance = float(chances[int(item["output"])])
        return {"no": 1 - chance, "yes": chance}

    return Judge(judge, name=name, version="1", concurrency=512, **settings)


def rows_of(numbers: np.ndarray, truth: np.ndarray) -> list[dict[str, str]]:
    return [{"id": str(n), "output": str(n), "better": "yes" if truth[n] else "no"} for n in numbers]


def replay(path: Path, splits: int) -> None:
    """Thresholds are chosen on a random half of the pairs, and the other half is scored."""
    with path.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    people = np.array([row["people"] == "a" for row in rows])
    chances = {name: [float(row[name]) for row in rows] for name in rows[0] if name not in ("id", "people")}
    second_right = (np.array(chances[SECOND]) > 0.5) == people
    for first in [name for name in chances if name != SECOND]:
        judge = replaying(first, chances[first], escalate_to=replaying(SECOND, chances[SECOND]))
        found = {"default": [], "chosen": []}
        for seed in range(splits):
            chosen_on, held_out = np.split(np.random.default_rng(seed).permutation(len(rows)), 2)
            with TemporaryDirectory() as folder, chdir(folder):
                for thresholds, own in found.items():
                    if thresholds == "chosen":
                        calibrate(RUBRIC, data=rows_of(chosen_on, people), judge=judge, raw=True)
                    run = score(RUBRIC, rows_of(held_out, people), judge=judge, cache=False)
                    said = np.array([result.criteria["better"].level == "yes" for result in run])
                    agrees = np.mean(said == people[held_out])
                    own.append((agrees, agrees - second_right[held_out].mean(), run.to_dict()["escalated"]))
        for thresholds, own in found.items():
            agrees, gaps, shares = zip(*own, strict=True)
            both = fmean(gap >= -0.01 and share <= 0.4 for _, gap, share in own)
            print(
                f"{first}, {thresholds}: agrees with people {fmean(agrees):.1%}, {100 * fmean(gaps):+.1f} "
                f"points (sd {100 * stdev(gaps):.1f}) from {SECOND}; sends on {fmean(shares):.0%} "
                f"({min(shares):.0%} to {max(shares):.0%}); both aims are met in {both:.0%} of the splits"
            )


def population(size: int, second_errs: float, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """People's answers, and each judge's probability of yes. The first judge's are well calibrated."""
    first = expit(random.normal(0, 3, size))
    people = random.random(size) < first
    return people, first, (people ^ (random.random(size) < second_errs)).astype(float)


def says_yes(threshold: float | np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where(np.maximum(first, 1 - first) > threshold, first, second) > 0.5


@cache
def lower_bound(counts: tuple[int, ...]) -> float:
    """The bound on kappa that decides, from the four counts of people's answers by the cascade's."""
    people, said = np.repeat([0.0, 0, 1, 1], counts), np.repeat([0.0, 1, 0, 1], counts)
    return verdict_figures(people, said, Design.random(np.arange(sum(counts))))["kappa"].bounds.low


def accept(trials: int, labels: int) -> None:
    """Each trial's minimum is just over the true kappa of the very cascade that its items lead to.

    It counts as accepted where the bound meets that, though `calibrate` asks for more. The closer the second
    judge is to people, the more the choice of a threshold could flatter the cascade.
    """
    scale = Scale(("no", "yes"))
    for second_errs in (0.0, 0.05, 0.15):
        people_at_large, *judges_at_large = population(200_000, second_errs, np.random.default_rng(0))
        grid = np.linspace(0.5, 1, 201)
        kappas = [2 * np.mean(says_yes(one, *judges_at_large) == people_at_large) - 1 for one in grid]
        accepted = 0
        for seed in range(1, trials + 1):
            people, *judges = population(labels, second_errs, np.random.default_rng(seed))
            sides = [
                [Judgment.of_chances(scale, {"no": 1 - p, "yes": p}) for p in one.tolist()] for one in judges
            ]
            pairs = list(zip(*sides, strict=True))
            chosen, held_out = cross_fit([pairs[fold::FOLDS] for fold in range(FOLDS)], scale)
            tested_with = np.resize([one.confidence for one in held_out], labels)
            counts = np.bincount(2 * people + says_yes(tested_with, *judges), minlength=4)
            accepted += (
                lower_bound(tuple(counts.tolist())) > np.interp(chosen.confidence, grid, kappas) + UNDER
            )
        print(f"The second judge errs on {second_errs:.0%}: accepted in {accepted} of {trials}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("replay", "accept"))
    parser.add_argument("file", nargs="?", type=Path)
    for flag, default in (("--splits", 20), ("--trials", 500), ("--labels", 150)):
        parser.add_argument(flag, type=int, default=default)
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    if given.part == "replay":
        replay(given.file, given.splits)
    else:
        accept(given.trials, given.labels)
