"""An accepted judge is shown to catch failures."""

import json
import pickle
import shlex
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import beta

from calibrant import Judge, calibrate, report, score
from calibrant._acceptance.record import load_record
from calibrant._stats.agreement import recall
from calibrant._stats.design import Design
from tests.calibration.samples import QUALITY, calibrated, codes, items_of, judge_at, rubric_of, table

FOUR = {**QUALITY, "levels": {level: f"{level} of its parts are right." for level in range(1, 5)}}
RUBRIC = rubric_of(FOUR, **{"pass": {"threshold": 0.6}})
PASSES = [3, 4] * 50


def catching(caught, failed, rubric=RUBRIC, **options):
    return calibrated(
        [2] * failed + PASSES, [2] * caught + [3] * (failed - caught) + PASSES, rubric, **options
    )


def test_a_judge_that_catches_no_failure_is_rejected_though_it_meets_every_other_minimum():
    found = calibrated([2] * 50 + [3] * 200 + [4] * 250, [3] * 250 + [4] * 250, RUBRIC)
    assert (found.decision, codes(found, "fail", "hold")) == ("rejected", ["misses_failures"])
    assert (found.verdict.caught, found.verdict.failures, bool(found)) == (0, 50, False)


@pytest.mark.parametrize(
    ("caught", "failed", "obstacles"),
    [
        (9, 12, []),
        (3, 3, []),
        (2, 2, ["too_few_failures"]),
        (0, 0, ["too_few_failures"]),
        (5, 12, ["misses_failures"]),
    ],
)
def test_it_is_open_until_the_bound_reaches_the_floor(caught, failed, obstacles):
    found = catching(caught, failed)
    assert (codes(found, "fail", "hold"), bool(found)) == (obstacles, not obstacles)
    assert found.decision == ("inconclusive" if obstacles else "accepted")


def test_a_rubrics_own_tnr_replaces_the_floor_and_leaves_the_criteria_held():
    assert not catching(9, 12, {**RUBRIC, "accept": {"tnr": 0.6}})
    assert catching(0, 0, {**RUBRIC, "accept": {"tnr": 0}})
    backwards = calibrated(PASSES, PASSES[::-1], {**RUBRIC, "accept": {"tnr": 0}})
    assert backwards.criteria["quality"].decision == "rejected"


def test_failures_in_one_group_are_one_piece_of_evidence():
    assert codes(catching(9, 9, group=lambda n: max(n, 8)), "hold") == ["too_few_failures"]
    assert catching(9, 9, group=lambda n: n)


def is_short(output):
    return len(output) < 50


@pytest.mark.parametrize(("level", "decision"), [(3, "rejected"), (2, "accepted")])
def test_failures_that_a_metric_finds_are_not_credited_to_the_judge(workdir, level, decision):
    """People fail 20 items, and the metric fails 60 others, which would make 75% of the failures caught."""
    rubric = {**RUBRIC, "criteria": [FOUR, {"name": "short", "python": is_short, "floor": 1, "weight": 0}]}
    labels, levels = [2] * 20 + PASSES * 2, [level] * 20 + PASSES * 2
    items = table(labels, input="Why?", output=lambda n: f"{levels[n]}: reply {n}" + "!" * 50 * (n >= 160))
    judge = Judge(lambda item, criterion: int(item["output"][0]), name="mine", version="1")
    found = calibrate(rubric, data=items, judge=judge)
    assert (found.verdict.failures, found.verdict.failed_by_metrics) == (20, 60)
    assert (found.decision, load_record(found.record).decision) == (decision, decision)


def test_a_failure_with_no_verdict_is_not_caught():
    found = calibrated([2] * 5 + PASSES, [None, None, 2, 2, 2, *PASSES], RUBRIC)
    assert (found.verdict.caught, found.verdict.failures, found.verdict.figures["tnr"].value) == (3, 5, 0.6)


def test_under_a_plan_one_unseen_miss_weighs_what_a_passed_item_does():
    """Twelve light failures are caught, and none of the heavy items that the judge passed is seen to fail."""
    verdicts = np.repeat([0.0, 1.0], [12, 40])

    def lowest(heavy):
        weight = np.where(verdicts == 1, heavy, 0.5)
        design = Design(np.arange(52), weight, np.zeros(52, dtype=np.intp))
        return recall(verdicts, verdicts, 0, design, "").bounds.low

    assert lowest(0.5) == pytest.approx(beta.ppf(0.05, 12, 1))
    assert lowest(10) < 0.25


def test_every_medium_says_how_many_failures_were_caught(cli, write):
    labels, scores = [2] * 12 + PASSES, [2] * 9 + [3] * 3 + PASSES
    command = "calibrate", write("r.yaml", RUBRIC), "--labels", write("l.jsonl", table(labels))
    command += "--scores", write("s.jsonl", table(scores))
    found = catching(9, 12)
    report(found, "report.html")
    media = cli(*command).stdout, cli(*command, "--json").stdout, Path("report.html").read_text(), repr(found)
    assert all("caught 9 of the 12 that people failed" in " ".join(text.split()) for text in media)
    assert pickle.loads(pickle.dumps(found)).to_dict() == found.to_dict()


@pytest.mark.parametrize(
    ("failed", "pool", "option"), [(2, 400, "--n"), (2, 102, "--scores"), (0, 400, "--scores")]
)
def test_more_failures_come_from_the_pool_only_if_it_may_hold_them(workdir, failed, pool, option):
    levels = [2] * failed + PASSES
    found = calibrate(RUBRIC, table((levels * 4)[:pool]), labels=table(levels), record=False)
    step = shlex.split(found.to_dict()["next"])
    assert (found.remedy, step[1], option in step) == ("label", "label", True)


def test_a_released_record_of_a_judge_that_caught_nothing_is_rejected_and_not_stale(reader):
    record = json.loads((Path(__file__).parents[1] / "fixtures/record-2.json").read_text())
    record["figures"]["verdict"]["tnr"] = {"value": 0.0, "low": 0.0, "high": 0.0528}
    Path("record.json").write_text(json.dumps(record))
    run = score(rubric_of(), items_of([5]), judge=judge_at(reader), record="record.json")
    assert run.acceptance == "rejected"
