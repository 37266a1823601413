import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import pytest

from calibrant import CalibrantError, Run, calibrate
from calibrant._models.usage import Usage
from calibrant._results.run import heading_of, run_of
from tests.lenient import labels_of
from tests.runs import QUALITY, make_run

LEVELS = [1, 2, 3] * 12


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"level": 2', '"level": 9', "has the level `9`"),
        ('"score": 2.0', '"score": 3.0', "does not give its value"),
        ('"value": 0.5', '"value": 7', "not from 0 to 1"),
        ('"score": 2.0', '"score": null', "no score or value"),
        ('"verdict": "fail"', '"verdict": "pass"', "its scores give fail"),
        ('"id": "5"', '"id": "4"', "repeats the id"),
        ('"criteria": {', '"criteria": ', "is not a result"),
    ],
)
def test_a_changed_line_is_named(cli, write, old, new, words):
    make_run(LEVELS).save("run.jsonl")
    lines = Path("run.jsonl").read_text().splitlines(keepends=True)
    lines[4] = lines[4].replace(old, new, 1)
    Path("run.jsonl").write_text("".join(lines))
    rubric = write("team.yaml", {"name": "sample", "criteria": [QUALITY]})
    for command in (
        ("calibrate", rubric, "--scores", "run.jsonl", "--labels", write("labels.jsonl", labels_of(LEVELS))),
        ("gate", "run.jsonl", "--min-pass-rate", 0.1),
        ("compare", "run.jsonl", "run.jsonl"),
    ):
        done = cli(*command)
        assert done.exit_code == 2
        assert "run.jsonl, line 5" in done.stderr and words in done.stderr


def test_a_file_that_lost_the_line_with_its_rubric_is_refused(workdir):
    make_run(LEVELS).save("run.jsonl")
    Path("run.jsonl").write_text(Path("run.jsonl").read_text().partition("\n")[2])
    with pytest.raises(CalibrantError, match="keep its first line"):
        calibrate({"name": "sample", "criteria": [QUALITY]}, "run.jsonl", labels=labels_of(LEVELS))


def test_an_endless_line_is_refused_without_being_held(workdir):
    make_run(LEVELS).save("run.jsonl")
    with Path("run.jsonl").open("ab") as file:
        file.truncate(400_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(CalibrantError, match="line 37 is over the limit"):
            Run.load("run.jsonl")
        assert tracemalloc.get_traced_memory()[1] < 100_000_000
    finally:
        tracemalloc.stop()


def test_shards_add_up_their_usage(workdir):
    for id, cost in (("a", 0.25), ("b", 0.5)):
        run = make_run([{"id": id, "quality": 3}])
        run_of(replace(heading_of(run), usage=Usage(calls=1, cost=cost)), run).save(id)
    Path("joined.jsonl").write_text(Path("a").read_text() + Path("b").read_text())
    summary = Run.load("joined.jsonl").to_dict()
    assert (summary["calls"], summary["cost"], summary["missing"]) == (2, 0.75, 0)


def test_results_name_their_rubric_from_their_own_folder(cli, write):
    write(
        "team.yaml", {"name": "team", "criteria": [{"name": "long", "metric": "length", "with": {"min": 1}}]}
    )
    cli("score", "team.yaml", write("items.jsonl", [{"output": "Yes."}]), "--out", "out/run.jsonl")
    Run.load("out/run.jsonl").save("copy.jsonl")
    named = [
        json.loads(Path(name).read_text())["run"]["rubric_file"] for name in ("out/run.jsonl", "copy.jsonl")
    ]
    assert named == ["../team.yaml", "team.yaml"]
