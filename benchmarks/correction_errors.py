"""How often the automatic choice accepts a judge that is just under its minimum, over all rounds.

    python benchmarks/correction_errors.py [--trials 60] [--seed 1]

A pool has 2,000 items on five levels, and `sample` draws its rounds. The best that any correction could make
of the judge is a Spearman of 0.395, and the minimum is 0.4. The judge is lenient by a level, and in the
second setting half of what it knows is in its score for another criterion. Nothing else is asked of it, and
a rejection ends no trial, so the figures are upper limits.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from correction_trials import Pool, spearman
from scipy.optimize import brentq

from calibrant import Rubric
from calibrant._answer import Warnings, collecting
from calibrant._calibration.rated import Rated
from calibrant._calibration.sampling import pool as sampling
from calibrant._calibration.sampling.plan import planned_draw, save_plan
from calibrant._calibration.sampling.rounds import Rounds
from calibrant._results.judgment import Judgment
from calibrant._stats.ridge import rank_correlation

ITEMS = 2000
JUST_UNDER = 0.395
LEVELS = {level: f"Level {level}." for level in range(1, 6)}
RUBRIC = Rubric.load(
    {
        "name": "simulated",
        "criteria": [
            {"name": "quality", "question": "Is it good?", "levels": LEVELS},
            {"name": "other", "question": "Is it kind?", "levels": LEVELS, "weight": 0},
        ],
        "accept": {"spearman": 0.4, "tnr": 0, "pass_rate_gap": 1},
    }
)


def simulated(random, other_helps):
    own, other, noise = random.normal(size=(3, ITEMS))
    known = (own + other_helps * other) / np.hypot(1, other_helps)

    def labels_at(correlation):
        return np.clip(np.round(3 + 1.2 * (correlation * known + np.sqrt(1 - correlation**2) * noise)), 1, 5)

    labels = labels_at(brentq(lambda correlation: spearman(known, labels_at(correlation)) - JUST_UNDER, 0, 1))
    scale, items = RUBRIC.criteria[0].scale, []
    for row in range(ITEMS):
        scores = {"quality": 4 + 0.25 * own[row], "other": 3 + 0.5 * other[row]}
        judgments = {name: (Judgment.on_scale(scale, np.clip(one, 1, 5)),) for name, one in scores.items()}
        items.append(
            Rated(f"i{row}", labels={"quality": {None: {"rater": labels[row]}}}, judgments=judgments)
        )
    return Pool(RUBRIC, items), {rated.id: (known[row], labels[row]) for row, rated in enumerate(items)}


def stands_a_chance(draw, truth):
    """A short cut, since fitting is slow. To be accepted, the figure must lead its minimum by two standard
    errors or more, so a look is skipped where the best possible correction does not lead by about one."""
    best, labels = np.array([truth[rated.id] for rated in draw.items]).T
    weight = np.array([draw.weights[rated.id] for rated in draw.items])
    return rank_correlation(best, labels, weight) > 0.4 + 0.8 / np.sqrt(len(labels))


def is_ever_accepted(pool, truth, drawn_from, seed, folder):
    rounds = Rounds(RUBRIC, drawn_from, folder / "labels.csv", None, seed, None)
    while rounds.plan is None or len(rounds.plan.rounds) < rounds.plan.looks:
        rounds.plan = rounds.draw(None)
        save_plan(rounds.path, rounds.plan)
        draw = planned_draw(RUBRIC, rounds.path, pool.items, whole_pool=True)
        if stands_a_chance(draw, truth) and pool.accepted(draw)[0]:
            return True
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, collecting(Warnings(quiet=True)):
        settings, accepted = {}, Counter()
        for name, other_helps in (("only an offset", 0.0), ("a head helps", 1.0)):
            pool, truth = simulated(np.random.default_rng(given.seed), other_helps)
            settings[name] = pool, truth, sampling.Pool(RUBRIC, pool.items)
        for trial in range(1, given.trials + 1):
            for name, setting in settings.items():
                accepted[name] += is_ever_accepted(*setting, trial, Path(folder))
            if trial % 10 == 0 or trial == given.trials:
                print(f"Accepted, of {trial} trials each: {dict(accepted)}", flush=True)


if __name__ == "__main__":
    main()
