from collections import Counter
from pathlib import Path

import pytest

from calibrant import CalibrantError, calibrate
from calibrant._data.item import Item
from calibrant._data.items import draw
from tests.labelling.conftest import CRITERIA, ROWS

ACCURACY, RUDE = CRITERIA


def ids(items):
    return [item.id for item in items]


def test_sample_grows_by_extension_whatever_the_order_of_the_file():
    items = [Item(str(n), {}) for n in range(200)]
    assert ids(draw(items, 50, 0))[:20] == ids(draw(reversed(items), 20, 0))
    assert ids(draw(items, 20, 0)) != ids(draw(items, 20, 1))
    assert sorted(ids(draw(items, 999, 0))) == sorted(ids(items))


def test_every_item_is_as_likely_to_be_drawn():
    items = [Item(str(n), {}) for n in range(10)]
    drawn = Counter(id for seed in range(1000) for id in ids(draw(items, 3, seed)))
    assert all(250 < drawn[item.id] < 350 for item in items)


def test_raters_share_a_sample_and_never_see_one_another(desk):
    ana, ben = desk("ana", n=3), desk("ben", n=3)
    assert ana.ids == ben.ids
    ana.send(ana.ids[0], 0, answer="3", note="a private doubt")
    assert ben.labels(ben.ids[0]) == [None, None]
    assert "private" not in str(ben.view(ben.ids[0]))


def test_page_is_given_only_the_fields_that_the_judge_sees(desk):
    rows = [
        {"id": "k9", "input": "Q", "output": "A", "policy": "P", "accuracy": "SECRET", "system": "SECRET"}
    ]
    view = desk(rows=rows, criteria=[{**ACCURACY, "uses": ["output", "policy"]}, RUDE]).view("k9")
    assert [block["field"] for block in view["blocks"]] == ["input", "policy", "output"]
    assert [question["fields"] for question in view["questions"]] == [
        ["policy", "output"],
        ["input", "output"],
    ]
    assert "SECRET" not in str(view) and "k9" not in str(view)


def test_a_conversation_stands_for_the_input_as_it_does_for_the_judge(desk):
    messages = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "Because"}]
    page = desk(
        rows=[{"id": "t", "messages": messages}], criteria=[{**ACCURACY, "uses": ["input", "output"]}]
    )
    shown = [
        (block["field"], [part["text"] for part in block["parts"]]) for block in page.view("t")["blocks"]
    ]
    assert shown == [("messages", ["Why?"]), ("output", ["Because"])]


def test_a_step_is_shown_with_the_task_and_the_columns_that_are_named(desk):
    rows = [{"id": "t", "input": "Task", "steps": [{"output": "Look", "seen": "A cat", "grade": "SECRET"}]}]
    view = desk(rows=rows, criteria=[{**ACCURACY, "each": "steps", "uses": ["output", "seen"]}]).view("t")
    assert [part["text"] for block in view["blocks"] for part in block["parts"]] == ["Task", "Look", "A cat"]
    assert [block["field"] for block in view["blocks"]] == ["input", "steps"]


def test_restart_resumes_at_the_first_unfinished_item(desk):
    first = desk()
    first.label(first.ids[0], "3", "no")
    first.label(first.ids[1], "n/a")
    view = desk().client.get("/api/items/next").json
    assert (view["index"], view["done"]) == (1, [True, False, False, False, False])
    assert [question["label"] for question in view["questions"]] == ["n/a", None]


@pytest.mark.parametrize(
    ("edit", "changed"),
    [
        ({"rows": [{**ROWS[0], "output": "Another answer"}, *ROWS[1:]]}, {"a0": ["text", "text"]}),
        (
            {"criteria": [{**ACCURACY, "levels": {1: "False.", 2: "Partly.", 3: "Right."}}, RUDE]},
            {"a0": ["anchors", None], "a1": ["anchors", None]},
        ),
        ({"criteria": [{**ACCURACY, "weight": 3, "floor": 2}, RUDE, {**RUDE, "name": "new"}]}, {}),
        ({"rows": [{**row, "system": "b"} for row in ROWS]}, {}),
    ],
)
def test_stale_shows_what_changed_until_it_is_labelled_again(desk, edit, changed):
    first = desk()
    first.label("a0", "3", "no")
    first.label("a1", "2", "no")
    again = desk(stale=True, **edit)
    assert {id: [q["changed"] for q in again.view(id)["questions"]] for id in again.ids} == changed
    for id in again.ids:
        assert again.labels(id)[0] is None
        again.label(id, "1", "no")
    assert desk(stale=True, **edit).ids == []
    assert len(again.read()) == 4


def test_a_note_does_not_make_a_stale_label_fresh(desk):
    desk().label("a0", "3")
    rows = [{**ROWS[0], "output": "Edited"}]
    desk(rows=rows).send("a0", 0, note="later")
    assert desk(rows=rows, stale=True).ids == ["a0"]


def test_label_of_a_step_that_is_gone_becomes_a_note_and_the_file_is_read_again(desk, caplog):
    criteria, rows = [{**ACCURACY, "each": "steps"}], [{"id": "t", "steps": ["one"]}]
    desk(criteria=criteria, rows=[{"id": "t", "steps": ["one", "two"]}]).label("t", "3", "1")
    page = desk(criteria=criteria, rows=rows, stale=True)
    assert "t (accuracy · step 2)" in caplog.text and "Labelled 1 before" in page.path.read_text()
    page.label("t", "2")
    scores = [{"id": "t", "step": 1, "accuracy": 2}]
    found = calibrate(page.rubric, scores, data=rows, labels=page.path, dry_run=True)
    assert found.criteria["accuracy"].n == 1


