"""What a spot check says of GPT-4o on a system that it was not calibrated on.

    python benchmarks/calibrate_spot_checks.py SUMMEVAL_FOLDER [--trials 4] [--seed 2]

The judge is accepted on 500 labels of eight systems, at minimums of 0.3. Each of the other eight is then
checked, and so are fresh summaries of the first eight; and then the halves swap. `drift` is how much more
lenient the judge is on all of a system's summaries than in calibration, in levels, on its worst criterion.
"""

import argparse
import logging
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from calibrant import Rubric, calibrate, score

CALIBRATION = 500


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=4)
    parser.add_argument("--labels", type=int, nargs="+", default=[20])
    parser.add_argument("--systems", nargs="+", help="Check only these.")
    parser.add_argument("--seed", type=int, default=2)
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    random = np.random.default_rng(given.seed)
    written = Rubric.load("summeval").model_dump(mode="json", by_alias=True, exclude_defaults=True)
    rubric = Rubric.load(written | {"accept": {"spearman": 0.3, "weighted_kappa": 0.3}})
    items = pd.read_json(given.folder / "items.jsonl", lines=True)
    labels, scores = (pd.read_csv(given.folder / name) for name in ("labels.csv", "scores/gpt-4o.csv"))
    system = items["system"]

    def calibrated(rows, record, **options):
        own = [table[table["id"].isin(rows["id"])] for table in (scores, labels)]
        run = score(rubric, rows, scores=own[0], judge_name="gpt-4o")
        return calibrate(rubric, run, labels=own[1], record=record, **options)

    names = sorted(set(system))
    for known in (names[::2], names[1::2]):
        with tempfile.TemporaryDirectory() as folder:
            record = Path(folder, "record.json")
            shuffled = items[system.isin(known)].sample(frac=1, random_state=random)
            found = calibrated(shuffled[:CALIBRATION], record)
            print(f"{found.decision}, {found.correction}, on {', '.join(known)}", flush=True)
            pools = {name: items[system == name] for name in given.systems or names if name not in known}
            for name, pool in {**pools, "the same kind": shuffled[CALIBRATION:]}.items() if found else ():
                whole = calibrated(pool, record, dry_run=True).criteria.values()
                drift = max((part.figures["bias"].value - part.recorded["bias"] for part in whole), key=abs)
                for count in given.labels:
                    trials = given.trials * (4 if name in ("the same kind", "M9") else 1)
                    draws = (pool.sample(count, random_state=random) for _ in range(trials))
                    ends = Counter(calibrated(rows, record, dry_run=True).decision for rows in draws)
                    print(f"  {name:14} drift {drift:+.2f}, {count} labels: {dict(ends)}", flush=True)


if __name__ == "__main__":
    main()
