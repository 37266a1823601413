"""A report's list of items: its address, its ids and its search."""

from calibrant import compare, gate
from calibrant._results.judgment import Judgment
from tests.browser.reports import listed, rated, show
from tests.runs import ERROR, make_run

TICKET = "support-eu-2026-03-ticket-{:05}"


def tickets():
    rows = [
        {
            "id": TICKET.format(n),
            "quality": n % 2 * 2 + 1,
            "output": f"Reply {n}.",
            "lang": "d&e" if n < 9 else "en",
        }
        for n in range(150)
    ]
    return make_run(rows)


def state(page):
    controls = page.locator("#filters > *").evaluate_all("all => all.map(control => control.value)")
    return controls, page.inner_text("#count"), page.locator(".opened:visible h3").all_inner_texts()


def test_the_address_holds_the_filters_the_page_and_the_open_item(page, tmp_path):
    show(page, tickets(), tmp_path / "run.html", by="lang")
    page.fill("#search", "reply")
    page.select_option("#verdict", "pass")
    page.select_option("#outcome", label="quality: 3 (75)")
    page.select_option("[aria-label=lang]", "en")
    page.select_option("#order", "input")
    page.click(".next >> nth=0")
    page.keyboard.press("Enter")  # the focus has moved to the page's first item
    page.wait_for_url("**item=*")
    seen = state(page)
    assert seen == (
        ["reply", "pass", "quality=3", "en", "input"],
        "Items 51 to 71 of 71 that match, among 150",
        [TICKET.format(109)],
    )
    address = page.url
    page.reload()
    assert state(page) == seen
    page.evaluate("addEventListener('unload', () => {})")  # so that the browser does not keep the page
    (tmp_path / "other.html").write_text("Elsewhere")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    assert state(page) == seen
    page.goto("about:blank")
    page.goto(address)
    assert state(page) == seen
    assert 0 <= page.locator(".opened").bounding_box()["y"] < page.viewport_size["height"]
    page.click("#clear")
    assert (page.inner_text("#count"), page.url.partition("#")[2]) == ("Items 1 to 50 of 150", "order=input")


def test_a_link_lands_on_its_item_or_says_what_is_lacking(page, tmp_path):
    path = tmp_path / "run.html"
    held = gate(tickets(), min_pass_rate=0.9)
    show(page, held, path, f"#verdict=fail&item={TICKET.format(149)}", by="lang")
    assert state(page)[1:] == ("Items 101 to 150 of 150", [TICKET.format(149)])
    page.goto(f"{path.as_uri()}#item=gone&by.lang=fr&page=99")
    page.wait_for_selector("#astray")
    assert "lang “fr”, id “gone”" in page.inner_text("#astray")
    page.click("#why a")
    page.wait_for_selector("text=of 75 that match")
    page.click(".slices a >> text=d&e")
    page.wait_for_selector("text=of 9 that match")
    page.go_back()
    page.wait_for_selector("text=of 75 that match")
    assert state(page)[0] == ["", "fail", "", "", "worst"]


def test_search_finds_what_a_person_would_type(page, tmp_path):
    rows = [
        {"quality": 3, "output": "José can’t come. Step 2", "desk": "North"},
        {"quality": 3, "output": "It ships\n  **tomorrow**, to Große Straße, for １００円.", "desk": "Łódź"},
        {
            "quality": Judgment.failed("no score", reply="I would rather not."),
            "output": "Tomorrow it ships",
            "desk": "North",
        },
        {"quality": rated(1, reason="Says “no” to user_id — twice."), "output": "ΟΔΟΣ", "desk": "North"},
    ]
    show(page, make_run(rows), tmp_path / "run.html", "#order=input", by="desk")
    expected = {
        "jose CAN'T": "1",
        "Jose\u0301?": "1",
        '"ships tomorrow"': "2",
        "“ships tomorrow”": "2",
        '"ships tom': "2",
        "‘ships tomorrow’": "23",
        "strasse 100円": "2",
        "lodz": "2",
        "rather": "3",
        '"user_id - twice"': "4",
        "οδός": "4",
        "2": "21",
        '"ships no score"': "",
    }
    found = {}
    for query in expected:
        page.fill("#search", query)
        found[query] = "".join(listed(page))
    assert found == expected


def test_a_comparison_sets_the_two_versions_side_by_side(page, tmp_path):
    def run(levels, version):
        rows = [
            {"quality": level, "input": "Asked.", "output": f"{version} {n}"}
            for n, level in enumerate(levels, 1)
        ]
        return make_run(rows)

    show(page, compare(run([1, 3, 3, 2], "Old"), run([3, 1, 3, 1], "Fresh")), tmp_path / "comparison.html")
    assert listed(page) == ["2", "4", "1"]
    page.select_option("#change", label="pass to fail (1)")
    page.click(".item summary")
    old, fresh = page.locator(".base .output"), page.locator(".new .output")
    assert (old.locator(".text").inner_text(), fresh.locator(".text").inner_text()) == ("Old 2", "Fresh 2")
    assert old.bounding_box()["y"] == fresh.bounding_box()["y"]
    assert page.locator("[data-field=input]").count() == 1
    assert page.locator(".opened .reason").all_inner_texts() == ["It earns 3.", "It earns 1."]
    page.select_option("#change", "")
    page.fill("#search", '"old 4"')
    assert listed(page) == ["4"]


def test_a_comparison_on_labels_leads_to_the_items_on_which_the_judge_is_wrong(page, tmp_path):
    base, new = (
        make_run([{"quality": level, "output": f"{version} {n}"} for n in range(1, 13)])
        for version, level in (("Old", 2), ("Fresh", 3))
    )
    labels = [{"id": n, "output": f"Old {n}", "quality": 2} for n in range(1, 13)]
    labels += [{"id": n, "output": f"Fresh {n}", "quality": 1 if n > 2 else 3} for n in range(1, 13)]
    show(page, compare(base, new, labels=labels), tmp_path / "comparison.html")
    assert page.locator("#judge .badge").all_inner_texts().count("wrong") == 1
    page.click("[data-code=judge_wrong] a")
    page.wait_for_selector("#clear")
    assert listed(page) == [str(n) for n in range(3, 13)]
    page.click(".item summary")
    assert page.locator(".opened .new .judgment .badge").all_inner_texts() == ["1", "worse", "3", "better"]


def test_ten_thousand_items_are_filtered_searched_and_paged(page, tmp_path):
    rows = [
        {"quality": ERROR if n == 77 else n % 3 + 1, "output": f"Reply number {n}.", "lang": "ed"[n % 2]}
        for n in range(1, 10_001)
    ]
    show(page, make_run(rows), tmp_path / "run.html", by="lang")
    assert page.inner_text("#count") == "Items 1 to 50 of 10,000"
    assert listed(page)[:2] == ["3", "6"]
    page.click(".next >> nth=0")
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
