import json
import math
import pickle
import random
import shlex
from itertools import pairwise
from pathlib import Path

import pytest
from scipy.stats import t

import calibrant
from calibrant import CalibrantError, Comparison
from calibrant._results.judgment import Judgment
from tests.runs import ERROR, NA, QUALITY, SEVERITY, accept, codes, make_run
from tests.series import compare, finding, levels, warnings


def test_pass_rate_interval_is_bonett_and_prices():
    base, new = [3] * 20 + [1] * 5 + [3] * 75, [1] * 20 + [3] * 5 + [3] * 75
    comparison = compare(make_run(base), make_run(new))
    down, up = 21 / 102, 6 / 102
    reach = t.ppf(0.975, 101) * math.sqrt((up + down - (up - down) ** 2) / 102)
    figure = comparison.pass_rate
    assert (figure.value, figure.low, figure.high) == pytest.approx(
        (-0.15, up - down - reach, up - down + reach)
    )
    assert comparison.criteria["quality"].value == pytest.approx(-0.3)
    assert comparison.regressions == ["pass_rate", "overall", "criteria.quality"]
    assert [(change.base, change.new) for change in comparison.changed].count(("pass", "fail")) == 20
    assert not comparison
    assert compare(make_run(new), make_run(base)).pass_rate.finding == "improvement"


@pytest.mark.parametrize("items", [1, 3, 100])
def test_equal_runs_pass_with_an_interval_of_some_width(items):
    comparison = compare(make_run([3] * items), make_run([3] * items))
    assert comparison
    assert all(own.low < own.value == 0 < own.high for own in comparison.figures.values())


def test_pairs_by_id_and_reports_the_rest():
    rows = [{"id": f"i{number}", "quality": 1 + number % 3} for number in range(30)]
    comparison = compare(make_run(rows[:-1]), make_run(rows[:1:-1]))
    assert (comparison.pass_rate.pairs, comparison.changed) == (27, ())
    assert comparison.to_dict()["unmatched"] == {"base": ["i0", "i1"], "new": ["i29"]}
    with pytest.raises(CalibrantError, match="no id in common"):
        compare(make_run(rows[:5]), make_run(rows[5:]))


def numbered(ids):
    return make_run({"id": f"i{n}", "quality": 3} for n in ids)


@pytest.mark.parametrize(
    ("base", "new"), [(range(300), range(290, 590)), (range(100), range(5)), (range(10), range(300))]
)
@pytest.mark.parametrize("limit", [{}, {"max_drop": 0.05}])
def test_a_fraction_of_the_items_is_no_pass(base, new, limit):
    runs = numbered(base), numbered(new)
    assert codes(compare(*runs, **limit)) == ["few_pairs"]
    assert compare(*runs, **limit, allow_partial=True)


def test_a_set_may_grow_and_a_part_may_still_fail():
    assert warnings(grown := compare(numbered(range(100)), numbered(range(5, 150)))) == ["unmatched_ids"] * 2
    assert grown
    assert compare(make_run([3] * 100), make_run([1] * 20)).decision == "fail"


def test_ids_that_name_other_inputs_hold_it():
    def asked(*days):
        return make_run({"quality": 3, "input": f"{day} {n}"} for n, day in enumerate(days))

    monday = asked(*["Monday"] * 40)
    held = compare(monday, asked(*["Tuesday"] * 40))
    assert (codes(held), "--unpaired" in held.to_dict()["next"]) == (["inputs_differ"], True)
    edited = compare(monday, asked("Tuesday", *["Monday"] * 39))
    assert edited and warnings(edited) == ["inputs_differ"]


def grouped(falls, sizes):
    """In each group, so many items fall, or rise if the number is negative."""
    base, new = [], []
    for group, (fallen, size) in enumerate(zip(falls, sizes, strict=True)):
        for n in range(size):
            before, after = (3, 3) if n >= abs(fallen) else (3, 1) if fallen > 0 else (1, 3)
            base.append({"quality": before, "group": f"g{group}"})
            new.append({"quality": after, "group": f"g{group}"})
    return make_run(base), make_run(new)


def test_a_drop_across_many_groups_is_a_regression():
    base, new = grouped(
        [2, 1, 2, -2, 0, 0, 1, 2, 0, -1, 4, 4, 0, -1, 4, 1, 5, 0, 1, 3],
        [6, 5, 8, 9, 6, 8, 8, 8, 7, 9, 10, 9, 6, 12, 9, 5, 9, 8, 8, 9],
    )
    found = compare(base, new)
    assert (found.pass_rate.value, found.regressions[0]) == (pytest.approx(-26 / 159), "pass_rate")
    itself = compare(base, base)
    assert itself and -0.02 < itself.pass_rate.low < 0 < itself.pass_rate.high < 0.02


