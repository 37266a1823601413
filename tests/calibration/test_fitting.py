"""Corrections and panels: what is chosen and learnt, how it is tested, and how `score` applies it."""

import numpy as np
import pytest
from scipy import stats

from calibrant import CalibrantError, Judge, calibrate, score
from tests.calibration.samples import (
    EVEN,
    QUALITY,
    calibrated,
    codes,
    items_of,
    judge_at,
    noisy,
    rubric_of,
    table,
)

FLOORED = rubric_of({**QUALITY, "floor": 4}, **{"pass": {"threshold": 0}})
ITEMS = items_of([3, 4, 5] * 12)


def judgments(run):
    return [result.criteria["quality"] for result in run]


def test_score_applies_the_alignment_and_the_aligned_level_drives_the_floor(reader):
    strict = judge_at(reader, "strict")
    assert calibrate(FLOORED, data=ITEMS, judge=strict, raw=True, record=False).decision == "rejected"
    found = calibrate(FLOORED, data=ITEMS, judge=strict)
    run = score(FLOORED, ITEMS[:3], judge=strict, require_accepted=True)
    assert (found.decision, len(reader.calls)) == ("accepted", 36)
    assert [(own.raw_score, own.score, own.level) for own in judgments(run)] == [
        (1, 3, 3),
        (2, 4, 4),
        (3, 5, 5),
    ]
    assert [result.verdict for result in run] == ["fail", "pass", "pass"]


def test_aligned_results_are_calibrated_from_their_raw_scores(reader):
    strict = judge_at(reader, "strict")
    first = calibrate(FLOORED, data=ITEMS, judge=strict, align=True)
    score(FLOORED, ITEMS, judge=strict, out="aligned.jsonl")
    assert calibrate(FLOORED, "aligned.jsonl", labels=ITEMS, align=True).alignment == first.alignment
    raw = calibrate(FLOORED, "aligned.jsonl", labels=ITEMS, raw=True)
    assert raw.criteria["quality"].figures["bias"].value == -2


def test_an_alignment_outlives_a_new_threshold_and_reaches_no_other_judge(reader):
    calibrate(FLOORED, data=ITEMS, judge=judge_at(reader, "strict"), align=True)
    same, other = (score(rubric_of(), ITEMS[:1], judge=judge_at(reader, m)) for m in ("strict", "fair"))
    assert same.acceptance == other.acceptance == "stale"
    assert [(own.raw_score, own.score) for own in judgments(same) + judgments(other)] == [(1, 3), (None, 3)]


def test_a_panel_of_results_files_is_accepted_for_the_same_panel_of_judges(reader):
    panel = [judge_at(reader, model) for model in ("strict", "kind")]
    runs = [score(rubric_of(), ITEMS, judge=judge) for judge in panel]
    assert calibrate(rubric_of(), runs, labels=ITEMS, raw=True, record=False).decision != "accepted"
    found = calibrate(rubric_of(), runs, labels=ITEMS)
    assert found.alignment.criteria["quality"].weights == (1, 0)
    run = score(rubric_of(), ITEMS[:3], judge=panel, require_accepted=True)
    assert [(own.raw_score, own.score) for own in judgments(run)] == [(3, 3), (3.5, 4), (4, 5)]
    with pytest.raises(CalibrantError, match="twice"):
        calibrate(rubric_of(), runs[:1] * 2, labels=ITEMS)


def test_unaligned_a_panel_is_the_mean_and_a_member_in_error_is_an_error():
    labels, first = noisy(50, 1.0)
    second = np.random.default_rng(5).integers(1, 6, 50)
    panel = [table(first), table([None, *second[1:].tolist()])]
    found = calibrate(rubric_of(), panel, labels=table(labels), record=False).criteria["quality"]
    assert found.unscored == 1
    assert found.figures["mae"].value == pytest.approx(np.abs((first + second) / 2 - labels)[1:].mean())


