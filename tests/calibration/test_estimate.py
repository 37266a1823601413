"""The corrected pass rate."""

import json

import numpy as np
import pytest

from calibrant import CalibrantError, calibrate, estimate, report, score
from calibrant._stats.design import Design
from calibrant._stats.prevalence import pass_chances, prediction_powered
from tests import judging
from tests.calibration.samples import EVEN, QUALITY, items_of, judge_at, noisy, rubric_of, table

LEVELS, _ = noisy(1000, 0)
SCORES = np.clip(LEVELS - 0.7 + np.random.default_rng(1).normal(0, 0.7, 1000), 1, 5)
PASSED, OVERALL = (LEVELS >= 4).astype(float), (SCORES - 1) / 4
JUDGED = OVERALL >= 0.7


def estimated(rows, scores=SCORES, **options):
    labels = table(LEVELS)
    return estimate(rubric_of(), table(scores), labels=[labels[row] for row in rows], **options)


def by_class(each):
    return np.concatenate([np.flatnonzero(verdict == PASSED)[:each] for verdict in (0, 1)])


def test_given_its_predictions_it_agrees_with_the_authors_package():
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    rows, features = np.arange(200), np.column_stack([OVERALL, JUDGED, OVERALL])
    everyone, left_out = pass_chances(features, rows, PASSED[rows])
    arguments = PASSED[rows], left_out, np.append(left_out, everyone[200:])
    found = estimated(rows).pass_rate
    assert found.value == pytest.approx(ppi_mean_pointestimate(*arguments, lam=1)[0])
    theirs = np.ravel(ppi_mean_ci(*arguments, lam=1, alpha=0.05))
    assert (found.low, found.high) == pytest.approx(theirs, abs=0.006)


def test_it_learns_which_criterion_people_go_by():
    rubric = rubric_of(QUALITY, {**QUALITY, "name": "tone", "weight": 3})
    scores = table(LEVELS, tone=lambda n: n % 5 + 1)
    labels = table(np.where(PASSED, "pass", "fail"), "verdict")[:100]
    assert estimate(rubric, scores, labels=labels).labels_worth > 300


def test_it_corrects_a_strict_judge_more_narrowly_than_the_labels_alone():
    found = estimated(range(100))
    rate, alone = found.pass_rate, found.labels_only
    assert found.judge_only.high < rate.low < PASSED.mean() < rate.high
    assert rate.high - rate.low < 0.8 * (alone.high - alone.low)
    assert (alone.value, found.judge_only.value) == (PASSED[:100].mean(), JUDGED.mean())
    assert (found.labels_worth > 150, found.warnings) == (True, ())


@pytest.mark.parametrize(
    "overall", [OVERALL, OVERALL[::-1], np.zeros(1000)], ids=["good", "noise", "constant"]
)
def test_it_covers_the_truth_whatever_the_judge(overall):
    random = np.random.default_rng(0)
    draws = (random.choice(1000, 60, replace=False) for _ in range(400))
    run = overall[:, None], np.arange(1000)
    figures = [prediction_powered(PASSED[rows], rows, *run, Design.random(rows))[0] for rows in draws]
    assert np.mean([own.low <= PASSED.mean() <= own.high for own in figures]) >= 0.93
    assert np.mean([own.value for own in figures]) == pytest.approx(PASSED.mean(), abs=0.01)


def test_labels_that_all_pass_leave_the_interval_some_width():
    rate = estimated(np.flatnonzero(PASSED)[:30]).pass_rate
    assert rate.low < 0.9 < rate.high


