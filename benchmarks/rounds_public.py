"""Labelling in rounds on public data: the labels that it takes, its forecasts, and one sample beside it.

`scripted` sets judges of known quality against the raters' median on MTRAG and MRBench, four criteria each.
`each` does so with a judge that is at 0.75 on every criterion, and not only on its weakest.
`unseen` has a judge at 0.75 on MTRAG that is also blind to a rare worst level, which takes it under 0.4.
`under` has judges just under the minimum.
`recorded` takes recorded judges as they are. The right decision is the one that the whole pool's figures
give, a user stops when told to, and the random sample is the least that decides rightly as often.

    python benchmarks/rounds_public.py FOLDER [PART...] [--trials 100] [--seed 2]

FOLDER holds `mtrag`, `mrbench`, `summeval`, `cebab-stars` and `xstest`.
"""

import argparse
import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from rounds import GATE, Look, Pool, Rounds, ever_accepted, print_row, trial_of

from calibrant._acceptance.decision import PASS_RATE_GAP

SIZES = (30, 40, 50, 75, 100, 150, 200, 300, 400, 600)
JUDGES = 5  # of each kind and quality
ERRORS = ("a level off", "noise", "by chance")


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


def weakest_of(pool):
    return Look.at_random(pool, np.arange(len(pool.unit))).weakest()


def rated(folder):
    """A pool whose labels are the raters' median, as are its scores."""
    groups = pd.read_json(folder / "items.jsonl", lines=True).set_index("id").group
    labels = pd.read_csv(folder / "labels.csv").drop(columns="rater", errors="ignore").set_index("id") - 1
    median = labels.groupby("id").quantile(0.5, "lower")
    return pool_of(median, median, int(median.to_numpy().max()) + 1, groups)


def with_judge(pool, errors, quality, random):
    """It errs alike on every criterion, so often that its weakest figure is `quality`."""
    labels = pool.median
    noise, luck, others = (
        random.standard_normal(labels.shape),
        random.random(labels.shape),
        random.permuted(labels, axis=0),
    )

    def judged(amount):
        levels = {
            "a level off": labels + np.sign(noise) * (luck < amount),
            "noise": (labels + 3 * amount * noise).round(),
            "blind": np.where((labels + luck) / pool.levels < amount, pool.levels - 1, labels),
            "by chance": np.where(luck < amount, others, labels),
        }
        return replace(pool, judge=np.clip(levels[errors], 0, pool.levels - 1))

    low, high = 0.0, 1.0
    for _ in range(10):
        middle = (low + high) / 2
        low, high = (middle, high) if weakest_of(judged(middle)) > quality else (low, middle)
    return judged(high)


def trials_of(pools, random):
    return pd.DataFrame(trial_of(Rounds(pool, random.permutation(len(pool.unit)))) for pool in pools)


def with_judge_on_each(pool, errors, quality, random):
    columns = [
        with_judge(only(pool, column), errors, quality, random) for column in range(pool.judge.shape[1])
    ]
    return replace(pool, judge=np.hstack([column.judge for column in columns]))


def each(folder, random, trials):
    return scripted(folder, random, trials, (0.75,), with_judge_on_each)


def scripted(folder, random, trials, qualities=(0.75, 0.65), script=with_judge):
    for name, quality, errors in itertools.product(("mtrag", "mrbench"), qualities, ERRORS):
        pool = rated(folder / name)
        judges = [script(pool, errors, quality, random) for _ in range(JUDGES)]
        found = trials_of(itertools.islice(itertools.cycle(judges), trials), random)
        held = [one for one in found.held if one]
        yield {
            "data": name,
            "judge": quality,
            "errors": errors,
            "labels": found.labels.mean(),
            "accepted, %": 100 * np.mean(found.decision == "accepted"),
            "told to stop, %": 100 * found.stop.notna().mean(),
            "first range held, %": 100 * np.mean([one[0] for one in held]),
            "all ranges, %": 100 * np.concatenate(held).mean(),
        }


def under(folder, random, trials):
    """Each criterion alone, where no other can hold it back. A blind judge gives the worst items the top."""
    for name, errors in itertools.product(("mtrag", "mrbench"), ("noise", "by chance", "blind")):
        pool, accepted = rated(folder / name), []
        for column in range(pool.judge.shape[1]):
            judged = with_judge(only(pool, column), errors, 0.4, random)
            assert weakest_of(judged) <= 0.4
            plans = (Rounds(judged, random.permutation(len(pool.unit))) for _ in range(trials))
            accepted.append(100 * np.mean([ever_accepted(rounds) for rounds in plans]))
        yield {"data": name, "errors": errors, "accepted, %": np.mean(accepted), "at most": max(accepted)}


def unseen(folder, random, trials):
    """On the most lopsided criterion, some items that the judge gives the top level deserve the worst."""
    pool = only(rated(folder / "mtrag"), 2)
    pool = with_judge(pool, "noise", 0.75, random)
    items, labels = len(pool.unit), pool.median.copy()
    pool = replace(pool, mean=labels, median=labels)
    for row in random.permutation(np.flatnonzero((pool.judge == 3) & (labels == 3))):
        labels[row] = 0
        if weakest_of(pool) < 0.4:
            break
    plans = [Rounds(pool, random.permutation(items)) for _ in range(trials)]
    samples = (Look.at_random(pool, random.choice(items, 80, replace=False)) for _ in range(trials))
    yield {
        "blind to, %": 100 * np.mean(labels == 0),
        "none among two rounds, %": 100 * np.mean([labels[plan.order[:80]].min() > 0 for plan in plans]),
        "met in rounds, %": 100 * np.mean([ever_accepted(plan, [0]) for plan in plans]),
        "met by 80 at random, %": 100 * np.mean([look.ruling(0).decision == "accepted" for look in samples]),
    }


def recorded(folder, random, trials):
    for name, pool in pools(folder):
        items = len(pool.unit)
        weakest, gap = weakest_of(pool), np.mean(pool.passed(pool.judge) - pool.passed(pool.mean))
        is_good = weakest >= min(GATE.minimums.values()) and abs(gap) <= PASS_RATE_GAP
        right = "accepted" if is_good else "rejected"
        found = trials_of([pool] * trials, random)
        rightly = np.mean((found.decision == right) & found.stop.isna())
        for size in SIZES:
            looks = (Look.at_random(pool, random.choice(items, size, replace=False)) for _ in range(trials))
            at_once = np.mean([look.decision() == right for look in looks])
            if at_once >= rightly - 0.01:
                break
        yield {
            "data": name,
            "weakest": weakest,
            "gap": gap,
            "labels": found.stop.fillna(found.labels).mean(),
            "right, %": 100 * rightly,
            "told to stop, %": 100 * found.stop.notna().mean(),
            "one sample": size,
            "right then, %": 100 * at_once,
        }


def main():
    parts = {part.__name__: part for part in (scripted, each, unseen, under, recorded)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    for name in arguments.parts:
        rows = parts[name](arguments.folder, np.random.default_rng(arguments.seed), arguments.trials)
        for row in rows:
            print_row(row)


if __name__ == "__main__":
    main()
