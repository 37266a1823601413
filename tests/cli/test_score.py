import json

import pytest

from tests.judging import in_turn, items_of, number_of, rubric_of
from tests.loopback import Fault, scored


@pytest.fixture
def score(server, workdir, cli):
    items = [
        {**item, "topic": ["[bold]billing[/]", "\x1b[31mlogin"][n % 2]} for n, item in enumerate(items_of(6))
    ]
    (workdir / "items.jsonl").write_text("\n".join(map(json.dumps, items)))
    (workdir / "rubric.yaml").write_text(json.dumps(rubric_of()))
    judge = ("--judge", "openai/judge", "--api-base", server.url)
    return lambda *flags: cli("score", "rubric.yaml", "items.jsonl", *judge, *flags)


def test_json_has_the_documented_keys(server, score):
    server.answer = lambda call: scored(5 if number_of(call) % 2 else 1)
    done = score("--json", "--by", "topic")
    summary = json.loads(done.stdout)
    counts = [summary[key] for key in ("items", "pass", "fail", "undetermined", "calls", "cached")]
    assert (done.exit_code, counts, summary["cost"], summary["acceptance"]) == (
        0,
        [6, 3, 3, 0, 6, 0],
        None,
        "none",
    )
    assert summary["pass_rate"]["low"] < summary["pass_rate"]["value"] == 0.5 < summary["pass_rate"]["high"]
    assert (summary["criteria"]["quality"]["mean"]["value"], summary["criteria"]["quality"]["errors"]) == (
        3,
        0,
    )
    assert sorted(part["pass"] for part in summary["slices"]["topic"].values()) == [0, 3]


def test_users_text_stays_text_in_the_terminal(score):
    shown = score("--by", "topic").stdout
    assert "[bold]billing[/]" in shown and "\x1b" not in shown and "cost unknown" in shown


def test_an_undetermined_item_exits_3_and_its_cause_is_shown(server, score):
    server.answer = lambda call: scored(5) if number_of(call) else Fault(400, "prompt is too long")
    done = score()
    assert done.exit_code == 3 and "1 error: too long for the judge" in done.stdout


def test_bad_credentials_exit_2_and_leave_earlier_results_whole(server, score, workdir):
    score("--out", "out.jsonl")
    before = (workdir / "out.jsonl").read_bytes()
    server.answer = in_turn(Fault(401, "Incorrect API key provided"))
    done = score("--out", "out.jsonl", "--no-cache")
    assert (done.exit_code, done.stderr.count("error:")) == (2, 1)
    assert (workdir / "out.jsonl").read_bytes() == before


@pytest.mark.parametrize(
    "flags",
    [
        ("--by", "topik"),
        ("--method", "guess"),
        ("--param", "stream=true"),
        ("--concurrency", "0"),
        ("--out", "."),
        ("--out", "labels.csv"),
    ],
    ids=" ".join,
)
def test_a_slip_exits_2_before_any_call(server, score, flags):
    assert (score(*flags).exit_code, server.calls) == (2, [])


def test_a_refusal_for_want_of_acceptance_replaces_the_last_runs_ci_files(server, score, workdir):
    files = ("--junit", "junit.xml", "--markdown", "summary.md", "--min-pass-rate", 0.3, "--trust-judge")
    assert score(*files).exit_code == 0
    assert score(*files, "--require-accepted", "--no-cache").exit_code == 1 and len(server.calls) == 6
    assert 'failures="1"' in (workdir / "junit.xml").read_text()
    assert "not accepted" in (workdir / "summary.md").read_text()


def test_one_endpoint_named_in_two_ways_is_paid_for_once(server, score, cli, monkeypatch):
    score()
    for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
        monkeypatch.setenv(name, server.url)
    assert cli("score", "rubric.yaml", "items.jsonl", "--judge", "openai/judge").exit_code == 0
    assert len(server.calls) == 6
