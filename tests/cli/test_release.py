import html
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from calibrant import calibrate, gate
from calibrant._results.judgment import Judgment
from tests.loopback import scored
from tests.report.html.pages import decision as decision_of
from tests.report.html.pages import part
from tests.runs import ERROR, accept, make_run

HOSTILE = "<img src=x> [a](http://b) **c** | `d` @team \x1b[31m ]]>"
REPORTS = "--html", "page.html", "--junit", "junit.xml", "--markdown", "pr.md"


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
    assert cli("gate", "run.jsonl", "--trust-judge", *flags).exit_code == code


def test_slices_are_held_only_when_asked(cli):
    make_run([{"quality": 3, "topic": "a"}] * 200 + [{"quality": 1, "topic": "b"}] * 9).save("run.jsonl")
    command = "gate", "run.jsonl", "--min-pass-rate", 0.8, "--by", "topic", "--trust-judge"
    assert cli(*command).exit_code == 0
    held = json.loads(cli(*command, "--every-slice", "--json").stdout)["gate"]
    assert held["decision"] == "fail"
    assert held["requirements"][-1]["slice"] == {"column": "topic", "value": "b"}


def in_files():
    """Each file's decision, and its text as a reader sees it."""
    page, summary = Path("page.html").read_text("utf-8"), Path("pr.md").read_text("utf-8")
    suite = ElementTree.parse("junit.xml").getroot()[0]
    by_cases = (
        "fail" if int(suite.get("failures")) else "inconclusive" if int(suite.get("errors")) else "pass"
    )
    assert suite.find("properties/property[@name='decision']").get("value") == by_cases
    rendered = MarkdownIt().render(summary)
    decisions = [decision_of(page), re.search(r"<h2>.*: (\w+)</h2>", rendered)[1], by_cases]
    in_junit = " ".join(filter(None, (text for one in suite.iter() for text in (one.text, one.get("value")))))
    return decisions, [part(page, "decision"), html.unescape(rendered), in_junit]


@pytest.mark.parametrize(
    ("level", "calibrated", "flags", "code", "finding"),
    [
        (3, True, [], 0, "minimum_met"),
        (1, True, [], 1, "minimum_missed"),
        (3, False, [], 3, "judge_not_calibrated"),
        (3, False, ["--trust-judge"], 0, "judge_trusted"),
    ],
    ids=["pass", "fail", "hold", "trusted"],
)
def test_the_five_media_give_one_answer(cli, level, calibrated, flags, code, finding):
    if calibrated:
        accept()
    make_run([level] * 50).save("run.jsonl")
    command = "gate", "run.jsonl", "--min-pass-rate", 0.8, *flags, *REPORTS
    in_json, in_terminal = cli(*command, "--json"), cli(*command)
    document, decision = json.loads(in_json.stdout), {0: "pass", 1: "fail", 3: "inconclusive"}[code]
    decisions, texts = in_files()
    assert (in_json.exit_code, in_terminal.exit_code) == (code, code)
    assert {document["gate"]["decision"], in_terminal.stdout.split()[1], *decisions} == {decision}
    (message,) = [one["message"] for one in document["findings"] if one["code"] == finding]
    assert bool(document["next"]) == (code != 0)
    if finding == "minimum_met":
        texts.pop()  # a passing case in JUnit has no text
    for text in (" ".join(in_terminal.stdout.split()), *texts):
        assert message.split(". ")[0] in text
        assert (document["next"] or "") in text


@pytest.mark.parametrize("slip", [["gone.jsonl", "--min-pass-rate", 0.8], ["run.jsonl", "--min-mean", "x=1"]])
def test_an_earlier_pass_never_stands_for_a_command_that_stopped(cli, slip):
    make_run([3] * 50).save("run.jsonl")
    cli("gate", "run.jsonl", "--min-pass-rate", 0.8, "--trust-judge", *REPORTS)
    assert in_files()[0] == ["pass"] * 3
    assert cli("gate", *slip, *REPORTS).exit_code == 2
    assert in_files()[0] == ["inconclusive"] * 3
    assert cli("gate", "run.jsonl", "--min-pass-rate", 0.8, "--trust-judge", *REPORTS).exit_code == 0


