"""How often `estimate` covers the experts' pass rate on SummEval, and how many labels it is worth.

The judge is GPT-4o's recorded scores, with equal weights and a threshold of 0.75. Each draw labels a few
items, by each of three ways of picking them. The draws call the estimators on arrays, after a check that
`estimate` gives the same figures from the files.

    python benchmarks/estimate_simulation.py FOLDER [--draws 4000] [--seed 2]

FOLDER holds SummEval as items.jsonl, labels.csv and scores/gpt-4o.csv.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from calibrant import Rubric, estimate
from calibrant._rubric.schema import rubric_data
from calibrant._stats.prevalence import prediction_powered, rogan_gladen

THRESHOLD = 0.75 - 1e-9


def overall(path):
    scores = pd.read_csv(path).drop(columns="rater", errors="ignore").groupby("id").mean()
    return ((scores - 1) / 4).mean(axis=1)


def from_the_files(folder, ids):
    rubric = {**rubric_data(Rubric.load("summeval")), "pass": {"threshold": 0.75}}
    labels = pd.read_csv(folder / "labels.csv")
    scores, items = folder / "scores/gpt-4o.csv", folder / "items.jsonl"
    return estimate(rubric, scores, labels=labels[labels.id.isin(ids)], data=items).pass_rate


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    groups = pd.read_json(arguments.folder / "items.jsonl", lines=True).set_index("id").group
    passed = (overall(arguments.folder / "labels.csv")[groups.index] >= THRESHOLD).to_numpy(float)
    scores = overall(arguments.folder / "scores/gpt-4o.csv")[groups.index].to_numpy()
    judged, unit, truth = (scores >= THRESHOLD).astype(float), pd.factorize(groups)[0], passed.mean()
    print(f"People pass {truth:.1%} and the judge {judged.mean():.1%} of {len(passed):,} items.")
    random = np.random.default_rng(arguments.seed)

    for _ in range(3):
        rows = random.choice(len(passed), 100, replace=False)
        direct = prediction_powered(passed[rows], rows, scores, unit).figure
        whole = from_the_files(arguments.folder, groups.index[rows])
        assert np.allclose([direct.value, direct.low, direct.high], [whole.value, whole.low, whole.high])

    def at_random(count):
        rows = random.choice(len(passed), count, replace=False)
        return prediction_powered(passed[rows], rows, scores, unit)

    def by_article(count):
        rows = np.flatnonzero(np.isin(unit, random.choice(unit.max() + 1, count // 16, replace=False)))
        return prediction_powered(passed[rows], rows, scores, unit)

    def by_class(count):
        classes = (np.flatnonzero(passed == verdict) for verdict in (0, 1))
        rows = np.concatenate([random.choice(own, count // 2, replace=False) for own in classes])
        return rogan_gladen(passed[rows], rows, judged, unit)

    table = []
    for pick, count in (
        (at_random, 30),
        (at_random, 100),
        (at_random, 300),
        (by_article, 160),
        (by_class, 100),
    ):
        found = [pick(count) for _ in range(arguments.draws // (5 if pick is by_class else 1))]
        figures = [getattr(own, "figure", own) for own in found]
        squared_error = np.mean([(figure.value - truth) ** 2 for figure in figures])
        table.append(
            {
                "picked": pick.__name__,
                "labels": count,
                "coverage": np.mean([figure.low <= truth <= figure.high for figure in figures]),
                "width": np.mean([figure.high - figure.low for figure in figures]),
                # As many labels, drawn from this run without replacement, have the same squared error.
                "worth": 1 / (squared_error / passed.var(ddof=1) + 1 / len(passed)),
                "labels_worth": np.mean([getattr(own, "labels_worth", np.nan) for own in found]),
            }
        )
    print(pd.DataFrame(table).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
