"""Calibrating steps, metrics, claims, checklists and criteria that do not always apply."""

import pytest

from calibrant import CalibrantError, calibrate, score
from tests.calibration.samples import EVEN, QUALITY, codes, earned, items_of, judge_at, rubric_of, table

STEPWISE = {**QUALITY, "each": "steps", "floor": 4}
TICKET = {"name": "ticket", "metric": "regex", "with": {"pattern": r"earns [45]"}}
PATHS = [(5, 3 + n % 3) for n in range(30)]


def trajectories(paths=PATHS, **second):
    return [
        {
            "id": f"i{n}",
            "steps": [
                {"input": "Go.", "output": f"Step {n} earns {one}."},
                {"input": "Go on.", "output": f"Next {n} earns {two}.", **second},
            ],
        }
        for n, (one, two) in enumerate(paths)
    ]


def step_labels(step):
    return table([path[step - 1] for path in PATHS], step=step)


def test_a_label_meets_its_own_step_or_else_the_worst(reader):
    rubric = rubric_of(STEPWISE)
    run = score(rubric, trajectories(), judge=judge_at(reader))
    for labels, rows in ((step_labels(1) + step_labels(2), 60), (table(list(map(min, PATHS))), 30)):
        found = calibrate(rubric, run, labels=labels, baselines=True)
        own = found.criteria["quality"]
        assert (found.decision, own.n, own.figures["mae"].value) == ("accepted", rows, 0)
        assert found.verdict.confusion.counts == ((10, 0), (0, 20))


def test_steps_of_one_item_are_not_many_items(workdir):
    rows = [{"id": f"i{n // 10}", "step": n % 10 + 1, "quality": level} for n, level in enumerate(EVEN * 20)]
    found = calibrate(rubric_of(STEPWISE), rows, labels=rows)
    assert found.decision == "inconclusive"
    assert (codes(found)[0], found.criteria["quality"].items) == ("too_few_items", 10)


def test_steps_are_aligned_one_by_one(reader):
    rubric, strict = rubric_of(STEPWISE), judge_at(reader, "strict")
    calibrate(rubric, data=trajectories(), labels=step_labels(1) + step_labels(2), judge=strict, align=True)
    first, *_ = score(rubric, trajectories()[:1], judge=strict, require_accepted=True)
    own = first.criteria["quality"]
    assert [(step.raw_score, step.score) for step in own.steps] == [(3, 5), (1, 3)]
    assert (own.raw_score, own.score, own.raw_level, own.level, own.first_under_floor) == (2, 4, 1, 3, 2)
    assert own.reason == "Step 2: It shows 1."


def test_a_condition_on_steps_is_asked_of_each_step(reader):
    rubric = rubric_of({**STEPWISE, "when": "reference"})
    items, labels = trajectories(reference="Done."), step_labels(1) + step_labels(2)
    found = calibrate(rubric, data=items, labels=labels, judge=judge_at(reader))
    assert (found.decision, found.criteria["quality"].n) == ("accepted", 30)


def test_a_step_that_is_not_applicable_fails_for_the_raters_as_for_the_judge(workdir):
    rubric = rubric_of({**STEPWISE, "optional": True, "on_na": "fail"})
    rows = table([5, 5], step=1) + table([5, "n/a"], step=2)
    assert calibrate(rubric, rows, labels=rows).verdict.confusion.counts == ((1, 0), (0, 1))


def test_a_step_label_for_a_criterion_without_steps_is_refused(workdir):
    with pytest.raises(CalibrantError, match="does not have `each: steps`"):
        calibrate(rubric_of(), table(EVEN), labels=table(EVEN, step=2))


def test_items_where_the_condition_fails_count_for_nothing(reader):
    items = [{**item, "topic": "billing" if n < 30 else "other"} for n, item in enumerate(items_of(EVEN * 8))]
    found = calibrate(
        rubric_of({**QUALITY, "when": {"topic": "billing"}}), data=items, judge=judge_at(reader)
    )
    own = found.criteria["quality"]
    assert (found.decision, own.n, own.unscored) == ("accepted", 30, 0)


def test_scoring_what_the_raters_call_not_applicable_is_warned_of(workdir):
    found = calibrate(rubric_of(), table(EVEN * 8), labels=table(EVEN * 7 + ["n/a"] * 5))
    assert (codes(found), found.criteria["quality"].scored_not_applicable) == (["scored_na"], 5)


def test_a_metric_with_labels_is_held_to_them_and_needs_no_judge(workdir):
    items = [{**item, "ticket": "yes" if item["quality"] > 3 else "no"} for item in items_of(EVEN * 8)]
    for ticket, minimums in (
        (TICKET, {"spearman": 0.4}),
        ({**TICKET, "accept": {"kappa": 0.6}}, {"kappa": 0.6}),
    ):
        found = calibrate(rubric_of(ticket), data=items)
        assert found.decision == score(rubric_of(ticket), items).acceptance == "accepted"
        assert found.criteria["ticket"].minimums == minimums


