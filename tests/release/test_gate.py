"""Minimums against a run's own figures. The judge is taken at its word, which test_trust.py does not."""

import copy
import json
import pickle
from dataclasses import asdict, replace
from functools import partial

import pytest
from scipy.stats import binomtest

import calibrant
from calibrant import CalibrantError
from calibrant._results.run import heading_of, run_of
from tests.runs import ERROR, NA, QUALITY, SEVERITY, codes, make_run

gate = partial(calibrant.gate, trust_judge=True)


@pytest.mark.parametrize(
    ("rows", "bound", "observed"),
    [
        ([3] * 95 + [1] * 5, "pass", "pass"),
        ([3] * 80 + [1] * 20, "inconclusive", "pass"),
        ([3] * 79 + [1] * 21, "inconclusive", "fail"),
        ([3] * 60 + [1] * 40, "fail", "fail"),
        ([3] * 60 + [ERROR] * 40, "inconclusive", "inconclusive"),
        ([3] * 95 + [ERROR] * 5, "pass", "pass"),
        ([1] * 60 + [ERROR] * 40, "fail", "fail"),
        ([ERROR] * 100, "inconclusive", "inconclusive"),
        ([NA] * 100, "inconclusive", "inconclusive"),
        ([3] * 3, "inconclusive", "pass"),
    ],
)
def test_pass_rate(rows, bound, observed):
    run = make_run(rows)
    assert gate(run, min_pass_rate=0.8).decision == bound
    assert gate(run, min_pass_rate=0.8, rule="observed").decision == observed
    assert bool(gate(run, min_pass_rate=0.8)) == (bound == "pass")


def test_the_bound_is_clopper_pearsons():
    run, low = make_run([3] * 90 + [1] * 10), binomtest(90, 100).proportion_ci().low
    assert gate(run, min_pass_rate=low - 1e-6)
    assert not gate(run, min_pass_rate=low + 1e-6)


def test_says_how_many_items_a_minimum_takes():
    (requirement,) = gate(make_run([3] * 35), min_pass_rate=0.9).requirements
    assert requirement.code == "too_few_items" and "36" in requirement.note
    assert gate(make_run([3] * 36), min_pass_rate=0.9)


def test_a_few_groups_are_not_many_items():
    run = make_run([{"quality": 3, "group": f"g{number % 4}"} for number in range(200)])
    assert gate(run, min_pass_rate=0.8).decision == "inconclusive"


@pytest.mark.parametrize("rule", ["bound", "observed"])
@pytest.mark.parametrize(("criterion", "best", "worst"), [(QUALITY, 3, 1), (SEVERITY, 1, 3)])
def test_a_mean_is_held_in_its_own_direction(criterion, best, worst, rule):
    def decision(rows):
        return gate(make_run(rows, [criterion]), min_mean={criterion["name"]: 2}, rule=rule).decision

    assert decision([best] * 80 + [worst] * 20) == "pass"
    assert decision([best] * 20 + [worst] * 80) == "fail"
    assert decision([best] * 40 + [ERROR] * 60) == "inconclusive"
    assert decision([worst] * 80 + [ERROR] * 20) == "fail"
    assert decision([best] * 40 + [NA] * 60) == "pass"
    assert decision([NA] * 10) == "inconclusive"


def test_a_weak_slice_fails_a_good_run():
    rows = [{"quality": 3, "topic": "a"}] * 300 + [{"quality": 1, "topic": "b"}] * 10 + [{"quality": 3}]
    run = make_run(rows)
    assert gate(run, min_pass_rate=0.8)
    held = gate(run, min_pass_rate=0.8, by="topic")
    assert held.decision == "fail"
    assert {own.slice: own.decision for own in held.requirements} == {
        None: "pass",
        ("topic", "(none)"): "inconclusive",
        ("topic", "a"): "pass",
        ("topic", "b"): "fail",
    }


