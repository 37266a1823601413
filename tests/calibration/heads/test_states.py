"""Heads on the hidden states of a tiny model."""

import json
from pathlib import Path

import pytest
from scipy.stats import spearmanr

from calibrant import CalibrantError, Judge, Scorer, calibrate, compare, estimate, gate, probe, score
from calibrant._models.local import model
from tests.local_models import needs_extra
from tests.tiny_chat_models import save_tiny_model

pytestmark = [needs_extra, pytest.mark.usefixtures("workdir")]

LOUD = {"name": "loud", "question": "Loud?", "levels": {1: "No.", 2: "A bit.", 3: "Yes."}}
RUBRIC = {"name": "noise", "criteria": [LOUD], "pass": {"threshold": 0.5}}


def items(numbers):
    """The share of a reply that is `!` gives its label."""
    rows = []
    for n in numbers:
        marks = 20 * (n % 3) + n % 5
        rows.append({"id": f"r{n}", "output": f"{n} " + "!" * marks + "m" * (45 - marks), "loud": n % 3 + 1})
    return rows


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    folder = save_tiny_model(tmp_path_factory.mktemp("granite"))
    return Judge(f"local/{folder}", calls="per-item", params={"dtype": "float32"})


@pytest.fixture
def asks(monkeypatch):
    """All that reaches the model."""
    seen, predict = [], model.predict

    def watched(weights, batch):
        seen.extend(batch)
        return predict(weights, batch)

    monkeypatch.setattr(model, "predict", watched)
    return seen


def test_a_head_is_fitted_from_the_cache_and_then_stops_the_model_early(judge, asks):
    labelled, others = items(range(36)), items(range(50, 62))
    unfitted = score(RUBRIC, labelled, judge=judge, out="unfitted.jsonl")
    asks.clear()
    found = calibrate(RUBRIC, "unfitted.jsonl", labels=labelled, fit=True)
    assert (asks, found.criteria["loud"].fit.layer) == ([], "middle")
    assert found.criteria["loud"].figures["spearman"].value > 0.85
    assert len(Path("calibration/noise.json").read_text()) < 10_000

    run = score(RUBRIC, others, judge=judge)
    assert {(ask.answers, ask.depths) for ask in asks} == {((), (50,))}
    judgments = [result.criteria["loud"] for result in run]
    assert {(own.method, own.raw_score) for own in judgments} == {("head", None)}
    assert spearmanr([own.score for own in judgments], [row["loud"] for row in others]).statistic > 0.85
    assert gate(run, min_pass_rate=0.1).decision == "pass"
    with Scorer(RUBRIC, judge=judge) as scorer:
        assert [scorer(item) for item in others] == list(run)
    assert probe(RUBRIC, others[:2], judge=judge).fitted

    # Results hold no states, so neither a gate nor a comparison can put the head on afterwards.
    held = gate(unfitted, min_mean={"loud": 1.1})
    assert (held.decision, held.to_dict()["next"].split()[1]) == ("inconclusive", "score")
    fitted = score(RUBRIC, labelled, judge=judge, out="fitted.jsonl")
    with pytest.raises(CalibrantError, match="fitted differently"):
        compare(unfitted, fitted)

    # A fitted run is calibrated from the judge's own answers, and never from what the head remembers.
    asks.clear()
    assert calibrate(RUBRIC, "fitted.jsonl", labels=labelled, fit=True).alignment == found.alignment
    again = calibrate(RUBRIC, "fitted.jsonl", labels=labelled, raw=True).criteria["loud"]
    assert again.figures["spearman"] == found.criteria["loud"].unfitted["spearman"]
    assert asks == []
    assert gate(fitted, min_mean={"loud": 1.1}).decision == "inconclusive"


def test_labelled_items_are_scored_as_when_they_were_left_out(judge):
    labelled = items(range(30))
    labelled[2]["loud"] = 1
    head = calibrate(RUBRIC, data=labelled, judge=judge, fit=True).alignment.heads["loud"]
    run = score(RUBRIC, labelled, judge=judge)
    values = [result.criteria["loud"].value for result in run]
    assert sorted(values) == pytest.approx(sorted(map(head.curve.value, head.held_out.values())))
    assert estimate(RUBRIC, run, labels=labelled).tnr.value < 1
    assert labelled[0]["output"] not in json.dumps(head.to_dict())


def test_steps_get_heads_and_an_optional_criterion_keeps_its_raw_score(judge):
    rubric = {"name": "noise", "criteria": [LOUD | {"each": "steps", "optional": True, "uses": ["output"]}]}
    rows = items(range(30))
    data = [{"id": row["id"], "steps": [{"output": row["output"]}]} for row in rows]
    # Reversed, since this model's own answers are in the labels' order and would only be aligned.
    labels = [{"id": row["id"], "step": 1, "loud": 4 - row["loud"]} for row in rows]
    assert calibrate(rubric, data=data, labels=labels, judge=judge, fit=True).alignment.heads["loud"].layer
    (result,) = score(rubric, data[:1], judge=judge)
    (step,) = result.criteria["loud"].steps
    assert (step.method, step.level) == ("head", 3)
    assert step.raw_score not in (None, step.score)


def test_a_head_reads_the_state_of_a_criterion_that_sees_another_field(judge):
    """The output says nothing, and only the other criterion is shown the input."""
    blind, seeing = LOUD | {"uses": ["output"]}, LOUD | {"name": "asked", "uses": ["input"]}
    rubric = {"name": "noise", "criteria": [blind, seeing]}
    rows = [
        row | {"input": row["output"], "output": f"{7 * n % 40:02}"} for n, row in enumerate(items(range(39)))
    ]
    assert calibrate(rubric, data=rows[:33], judge=judge, fit=True).alignment.heads["loud"].features == (
        "asked",
    )
    quiet, _, loud, *_ = score(rubric, rows[33:], judge=judge)
    assert quiet.criteria["loud"].score < loud.criteria["loud"].score
    assert list(probe(rubric, rows[33:35], judge=judge).probes["padding"].criteria) == ["loud", "asked"]
