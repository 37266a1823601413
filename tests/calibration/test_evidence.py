"""Copies, the judge's own scores, deleted disagreements and a shifted scale earn no acceptance."""

import json
from pathlib import Path

import pandas as pd
import pytest

from calibrant import CalibrantError, calibrate, gate, score
from tests.calibration.samples import (
    EVEN,
    QUALITY,
    codes,
    earned,
    items_of,
    judge_at,
    noisy,
    rubric_of,
    table,
)
from tests.loopback import scored, weighted

RECORD = Path("calibration/sample.json")
LONG_ENOUGH = {"name": "long_enough", "metric": "length", "with": {"min": 1}}


def flags(server, model="fair"):
    return "--judge", f"openai/{model}", "--api-base", server.url


def copies(**columns):
    """Eight items, twelve times over. Each column is a function of the row's number."""
    rows = []
    for n, item in enumerate(items_of([1, 2, 3, 4, 5, 1, 3, 5]) * 12):
        rows.append({**item, "id": f"c{n}"} | {name: value(n) for name, value in columns.items()})
    return rows


@pytest.mark.parametrize("name", ["items.jsonl", "items.csv", "items.xlsx"])
def test_copies_count_once(reader, cli, write, name):
    frame = pd.DataFrame(copies())
    writers = {"items.csv": frame.to_csv, "items.xlsx": frame.to_excel}
    if name in writers:
        writers[name](name, index=False)
    else:
        write(name, copies())
    done = cli("calibrate", write("team.yaml", rubric_of()), name, *flags(reader))
    assert done.exit_code == 3
    assert "88 labelled items are copies" in done.stderr
    assert json.loads(RECORD.read_text())["labels"]["copies"] == 88


