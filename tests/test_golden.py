"""The first release's output, cache keys and hashes still hold. fixtures/golden is never rewritten."""

import csv
import json
import re
import shlex
from contextlib import chdir

import pytest
from typer.testing import CliRunner

from calibrant import Rubric
from calibrant._cli import app
from calibrant._data.items import read_items
from calibrant._rubric.label_hashes import anchors_hash, item_hash
from tests.golden import COMMANDS, EMBEDDED, GOLDEN, ONE, PANEL, WRITTEN, arguments, differences, lay_out
from tests.local_models import needs_extra

EXIT_CODES = json.loads((GOLDEN / "exit-codes.json").read_text(encoding="utf-8"))

# What has been corrected since, by file. Every key must still be there, and every other value the same.
_DECISION = r"(.*\.)?(decision|reasons|advice|more_labels)|\.format"  # one-sided bounds, and the pass rate
_UNCHECKED = r".*acceptance[._]warnings"  # a record of format 1 did not check the pass rate
CORRECTED = {
    r"calibrate.*": rf"{_DECISION}|.*\.disagreements\.texts\..*",
    r"(plain|aligned|panel)\.json": _DECISION,
    r"check\.json": r"\.labels_needed\..*",  # one-sided bounds need fewer
    r"estimate\.json": r"\.(pass_rate\..*|labels_worth)",  # from every criterion
    r"(score|results)-panel\..*": _UNCHECKED,
}
# On 40 labels, their pass rates are not shown to be within 20 points of the labels'.
EXIT_CODES |= {"calibrate-aligned": 3, "calibrate-panel": 3}


def released(name):
    return shlex.quote(str(GOLDEN / "written" / name))


def documents(text, name):
    if name.endswith(".jsonl"):
        return [json.loads(line) for line in text.splitlines()]
    return json.loads(text) if name.endswith(".json") else text


def unexplained(folder, name, text):
    old = documents((GOLDEN / folder / name).read_text(encoding="utf-8"), name)
    changed = differences(old, documents(text, name))
    corrected = "|".join(paths for names, paths in CORRECTED.items() if re.fullmatch(names, name))
    return sorted({path for path in changed if "is gone" in path or not re.fullmatch(corrected, path)})


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    """The folder in which every command has run, and what each gave."""
    folder = tmp_path_factory.mktemp("golden")
    lay_out(folder)
    with chdir(folder):
        done = {}
        for name, line in COMMANDS.items():
            # Scoring is under the record as it was released.
            line = line.replace("--record panel.json --out", f"--record {released('panel.json')} --out")
            done[name] = CliRunner().invoke(app, arguments(line))
    return folder, done


@pytest.mark.parametrize("name", COMMANDS)
def test_json_and_exit_code(replayed, name):
    done = replayed[1][name]
    assert done.exit_code == EXIT_CODES[name], done.output
    assert unexplained("outputs", f"{name}.json", done.stdout) == []


@pytest.mark.parametrize("name", WRITTEN)
def test_written_files(replayed, name):
    assert unexplained("written", name, (replayed[0] / name).read_text(encoding="utf-8")) == []


@pytest.mark.parametrize(
    ("record", "judge"), [("plain.json", ONE), ("aligned.json", ONE), ("panel.json", PANEL)]
)
def test_released_records_stay_accepted(replayed, record, judge):
    line = f"score team.yaml items.jsonl {judge} --record {released(record)} --require-accepted"
    with chdir(replayed[0]):
        done = CliRunner().invoke(app, arguments(line))
    assert (done.exit_code, json.loads(done.stdout)["acceptance"]) == (0, "accepted")


def test_revisions(replayed):
    history = replayed[0] / ".calibrant" / "revisions" / "team.json"
    assert unexplained("written", "revisions.json", history.read_text(encoding="utf-8")) == []


@needs_extra
def test_the_embedded_judge_is_answered_by_the_cache(replayed):
    with chdir(replayed[0]):
        done = CliRunner().invoke(app, arguments(EMBEDDED))
    assert unexplained("outputs", "score-embedded.json", done.stdout) == []


def test_the_hashes_that_labels_keep():
    inputs = GOLDEN / "inputs"
    criteria = {criterion.name: criterion for criterion in Rubric.load(inputs / "kinds.yaml").criteria}
    items = {item.id: item for item in read_items(inputs / "kinds.jsonl")}
    rows = list(csv.DictReader((inputs / "kinds-labels.csv").read_text(encoding="utf-8").splitlines()))
    assert len(rows) == 15
    for row in rows:
        criterion = criteria[row["criterion"]]
        assert item_hash(items[row["id"]], criterion) == row["item_hash"]
        assert anchors_hash(criterion) == row["anchors_hash"]