@pytest.mark.parametrize(
    ("flag", "name", "text"),
    [
        ("--export", "labels.csv", "id,verdict,quality\n1,pass,3\n"),
        ("--export", "marked.csv", "id,verdict,overall,quality,quality.status,my label\n1,pass,1,3,ok,2\n"),
        ("--export", "labels.xlsx", "Not a workbook."),
        ("--html", "rubric.yaml", "name: ours\n"),
        ("--html", "index.html", "<!doctype html><p>Ours.</p>"),
        ("--markdown", "README.md", "## Our notes\n\nOn the release.\n"),
        ("--junit", "pytest.xml", '<?xml version="1.0"?><testsuites name="pytest tests"/>'),
    ],
)
def test_no_output_replaces_a_file_of_another_kind(cli, flag, name, text):
    make_run([3]).save("run.jsonl")
    Path(name).write_text(text)
    assert cli("gate", "run.jsonl", flag, name).exit_code == 2
    if flag == "--html":
        assert cli("report", "run.jsonl", flag, name).exit_code == 2
    assert Path(name).read_text() == text


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_an_export_replaces_an_earlier_one(cli, name):
    make_run([{"quality": 3, "meta.topic": "a"}]).save("run.jsonl")
    assert [cli("gate", "run.jsonl", "--export", name).exit_code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    "start", ["## a: gate pass\n\n**Pass", "## a\n\n**Pass rate 5", "## Comparison: fail\n\nA"]
)
def test_a_summary_from_before_the_marker_is_replaced(cli, start):
    make_run([3]).save("run.jsonl")
    Path("pr.md").write_text(start)
    assert cli("gate", "run.jsonl", "--markdown", "pr.md").exit_code == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Give a minimum"),
        (["--min-mean", "quality=high"], "takes a number"),
        (["--min-mean", "quality=2", "--min-mean", "quality=1"], "twice"),
        (["--min-pass-rate", 0.5, "--every-slice"], "Add --by"),
        (["--gate", "observed", "--junit", "junit.xml"], "no minimum"),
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


def test_score_gate_and_compare_agree_on_a_judged_run(cli, server):
    cli("init")
    command = "score", "support-reply.yaml", "items.jsonl", "--judge", "openai/j", "--api-base", server.url
    minimum = "--min-pass-rate", 0.8, "--trust-judge", "--json"
    passed = cli(*command, "--out", "base.jsonl", *minimum)
    server.answer = lambda call: scored(1 if call.field("context") else 3, "Made up.")
    failed = cli(*command, "--out", "new.jsonl", "--no-cache", "--junit", "junit.xml", *minimum)
    assert (passed.exit_code, failed.exit_code) == (0, 1)
    stored, fresh = (json.loads(done.stdout) for done in (cli("gate", "new.jsonl", *minimum), failed))
    assert (stored["gate"]["requirements"], stored["criteria"]) == (
        fresh["gate"]["requirements"],
        fresh["criteria"],
    )
    assert ElementTree.parse("junit.xml").getroot().get("failures") == "41"
    found = json.loads(cli("compare", "base.jsonl", "new.jsonl", "--json").stdout)
    assert found["regressions"] == ["pass_rate", "overall", "criteria.accuracy"]
    assert (found["criteria"]["accuracy"]["value"], len(found["changed"])) == (-2, 40)


def test_junit(cli):
    accept()
    make_run([3, {"id": HOSTILE, "quality": 1}, ERROR]).save("run.jsonl")
    cli("gate", "run.jsonl", "--min-pass-rate", 0.9, "--gate", "observed", "--junit", "junit.xml")
    root = ElementTree.parse("junit.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors")] == ["4", "2", "1"]
    (_, requirement), (passed, failed, undetermined) = root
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
    assert "<h2>sample: inconclusive</h2>" in html
    assert "Pass rate 50.0% [1.3%, 98.7%]" in html
    assert html.count("**c** | `d`") == 2  # the name of the slice is cut in its middle
    assert html.count("&lt;img src=x&gt;") == 3
    assert not any(markup in html for markup in ("<img", "<a ", "<code>d", "@team", "\x1b"))


def test_markdown_of_a_large_run_fits_a_comment(cli):
    make_run({"quality": 1, "topic": f"{number} " + "x" * 500} for number in range(300)).save("run.jsonl")
    cli("gate", "run.jsonl", "--min-pass-rate", 0.5, "--by", "topic", "--every-slice", "--markdown", "pr.md")
    assert len(Path("pr.md").read_text("utf-8")) < 65_536


def test_what_the_record_warns_of_is_repeated_wherever_the_acceptance_is(cli):
    run = make_run([1, 3] * 40)
    labels = [{"id": n + 1, "quality": level, "rater": "model:m"} for n, level in enumerate([1, 3] * 40)]
    assert calibrate(run.rubric, run, labels=labels)
    run.save("run.jsonl")
    done = cli("gate", "run.jsonl", "--require-accepted", *REPORTS)
    assert done.exit_code == 0
    assert all("model-labelled" in text for text in (done.stderr, *in_files()[1]))


def test_slices_are_shown_with_a_pointer_to_every_slice(cli):
    make_run([{"quality": 3, "topic": "a"}] * 170 + [{"quality": 1, "topic": "b"}] * 80).save("run.jsonl")
    done = cli("gate", "run.jsonl", "--min-pass-rate", 0.6, "--by", "topic", "--trust-judge")
    assert done.exit_code == 0
    assert "0.0% [0.0%, 4.5%]" in done.stdout and "add --every-slice" in done.stdout
    assert gate("run.jsonl", min_pass_rate=0.6, by="topic").decision == "fail"


@pytest.mark.parametrize("flag", ["--min-pass-rate", "--labels"])
def test_a_flag_that_decides_is_not_taken_twice(cli, flag):
    done = cli("gate", "results.jsonl", flag, "0.9", f"{flag}=0.1")
    assert (done.exit_code, f"{flag} is given twice" in done.stderr) == (2, True)
