"""Judges side by side."""

import json
from pathlib import Path

import pytest
from scipy.stats import spearmanr

from calibrant import CalibrantError, calibrate, score
from tests.calibration.samples import EVEN, calibrated, items_of, judge_at, noisy, rubric_of, table

ITEMS = items_of(EVEN * 8)


def priced(server, model, dollars, **settings):
    return judge_at(server, model, price={"input": dollars, "output": dollars}, **settings)


def test_the_cheapest_accepted_judge_is_recommended_from_the_cache_too(reader):
    judges = [priced(reader, "dear", 10), priced(reader, "contrary", 0.1), priced(reader, "fair", 1)]
    first, again = (calibrate(rubric_of(), data=ITEMS, judge=judges, each_judge=True) for _ in range(2))
    assert [one.decision for one in first.candidates] == ["accepted", "rejected", "accepted"]
    assert [one.cost_per_1000 for one in again.candidates] == pytest.approx([1.2, 0.012, 0.12])
    assert first.recommended == again.recommended == "openai/fair"
    assert (len(reader.calls), Path("calibration").exists()) == (120, False)


def test_the_budget_is_for_all_the_judges_together(reader):
    judges = [priced(reader, name, 100, max_cost=0.9) for name in ("one", "two", "three")]
    found = calibrate(rubric_of(), data=ITEMS, judge=judges, each_judge=True)
    assert len(reader.calls) * found.candidates[0].cost_per_1000 / 1000 <= 0.9
    assert found.candidates[-1].decision == "inconclusive"


def test_a_judge_that_is_barely_accepted_alone_is_not_among_several():
    labels, scores = noisy(100, 1.0)
    low = calibrated(labels, scores).criteria["quality"].figures["spearman"].bounds.low
    rubric = rubric_of(accept={"spearman": low})
    assert calibrated(labels, scores, rubric).decision == "accepted"
    others = [table(scores), table(noisy(100, 3.0)[1])]
    found = calibrate(rubric, others, labels=table(labels), each_judge=True)
    assert (found.recommended, found.decision, found.strongest) == (
        None,
        "inconclusive",
        found.candidates[0].judge,
    )
    behind = found.candidates[1].differences["quality"]
    expected = spearmanr(noisy(100, 3.0)[1], labels).statistic - spearmanr(scores, labels).statistic
    assert behind.value == pytest.approx(expected) and behind.high < 0


def test_the_command_compares_results_files_and_names_the_next_step(cli, write, reader):
    for model in ("fair", "contrary"):
        score(rubric_of(), ITEMS, judge=priced(reader, model, 1), out=f"{model}.jsonl")
    command = ("calibrate", write("r.yaml", rubric_of()), "--labels", write("labels.jsonl", table(EVEN * 8)))
    scores = ("--scores", "contrary.jsonl", "--scores", "fair.jsonl")
    done = cli(*command, *scores, "--each-judge")
    assert (done.exit_code, "Use openai/fair, the cheapest" in done.stdout) == (0, True)
    assert done.stdout.endswith(
        "Next: calibrant calibrate r.yaml --labels labels.jsonl --scores fair.jsonl\n"
    )
    document = json.loads(cli(*command, *scores, "--each-judge", "--json").stdout)
    assert document["recommended"] == "openai/fair"
    assert {"judge", "decision", "criteria", "cost_per_1000"} <= document["candidates"][0].keys()


def test_one_judge_is_no_comparison():
    with pytest.raises(CalibrantError, match="`each_judge` compares 2"):
        calibrate(rubric_of(), table(EVEN), labels=table(EVEN), each_judge=True)