def test_a_single_judges_rank_correlations_stay_those_of_its_raw_scores():
    labels, scores = noisy(80, 1.5)
    found = calibrated(labels, scores, align=True).criteria["quality"].figures
    assert found["spearman"].value == pytest.approx(stats.spearmanr(labels, scores).statistic)
    assert found["kendall"].value == pytest.approx(stats.kendalltau(labels, scores).statistic)


def test_a_panel_of_noise_cannot_learn_its_way_to_acceptance():
    """Thirty judges can fit 24 groups well, and would if a fold held any copy of its own rows."""
    random = np.random.default_rng(0)
    labels, *panel = np.repeat(random.integers(1, 6, (31, 24)), 4, axis=1)
    labelled = table(labels, group=lambda n: n // 4)
    found = calibrate(rubric_of(), list(map(table, panel)), labels=labelled, align=True, record=False)
    leaky = calibrate(rubric_of(), list(map(table, panel)), labels=table(labels), align=True, record=False)
    assert (found.decision != "accepted", leaky.decision) == (True, "accepted")


@pytest.mark.parametrize("best", [1, 5])
@pytest.mark.parametrize("seen", [[1, 5], [2, 3], EVEN])
def test_a_perfect_judge_keeps_its_levels_even_those_that_the_sample_lacks(seen, best):
    found = calibrated(seen * 10, seen * 10, rubric_of({**QUALITY, "best": best}), align=True)
    curve, scale = found.alignment.criteria["quality"], found.rubric.criteria[0].scale
    values = [scale.value(level) for level in EVEN]
    assert [curve.value(value) for value in values] == pytest.approx(values)
    assert [curve.level(value, scale) for value in values] == EVEN


@pytest.mark.parametrize("seed", range(4))
def test_the_mapping_never_falls(seed):
    random = np.random.default_rng(seed)
    found = calibrated(random.integers(1, 6, 12), random.uniform(1, 5, 12), align=True)
    curve, scale = found.alignment.criteria["quality"], found.rubric.criteria[0].scale
    for mapped in (curve.value, lambda value: curve.level(value, scale)):
        assert (np.diff([mapped(value) for value in np.linspace(0, 1, 101)]) >= -1e-12).all()


def test_a_constant_judge_is_not_aligned_into_acceptance():
    found = calibrated([5] * 95 + [1] * 5, [2] * 100, rubric_of(accept={"exact": 0.5}), align=True)
    assert (found.criteria["quality"].decision, "constant" in codes(found)) == ("inconclusive", True)


def test_too_few_labels_to_align():
    with pytest.raises(CalibrantError, match="10 or more items"):
        calibrated(EVEN, EVEN, align=True)


@pytest.mark.parametrize(
    ("worst", "held", "remedy"),
    [
        ([1, 2, 2], "floor_out_of_reach", "stronger_judge"),
        ([2, 2, 2], "floor_untested", "label"),
        ([1, 1, 1], None, None),
    ],
)
def test_an_alignment_that_puts_the_floor_out_of_reach_is_not_accepted(worst, held, remedy):
    rubric = rubric_of({**QUALITY, "floor": 2})
    found = calibrated([*worst, 4, 5] * 8, [1, 1, 1, 3, 4] * 8, rubric, align=True)
    assert (codes(found, "hold"), found.remedy) == ([held] if held else [], remedy)


# The choice that `calibrate` makes with no flag.

NAMED = Judge(lambda item, criterion: int(item["output"].partition("earns ")[2][0]), name="mine", version="1")


def chosen(labels, scores, rubric=None, words=lambda n: 0, **options):
    rows = table(labels, input="Why?", output=lambda n: f"Reply {n} earns {scores[n]}." + " w" * words(n))
    return calibrate(rubric or rubric_of(), data=rows, judge=NAMED, record=False, **options)


def test_a_judge_that_needs_no_correction_gets_none_and_keeps_its_own_figures():
    found, raw = (chosen(*noisy(80, 0.7), raw=raw) for raw in (False, True))
    assert (found.decision, found.to_dict()["correction"], found.alignment) == ("accepted", "none", None)
    assert found.criteria["quality"].figures == raw.criteria["quality"].figures


def test_each_criterion_chooses_for_itself():
    labels = [3, 4, 5] * 12
    judge = Judge(
        lambda item, own: int(item["output"][-2]) - 2 * (own.name == "strict"), name="j", version="1"
    )
    rows = [row | {"strict": row["quality"]} for row in items_of(labels)]
    found = calibrate(rubric_of(QUALITY, {**QUALITY, "name": "strict"}), data=rows, judge=judge, record=False)
    printed = found.to_dict()
    assert [own["correction"] for own in printed["criteria"].values()] == ["none", "aligned"]
    assert (found.decision, printed["correction"]) == ("accepted", "aligned")


def test_unasked_the_length_of_the_outputs_never_stands_in_for_a_blind_judge():
    labels, blind = noisy(80, 1)[0], noisy(80, 1, seed=2)[1]
    plain, forced = (chosen(labels, blind, words=lambda n: 2 ** labels[n], fit=fit) for fit in (False, True))
    assert (plain.correction, plain.decision) == ("none", "rejected")
    assert (forced.correction, forced.decision) == ("fitted", "accepted")


def test_few_labels_and_a_table_that_names_no_judge_are_left_as_they_are():
    labels, strict = [3, 4, 5] * 12, [1, 2, 3] * 12
    assert chosen(labels[:18], strict).correction == "none"
    found = calibrated(labels, strict)
    assert (found.correction, found.decision, found.remedy) == ("none", "rejected", "align")
    assert "--raw" not in str(chosen(labels, strict, raw=True).answer.next)


def test_an_alignment_keeps_the_pass_rate_where_the_threshold_is_a_level():
    """A regression would move level 4 a little under 4, and so fail every such item."""
    found = chosen(*noisy(200, 1.2), rubric_of(**{"pass": {"threshold": 0.75}}), align=True)
    assert abs(found.verdict.figures["gap"].value) < 0.08


def test_raw_goes_with_no_other_correction():
    with pytest.raises(CalibrantError, match="not both"):
        chosen(EVEN, EVEN, raw=True, fit=True)


def test_unasked_no_alignment_trades_the_failures_that_a_judge_catches_for_a_closer_pass_rate():
    """The judge's lowest level holds every failure, and twice as many items that pass."""
    labels, scores = ([2] * 4 + [3] * 9 + [4] * 40 + [5] * 47) * 3, ([2] * 13 + [4] * 40 + [5] * 47) * 3
    rubric = rubric_of(**{"pass": {"threshold": 0.5}})
    plain, forced = (chosen(labels, scores, rubric, align=align) for align in (False, True))
    assert (plain.decision, plain.verdict.caught, forced.verdict.caught) == ("accepted", 12, 0)


@pytest.mark.parametrize("threshold", [0.5, 0.7])
def test_a_strict_judge_that_will_do_is_not_made_lenient(threshold):
    """Most of the judge's 3s are the raters' 5s, so an alignment would be blind to their 3s."""
    labels, scores = ([1] * 5 + [3] * 2 + [5] * 18) * 12, ([1] * 5 + [3] * 5 + [5] * 15) * 12
    found = chosen(labels, scores, rubric_of(**{"pass": {"threshold": threshold}}))
    assert (found.decision, found.correction) == ("accepted", "none")


def test_folds_that_choose_differently_do_not_split_the_top_level():
    """Most items have the top score, so Spearman would fall far if each fold ranked it in its own way."""
    for seed in range(3):
        random = np.random.default_rng(seed)
        labels = random.choice([1, 2, 3, 4, 5], 100, p=[0.04, 0.04, 0.06, 0.06, 0.8])
        scores = np.clip(
            labels - (labels < 5) * random.integers(0, 2, 100) - (random.random(100) < 0.04), 1, 5
        )
        found = chosen(labels.tolist(), scores.tolist()).criteria["quality"]
        assert found.figures["spearman"].value > stats.spearmanr(labels, scores).statistic - 0.08