def test_a_note_that_is_too_long_is_refused_in_plain_words(desk):
    refusal = desk().send("a0", 0, note="x" * 10_001).json["error"]
    assert refusal == "The note has 10,001 characters. Shorten it to 10,000."


def test_a_person_is_warned_before_adding_to_a_models_labels(desk, caplog):
    desk("model:a").label("a0", "3")
    desk("model:b")
    assert not caplog.text
    desk("ana")
    assert "holds a model's labels (rater model:a)" in caplog.text


def test_when_decides_which_questions_an_item_gets(desk):
    rows = [{"id": "x", "output": "A", "lang": "de"}, {"id": "y", "output": "B", "lang": "en"}]
    both = desk(rows=rows, criteria=[{**ACCURACY, "when": {"lang": "de"}}, RUDE])
    assert (len(both.labels("x")), len(both.labels("y"))) == (2, 1)
    assert desk(rows=rows, criteria=[{**ACCURACY, "when": {"lang": "de"}}]).ids == ["x"]


def test_steps_of_a_conversation_are_labelled_one_by_one(desk):
    said = [("user", "Hi"), ("assistant", "Hello"), ("user", "Why?"), ("assistant", "Because")]
    rows = [{"id": "t", "messages": [{"role": role, "content": text} for role, text in said]}]
    page = desk(rows=rows, criteria=[{**ACCURACY, "each": "steps"}])
    page.label("t", "3", "1")
    assert [(label.step, label.score) for label in page.read()] == [(1, 3), (2, 1)]
    (block,) = page.view("t")["blocks"]
    assert [(part["step"], part["text"]) for part in block["parts"]] == [
        *[(1, "Hi"), (1, "Hello")],
        *[(2, "Why?"), (2, "Because")],
    ]


def test_claims_are_labelled_as_a_share(desk):
    page = desk(
        rows=[{"id": "x", "context": "C", "output": "A"}], criteria=[{"name": "c", "claims": "context"}]
    )
    assert "not a share" in page.send("x", 0, answer="5/4").json["error"]
    assert "n/a" in page.send("x", 0, answer="0/0").json["error"]
    for typed, cell in [("3/4", "0.75"), ("0", "0"), ("100%", "1")]:
        page.label("x", typed)
        assert page.labels("x") == [cell]
        assert page.read()[0].score == float(cell)


@pytest.mark.parametrize(("met", "share"), [("1", 0.6), ("1 2", 1), ("1 2 3", 0.2), ("1 3", 0), ("", 0)])
def test_checklist_is_labelled_entry_by_entry(desk, met, share):
    entries = [{"criterion": f"Entry {points}", "points": points} for points in (6, 4, -8)]
    page = desk(
        rows=[{"id": "x", "output": "A", "list": entries}], criteria=[{"name": "c", "checklist": "list"}]
    )
    page.label("x", met)
    assert page.read()[0].score == pytest.approx(share)
    assert page.view("x")["questions"][0]["met"] == met.split()


def test_checklists_are_read_as_the_judge_reads_them(desk):
    lists = {
        "plain": ["Greets", {"criterion": "Answers", "points": "3"}],
        "no gain": [{"criterion": "Swears", "points": -1}],
        "broken": [{"points": 2}],
    }
    rows = [{"id": id, "output": "A", "list": entries} for id, entries in lists.items()]
    page = desk(rows=rows, criteria=[{"name": "c", "checklist": "list"}])
    assert page.ids == ["plain"]
    page.label("plain", "1")
    assert page.read()[0].score == 0.25


def test_metrics_are_asked_only_when_named(desk):
    criteria = [ACCURACY, {"name": "ticket", "metric": "regex", "with": {"pattern": "T-"}}]
    assert [q["criterion"] for q in desk(criteria=criteria).view("a0")["questions"]] == ["accuracy"]
    assert [q["kind"] for q in desk(criteria=criteria, criterion=["ticket"]).view("a0")["questions"]] == [
        "share"
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": ["acuracy"]}, "Did you mean `accuracy`"),
        ({"rater": " "}, "plain name"),
        ({"criteria": [{**ACCURACY, "uses": ["context", "output"]}]}, "needs `context`"),
        ({"rows": [{"id": 1, "input": "Q", "text_out": "A"}]}, "map={.output.: .COLUMN.}"),
        ({"criteria": [{**ACCURACY, "each": "steps"}]}, "can be asked of a sampled item"),
    ],
)
def test_slips_are_caught_before_the_page_opens(desk, options, message):
    with pytest.raises(CalibrantError, match=message):
        desk(**options)
    assert not Path("labels.csv").exists()


def test_a_rater_of_steps_sees_the_system_prompt_that_the_judge_does(desk):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    rows = [{"id": "t", "messages": messages, "steps": ["Look", "Say"]}]
    first, *_ = desk(rows=rows, criteria=[{**ACCURACY, "each": "steps"}]).view("t")["blocks"]
    assert [part["text"] for part in first["parts"]] == ["Be brief."]
