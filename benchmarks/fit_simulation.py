"""How often `--fit` accepts a judge that it should not, and what a head gains, on simulated items.

    python benchmarks/fit_simulation.py [--trials 300] [--seed 1] [--summeval FOLDER]

Each trial calibrates on 100 labels, and then measures the final head on the rest of the pool. "Just under"
sets the minimum 0.001 above that true figure, for one statistic alone. "Shuffled" permutes the labels among
the items, under the default minimums. FOLDER adds SummEval with GPT-4o's recorded scores.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from calibrant._calibration.fitting import cross_fit
from fit_trials import Pool

from calibrant import Rubric
from calibrant._acceptance.decision import AcceptanceRule, acceptance_rules, rule_on
from calibrant._calibration.measuring import Observations, measure_criterion
from calibrant._calibration.rated import Rated
from calibrant._calibration.scores import States
from calibrant._calibration.selection import Draw
from calibrant._judge.backend import HiddenStates
from calibrant._results.judgment import Judgment
from calibrant._scoring.heads import HeadReading

LABELS = 100
POOL = 2000
GROUP = 4
WIDTH = 256
STATISTICS = ("spearman", "weighted_kappa")


def simulated(random, *, others_help, with_states=False):
    """Five levels, and a true quality of which the judge's own score sees only a part."""
    names = ["quality"] if with_states else ["quality", "second", "third"]
    levels = {level: f"Level {level}." for level in range(1, 6)}
    criteria = [{"name": name, "question": f"Is the {name} good?", "levels": levels} for name in names]
    rubric = Rubric.load({"name": "simulated", "criteria": criteria})
    group = np.arange(POOL) // GROUP
    causes = 0.85 * random.normal(size=(POOL, 12)) + 0.5 * random.normal(size=(POOL // GROUP, 12))[group]
    truth = 0.45 * causes[:, 0] + 0.35 * others_help * causes[:, 1] + 0.8 * causes[:, 2]
    labels = np.clip(np.round(3.2 + 1.1 * truth), 1, 5)
    scores = np.clip(np.round(3 + causes[:, [0, 1, 3]]), 1, 5)
    items = []
    for row in range(POOL):
        judgments = {}
        for criterion, score in zip(rubric.criteria, scores[row], strict=False):
            judgments[criterion.name] = (Judgment.on_scale(criterion.scale, score),)
        said = {name: {None: {"rater": labels[row]}} for name in names[:1]}
        items.append(Rated(f"i{row}", f"g{group[row]}", labels=said, judgments=judgments))
    if not with_states:
        return Pool(rubric, items)
    seen = np.delete(causes, 2, axis=1)
    layers = {}
    for layer in ("middle", "last"):
        layers[layer] = seen @ random.normal(size=(11, WIDTH)) + 2 * random.normal(size=(POOL, WIDTH))
    readings = {}
    for row, rated in enumerate(items):
        states = HiddenStates({layer: vectors[row] for layer, vectors in layers.items()})
        readings[rated.id, None] = {"quality": HeadReading({"output": rated.id}, states)}
    return Pool(rubric, items, States(tuple(layers), readings))


def calibrated(pool, criterion, sample):
    """The alignment, the criterion's figures, and the ruling on them under the default minimums."""
    fitted, rule = (
        cross_fit(pool.rubric, sample, {}, pool.states),
        acceptance_rules(pool.rubric)[criterion.name],
    )
    part = measure_criterion(criterion, Observations(pool.rubric, Draw(sample), sample, fitted))
    return fitted.alignment, part, rule_on(criterion.name, part, rule)


def only(rated, criterion):
    return replace(rated, labels={criterion.name: rated.labels[criterion.name]})


def trial(pool, criterion, random, whole_groups):
    order = random.permutation(len(pool.items))
    if whole_groups:
        order = (GROUP * random.permutation(POOL // GROUP)[:, None] + np.arange(GROUP)).ravel()
    items = [only(pool.items[row], criterion) for row in order]
    alignment, part, _ = calibrated(pool, criterion, items[:LABELS])
    true = pool.outcome(criterion, items[LABELS:], alignment)
    row = {
        "head, %": 100 * (part.fit.method == "head"),
        "unfitted": part.unfitted["spearman"].value,
        "reported": part.figures["spearman"].value,
        "true": true.spearman,
    }
    for name in STATISTICS:
        ruling = rule_on(criterion.name, part, AcceptanceRule({name: getattr(true, name) + 0.001}, 30))
        row[f"just under {name}, %"] = 100 * (ruling.decision == "accepted")
    return row


def shuffled(pool, criterion, random):
    sample = [only(pool.items[row], criterion) for row in random.permutation(len(pool.items))[:LABELS]]
    labels = [sample[row].labels for row in random.permutation(LABELS)]
    sample = [replace(rated, labels=said) for rated, said in zip(sample, labels, strict=True)]
    _, part, ruling = calibrated(pool, criterion, sample)
    return {
        "shuffled, %": 100 * (ruling.decision == "accepted"),
        "its spearman": part.figures["spearman"].value,
    }


def figures(pool, random, trials, *, whole_groups=False):
    labelled = [criterion for criterion in pool.rubric.criteria if criterion.name in pool.items[0].labels]
    rows = []
    for number in range(trials):
        criterion = labelled[number % len(labelled)]
        rows.append(trial(pool, criterion, random, whole_groups))
        if number < trials // 3:
            rows.append(shuffled(pool, criterion, random))
    return pd.DataFrame(rows).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=300, help="A third as many are shuffled.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--summeval", type=Path)
    arguments = parser.parse_args()
    random, trials = np.random.default_rng(arguments.seed), arguments.trials
    table = {
        "features": figures(simulated(random, others_help=True), random, trials),
        "useless features": figures(simulated(random, others_help=False), random, trials),
        "states, 25 groups": figures(
            simulated(random, others_help=True, with_states=True), random, trials, whole_groups=True
        ),
    }
    if folder := arguments.summeval:
        pool = Pool.read(
            "summeval", folder / "scores/gpt-4o.csv", folder / "labels.csv", folder / "items.jsonl"
        )
        table["SummEval"] = figures(pool, random, trials)
    print(pd.DataFrame(table).round(3).to_string())


if __name__ == "__main__":
    main()
