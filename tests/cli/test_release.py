import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from calibrant import gate
from calibrant._results.acceptance import Acceptance
from calibrant._results.judgment import Judgment
from calibrant._results.run import heading_of, run_of
from tests.loopback import scored
from tests.runs import ERROR, make_run

HOSTILE = "<img src=x> [a](http://b) **c** | `d` @team \x1b[31m ]]>"


@pytest.mark.parametrize(
    ("rows", "flags", "code"),
    [
        ([3] * 50, ["--min-pass-rate", 0.8], 0),
        ([1] * 50, ["--min-pass-rate", 0.8], 1),
        ([3] * 5, ["--min-pass-rate", 0.8], 3),
        ([3] * 5, ["--min-pass-rate", 1, "--gate", "observed"], 0),
        ([2] * 50, ["--min-mean", "quality=2.5"], 1),
        ([3] * 50 + [ERROR], ["--min-pass-rate", 0.8], 0),
        ([1, 3], ["--export", "out.csv"], 0),
        ([ERROR, 3], ["--export", "out.csv"], 3),
    ],
)
def test_exit_codes(cli, rows, flags, code):
    make_run(rows).save("run.jsonl")
    assert cli("gate", "run.jsonl", *flags).exit_code == code


def test_slices_are_held_only_when_asked(cli):
    make_run([{"quality": 3, "topic": "a"}] * 200 + [{"quality": 1, "topic": "b"}] * 9).save("run.jsonl")
    command = "gate", "run.jsonl", "--min-pass-rate", 0.8, "--by", "topic"
    assert cli(*command).exit_code == 0
    held = json.loads(cli(*command, "--every-slice", "--json").stdout)["gate"]
    assert held["decision"] == "fail"
    assert held["requirements"][-1]["slice"] == {"column": "topic", "value": "b"}


def test_says_when_the_judge_is_not_accepted(cli):
    make_run([3] * 50, acceptance="rejected").save("run.jsonl")
    assert "was rejected in calibration" in cli("gate", "run.jsonl", "--min-pass-rate", 0.8).stdout
    assert cli("gate", "run.jsonl", "--min-pass-rate", 0.8, "--require-accepted").exit_code == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Give a minimum"),
        (["--min-mean", "quality=high"], "takes a number"),
        (["--min-mean", "quality=2", "--min-mean", "quality=1"], "twice"),
        (["--min-pass-rate", 0.5, "--every-slice"], "Add --by"),
        (["--gate", "observed"], "no minimum"),
        (["--export", "out.pdf"], ".csv or .xlsx"),
        (["--junit", "run.jsonl"], "would be overwritten"),
        (["--junit", "same", "--markdown", "./same"], "a file of their own"),
    ],
)
def test_slips(cli, flags, message):
    make_run([3]).save("run.jsonl")
    done = cli("gate", "run.jsonl", *flags)
    assert done.exit_code == 2
    assert message in done.stderr


def test_stored_results_of_two_judge_versions_are_warned_of(cli):
    make_run([3] * 50, versions=("v1", "v2")).save("run.jsonl")
    assert "not one judge's" in cli("gate", "run.jsonl", "--min-pass-rate", 0.8).stderr
    assert "The base run is not one judge's" in cli("compare", "run.jsonl", "run.jsonl").stderr


def test_score_gate_and_compare_agree_on_a_judged_run(cli, server):
    cli("init")
    command = "score", "support-reply.yaml", "items.jsonl", "--judge", "openai/j", "--api-base", server.url
    minimum = "--min-pass-rate", 0.8, "--json"
    passed = cli(*command, "--out", "base.jsonl", *minimum)
    server.answer = lambda call: scored(1 if call.field("context") else 3, "Made up.")
    failed = cli(*command, "--out", "new.jsonl", "--no-cache", "--junit", "junit.xml", *minimum)
    assert (passed.exit_code, failed.exit_code) == (0, 1)
    assert json.loads(cli("gate", "new.jsonl", *minimum).stdout) == json.loads(failed.stdout)
    assert ElementTree.parse("junit.xml").getroot().get("failures") == "41"
    found = json.loads(cli("compare", "base.jsonl", "new.jsonl", "--json").stdout)
    assert found["regressions"] == ["pass_rate", "overall", "criteria.accuracy"]
    assert (found["criteria"]["accuracy"]["value"], len(found["changed"])) == (-2, 40)


