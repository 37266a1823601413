"""What `improve` gives with a small embedded judge on Topical-Chat, by examples alone.

    calibrant data topical-chat
    python benchmarks/improve_topical_chat.py topical-chat

`improve` sees the dev half of the conversations. Each change that it checked, kept or not, is then measured
on the conversations of the test half that had no part in the built-in wording either (c20 to c59).
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from calibrant import Rubric, calibrate, check, improve
from calibrant._report.figures import with_interval
from calibrant._rubric.schema import rubric_data

# They read the reply alone, so a prompt with examples stays within the 512 tokens that T5 was trained on.
CRITERIA = ("naturalness", "engagingness")


def rubric_of(criteria):
    return rubric_data(Rubric.load("topical-chat").model_copy(update={"criteria": tuple(criteria)}))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--judge", default="local/google/flan-t5-base")
    parser.add_argument("--cache", default=".calibrant/cache.sqlite")
    flags = parser.parse_args()
    items, labels = flags.folder / "items.jsonl", flags.folder / "labels.csv"
    old = [criterion for criterion in Rubric.load("topical-chat").criteria if criterion.name in CRITERIA]
    common = {"labels": labels, "judge": flags.judge, "cache": flags.cache}

    with tempfile.TemporaryDirectory() as folder:
        found = improve(rubric_of(old), items, out=Path(folder, "better.yaml"), **common)
    print(json.dumps(found.to_dict(), indent=2), flush=True)

    rows = [json.loads(line) for line in items.read_text().splitlines()]
    unseen = [row for row in rows if row["group"] >= "c20"]
    for criterion in old:
        tried = found.criteria[criterion.name].tried
        (prompt,) = check(rubric_of([tried]), unseen, judge=flags.judge).prompts
        assert all(example.shown["output"] in prompt for example in tried.examples)
        for name, form in (("before", criterion), (f"{len(tried.examples)} examples", tried)):
            result = calibrate(
                rubric_of([form]), data=unseen, split="test", record=False, allow_extra_labels=True, **common
            ).criteria[criterion.name]
            figures = [
                f"{key} {with_interval(result.figures[key])}" for key in ("weighted_kappa", "spearman")
            ]
            print(
                criterion.name,
                name,
                f"n {result.n} in {result.groups} groups",
                *figures,
                sep="; ",
                flush=True,
            )
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
