"""CPU time of a whole `calibrant calibrate` on SummEval, beside scipy's bootstrap of eight of its intervals.

Calibrant is timed as a command, start-up and file reading included. scipy is timed on arrays in memory, with
its cheapest interval and the same number of resamples. Then the items are repeated ten times under new ids
and groups.

    python benchmarks/calibrate_speed.py FOLDER

FOLDER holds SummEval as items.jsonl, labels.csv and scores/gpt-4o.csv.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from scipy import stats

from calibrant._stats.resampling import RESAMPLES


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_calibrant(items, labels, scores, copies):
    with tempfile.TemporaryDirectory() as folder:

        def repeated(table):
            keys = [key for key in ("id", "group") if key in table]
            return pd.concat(
                table.assign(**{key: table[key] + f"/{n}" for key in keys}) for n in range(copies)
            )

        repeated(items).to_json(f"{folder}/items.jsonl", orient="records", lines=True)
        repeated(labels).to_csv(f"{folder}/labels.csv", index=False)
        repeated(scores).to_csv(f"{folder}/scores.csv", index=False)
        command = [
            "calibrate",
            "summeval",
            "items.jsonl",
            "--labels",
            "labels.csv",
            "--scores",
            "scores.csv",
            "--json",
        ]
        start = children_cpu()
        done = subprocess.run([sys.executable, "-m", "calibrant", *command], cwd=folder, capture_output=True)
        assert json.loads(done.stdout)["criteria"]["fluency"]["n"] == copies * len(items)
        return children_cpu() - start


def time_scipy(labels, scores):
    means = labels.drop(columns="rater").groupby("id").mean().loc[scores.id]
    start = time.process_time()
    for name in means:
        for correlate in (stats.spearmanr, stats.kendalltau):
            stats.bootstrap(
                (scores[name].to_numpy(), means[name].to_numpy()),
                lambda x, y, correlate=correlate: correlate(x, y).statistic,
                paired=True,
                vectorized=False,
                n_resamples=RESAMPLES,
                method="percentile",
            )
    return time.process_time() - start


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    items = pd.read_json(folder / "items.jsonl", lines=True)
    labels, scores = pd.read_csv(folder / "labels.csv"), pd.read_csv(folder / "scores/gpt-4o.csv")
    once = time_calibrant(items, labels, scores, 1)
    print(f"calibrant, {len(items):,} items, every figure: {once:.1f} s")
    print(f"scipy, 4 Spearman and 4 Kendall intervals: {time_scipy(labels, scores):.1f} s")
    tenfold = time_calibrant(items, labels, scores, 10)
    print(f"calibrant, {10 * len(items):,} items: {tenfold:.1f} s, {tenfold / once:.1f} times as long")


if __name__ == "__main__":
    main()
