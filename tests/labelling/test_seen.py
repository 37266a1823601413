import json

import pandas as pd
import pytest

from calibrant import Rubric
from calibrant._data.fields import restore_item
from calibrant._data.items import read_items
from calibrant._rubric.label_hashes import anchors_hash, item_hash

ROW = {
    "id": "a",
    "messages": [{"role": "user", "content": "Café hours?"}],
    "context": ["Opens at 9", "Shut Sunday"],
    "output": "From 9.\nNot on Sunday.",
    "policy": {"limit": 2, "strict": True},
    "days": 6,
}
CRITERION = {"name": "c", "question": "Right?", "levels": {1: "No.", 2: "Yes."}}


def criterion(**keys):
    return Rubric.load({"name": "r", "criteria": [{**CRITERION, **keys}]}).criteria[0]


def only(source):
    (item,) = read_items(source)
    return item


@pytest.mark.parametrize("spell", [json.dumps, str])
def test_hash_is_the_same_from_every_format_and_from_results(tmp_path, spell):
    cells = {key: spell(value) if isinstance(value, list | dict) else value for key, value in ROW.items()}
    frame = pd.DataFrame([{**cells, "output": "From 9.\r\nNot on Sunday.", "days": 6.0}])
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.rename(columns={"output": "actual_output"}).to_excel(tmp_path / "a.xlsx", index=False)
    items = [only([ROW]), only(tmp_path / "a.csv"), only(tmp_path / "a.xlsx")]
    items += [restore_item(i.id, json.loads(json.dumps(i.row)), i.columns, i.group) for i in items]
    wider = criterion(uses=["output", "policy", "days"])
    assert len({item_hash(item) for item in items}) == len({item_hash(item, wider) for item in items}) == 1


def test_hash_follows_what_is_shown_and_nothing_else():
    item, wider = only([ROW]), criterion(uses=["output", "days"])
    assert item_hash(only([{**ROW, "id": "b", "system": "x", "days": 5}])) == item_hash(item, criterion())
    assert item_hash(only([{**ROW, "days": 5}]), wider) != item_hash(item, wider)
    assert item_hash(only([{**ROW, "context": ["Opens at 9"]}])) != item_hash(item)
    assert item_hash(only([{"steps": ["a", "b"]}])) != item_hash(only([{"steps": ["a", "c"]}]))
    assert item_hash(only([{"output": "1.0"}])) != item_hash(only([{"output": "1"}]))


def test_anchors_hash_follows_the_question_and_the_anchors():
    same = anchors_hash(criterion())
    assert anchors_hash(criterion(weight=2, floor=2, evaluation_steps=["Read it."])) == same
    assert anchors_hash(criterion(question="Wrong?")) != same
    assert anchors_hash(criterion(levels={1: "Yes.", 2: "No."})) != same
