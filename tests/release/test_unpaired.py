import json
import math

import pytest
from scipy.stats import binomtest

from calibrant import CalibrantError, score
from tests.runs import ERROR, NA, QUALITY, SEVERITY, codes, make_run
from tests.series import compare, finding, fresh, levels, traffic, trend, warnings


def test_the_interval_joins_two_exact_ones():
    comparison = compare(*traffic([90, 70]), unpaired=True)
    was, now = (binomtest(passes, 100).proportion_ci() for passes in (90, 70))
    low = -0.2 - math.hypot(0.7 - now.low, was.high - 0.9)
    high = -0.2 + math.hypot(now.high - 0.7, 0.9 - was.low)
    figure = comparison.pass_rate
    assert (figure.value, figure.low, figure.high) == pytest.approx((-0.2, low, high))
    assert comparison.regressions[0] == "pass_rate"


def test_runs_that_share_few_ids_point_to_it():
    with pytest.raises(CalibrantError, match="unpaired=True"):
        compare(*traffic([90, 90]))
    shared = fresh(90)[:3]
    runs = [make_run(shared + fresh(90)) for _ in range(2)]
    assert "--unpaired" in compare(*runs).to_dict()["next"]


def test_runs_that_share_most_items_are_held_if_that_hides_a_drop():
    def asked(levels, first=0):
        return [{"id": f"i{n}", "input": f"Q{n}", "quality": own} for n, own in enumerate(levels, first)]

    base = make_run(asked(levels(60)))
    assert warnings(compare(base, base, unpaired=True)) == ["overlap"]
    assert codes(compare(base, make_run(asked(levels(52))), unpaired=True)) == ["overlap"]
    assert codes(compare(base, make_run(asked(levels(60)) + asked([1] * 15, 100)), unpaired=True)) == [
        "overlap"
    ]


@pytest.mark.parametrize(
    ("base", "new", "decision"),
    [
        (levels(80), levels(76), "pass"),
        (levels(80), levels(69), "inconclusive"),
        ([3] * 100, [ERROR] * 20 + [3] * 80, "inconclusive"),
        ([ERROR] * 20 + [3] * 80, levels(80), "inconclusive"),
        ([3] * 100, [ERROR] * 100, "inconclusive"),
        ([3] * 100, [ERROR] * 20 + [1] * 30 + [3] * 50, "fail"),
        ([3] * 3, [1] * 3, "inconclusive"),
    ],
)
def test_errors_are_tried_at_their_worst_and_best(base, new, decision):
    assert compare(make_run(base), make_run(new), unpaired=True).decision == decision


def test_a_criterion_that_stops_applying_holds_it():
    runs = (make_run([{"quality": 3, "severity": own}] * 40, [QUALITY, SEVERITY]) for own in (1, NA))
    assert codes(compare(*runs, unpaired=True)) == ["criterion_lost_items"]


def mixed(easy, hard):
    """From the passes in each hundred items of the two topics."""
    parts = [fresh(own, topic="easy") for own in easy] + [fresh(own, topic="hard") for own in hard]
    return make_run(row for part in parts for row in part)


def test_a_moved_mix_that_explains_a_fall_is_named():
    comparison = compare(mixed([90] * 3, [40]), mixed([90], [40] * 3), unpaired=True, by="topic")
    assert finding(comparison, "mix_moved").values["explains_the_drop"]
    assert comparison.to_dict()["mix"]["topic"]["shares"]["easy"] == {"base": 0.75, "new": 0.25}
    assert comparison.decision == "fail"
    assert comparison.mix["topic"].same_mix.pass_rate.value == pytest.approx(0)


def test_a_moved_mix_that_hides_a_fall_holds_it():
    comparison = compare(mixed([90], [40] * 3), mixed([79] * 3, [29]), unpaired=True, by="topic")
    assert comparison.pass_rate.value > 0
    assert (comparison.decision, comparison.mix["topic"].hides_a_drop) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("unpaired", "passes", "tolerance", "found", "decision"),
    [
        (True, 90, 0.15, None, "pass"),
        (True, 90, 0.05, "not_ruled_out", "inconclusive"),
        (True, 50, 0.15, "regression", "fail"),
        (False, 90, 0.05, None, "pass"),
        (False, 90, 0.02, "not_ruled_out", "inconclusive"),
        (False, 80, 0.2, "tolerated", "pass"),
        (False, 80, 0.1, "not_ruled_out", "inconclusive"),
    ],
)
def test_a_tolerance_passes_only_what_rules_a_larger_drop_out(unpaired, passes, tolerance, found, decision):
    runs = make_run(levels(90)), make_run(levels(passes))
    comparison = compare(*runs, unpaired=unpaired, tolerance=tolerance)
    assert (comparison.pass_rate.finding, comparison.decision) == (found, decision)


@pytest.mark.parametrize("unpaired", [True, False])
def test_errors_count_against_a_tolerance(unpaired):
    runs = make_run([3] * 200), make_run([ERROR] * 6 + [3] * 194)
    assert compare(*runs, unpaired=unpaired, tolerance=0.05).decision == "inconclusive"


def test_the_command(cli, workdir):
    for name, run in zip("ab", traffic([90, 88]), strict=True):
        run.save(f"{name}.jsonl")
    given = "compare", "a.jsonl", "b.jsonl", "--trust-judge", "--unpaired", "--tolerance"
    assert cli(*given, 0.2).exit_code == 0
    done = cli(*given, 0.02, "--json")
    assert (done.exit_code, json.loads(done.stdout)["pass_rate"]["items"]) == (3, {"base": 100, "new": 100})
    assert cli(*given, 5).exit_code == 2


def chat(question, reply):
    return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]}


@pytest.mark.parametrize(
    ("row", "map"),
    [
        (chat, None),
        (lambda question, reply: {"context": question, "output": reply}, None),
        (lambda question, reply: {"body": {"text": question}, "output": reply}, {"input": "body.text"}),
    ],
)
def test_row_numbers_pair_only_items_that_asked_the_same(workdir, row, map):
    rubric = {"name": "r", "criteria": [{"name": "short", "metric": "length", "with": {"max": 50}}]}

    def run(day, reply):
        return score(rubric, [row(f"Question {n} of {day}", reply) for n in range(20)], map=map)

    monday, rerun, tuesday = run("Monday", "Yes."), run("Monday", "No."), run("Tuesday", "No.")
    assert codes(compare(monday, tuesday)) == ["inputs_differ"]
    assert not trend([monday, tuesday]).to_dict()["latest"]["paired"]
    assert not compare(monday, rerun).notes
    assert trend([monday, rerun]).to_dict()["latest"]["paired"]
