"""What a record does to `score`, `Scorer` and `assert_rubric`."""

import json
import pickle
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from calibrant import CalibrantError, NotAcceptedError, Run, Scorer, calibrate, score
from calibrant._pytest_plugin import assert_rubric  # noqa: F401
from tests.calibration import samples
from tests.loopback import Reply

RUBRIC = samples.rubric_of()
ITEMS = samples.items_of(samples.EVEN * 12)
GOOD = {"input": "Why?", "output": "It earns 5."}


def calibrated(reader, model="fair", **options):
    judge = samples.judge_at(reader, model)
    calibrate(RUBRIC, data=ITEMS, judge=judge, **options)
    return judge


def change_version(reader):
    reader.answer = lambda call: Reply(samples.reading(call), model="newer")


def codes(run):
    return {finding.code: finding.effect for finding in run.findings}


def test_a_judge_that_was_never_calibrated_can_be_used(reader):
    with Scorer(RUBRIC, judge=samples.judge_at(reader)) as scorer:
        assert scorer(GOOD) and scorer.acceptance == "none"
        assert not scorer(ITEMS[0]) and not scorer({"input": "Why?"})
    run = score(RUBRIC, [GOOD], judge=samples.judge_at(reader))
    assert run.answer and codes(run)["judge_not_calibrated"] == "note"


@pytest.mark.parametrize(("model", "status"), [("contrary", "rejected"), ("kind", "stale")])
def test_a_rejected_or_stale_judge_is_refused_unless_trusted(reader, assert_rubric, model, status):  # noqa: F811
    calibrated(reader, "contrary")
    judge, calls = samples.judge_at(reader, model), len(reader.calls)
    passing = {**GOOD, "output": f"It earns {1 if model == 'contrary' else 5}."}
    with pytest.raises(NotAcceptedError) as refusal:
        Scorer(RUBRIC, judge=judge)
    assert len(reader.calls) == calls
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (copy.acceptance.status, str(copy)) == (status, str(refusal.value))
    for options in ({}, {"allow_code": True}):  # by a shared scorer, and by a run
        with pytest.raises(NotAcceptedError):
            assert_rubric(RUBRIC, passing, judge=judge, **options)
        assert assert_rubric(RUBRIC, passing, judge=judge, trust_judge=True, **options)
    assert score(RUBRIC, [passing], judge=judge).answer


def test_a_judge_that_must_be_accepted_is_refused_at_another_endpoint(reader, assert_rubric):  # noqa: F811
    judge = replace(calibrated(reader), api_base=f"{reader.root}/other/v1")
    for options in ({}, {"allow_code": True}):
        with pytest.raises(NotAcceptedError, match="endpoint"):
            assert_rubric(RUBRIC, GOOD, judge=judge, require_accepted=True, **options)
    with Scorer(RUBRIC, judge=judge, require_accepted=True, trust_judge=True) as scorer:
        assert scorer(GOOD)


def test_a_scorer_refuses_a_new_version_when_it_first_answers(reader):
    judge = calibrated(reader)
    change_version(reader)
    with Scorer(RUBRIC, judge=judge) as scorer, pytest.raises(NotAcceptedError):
        scorer(GOOD)
    with Scorer(RUBRIC, judge=judge, trust_judge=True) as scorer:
        assert scorer(GOOD) and scorer.acceptance == "stale"


def test_an_item_with_other_fields_is_undetermined_and_spoils_no_other(reader):
    with Scorer(RUBRIC, judge=calibrated(reader)) as scorer:
        calls = len(reader.calls)
        assert scorer({**GOOD, "context": "A fact."}).verdict == "undetermined"
        assert len(reader.calls) == calls
        assert scorer(GOOD) and scorer.acceptance == "accepted"


@pytest.mark.parametrize("correction", ["align", "fit"])
def test_raw_scores_never_stand_in_for_corrected_ones(reader, correction):
    judge = calibrated(reader, "strict", **{correction: True})
    change_version(reader)
    for trusted in (False, True):
        with Scorer(RUBRIC, judge=judge, trust_judge=trusted) as scorer:
            assert scorer(GOOD).verdict == "undetermined"
    with pytest.raises(NotAcceptedError):
        Scorer(RUBRIC, judge=samples.judge_at(reader, "strict", samples=2), trust_judge=True)

    run = score(RUBRIC, [GOOD], judge=judge, out="run.jsonl")
    for held in (run, Run.load("run.jsonl")):
        assert (held.answer.exit_code, codes(held)["correction_lost"]) == (3, "hold")
        assert shlex.split(str(held.answer.next))[1] == "calibrate"
    assert codes(score(RUBRIC, [GOOD], judge=judge, trust_judge=True))["judge_trusted"] == "note"


def test_another_model_was_never_corrected_and_is_not_held(reader):
    calibrated(reader, "strict", align=True)
    run = score(RUBRIC, [GOOD], judge=samples.judge_at(reader))
    assert run.answer and codes(run)["record_stale"] == "note"


def test_score_exits_3_when_the_version_changes_under_an_alignment(reader, cli, write):
    calibrated(reader, "strict", align=True)
    files = write("r.yaml", RUBRIC), write("items.jsonl", ITEMS[:5])
    command = ("score", *files, "--judge", "openai/strict", "--api-base", reader.url, "--no-cache", "--json")
    assert cli(*command).exit_code == 0
    change_version(reader)
    done = cli(*command)
    assert (done.exit_code, json.loads(done.stdout)["findings"][0]["code"]) == (3, "correction_lost")
    assert cli(*command, "--trust-judge").exit_code == 0


def test_a_named_record_that_is_absent_is_not_passed_over(reader):
    with pytest.raises(CalibrantError, match=r"typo\.json"):
        Scorer(RUBRIC, judge=samples.judge_at(reader), record="typo.json")
    assert "record_not_found" in codes(
        score(RUBRIC, [GOOD], judge=samples.judge_at(reader), record="typo.json")
    )
    assert not Path("typo.json").exists()
