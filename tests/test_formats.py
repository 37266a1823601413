"""What an earlier release stored still opens whole. Fixtures are never rewritten: a new format adds one."""

import csv
import json
import shlex
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from calibrant import CalibrantError, Judge, Rubric, Run, score
from calibrant._data.items import read_items
from calibrant._rubric.label_hashes import anchors_hash, item_hash
from tests.judging import judgments, rubric_of

FIXTURES = Path(__file__).parent / "fixtures"
TEMPLATE = "{{ item }} {{ criterion.question }} {{ reply }}"

# A project of the first release: its inputs, its cache, and the files that its commands wrote.
PROJECT = FIXTURES / "golden"
WRITTEN = PROJECT / "written"
# The endpoint is part of a cache key. With nothing to spend, a miss is an error and no call is made.
HOSTED = "--api-base http://127.0.0.1:18642/v1 --max-cost 0"
ONE = f"--judge openai/one {HOSTED}"
PANEL = f"--judge openai/one --judge openai/two {HOSTED}"


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def restore(dump, path):
    with closing(sqlite3.connect(path)) as cache:
        cache.executescript(dump.read_text(encoding="utf-8"))


@pytest.fixture
def in_project(workdir, cli):
    """Run a command in a copy of the first release's project, and give its JSON."""
    shutil.copytree(PROJECT / "inputs", workdir, dirs_exist_ok=True)
    shutil.copytree(WRITTEN, "written")
    Path(".calibrant").mkdir()
    restore(PROJECT / "cache.sql", ".calibrant/cache.sqlite")

    def run(command):
        done = cli(*shlex.split(command), "--json")
        assert done.exit_code != 2, done.output
        return json.loads(done.stdout)

    return run


def outcomes(path):
    """What each line says of its item. The last digits of a figure vary with the processor."""
    lines = path.read_text(encoding="utf-8").splitlines()
    rounded = [json.loads(line, parse_float=lambda text: round(float(text), 6)) for line in lines]
    return [{key: value for key, value in row.items() if key != "run"} for row in rounded]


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
    restore(FIXTURES / "cache-1.sql", "old.sqlite")
    judge = Judge(
        "openai/judge", api_base="http://127.0.0.1:18642/v1", max_cost=0, price={"input": 1, "output": 1}
    )
    run = score(rubric_of(prompt=TEMPLATE), [{"output": "Opens at 9."}], judge=judge, cache="old.sqlite")
    assert (judgments(run)[0].score, run.to_dict()["cached"]) == (4.25, 1)


@pytest.mark.parametrize("name", ["results.jsonl", "results-kinds.jsonl", "results-panel.jsonl"])
def test_released_results_are_saved_again_whole(workdir, name):
    Run.load(WRITTEN / name).save("again.jsonl")
    assert outcomes(workdir / "again.jsonl") == outcomes(WRITTEN / name)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"score team.yaml items.jsonl {ONE}", "results.jsonl"),
        (f"score kinds.yaml kinds.jsonl {ONE}", "results-kinds.jsonl"),
        (f"score team.yaml items.jsonl {PANEL} --record written/panel.json", "results-panel.jsonl"),
        (f"pairwise team.yaml pairs.jsonl {ONE}", "choices.jsonl"),
    ],
)
def test_the_released_cache_gives_the_released_results(in_project, workdir, command, name):
    assert in_project(f"{command} --out {name}")["calls"] == 0
    assert outcomes(workdir / name) == outcomes(WRITTEN / name)


@pytest.mark.parametrize(
    "command",
    [f"score team.yaml items.jsonl {ONE} --calls per-item", f"probe team.yaml items.jsonl {ONE} --sample 3"],
)
def test_the_released_cache_answers_other_calls_too(in_project, command):
    printed = in_project(command)
    assert printed["calls"] == 0 < printed["cached"]


def test_the_released_cache_answers_a_draft(in_project):
    in_project(f"draft sketch.yaml {ONE} --out drafted.yaml")
    assert Rubric.load("drafted.yaml").criteria == Rubric.load(WRITTEN / "drafted.yaml").criteria


@pytest.mark.parametrize(
    ("record", "judge", "acceptance"),
    [
        ("plain.json", ONE, "accepted"),
        ("aligned.json", ONE, "inconclusive"),
        ("panel.json", PANEL, "inconclusive"),
    ],
)
def test_released_records_know_their_judge_and_are_decided_by_todays_rule(
    in_project, record, judge, acceptance
):
    """On their 40 labels, two of them do not show a pass rate within 20 points of the labels'."""
    printed = in_project(f"score team.yaml items.jsonl {judge} --record written/{record}")
    assert (printed["acceptance"], printed["acceptance_changes"]) == (acceptance, [])


def test_the_hashes_that_labels_keep():
    inputs = PROJECT / "inputs"
    criteria = {criterion.name: criterion for criterion in Rubric.load(inputs / "kinds.yaml").criteria}
    items = {item.id: item for item in read_items(inputs / "kinds.jsonl")}
    labels = list(csv.DictReader((inputs / "kinds-labels.csv").read_text(encoding="utf-8").splitlines()))
    assert len(labels) == 15
    for label in labels:
        criterion = criteria[label["criterion"]]
        assert item_hash(items[label["id"]], criterion) == label["item_hash"]
        assert anchors_hash(criterion) == label["anchors_hash"]


def test_a_calibration_is_known_for_the_revision_that_was_tried(in_project):
    history = Path(".calibrant/revisions/team.json")
    history.parent.mkdir()
    shutil.copy(WRITTEN / "revisions.json", history)
    in_project(f"calibrate team.yaml items.jsonl --labels labels.csv {ONE} --record plain.json")
    record, released = (json.loads(path.read_text()) for path in (Path("plain.json"), WRITTEN / "plain.json"))
    assert set(released["tried"]) < set(record["tried"])
    assert record["revisions"] == 3  # plain, aligned and the panel: this one is no fourth
