"""The trend, calibration and ranking pages, on a phone, a laptop and paper."""

import pytest

from calibrant import calibrate, rank
from calibrant._report.figures import with_interval
from calibrant._results.judgment import Judgment
from tests.browser.conftest import HOSTILE
from tests.browser.reports import SCREENS, check_access, printed, rated, show
from tests.runs import ERROR, QUALITY, make_run
from tests.series import fresh, trend

LONG = "the_support_assistant_in_production_with_retrieval"
CLASSES = {f"{LONG}_{name}": f"About {name}." for name in ("billing", "delivery", "returns")}


def within_the_screen(page, selector):
    boxes = [one.bounding_box() for one in page.locator(selector).all()]
    return boxes and all(0 <= box["x"] <= page.viewport_size["width"] - box["width"] for box in boxes)


@pytest.fixture
def nightly(workdir):
    """Twelve runs with long names, a dip and then a fall, and more figures than one table holds."""
    criteria = [QUALITY, *({**QUALITY, "name": f"{LONG[:20]}{n}", "weight": 0} for n in range(4))]
    for day, passes in enumerate([90, 90, 90, 20, 20, 90, 90, 90, 90, 40, 40, 41], 1):
        rows = [row | {own["name"]: 2 for own in criteria[1:]} for row in fresh(passes)[::2]]
        make_run(rows, criteria).save(f"{LONG}-2026-03-{day:02}-results.jsonl")
    return trend(sorted(workdir.glob("*.jsonl")))


def test_a_trend_tells_its_runs_apart_and_prints_every_figure(page, workdir, nightly):
    show(page, nightly, workdir / "trend.html")
    means = page.locator(".wide path[style*='var(--soft)']").all()
    assert [line.get_attribute("d").count("M") for line in means] == [1, 2]  # the second skips the dip
    days = [f"…2026-03-{day:02}…" for day in range(1, 13)]
    page.click("#periods summary")
    for screen in SCREENS:
        page.set_viewport_size(screen)
        ticks = page.locator(".over-time.card svg:visible text", has_text="2026").all_text_contents()
        assert len(set(ticks)) == len(ticks) > 1 and set(ticks) <= set(days)
        assert page.locator("#periods table").first.locator("tbody th").all_inner_texts() == days[::-1]
    check_access(page)
    page.click("#periods summary")
    paper = printed(page)
    assert all(f"{day} 50 " in paper for day in days)
    assert paper.partition("the latest first")[2].split().count("2.00") == 4 * 12


def test_a_calibration_leads_to_its_items_and_says_what_it_does_not_print(page, workdir):
    topics, name = list(CLASSES), "tone & manner"
    criteria = [
        {**QUALITY, "name": name},
        {"name": "topic", "question": "Which?", "classes": CLASSES, "good": topics[:2]},
    ]
    scale = make_run([], criteria).rubric.scales["topic"]

    def of_class(name):
        return Judgment.on_scale(scale, scale.score(name), level=name)

    texts = {"context": "A long source.\n" * 40, "output": "Reply. " * 200}
    rows = [
        {
            name: rated(n % 3 + 1, reason="Why."),
            "topic": of_class(topics[n % 3]),
            **texts,
            "input": f"Ask {n}",
        }
        for n in range(45)
    ]
    labels = [
        {"id": n + 1, "rater": rater, name: n // 3 % 3 + 1, "topic": topics[n // 3 % 3]}
        for n in range(45)
        for rater in "ab"
    ]
    run = make_run([*rows, {name: ERROR, "topic": ERROR}], criteria)
    show(page, calibrate(run.rubric, run, labels=labels, record=False), workdir / "calibration.html")
    for screen in SCREENS:
        page.set_viewport_size(screen)
        assert within_the_screen(page, ".confusion, .intervals .figure, .axis span")
        for link in page.get_by_text("Show the items").all():
            link.click()
            assert 0 <= page.locator(":target").bounding_box()["y"] + 1 < screen["height"]
    check_access(page)
    paper = printed(page)
    assert paper.count("(not printed)") == paper.count("Worst disagreements") == 3
    assert "CONTEXT (ITS START ONLY) A long source." in paper


def test_a_ranking_keeps_every_name_count_and_interval_on_a_phone_and_on_paper(page, workdir):
    names = [HOSTILE, *(f"{LONG}-{number:02}" for number in range(11))]
    rows = [
        {"id": f"{place}-{n}", "input": f"Ask {n}", "model": name, "quality": 3 if n > place else 1}
        for place, name in enumerate(names)
        for n in range(20)
    ]
    rows[-1]["quality"] = ERROR
    ranking = rank(make_run(rows), by="model")
    show(page, ranking, workdir / "ranking.html")
    for screen in SCREENS:
        page.set_viewport_size(screen)
        assert page.locator(".standings bdi").all_inner_texts() == [one.name for one in ranking.systems]
        assert page.get_by_text("20 items, 1 in error").is_visible()
        assert within_the_screen(page, ".leads dd:last-child .figure, .standings > :last-child circle")
    check_access(page)
    paper = printed(page)
    assert "12 systems, judged by judge," in paper
    close = [with_interval(pair.difference, "+.2f") for pair in ranking.pairs if not pair.apart]
    assert close and all(paper.count(f"{own} against") == close.count(own) for own in close)