@pytest.mark.parametrize(("on_na", "decision"), [("skip", "pass"), ("fail", "inconclusive")])
def test_a_slice_to_which_a_criterion_never_applies(on_na, decision):
    rows = [{"quality": 3, "topic": "a"}] * 50 + [{"quality": NA, "topic": "b"}] * 5
    run = make_run(rows, [{**QUALITY, "optional": True, "on_na": on_na}])
    assert gate(run, min_mean={"quality": 2}, by="topic").decision == decision


def test_slices_that_fall_short_in_one_way_are_one_finding():
    held = gate(make_run({"quality": 3, "topic": n % 30} for n in range(90)), min_pass_rate=0.8, by="topic")
    (finding,) = held.answer.obstacles
    assert (finding.code, finding.values["count"]) == ("too_few_items", 30)


def test_the_same_text_under_many_ids_is_not_many_items():
    copies = make_run({"quality": 3, "input": "Why?", "output": f"Reply {n % 3}"} for n in range(200))
    assert codes(gate(copies, min_pass_rate=0.8)) == ["interval_spans_minimum"]


def test_errors_that_could_decide_are_retried():
    held = gate(make_run([3] * 60 + [ERROR] * 40), min_pass_rate=0.8)
    assert codes(held) == ["errors_could_decide"]
    assert held.answer.next.command.startswith("calibrant score")


def test_a_figure_never_rounds_to_a_minimum_that_it_misses():
    held = gate(make_run([1] * 501 + [3] * 503, [SEVERITY]), min_mean={"severity": 2}, rule="observed")
    assert "is 2.002 on 1,004 items, and must be at most 2." in held.findings[0].message


def test_a_gate_is_a_value_for_a_notebook():
    held = gate(make_run([{"quality": 3, "topic": "a"}] * 40), min_pass_rate=0.8, by="topic")
    assert pickle.loads(pickle.dumps(held)) == copy.deepcopy(held) == held
    assert len(pickle.loads(pickle.dumps(held)).run) == 40
    assert asdict(held)["rule"] == "bound"
    assert repr(held).startswith("<Gate of sample: pass.")
    frame = held.to_frame()
    assert list(frame["decision"]) == ["pass", "pass"]
    assert list(frame.loc["topic=a: pass rate at least 80%", ["column", "slice", "value"]]) == [
        "topic",
        "a",
        1,
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no minimum"),
        ({"min_pass_rate": 90}, "write 0.9"),
        ({"min_pass_rate": float("nan")}, "from 0 to 1"),
        ({"min_mean": {"qualty": 2}}, "Did you mean `quality`"),
        ({"min_mean": {"quality": 0.8}}, r"from 1 \(worst\) to 3 \(best\)"),
        ({"min_pass_rate": 0.5, "rule": "point"}, "`bound` or `observed`"),
        ({"min_pass_rate": 0.5, "by": "topic"}, "No item has `topic`"),
    ],
)
def test_slips(options, message):
    with pytest.raises(CalibrantError, match=message):
        gate(make_run([3]), **options)


def test_warns_of_a_gate_that_cannot_pass():
    held = gate(make_run([3] * 50), min_pass_rate=1)
    assert held.decision == "inconclusive"
    assert "perfect_minimum" in [finding.code for finding in held.findings]


def test_python_and_the_command_give_the_same_gate(cli):
    make_run([3] * 30).save("run.jsonl")
    printed = json.loads(cli("gate", "run.jsonl", "--min-pass-rate", 0.8, "--json").stdout)
    assert printed["gate"] == calibrant.gate("run.jsonl", min_pass_rate=0.8).to_dict()
    assert (printed["findings"], printed["next"]) == (printed["gate"]["findings"], printed["gate"]["next"])


def test_the_command_that_scores_again_keeps_the_simulated_user():
    run = make_run([3, ERROR])
    heading = heading_of(run)
    signature = replace(heading.signature, user={"model": "openai/guest", "turns": 4})
    held = gate(run_of(replace(heading, signature=signature), run), min_pass_rate=0.9, rule="observed")
    command = held.answer.next.command
    assert all(part in command for part in ("--target MODULE:FUNCTION", "--user openai/guest", "--turns 4"))
