"""Metrics as a user meets them: in a rubric, through the commands."""

import json
import sqlite3
from contextlib import closing
from statistics import fmean

import pandas as pd
import pytest

from calibrant import score
from calibrant._stats.agreement import within_group
from calibrant._stats.design import Design, number_units
from calibrant._stats.resampling import tidy

RUBRIC = """
name: checks
criteria:
  - {name: intent, metric: classification, with: {field: intent, against: true_intent, classes: [yes, no]}}
  - {name: ticket, metric: regex, with: {pattern: 'T-\\d{5}'}, floor: 1}
  - {name: wording, metric: bleu, weight: 0}
  - {name: found, metric: ndcg, with: {k: 2}}
  - {name: query, metric: sql_match, with: {field: sql, against: true_sql, database: shop.db}}
  - {name: tools, metric: tool_calls, with: {required: [find], forbidden: [delete]}}
"""
ITEMS = """\
id,output,reference,intent,true_intent,retrieved_ids,relevant_ids,sql,true_sql,tool_calls
a,We opened T-12345 today.,We opened T-12345 today.,Yes,yes,"['d1', 'd2']",d1,SELECT 1 + 1,SELECT 2,find
b,We will see about it.,We will see to it.,yes,no,d3; d4,[],SELEC,SELECT 2,"find, delete"
"""


def results(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_a_rubric_of_metrics_scores_a_csv_with_no_judge(cli, workdir):
    (workdir / "rubrics").mkdir()
    (workdir / "rubrics" / "checks.yaml").write_text(RUBRIC)
    with closing(sqlite3.connect(workdir / "rubrics" / "shop.db")) as database:
        database.execute("CREATE TABLE sale(total)")
    (workdir / "items.csv").write_text(ITEMS)

    run = cli("score", "rubrics/checks.yaml", "items.csv", "--out", "out.jsonl", "--json")

    assert run.exit_code == 0, run.stderr
    good, bad = results(workdir / "out.jsonl")
    assert (good["verdict"], good["overall"], bad["verdict"], bad["overall"]) == ("pass", 1, "fail", 0)
    assert bad["criteria"]["found"]["status"] == "not_applicable"
    assert "corpus_bleu" in run.stdout
    assert "macro_f1" in run.stdout


def test_a_users_function_runs_only_with_leave(cli, workdir):
    (workdir / "checks.py").write_text(
        "open('imported', 'w').close()\ndef short(output): return len(output) < 22"
    )
    (workdir / "own.yaml").write_text("name: own\ncriteria:\n  - {name: short, python: 'checks:short'}")
    (workdir / "items.csv").write_text(ITEMS)

    assert cli("score", "own.yaml", "items.csv").exit_code == 2
    assert not (workdir / "imported").exists()
    assert cli("score", "own.yaml", "items.csv", "--allow-code", "--out", "out.jsonl").exit_code == 0
    assert [result["overall"] for result in results(workdir / "out.jsonl")] == [0, 1]


# From rouge-score and scipy, with scores rounded to ten places so that equal ones tie. Unrounded, they give
# 0.1611, 0.1406 and 0.1406. The tolerance is for 17 summaries with accented names, which rouge-score splits.
@pytest.mark.parametrize(
    ("metric", "spearman"), [("rouge_1", 0.16118), ("rouge_2", 0.14014), ("rouge_l", 0.14037)]
)
def test_summeval_rouge_correlations(workdir, shared_data, metric, spearman):
    rubric = {
        "name": "rouge",
        "criteria": [{"name": "overlap", "metric": metric, "with": {"references": "first"}}],
    }
    run = list(score(rubric, shared_data / "summeval" / "items.jsonl"))
    labels = pd.read_csv(shared_data / "summeval" / "labels.csv").drop(columns="rater").groupby("id").mean()
    labels = labels.loc[[result.id for result in run]]
    overlap = tidy([result.criteria["overlap"].value for result in run])
    design = Design.random(number_units(result.group for result in run))
    figures = [within_group(overlap, tidy(labels[aspect]), design).spearman for aspect in labels]
    assert (len(run), len(figures)) == (1600, 4)
    assert fmean(figure.value for figure in figures) == pytest.approx(spearman, abs=2e-4)


def test_copies_of_an_item_do_not_narrow_a_figure_of_the_whole_run():
    rubric = {"name": "r", "criteria": [{"name": "class", "metric": "classification"}]}
    items = [{"input": str(number), "output": "a", "reference": "ab"[number % 2]} for number in range(4)]
    once, repeated = (score(rubric, rows).to_dict()["criteria"]["class"] for rows in (items, items * 25))
    assert repeated["corpus"]["accuracy"]["low"] == pytest.approx(once["corpus"]["accuracy"]["low"], abs=0.05)