def test_a_pass_on_few_groups_allows_for_a_fault_that_ruins_a_rare_one():
    found = compare(*grouped([0] * 30, [10] * 30))
    assert finding(found, "no_regression_shown").values["largest_drop"] == pytest.approx(
        1 - 0.025 ** (1 / 30)
    )


def test_four_groups_show_nothing_however_far_they_fall():
    assert codes(compare(*grouped([50] * 4, [50] * 4)))[0] == "too_few"


def test_copies_of_one_pair_are_one_observation_and_one_reply_to_all_is_many():
    def run(level, reply, question):
        return make_run({"quality": level, "input": question(n), "output": reply(n)} for n in range(40))

    assert compare(run(3, str, str), run(1, lambda _: "Sorry.", str)).decision == "fail"
    copies = (run(level, lambda _, own=level: str(own), lambda _: "Why?") for level in (3, 1))
    assert compare(*copies).decision == "inconclusive"


def test_a_large_drop_that_is_not_shown_is_no_pass():
    base = make_run([3] * 20)
    held = compare(base, make_run([1] * 3 + [3] * 17))
    assert (held.pass_rate.finding, held.decision) == ("large_drop", "inconclusive")
    assert compare(base, make_run([1] + [3] * 19))
    assert compare(base, make_run([ERROR] * 3 + [3] * 17)).pass_rate.finding == "open"


def test_a_criterion_that_judges_few_items_holds_it_only_on_a_suggestive_drop():
    def run(worse):
        severities = [3] * worse + [1] * (8 - worse) + [NA] * 192
        return make_run([{"quality": 3, "severity": own} for own in severities], [QUALITY, SEVERITY])

    assert compare(run(0), run(1))
    assert [own.subject for own in compare(run(0), run(4)).answer.obstacles] == ["criteria.severity"]


def test_a_criterion_that_stops_applying_holds_it():
    def run(judged):
        rows = [{"quality": 3, "severity": 1 + 2 * (n % 2) if n < judged else NA} for n in range(100)]
        return make_run(rows, [QUALITY, SEVERITY])

    held = compare(run(100), run(20))
    assert (codes(held), held.pass_rate.finding) == (["criterion_lost_items"], None)
    assert held.partial == (finding(held, "criterion_lost_items").message,)
    assert compare(run(100), run(97)) and compare(run(100), run(20), allow_partial=True)


def test_a_drop_in_one_group_is_one_observation():
    def runs(grouped):
        for fallen in (0, 20):
            levels = [1] * fallen + [3] * (200 - fallen)
            yield make_run(
                {"quality": lv, "group": f"g{n // 20}" if grouped else None} for n, lv in enumerate(levels)
            )

    assert compare(*runs(False)).decision == "fail"
    assert codes(compare(*runs(True)))[0] == "large_drop"


def test_a_rise_is_the_regression_where_the_lowest_number_is_best():
    mild, severe = make_run([1] * 40, [SEVERITY]), make_run([2] * 40, [SEVERITY])
    own = compare(mild, severe).criteria["severity"]
    assert (own.base, own.new, own.finding) == (1, 2, "regression")
    assert 0 < own.low < own.value == 1 < own.high
    assert compare(severe, mild)


def test_a_small_steady_drop_in_a_metric_is_found():
    criteria = [{"name": "overlap", "metric": "rouge_l"}]
    comparison = compare(make_run([0.9] * 50, criteria), make_run([0.87] * 50, criteria))
    assert comparison.regressions == ["overall", "criteria.overlap"]


@pytest.mark.parametrize(
    ("base", "new", "decision"),
    [
        ([3] * 100, [ERROR] * 20 + [3] * 80, "inconclusive"),
        ([ERROR] * 20 + [3] * 80, [1] * 20 + [3] * 80, "inconclusive"),
        ([3] * 100, [ERROR] * 100, "inconclusive"),
        ([3] * 2, [ERROR] * 2, "inconclusive"),
        ([3] * 100, [NA] * 100, "inconclusive"),
        ([3] * 100, [ERROR] + [3] * 99, "pass"),
        ([1] * 20 + [3] * 80, [ERROR] * 20 + [3] * 80, "pass"),
        ([3] * 100, [ERROR] * 20 + [1] * 30 + [3] * 50, "fail"),
        ([3] * 3, [1] * 3, "inconclusive"),
    ],
)
def test_errors_are_tried_at_their_worst_and_best(base, new, decision):
    assert compare(make_run(base), make_run(new)).decision == decision


