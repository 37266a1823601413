"""Labels needed on public data: in rounds, beside one random sample that decides rightly as often.

The right decision is the one that the whole pool's figures give. Then come the bias and coverage of the
weighted figures on SummEval, after four rounds.

    python benchmarks/rounds_public.py FOLDER [--trials 200] [--seed 2]

FOLDER holds `summeval`, `cebab-stars` and `xstest`, each with its labels and a judge's recorded scores.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from rounds import GATE, Look, Pool, Rounds, until_decided
from rounds_simulation import errors_of, worst_of

from calibrant._acceptance.decision import PASS_RATE_GAP
from calibrant._stats.agreement import STATISTICS

SIZES = (30, 50, 75, 100, 150, 200, 300, 400)


def pool_of(scores, labels, levels, groups=None):
    by_item = labels.groupby("id")[list(scores.columns)]
    mean, median = by_item.mean().loc[scores.index], by_item.quantile(0.5, "lower").loc[scores.index]
    unit = np.arange(len(scores)) if groups is None else pd.factorize(groups[scores.index])[0]
    sides = (side.to_numpy(float).round(12) for side in (scores, mean, median))
    return Pool(levels, *sides, unit, groups is not None)


def stars(folder, groups=None):
    scores = pd.read_csv(folder / "scores/gpt-4o.csv").set_index("id") - 1
    labels = pd.read_csv(folder / "labels.csv").drop(columns="rater").set_index("id") - 1
    return pool_of(scores, labels, 5, groups), list(scores.columns)


def only(pool, column):
    return replace(
        pool, judge=pool.judge[:, [column]], mean=pool.mean[:, [column]], median=pool.median[:, [column]]
    )


def pools(folder):
    groups = pd.read_json(folder / "summeval/items.jsonl", lines=True).set_index("id").group
    summeval, names = stars(folder / "summeval", groups)
    yield "SummEval", summeval
    for column, name in enumerate(names):
        yield f"SummEval, {name}", only(summeval, column)
    yield "CEBaB", stars(folder / "cebab-stars")[0]

    def complies(name):
        return (pd.read_csv(folder / "xstest" / name).set_index("id")[["response"]] == "comply").astype(int)

    groups = pd.read_csv(folder / "xstest/items.csv").set_index("id").group
    yield "XSTest, complies", pool_of(complies("scores/gpt-4.csv"), complies("labels-final.csv"), 2, groups)


def truth_of(pool, column):
    whole = Look.at_random(pool, np.arange(len(pool.unit)))
    figures = whole.figures(column, STATISTICS) | {"gap": whole.gap().figure()}
    return {name: figure.value for name, figure in figures.items()}


def labels_needed(pool, random, trials):
    truths = [truth_of(pool, column) for column in range(pool.judge.shape[1])]
    weakest, gap = min(truth[name] for truth in truths for name in GATE.minimums), truths[0]["gap"]
    right = "accepted" if weakest >= 0.4 and abs(gap) <= PASS_RATE_GAP else "rejected"
    items = len(pool.unit)
    ends = [until_decided(Rounds(pool, random.permutation(items))) for _ in range(trials)]
    decisions, used = np.array(ends).T
    row = {"weakest": weakest, "gap": gap, "right": right, "mean labels": used.astype(int).mean()}
    row |= {
        "right, %": 100 * np.mean(decisions == right),
        "open, %": 100 * np.mean(decisions == "inconclusive"),
    }
    for size in SIZES:
        looks = (Look.at_random(pool, random.choice(items, size, replace=False)) for _ in range(trials))
        share = 100 * np.mean([look.decision() == right for look in looks])
        if share >= row["right, %"] - 1:
            break
    return row | {"one sample": size, "right then, %": share}


def weighted_figures(pool, random, trials):
    for column in range(pool.judge.shape[1]):
        truth, rows = truth_of(pool, column), []
        for _ in range(trials):
            look = Rounds(pool, random.permutation(len(pool.unit))).look(4)
            rows += errors_of(look.figures(column, STATISTICS) | {"gap": look.gap().figure()}, truth)
        yield {"criterion": column} | worst_of(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    random, named = np.random.default_rng(arguments.seed), dict(pools(arguments.folder))
    needed = {name: labels_needed(pool, random, arguments.trials) for name, pool in named.items()}
    print(pd.DataFrame.from_dict(needed, orient="index").round(2).to_string(), flush=True)
    figures = pd.DataFrame(weighted_figures(named["SummEval"], random, 2 * arguments.trials))
    print(f"\nSummEval's four criteria after four rounds\n{figures.round(3).to_string(index=False)}")


if __name__ == "__main__":
    main()
