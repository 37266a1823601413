"""What an earlier release stored still opens whole. Fixtures are never rewritten: a new format adds one."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from calibrant import CalibrantError, Judge, Run, score
from tests.judging import judgments, rubric_of

FIXTURES = Path(__file__).parent / "fixtures"
TEMPLATE = "{{ item }} {{ criterion.question }} {{ reply }}"


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_results_of_format_1(workdir):
    run = Run.load(FIXTURES / "results-1.jsonl")
    first, second = run
    assert (first.criteria["quality"].score, second.criteria["quality"].reply) == (4.25, "No comment.")
    run.save("again.jsonl")
    assert rows(workdir / "again.jsonl") == rows(FIXTURES / "results-1.jsonl")


def test_results_of_a_newer_format_are_refused(workdir):
    (workdir / "newer.jsonl").write_text(json.dumps({**rows(FIXTURES / "results-1.jsonl")[0], "format": 99}))
    with pytest.raises(CalibrantError, match=r"format 99.*Upgrade"):
        Run.load("newer.jsonl")


def test_a_cache_of_format_1_still_answers(workdir):
    with closing(sqlite3.connect("old.sqlite")) as db:
        db.executescript((FIXTURES / "cache-1.sql").read_text(encoding="utf-8"))
    # The endpoint is part of the key. With nothing to spend, a miss is an error and no call is made.
    judge = Judge(
        "openai/judge", api_base="http://127.0.0.1:18642/v1", max_cost=0, price={"input": 1, "output": 1}
    )
    run = score(rubric_of(prompt=TEMPLATE), [{"output": "Opens at 9."}], judge=judge, cache="old.sqlite")
    assert (judgments(run)[0].score, run.to_dict()["cached"]) == (4.25, 1)
