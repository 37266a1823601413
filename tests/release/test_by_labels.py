"""The gate on labels: whose outputs they are of, and what its interval is about."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from calibrant import calibrate, estimate, gate, sample, score
from tests.calibration.samples import items_of, judge_at, rubric_of, table

ITEMS = 100
_random = np.random.default_rng(0)
GOOD = _random.permutation([1, 2, 3] * 4 + [4, 5] * 44)
RUINED = _random.permutation([1, 2, 3] * 28 + [4, 5] * 8)


def codes(result):
    return [finding.code for finding in result.findings if finding.effect == "hold"]


def write_labels(levels, path="labels.csv", count=60):
    pd.DataFrame(table(levels)[:count]).to_csv(path, index=False)
    return path


@pytest.fixture
def run_of(reader, write):
    write("rubric.yaml", rubric_of())

    def scored(levels, model="fair", **columns):
        items = [
            item | {key: own(n) for key, own in columns.items()} for n, item in enumerate(items_of(levels))
        ]
        return score("rubric.yaml", items, judge=judge_at(reader, model), out="run.jsonl")

    return scored


@pytest.fixture
def accepted(run_of):
    assert calibrate("rubric.yaml", run_of(GOOD), labels=write_labels(GOOD, "calibration.csv", ITEMS))


def test_labels_of_an_earlier_version_contradict_the_record(run_of, accepted, cli):
    run_of(RUINED)
    flags = "--labels", write_labels(GOOD), "--json"
    for command in (
        ("gate", "run.jsonl", "--min-pass-rate", 0.6),
        ("estimate", "rubric.yaml", "--scores", "run.jsonl"),
    ):
        done = cli(*command, *flags)
        printed = json.loads(done.stdout)
        assert (done.exit_code, printed["findings"][0]["code"]) == (3, "labels_contradict_record")
    assert cli(*shlex.split(printed["next"])[1:]).exit_code == 0
    assert Path("labels-2.plan.json").exists()


def test_the_calibrations_own_labels_do_not_hide_a_small_fall(run_of, accepted):
    assert gate(run_of(GOOD), min_pass_rate=0.75, labels="calibration.csv")
    worse = np.where(np.arange(ITEMS) % 12, GOOD, 1)
    assert codes(gate(run_of(worse), min_pass_rate=0.75, labels="calibration.csv")) == [
        "labels_contradict_record"
    ]


def test_with_no_record_old_labels_are_unrelated_to_the_scores(run_of):
    run = run_of(RUINED)
    held = gate(run, min_pass_rate=0.6, labels=write_labels(GOOD))
    assert (codes(held), held.requirements[0].figure.value) == (["labels_unrelated"], None)
    found = estimate("rubric.yaml", run, labels="labels.csv")
    assert (bool(found), codes(found), "%" in found.answer.headline) == (False, ["labels_unrelated"], False)
    # Nor does a record that was made from them vouch for them.
    assert calibrate("rubric.yaml", run, labels="labels.csv").decision == "rejected"
    assert codes(gate(run, min_pass_rate=0.6, labels="labels.csv")) == ["labels_unrelated"]


def test_labels_beside_other_outputs_are_held(run_of):
    run = run_of(np.where(np.arange(ITEMS) % 8, GOOD, 1))
    assert codes(gate(run, min_pass_rate=0.6, labels=items_of(GOOD))) == ["labels_of_other_text"]


def test_old_labels_do_not_pass_items_that_have_no_output(reader):
    items = [item | {"output": None} if n % 2 else item for n, item in enumerate(items_of(GOOD))]
    run = score(rubric_of(), items, judge=judge_at(reader))
    found = estimate(rubric_of(), run, labels=write_labels(GOOD, count=ITEMS))
    assert codes(found) == ["labels_of_other_text"]


def test_a_plan_does_not_vouch_for_labels_that_are_older_than_it(run_of):
    run = run_of(RUINED)
    sample("rubric.yaml", run, labels=write_labels(GOOD, count=ITEMS), n=40, for_="estimate")
    assert codes(gate(run, min_pass_rate=0.6, labels="labels.csv")) == ["labels_unrelated"]


def test_a_plan_that_has_drawn_the_whole_pool_does_not_vouch_for_older_rows(run_of):
    run = run_of(RUINED)
    sample(
        "rubric.yaml", run, labels=write_labels(GOOD, count=90), out="labels.csv", n=ITEMS, for_="estimate"
    )
    pd.read_csv("labels.csv").fillna({"quality": 1}).to_csv("labels.csv", index=False)
    assert codes(gate(run, min_pass_rate=0.6, labels="labels.csv")) == ["labels_unrelated"]


@pytest.mark.parametrize(("plan", "held"), [("new.plan.json", []), ("old.plan.json", ["labels_unrelated"])])
def test_a_plan_vouches_only_for_the_rows_that_name_it(run_of, plan, held):
    run = run_of(RUINED)
    sample("rubric.yaml", run, labels="new.csv", n=ITEMS, for_="estimate")
    pd.DataFrame(table(GOOD)).assign(sampling_plan=plan).to_csv("new.csv", index=False)
    assert codes(gate(run, min_pass_rate=0.6, labels="new.csv")) == held


@pytest.mark.parametrize("model", ["fair", "strict", "kind", "contrary"])
def test_honest_labels_in_a_plain_file_need_no_record(run_of, model):
    assert gate(run_of(GOOD, model), min_pass_rate=0.6, labels=write_labels(GOOD))


def test_labels_that_are_tied_to_their_text_overrule_an_accepted_judge(run_of, accepted):
    run = run_of(RUINED)
    ids = sample("rubric.yaml", run, labels="new.csv", n=40, for_="estimate").ids
    pd.DataFrame({"id": ids, "quality": 5}).to_csv("new.csv", index=False)
    assert gate(run, min_pass_rate=0.6, labels="new.csv")


def test_labels_that_fail_a_release_fail_it_whatever_the_record(run_of, accepted):
    found = gate(run_of(GOOD), min_pass_rate=0.6, labels=write_labels(RUINED))
    assert (found.decision, found.findings[-1].code) == ("fail", "labels_contradict_record")


def test_with_every_item_labelled_people_and_the_judge_have_one_interval(run_of):
    run = run_of(np.sort(GOOD), group=lambda n: f"g{n // 5}")
    labels = write_labels(np.sort(GOOD), count=ITEMS)
    people = gate(run, min_pass_rate=0.8, labels=labels).requirements[0]
    judge = estimate("rubric.yaml", run, labels=labels).judge_only
    assert (people.figure.low, people.figure.high) == pytest.approx((judge.low, judge.high))
    assert (people.code, people.figure.low < 0.7) == ("interval_spans_minimum", True)


def test_labels_that_all_pass_in_a_few_groups_say_little_of_new_groups(run_of):
    run = run_of([5] * ITEMS, group=lambda n: f"g{n % 10}")
    assert codes(gate(run, min_pass_rate=0.8, labels=table([5] * ITEMS))) == ["interval_spans_minimum"]


@pytest.mark.parametrize("groups", [1, 2])
def test_labels_of_one_or_two_whole_groups_say_little_of_the_others(run_of, groups):
    run = run_of([5] * 400, group=lambda n: f"g{n // 40}")
    labels = table(([5] * 38 + [1] * 2) * groups)
    assert codes(gate(run, min_pass_rate=0.75, labels=labels)) == ["interval_spans_minimum"]


def test_a_slice_rests_on_its_own_labels(run_of):
    run = run_of(GOOD, topic=lambda n: "ab"[n >= 60])
    found = gate(run, min_pass_rate=0.6, labels=write_labels(GOOD), by="topic")
    assert [(one.decision, one.code) for one in found.requirements] == [
        ("pass", None),
        ("pass", None),
        ("inconclusive", "too_few_labels"),
    ]
