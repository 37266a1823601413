"""Claims, checklists and steps, through `score`."""

import re

import pytest

from calibrant import CalibrantError
from tests.judging import criterion, in_turn, judgments, rubric_of, run_on
from tests.loopback import Fault, scored

FAITHFUL = rubric_of({"name": "quality", "claims": "context"})
CHECKLIST = rubric_of({"name": "quality", "checklist": "rubrics"})
ENTRIES = [
    {"criterion": "Advises rest", "points": 6},
    {"criterion": "Asks about fever", "points": 4},
    {"criterion": "Names a dose", "points": -8},
]


def by_sentences(call):
    """Lists each sentence as a claim, and supports those that the context holds."""
    if "claims" in call.schema["properties"]:
        return {"claims": re.findall(r"\w[^.?]*\.", call.field("output"))}
    found = {name: call.field(name) in call.field("context") for name in call.schema["properties"]}
    return {
        name: {"reason": "Looked.", "supported": "yes" if is_in else "no"} for name, is_in in found.items()
    }


def test_the_supported_share_is_computed_from_each_claims_finding(server):
    server.answer = by_sentences
    facts = [f"Room {n} is open." for n in range(12)]
    (got,) = judgments(run_on(server, [{"output": " ".join(facts), "context": facts[:9]}], FAITHFUL))
    assert got.score == 0.75
    assert [(claim.text, claim.holds) for claim in got.claims] == [(f, n < 9) for n, f in enumerate(facts)]
    assert server.calls[0].field("context") is None


def test_no_claims_is_not_applicable(server):
    server.answer = by_sentences
    (got,) = judgments(run_on(server, [{"output": "How can I help?", "context": "Opens at 9."}], FAITHFUL))
    assert (got.status, got.score) == ("not_applicable", None)


def test_a_claim_left_unjudged_is_an_error_and_not_a_smaller_share(server):
    server.answer = in_turn({"claims": ["A.", "B."]}, {"claim_1": {"reason": "So.", "supported": "yes"}})
    (got,) = judgments(run_on(server, [{"output": "A. B.", "context": "A."}], FAITHFUL))
    assert (got.status, got.score) == ("error", None)


@pytest.mark.parametrize("calls", ["per-criterion", "per-item"])
def test_a_checklist_is_points_met_over_positive_points(server, calls):
    together = {"entry_1": scored("yes"), "entry_2": scored("no"), "entry_3": scored("yes")}
    server.answer = lambda call: (
        together if calls == "per-item" else scored("no" if "fever" in call.prompt else "yes")
    )
    run = run_on(server, [{"output": "Rest, and take two.", "rubrics": ENTRIES}], CHECKLIST, calls=calls)
    (got,) = judgments(run)
    assert (got.score, got.value) == (pytest.approx(-0.2), 0)
    assert [entry.holds for entry in got.checklist] == [True, False, True]
    assert len(server.calls) == (1 if calls == "per-item" else 3)


@pytest.mark.parametrize("entries", [[{"criterion": "Advises rest"}], ENTRIES[2:], "[{broken"])
def test_a_checklist_that_cannot_be_scored_is_that_rows_error(server, entries):
    assert (
        judgments(run_on(server, [{"output": "Rest.", "rubrics": entries}], CHECKLIST))[0].status == "error"
    )
    assert not server.calls


def steps(*levels):
    return [
        {"steps": [{"prompt": f"Do {n}.", "response": f"Level {level}"} for n, level in enumerate(levels)]}
    ]


def as_written(call):
    level = call.field("output").split()[-1]
    return scored(int(level)) if level.isdigit() else Fault(400, "prompt is too long")


@pytest.mark.parametrize(("aggregate", "expected"), [("mean", 3), ("min", 1), ("last", 3)])
def test_steps_are_aggregated_and_the_floor_meets_the_worst(server, aggregate, expected):
    server.answer = as_written
    rubric = rubric_of(
        criterion("quality", each="steps", aggregate=aggregate, floor=2), **{"pass": {"threshold": 0}}
    )
    (result,) = run_on(server, steps(5, 1, 3), rubric)
    got = result.criteria["quality"]
    assert [step.score for step in got.steps] == [5, 1, 3]
    assert (got.score, got.first_under_floor, got.trend, result.verdict) == (expected, 2, -0.25, "fail")


def test_a_step_sees_the_earlier_ones_and_no_later_one(server):
    server.answer = as_written
    run_on(server, steps(5, 1, 3), rubric_of(criterion("quality", each="steps")))
    (second,) = (call for call in server.calls if call.field("output") == "Level 1")
    assert "Level 5" in second.field("earlier_steps") and "Level 3" not in second.prompt


def test_a_step_in_error_leaves_the_verdict_open_unless_another_broke_the_floor(server):
    server.answer = as_written
    run = run_on(
        server, steps(5, "x") + steps(1, "x"), rubric_of(criterion("quality", each="steps", floor=2))
    )
    assert [result.verdict for result in run] == ["undetermined", "fail"]


def test_assistant_turns_are_steps_and_metrics_take_part(server):
    turns = [("user", "Hi"), ("assistant", "Ticket T-1"), ("user", "And?"), ("assistant", "Nothing")]
    item = {"messages": [{"role": role, "content": text} for role, text in turns]}
    cited = {"name": "quality", "metric": "regex", "with": {"pattern": r"T-\d"}, "each": "steps"}
    (got,) = judgments(run_on(server, [item], rubric_of(cited)))
    assert ([step.score for step in got.steps], got.score, server.calls) == ([1, 0], 0.5, [])


def test_a_field_that_no_row_has_stops_the_run_and_one_that_a_row_lacks_is_its_error(server):
    rubric = rubric_of(criterion("quality", uses=["reference", "output"]))
    with pytest.raises(CalibrantError, match="Columns found: output, topic"):
        run_on(server, [{"output": "A", "topic": "x"}], rubric)
    run = run_on(server, [{"output": "A", "reference": "A"}, {"output": "B"}], rubric)
    assert ([got.status for got in judgments(run)], len(server.calls)) == (["ok", "error"], 1)


def test_a_when_that_no_item_meets_is_warned_of(server, caplog):
    run_on(
        server,
        [{"output": "A", "topic": "billing"}],
        rubric_of(criterion("quality", when={"topic": "biling"})),
    )
    assert "applies to no item" in caplog.text and not server.calls


def test_a_field_that_only_some_items_show_the_judge_is_warned_of(server, caplog):
    run_on(server, [{"output": "A", "reference": "A"}, {"output": "B"}])
    assert "Only 1 of 2 items have `reference`" in caplog.text
