"""How `compare` decides between real systems, on the judge's word and on people's labels of drawn pairs.

Each comparison is of two systems on one criterion, in each direction, with a threshold of 0.5. The truth is
the raters' mean difference over all the items. The judge is taken as accepted.

    python benchmarks/compare_labels.py FOLDER [--data summeval] [--seed 1000] [--worst TRIALS]

FOLDER holds `summeval`, `topical-chat` and `mtrag`. `--worst` draws 20 pairs of M20 and M9 that many times.
"""

import argparse
import logging
import tempfile
from contextlib import chdir
from functools import cache
from itertools import permutations, product
from pathlib import Path

import pandas as pd

from calibrant import Answer, compare, score
from calibrant._data.reading import DEFAULT_READING
from calibrant._release.compare import by_labels
from calibrant._release.compare_labels import pairs_to_label

# The column that names the system, the judge's scores, and each criterion's lowest and highest level.
DATA = {
    "summeval": (
        "system",
        "scores/gpt-4o.csv",
        dict.fromkeys(("coherence", "consistency", "fluency", "relevance"), (1, 5)),
    ),
    "topical-chat": (
        "system",
        "scores/gpt-3.5.csv",
        {"naturalness": (1, 3), "coherence": (1, 3), "engagingness": (1, 3), "groundedness": (0, 1)},
    ),
    "mtrag": (
        "model",
        "scores.csv",
        dict.fromkeys(("faithfulness", "appropriateness", "naturalness", "completeness"), (1, 4)),
    ),
}
FALL, GAIN, EQUAL = -0.2, 0.5, 0.05  # in levels


class Systems:
    def __init__(self, folder, name):
        column, scores, self.scales = DATA[name]
        items = pd.read_json(folder / name / "items.jsonl", lines=True).set_index("id")
        self.scores = pd.read_csv(folder / name / scores).set_index("id")
        if name == "mtrag":  # its judges give a share, and one of them stands in for three criteria
            shares = {
                own: "ragas_faithfulness" if own == "faithfulness" else "reference_judge"
                for own in self.scales
            }
            self.scores = pd.DataFrame({own: 1 + 3 * self.scores[judge] for own, judge in shares.items()})
        self.labels = pd.read_csv(folder / name / "labels.csv").drop(columns="rater").groupby("id").mean()
        shared = items.index.str.extract(r"^(c\d+-t\d+)" if name == "mtrag" else r"^([^-]+)")[0].to_numpy()
        self.items = dict(iter(items.assign(shared=shared).groupby(column)))

    @cache  # noqa: B019
    def run(self, system, *names):
        names = list(names)
        criteria = [
            {
                "name": name,
                "question": f"Rate its {name}.",
                "levels": {n: f"Level {n}." for n in self.levels(name)},
            }
            for name in names
        ]
        items = self.items[system]
        texts = items[[own for own in ("group", "input", "messages", "context", "output") if own in items]]
        rows = texts.assign(id=items.shared, source=items.index).to_dict("records")
        scores = self.scores.loc[items.index, names].assign(id=items.shared).reset_index(drop=True)
        rubric = {"name": "systems", "criteria": criteria, "pass": {"threshold": 0.5}}
        return score(rubric, rows, scores=scores, judge_name="recorded")

    def levels(self, name):
        return range(self.scales[name][0], self.scales[name][1] + 1)

    def mean(self, system, name):
        return self.labels.loc[self.items[system].index, name].mean()

    def on_labels(self, base, new, judged, seed, most_rounds=None):
        """As `sample` and `compare --labels` in turn, each output getting its raters' mean."""
        Path("pairs.csv").unlink(missing_ok=True)
        blind = pairs_to_label(base, new, "pairs.csv", DEFAULT_READING)
        labels = self.labels[[criterion.name for criterion in new.rubric.criteria]]
        while True:
            found, findings = by_labels(judged, blind)
            if not found.labels.more or len(blind.rounds) == most_rounds:
                blind.path.unlink(missing_ok=True)
                return Answer.of(findings).exit_code, found.labels.pairs
            blind.draw({}, None, seed)
            asked = blind.items(blind.asked(blind.plan.drawn))
            said = labels.loc[[rated.item.get("source") for rated in asked]]
            said.set_axis([rated.id for rated in asked]).to_csv("pairs.csv", index_label="id")
            blind.read()


def every_pair(systems, seed):
    rows = []
    for name, (old, now) in product(systems.scales, permutations(systems.items, 2)):
        base, new = systems.run(old, name), systems.run(now, name)
        judged = compare(base, new, trust_judge=True)
        held = judged.shift.moved
        truth = systems.mean(now, name) - systems.mean(old, name)
        # Each direction has a draw of its own.
        code, pairs = systems.on_labels(base, new, judged, seed + len(rows))
        rows.append((truth, bool(judged), held, code, pairs))
    table = pd.DataFrame(rows, columns=["truth", "judge", "held", "code", "pairs"])
    table["unlabelled"], table["passed"] = table.judge & ~table.held, table.code == 0
    falls, gains = table[table.truth < FALL - 1e-9], table[table.truth > GAIN + 1e-9]
    equal = table[table.truth.abs() < EQUAL]
    print(f"{len(table)} comparisons, {table.held.mean():.1%} held")
    print(
        f"{len(falls)} falls exit 0: on the judge's word {falls.judge.mean():.1%}, with no labels "
        f"{falls.unlabelled.mean():.1%}, on labels {falls.passed.mean():.1%}, either way "
        f"{(falls.unlabelled | falls.passed).mean():.1%}; on labels {(falls.code == 1).mean():.1%} exit 1"
    )
    early = [(gains.passed & (gains.pairs <= most)).mean() for most in (20, 40)]
    print(f"{len(gains)} gains exit 0 on labels: within 20 pairs {early[0]:.1%}, within 40 {early[1]:.1%}")
    print(
        f"{len(equal)} equal: {equal.passed.mean():.1%} exit 0 and {(equal.code == 1).mean():.1%} exit 1, "
        f"after a median of {equal.pairs.median():.0f} pairs (mean {equal.pairs.mean():.0f})"
    )


def worst(systems, seed, trials):
    for names in (["coherence"], list(systems.scales)):
        base, new = systems.run("M20", *names), systems.run("M9", *names)
        judged = compare(base, new, trust_judge=True)
        codes = [systems.on_labels(base, new, judged, seed + trial, 1)[0] for trial in range(trials)]
        print(f"{len(names)} criteria: held {judged.shift.moved}; exit 1 in {codes.count(1) / trials:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", choices=DATA, default="summeval")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--worst", type=int, metavar="TRIALS")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    systems = Systems(options.folder.resolve(), options.data)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if options.worst:
            worst(systems, options.seed, options.worst)
        else:
            every_pair(systems, options.seed)


if __name__ == "__main__":
    main()
