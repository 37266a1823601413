"""An answer follows from its findings, and its next step is a command that can be pasted."""

import pickle
from pathlib import Path

import pytest
from typer.main import get_command

from calibrant import _commands
from calibrant._answer import RELEASE, Answer, Finding, Warnings, collecting, step, warn
from calibrant._cli import app
from calibrant._commands import Command, naming_flags, option


def finding(effect, remedy=None):
    return Finding(effect, f"A {effect}.", effect, remedy=remedy and step("Do it.", remedy))


@pytest.mark.parametrize(
    ("effects", "decision", "exit_code"),
    [
        ([], "pass", 0),
        (["warning", "note"], "pass", 0),
        (["note", "hold"], "inconclusive", 3),
        (["hold", "fail"], "fail", 1),
    ],
)
def test_the_gravest_finding_decides(effects, decision, exit_code):
    answer = Answer.of(map(finding, effects), words=RELEASE)
    assert (answer.decision, answer.exit_code, bool(answer)) == (decision, exit_code, exit_code == 0)


def test_the_next_step_mends_the_gravest_finding_that_has_a_remedy():
    findings = [finding("note", "probe"), finding("hold", "calibrate"), finding("fail")]
    then = step("Go on.", "gate")
    assert str(Answer.of(findings, then=then).next) == "calibrant calibrate RUBRIC"
    assert str(Answer.of(findings[:1], then=then).next) == "calibrant gate RESULTS"


def test_a_warning_is_logged_once_and_kept_for_the_answer(caplog):
    with collecting():
        for _ in range(2):
            warn("odd_file", "It is odd.", Path("a.csv"), rows=3)
        with collecting(Warnings(quiet=True)):
            warn("unheard", "It was read twice.")
        (kept,) = Answer.of().findings
    assert (kept.code, kept.subject, kept.values) == ("odd_file", "a.csv", {"rows": 3})
    assert caplog.messages == ["It is odd."]
    assert Answer.of().findings == ()


def test_a_step_takes_over_only_the_options_that_mean_the_same():
    options = {"rubric": "my rubric.yaml", "data": [{"output": "Secret."}], "judge": ["openai/m"]}
    options |= {
        "api_base": "http://127.0.0.1:1",
        "map": {"output": "text"},
        "unwrap": False,
        "out": "r.jsonl",
    }
    answer = Answer.of(then=step("Check it.", "calibrate", align=True), asked=Command("score", options))
    assert str(answer.next) == (
        "calibrant calibrate 'my rubric.yaml' DATA --judge openai/m --api-base http://127.0.0.1:1 "
        "--map output=text --no-unwrap --align"
    )
    assert b"Secret" not in pickle.dumps(answer)


def test_every_option_that_is_taken_over_is_a_flag_of_its_command():
    commands = get_command(app).commands
    for name, options in _commands._TAKEN_OVER.items():
        flags = {flag for parameter in commands[name].params for flag in parameter.opts}
        with naming_flags():
            assert {option(one) for one in options} - {"--unwrap"} <= flags, name


def test_python_names_the_keyword_and_the_command_line_the_flag():
    def named():
        return [option("sheet"), option("allow_partial", True), option("map", {"output": "text"})]

    assert named() == ["`sheet`", "`allow_partial=True`", "`map={'output': 'text'}`"]
    with naming_flags():
        assert named() == ["--sheet", "--allow-partial", "--map output=text"]
