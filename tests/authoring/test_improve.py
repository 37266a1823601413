import json
import pickle
import random
import shlex
import zlib
from pathlib import Path

import pytest

from calibrant import CalibrantError, Rubric, calibrate, improve, sample
from calibrant._calibration.rated import Rated, half
from calibrant._digest import digest
from calibrant._rubric.label_hashes import anchors_hash
from tests.authoring import house_rule
from tests.authoring.house_rule import NOTE, RUBRIC, labelled_replies
from tests.judging import judge_at
from tests.loopback import Fault, scored

ITEMS, LABELS = labelled_replies(seed=1)
DEV = {item["id"] for item in ITEMS if half(Rated(item["id"])) == "dev"}
PRICE = {"input": 1000, "output": 0}


@pytest.fixture
def house(server):
    server.answer = house_rule.answer
    Path("r.yaml").write_text(RUBRIC)
    return server


def improved(server, rubric="r.yaml", items=ITEMS, labels=LABELS, out="new.yaml", **settings):
    return improve(rubric, items, labels=labels, out=out, judge=judge_at(server, **settings))


def test_examples_teach_a_house_rule_and_other_items_accept_it(house, cli, write):
    files = [write("items.jsonl", ITEMS), "--labels", write("labels.jsonl", LABELS)]
    flags = [*files, "--judge", "openai/judge", "--api-base", house.url]
    done = cli("improve", "r.yaml", *flags, "--out", "new.yaml")
    assert done.exit_code == 0 and "improved quality" in done.stdout and f"scored 1: {NOTE}" in done.stdout

    text, new = Path("new.yaml").read_text(), Rubric.load("new.yaml")
    assert [line for line in text.splitlines() if line in RUBRIC.splitlines()] == RUBRIC.splitlines()
    assert set(new.tuned_on) == DEV
    untouched = [item["output"] for item in ITEMS if item["id"] not in DEV]
    assert not any(output in call.prompt for call in house.calls for output in untouched)

    calls = len(house.calls)
    found = json.loads(cli("improve", "r.yaml", *flags, "--out", "new.yaml", "--json").stdout)
    assert len(house.calls) == calls and found["cost"] == 0
    assert [(one["code"], one["subject"]) for one in found["findings"]] == [("left_out", "brief")]
    quality = found["criteria"]["quality"]
    assert quality["before"]["value"] < 0.6 and quality["after"]["value"] == 1 and quality["gain"]["low"] > 0
    assert quality["n"] == found["items"]["checking"] == len(DEV) - found["items"]["choosing"]

    decided = cli(*shlex.split(done.stdout.splitlines()[-1])[2:], "--json")
    assert decided.exit_code == 0 and "tuned_on" in decided.stderr
    assert json.loads(decided.stdout)["labels"]["items"] == found["items"]["untouched"] == 100 - len(DEV)
    assert cli("calibrate", "r.yaml", *flags, "--split", "test", "--raw").exit_code != 0

    Path("new.yaml").write_text(text + "# My edit.\n")
    assert "may hold your edits" in cli("improve", "r.yaml", *flags, "--out", "new.yaml").stderr


def test_one_budget_holds_and_a_rerun_goes_on(house):
    Path("r.yaml").write_text(f"{RUBRIC}judge:\n  price: {json.dumps(PRICE)}\n")
    with pytest.raises(CalibrantError, match="was reached") as stopped:
        improved(house, max_cost=2.5)  # each call costs $0.10
    paid = len(house.calls)
    assert stopped.value.exit_code == 3 and 0 < paid <= 25 and not Path("new.yaml").exists()
    found = improved(house, max_cost=100)
    assert found.cost == pytest.approx((len(house.calls) - paid) * 0.1)
    assert len({call.prompt for call in house.calls}) == len(house.calls)
    improved(house, out="again.yaml", max_cost=0)
    assert Path("again.yaml").read_text() == Path("new.yaml").read_text()

    (row,) = pickle.loads(pickle.dumps(found)).to_frame().to_dict("records")
    assert (row["criterion"], row["kept"], row["after"]) == ("quality", True, 1) and row["gain.low"] > 0


