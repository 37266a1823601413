from tests.report.html.pages import data_of, decision, part, written
from tests.runs import ERROR, NA, QUALITY, SEVERITY, make_run
from tests.series import compare, fresh, levels, traffic, trend


def test_a_trend_opens_with_its_fall_and_names_each_judge(workdir):
    page = written(trend(traffic([60], model="first") + traffic([90, 90, 50])))
    assert decision(page) == "fail"
    assert "most likely since run 4" in part(page, "decision")
    assert "The judge changed at run 2 (model: first -> judge)" in part(page, "decision")
    assert "from run 1 60.0% [49.7%, 69.7%] to run 4 50.0% [39.8%, 60.2%]" in part(page, "pass-rate")
    assert "run 2 to run 4 sample, judged by judge" in part(page, "judges")


def test_a_figure_that_is_lower_beside_one_that_fell_is_not_called_steady(workdir):
    def day(quality, severity):
        pairs = enumerate(zip(levels(quality), levels(severity), strict=True))
        rows = ({"id": f"{quality}-{n}", "quality": one, "severity": 4 - other} for n, (one, other) in pairs)
        return make_run(rows, [QUALITY, SEVERITY])

    page = written(trend([day(99, 100), day(100, 100), day(10, 78)]))
    assert "Also fallen: overall, quality. Lower, though not yet proved: severity." in part(page, "decision")
    assert "severity not clear" in part(page, "pass-rate")


def test_a_trend_with_nothing_to_draw_says_why(workdir):
    page = written(trend([make_run([NA] * 3, model="first"), make_run([ERROR] * 3)]))
    assert decision(page) == "inconclusive"
    assert "first period with its judge" in part(page, "decision")
    assert "3 undetermined" in part(page, "periods")


def test_an_unpaired_comparison_shows_its_tolerance_and_the_same_mix(workdir):
    def run(*topics):
        return make_run(row for topic in topics for row in fresh(90, topic=topic))

    page = written(compare(run(*"aab"), run(*"abb"), unpaired=True, by="topic", tolerance=0.02))
    assert decision(page) == "inconclusive"
    assert 'data-code="not_ruled_out"' in page
    assert "300 items before, 300 now drop not ruled out" in part(page, "differences")
    assert "pass rate at the same mix of topic" in part(page, "mix")


def test_a_comparison_lists_the_items_as_it_saw_them(workdir):
    base, new = make_run([2, 3, 3], threshold=0.5), make_run([2, 1, 3], threshold=0.9)
    (item,) = data_of(written(compare(base, new)))["items"]
    assert (item["id"], item["moves"]) == ("2", [["quality", "worse"]])
    assert "No item changed its verdict" in part(written(compare(base, base)), "items")
    assert "compared as wholes" in part(written(compare(base, new, unpaired=True)), "items")


def test_a_regression_links_to_its_items(workdir):
    base, new = (make_run([{"quality": level, "topic": "a"}] * 40) for level in (3, 1))
    assert "#criterion=quality%3Aworse&amp;by.topic=a" in written(compare(base, new, by="topic"))
