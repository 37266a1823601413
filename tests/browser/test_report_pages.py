from dataclasses import replace

from calibrant import calibrate, report
from calibrant._results.judgment import Finding, Judgment, Quote
from tests.browser.conftest import HOSTILE
from tests.runs import ERROR, QUALITY, make_run


def rated(level, **rest):
    return Judgment("ok", level, float(level), (level - 1) / 2, **rest)


def show(page, source, path, **options):
    report(source, path, **options)
    page.goto(path.as_uri())


def listed(page):
    return page.locator(".item .id").all_inner_texts()


def test_run_shows_markup_as_text(page, tmp_path):
    judgment = rated(1, reason=HOSTILE, evidence=(Quote("<script>window", True), Quote(HOSTILE * 2, False)))
    criterion = {**QUALITY, "question": HOSTILE, "levels": {1: HOSTILE, 2: "Half.", 3: "Right."}}
    rows = [
        {"id": HOSTILE, "quality": judgment, "output": HOSTILE, "topic": HOSTILE},
        {"quality": Judgment.failed(HOSTILE, reply=HOSTILE), "output": "", "topic": "$x^2$ #010101"},
    ]
    show(page, make_run(rows, [criterion], model=HOSTILE), tmp_path / "run.html", by="topic")
    page.click(".item summary")
    assert page.inner_text(".output .text") == page.inner_text(".reason") == listed(page)[0] == HOSTILE
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert "$x^2$ #010101" in page.locator(".slices th").all_inner_texts()


def test_a_level_is_drawn_in_a_chart_as_it_is_written(page, tmp_path):
    criterion = {**QUALITY, "best": "<b>$x$", "levels": {"#010101": "Bad.", "<b>$x$": "Good."}}
    show(page, make_run(["<b>$x$"], [criterion]), tmp_path / "run.html")
    assert {"#010101", "<b>$x$"} <= set(page.locator("svg text").all_text_contents())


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
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_quotes_are_highlighted_or_flagged_and_findings_listed(page, tmp_path):
    quotes = (Quote("OPENS at nine", True), Quote("shut on Sunday", True), Quote("open all night", False))
    steps = replace(rated(1), score=2.0, steps=(rated(3, reason="Looked."), rated(1, reason="Guessed.")))
    row = {
        "quality": rated(2, evidence=quotes),
        "faithful": Judgment.share(0.5, claims=(Finding("It opens", True), Finding("It is free", False))),
        "covers": Judgment.share(0, checklist=(Finding("Swears", True, points=-8),)),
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
    assert page.locator(".judgment .judgment .reason").all_inner_texts() == ["Looked.", "Guessed."]
    assert "quality: quote not in the item (1)" in page.locator("#outcome option").all_inner_texts()


def test_ten_thousand_items_are_filtered_searched_and_paged(page, tmp_path):
    rows = [
        {"quality": ERROR if n == 77 else n % 3 + 1, "output": f"Reply number {n}.", "lang": "ed"[n % 2]}
        for n in range(1, 10_001)
    ]
    show(page, make_run(rows), tmp_path / "run.html", by="lang")
    assert page.inner_text("#count") == "Items 1 to 50 of 10,000"
    assert listed(page)[:2] == ["3", "6"]
    page.click("#next")
    assert listed(page)[0] == "153"
    page.fill("#search", '"NUMBER 999"')
    assert len(listed(page)) == 11
    page.select_option("#verdict", "pass")
    assert listed(page) == ["9992", "9995", "9998"]
    page.select_option("[aria-label=lang]", "d")
    assert listed(page) == ["9995"]
    page.fill("#search", "timed out")
    assert page.inner_text("#count") == "No item matches."
    page.select_option("#verdict", "")
    page.select_option("#outcome", label="quality: error (1)")
    assert listed(page) == ["77"]
    assert page.locator("*").count() < 2000


def test_charts_follow_dark_and_print_in_light(page, tmp_path):
    show(page, make_run([1, 2, 3]), tmp_path / "run.html")

    def ink(**media):
        page.emulate_media(**media)
        return page.locator("svg text").first.evaluate("text => getComputedStyle(text).fill")

    light = ink(color_scheme="light")
    assert ink(color_scheme="dark") != light
    assert ink(color_scheme="dark", media="print") == light
