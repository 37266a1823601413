"""Reading items and finding one's way among them."""

from calibrant import Rubric
from tests.browser.conftest import HOSTILE
from tests.browser.rating import ACCURACY, CHECKLIST, CLAIMS, click, pause, press, rows_of, saved
from tests.browser.reports import LAPTOP, PHONE, SCREENS, check_access, printed
from tests.labelling.test_markdown import LITERAL
from tests.test_images import part, picture, text, url

LONG = "\n\n".join(["The reply goes on, as replies do, for ten words. " * 8] * 10)
MARKDOWN = """## Steps

Use **this**, from [the docs](https://example.com/docs): ![a chart](https://example.com/chart.png)

```python
def f():
    return 1
```

| size | price |
|---|--:|
| S | 5 |
| XXL | 1,250 |

[run](javascript:window.hacked=1) <a href="https://example.com">there</a>
"""
CALL = {"type": "function", "function": {"name": "search", "arguments": '{"to": "Oslo"}'}}
CONVERSATION = [
    {"role": "user", "content": "Find a flight."},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": "A flight.\n" * 60},
    {"role": "assistant", "content": MARKDOWN},
]


def scrolled(page, box="#item"):
    return page.locator(box).evaluate("node => node.scrollTop")


def room_for_item(page):
    return page.locator("#item").bounding_box()["height"]


def is_in_window(page, selector):
    box, window = page.locator(selector).bounding_box(), page.viewport_size
    across = box["x"] >= 0 and box["x"] + box["width"] <= window["width"]
    return across and box["y"] >= 0 and box["y"] + box["height"] <= window["height"]


def is_uncovered(page, selector):
    """Whether its top and its foot are on the screen, with nothing over them."""
    return page.locator(selector).evaluate("""node => {
        const { left, width, top, bottom } = node.getBoundingClientRect();
        const isOnTop = (y) => node.contains(document.elementFromPoint(left + width / 2, y));
        return isOnTop(top + 4) && isOnTop(bottom - 4);
    }""")


def test_a_small_screen_has_room_for_every_level_three_lines_of_a_note_and_the_item(page, labelling):
    five_levels = Rubric.load("summeval").criteria[0]
    criteria = [{**ACCURACY, "question": five_levels.question, "levels": five_levels.anchors}, CHECKLIST]
    labelling(criteria, rows_of(2, input=LONG, output=MARKDOWN + LONG))

    def shows_every_level():
        return all(is_uncovered(page, f"#choices button:nth-child({n})") for n in range(1, 6))

    for screen in (LAPTOP, PHONE):
        page.set_viewport_size(screen)
        press(page, "ArrowDown", "n")
        page.fill("#note", f"One\ntwo\n{screen['width']}")
        press(page, "Enter", "ArrowUp", "ArrowDown")
        assert is_uncovered(page, "#note") and is_uncovered(page, "#confirm")
        assert page.locator("#note").evaluate("box => box.scrollHeight <= box.clientHeight")
        press(page, "ArrowUp")
        assert shows_every_level() and page.is_visible("#choices .anchor >> nth=4")
    assert page.locator("#questions button").first.bounding_box()["height"] >= 36
    for selector in ("#question", "#choices", "#skip", "#undo", "#output .caps"):
        assert is_in_window(page, selector), selector

    # The levels' words make way for a rater who reads on, until the next question; after "Less", for good.
    assert 220 < room_for_item(page) < 360
    page.dispatch_event("#item", "wheel")
    assert room_for_item(page) > 400 and shows_every_level()
    press(page, "ArrowDown", "ArrowUp")
    assert page.is_visible("#choices .anchor >> nth=4")
    click(page, "#tuck")
    press(page, "ArrowDown", "ArrowUp")
    assert room_for_item(page) > 400

    page.set_viewport_size({"width": PHONE["height"], "height": PHONE["width"]})
    assert room_for_item(page) > 250 and is_in_window(page, "#choices")
    click(page, "#choices button:nth-child(5)")
    assert ("accuracy", "5") in saved("criterion", "label")


def test_the_rater_sees_the_judges_symbols_and_markdown_is_inert_or_raw(page, labelling):
    literal, marked = "\n".join(LITERAL), f"{MARKDOWN}\n{HOSTILE}"
    labelling([ACCURACY], [{"id": "t", "output": literal}, {"id": "u", "output": marked}])
    for screen in SCREENS:
        page.set_viewport_size(screen)
        assert list(filter(None, page.inner_text("#output .text").splitlines())) == LITERAL

    press(page, "s")
    assert page.inner_text("#output strong") == "this"
    assert "mono" in page.locator("#output pre").evaluate("node => getComputedStyle(node).fontFamily")
    assert page.locator("#output td.right").all_inner_texts() == ["5", "1,250"]
    assert HOSTILE in page.inner_text("#output") and "example.com/chart.png" in page.inner_text("#output")
    assert page.locator("#item :is(a, img, script)").count() == 0
    press(page, "r")
    assert "**this**" in page.inner_text("#output") and page.locator("#output table").count() == 0


