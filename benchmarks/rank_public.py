"""`rank` with a few labels, beside the order that all of people's labels give.

    python benchmarks/rank_public.py FOLDER [--trials 40] [--seed 1] [--only arena summeval mtrag rounds]

FOLDER holds `arena`, `summeval` and `mtrag`. The settings were chosen on Arena with Claude 3 Opus as the
judge, and seed 0. In `favour`, that share of one system's results become wins or top scores, and the system
changes with each trial.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from calibrant import Rubric, rank, sample, score

FAVOURS = (0, 0.15, 0.3, 0.5, 0.75, 1)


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


def arena(folder, trials, random):
    battles = pd.read_csv(folder / "arena/battles.csv")
    truth = strengths(battles)
    votes = battles[["id", "people"]].rename(columns={"people": "winner"})
    show("Arena, GPT-4 alone", [measured(rank(battles, criterion="gpt-4"), truth)])
    for favour in FAVOURS:
        found = []
        for trial in range(trials):
            name, lifted = truth.index[trial % len(truth)], random.random(len(battles)) < favour
            winner = battles["gpt-4"].mask(lifted & (battles.model_a == name), "a")
            winner = winner.mask(lifted & (battles.model_b == name), "b")
            judged = battles[["id", "model_a", "model_b"]].assign(winner=winner)
            found.append(measured(rank(judged, labels=votes.sample(500, random_state=random)), truth, name))
        show(f"Arena, 500 votes, favour {favour}", found)


def with_labels(name, run, labels, by, criterion, size, trials, random, favoured=None):
    """`run` may be a function of the trial's number."""
    means = labels.groupby("id")[criterion].mean()
    found = []
    for trial in range(trials):
        own = run(trial) if callable(run) else run
        system = pd.Series({result.id: result.item[by] for result in own})
        drawn = labels[labels.id.isin(means.sample(size, random_state=random).index)]
        ranking = rank(own, by=by, criterion=criterion, labels=drawn[["id", "rater", criterion]])
        found.append(measured(ranking, means.groupby(system).mean(), favoured and favoured(trial)))
    show(f"{name}, {criterion}", found)


def summeval_run(folder, scores=None):
    items = pd.read_json(folder / "summeval/items.jsonl", lines=True).drop(columns="reference")
    items["input"] = items.input.str[:300]  # only to save time
    scores = folder / "summeval/scores/gpt-4o.csv" if scores is None else scores
    return score("summeval", items, scores=scores, judge_name="gpt-4o")


def summeval(folder, trials, random):
    run, labels = summeval_run(folder), pd.read_csv(folder / "summeval/labels.csv")
    for criterion in run.rubric.criteria:
        with_labels("SummEval, 200 labels", run, labels, "system", criterion.name, 200, trials, random)
    scores = pd.read_csv(folder / "summeval/scores/gpt-4o.csv")
    systems = scores.id.str.partition("-")[2]
    for favour in (0.15, 0.5, 1):
        names = random.choice(systems.unique(), 4, replace=False)
        lifted = [(systems == name) & (random.random(len(scores)) < favour) for name in names]
        runs = [
            summeval_run(folder, scores.assign(coherence=scores.coherence.mask(one, 5))) for one in lifted
        ]
        arguments = (labels, "system", "coherence", 200, trials, random, lambda n, names=names: names[n % 4])
        with_labels(f"SummEval, favour {favour}", lambda n, runs=runs: runs[n % 4], *arguments)


def mtrag(folder, trials, random):
    scores, labels = (pd.read_csv(folder / "mtrag" / name) for name in ("scores.csv", "labels.csv"))
    for criterion, judge in (("faithfulness", "ragas_faithfulness"), ("completeness", "reference_judge")):
        levels = {level: f"Level {level}." for level in range(1, 5)}
        rubric = {"name": "mtrag", "criteria": [{"name": criterion, "question": "How?", "levels": levels}]}
        recorded = pd.DataFrame({"id": scores.id, criterion: 1 + 3 * scores[judge]})
        run = score(Rubric.load(rubric), folder / "mtrag/items.jsonl", scores=recorded, judge_name=judge)
        with_labels("MTRAG, 60 labels", run, labels, "model", criterion, 60, trials, random)


def rounds(folder, trials, random):
    """Three rounds of `sample --for rank` on Arena, with 498 votes in all."""
    battles = pd.read_csv(folder / "arena/battles.csv", dtype=str)
    truth, judged = strengths(battles), battles.drop(columns="people").rename(columns={"gpt-4": "winner"})
    votes = battles[["id", "people"]].rename(columns={"people": "winner"})
    found = []
    for _ in range(trials):
        with tempfile.TemporaryDirectory() as scratch:
            labels, seed, ids = Path(scratch, "votes.csv"), int(random.integers(10**6)), []
            for _ in range(3):
                ids += sample(None, judged, labels=labels, for_="rank", n=166, seed=seed).ids
                votes[votes.id.isin(ids)].to_csv(labels, index=False)
            found.append(measured(rank(judged, labels=labels), truth))
    show("Arena, three rounds of 166", found)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (arena, summeval, mtrag, rounds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    logging.getLogger("calibrant").setLevel(logging.ERROR)
    for part in given.only:
        parts[part](given.folder, given.trials, np.random.default_rng(given.seed))
