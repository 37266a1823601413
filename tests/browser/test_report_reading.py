"""Reading a run and a comparison on a phone, on a small laptop and on paper."""

from dataclasses import replace
from pathlib import Path

import pytest

from calibrant import compare, gate, score
from calibrant._results.judgment import Quote
from tests.browser.reports import SCREENS, check_access, fits, listed, printed, rated, show
from tests.runs import ERROR, QUALITY, make_run
from tests.test_images import picture, url

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

TONE = {**QUALITY, "name": "tone"}


def on_each_screen(page):
    for screen in SCREENS:
        page.set_viewport_size(screen)
        yield screen
        assert fits(page)


def agent_run(bad_step=None):
    messages = [{"role": "user", "content": "Book a flight."}]
    for n in range(1, 13):
        call = {"id": f"c{n}", "function": {"name": "search", "arguments": "{}"}}
        messages.append({"role": "assistant", "content": f"Try {n}.", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{n}", "content": "A flight.\n" * 30})
    messages.append({"role": "assistant", "content": f"It is booked for day {bad_step}."})
    steps = [rated(1 if n == bad_step else 3, reason=f"Reason {n}.") for n in range(1, 14)]
    steps[-1] = replace(steps[-1], evidence=(Quote("is booked", True),))
    path = rated(3, steps=tuple(steps))
    if bad_step:
        path = replace(path, level=1, score=2.85, value=0.925)
    row = {"messages": messages, "scenario": "In a hurry.", "conversation_end": "turn_limit"}
    return make_run([{**row, "quality": path, "tone": 3}], [{**QUALITY, "each": "steps", "floor": 2}, TONE])


@pytest.mark.parametrize("run", [".beside", ".new"])
def test_a_steps_judgment_is_beside_it_and_one_click_away(page, tmp_path, run):
    source = agent_run(9) if run == ".beside" else compare(agent_run(), agent_run(9))
    show(page, source, tmp_path / "report.html", "#item=1")
    for _ in on_each_screen(page):
        page.click("text=Link to this item")
        expect(page.locator(".steps .fail")).to_be_in_viewport()
        page.click(".steps .fail")
        expect(page.locator(":focus .reason")).to_have_text("Reason 9.")
        expect(page.locator(":focus")).to_be_in_viewport()
        expect(page.get_by_text("Try 9.")).to_be_in_viewport()
    assert page.inner_text(".chips b").endswith("1 (2.85)")
    assert page.inner_text(f"{run} .output .tag") == "step 13"
    assert page.inner_text(f"{run} .output .part mark") == "is booked"
    assert page.inner_text(f"{run} .output .reason") == "Reason 13."
    assert page.inner_text("[data-field=scenario] .text") == "In a hurry."
    assert "The turns ran out" in page.inner_text(".why")


def test_long_ids_show_whole_and_leave_a_preview_that_can_be_read(page, tmp_path):
    names = [f"follows_the_refund_policy_of_region_{n}" for n in range(4)]
    row = {"id": "support-eu-2026-03-ticket-000017-retry", "output": "A reply. " * 30}
    rows = [row | dict.fromkeys(names, 3), {**row, "id": row["id"] * 4} | dict.fromkeys(names, ERROR)]
    show(page, make_run(rows, [{**QUALITY, "name": name} for name in names]), tmp_path / "run.html")
    for width in (390, 900, 1024, 1210, 1366):
        page.set_viewport_size({"width": width, "height": 700})
        for preview in page.locator("summary > .start").all():
            assert preview.bounding_box()["width"] > 250
        assert page.evaluate("list.scrollWidth <= list.clientWidth") and fits(page)
        assert page.locator(".id").evaluate_all("ids => ids.every(id => id.scrollWidth <= id.clientWidth)")


def test_the_worst_come_first_and_names_are_in_their_natural_order(page, tmp_path):
    long = "A desk whose name goes on and on. " * 3
    desks = ["10", "2", "1", f"{long}North. {long}", f"{long}South. {long}"]
    levels = [(ERROR, 1), (1, 1), (1, 2), (3, 3), (ERROR, 3)]
    rows = [
        {"quality": one, "tone": other, "desk": desk}
        for (one, other), desk in zip(levels, desks, strict=True)
    ]
    show(page, make_run(rows, [QUALITY, TONE]), tmp_path / "run.html", by="desk")
    for _ in on_each_screen(page):
        assert listed(page) == ["2", "3", "1", "5", "4"]
        assert page.locator(".overall").all_inner_texts()[:3] == ["0.00", "0.25", "≤ 0.50"]
    options = page.locator("[aria-label=desk] option").all_inner_texts()[1:]
    assert options == [desk.strip() for desk in sorted(desks[:3], key=int) + desks[3:]]
    assert len(set(page.locator(".slices a").all_inner_texts())) == 5


def test_the_header_keeps_the_search_and_next_is_near_it(page, tmp_path):
    show(
        page,
        make_run({"quality": 3 - n % 2 * 2, "output": "Reply"} for n in range(120)),
        tmp_path / "run.html",
    )
    for _ in on_each_screen(page):
        page.fill("#search", "reply")
        page.select_option("#verdict", "fail")
        page.click("nav >> text=Items")
        page.wait_for_url("**#q=reply&verdict=fail")
        expect(page.locator("#search")).to_be_in_viewport()
        assert page.inner_text("#count") == "Items 1 to 50 of 60 that match, among 120"
        page.focus("#order")
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#count")).to_contain_text("Items 51 to 60")


def test_paper_has_every_slice_and_names_the_filters(page, tmp_path):
    rows = ({"quality": 1, "output": f"Reply {n}", "shop": f"shop-{n % 60}."} for n in range(120))
    held = gate(make_run(rows), min_pass_rate=0.9, by="shop")
    show(page, held, tmp_path / "run.html", "#q=reply&verdict=fail")
    paper = printed(page)
    assert all(paper.count(f"shop-{n}.") >= 2 for n in range(60))  # its minimum and its figures
    assert "Search: reply. Verdict: fail (120). Order: Worst first. The other 70 are not printed." in paper
    assert page.locator("details[open]").count() == 0


def test_one_filter_holds_all_that_got_worse(page, tmp_path):
    slightly = replace(rated(2), score=2.99, value=0.995)
    before = [(3, 3), (2, 1), (1, 3), (3, 3), (1, 1), (3, ERROR), (2, 3), (3, 3)]
    after = [(1, 3), (1, 1), (3, 2), (3, 3), (3, 3), (3, ERROR), (2, slightly)]
    base, new = (
        make_run(({"quality": a, "tone": b} for a, b in run), [QUALITY, TONE]) for run in (before, after)
    )
    path = tmp_path / "comparison.html"
    show(page, compare(base, new), path)
    for _ in on_each_screen(page):
        page.select_option("#change", label="all that got worse (4)")
        assert listed(page) == ["1", "2", "7", "3"]
        assert page.locator(".overall").all_inner_texts() == ["-0.50", "-0.25", "0.00", "+0.25"]
        page.select_option("#change", "unknown")
        assert listed(page) == ["6"]
    for id, why in (("4", "did not change"), ("8", "only the base run has it"), ("9", "no item here has")):
        page.goto(f"{path.as_uri()}#item={id}")
        expect(page.locator("#astray")).to_contain_text(why)


def test_differences_are_marked_beside_quotes_and_no_character_is_lost(page, tmp_path):
    texts = [
        "😀 We refund <b>within</b> 30 days.\n\n  退款将在{}内到账。 Thanks{}".format(*own)
        for own in (("三十天", ""), ("七日", " a lot"))
    ]
    base, new = (
        make_run(
            [
                {"quality": rated(level, evidence=(Quote("日内到", True),)), "output": text},
                {"quality": level, "output": other},
            ]
        )
        for level, text, other in zip((3, 1), texts, ("Yes, gladly.", "Go away!"), strict=True)
    )
    show(page, compare(base, new), tmp_path / "comparison.html", "#item=2&item=1")
    for _ in on_each_screen(page):
        assert page.locator("del").all_text_contents() == ["三十天"]
        assert page.locator("ins").all_text_contents() == ["七", "日", "a lot"]
        assert page.locator(".output mark").all_text_contents() == ["日", "内到"]
        for side, text in zip((".base", ".new"), texts, strict=True):
            assert page.locator(f"[data-id='1'] {side} .text > p").all_text_contents() == text.split("\n")
    for tag in ("del", "ins"):
        expect(page.locator(tag).first).to_have_css("text-decoration-line", "underline")
    assert "differ too much" in page.inner_text("[data-id='2']")


def test_images_are_shown_in_their_place_or_their_lack_is_said(page, workdir, write):
    Path("asked.png").write_bytes(picture(0))
    Path("lost.png").write_bytes(picture(1))

    def run(level, width):
        reply = [
            {"type": "text", "text": "Here."},
            {"type": "image_url", "image_url": url(picture(2, size=(width, 9)))},
        ]
        items = write("items.jsonl", [{"id": "a", "images": ["asked.png", "lost.png"], "output": reply}])
        return score(
            {"name": "art", "criteria": [QUALITY]},
            items,
            scores=[{"id": "a", "quality": level}],
            judge_name="j",
        )

    base, new = run(3, 30), run(1, 900)
    Path("lost.png").unlink()
    for source, widths in ((new, [24, 900]), (compare(base, new), [24, 30, 900])):
        show(page, source, workdir / f"{len(widths)}.html", "#item=a")
        for _ in on_each_screen(page):
            found = (
                "images => Promise.all(images.map(image => image.decode().then(() => image.naturalWidth)))"
            )
            assert page.locator(".opened img").evaluate_all(found) == widths
        assert page.inner_text("summary > .start") == "Here. [image]"
        assert "is gone or has changed" in page.inner_text("[data-field=images]")
        assert "This page lacks 1 of the items' images" in page.inner_text("#items")
    check_access(page)
