"""`score --scores`: another tool's scores as a run."""

import json
import shlex
from pathlib import Path

import pytest

from calibrant import CalibrantError, Run, calibrate, gate, score
from tests.judging import QUALITY, rubric_of

FAITHFUL = {"name": "faithful", "claims": "context"}
RUBRIC = rubric_of(FAITHFUL)
SHARES = [0.1, 0.4, 0.8, 0.9, 1.0] * 16
ITEMS = [{"id": f"i{n}", "context": f"Fact {n}.", "output": f"Reply {n}."} for n in range(len(SHARES))]
TABLE = [{"id": f"i{n}", "faithful": share} for n, share in enumerate(SHARES)]


def recorded(rubric=RUBRIC, items=ITEMS, table=TABLE, **options):
    return score(rubric, items, **{"scores": table, "judge_name": "ragas", **options})


def test_its_judge_earns_a_record_gates_a_release_and_goes_stale(workdir):
    run = recorded(out="run.jsonl")
    assert [result.criteria["faithful"].score for result in run] == SHARES
    assert gate(run, min_pass_rate=0.3).decision == "inconclusive"
    labels = [{**row, "faithful": round(row["faithful"] - 0.01 * (n % 3), 2)} for n, row in enumerate(TABLE)]
    assert calibrate(RUBRIC, "run.jsonl", labels=labels).decision == "accepted"
    assert gate("run.jsonl", min_pass_rate=0.3) and recorded(require_accepted=True).acceptance == "accepted"
    edited = rubric_of({**FAITHFUL, "question": "Is it true?"})
    for other in (recorded(judge_name="other"), recorded(judge_version="2"), recorded(edited)):
        assert other.acceptance == "stale" and not gate(other, min_pass_rate=0.3)


def test_a_missing_or_unreadable_score_is_that_rows_error(cli, write):
    Path("t.csv").write_text("id,ragas\ni0,1.0\ni1,\ni2,NaN\ni3,oops\ni4,7\ni5,n/a\nextra,1\n")
    files = write("r.yaml", RUBRIC), write("items.jsonl", ITEMS[:7])
    flags = ("--scores", "t.csv", "--judge-name", "ragas", "--map", "faithful=ragas", "--out", "run.jsonl")
    done = cli("score", *files, *flags, "--json")
    assert [result.verdict for result in Run.load("run.jsonl")] == ["pass"] + ["undetermined"] * 6
    assert done.exit_code == 3 and set(flags) <= set(shlex.split(json.loads(done.stdout)["next"]))


def test_a_score_for_another_output_with_the_same_id_is_an_error(workdir):
    table = [{"id": "i0", "output": "An earlier reply.", "faithful": 1}, ITEMS[1] | {"faithful": 1}]
    assert [result.verdict for result in recorded(items=ITEMS[:2], table=table)] == ["undetermined", "pass"]


def test_that_holds_where_a_spreadsheet_has_respelt_the_ids(workdir):
    items = [ITEMS[1] | {"id": 1}, ITEMS[2] | {"id": 2}]
    table = [
        {"id": "1.0", "output": "An earlier reply.", "faithful": 1},
        {"id": "2.0", "output": ITEMS[2]["output"], "faithful": 1},
    ]
    assert [result.verdict for result in recorded(items=items, table=table)] == ["undetermined", "pass"]


def test_the_table_is_never_offered_as_the_labels_or_their_columns(workdir):
    table = [{"id": row["id"], "ragas": row["faithful"]} for row in TABLE]
    step = str(recorded(table=table, map={"faithful": "ragas"}, out="run.jsonl").answer.next)
    assert step == "calibrant label RUBRIC --scores run.jsonl --labels labels.csv"


def test_metrics_conditions_steps_and_classes_hold_as_for_any_judge(workdir):
    rubric = rubric_of(
        {**QUALITY, "each": "steps"},
        {**FAITHFUL, "when": "context"},
        {"name": "short", "metric": "length", "with": {"max": 50}},
    )
    steps = [{"output": "One."}, {"output": "Two."}]
    items = [{"id": id, "output": "Yes.", "steps": steps} for id in "ab"] + [ITEMS[0] | {"steps": steps[:1]}]
    cells = [
        ("a", "quality", 1, 5),
        ("a", "quality", 2, 4),
        ("a", "faithful", None, 0),
        ("b", "quality", 1, 5),
    ]
    table = [dict(zip(("id", "criterion", "step", "score"), cell, strict=True)) for cell in cells]
    a, b, _ = recorded(rubric, items, table)
    assert [one.score for one in a.criteria.values()] == [4.5, None, 1]
    assert b.criteria["quality"].error == "step 2: no score was recorded"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"judge_name": None}, "`judge_name`"),
        ({"scores": None, "judge_name": None, "judge_version": "2"}, "`judge_version` needs"),
        ({"judge": "openai/judge"}, "`judge`"),
        ({"table": [{"id": "other", "faithful": 1}]}, "No id"),
        ({"table": [{"id": "i0", "faithful": 1, "rater": name} for name in "ab"]}, "of one"),
        ({"rubric": rubric_of(FAITHFUL, QUALITY)}, "no score for quality"),
    ],
)
def test_a_slip_is_refused(workdir, options, words):
    with pytest.raises(CalibrantError, match=words):
        recorded(**options)
