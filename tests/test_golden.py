"""The first release's output, cache keys and hashes still hold. fixtures/golden is never rewritten."""

import csv
import json
import re
from contextlib import chdir

import pytest
from typer.testing import CliRunner

from calibrant import Rubric
from calibrant._cli import app
from calibrant._data.items import read_items
from calibrant._rubric.label_hashes import anchors_hash, item_hash
from tests.golden import COMMANDS, EMBEDDED, GOLDEN, WRITTEN, arguments, lay_out
from tests.local_models import needs_extra

EXIT_CODES = json.loads((GOLDEN / "exit-codes.json").read_text(encoding="utf-8"))
LONG_FRACTION = re.compile(r"-?\d+\.\d{8,}(e-\d+)?")


def rounded(text):
    """The last digits of a figure vary with the processor and with numpy's release."""
    return LONG_FRACTION.sub(lambda number: str(round(float(number[0]), 7)), text)


def golden(folder, name):
    return rounded((GOLDEN / folder / name).read_text(encoding="utf-8"))


def without_texts(text):
    """The first release left the conversation out of a disagreement's texts."""
    return re.sub(r'"texts": \{\n.*?\n +\}', "", text, flags=re.DOTALL)


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    """The folder in which every command has run, and what each gave."""
    folder = tmp_path_factory.mktemp("golden")
    lay_out(folder)
    with chdir(folder):
        done = {name: CliRunner().invoke(app, arguments(line)) for name, line in COMMANDS.items()}
    return folder, done


@pytest.mark.parametrize("name", COMMANDS)
def test_json_and_exit_code(replayed, name):
    done = replayed[1][name]
    assert done.exit_code == EXIT_CODES[name], done.output
    assert without_texts(rounded(done.stdout)) == without_texts(golden("outputs", f"{name}.json"))


@pytest.mark.parametrize("name", WRITTEN)
def test_written_files(replayed, name):
    assert rounded((replayed[0] / name).read_text(encoding="utf-8")) == golden("written", name)


def test_revisions(replayed):
    history = replayed[0] / ".calibrant" / "revisions" / "team.json"
    assert rounded(history.read_text(encoding="utf-8")) == golden("written", "revisions.json")


@needs_extra
def test_the_embedded_judge_is_answered_by_the_cache(replayed):
    with chdir(replayed[0]):
        done = CliRunner().invoke(app, arguments(EMBEDDED))
    assert rounded(done.stdout) == golden("outputs", "score-embedded.json")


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
