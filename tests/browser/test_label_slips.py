"""No key or click stores what the rater did not mean, and nothing that they entered is lost unannounced."""

from itertools import product

from tests.browser.rating import (
    ACCURACY,
    CHECKLIST,
    CLAIMS,
    CLARITY,
    click,
    pause,
    press,
    rows_of,
    rush,
    saved,
    visit,
)
from tests.browser.reports import SCREENS
from tests.labelling.conftest import Desk


def note(page, text):
    press(page, "n")
    page.keyboard.type(text)
    press(page, "Enter")


def test_each_entry_of_a_long_checklist_has_its_own_key_and_saving_none_is_deliberate(page, labelling):
    labelling([CHECKLIST], rows_of(4))
    assert "".join(page.locator("#choices kbd").all_inner_texts()) == "123456789ACDEF0"
    rush(page, "1", "2", "Enter")
    rush(page, "1", "5", "Enter")
    rush(page, "d", "Enter", "Enter")
    press(page, "Enter")
    assert saved("id", "met") == [("t", "1 2"), ("u", "1 5"), ("e", "12")]
    assert "Nothing is ticked" in page.inner_text("#warning")
    press(page, "0", "Enter")
    assert saved("id", "label")[3] == ("m", "0")


def test_no_part_of_a_share_is_lost_when_it_is_begun_changed_or_bad(page, labelling):
    labelling([CLAIMS], rows_of(5))
    rush(page, *"3/4", "Enter")
    for typed, save_or_discard in [("1/2", "Enter"), ("1/4", "d")]:
        press(page, "ArrowLeft", *typed)
        click(page, "#skip")
        assert page.inner_text("#unsaved-title") == f"Save {typed} for faithful?"
        page.keyboard.press(save_or_discard)
        page.wait_for_selector("#place:text('Item 2')")
        pause(page)
        assert saved("label") == [("0.5",)]

    for typed in (".1", ".5", ",25", "75"):
        rush(page, *typed, "Enter")
    assert saved("label")[1:] == [("0.1",), ("0.5",), ("0.25",)]
    assert (page.input_value("#share"), "not a share" in page.inner_text("#problem")) == ("75", True)


def test_a_double_click_gives_one_label_and_a_tick_moves_no_entry(page, labelling):
    labelling([ACCURACY, CLARITY, CHECKLIST, CLAIMS], rows_of(1, points=["Greets", "Answers"]))
    level = page.locator("#choices button:nth-child(2)")
    level.dispatch_event("pointerdown", {"pointerType": "touch"})
    for _ in range(2):
        level.dispatch_event("click", {"detail": 1})
    pause(page)
    assert saved("criterion", "label") == [("accuracy", "2")]
    # Not `dblclick`, whose second click Firefox's driver counts as a first, unlike that of a real mouse.
    level.click()
    level.dispatch_event("click", {"detail": 2})
    pause(page)
    assert saved("criterion", "label") == [("accuracy", "2"), ("clarity", "2")]

    for screen, ticked in zip(SCREENS, ("1 tick", "2 ticks"), strict=True):
        page.set_viewport_size(screen)
        before = page.locator("#choices").bounding_box()
        click(page, f"#choices button:nth-child({ticked[0]})")
        assert page.locator("#choices").bounding_box() == before
        assert page.inner_text("#confirm-name") == f"Save {ticked}"


def test_no_key_labels_an_item_that_has_not_been_read(page, labelling):
    labelling([ACCURACY], rows_of(4))
    rush(page, "1", "1", "x")
    assert page.inner_text("#warning").startswith("Ignored")
    page.keyboard.down("2")
    pause(page)
    page.keyboard.down("2")  # held down, it repeats
    page.keyboard.up("2")
    pause(page)
    rush(page, "s", "3")
    press(page, "Control+1", "Alt+2")
    rush(page, *"has 3 bugs")  # a note, but N was forgotten
    assert (saved("id", "label"), page.inner_text("#place")) == ([("t", "1"), ("u", "2")], "Item 4 of 4")


def test_a_digit_never_stands_for_another_number(page, labelling):
    signed = {**ACCURACY, "levels": {-1: "Worse.", 0: "The same.", 1: "Better."}}
    ten = {**CLARITY, "levels": {n: f"Worth {n}." for n in range(1, 11)}}
    labelling([signed, ten], rows_of(1))
    press(page, "1")
    assert saved("label") == []
    press(page, "d", "1", "5", "Enter")
    assert saved("label") == [("1",)]


def test_changed_ticks_outlive_a_reload_and_are_asked_about(page, labelling):
    labelling([CHECKLIST], rows_of(2))
    press(page, "1", "Enter", "ArrowLeft", "1", "3")
    warned = []
    page.on("dialog", lambda dialog: (warned.append(dialog.type), dialog.accept()))
    page.reload()
    pause(page)
    assert (warned, page.locator("#choices [aria-pressed=true] kbd").inner_text()) == (["beforeunload"], "3")
    click(page, "#skip")
    page.click("#unsaved [value=save]")
    page.wait_for_selector("#place:text('Item 2')")
    assert saved("id", "met") == [("t", "3")]


