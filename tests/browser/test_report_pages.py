from dataclasses import replace

import pytest

from calibrant import calibrate, compare, gate
from calibrant._results.judgment import Judgment, Quote, Statement
from tests.browser.conftest import HOSTILE
from tests.browser.reports import check_access, fits, listed, rated, show
from tests.runs import ERROR, QUALITY, make_run


def test_run_shows_markup_as_text(page, tmp_path):
    judgment = rated(1, reason=HOSTILE, evidence=(Quote("<script>window", True), Quote(HOSTILE * 2, False)))
    criterion = {**QUALITY, "question": HOSTILE, "levels": {1: HOSTILE, 2: "Half.", 3: "Right."}}
    rows = [
        {"id": HOSTILE, "quality": judgment, "output": HOSTILE, "topic": HOSTILE},
        {"quality": Judgment.failed(HOSTILE, reply=HOSTILE), "output": "", "topic": "$x^2$ #010101"},
    ]
    held = gate(make_run(rows, [criterion], model=HOSTILE), min_pass_rate=0.99, by="topic", rule="observed")
    show(page, held, tmp_path / "run.html")
    assert all(end in page.inner_text("#why") for end in (HOSTILE[:30], HOSTILE[-30:]))
    page.click(".item summary")
    assert page.inner_text(".output .text") == page.inner_text(".reason") == listed(page)[0] == HOSTILE
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert "$x^2$ #010101" in page.locator(".slices th").all_inner_texts()


def test_links_and_markdown_stay_text_in_a_comparison_and_in_its_address(page, tmp_path):
    text = f'{HOSTILE} <a href="javascript:window.hacked = 1">a</a> ![b](http://127.0.0.1:9/b.png) `<i>`'

    def run(level):
        judgment = rated(level, reason=text, claims=(Statement(text, False, text),))
        rows = [
            {"id": f"{n}{text}", "quality": judgment, "output": f"{level}{text}", text: text}
            for n in range(9)
        ]
        return make_run([*rows, {"id": f"{level}{text}{level}", "quality": 1, text: text}])

    show(page, compare(run(3), run(1), by=text), tmp_path / "comparison.html")
    page.click(".item summary")
    page.click("text=Link to this item")
    page.reload()
    assert page.locator(".opened .output .text").all_inner_texts() == [f"3{text}", f"1{text}"]
    page.goto(f"{(tmp_path / 'comparison.html').as_uri()}#item={text}&change={text}")
    page.wait_for_selector("#astray")
    assert page.locator("img, i:not([class]), a:not([href^='#'])").count() == 0
    assert page.locator("script").count() == 2


def test_calibration_shows_markup_as_text(page, workdir):
    rows = [
        {"id": f"{n}{HOSTILE}", "quality": rated(n % 3 + 1, reason=HOSTILE), "output": HOSTILE}
        for n in range(9)
    ]
    labels = [
        {"id": row["id"], "rater": HOSTILE, "note": HOSTILE, "quality": 3 - n % 3}
        for n, row in enumerate(rows)
    ]
    run = make_run(rows)
    show(page, calibrate(run.rubric, run, labels=labels, record=False), workdir / "calibration.html")
    assert page.inner_text(".criterion .output .text") == page.inner_text(".criterion .reason") == HOSTILE
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert page.inner_text(".criterion .note") == f"{HOSTILE}: {HOSTILE}"
    page.set_viewport_size({"width": 360, "height": 700})
    assert fits(page)


