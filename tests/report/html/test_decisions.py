"""A page opens with the decision that the command's exit code gives."""

import re
from pathlib import Path

from calibrant import compare, score
from tests.calibration.samples import EVEN, items_of, rubric_of
from tests.lenient import PEOPLE, calibrate_lenient, labels_of, lenient_run
from tests.report.html.pages import decision, part, words, written
from tests.runs import ERROR, make_run

DECISIONS = {0: "pass", 1: "fail", 3: "inconclusive"}


def opening(cli, code, *command):
    """The codes of the findings that the page opens with."""
    done = cli(*command, "--html", "page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert (done.exit_code, decision(page)) == (code, DECISIONS[code])
    return re.findall(r'data-code="(\w+)"', page)


def test_a_lenient_judge_labels_and_slices(cli, write):
    calibrate_lenient()
    lenient_run().save("run.jsonl")
    write("some.jsonl", labels_of(PEOPLE)[:100])
    held = "gate", "run.jsonl", "--min-pass-rate"
    assert "minimum_missed" in opening(cli, 1, *held, 0.9)
    assert "judge_lenient" in opening(cli, 3, *held, 0.65)
    opening(cli, 1, *held, 0.72, "--labels", "some.jsonl", "--gate", "observed")
    assert "pass rate by people is 60.0%" in part(Path("page.html").read_text("utf-8"), "decision")
    assert "slices_not_gated" in opening(cli, 0, *held, 0.04, "--by", "topic")


def test_a_slice_that_fails_is_named_and_linked(cli):
    make_run([{"quality": 3, "lang": "en"}] * 90 + [{"quality": 1, "lang": "d&e"}] * 10).save("run.jsonl")
    opening(cli, 1, "gate", "run.jsonl", "--min-pass-rate", 0.7, "--by", "lang", "--every-slice")
    page = Path("page.html").read_text(encoding="utf-8")
    assert "Where lang is d&e, the pass rate is 0.0% on 10 items" in part(page, "decision")
    assert 'href="#verdict=fail&amp;by.lang=d%26e"' in page
    assert "lang=d&e: pass rate at least 70% 10 items. missed 0.0% [0.0%, 30.8%]" in part(page, "minimums")


def test_a_run_that_was_cut_short(cli):
    make_run([3] * 45).save("run.jsonl")
    Path("run.jsonl").write_text("".join(Path("run.jsonl").read_text().splitlines(keepends=True)[:-5]))
    held = "gate", "run.jsonl", "--min-pass-rate", 0.5, "--trust-judge"
    assert "results_missing" in opening(cli, 3, *held)
    assert "results_missing" in opening(cli, 0, *held, "--allow-partial")
    assert "results_missing" in opening(cli, 3, "gate", "run.jsonl")


def test_with_no_minimum_only_what_is_unknown_decides(cli):
    make_run([3, ERROR]).save("run.jsonl")
    assert "undetermined" in opening(cli, 3, "gate", "run.jsonl")
    assert decision(written(make_run([3, 1]))) == "done"


def test_score_writes_its_gate_and_a_refusal_replaces_a_pass(reader, cli, write):
    given = write("team.yaml", rubric_of()), write("items.jsonl", items_of(EVEN * 6))
    command = "score", *given, "--judge", "openai/fair", "--api-base", reader.url, "--min-pass-rate"
    assert "minimum_missed" in opening(cli, 1, *command, 0.9)
    assert "judge_trusted" in opening(cli, 0, *command, 0.1, "--trust-judge")
    assert opening(cli, 1, *command, 0.1, "--require-accepted") == ["judge_not_calibrated"]
    assert "also an input" in cli(*command, 0.1, "--out", "same", "--html", "same").stderr


def test_a_random_sample_is_called_one(cli):
    rubric = {"name": "same", "criteria": [{"name": "same", "metric": "exact_match"}]}
    items = [{"output": str(n), "reference": str(n - n % 2)} for n in range(1200)]
    score(rubric, items, sample=40, seed=7, out="run.jsonl")
    held = "gate", "run.jsonl", "--min-pass-rate"
    assert "--sample 80" in cli(*held, 0.5).stdout
    assert "observed_on_sample" in opening(cli, 0, *held, 0.1, "--gate", "observed")
    for source in ("run.jsonl", compare("run.jsonl", "run.jsonl")):
        assert "40 items, drawn at random from 1,200 (seed 7)" in words(written(source))
    assert "at random" not in words(written(make_run([3])))
