"""The decision, and what it tells the user to do."""

import math

import numpy as np
import pytest

from calibrant import calibrate
from tests.calibration.samples import EVEN, QUALITY, calibrated, codes, finding, noisy, rubric_of, table

TONE = {**QUALITY, "name": "tone"}


def test_the_decision_is_on_the_bounds_and_not_on_the_figure():
    labels, scores = noisy(60, 1.2)
    spearman = calibrated(labels, scores).criteria["quality"].figures["spearman"]
    low, high = spearman.bounds
    assert spearman.low < low < spearman.value < high < spearman.high
    rubrics = [rubric_of(accept={"spearman": least}) for least in (low, low + 0.001, high, high + 0.001)]
    decisions = [calibrated(labels, scores, rubric).criteria["quality"].decision for rubric in rubrics]
    assert decisions == ["accepted", "inconclusive", "inconclusive", "rejected"]


def test_too_few_items_are_inconclusive_however_well_they_agree():
    levels = (EVEN * 6)[:29]
    found = calibrated(levels, levels)
    assert (found.decision, found.criteria["quality"].more_labels) == ("inconclusive", 1)
    assert calibrated(levels, levels, rubric_of(accept={"min_items": 29})).decision == "accepted"


@pytest.mark.parametrize("group", [lambda n: n % 19, lambda n: n if n < 25 else -(n % 2) - 1])
def test_a_few_large_groups_are_not_many_items(group):
    found = calibrated(EVEN * 100, EVEN * 100, group=group)
    assert (found.decision, codes(found, "hold")[0]) == ("inconclusive", "too_few_groups")


@pytest.mark.parametrize("nothing", [None, "n/a"])
@pytest.mark.parametrize(("lacking", "decision"), [(5, "accepted"), (6, "inconclusive")])
def test_a_judge_cannot_abstain_its_way_to_acceptance(nothing, lacking, decision):
    found = calibrated(EVEN * 20, [nothing] * lacking + (EVEN * 20)[lacking:])
    assert (found.decision, found.criteria["quality"].unscored) == (decision, lacking)
    assert ("unscored" in codes(found)) == (found.remedy == "inspect") == (decision == "inconclusive")


def test_rows_that_were_dropped_from_the_scores_count_against_the_judge():
    found = calibrated(EVEN * 20, EVEN * 16)
    assert (found.decision, found.criteria["quality"].unscored) == ("inconclusive", 20)


@pytest.mark.parametrize("accept", [None, {"exact": 0.5}, {"tpr": 0.5}])
@pytest.mark.parametrize(
    ("labels", "scores", "reason"),
    [
        ([5] * 95 + [1] * 5, [5] * 100, "the same score"),
        ([5] * 100, [5] * 95 + [1] * 5, "the same label"),
        ([5] * 100, [5] * 100, "the same label"),
    ],
)
def test_a_constant_side_is_never_accepted(labels, scores, reason, accept):
    found = calibrated(labels, scores, rubric_of(accept=accept))
    assert found.decision != "accepted"
    assert {"constant", "too_few_failures", "undefined", "misses_failures"} & set(codes(found))
    assert reason in found.to_dict()["criteria"]["quality"]["spearman"]["note"]


@pytest.mark.parametrize(
    ("best", "judge", "diagnosis"),
    [
        (5, lambda level: 6 - level, "misorders"),
        (5, lambda level: 1 + (level - 1) / 4, "strict"),
        (5, lambda level: 4 + (level - 1) / 4, "lenient"),
        (1, lambda level: 4 + (level - 1) / 4, "strict"),
        (5, lambda level: 3 + (level - 3) / 10, "scale"),
    ],
)
def test_a_rejection_says_how_the_judge_is_wrong(best, judge, diagnosis):
    found = calibrated(EVEN * 20, list(map(judge, EVEN * 20)), rubric_of({**QUALITY, "best": best}))
    own = found.criteria["quality"]
    assert (found.decision, own.diagnosis) == ("rejected", diagnosis)
    assert own.checks["weighted_kappa"].outcome == "missed"
    assert codes(found).count("low_agreement") == 1
    assert (found.remedy == "align") == (diagnosis != "misorders")
    gaps = [abs(row.gap) for row in own.disagreements]
    assert gaps == pytest.approx([max(abs(judge(level) - level) / 4 for level in EVEN)] * 10)


