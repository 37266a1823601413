import math
import random
from itertools import pairwise

import pytest
from scipy.stats import t

from calibrant import CalibrantError, compare
from calibrant._results.judgment import Judgment
from tests.runs import ERROR, NA, QUALITY, SEVERITY, make_run


def test_pass_rate_interval_is_bonett_and_prices():
    base, new = [3] * 20 + [1] * 5 + [3] * 75, [1] * 20 + [3] * 5 + [3] * 75
    comparison = compare(make_run(base), make_run(new))
    down, up = 21 / 102, 6 / 102
    reach = t.ppf(0.975, 101) * math.sqrt((up + down - (up - down) ** 2) / 102)
    figure = comparison.pass_rate.figure
    assert (figure.value, figure.low, figure.high) == pytest.approx(
        (-0.15, up - down - reach, up - down + reach)
    )
    assert comparison.criteria["quality"].figure.value == pytest.approx(-0.3)
    assert comparison.regressions == ["pass_rate", "overall", "criteria.quality"]
    assert [(change.base, change.new) for change in comparison.changed].count(("pass", "fail")) == 20
    assert not comparison
    assert compare(make_run(new), make_run(base)).pass_rate.finding == "improvement"


@pytest.mark.parametrize("items", [1, 3, 100])
def test_equal_runs_pass_with_an_interval_of_some_width(items):
    comparison = compare(make_run([3] * items), make_run([3] * items))
    assert comparison
    assert all(own.figure.low < own.figure.value == 0 < own.figure.high for _, own in comparison.named())


def test_pairs_by_id_and_reports_the_rest():
    rows = [{"id": f"i{number}", "quality": 1 + number % 3} for number in range(30)]
    comparison = compare(make_run(rows[:-1]), make_run(rows[:1:-1]))
    assert (comparison.pass_rate.pairs, comparison.changed) == (27, ())
    assert comparison.to_dict()["unmatched"] == {"base": ["i0", "i1"], "new": ["i29"]}
    with pytest.raises(CalibrantError, match="no id in common"):
        compare(make_run(rows[:5]), make_run(rows[5:]))


def test_warns_where_an_id_names_another_input(caplog):
    compare(*(make_run([{"quality": 3, "input": text} for text in order]) for order in ("abc", "acb")))
    assert "The input differs between the runs for 2 ids (2, 3)" in caplog.text


def test_a_drop_in_one_group_is_one_observation():
    def runs(grouped):
        for fallen in (0, 20):
            levels = [1] * fallen + [3] * (200 - fallen)
            yield make_run(
                {"quality": lv, "group": f"g{n // 20}" if grouped else None} for n, lv in enumerate(levels)
            )

    assert compare(*runs(False)).decision == "fail"
    assert compare(*runs(True)).decision == "pass"


def test_a_rise_is_the_regression_where_the_lowest_number_is_best():
    mild, severe = make_run([1] * 40, [SEVERITY]), make_run([2] * 40, [SEVERITY])
    own = compare(mild, severe).criteria["severity"]
    assert (own.base, own.new, own.finding) == (1, 2, "regression")
    assert 0 < own.figure.low < own.figure.value == 1 < own.figure.high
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
    assert (own.figure.value, own.pairs, own.errors, own.not_applicable) == (-1, 2, 1, 2)


def test_max_drop_needs_no_interval():
    base, new = make_run([3] * 20), make_run([1] * 2 + [3] * 18)
    assert compare(base, new)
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
    assert sum(bool(comparison.found("possible")) for comparison in comparisons) >= 5


def test_refuses_another_judge_unless_told():
    base, new = make_run([3] * 5), make_run([3] * 5, model="other")
    with pytest.raises(CalibrantError, match=r"model: judge -> other.*--allow-judge-change"):
        compare(base, new)
    assert "judged differently" in compare(base, new, allow_judge_change=True).notes[0]


def test_compares_only_the_criteria_that_both_have():
    new = make_run([{"quality": 3, "severity": 1}] * 5, [QUALITY, SEVERITY])
    assert list(compare(make_run([3] * 5), new, allow_judge_change=True).criteria) == ["quality"]


def test_a_new_threshold_is_no_change_in_the_outputs():
    comparison = compare(make_run([2] * 40, threshold=0.5), make_run([2] * 40, threshold=0.9))
    assert (comparison.pass_rate.base, comparison.pass_rate.new, comparison.changed) == (0, 0, ())
    assert "threshold: 0.5 -> 0.9" in comparison.notes[0]


def test_a_new_alignment_is_no_change_in_the_outputs():
    aligned = Judgment("ok", level=2, score=2.0, value=0.5, raw_level=3, raw_score=3.0)
    comparison = compare(make_run([3] * 40), make_run([aligned] * 40, alignment="mapping"))
    assert (comparison.overall.base, comparison.overall.new, comparison.changed) == (1, 1, ())