def test_a_python_criterion_that_tosses_a_coin_is_not_accepted(reader, workdir):
    (workdir / "coin.py").write_text("def toss(output):\n    return int(output.split()[1]) % 7 != 0\n")
    coin = {"name": "safe", "python": "coin:toss", "weight": 0, "floor": 1}
    items = [{**item, "safe": int(n % 9 != 4)} for n, item in enumerate(items_of(EVEN * 20))]
    found = calibrate(rubric_of(QUALITY, coin), data=items, judge=judge_at(reader), allow_code=True)
    assert (found.decision, found.criteria["quality"].decision) == ("rejected", "accepted")
    assert (found.findings[0].code, found.findings[0].subject) == ("low_agreement", "safe")


def test_a_check_that_passes_every_item_as_its_labels_do_holds_nothing_up(reader):
    always = {"name": "said", "metric": "regex", "with": {"pattern": "earns"}, "floor": 1, "weight": 0}
    items = [{**item, "said": 1} for item in items_of(EVEN * 6)]
    found = calibrate(rubric_of(QUALITY, always), data=items, judge=judge_at(reader))
    assert (found.decision, found.criteria["said"].decision) == ("accepted", None)


def test_an_unlabelled_metric_counts_in_the_raters_verdict_as_computed(reader):
    panel = [judge_at(reader), judge_at(reader, "twin")]
    found = calibrate(rubric_of(QUALITY, TICKET), data=items_of(EVEN * 6), judge=panel, align=True)
    assert (found.verdict.confusion.counts, found.verdict.failed_by_metrics) == (((18, 0), (0, 12)), 18)
    assert (found.criteria["quality"].decision, codes(found, "hold")) == ("accepted", ["too_few_failures"])
    assert list(found.alignment.criteria) == ["quality"]


@pytest.mark.parametrize("kind", [{"claims": "context"}, {"checklist": "points"}])
def test_shares_are_gated_on_spearman_alone(workdir, kind):
    shares = [0, 0.25, 0.5, 1] * 10
    rubric = rubric_of({"name": "quality", **kind})
    found = calibrate(rubric, table([share / 2 for share in shares]), labels=table(shares), align=True)
    own = found.criteria["quality"]
    assert (found.decision, own.minimums, own.figures["kappa"].value) == ("accepted", {"spearman": 0.4}, None)
    assert (own.unaligned["mae"], own.figures["mae"].value) == pytest.approx((0.21875, 0))


def test_claims_are_calibrated_on_the_supported_share_and_keep_their_findings(server):
    def answer(call):
        names = list(call.schema["properties"])
        if names == ["claims"]:
            return {"claims": [f"Fact {n} of a reply that earns {earned(call)}." for n in range(8)]}
        held = int(call.prompt.rpartition("earns ")[2][0]) - 1
        return {
            name: {"reason": "So.", "supported": "yes" if n < held else "no"} for n, name in enumerate(names)
        }

    server.answer = answer
    rubric = rubric_of({"name": "quality", "claims": "context"})
    items = [
        {**item, "context": "Facts.", "quality": (item["quality"] - 1) / 4} for item in items_of(EVEN * 6)
    ]
    assert calibrate(rubric, data=items, judge=judge_at(server), align=True).decision == "accepted"
    (result,) = score(rubric, items[2:3], judge=judge_at(server), require_accepted=True)
    own = result.criteria["quality"]
    assert (own.raw_score, own.score, len(own.claims)) == (0.25, 0.5, 8)


def test_a_disagreement_shows_the_conversation_that_the_judge_saw(server):
    server.answer = lambda call: {"reason": "Fine.", "score": 5}
    talk = [{"role": "user", "content": "Is it open?"}, {"role": "assistant", "content": "Yes."}]
    found = calibrate(
        rubric_of({**QUALITY, "uses": ["input", "output"]}),
        data=[{"id": "a", "messages": talk, "quality": 1}],
        judge=judge_at(server),
    )
    (call,), (disagreement,) = server.calls, found.criteria["quality"].disagreements
    assert disagreement.texts == {"messages": "user: Is it open?", "output": "Yes."}
    assert all(call.field(name) == text for name, text in disagreement.texts.items())


def test_recorded_scores_of_steps_that_the_when_leaves_out_do_not_count(workdir):
    steps = [{"response": "One.", "reference": "1"}, {"response": "Two."}]
    rows = [{"id": "a", "step": step, "quality": 3} for step in (1, 2)]
    rubric = rubric_of({**QUALITY, "each": "steps", "when": "reference"})
    found = calibrate(rubric, rows, labels=rows, data=[{"id": "a", "steps": steps}])
    assert found.criteria["quality"].n == 1