def test_a_judge_that_is_a_level_too_strict_is_not_left_to_pass_in_silence():
    found = calibrated([2, 3, 4, 4] * 25, [1, 2, 3, 3] * 25)
    assert (found.decision, found.criteria["quality"].decision) == ("rejected", "accepted")
    assert (codes(found), found.remedy) == (["pass_rate_gap"], "align")
    offset = calibrated([2, 3, 4, 4] * 6, [1, 2, 3, 3] * 6).criteria["quality"]
    assert (offset.decision, offset.diagnosis) == ("inconclusive", "strict")
    found = calibrated([2, 3, 4, 4] * 25, [1, 2, 3, 3] * 25, rubric_of(accept={"pass_rate_gap": 1}))
    assert (found.decision, found.verdict.decision) == ("accepted", "accepted")
    assert found.criteria["quality"].minimums == {"spearman": 0.4, "weighted_kappa": 0.4}
    assert codes(found) == ["pass_rates_differ"]


def test_the_labels_that_it_asks_for_settle_the_decision():
    labels, scores = noisy(100, 3.0, seed=1)
    rubric = rubric_of(accept={"spearman": 0.45, "pass_rate_gap": 1})
    found = calibrated(labels, scores, rubric)
    more = found.criteria["quality"].more_labels
    assert found.forecast.low <= more == found.forecast.likely
    assert found.remedy == "label"
    enough = 1 + math.ceil(2 * more / 100)
    assert calibrated(np.tile(labels, enough), np.tile(scores, enough), rubric).decision == "accepted"


def test_a_figure_at_its_minimum_asks_for_a_better_judge_and_not_for_labels():
    labels, scores = noisy(200, 2.0)
    value = calibrated(labels, scores).criteria["quality"].figures["spearman"].value
    found = calibrated(labels, scores, rubric_of(accept={"spearman": value}))
    assert (found.decision, found.criteria["quality"].more_labels) == ("inconclusive", None)
    assert (found.forecast.most, found.remedy) == (400, "stronger_judge")


def two_criteria(tone, scores, **keys):
    def both(quality, other):
        return table(quality, tone=lambda n: other[n])

    rubric = rubric_of(QUALITY, {**TONE, **tone}, **keys)
    return calibrate(rubric, both(EVEN * 10, scores), labels=both(EVEN * 10, EVEN * 10), record=False)


@pytest.mark.parametrize(
    ("tone", "decision"),
    [({}, "rejected"), ({"weight": 0}, "accepted"), ({"weight": 0, "floor": 2}, "rejected")],
)
def test_only_criteria_that_can_move_the_verdict_are_gated(tone, decision):
    assert two_criteria(tone, EVEN[::-1] * 10).decision == decision


def test_a_criterions_own_block_replaces_the_rubrics_which_replaces_the_defaults():
    found = two_criteria({"accept": {"kendall": 0.3}}, EVEN * 10, accept={"exact": 0.6, "tnr": 0.99})
    minimums = [own.minimums for own in (*found.criteria.values(), found.verdict)]
    assert minimums == [{"exact": 0.6}, {"kendall": 0.3}, {"tnr": 0.99}]
    assert (found.decision, found.verdict.decision) == ("inconclusive", "inconclusive")


def test_an_unlabelled_criterion_keeps_the_rubric_open():
    scores = table(EVEN * 10, tone=3)
    found = calibrate(rubric_of(QUALITY, TONE), scores, labels=table(EVEN * 10), record=False)
    assert (found.decision, found.criteria["quality"].decision) == ("inconclusive", "accepted")
    assert finding(found, "unlabelled").subject == "tone"
    assert "labels do not settle" in found.verdict.figures["tnr"].note


def test_with_only_verdicts_the_decision_rests_on_the_verdict():
    labels = table(["pass" if level >= 4 else "fail" for level in EVEN * 12], "verdict")
    good, bad = (
        calibrate(rubric_of(), table(levels * 12), labels=labels, record=False)
        for levels in (EVEN, EVEN[::-1])
    )
    assert (good.decision, good.basis, good.verdict.minimums) == (
        "accepted",
        "verdict",
        {"kappa": 0.4, "tnr": 0.25},
    )
    assert codes(good) == ["only_verdicts"]
    assert bad.decision == "rejected"
    assert {(row.label, row.level, row.gap) for row in bad.verdict.disagreements} == {
        ("fail", "pass", 1),
        ("pass", "fail", -1),
    }


def test_a_split_verdict_fails_and_a_verdict_column_overrules_the_arithmetic():
    labels = table([5, 5], verdict="pass", rater="ann") + table([5], verdict="fail", rater="bo")
    assert calibrate(rubric_of(), table([5, 5]), labels=labels, record=False).verdict.pass_rate == 0.5


def test_the_raters_mean_sets_the_overall_and_their_median_the_floor():
    given = {"ann": [5, 2, 3], "bo": [5, 2, 3], "cy": [1, 5, 5]}
    labels = [row for rater, own in given.items() for row in table(own, rater=rater)]
    rubric = rubric_of({**QUALITY, "floor": 3}, **{"pass": {"threshold": 0.5}})
    found = calibrate(rubric, table([5, 1, 5]), labels=labels, record=False).verdict
    assert found.confusion.counts == ((1, 0), (0, 2))
