"""The demo's replies and labels, and the commands that `make demo` runs on them."""

import csv
import json
import shlex
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from calibrant import Rubric
from tests.loopback import scored

CHECKOUT = Path(__file__).parents[1]
DEMO_SET = CHECKOUT / "calibration" / "demo"
ITEMS = [json.loads(line) for line in (DEMO_SET / "items.jsonl").read_text(encoding="utf-8").splitlines()]
LABELS = list(csv.DictReader((DEMO_SET / "labels.csv").read_text(encoding="utf-8").splitlines()))
CRITERIA = Rubric.load(DEMO_SET / "rubric.yaml").criteria


def test_every_reply_is_different_and_model_labelled():
    assert len({item["output"] for item in ITEMS}) == len(ITEMS) == 120
    assert [row["id"] for row in LABELS] == [item["id"] for item in ITEMS]
    assert {row["rater"] for row in LABELS} == {"model"}


def test_a_group_is_the_replies_to_one_message():
    messages = Counter((item["group"], item["input"], item["context"]) for item in ITEMS)
    assert set(messages.values()) == {3}
    assert len({item["group"] for item in ITEMS}) == len({item["input"] for item in ITEMS}) == 40


@pytest.mark.parametrize("criterion", CRITERIA, ids=lambda criterion: criterion.name)
def test_every_level_is_well_used(criterion):
    counts = Counter(int(row[criterion.name]) for row in LABELS)
    assert counts.keys() == criterion.anchors.keys()
    assert min(counts.values()) >= 15


def demo_commands(*variables):
    """The arguments of each `calibrant` line. They run in this process, which has litellm loaded."""
    make = ["make", "--dry-run", "--directory", CHECKOUT, "demo", *variables]
    recipe = subprocess.run(make, capture_output=True, text=True, check=True).stdout
    commands = []
    for line in recipe.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line.partition("||")[0].rpartition("&&")[2])
        if program.endswith("/calibrant"):
            commands.append(arguments)
    return commands


@pytest.mark.skipif(not shutil.which("make"), reason="it needs make")
def test_the_demo_corrects_a_strict_judge_unasked_and_holds_back_the_poor_replies(server, cli):
    labels_of = {item["output"]: row for item, row in zip(ITEMS, LABELS, strict=True)}

    def too_strict(call):
        row = labels_of[call.field("output")]
        return {
            criterion.name: scored({"1": 1, "2": 1.4, "3": 2}[row[criterion.name]]) for criterion in CRITERIA
        }

    server.answer = too_strict
    shutil.copytree(DEMO_SET, ".", dirs_exist_ok=True)
    flags = f"FLAGS=--api-base {server.url} --calls per-item --method direct --json"
    scoring, calibration, gating = [cli(*command) for command in demo_commands("JUDGE=openai/strict", flags)]

    assert (scoring.exit_code, calibration.exit_code, gating.exit_code) == (0, 0, 1), calibration.output
    assert "model-labelled" in calibration.stdout
    assert json.loads(gating.stdout)["pass_rate"]["value"] == pytest.approx(56 / 120)
    assert len(server.calls) == len(ITEMS)
