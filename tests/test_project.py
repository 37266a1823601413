"""One rubric finds one record, and one cache, from any folder."""

import json
import os
from pathlib import Path

import pytest

from calibrant import gate
from calibrant._project import find_in_project
from tests.calibration.samples import EVEN, earned, items_of, rubric_of
from tests.lenient import calibrate_lenient, lenient_run
from tests.loopback import scored

RECORD = Path("calibration/sample.json")


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


@pytest.fixture
def generous(server, write):
    """The flags of a judge that is one level too high: it passes 60%, and people 40%."""
    server.answer = lambda call: scored(min(5, earned(call) + 1))
    Path("evals").mkdir()
    write("evals/team.yaml", rubric_of())
    write("evals/items.jsonl", items_of(EVEN * 8))
    return "--judge", "openai/generous", "--api-base", server.url


@pytest.mark.parametrize("repository", [True, False])
def test_a_subfolder_keeps_the_alignment_and_pays_for_nothing(
    generous, server, cli, workdir, monkeypatch, repository
):
    if repository:
        Path(".git").mkdir()
    Path("app/deep").mkdir(parents=True)
    cli("calibrate", "evals/team.yaml", "evals/items.jsonl", *generous, "--align")
    for folder in (".", "evals", "app/deep"):
        monkeypatch.chdir(workdir / folder)
        given = [os.path.relpath(workdir / "evals" / name) for name in ("team.yaml", "items.jsonl")]
        done = cli("score", *given, *generous, "--min-pass-rate", 0.58, "--json")
        found = json.loads(done.stdout)
        assert (done.exit_code, found["pass_rate"]["value"], found["acceptance"]) == (1, 0.4, "accepted")
        assert Path(found["record"]).samefile(workdir / RECORD)
    assert len(server.calls) == 40


def test_a_record_that_is_out_of_the_way_is_told_where_to_go(generous, cli, workdir, monkeypatch):
    Path("app").mkdir()
    monkeypatch.chdir("app")
    done = cli("calibrate", workdir / "evals/team.yaml", "../evals/items.jsonl", *generous, "--json")
    # A report shows its warnings, and is passed around, so they hold no path of this machine.
    assert json.loads(done.stdout)["warnings"][0].endswith(f"move it to {'../evals' / RECORD}.")


def test_a_gate_finds_a_later_record_beside_the_rubric(generous, cli, workdir, monkeypatch):
    cli("score", "evals/team.yaml", "evals/items.jsonl", *generous, "--out", "out/run.jsonl")
    assert gate("out/run.jsonl", min_pass_rate=0.4).findings[0].code == "judge_not_calibrated"
    monkeypatch.chdir("evals")
    cli("calibrate", "team.yaml", "items.jsonl", *generous)
    monkeypatch.chdir(workdir)
    found = json.loads(cli("gate", "out/run.jsonl", "--min-pass-rate", 0.4, "--json").stdout)
    assert Path(found["record"]).samefile("evals" / RECORD)


def test_or_beside_results_that_name_no_rubric(workdir):
    calibrate_lenient(record="evals" / RECORD)
    lenient_run().save("evals/run.jsonl")
    assert gate("evals/run.jsonl", min_pass_rate=0.65).decision == "inconclusive"


def test_a_gate_keeps_to_the_record_that_the_run_was_scored_under(generous, cli):
    given = "evals/team.yaml", "evals/items.jsonl", *generous
    cli("calibrate", *given)
    cli("calibrate", *given, "--align", "--record", "aligned.json")
    assert (
        cli(
            "score", *given, "--record", "aligned.json", "--out", "run.jsonl", "--min-pass-rate", 0.2
        ).exit_code
        == 0
    )
    held = gate("run.jsonl", min_pass_rate=0.2)
    assert (held.decision, held.record) == ("pass", "aligned.json")
    misspelt = cli("score", *given, "--record", "alinged.json", "--min-pass-rate", 0.4)
    assert (misspelt.exit_code, "no record at alinged.json" in misspelt.stderr) == (2, True)


def test_the_working_folder_comes_first_and_then_the_rubrics(workdir, monkeypatch):
    for folder in (".", "app", "evals"):
        touch(workdir / folder / RECORD)
    monkeypatch.chdir("app")
    for expected in (RECORD, "../evals" / RECORD, ".." / RECORD):
        assert find_in_project(RECORD, Path("../evals/team.yaml")) == expected
        expected.unlink()


@pytest.mark.skipif(os.name != "posix", reason="it needs POSIX's permissions and HOME")
@pytest.mark.parametrize("boundary", ["repository", "home", "shared folder"])
def test_the_search_stays_within_the_project(workdir, monkeypatch, boundary):
    touch(workdir / RECORD)
    (workdir / "project").mkdir()
    monkeypatch.chdir("project")
    assert find_in_project(RECORD, Path("team.yaml")) == ".." / RECORD
    if boundary == "repository":
        Path(".git").touch()  # as in a worktree
    elif boundary == "home":
        monkeypatch.setenv("HOME", str(workdir))
    else:
        workdir.chmod(0o777)
    assert find_in_project(RECORD, Path("team.yaml")) == RECORD