def test_counts_errors_and_na():
    own = compare(make_run([3, 3, NA, 3]), make_run([2, ERROR, 3, NA])).criteria["quality"]
    assert (own.value, own.pairs, own.errors, own.not_applicable) == (-1, 2, 1, 2)


def test_max_drop_needs_no_interval():
    base, new = make_run([3] * 20), make_run([1] * 2 + [3] * 18)
    assert compare(base, new, max_drop=0.1)
    assert compare(base, new, max_drop=0.09).pass_rate.finding == "past_max_drop"
    assert compare(base, make_run([ERROR] * 2 + [3] * 18), max_drop=0.09).decision == "inconclusive"
    with pytest.raises(CalibrantError, match=r"write 0\.05"):
        compare(base, new, max_drop=5)


def test_a_slice_can_regress_while_the_whole_does_not():
    def run(a, b):
        return make_run([{"quality": a, "topic": "a"}] * 30 + [{"quality": b, "topic": "b"}] * 30)

    assert compare(run(3, 1), run(1, 3))
    assert compare(run(3, 1), run(1, 3), by="topic").regressions[0] == "topic=a: pass_rate"
    with pytest.raises(CalibrantError, match="Did you mean `topic`"):
        compare(run(3, 1), run(1, 3), by="topics")


def test_a_small_slice_that_collapses_is_no_pass():
    def run(level):
        rows = [{"quality": 4 - level if n < 8 else 3, "topic": n % 4} for n in range(200)]
        return make_run(rows + [{"quality": level, "topic": "refunds"}] * 8)

    assert compare(run(3), run(1))
    held = compare(run(3), run(1), by="topic")
    assert (held.decision, finding(held, "large_drop").subject) == (
        "inconclusive",
        "topic=refunds: pass_rate",
    )


def test_a_criterion_that_only_reports_is_not_gated():
    criteria = [QUALITY, {**SEVERITY, "weight": 0}]
    comparison = compare(*(make_run([{"quality": 3, "severity": level}] * 40, criteria) for level in (1, 3)))
    assert comparison
    assert comparison.criteria["severity"].finding == "regression"


def test_many_slices_raise_few_false_alarms():
    rng = random.Random(0)

    def noisy():
        return make_run({"quality": rng.choice([1, 3]), "topic": number % 10} for number in range(200))

    runs = [noisy() for _ in range(41)]
    comparisons = [compare(base, new, by="topic") for base, new in pairwise(runs)]
    assert sum(bool(comparison.regressions) for comparison in comparisons) <= 3
    assert sum(row.difference.finding == "possible" for own in comparisons for row in own.rows()) >= 5


def test_refuses_another_judge_unless_told():
    base, new = make_run([3] * 5), make_run([3] * 5, model="other")
    with pytest.raises(CalibrantError, match=r"model: judge -> other.*allow_judge_change"):
        compare(base, new)
    assert warnings(compare(base, new, allow_judge_change=True)) == ["judged_differently"]


def test_compares_only_the_criteria_that_both_have():
    new = make_run([{"quality": 3, "severity": 1}] * 5, [QUALITY, SEVERITY])
    assert list(compare(make_run([3] * 5), new, allow_judge_change=True).criteria) == ["quality"]


def test_a_new_threshold_is_no_change_in_the_outputs():
    comparison = compare(make_run([2] * 40, threshold=0.5), make_run([2] * 40, threshold=0.9))
    assert (comparison.pass_rate.base, comparison.pass_rate.new, comparison.changed) == (0, 0, ())
    assert warnings(comparison) == ["verdicts_recomputed"]


def test_a_new_alignment_is_no_change_in_the_outputs():
    raw = Judgment("ok", level=3, score=3.0, value=1.0)
    aligned = Judgment("ok", level=2, score=2.0, value=0.5, raw_level=3, raw_score=3.0, panel=(raw,))
    comparison = compare(make_run([3] * 40), make_run([aligned] * 40, alignment="mapping"))
    assert (comparison.overall.base, comparison.overall.new, comparison.changed) == (1, 1, ())