def test_labels_that_came_in_whole_groups_are_worth_less():
    scores, labels = (
        table(np.repeat(SCORES[:100], 10), group=lambda n: n // 10),
        table(np.repeat(LEVELS[:100], 10)),
    )
    whole, spread = (estimate(rubric_of(), scores, labels=rows) for rows in (labels[:100], labels[::10]))
    assert whole.labels_worth < spread.labels_worth / 4


def test_the_judges_errors_stay_in_the_run_and_widen_the_interval():
    clean, found = estimated(range(100)), estimated(range(100), [*SCORES[:800], *[None] * 200])
    assert (found.items, found.undetermined) == (1000, 200)
    assert found.pass_rate.low < clean.pass_rate.low < clean.pass_rate.high < found.pass_rate.high


def test_labels_picked_by_class_take_rogan_gladen():
    rows = by_class(80)
    found = estimated(rows, method="rogan-gladen")
    tpr, fpr = JUDGED[rows[80:]].mean(), JUDGED[rows[:80]].mean()
    assert found.pass_rate.value == pytest.approx((JUDGED.mean() - fpr) / (tpr - fpr))
    assert found.pass_rate.low < PASSED.mean() < found.pass_rate.high
    assert (found.labels_only.value, found.labels_worth) == (None, None)


def test_rogan_gladen_carries_the_variance_of_the_labels_and_of_the_run():
    def width(each, copies):
        rate = estimated(by_class(each), np.tile(SCORES, copies), method="rogan-gladen").pass_rate
        return rate.high - rate.low

    assert width(40, 1) > 1.2 * width(300, 1) > 1.2 * 1.1 * width(300, 4)


def test_a_sample_that_is_plainly_not_random_gives_no_sound_estimate():
    found = estimated(np.argsort(SCORES)[:100])
    assert (bool(found), found.findings[0].code) == (False, "labels_not_random")
    assert found.pass_rate.note == found.warnings[0]


def test_labels_that_settle_no_verdict_are_refused():
    rubric = rubric_of(QUALITY, {**QUALITY, "name": "tone"})
    with pytest.raises(CalibrantError, match="Label every criterion"):
        estimate(rubric, table([5] * 10, tone=5), labels=table([5] * 5))


def test_the_judge_alone_is_the_run_as_it_was_aligned(reader):
    items, strict = items_of([3, 4, 5] * 10), judge_at(reader, "strict")
    calibrate(rubric_of(), data=items, judge=strict, align=True)
    run = score(rubric_of(), items, judge=strict)
    assert estimate(rubric_of(), run, labels=items[:15]).judge_only.to_dict() == run.to_dict()["pass_rate"]


def test_the_command_says_what_it_assumes_and_exits_3_with_no_estimate(cli, write):
    command = (
        "estimate",
        write("rubric.yaml", rubric_of()),
        "--labels",
        write("labels.jsonl", table(LEVELS[:50])),
    )
    good, constant = (
        ("--scores", write(f"{n}.jsonl", table(own))) for n, own in enumerate((SCORES, [3] * 99))
    )
    assert "random sample" in cli(*command, *good).stdout
    assert {
        "pass_rate",
        "judge_only",
        "labels_only",
        "labels_worth",
        "warnings",
        "findings",
        "next",
    } <= json.loads(cli(*command, *good, "--json").stdout).keys()
    none = cli(*command, *constant, "--method", "rogan-gladen")
    assert (none.exit_code, "corrected" in none.stdout) == (3, False)
    assert cli(*command, *good, "--method", "other").exit_code == 2


def test_labels_that_settle_only_failures_give_no_rate_and_no_warning_of_skew(workdir):
    rubric = judging.rubric_of(judging.criterion("a", floor=2), judging.criterion("b"))
    scores = [{"id": n, "a": 5 if n % 4 else 1, "b": 5} for n in range(200)]
    labels = [{"id": n, "a": 5 if n % 2 else 1} for n in range(100)]
    rate = estimate(rubric, scores, labels=labels).pass_rate
    assert rate.value is None and rate.low < 0.5 < rate.high
    found = calibrate(rubric, scores, labels=labels)
    assert found.verdict.pass_rate is None and not any("mislead" in warning for warning in found.warnings)
    report(found, "report.html")
    assert "settle too few verdicts" in (workdir / "report.html").read_text(encoding="utf-8")


def test_rates_of_the_raw_judge_are_not_given_as_the_aligned_ones(cli, write, reader):
    files = write("r.yaml", rubric_of()), write("i.jsonl", items_of(EVEN * 10))
    judge = "--judge", "openai/strict", "--api-base", reader.url

    def estimated():
        cli("score", *files, *judge, "--out", "run.jsonl")
        return cli("estimate", "r.yaml", "--scores", "run.jsonl", "--labels", "i.jsonl").stdout

    assert "The judge passes 0%" in estimated()
    cli("calibrate", *files, *judge, "--align")
    assert "Without its alignment or heads, the judge passes 0%" in estimated()


def test_each_slice_is_corrected_for_the_judges_bias_in_that_slice():
    topics = ["rare" if n == 999 else ("kind", "harsh")[n % 2] for n in range(1000)]
    scores = np.clip(LEVELS + np.where(np.array(topics) == "kind", 1, -1), 1, 5)
    items = [{"id": row["id"], "topic": topic} for row, topic in zip(table(LEVELS), topics, strict=True)]
    found = estimated(range(200), scores, data=items, by="topic")
    slices = found.slices["topic"]
    for name in ("kind", "harsh"):
        truth, own = PASSED[np.array(topics) == name].mean(), slices[name]
        assert own.pass_rate.low < truth < own.pass_rate.high
        assert not own.judge_only.low < truth < own.judge_only.high
        assert own.labelled == 100
    assert found.to_dict()["slices"]["topic"]["rare"]["pass_rate"]["value"] is None
    assert [finding.code for finding in found.findings] == ["slices_without_estimate"]
    with pytest.raises(CalibrantError, match="topic"):
        estimated(range(200), data=items, by="topik")
