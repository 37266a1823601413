"""The embedded judge beside people and word overlap, on the parts of public data that chose nothing.

    python benchmarks/embedded_public.py FOLDER [--only NAME] [--cache FILE]

FOLDER holds `mrbench`, `mtrag` and `topical-chat`. Without a cache it takes about half an hour on two cores.
A head is tested on the dialogues that gave it no label, in four folds. Intervals resample groups.
"""

import argparse
import hashlib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from correction_trials import Pool, spearman

from calibrant import Rubric, score
from calibrant._calibration.correction import cross_fit
from calibrant.metrics import rouge_1

LABELS = 180  # at most
FOLDS = 4
LONGEST_TURN = 2500  # characters of conversation and passages


def parts(folder, dialogues):
    """Each part's name, rubric and items, with the text that word overlap is measured against."""
    items = pd.read_json(folder / "mrbench/items.jsonl", lines=True)
    groups = sorted(set(items["group"]), key=lambda group: hashlib.sha256(group.encode()).hexdigest())
    items = items[items["group"].isin(groups[150:][:dialogues])]  # the first 150 were for choosing
    yield "mrbench", folder / "mrbench/rubric.yaml", items, items["output"], items["input"]

    items = pd.read_json(folder / "mtrag/items.jsonl", lines=True)
    passages = items["context"].map("".join)
    earlier = items["messages"].map(lambda turns: sum(len(turn["content"]) for turn in turns[:-1]))
    items = items[(passages != "") & (earlier + passages.str.len() <= LONGEST_TURN)]
    replies = items["messages"].map(lambda turns: turns[-1]["content"])
    yield "mtrag", Path(__file__).with_name("mtrag.yaml"), items, replies, items["context"].map(" ".join)

    items = pd.read_json(folder / "topical-chat/items.jsonl", lines=True)
    items = items[items["group"].between("c20", "c33")]  # c00 to c19 were for choosing
    yield "topical-chat", "topical-chat", items, items["output"], items["input"] + " " + items["context"]


def fitted(pool):
    """Each item's score by the head of the other folds, and the mean Spearman of a head on its own fold."""
    groups, scores, figures = sorted({rated.group for rated in pool.items}), [], []
    for fold in range(FOLDS):
        others = [rated for rated in pool.items if rated.group in groups[fold::FOLDS]]
        sample = [rated for rated in pool.items if rated.group not in groups[fold::FOLDS]][:LABELS]
        alignment = cross_fit(pool.rubric, sample, {}, pool.states, None).alignment
        outcomes = {one.name: pool.outcome(one, others, alignment) for one in pool.rubric.criteria}
        figures.append({name: outcome.spearman for name, outcome in outcomes.items()})
        ids = [rated.id for rated in others]
        scores.append(pd.DataFrame({name: outcome.score for name, outcome in outcomes.items()}, ids))
    return pd.concat(scores), pd.DataFrame(figures).mean()


def table(judges, people, groups):
    """Spearman by criterion, and its mean with an interval, alone and less that of the first judge."""
    random, members = np.random.default_rng(0), list(groups.groupby(groups).indices.values())
    draws = [
        np.concatenate([members[n] for n in random.integers(len(members), size=len(members))])
        for _ in range(300)
    ]
    rows, means = {}, {}
    for name, scores in judges.items():
        pairs = [(scores[one].loc[people.index].to_numpy(), people[one].to_numpy()) for one in people]
        means[name] = np.array([np.mean([spearman(x[at], y[at]) for x, y in pairs]) for at in draws])
        figures = [spearman(*pair) for pair in pairs]
        ahead = next(iter(means.values())) - means[name]
        bounds = [*np.quantile(means[name], [0.025, 0.975]), *np.quantile(ahead, [0.025, 0.975])]
        rows[name] = [*figures, np.mean(figures), *bounds]
    columns = [*people, "mean", "low", "high", "local's lead, low", "high"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).round(3)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dialogues", type=int, default=30)
    parser.add_argument("--cache", default=".calibrant/cache.sqlite")
    parser.add_argument("--only")
    given = parser.parse_args()
    for name, rubric, items, outputs, sources in parts(given.folder, given.dialogues):
        if given.only not in (None, name):
            continue
        criteria = [criterion.name for criterion in Rubric.load(rubric).criteria]
        labels = pd.read_csv(given.folder / name / "labels.csv")
        labels = labels[labels["id"].isin(items["id"])]
        people = labels.groupby("id")[criteria].mean().loc[items["id"]]

        run = score(rubric, items, judge="local", cache=given.cache)
        judges = {"local": run.to_frame().set_index("id")}
        baselines = {"length": outputs.str.len().to_numpy()}
        for measure in ("f", "precision"):
            baselines[f"ROUGE-1, {measure}"] = list(map(partial(rouge_1, measure=measure), outputs, sources))
        if name == "mtrag":
            baselines |= pd.read_csv(given.folder / "mtrag/scores.csv", index_col="id").items()
        for baseline, values in baselines.items():
            judges[baseline] = pd.DataFrame(dict.fromkeys(criteria, values), people.index)
        judges["fitted"], single = fitted(Pool.read(rubric, run, labels, cache=given.cache))
        print(f"A head on its own fold: {single.round(3).to_dict()}, mean {single.mean():.3f}")
        print(f"{name}: {len(items)} items in {items['group'].nunique()} groups")
        print(table(judges, people, items["group"]).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
