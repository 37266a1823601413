"""The CPU time of a round on a large pool, beside that of reading its results file.

python benchmarks/sample_speed.py [--items 100000]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from calibrant import Rubric, Run, sample
from calibrant._models.usage import Usage
from calibrant._results.file import Acceptance, Heading
from calibrant._results.judgment import Judgment, Result
from calibrant._results.run import run_of
from calibrant._results.signature import JudgmentPart, Signature, criteria_hashes, verdict_part
from calibrant._results.verdicts import rescored

RUBRIC = Rubric.load("summeval")
NAMES = [criterion.name for criterion in RUBRIC.criteria]


def results(scores):
    for number, row in enumerate(scores.tolist()):
        judgments = {
            criterion.name: Judgment.on_scale(criterion.scale, score, reason="It is mostly sound.")
            for criterion, score in zip(RUBRIC.criteria, row, strict=True)
        }
        item = {"context": f"Article {number // 5}. " * 30, "output": f"Summary {number}. " * 10}
        yield rescored(RUBRIC, Result(f"i{number}", "pass", None, judgments, item, str(number // 5)))


def seconds(work):
    start = time.process_time()
    found = work()
    return time.process_time() - start, found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=int, default=100_000)
    scores = np.random.default_rng(0).normal(4, 1, (parser.parse_args().items, len(NAMES))).clip(1, 5)
    signature = Signature(JudgmentPart(criteria_hashes(RUBRIC), {}, ()), verdict_part(RUBRIC))
    with tempfile.TemporaryDirectory() as folder:
        path, labels = Path(folder, "results.jsonl"), Path(folder, "labels.csv")
        run_of(Heading(RUBRIC, signature, Usage(), Acceptance()), results(scores)).save(path)
        reading, _ = seconds(lambda: Run.load(path))
        print(f"Reading: {reading:.1f} s")
        for number in (1, 2):
            spent, drawn = seconds(lambda: sample(RUBRIC, path, labels=labels, out=True))
            print(f"Round {number}: {spent:.1f} s, {spent / reading:.2f} times the reading")
            pd.DataFrame({"id": drawn.ids} | dict.fromkeys(NAMES, 4)).to_csv(labels, index=False)


if __name__ == "__main__":
    main()