def test_a_run_that_never_reached_the_judge_is_no_change_of_judge():
    base, down = make_run([3] * 40, versions=("v1",)), make_run([ERROR] * 40)
    assert set(codes(compare(base, down))) == {"open"}


def test_a_pass_needs_an_accepted_judge_and_a_failure_does_not(workdir):
    run, worse = make_run(levels(90)), make_run(levels(50))
    assert codes(calibrant.compare(run, run)) == ["judge_not_calibrated"]
    assert calibrant.compare(run, worse).decision == "fail"
    accept(record="elsewhere.json")
    assert calibrant.compare(run, run, record="elsewhere.json")
    other = make_run(levels(90), versions=("v2",))
    for runs in ((other, other), (other, run)):
        stale = calibrant.compare(*runs, record="elsewhere.json", allow_judge_change=True)
        assert codes(stale) == ["record_stale"]


def test_metrics_alone_need_no_record():
    run = make_run([0.9] * 20, [{"name": "overlap", "metric": "rouge_l"}])
    assert calibrant.compare(run, run)


def test_in_python_it_can_be_pickled_shown_and_framed():
    found = compare(
        *(make_run({"quality": own, "topic": "a"} for own in levels(n)) for n in (90, 50)), by="topic"
    )
    again = pickle.loads(pickle.dumps(found))
    assert isinstance(again, Comparison) and again.to_dict() == found.to_dict()
    assert repr(found) == "<Comparison: fail (regression); pass rate 90.0% to 50.0%>"
    frame = found.to_frame()
    assert list(frame["figure"]) == ["pass_rate", "overall", "criteria.quality"] * 2
    assert (frame["difference"][0], frame["slice"][3]) == (pytest.approx(-0.4), "a")
    assert "<table" in found._repr_html_()


@pytest.mark.parametrize(
    ("new", "code", "decision"),
    [(levels(90), 0, "pass"), (levels(50), 1, "fail"), ([ERROR] * 100, 3, "inconclusive")],
)
def test_every_medium_gives_the_decision_and_says_that_the_judge_was_trusted(
    cli, workdir, new, code, decision
):
    make_run(levels(90)).save("base.jsonl")
    make_run(new).save("new.jsonl")
    command = "compare", "base.jsonl", "new.jsonl", "--trust-judge"
    done = cli(*command, "--markdown", "pr.md", "--html", "page.html")
    assert done.exit_code == code
    for text in (done.stdout, Path("pr.md").read_text("utf-8")):
        assert f"Comparison: {decision}" in text and "trust-judge" in text.replace("\\", "")
    page = Path("page.html").read_text("utf-8")
    assert f'data-decision="{decision}"' in page and 'data-code="judge_trusted"' in page
    document = json.loads(cli(*command, "--json").stdout)
    assert document["decision"] == decision
    assert document.keys() >= {
        "regressions",
        "slices",
        "changed",
        "unmatched",
        "partial",
        "notes",
        "mix",
        "next",
    }
    assert document["overall"].keys() >= {
        "value",
        "base",
        "new",
        "pairs",
        "errors",
        "not_applicable",
        "finding",
    }
    if code == 1:
        assert cli(*shlex.split(document["next"])[1:]).exit_code == 1


def test_a_file_that_was_cut_short_holds_it_and_no_output_replaces_a_run(cli, workdir):
    make_run([3] * 100).save("whole.jsonl")
    Path("cut.jsonl").write_text("".join(Path("whole.jsonl").read_text().splitlines(keepends=True)[:95]))
    for runs in (("whole.jsonl", "cut.jsonl"), ("cut.jsonl", "whole.jsonl")):
        assert codes(compare(*runs)) == ["results_missing"]
        assert compare(*runs, allow_partial=True)
    for flag in ("--html", "--markdown"):
        assert cli("compare", "cut.jsonl", "cut.jsonl", flag, "whole.jsonl").exit_code == 2


def test_a_run_from_before_an_alignment_is_corrected_like_the_new_one(workdir):
    base = make_run([3, 2, 2, 1] * 30)
    labels = [{"id": n + 1, "quality": [3, 3, 3, 1][n % 4]} for n in range(120)]
    assert calibrant.calibrate(base.rubric, base, labels=labels, align=True, record=True)
    found = calibrant.compare(base, base)
    assert found and (found.pass_rate.base, found.pass_rate.new) == (0.75, 0.75)
    assert calibrant.trend([base, make_run([3, 2, 2, 1] * 30)]).periods[0].pass_rate.value == 0.75
