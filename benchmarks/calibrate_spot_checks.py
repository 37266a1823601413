"""How often a spot check extends GPT-4o's record to a system that it was not calibrated on.

    python benchmarks/calibrate_spot_checks.py SUMMEVAL_FOLDER [--trials 30] [--seed 2]

The judge is accepted on 500 labels of eight systems, at minimums of 0.3. Each of the other eight is then
checked after 20, 40 and 80 labels, and so are fresh summaries of the first eight; and then the halves swap.
`drift` is how much more lenient the judge is on all of a system's summaries than in calibration, in levels,
on its worst criterion. `at the margin` is the share of trials whose bound ever fell under that drift: the
wrong extensions if it were just the margin. For speed, only the bounds on leniency are applied, so the shares
are upper limits.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from calibrant import Rubric, calibrate, score
from calibrant._stats.agreement import Pairs, agreement
from calibrant._stats.design import Design

CALIBRATION = 500
LOOKS = (20, 40, 80)
MARGIN = 1 / 3


def upper_bound(judged, said):
    pairs = Pairs(judged, said, Design.random(np.arange(len(said))), (1, 5), (1, 2, 3, 4, 5))
    return agreement(pairs, ["bias"])["bias"].bounds.high


def trial(judged, said, recorded, random):
    """Whether the check has held by each look, and whether a bound fell under the true drift."""
    drift = (judged - said).mean(axis=0) - recorded
    worst, *others = np.argsort(-drift)
    drawn, held, missed = random.integers(len(said), size=LOOKS[-1]), [], False
    for rows in (drawn[:count] for count in LOOKS):
        bounds = (upper_bound(judged[rows, one], said[rows, one]) - recorded[one] for one in (worst, *others))
        first = next(bounds)
        missed |= first < drift[worst]
        held.append(any(held) or (first < MARGIN and all(bound < MARGIN for bound in bounds)))
    return [drift[worst], *held, missed]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--seed", type=int, default=2)
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    random = np.random.default_rng(given.seed)
    written = Rubric.load("summeval").model_dump(mode="json", by_alias=True, exclude_defaults=True)
    rubric = Rubric.load(written | {"accept": {"spearman": 0.3, "weighted_kappa": 0.3}})
    items = pd.read_json(given.folder / "items.jsonl", lines=True)
    labels, scores = (pd.read_csv(given.folder / name) for name in ("labels.csv", "scores/gpt-4o.csv"))
    criteria, systems = [one.name for one in rubric.criteria], sorted(set(items["system"]))
    said = labels.groupby("id")[criteria].mean().loc[items["id"]].to_numpy()

    figures = {}
    for half, known in enumerate((systems[::2], systems[1::2]), 1):
        is_known = items["system"].isin(known)
        used = items[is_known].sample(CALIBRATION, random_state=random)
        own_scores, own_labels = (table[table["id"].isin(used["id"])] for table in (scores, labels))
        with tempfile.TemporaryDirectory() as folder:
            record = Path(folder, "record.json")
            run = score(rubric, used, scores=own_scores, judge_name="gpt-4o")
            found = calibrate(rubric, run, labels=own_labels, record=record)
            run = score(rubric, items, scores=scores, judge_name="gpt-4o", record=record)
        print(f"{found.decision}, {found.correction}, on {', '.join(known)}", flush=True)
        judged = np.array([[result.criteria[name].score for name in criteria] for result in run])
        recorded = np.array([found.criteria[name].figures["bias"].value for name in criteria])
        pools = {name: items["system"] == name for name in systems if name not in known}
        pools[f"the same kind, {half}"] = is_known & ~items["id"].isin(used["id"])
        for name, rows in pools.items():
            trials = [trial(judged[rows], said[rows], recorded, random) for _ in range(given.trials)]
            figures[name] = np.mean(trials, axis=0)
    table = pd.DataFrame(figures, ["drift", *LOOKS, "at the margin"]).T.sort_values("drift")
    print(f"{table.round(2)}\nAt the margin, over all: {table['at the margin'].mean():.1%}")


if __name__ == "__main__":
    main()