def test_a_note_is_saved_however_the_rater_leaves_it(page, labelling):
    labelling([ACCURACY], rows_of(3))
    for text, leave in [("skipped", "#skip"), ("labelled", "#choices button"), ("listed", "#show-list")]:
        press(page, "n")
        page.keyboard.type(text)
        click(page, leave)
    assert saved("label", "note") == [("", "skipped"), ("1", "labelled"), ("", "listed")]


def test_two_tabs_lose_no_note_and_say_when_a_label_is_replaced_or_undone(page, second_tab, labelling):
    labelling([ACCURACY, CLARITY], rows_of(2))
    visit(second_tab, page.url)
    note(page, "first")
    for screen in SCREENS:
        page.set_viewport_size(screen)
        press(second_tab, "2", "ArrowUp")
        assert saved("label", "note") == [("2", "first")]
        press(page, "3")
        assert (saved("label", "note"), "another tab" in page.inner_text("#warning")) == (
            [("3", "first")],
            True,
        )
        press(page, "u")
        assert page.inner_text("#messages").strip() == "Undone: accuracy, item 1, from 3 back to 2."
        press(page, "u")
        assert "another tab's label for accuracy, item 1, from 2 back to no" in page.inner_text("#messages")

    for tab, text in [(page, "one doubt"), (second_tab, "another")]:
        press(tab, "ArrowDown")
        note(tab, text)
    assert saved("label", "note") == [("", "first"), ("", "one doubt\nanother")]


def test_an_old_tab_can_do_nothing_on_another_raters_server(page, labelling):
    server = labelling([ACCURACY], rows_of(3))
    press(page, "1")
    ben = Desk("ben", criteria=[ACCURACY], rows=rows_of(3))
    ben.label("t", "3")
    server.app = ben.app
    for screen, keys in product(SCREENS, ("u", "b2", "s2", "l")):
        page.set_viewport_size(screen)
        press(page, *keys)
        assert "restarted for ben" in page.inner_text("#problem")
        assert saved("id", "rater", "label") == [("t", "ana", "1"), ("t", "ben", "3")]
    page.reload()
    pause(page)
    assert page.inner_text("#saved") == "Labelling as ben."


def test_keys_behind_a_failed_save_go_nowhere_and_undo_returns_to_the_last_label(page, labelling):
    labelling([ACCURACY, CLARITY], rows_of(2))
    held = []
    page.route("**/api/answers", lambda route: held.append(route), times=1)
    for key in "123":
        page.keyboard.press(key)
    while not held:
        page.wait_for_timeout(10)
    held[0].abort()
    pause(page)
    assert page.inner_text("#problem").startswith("Not saved.")
    assert (saved("label"), page.inner_text("#question")) == ([], "Is it right?")
    assert page.locator("#questions b").all_text_contents() == ["", ""]

    press(page, "3")
    for key in ("Control+z", "Delete", "u"):
        press(page, "1", key)
        assert (page.inner_text("#place"), page.inner_text("#question")) == ("Item 1 of 2", "Is it clear?")
        assert saved("label") == [("3",), ("",)]
    press(page, "2", "ArrowLeft", "1")
    assert saved("label") == [("3",), ("1",)]
    click(page, "#undo")
    assert saved("criterion", "label") == [("accuracy", "3"), ("clarity", "2")]


def test_a_label_that_left_the_scale_is_asked_again(page, labelling):
    Desk(criteria=[ACCURACY], rows=rows_of(2)).label("t", "3")
    labelling([{**ACCURACY, "levels": {1: "Wrong.", 2: "Right."}}], rows_of(2), stale=True)
    assert (page.inner_text("#place"), page.is_visible("#changed")) == ("Item 1 of 1", True)
    press(page, "2")
    assert saved("id", "label") == [("t", "2")]


def test_when_is_checked_for_each_step(page, labelling):
    rows = [
        {"id": "t", "steps": [{"output": "One", "reference": "1"}, {"output": "Two"}]},
        {"id": "u", "reference": "1", "steps": [{"output": "One"}, {"output": "Two"}]},
    ]
    labelling([{**ACCURACY, "each": "steps", "when": "reference"}], rows)
    press(page, "3")
    assert page.inner_text("#end-title") == "Every item is labelled"
    assert saved("id", "step", "label") == [("t", "1", "3")]


def test_with_no_rubric_a_fail_asks_why(page, labelling):
    labelling(None, rows_of(4))
    press(page, "p")
    rush(page, "f", *"pushy, 2 typos", "Enter")
    click(page, "#choices button:has-text('fail')")
    page.keyboard.type("Too long")
    click(page, "#confirm")
    note(page, "Only just")
    press(page, "p")
    assert saved("criterion", "label", "note") == [
        ("verdict", "pass", ""),
        ("verdict", "fail", "pushy, 2 typos"),
        ("verdict", "fail", "Too long"),
        ("verdict", "pass", "Only just"),
    ]
