from tests.labelling.conftest import CRITERIA

ACCURACY, RUDE = CRITERIA


def undo(page):
    return page.client.post("/api/undo").json


def test_undo_goes_back_label_by_label_and_keeps_the_note(desk):
    page = desk()
    page.send("a0", 0, answer="3", note="a doubt")
    page.label("a0", "1")
    page.send("a0", 0, answer=None)
    assert [undo(page)["questions"][0]["label"] for _ in range(3)] == ["1", "3", None]
    assert (undo(page), page.view("a0")["questions"][0]["note"]) == ({"undone": None}, "a doubt")


def test_undo_leaves_a_label_that_was_changed_elsewhere(desk):
    page = desk()
    page.label("a0", "3")
    desk().label("a0", "1")
    assert ("stays" in undo(page)["notice"], page.labels("a0")[0]) == (True, "1")


def test_undo_does_not_make_a_stale_label_fresh(desk):
    desk().label("a0", "3")
    edited = [{**ACCURACY, "question": "Is it true?"}]
    page = desk(criteria=edited, stale=True)
    page.label("a0", "2")
    undo(page)
    assert desk(criteria=edited, stale=True).ids == ["a0"]


def test_undo_leaves_another_raters_label(desk):
    ana, ben = desk("ana"), desk("ben")
    ana.label("a0", "3")
    ben.label("a0", "1")
    undo(ana)
    assert ana.scores() == {("a0", "ben", "accuracy"): 1}


def test_a_blank_note_erases_only_a_note_that_was_seen(desk):
    page = desk()
    page.send("a0", 0, note="keep")
    for body in ({"answer": "2", "note": ""}, {"note": "", "seen": {"note": "older"}}):
        assert page.send("a0", 0, **body).json["questions"][0]["note"] == "keep"
    assert page.send("a0", 0, note="", seen={"note": "keep"}).json["questions"][0]["note"] == ""
