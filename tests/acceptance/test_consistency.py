"""A record whose decision does not follow from its own figures is refused."""

import json
from pathlib import Path

import pytest

from calibrant import CalibrantError, calibrate
from calibrant._acceptance.record import load_record
from tests.lenient import PEOPLE, labels_of
from tests.runs import QUALITY, make_run

FIXTURES = Path(__file__).parents[1] / "fixtures"
RECORD = Path("calibration/sample.json")


@pytest.mark.parametrize("count", [1, -1], ids=["at the top", "everywhere"])
def test_a_rejection_that_was_edited_to_an_acceptance(cli, write, count):
    run = make_run([4 - level for level in PEOPLE])
    run.save("run.jsonl")
    assert calibrate(run.rubric, run, labels=labels_of(PEOPLE)).decision == "rejected"
    RECORD.write_text(RECORD.read_text().replace('"rejected"', '"accepted"', count))
    given = (
        write("team.yaml", {"name": "sample", "criteria": [QUALITY]}),
        write("items.jsonl", [{"output": "So."}]),
    )
    for command in (
        ("score", *given, "--judge", "openai/judge", "--max-cost", 0, "--require-accepted"),
        ("gate", "run.jsonl", "--min-pass-rate", 0.1),
    ):
        done = cli(*command)
        assert done.exit_code == 2
        assert "contradicts itself" in done.stderr


def test_one_that_was_open_for_want_of_scores(workdir):
    run = make_run(PEOPLE[:280])
    assert calibrate(run.rubric, run, labels=labels_of(PEOPLE)).decision == "inconclusive"
    RECORD.write_text(RECORD.read_text().replace('"inconclusive"', '"accepted"'))
    with pytest.raises(CalibrantError, match="no score for 20 of the 300"):
        load_record(RECORD)


EDITS = [
    ("figures.criteria.quality.decision", "rejected", "quality is rejected"),
    ("figures.criteria.quality.spearman.value", -0.28, "spearman may be"),
    ("figures.criteria.quality.n", 8, "8 of the 30 items"),
    ("figures.criteria", {}, "missing or damaged"),
    ("accept.quality.min_items", 500, "of the 500 items"),
    ("signature.judgment.judges.0.versions", ["one", "two"], "changed during"),
]


@pytest.mark.parametrize(
    ("format", "key", "value", "words"),
    [
        *((1, *edit) for edit in EDITS),
        *((2, *edit) for edit in EDITS),
        *((3, *edit) for edit in EDITS),
        (2, "pass_rate_gap", 0.1, "0.1 is its limit"),
        (2, "pass_rate_gap", None, "no `pass_rate_gap`"),
    ],
)
def test_a_part_from_the_other_side_of_a_merge(write, format, key, value, words):
    record = part = json.loads((FIXTURES / f"record-{format}.json").read_text())
    *parents, last = key.split(".")
    for name in parents:
        part = part[int(name) if name.isdigit() else name]
    part[last] = value
    with pytest.raises(CalibrantError, match=words):
        load_record(write("record.json", record))
