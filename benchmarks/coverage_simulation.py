"""Coverage of the intervals that gate_simulation.py leaves out, through a whole `calibrate`.

Three raters label each item from 1 to 5, and the judge gives fractional scores, as it does with logprobs. In
grouped samples 30% of the variance belongs to the group. The truth is taken from one sample of 400,000 items,
with scipy. Last comes how often the number of items that `check` plans for is enough.

    python benchmarks/coverage_simulation.py [--trials 400] [--seed 2]
"""

import argparse
import logging
import time

import numpy as np
import pandas as pd
from gate_simulation import IN_GROUP
from scipy import stats
from scipy.special import ndtri

from calibrant import Rubric, calibrate

LEVELS = {level: f"{level - 1} of its four parts are right." for level in range(1, 6)}
RUBRIC = Rubric.load(
    {"name": "simulated", "criteria": [{"name": "q", "question": "Right?", "levels": LEVELS}]}
)
DESIGNS = ((30, 1), (100, 1), (100, 5))  # items, and the size of a group
CUTS = ndtri(np.arange(1, 5) / 5)


def draw(random, items, size):
    def normal():
        shared = np.repeat(random.standard_normal(items // size), size)
        return np.sqrt(IN_GROUP) * shared + np.sqrt(1 - IN_GROUP) * random.standard_normal(items)

    quality = normal()
    raters = np.array([1 + np.searchsorted(CUTS, 0.85 * quality + 0.53 * normal()) for _ in range(3)])
    return np.clip(2.8 + quality + 0.8 * normal(), 1, 5).round(2), raters


def truth_of(random):
    score, raters = draw(random, 400_000, 5)
    mean, rows = raters.mean(axis=0), [side.reshape(-1, 5) for side in (score, raters.mean(axis=0))]
    varied = (np.ptp(rows[0], axis=1) > 0) & (np.ptp(rows[1], axis=1) > 0)
    ranks = (stats.rankdata(side[varied], axis=1) for side in rows)
    said, judged = mean >= 3.8, score >= 3.8
    chance = said.mean() * judged.mean() + (~said).mean() * (~judged).mean()
    return {
        "spearman": stats.spearmanr(score, mean).statistic,
        "kendall": stats.kendalltau(score, mean).statistic,
        "pearson": stats.pearsonr(score, mean).statistic,
        "mae": np.abs(score - mean).mean(),
        "bias": (score - mean).mean(),
        "within_group": stats.pearsonr(*ranks, axis=1).statistic.mean(),
        "alpha": stats.spearmanr(*raters[:2]).statistic,  # its limit, for raters who are alike
        "rater v others": stats.spearmanr(raters[0], raters[1:].mean(axis=0)).statistic,
        "tpr": judged[said].mean(),
        "tnr": (~judged[~said]).mean(),
        "verdict kappa": ((said == judged).mean() - chance) / (1 - chance),
    }


def figures_of(score, raters, size):
    scores = [
        {"id": n, "q": own} | ({"group": n // size} if size > 1 else {})
        for n, own in enumerate(score.tolist())
    ]
    labels = [
        {"id": n, "rater": f"r{rater}", "q": int(level)} for (rater, n), level in np.ndenumerate(raters)
    ]
    found = calibrate(RUBRIC, scores, labels=labels, record=False)
    own, verdict = found.criteria["q"], found.verdict.figures
    return {
        **own.figures,
        **{"tpr": verdict["tpr"], "tnr": verdict["tnr"], "verdict kappa": verdict["kappa"]},
        **{"alpha": own.humans.alpha, "rater v others": own.humans.spearman},
        **({"within_group": own.within_group.spearman} if own.within_group else {}),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=400, help="for each setting")
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    logging.disable()
    random = np.random.default_rng(arguments.seed)
    truth = truth_of(random)
    rows = [
        {"figure": name, "items": items, "group size": size, "covers": own.low <= truth[name] <= own.high}
        for items, size in DESIGNS
        for _ in range(arguments.trials)
        for name, own in figures_of(*draw(random, items, size), size).items()
        if name in truth and own.value is not None
    ]
    covered = pd.DataFrame(rows).pivot_table("covers", "figure", ["items", "group size"], sort=False)
    print(f"Coverage, %\n{(100 * covered).round(1).to_string()}\n")

    print(f"{time.process_time():.0f} s of CPU.")


if __name__ == "__main__":
    main()
