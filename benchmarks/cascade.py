"""A cascade through `calibrate` and `score`: replayed on public pairs, and simulated just under a minimum.

python -m benchmarks.cascade replay PROBABILITIES.csv [--splits 40]
python -m benchmarks.cascade accept [--trials 400] [--labels 200]

The file has `id`, `people` (a or b), and each judge's probability that a is better (Jung et al., 2024).
"""

import argparse
import csv
import logging
from contextlib import chdir
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import expit

from calibrant import Judge, calibrate, score

CRITERION = {"name": "better", "question": "Is a better?", "levels": {"no": "b is.", "yes": "a is."}}
SECOND = "gpt-4-turbo"


def rubric_with(**accept: float) -> dict[str, object]:
    return {"name": "pairs", "criteria": [CRITERION], "pass": {"threshold": 0.5}, "accept": accept}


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
                        calibrate(rubric_with(), data=rows_of(chosen_on, people), judge=judge, raw=True)
                    run = score(rubric_with(), rows_of(held_out, people), judge=judge, cache=False)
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


def true_kappa(threshold: float, people: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    said = np.where(np.maximum(first, 1 - first) > threshold, first, second) > 0.5
    return 2 * np.mean(said == people) - 1  # half of the answers are yes


def accept(trials: int, labels: int) -> None:
    """Each trial's minimum is 0.005 over the true kappa of the very cascade that its labels lead to.

    The closer the second judge is to people, the more the choice of a threshold could flatter the cascade.
    """
    for second_errs in (0.0, 0.15):
        everything = population(400_000, second_errs, np.random.default_rng(0))
        accepted = 0
        for seed in range(1, trials + 1):
            people, first, second = population(labels, second_errs, np.random.default_rng(seed))
            judge = replaying("first", first, escalate_to=replaying("second", second))
            options = {"data": rows_of(np.arange(labels), people), "judge": judge, "record": False}
            # The threshold does not depend on the minimum, so one calibration gives it and the bound.
            found = calibrate(rubric_with(kappa=0.5), cache=False, **options)
            threshold = found.signature.judgment.judges[0].thresholds["better"].confidence
            minimum = true_kappa(threshold, *everything) + 0.005
            if found.criteria["better"].figures["kappa"].bounds.low >= minimum:
                accepted += bool(calibrate(rubric_with(kappa=minimum), cache=False, **options))
        print(f"The second judge errs on {second_errs:.0%}: accepted in {accepted} of {trials}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("replay", "accept"))
    parser.add_argument("file", nargs="?", type=Path)
    for flag, default in (("--splits", 40), ("--trials", 400), ("--labels", 200)):
        parser.add_argument(flag, type=int, default=default)
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    if given.part == "replay":
        replay(given.file, given.splits)
    else:
        accept(given.trials, given.labels)
