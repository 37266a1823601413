"""How often a real judge is accepted on 100 random labels: with each flag, and with the automatic choice.

    python benchmarks/correction_power.py FOLDER [--trials 40] [--seed 1] [--summeval-judge gpt-4o]

FOLDER holds `summeval`, `topical-chat` and `mtrag`. Each row is a rubric under the default minimums, of one
criterion or of all four, and its columns share their samples.
"""

import argparse
import re
from pathlib import Path

import numpy as np
import pandas as pd
from correction_trials import FLAGS, Pool

from calibrant._calibration.selection import Draw

LABELS = 100
MTRAG = (
    ("faithfulness", "ragas_faithfulness"),
    ("faithfulness", "reference_judge"),
    ("completeness", "reference_judge"),
)


def pools(folder, summeval_judge):
    for name, judge in (("summeval", summeval_judge), ("topical-chat", "gpt-3.5")):
        data = folder / name
        pool = Pool.read(name, data / f"scores/{judge}.csv", data / "labels.csv", data / "items.jsonl")
        yield from ((f"{name}, {one.name}", pool.only(one)) for one in pool.rubric.criteria)
        yield f"{name}, all four", pool
    recorded = pd.read_csv(folder / "mtrag/scores.csv")
    for name, judge in MTRAG:  # they score from 0 to 1, and people from 1 to 4
        criterion = {
            "name": name,
            "question": f"How is its {name}?",
            "levels": {n: f"{n}." for n in range(1, 5)},
        }
        scores = pd.DataFrame({"id": recorded["id"], name: 1 + 3 * recorded[judge]})
        files = folder / "mtrag/labels.csv", folder / "mtrag/items.jsonl"
        yield f"mtrag, {name}, {judge}", Pool.read({"name": "mtrag", "criteria": [criterion]}, scores, *files)


def trial(pool, random):
    draw = Draw([pool.items[row] for row in sorted(random.permutation(len(pool.items))[:LABELS])])
    return {flag: 100 * pool.accepted(draw, forced)[0] for flag, forced in FLAGS.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--summeval-judge", default="gpt-4o")
    parser.add_argument("--rows", default="", help="A pattern for the names of the rows to run.")
    given = parser.parse_args()
    for name, pool in pools(given.folder, given.summeval_judge):
        if re.search(given.rows, name):
            random = np.random.default_rng(given.seed)
            shares = pd.DataFrame([trial(pool, random) for _ in range(given.trials)]).mean()
            print(
                f"{name:42}",
                *(f"{flag} {share:3.0f}%" for flag, share in shares.items()),
                sep="   ",
                flush=True,
            )


if __name__ == "__main__":
    main()