def test_junit(cli):
    make_run([3, {"id": HOSTILE, "quality": 1}, ERROR]).save("run.jsonl")
    cli("gate", "run.jsonl", "--min-pass-rate", 0.9, "--gate", "observed", "--junit", "junit.xml")
    root = ElementTree.parse("junit.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors")] == ["4", "2", "1"]
    (requirement,), (passed, failed, undetermined) = root
    assert requirement.get("name") == "pass rate at least 90%"
    assert len(passed) == 0
    assert failed.get("name") == HOSTILE.replace("\x1b", "\\x1b")
    assert failed.find("failure").text == "quality: level 1\n  anchor: Wrong.\n  reason: It earns 1."
    assert "timed out" in undetermined.find("error").text


def test_markdown_keeps_text_as_text(cli):
    row = {"id": HOSTILE, "quality": Judgment("ok", 1, 1.0, 0.0, HOSTILE), "topic": HOSTILE}
    make_run([row, 3]).save("run.jsonl")
    cli("gate", "run.jsonl", "--min-pass-rate", 0.5, "--by", "topic", "--markdown", "summary.md")
    html = MarkdownIt().enable("table").render(Path("summary.md").read_text("utf-8"))
    assert "<h2>sample: gate inconclusive</h2>" in html
    assert "Pass rate 50.0% [1.3%, 98.7%]" in html
    assert html.count("**c** | `d`") == 3
    assert not any(markup in html for markup in ("<img", "<a ", "<code>", "@team", "\x1b"))


def test_markdown_of_a_large_run_fits_a_comment(cli):
    make_run({"quality": 1, "topic": f"{number} " + "x" * 500} for number in range(300)).save("run.jsonl")
    cli("gate", "run.jsonl", "--min-pass-rate", 0.5, "--by", "topic", "--every-slice", "--markdown", "pr.md")
    assert len(Path("pr.md").read_text("utf-8")) < 65_536


@pytest.mark.parametrize(
    ("new", "code", "decision"), [(3, 0, "pass"), (1, 1, "fail"), (ERROR, 3, "inconclusive")]
)
def test_compare(cli, new, code, decision):
    make_run([3] * 40).save("base.jsonl")
    make_run([new] * 20 + [3] * 21).save("new.jsonl")
    done = cli("compare", "base.jsonl", "new.jsonl", "--markdown", "pr.md")
    assert done.exit_code == code
    assert f"Comparison: {decision}" in done.stdout
    assert "1 id that only the new run has: 41" in done.stderr
    assert Path("pr.md").read_text("utf-8").startswith(f"## Comparison: {decision}")
    document = json.loads(cli("compare", "base.jsonl", "new.jsonl", "--json").stdout)
    assert document["pass_rate"]["value"] == (0 if new == 3 else -0.5)
    assert bool(document["regressions"]) == (code == 1)


def test_what_the_record_warns_of_is_repeated_wherever_the_acceptance_is(cli, workdir):
    run = make_run([3] * 5)
    run_of(
        replace(heading_of(run), acceptance=Acceptance("accepted", warnings=("Model-labelled.",))), run
    ).save("r.jsonl")
    done = cli("gate", "r.jsonl", "--require-accepted", "--junit", "junit.xml", "--markdown", "summary.md")
    written = [(workdir / name).read_text() for name in ("junit.xml", "summary.md")]
    assert all("Model-labelled." in text for text in (done.stderr, *written))


def test_slices_are_shown_with_a_pointer_to_every_slice(cli):
    make_run([{"quality": 3, "topic": "a"}] * 170 + [{"quality": 1, "topic": "b"}] * 80).save("run.jsonl")
    done = cli("gate", "run.jsonl", "--min-pass-rate", 0.6, "--by", "topic")
    assert done.exit_code == 0
    assert "0.0% [0.0%, 4.5%]" in done.stdout and "add --every-slice" in done.stdout
    assert gate("run.jsonl", min_pass_rate=0.6, by="topic").decision == "fail"


@pytest.mark.parametrize("flag", ["--min-pass-rate", "--labels"])
def test_a_flag_that_decides_is_not_taken_twice(cli, flag):
    done = cli("gate", "results.jsonl", flag, "0.9", f"{flag}=0.1")
    assert (done.exit_code, f"{flag} is given twice" in done.stderr) == (2, True)
