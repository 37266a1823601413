"""`rank` with a few labels, beside the order that all of people's labels give.

    python benchmarks/rank_public.py FOLDER [--trials 40] [--seed 6] [--only arena summeval mtrag rounds]

FOLDER holds `arena`, `summeval` and `mtrag`. The settings were chosen with seed 0 and other judges: Claude 3
Opus on Arena, and Gemini Pro on SummEval. The prior was changed once, after seed 5 gave GPT-4 139 pairs.

In `favour`, that share of one system's results become wins or top scores, and the system
changes with each trial.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from calibrant import Rubric, score
from calibrant._calibration.sampling.blind import with_round
from calibrant._data.reading import Reading
from calibrant._release.rank import Ranker
from calibrant._release.rank_sources import Sample

FAVOURS = (0, 0.3, 0.5, 1)


def measured(ranking, truth, favoured=None):
    """An interval that is undefined holds."""

    def holds(pair):
        figure = pair.difference
        return figure.low is None or figure.low <= truth[pair.a] - truth[pair.b] <= figure.high

    places = truth.rank(ascending=False)
    return {
        "apart": sum(pair.apart for pair in ranking.pairs),
        "wrongly": sum(pair.apart and truth[pair.a] < truth[pair.b] for pair in ranking.pairs),
        "hold": np.mean([holds(pair) for pair in ranking.pairs]),
        "own hold": np.mean([holds(pair) for pair in ranking.pairs if favoured in (pair.a, pair.b, None)]),
        "ranks hold": np.mean([one.rank.low <= places[one.name] <= one.rank.high for one in ranking.systems]),
        "ranks": np.mean([one.rank.high - one.rank.low + 1 for one in ranking.systems]),
        "held": not ranking,
    }


def show(name, trials):
    means = pd.DataFrame(trials).mean()
    print(f"{name:42}", "  ".join(f"{key} {value:.3g}" for key, value in means.items()), flush=True)


def strengths(battles):
    """By scikit-learn, from all of people's votes."""
    sides = pd.get_dummies(battles.model_a, dtype=float) - pd.get_dummies(battles.model_b, dtype=float)
    points = battles.people.map({"a": 1, "tie": 0.5, "b": 0})
    model = LogisticRegression(C=1e6, fit_intercept=False, tol=1e-8)
    model.fit(pd.concat([sides, sides]), np.repeat([1, 0], len(sides)), pd.concat([points, 1 - points]))
    return pd.Series(model.coef_[0], sides.columns)


def at_random(ranker, labels, size, random):
    keys = list(labels)
    return Sample({keys[row]: labels[keys[row]] for row in random.choice(len(keys), size, replace=False)})


def in_rounds(ranker, labels, size, random):
    """Three, as `sample --for rank` draws them."""
    plan, drawn, seed = None, None, int(random.integers(10**6))
    for _ in range(3):
        plan = with_round(plan, "rank", "", dict.fromkeys(labels, ()), ranker.rates(drawn), size // 3, seed)
        drawn = Sample({one.id: labels[one.id] for one in plan.drawn}).within(plan.rounds, plan.looks)
    return drawn


def with_labels(name, ranker, truth, size, favour, trials, random, draw=at_random):
    """The files are read once. Each trial then ranks on some of the labels, as `rank` does."""
    rows, judged, labels = ranker.rows, ranker.rows.observed, ranker.sample().values
    found = []
    for trial in range(trials):
        column = trial % len(rows.systems)
        if favour:
            side = judged.model.design[:, column] * (random.random(len(judged.unit)) < favour)
            worst, best = (np.where(side, side > 0, values) for values in (judged.worst, judged.best))
            rows.observed = replace(judged, worst=worst, best=best)
        ranking = ranker.ranking(draw(ranker, labels, size, random))
        found.append(measured(ranking, truth, rows.systems[column] if favour else None))
    rows.observed = judged
    show(f"{name}, {size} labels {draw.__name__}, favour {favour}", found)


def arena(folder, trials, random):
    file = folder / "arena/battles.csv"
    ranker = Ranker(file, None, "gpt-4", file, Reading(map={"winner": "people"}))
    truth = strengths(pd.read_csv(file))
    show("Arena, GPT-4 alone", [measured(ranker.ranking(None), truth)])
    for favour in FAVOURS:
        with_labels("Arena", ranker, truth, 500, favour, trials, random)


def scored(run, labels, by, criterion):
    """With each system's mean by all the labels."""
    system = pd.Series({result.id: result.item[by] for result in run})
    truth = labels.groupby("id")[criterion].mean().groupby(system).mean()
    return Ranker(run, by, criterion, labels[["id", "rater", criterion]], Reading()), truth


def summeval(folder, trials, random):
    folder = folder / "summeval"
    run = score("summeval", folder / "items.jsonl", scores=folder / "scores/gpt-4o.csv", judge_name="gpt-4o")
    for criterion in run.rubric.scales:
        ranker, truth = scored(run, pd.read_csv(folder / "labels.csv"), "system", criterion)
        for favour in (0, 0.5):
            with_labels(f"SummEval, {criterion}", ranker, truth, 200, favour, trials, random)
        with_labels(f"SummEval, {criterion}", ranker, truth, 200, 0, trials, random, in_rounds)


def mtrag(folder, trials, random):
    scores, labels = (pd.read_csv(folder / "mtrag" / name) for name in ("scores.csv", "labels.csv"))
    for criterion, judge in (("faithfulness", "ragas_faithfulness"), ("completeness", "reference_judge")):
        levels = {level: f"Level {level}." for level in range(1, 5)}
        rubric = {"name": "mtrag", "criteria": [{"name": criterion, "question": "How?", "levels": levels}]}
        recorded = pd.DataFrame({"id": scores.id, criterion: 1 + 3 * scores[judge]})
        run = score(Rubric.load(rubric), folder / "mtrag/items.jsonl", scores=recorded, judge_name=judge)
        with_labels(f"MTRAG, {criterion}", *scored(run, labels, "model", criterion), 60, 0, trials, random)


def rounds(folder, trials, random):
    file = folder / "arena/battles.csv"
    ranker = Ranker(file, None, "gpt-4", file, Reading(map={"winner": "people"}))
    with_labels("Arena", ranker, strengths(pd.read_csv(file)), 500, 0, trials, random, in_rounds)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (arena, summeval, mtrag, rounds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--seed", type=int, default=6)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    logging.getLogger("calibrant").setLevel(logging.ERROR)
    for part in given.only:
        parts[part](given.folder, given.trials, np.random.default_rng(given.seed))
