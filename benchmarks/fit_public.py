"""What `--fit` gains on public data, on groups that gave it no label.

    python benchmarks/fit_public.py RUBRIC SCORES LABELS [--data ITEMS] [--cache FILE] [--labels 30 60]
                                    [--whole-groups] [--within COLUMN] [--splits 20] [--seed 0]

A split draws its labels at random from half of the groups, or with --whole-groups as whole groups, and tests
on all the other groups. Figures are means over the criteria and the splits. `reported` is the cross-fitted
figure that `calibrate` prints. For `local`, SCORES is its results, and its states are in --cache.
"""

import argparse

import numpy as np
import pandas as pd
from correction_trials import Pool, spearman

from calibrant._calibration.consensus import matches_of, rows_of
from calibrant._calibration.correction import cross_fit


def split(pool, count, whole_groups, random):
    groups = {}
    for rated in pool.items:
        groups.setdefault(rated.group or rated.id, []).append(rated)
    shuffled = [groups[name] for name in random.permutation(sorted(groups))]
    if whole_groups:
        taken = int(np.searchsorted(np.cumsum([len(group) for group in shuffled]), count)) + 1
    else:
        taken = len(shuffled) // 2
    training = [rated for group in shuffled[:taken] for rated in group]
    sample = [training[row] for row in random.permutation(len(training))[:count]]
    return sample, [rated for group in shuffled[taken:] for rated in group]


def within(outcome, column):
    """The mean Spearman among the items that share a value of the column."""
    values = np.array([rated.item.get(column) for rated in outcome.items])
    return np.mean(
        [spearman(outcome.score[values == one], outcome.mean[values == one]) for one in set(values)]
    )


def trial(pool, sample, others, column):
    aligned = cross_fit(pool.rubric, sample, {}, None, "aligned").alignment
    fitted = cross_fit(pool.rubric, sample, {}, pool.states, "fitted")
    for criterion in pool.rubric.criteria:
        raw, by_curve = pool.outcome(criterion, others, None), pool.outcome(criterion, others, aligned)
        by_head, fit = pool.outcome(criterion, others, fitted.alignment), fitted.fits[criterion.name]
        ranked = matches_of(criterion, rows_of(criterion, sample, fitted.rankings[criterion.name]))
        lengths = [len(rated.item.get("output").split()) for rated in raw.items]
        row = {
            "criterion": criterion.name,
            "length alone": spearman(lengths, raw.mean),
            "unfitted": raw.spearman,
            "--align": by_curve.spearman,
            "--fit": by_head.spearman,
            "gain": by_head.spearman - by_curve.spearman,
            "reported": spearman([match.score for match in ranked], [match.said.mean for match in ranked]),
            "kappa, --align": by_curve.weighted_kappa,
            "kappa, --fit": by_head.weighted_kappa,
            "lost over 0.02, %": 100 * (by_head.spearman < by_curve.spearman - 0.02),
            "fell back, %": 100 * (fit.method != "head"),
            "widening": fit.widening,
        }
        if pool.states:
            row["middle layer, %"] = 100 * (fit.layer == "middle")
        if column:
            row |= {"within, unfitted": within(raw, column), "within, --fit": within(by_head, column)}
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("rubric", "scores", "label_file", "--data", "--cache", "--within"):
        parser.add_argument(name)
    parser.add_argument("--labels", type=int, nargs="+", default=[100])
    parser.add_argument("--whole-groups", action="store_true")
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    pool = Pool.read(given.rubric, given.scores, given.label_file, given.data, given.cache)
    for count in given.labels:
        random, rows = np.random.default_rng([given.seed, count]), []
        for number in range(given.splits):
            for row in trial(pool, *split(pool, count, given.whole_groups, random), given.within):
                rows.append({"split": number, **row})
        table = pd.DataFrame(rows)
        by_split = table.groupby("split").mean(numeric_only=True)
        figures = table.drop(columns="split").groupby("criterion").mean().T
        figures["mean"], figures["its s.e."] = by_split.mean(), by_split.sem()
        print(f"{count} labels of {len(pool.items)}\n{figures.round(3).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