def test_anchors_that_a_release_reworded_keep_their_labels(load):
    reworded = RUBRIC.replace("problem open.", "problem open, or offers a voucher.")
    hashes = [anchors_hash(load(text).criteria[0]) for text in (RUBRIC, reworded)]
    text = reworded.replace("    floor: 2\n", f"    floor: 2\n    wordings: {json.dumps(hashes)}\n")
    labels = [{**label, "anchors_hash": hashes[0]} for label in LABELS]
    scores = [{"id": label["id"], "quality": 1 + number % 3} for number, label in enumerate(LABELS)]

    def said(text):
        return [finding.message for finding in calibrate(load(text), scores, labels=labels).findings]

    assert not any("anchors have" in message for message in said(text))
    assert any("anchors have" in message for message in said(text.replace("part of the", "some of the")))


def test_a_rubric_that_was_tuned_before_keeps_its_ids(house):
    Path("r.yaml").write_text(f"{RUBRIC}tuned_on: [7, a]  # by hand\n")
    assert improved(house).tuned_on[:2] == ("7", "a") and "# by hand" in Path("new.yaml").read_text()


def test_noise_keeps_nothing(house, cli, write):
    house.answer = lambda call: scored(1 + zlib.crc32(call.prompt.encode()) % 3)
    generator = random.Random(0)
    labels = [{"id": item["id"], "quality": generator.randint(1, 3)} for item in ITEMS[:60]]
    files = [write("items.jsonl", ITEMS), "--labels", write("labels.jsonl", labels)]
    done = cli(
        "improve", "r.yaml", *files, "--judge", "openai/j", "--api-base", house.url, "--out", "new.yaml"
    )
    assert "no change was shown to gain" in done.stdout and not Path("new.yaml").exists()


def test_a_change_cannot_gain_by_failing(house):
    in_order = sorted(DEV, key=lambda id: int(digest(["improve", id]), 16) % 100)
    hard = [item["output"] for item in ITEMS if item["id"] in in_order[-3:]]  # these check the change

    def answer(call):
        if "Example 1" in call.prompt and call.field("output") in hard:
            return Fault(400, "The prompt is too long.", "context_length_exceeded")
        return house_rule.answer(call)

    house.answer = answer
    quality = improved(house).criteria["quality"]
    assert not quality.kept and quality.gain.value is None and "have no score" in quality.reason


def test_classes_of_steps(house):
    classes = {"fine": "It helps.", "banned": "It breaks a rule."}
    criterion = {"name": "move", "question": "Which?", "classes": classes, "good": ["fine"], "each": "steps"}
    items, labels = [], []
    for number in range(40):
        outputs = [f"Look up {number}.", f"Send {number} a {'voucher' if number % 4 else 'part'}."]
        items.append({"id": f"t{number}", "input": "Help.", "steps": [{"output": text} for text in outputs]})
        for step, text in enumerate(outputs, 1):
            labels.append(
                {"id": f"t{number}", "step": step, "move": "banned" if "voucher" in text else "fine"}
            )

    def answer(call):
        knows = "voucher.\n</output>\nIts score is banned" in call.prompt
        return scored("banned" if knows and "voucher" in call.field("output") else "fine")

    house.answer = answer
    found = improved(house, {"name": "agent", "criteria": [criterion]}, items, labels)
    move = found.criteria["move"]
    assert (move.statistic, move.before.value, move.after.value) == ("kappa", pytest.approx(0), 1)
    assert move.n == 2 * found.items.checking
    assert [example.score for example in found.rubric.criteria[0].examples] == ["banned", "fine"]


def test_a_plan_weights_the_figures(house):
    items, labels = labelled_replies(200)
    scores = [{"id": label["id"], "quality": label["label"], "brief": 1} for label in labels]
    drawn = set(sample("r.yaml", scores, labels="team.jsonl", n=50, seed=0).ids)
    labels = [label for label in labels if label["id"] in drawn]
    Path("team.jsonl").write_text("".join(json.dumps(label) + "\n" for label in labels))
    planned = improved(house, items=items, labels="team.jsonl").criteria["quality"]
    plain = improved(house, items=items, labels=labels, out="plain.yaml").criteria["quality"]
    assert planned.n == plain.n and planned.before.value != pytest.approx(plain.before.value, abs=0.005)


def test_what_cannot_work_is_refused_before_any_call(house):
    with pytest.raises(CalibrantError, match="too few labels in the dev half"):
        improved(house, labels=LABELS[:8])
    with pytest.raises(CalibrantError, match="all have the same label"):
        improved(house, labels=[{**label, "label": 2} for label in LABELS])
    with pytest.raises(CalibrantError, match="also an input"):
        improved(house, out="r.yaml")
    Path("new.yaml").write_text("mine")
    with pytest.raises(CalibrantError, match="left alone"):
        improved(house)
    assert not house.calls
