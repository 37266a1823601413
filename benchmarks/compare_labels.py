"""How `compare` decides between real systems, on the judge's word and on people's labels of drawn pairs.

Each comparison is of two systems on one criterion, in each direction, with a threshold of 0.5. The truth is
the raters' mean difference over all the items. The judge is taken as accepted.

    python benchmarks/compare_labels.py FOLDER [--data summeval] [--trials 1] [--seed 100] [--worst]

FOLDER holds `summeval`, `topical-chat` and `mtrag`. `--worst` draws 20 pairs of M20 and M9, `--trials` times.
"""

import csv
from pathlib import Path

import pandas as pd

from calibrant import sample, score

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
        self.labels = pd.read_csv(folder / name / "labels.csv").set_index("id")
        shared = items.index.str.extract(r"^(c\d+-t\d+)" if name == "mtrag" else r"^([^-]+)")[0].to_numpy()
        self.items = {system: own for system, own in items.assign(shared=shared).groupby(column)}

    def run(self, system, names):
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
        return self.labels.loc[self.items[system].index, name].groupby("id").mean().mean()

    def label_a_round(self, base, new, seed, sources):
        """Each output on the sheet gets its raters' labels. False where there is nothing to label."""
        drawn = sample(new.rubric, [base, new], labels="pairs.csv", for_="compare", seed=seed, out=True)
        if not drawn.ids:
            return False
        names = [criterion.name for criterion in new.rubric.criteria]
        sheet = pd.read_csv(drawn.sheet, dtype=str, keep_default_na=False)
        is_new = not Path("pairs.csv").exists()
        with Path("pairs.csv").open("a", newline="") as file:
            writer = csv.writer(file)
            writer.writerows([["id", "rater", *names]] if is_new else [])
            for id in sheet.id:
                rows = self.labels.loc[[sources[id]], ["rater", *names]].dropna()
                writer.writerows([id, *row] for row in rows.itertuples(index=False))
        return True