def test_nor_do_groups_spacing_a_panel_or_an_alignment_tell_them_apart(reader):
    items = copies(group=lambda n: f"g{n}")
    for n, item in enumerate(items):
        item["output"] += " " * (n // 8)
    panel = [judge_at(reader), judge_at(reader, "strict")]
    found = calibrate(rubric_of(), data=items, judge=panel, align=True)
    assert (found.decision, found.labels.copies) == ("inconclusive", 88)


def test_nor_a_column_that_only_a_metric_could_read(reader):
    items = copies(logged=lambda n: f"12:{n}")
    labels = [{"id": item["id"], "verdict": "pass" if item["quality"] > 2 else "fail"} for item in items]
    found = calibrate(rubric_of(QUALITY, LONG_ENOUGH), data=items, labels=labels, judge=judge_at(reader))
    assert (found.decision, found.labels.copies) == ("inconclusive", 88)


def test_copied_steps_count_once(reader):
    items = [{"id": item["id"], "steps": [{"input": "Go.", "output": item["output"]}]} for item in copies()]
    found = calibrate(
        rubric_of({**QUALITY, "each": "steps"}), data=items, labels=copies(), judge=judge_at(reader)
    )
    assert (found.decision, found.labels.copies) == ("inconclusive", 88)


def test_one_output_to_different_inputs_is_no_copy(reader):
    items = table(EVEN * 6, input=lambda n: f"Question {n}?", output=lambda n: f"It earns {n % 5 + 1}.")
    found = calibrate(rubric_of(), data=items, judge=judge_at(reader))
    assert (found.decision, found.labels.copies) == ("accepted", 0)


def test_an_export_is_no_labels(reader, cli, write):
    given = write("team.yaml", rubric_of()), write("items.jsonl", items_of(EVEN * 6)), *flags(reader)
    for name in ("table.csv", "table.xlsx"):
        cli("score", *given, "--out", "results.jsonl", "--export", name)
    for name in ("table.csv", "table.xlsx", "results.jsonl"):
        for command in (
            ("calibrate", "team.yaml", "--scores", "results.jsonl"),
            ("calibrate", *given),
            ("estimate", "team.yaml", "--scores", "results.jsonl"),
            ("gate", "results.jsonl", "--min-pass-rate", 0.1),
        ):
            done = cli(*command, "--labels", name)
            assert done.exit_code == 2
            assert "judge's" in done.stderr
    assert not RECORD.exists()


@pytest.mark.parametrize("scores", ["weighted", "rounded", "panel", "aligned"])
def test_nor_is_its_column_of_scores_alone(reader, scores):
    def with_chances(call):
        number = int(call.field("output").split()[1])
        return weighted(earned(call), {earned(call) % 5 + 1: 0.1 + number / 997, earned(call): 0.7})

    items, judge = items_of(EVEN * 8), judge_at(reader)
    if scores == "panel":
        judge = [judge, judge_at(reader, "kind"), judge_at(reader, "strict")]
    elif scores == "aligned":
        people = table([min(5, level + (n % 3 + 1) / 4) for n, level in enumerate(EVEN * 8)])
        calibrate(rubric_of(), data=items, labels=people, judge=judge, align=True)
    else:
        reader.answer = with_chances
    run = score(rubric_of(), items, judge=judge)
    labels = run.to_frame()[["id", "quality"]].round(1 if scores == "rounded" else 9)
    with pytest.raises(CalibrantError, match="judge's own scores"):
        calibrate(rubric_of(), run, labels=labels)
    with pytest.raises(CalibrantError, match="judge's own scores"):
        gate(run, min_pass_rate=0.1, labels=labels)


def test_the_mean_of_several_raters_is_a_label(workdir):
    labels, scores = noisy(100, 0.5)
    found = calibrate(rubric_of(), table(scores), labels=table((2 * labels + noisy(100, 1)[1]) / 3))
    assert found.decision == "accepted"


@pytest.mark.parametrize("removed_from", ["items", "scores"])
def test_deleting_the_disagreements_does_not_help(reader, cli, write, removed_from):
    judged = EVEN * 28
    labelled = [level if n < 79 else (level + 1) % 5 + 1 for n, level in enumerate(judged)]
    command = "calibrate", write("team.yaml", rubric_of()), "--labels", write("labels.jsonl", table(labelled))
    kept = write("items.jsonl", items_of(judged)[:79])
    if removed_from == "items":
        command += (kept, *flags(reader))
    else:
        cli("score", "team.yaml", kept, *flags(reader), "--out", "results.jsonl")
        command += ("--scores", "results.jsonl")
    done = cli(*command)
    assert done.exit_code == 3
    assert "no score for 61 of the 140" in done.stdout
    assert json.loads(RECORD.read_text())["labels"]["absent"] == 61
    assert cli(*command, "--allow-extra-labels").exit_code == 0
    record = json.loads(RECORD.read_text())
    assert record["labels"]["absent"] == 61
    assert "Left out 61" in record["warnings"][0]


def test_a_judge_that_is_always_one_level_high_is_aligned_unless_that_is_forbidden(server, cli, write):
    server.answer = lambda call: scored(earned(call) + 1)
    seven = {**QUALITY, "levels": {level: f"{level} of its parts are right." for level in range(1, 8)}}
    given = write("team.yaml", rubric_of(seven)), write("items.jsonl", items_of([1, 2, 3, 4, 5, 6] * 40))
    given += flags(server)
    scoring = "score", *given, "--require-accepted", "--min-pass-rate"
    done = cli("calibrate", *given, "--raw", "--json")
    assert (done.exit_code, json.loads(done.stdout)["remedy"]) == (3, "align")
    assert cli(*scoring, 0.25).exit_code == 1
    assert cli("score", *given, "--min-pass-rate", 0.25).exit_code == 3
    assert cli("calibrate", *given).exit_code == 0
    assert [cli(*scoring, minimum).exit_code for minimum in (0.25, 0.1)] == [1, 0]


@pytest.mark.parametrize("with_items", [False, True])
def test_labels_that_a_sampled_run_did_not_draw_are_no_errors_of_the_judge(reader, with_items):
    items = items_of(EVEN * 20)
    run = score(rubric_of(), items, judge=judge_at(reader), sample=50)
    found = calibrate(rubric_of(), run, labels=items, data=items if with_items else None)
    assert (bool(found), found.labels.items, found.verdict.caught) == (True, 50, found.verdict.failures)
    assert "not_sampled" in codes(found)


def test_more_labelled_ids_than_the_sampled_file_had_still_count_against_the_judge(reader):
    items = items_of(EVEN * 20)
    run = score(rubric_of(), items[:80], judge=judge_at(reader), sample=50)
    assert "unscored" in codes(calibrate(rubric_of(), run, labels=items), "hold")


def test_a_group_column_that_no_file_has_is_refused():
    labels = table(EVEN * 20, topic=lambda n: n // 4)
    assert (
        calibrate(rubric_of(), table(EVEN * 20), labels=labels, map={"group": "topic"}).verdict.groups == 25
    )
    with pytest.raises(CalibrantError, match="topics"):
        calibrate(rubric_of(), table(EVEN * 20), labels=labels, map={"group": "topics"})
