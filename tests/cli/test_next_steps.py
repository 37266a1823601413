"""The default output: the decision first, one screen, and a next command that runs."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from tests.calibration.samples import EVEN, QUALITY, items_of, rubric_of, table
from tests.lenient import PEOPLE, calibrate_lenient, labels_of, lenient_run
from tests.runs import ERROR, accept, make_run

NAMES = ("accuracy", "tone", "clarity", "brevity")


def next_command(done):
    last = done.stdout.splitlines()[-1]
    if not last.startswith("Next: calibrant "):
        return None
    return last.removeprefix("Next: calibrant ")


def parts(command):
    """A command's arguments and each of its flags, in any order."""
    return command and set(command.split(" --"))


def test_a_team_can_follow_the_next_commands(reader, cli, write):
    write(
        "team.yaml",
        rubric_of(*({**QUALITY, "name": name, "question": f"How is its {name}?"} for name in NAMES)),
    )
    write("items.jsonl", items_of(EVEN * 6))
    write(
        "labels.jsonl", [{"id": row["id"]} | dict.fromkeys(NAMES, row["quality"]) for row in table(EVEN * 6)]
    )
    given = f"team.yaml items.jsonl --judge openai/fair --api-base {reader.url}"

    def run(command, exit_code):
        done = cli(*shlex.split(command))
        assert done.exit_code == exit_code, done.output
        assert len(done.output.splitlines()) <= 24
        return next_command(done)

    step = run(f"score {given} --out run.jsonl", 0)
    assert parts(step) == parts("label team.yaml --scores run.jsonl --labels labels.csv")
    assert parts(run("gate run.jsonl --min-pass-rate 0.1", 3)) == parts(step)
    step = run(f"calibrate {given} --labels labels.jsonl", 0)
    step = run(step.replace("RATE", "0.9"), 1)
    assert parts(step) >= parts(f"score {given} --min-pass-rate 0.9 --html report.html")
    assert run(step, 1) is None  # the page is written, and is what to read
    assert run("gate run.jsonl --min-pass-rate 0.1", 0) is None


@pytest.mark.parametrize(
    ("flags", "step"),
    [
        ("--min-pass-rate 0.65", "sample RUBRIC --scores run.jsonl --labels run-labels.csv --for estimate"),
        ("--min-pass-rate 0.6 --labels some.jsonl", "label RUBRIC DATA --labels some.jsonl --n 200"),
        ("--min-pass-rate 0.4 --labels some.jsonl", None),
        ("--min-mean quality=2.41", "calibrate RUBRIC --labels LABELS --scores run.jsonl --anew"),
        (
            "--min-pass-rate 0.72",
            "score RUBRIC MORE_DATA --judge judge --min-pass-rate 0.72 --out run-more.jsonl",
        ),
        ("--min-pass-rate 0.9", "gate run.jsonl --min-pass-rate 0.9 --html report.html"),
    ],
)
def test_the_next_command_follows_from_why_the_gate_is_not_met(cli, write, flags, step):
    calibrate_lenient()
    lenient_run().save("run.jsonl")
    write("some.jsonl", labels_of(PEOPLE)[:100])
    assert parts(next_command(cli("gate", "run.jsonl", *flags.split()))) == parts(step)


def test_errors_are_retried_under_the_same_gate(cli):
    accept()
    make_run([3, ERROR] * 20).save("run.jsonl")
    done = cli("gate", "run.jsonl", "--min-pass-rate", 0.8, "--gate", "observed")
    again = "score RUBRIC DATA --judge judge --min-pass-rate 0.8 --gate observed --out run.jsonl"
    assert parts(next_command(done)) == parts(again)


def test_a_rejection_fits_one_screen(shared_data, cli):
    folder = shared_data / "summeval"
    command = "calibrate", "summeval", folder / "items.jsonl", "--labels", folder / "labels.csv"
    done = cli(*command, "--scores", folder / "scores/gpt-4o.csv")
    lines = done.stdout.splitlines()
    assert (done.exit_code, lines[0]) == (1, "summeval: rejected")
    assert len(lines) <= 22, done.stdout
    assert "--judge-name" in next_command(done)  # a judge with a name can be corrected


def test_the_detail_comes_on_request(cli, write):
    command = "calibrate", write("team.yaml", rubric_of()), "--labels", write("labels.jsonl", table(EVEN * 6))
    command += "--scores", write("scores.jsonl", table(EVEN * 6))
    assert ["kendall" in cli(*command, *flags).stdout for flags in ((), ("--verbose",))] == [False, True]


def test_the_next_command_keeps_a_targets_limits_and_outputs(reader, cli, write, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("replay_app.py").write_text("def answer(item): return f\"It earns {item['quality']}.\"")
    files = write("r.yaml", rubric_of()), write("old.jsonl", items_of(EVEN * 2))
    judge = "--judge", "openai/fair", "--api-base", reader.url
    assert cli("calibrate", *files, *judge).exit_code == 3
    target = "--target replay_app:answer --target-concurrency 1 --target-timeout 300"
    step = next_command(cli("score", *files, *judge, *target.split()))
    assert parts(step) >= parts(f"score r.yaml old.jsonl {target} --out results.jsonl")
    step = next_command(cli(*step.split()))
    assert parts(step) == parts("calibrate r.yaml --labels LABELS --scores results.jsonl")


def test_every_commands_json_has_findings_and_next(server, cli, write):
    files = write("r.yaml", rubric_of()), write("items.jsonl", items_of(EVEN * 8))
    write("labels.jsonl", table(EVEN * 8))
    judged = f"{' '.join(files)} --judge openai/fair --api-base {server.url}"
    scored = "r.yaml --scores 1.jsonl --labels"
    commands = [
        *("list", "init fresh", f"check {judged}", f"probe {judged} --sample 2"),
        *(f"score {judged} --out 1.jsonl", f"score {judged} --out 2.jsonl --min-pass-rate 0.1"),
        *(f"sample {scored} new.csv", f"calibrate {scored} labels.jsonl", f"estimate {scored} labels.jsonl"),
        *("gate 1.jsonl --min-pass-rate 0.1", "compare 1.jsonl 2.jsonl", "trend 1.jsonl 2.jsonl"),
    ]
    for command in commands:
        printed = json.loads(cli(*command.split(), "--json").stdout)
        assert printed["next"] is None or isinstance(printed["next"], str), command
        assert all({"code", "subject", "message", "remedy"} <= one.keys() for one in printed["findings"])
