"""How `compare` decides between real systems, on the judge's word and on people's labels of drawn pairs.

Each comparison is of two systems on one criterion, in one direction, with a threshold of 0.5. An output's
label is its raters' mean, and the truth is the mean difference over all the items. The judge's raw scores are
taken as accepted. The draws and the decisions are the product's own; only the files are left out.

    python benchmarks/compare_labels.py FOLDER [--data summeval] [--seed 1000] [--worst TRIALS]

FOLDER holds `summeval`, `topical-chat` and `mtrag`. `--worst` draws 20 pairs of M20 and M9 that many times.
"""

import argparse
import logging
from functools import cache
from itertools import permutations, product
from pathlib import Path

import pandas as pd

from calibrant import Answer, compare, score
from calibrant._calibration.rated import Rated
from calibrant._calibration.sampling.blind import Blind, with_round
from calibrant._release.compare import by_labels
from calibrant._results.profile import shift_from
from calibrant._results.run import profile_of_run

# The column that names the system, and the judge's scores.
DATA = {
    "summeval": ("system", "scores/gpt-4o.csv"),
    "topical-chat": ("system", "scores/gpt-3.5.csv"),
    "mtrag": ("model", "scores.csv"),
}
FALL, GAIN, EQUAL = -0.2, 0.5, 0.05  # in levels


class Labelling(Blind):
    """Each round is labelled as soon as it is drawn."""

    def __init__(self, pairs):
        self.pairs, self.sets, self.plan, self.rated = pairs, dict.fromkeys(pairs, ()), None, {}

    def label_a_round(self, seed):
        self.plan = with_round(self.plan, "compare", "", self.sets, {}, None, seed)
        self.rated = {one.id: self.pairs[one.id] for one in self.plan.drawn}


class Systems:
    def __init__(self, folder, name):
        column, scores = DATA[name]
        labels = pd.read_csv(folder / name / "labels.csv").drop(columns="rater").set_index("id")
        self.levels = {own: range(int(labels[own].min()), int(labels[own].max()) + 1) for own in labels}
        items = pd.read_json(folder / name / "items.jsonl", lines=True).set_index("id")
        scores = pd.read_csv(folder / name / scores).set_index("id")
        if name == "mtrag":  # its judges give a share, and one of them stands in for three criteria
            shares = dict.fromkeys(labels, scores.reference_judge) | {
                "faithfulness": scores.ragas_faithfulness
            }
            scores = 1 + 3 * pd.DataFrame(shares)
        items["id"] = items.index.str.extract(r"^(c\d+-t\d+|[^-]+)")[0].to_numpy()
        means = labels.groupby("id").mean()
        self.items, self.scores, self.labels = {}, {}, {}
        for system, own in items.groupby(column):
            self.items[system] = own.filter(["id", "group", "input", "messages", "context", "output"])
            self.scores[system] = scores.loc[own.index].set_axis(own.id).reset_index()
            self.labels[system] = means.loc[own.index].set_axis(own.id).to_dict()
        self.run, self.moved = cache(self._run), cache(self._moved)

    def _run(self, system, *names, texts=False):
        """Texts are slow to read, and only the check for moved outputs needs them."""
        criteria = [
            {
                "name": name,
                "question": f"Rate its {name}.",
                "levels": {n: f"It is {n}." for n in self.levels[name]},
            }
            for name in names
        ]
        rubric = {"name": "systems", "criteria": criteria, "pass": {"threshold": 0.5}}
        items = (
            self.items[system]
            if texts
            else self.items[system][["id", "group"]].assign(input=self.items[system].id, output="-")
        )
        scores = self.scores[system][["id", *names]]
        return score(rubric, items.to_dict("records"), scores=scores, judge_name="recorded")

    def _moved(self, old, new):
        before, after = (profile_of_run(self.run(one, min(self.levels), texts=True)) for one in (old, new))
        return shift_from([before], after).moved

    def truth(self, old, new, name):
        return (pd.Series(self.labels[new][name]) - pd.Series(self.labels[old][name])).mean()

    def judged(self, old, new, *names):
        """The comparison with no labels, and the pairs whose outputs differ, with their labels."""
        outputs = [
            self.items[one].set_index("id").filter(["messages", "output"]).iloc[:, -1] for one in (old, new)
        ]
        pairs = {}
        for id in outputs[0].index[outputs[0] != outputs[1].loc[outputs[0].index]]:
            said = [
                {name: {None: {"all": self.labels[one][name][id]}} for name in names} for one in (old, new)
            ]
            pairs[id] = [Rated(id, labels=labels) for labels in said]
        return compare(self.run(old, *names), self.run(new, *names), trust_judge=True), pairs


def on_labels(judged, pairs, seed, most_rounds=None):
    """The exit code, and the pairs that it took."""
    labelling = Labelling(pairs)
    while True:
        labelling.label_a_round(seed)
        found, findings = by_labels(judged, labelling)
        if not found.labels.more or found.labels.round == most_rounds:
            return Answer.of(findings).exit_code, found.labels.pairs


def every_pair(systems, seed):
    rows = []
    for name, (old, new) in product(systems.levels, permutations(systems.items, 2)):
        truth = round(systems.truth(old, new, name), 9)
        if truth < FALL or truth > GAIN or abs(truth) < EQUAL:
            judged, pairs = systems.judged(old, new, name)
            unlabelled = bool(judged) and not systems.moved(old, new)
            rows.append((truth, bool(judged), unlabelled, *on_labels(judged, pairs, seed + len(rows))))
    table = pd.DataFrame(rows, columns=["truth", "trusted", "unlabelled", "code", "pairs"])
    table["passed"], table["failed"] = table.code == 0, table.code == 1
    falls, gains = table[table.truth < FALL], table[table.truth > GAIN]
    equal = table[table.truth.abs() < EQUAL]
    print(
        f"Of {len(falls)} falls, these exit 0: {falls.trusted.sum()} with --trust-judge, "
        f"{falls.unlabelled.sum()} with no labels, {falls.passed.sum()} on labels, and "
        f"{(falls.unlabelled | falls.passed).sum()} in either way. On labels, {falls.failed.sum()} exit 1."
    )
    early = [(gains.passed & (gains.pairs <= most)).sum() for most in (20, 40)]
    print(f"Of {len(gains)} gains, {early[0]} exit 0 on 20 labelled pairs, and {early[1]} within 40.")
    print(
        f"Of {len(equal)} between equals, {equal.passed.sum()} exit 0 and {equal.failed.sum()} exit 1, after "
        f"a median of {equal.pairs.median():.0f} pairs."
    )


def worst(systems, seed, trials):
    for names in (["coherence"], list(systems.levels)):
        judged, pairs = systems.judged("M20", "M9", *names)
        codes = [on_labels(judged, pairs, seed + trial, 1)[0] for trial in range(trials)]
        print(
            f"{len(names)} criteria: held {systems.moved('M20', 'M9')}; {codes.count(1)} of {trials} exit 1."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", choices=DATA, default="summeval")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--worst", type=int, metavar="TRIALS")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    systems = Systems(options.folder, options.data)
    if options.worst:
        worst(systems, options.seed, options.worst)
    else:
        every_pair(systems, options.seed)


if __name__ == "__main__":
    main()
