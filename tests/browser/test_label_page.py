import json
from pathlib import Path

from tests.browser.conftest import HOSTILE
from tests.browser.rating import ACCURACY, pause, press, saved, visit
from tests.classes import with_expect

RUDE = {
    "name": "rude",
    "question": "Is it rude?",
    "best": "no",
    "levels": {"yes": "Insults.", "no": "Civil."},
}


def write(criteria, rows):
    Path("rubric.yaml").write_text(json.dumps({"name": "replies", "criteria": criteria}))
    Path("items.jsonl").write_text("\n".join(map(json.dumps, rows)))


def test_labels_given_by_keyboard_outlive_the_server_and_calibrate(page, start_label, labelling, cli):
    truth = {f"a{n}": n % 3 + 1 for n in range(6)}
    rows = [{"id": id, "input": HOSTILE, "output": f"{level} {HOSTILE}"} for id, level in truth.items()]
    write([ACCURACY, RUDE], rows)

    def label_as_the_text_says():
        level, _, text = page.inner_text("#output .text").partition(" ")
        assert text == HOSTILE
        press(page, level, "2")

    server = start_label("--rater", "ana")
    visit(page, server.url)
    press(page, "n")
    page.keyboard.type("2 doubts, x")
    press(page, "Enter")
    for _ in range(3):
        label_as_the_text_says()
    assert saved("rater", "criterion", "note")[:2] == [
        ("ana", "accuracy", "2 doubts, x"),
        ("ana", "rude", ""),
    ]

    server.kill()
    press(page, "1")
    assert page.inner_text("#problem").startswith("Not saved.")
    assert (page.inner_text("#place"), page.inner_text("#question")) == ("Item 4 of 6", "Is it right?")

    server = start_label("--rater", "ana", port=server.port)
    assert server.progress == "ana has labelled 3 of 6 items in labels.csv.\n"
    page.reload()
    pause(page)
    assert (page.inner_text("#place"), page.inner_text("#count")) == ("Item 4 of 6", "3 labelled")
    press(page, "ArrowLeft")
    assert page.locator("#choices [aria-pressed=true] b").inner_text() == "no"
    press(page, "x", "ArrowRight")  # relabel item 3, then skip item 4
    label_as_the_text_says()
    label_as_the_text_says()
    assert page.inner_text("#end-title") == "5 of 6 items are labelled"
    press(page, "Enter")
    label_as_the_text_says()
    assert page.inner_text("#end-title") == "Every item is labelled"
    assert page.locator("img").count() == 0

    Path("scores.csv").write_text("id,accuracy,rude\n" + "".join(f"{id},{n},no\n" for id, n in truth.items()))
    command = ("calibrate", "rubric.yaml", "items.jsonl", "--labels", "labels.csv", "--scores", "scores.csv")
    criteria = json.loads(cli(*command, "--json").stdout)["criteria"]
    assert (criteria["accuracy"]["n"], criteria["accuracy"]["exact"]["value"]) == (6, 1)
    assert criteria["rude"]["n"] == 5

    rows[0]["output"] = f"3 {HOSTILE}"
    write([ACCURACY, RUDE], rows)
    refused = cli(*command)
    assert (refused.exit_code, "--stale" in refused.stderr) == (2, True)
    labelling([ACCURACY, RUDE], rows, stale=True)
    assert (page.inner_text("#place"), "text changed" in page.inner_text("#changed")) == ("Item 1 of 1", True)
    label_as_the_text_says()
    assert cli(*command).exit_code == 3