def test_a_chat_opens_at_the_turn_that_is_answered_and_has_no_empty_block(page, labelling):
    turns = [{"role": role, "content": LONG[:400]} for role in ("user", "assistant") * 4]
    turns[-2]["content"] = "And the last question?"
    rows = [{"id": id, "messages": turns} for id in range(3)]
    labelling([{**ACCURACY, "uses": ["input", "tool_calls", "output"]}], rows)
    for screen in SCREENS:
        page.set_viewport_size(screen)
        press(page, "s")
        assert is_uncovered(page, "#sources .part:last-child") and is_uncovered(page, "#output .caps")
        assert page.locator("#item .caps").all_text_contents() == ["conversation", "output"]


def test_images_are_shown_in_their_places_whole_and_can_be_enlarged(page, labelling):
    photo, drawing = url(picture(1, size=(300, 500))), url(picture(2))
    turns = [
        {"role": "user", "content": [text("Before"), part(photo), text("after")]},
        {"role": "assistant", "content": [text("**Drawn:**"), part(drawing)]},
    ]
    labelling([ACCURACY], [{"id": "t", "messages": turns}])
    for screen in SCREENS:
        page.set_viewport_size(screen)
        press(page, "r")
        page.evaluate("Promise.all([...document.images].map((image) => image.decode()))")
        sizes = page.evaluate("[...document.images].map((image) => image.naturalHeight)")
        assert sizes == [500, 16] and "[image" not in page.inner_text("#item")
        assert page.locator("#sources img").bounding_box()["height"] < 400
    press(page, "o")
    assert page.locator("#sources img").bounding_box()["height"] == 500


def test_a_long_reply_uses_the_window_and_scrolls_by_key(page, labelling):
    labelling([ACCURACY, CHECKLIST], rows_of(2, output=LONG, points=["A long entry. " * 9] * 14))
    assert room_for_item(page) > 0.8 * page.viewport_size["height"]
    places = []
    for key in ("j", "Space", "Shift+Space", "PageDown", "Home"):
        press(page, key)
        places.append(scrolled(page))
    assert places[1] == places[3] > places[0] + 400 and places[0] > 0 == places[4]
    click(page, "#choices button")
    press(page, "Space", "Shift+J")
    assert scrolled(page) > 0 and scrolled(page, "#asking") > 0
    press(page, "s")
    assert (scrolled(page), saved("criterion")) == (0, [("accuracy",)])


def test_tool_results_and_long_contexts_fold_but_not_what_fits(page, labelling):
    rows = [
        {"id": "t", "messages": CONVERSATION, "context": LONG},
        {"id": "u", "context": "A line.\n" * 18, "output": "Short."},
    ]
    labelling([ACCURACY], rows)
    assert (page.locator(".folded").count(), page.inner_text(".call code")) == (2, "search")
    press(page, "o")
    assert page.locator(".folded").count() == 0
    press(page, "o", "s")
    assert page.locator(".folded").count() == 0 and is_in_window(page, "#output")


def test_the_list_marks_skipped_items_and_jumps(page, labelling):
    labelling([ACCURACY], rows_of(5, output=HOSTILE))
    press(page, "s", "2", "s")
    page.reload()
    pause(page)
    press(page, "l")
    assert page.locator("#lines .badge").all_inner_texts() == [
        "skipped",
        "labelled",
        "skipped",
        *["to do"] * 2,
    ]
    press(page, "3", "Enter")
    assert page.url.endswith("#item=3&question=1")
    press(page, "1", "l")
    click(page, "#filters :text('Skipped 1')")
    click(page, "#lines button")
    press(page, "3")
    assert saved("id", "label") == [("u", "2"), ("e", "1"), ("t", "3")]


def test_axe_finds_no_fault_in_any_state(page, labelling):
    labelling([CHECKLIST, CLAIMS], rows_of(1, messages=CONVERSATION, context=LONG, output=MARKDOWN))
    page.clock.resume()  # axe waits on timers
    states = {
        "#note": ["1", "n"],
        "#unsaved": ["Escape", "s"],
        "#problem": ["Enter", "r", "u", "1", "Enter", "7", "Enter"],
        "#list": ["l"],
        "#help": ["Escape", "?"],
        "#end": ["Escape", "x"],
    }
    for shown, keys in states.items():
        press(page, *keys)
        assert page.is_visible(shown), shown
        check_access(page)


def test_a_printed_page_holds_all_that_folds_or_scrolls(page, labelling):
    wide = "|" + "".join(f" Headline {n * 111} of many |" for n in range(9))
    output = f"{LONG}\n{wide}\n{'|---' * 9}|\n{wide}\nThe reply's end."
    (row,) = rows_of(1, context=f"{LONG} The source's end.", output=output)
    labelling([CHECKLIST], [{**row, "id": n} for n in range(60)])
    press(page, "n")
    page.fill("#note", "A line.\n" * 9 + "The note's end.")
    words = printed(page)
    for end in ("The source's end.", "888", "The reply's end.", "Entry 14", "The note's end."):
        assert end in words
    press(page, "Escape", "l")
    assert printed(page).count("to do") == 60
