"""How often `estimate` covers people's pass rate, and how many labels each of 100 is worth.

The judge is GPT-4o's recorded scores, on SummEval and CEBaB, with equal weights and a threshold of 0.75. The
draws call the estimators on arrays, after a check that `sample` and `estimate` give the same from the files.

    python benchmarks/estimate_simulation.py FOLDER [--draws 2000] [--seed 2]

FOLDER holds `summeval` and `cebab-stars`, each with labels.csv and scores/gpt-4o.csv.
"""

import argparse
import logging
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from calibrant import estimate, sample
from calibrant._digest import digest
from calibrant._stats.design import Design
from calibrant._stats.prevalence import prediction_powered, rogan_gladen
from calibrant._stats.strata import active_round, active_weights

THRESHOLD = 0.75


class Run:
    def __init__(self, folder):
        self.folder = folder
        self.labels = pd.read_csv(folder / "labels.csv", dtype={"id": str})
        scores = pd.read_csv(folder / "scores/gpt-4o.csv", dtype={"id": str}).set_index("id")
        self.ids, self.names = scores.index, list(scores.columns)
        values = (scores.to_numpy(float) - 1) / 4
        overall = values.mean(axis=1)
        self.features = np.column_stack([overall, overall >= THRESHOLD - 1e-9, values])
        people = (self.labels.groupby("id")[self.names].mean().loc[self.ids].mean(axis=1) - 1) / 4
        self.passed = (people >= THRESHOLD - 1e-9).to_numpy(float)
        self.unit = np.arange(len(scores))

    def at_random(self, random, count):
        rows = random.choice(len(self.unit), count, replace=False)
        return prediction_powered(self.passed[rows], rows, self.features, self.unit, Design.random(rows))

    def in_rounds(self, sizes, shuffled, starts):
        rows, chances = np.array([], dtype=np.intp), []
        for size, start in zip(sizes, starts, strict=True):
            left = shuffled[~np.isin(shuffled, rows)]
            new, chance = active_round(self.features, rows, self.passed[rows], left, size, start)
            rows = np.append(rows, new)
            chances.append(chance)
        design = replace(Design.random(rows), weight=active_weights(chances))
        return prediction_powered(self.passed[rows], rows, self.features, self.unit, design)

    def by_class(self, random, count):
        classes = (np.flatnonzero(self.passed == verdict) for verdict in (0, 1))
        rows = np.concatenate([random.choice(members, count // 2, replace=False) for members in classes])
        return rogan_gladen(self.passed[rows], rows, self.features[:, 1], self.unit), np.nan

    def check_against_files(self, seed):
        levels = {level: f"It earns {level}." for level in range(1, 6)}
        criteria = [{"name": name, "question": "How good?", "levels": levels} for name in self.names]
        rubric = {"name": "recorded", "criteria": criteria, "pass": {"threshold": THRESHOLD}}
        scores, drawn = self.folder / "scores/gpt-4o.csv", []
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "labels.csv")
            for _ in range(4):
                drawn += sample(rubric, scores, labels=path, seed=seed, for_="estimate").ids
                self.labels[self.labels.id.isin(drawn)].to_csv(path, index=False)
            whole = estimate(rubric, scores, labels=path).pass_rate
        starts = [int(digest([seed, "start", number], 8), 16) / 16**8 for number in range(4)]
        direct = self.in_rounds([25] * 4, np.argsort([digest([seed, id]) for id in self.ids]), starts)[0]
        assert np.allclose([direct.value, direct.low], [whole.value, whole.low], atol=1e-5)


def measured(run, random, draws):
    def in_rounds(*sizes):
        return run.in_rounds(sizes, random.permutation(len(run.unit)), random.random(len(sizes)))

    ways = {
        ("at random", 30): lambda: run.at_random(random, 30),
        ("at random", 100): lambda: run.at_random(random, 100),
        ("4 rounds of 25", 100): lambda: in_rounds(25, 25, 25, 25),
        ("rounds of 30 and 70", 100): lambda: in_rounds(30, 70),
        ("by class", 100): lambda: run.by_class(random, 100),
    }
    truth = run.passed.mean()
    for (way, count), draw in ways.items():
        found = [draw() for _ in range(draws // (10 if way == "by class" else 1))]
        figures, worths = zip(*found, strict=True)
        errors = np.array([figure.value - truth for figure in figures])
        yield {
            "picked": way,
            "labels": count,
            "bias": errors.mean(),
            "coverage": np.mean([figure.low <= truth <= figure.high for figure in figures]),
            "width": np.mean([figure.high - figure.low for figure in figures]),
            # So many labels, drawn from this run without replacement, have the same squared error.
            "each is worth": 1 / (np.mean(errors**2) / run.passed.var(ddof=1) + 1 / len(run.passed)) / count,
            "as reported": np.mean(worths) / count,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    logging.disable()
    for name in ("summeval", "cebab-stars"):
        run = Run(arguments.folder / name)
        run.check_against_files(arguments.seed)
        print(f"\n{name}: people pass {run.passed.mean():.1%} and the judge {run.features[:, 1].mean():.1%}.")
        table = pd.DataFrame(measured(run, np.random.default_rng(arguments.seed), arguments.draws))
        print(table.round(3).to_string(index=False))


if __name__ == "__main__":
    main()