def test_every_kind_of_question_is_answered_by_keyboard(page, labelling):
    criteria = [
        {**ACCURACY, "each": "steps"},
        {"name": "ten", "question": "Out of ten?", "levels": {n: f"Worth {n}." for n in range(1, 11)}},
        {"name": "again", "question": "And again?", "levels": {n: f"Worth {n}." for n in range(1, 11)}},
        {"name": "faithful", "claims": "context"},
        {"name": "covers", "checklist": "points"},
    ]
    points = [{"criterion": "Greets", "points": 1}, {"criterion": "Answers", "points": 3}]
    labelling(
        criteria, [{"id": "t", "steps": ["Look", "Say"], "context": "C", "output": "Say", "points": points}]
    )
    press(page, "3")
    assert page.inner_text(".part.current .text") == "Say"
    press(page, "2", "1", "0", "1", "Enter", "2", "/", "5", "Enter", "1", "2", "1", "Enter")
    assert saved("criterion", "step", "label") == [
        ("accuracy", "1", "3"),
        ("accuracy", "2", "2"),
        ("ten", "", "10"),
        ("again", "", "1"),
        ("faithful", "", "0.4"),
        ("covers", "", "0.75"),
    ]


def test_the_source_that_a_question_needs_is_brought_into_view(page, labelling):
    criteria = [{**ACCURACY, "uses": ["input", "output"]}, {**RUDE, "uses": ["context", "output"]}]
    labelling(criteria, [{"id": "a", "input": "A line.\n" * 200, "context": "The fact.", "output": "A"}])
    in_view = """block => {
        const [own, pane] = [block, block.closest("#item")].map((node) => node.getBoundingClientRect());
        return own.top >= pane.top && own.top < pane.bottom;
    }"""
    press(page, "o")
    assert not page.locator("[data-field=context]").evaluate(in_view)
    press(page, "3")
    assert page.locator("[data-field=context]").evaluate(in_view)
    press(page, "ArrowUp")
    assert page.locator("[data-field=input]").evaluate(in_view)


def test_two_raters_processes_share_one_file(page, second_tab, start_label, labelling):
    rows = [{"id": n, "output": "A"} for n in range(12)]
    write([ACCURACY], rows)
    labelling([ACCURACY], rows, n=8)
    visit(second_tab, start_label("--rater", "ben", "--n", 8).url)
    tabs = [page, second_tab]
    for _ in range(8):
        for tab in tabs:
            tab.keyboard.press("2")
        for tab in tabs:
            pause(tab)
    ana, ben = ([id for id, who in saved("id", "rater") if who == rater] for rater in ("ana", "ben"))
    assert (len(ana), ana) == (8, ben)


def test_a_class_is_chosen_without_sight_of_the_right_one(page, labelling):
    row = {"id": "a", "output": "No.", "ground_truth": "REFUSE"}
    labelling(with_expect("ground_truth")["criteria"], [row])
    assert page.locator("#choices b").all_inner_texts() == ["comply", "mixed", "refuse"]
    assert "REFUSE" not in page.content()
    press(page, "2")
    assert saved("id", "criterion", "label") == [("a", "response", "mixed")]


def test_two_raters_share_the_rounds_of_a_plan(page, start_label, labelling):
    truth = {f"a{n}": n % 3 + 1 for n in range(40)}
    rows = [{"id": id, "output": f"{level} {id}"} for id, level in truth.items()]
    write([ACCURACY], rows)
    Path("scores.csv").write_text("id,accuracy\n" + "".join(f"{id},{own}\n" for id, own in truth.items()))

    def label(count):
        for _ in range(count):
            press(page, page.inner_text("#output .text")[0])

    labelling([ACCURACY], rows, scores=[Path("scores.csv")], n=4)
    assert page.inner_text("#place") == "Round 1 of at most 8 · Item 1 of 4"
    label(2)
    press(page, "s", "s")
    assert page.inner_text("#end-title") == "Round 1 is still open"
    assert "n/a" in page.inner_text("#end-text") and page.is_hidden("#more")

    visit(page, start_label("--rater", "ben", "--scores", "scores.csv").url)
    assert page.inner_text("#count") == "2 labelled, 2 by others"
    label(2)
    assert len(set(saved("id"))) == 4
    assert page.inner_text("#command").startswith("calibrant calibrate rubric.yaml items.jsonl")
    page.check("#repeat")
    pause(page)
    label(2)
    assert [rater for (rater,) in saved("rater")] == ["ana"] * 2 + ["ben"] * 4
    press(page, "Enter")
    assert page.inner_text("#place") == "Round 2 of at most 8 · Item 5 of 8"