def test_quotes_are_highlighted_or_flagged_and_findings_listed(page, tmp_path):
    quotes = (Quote("OPENS at nine", True), Quote("shut on Sunday", True), Quote("open all night", False))
    steps = replace(rated(1), score=2.0, steps=(rated(3, reason="Looked."), rated(1, reason="Guessed.")))
    row = {
        "quality": rated(2, evidence=quotes),
        "faithful": Judgment.share(0.5, claims=(Statement("It opens", True), Statement("It is free", False))),
        "covers": Judgment.share(0, checklist=(Statement("Swears", True, points=-8),)),
        "path": steps,
        "context": ["Parking is free.", "We are shut on Sunday."],
        "output": "😀 Hello.\nIt opens\nat nine.",
        "steps": ["Look", "Guess"],
    }
    criteria = [
        QUALITY,
        {"name": "faithful", "claims": "context"},
        {"name": "covers", "checklist": "points"},
        {**QUALITY, "name": "path", "each": "steps"},
    ]
    show(page, make_run([row], criteria), tmp_path / "run.html")
    page.click(".item summary")
    page.wait_for_selector(".opened")
    assert page.locator(".blocks mark").all_inner_texts() == ["shut on Sunday", "opens", "at nine"]
    assert page.locator(".findings .fail").all_inner_texts() == ["not in the item", "unsupported", "met"]
    assert page.locator(".blocks .judgment .reason").all_inner_texts() == ["Looked.", "Guessed."]
    assert "quality: quote not in the item (1)" in page.locator("#outcome option").all_inner_texts()


def test_a_long_reply_opens_at_its_quote_beside_the_reason_and_scrolls_by_key(page, tmp_path):
    output = "Prose.\n" * 200 + "```py\nx = 1\n```\n| a | b |\nThe end."
    judgment = rated(1, reason="Wrong.", evidence=(Quote("x = 1", True),))
    show(page, make_run([{"quality": judgment, "output": output}]), tmp_path / "run.html", "#item=1")
    for shown in (".output mark", ".reason"):
        assert 0 < page.locator(shown).bounding_box()["y"] < page.viewport_size["height"]
    assert page.locator(".code").all_inner_texts() == ["```py", "x = 1", "```", "| a | b |"]
    for key in ("Tab", "Tab", "Home"):
        page.keyboard.press(key)
    page.wait_for_function("() => document.querySelector('.output > div').scrollTop === 0")


def test_a_chart_shows_levels_as_written_follows_dark_and_prints_in_light(page, tmp_path):
    criterion = {**QUALITY, "best": "<b>$x$", "levels": {"#010101": "Bad.", "<b>$x$": "Good."}}
    show(page, make_run(["<b>$x$"], [criterion]), tmp_path / "run.html")
    assert {"#010101", "<b>$x$"} <= set(page.locator("svg text").all_text_contents())

    def ink(**media):
        page.emulate_media(**media)
        return page.locator("svg text").first.evaluate("text => getComputedStyle(text).fill")

    light = ink(color_scheme="light")
    assert ink(color_scheme="dark") != light
    assert ink(color_scheme="dark", media="print") == light


def test_a_term_shows_its_line_by_key(page, tmp_path):
    show(page, make_run([1, 2, 3]), tmp_path / "run.html")
    page.focus("nav a:last-child")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.inner_text(":popover-open").startswith("Overall: an item's weighted mean")
    page.keyboard.press("Escape")
    assert page.locator(":popover-open").count() == 0


def sample_run(shift):
    rows = []
    for n in range(12):
        judgment = rated(
            (n + shift) % 3 + 1, reason="Why.", evidence=(Quote("Reply", True), Quote("No", False))
        )
        texts = {"context": "A long source.\n" * 40, "output": f"Reply {n + shift}. " * 200}
        rows.append({"quality": ERROR if n == 5 else judgment, "lang": "ed"[n % 2], **texts})
    return make_run(rows, [{**QUALITY, "floor": 2}], acceptance="stale")


@pytest.mark.parametrize(
    "source",
    [
        lambda: gate(sample_run(0), min_pass_rate=0.9, min_mean={"quality": 1.1}, by="lang"),
        lambda: compare(sample_run(0), sample_run(1), by="lang"),
    ],
    ids=["run", "comparison"],
)
def test_axe_finds_no_fault_on_a_laptop_in_light_or_a_phone_in_dark(page, workdir, source):
    show(page, source(), workdir / "report.html", address="#item=1")
    check_access(page)
