"""`calibrant label` from its arguments to the command that it prints last."""

import json
import shlex
from pathlib import Path

import pytest

from calibrant import score
from calibrant._data.labels.reading import read_labels
from tests.calibration.samples import EVEN, QUALITY, items_of, judge_at, rubric_of
from tests.labelling.conftest import CRITERIA, ROWS

ACCURACY, RUDE = CRITERIA


@pytest.fixture
def label(cli, monkeypatch):
    """Runs the command with a rater in place of the server, who answers `answer(output)` until the end."""

    def run(*arguments, answer=lambda output: output[-2], **also):
        def serve(app, port, announce):
            announce("ADDRESS")
            client = app.test_client()
            for index in range(len(client.get("/api/items").json["items"])):
                view = client.get(f"/api/items/{index}").json
                parts = view["blocks"][-1]["parts"]
                for question in view["questions"]:
                    given = answer(parts[0]["text"]) if parts else "n/a"
                    body = {"ticket": question["ticket"], "answer": given, **also}
                    assert client.post("/api/answers", json=body).status_code == 200

        monkeypatch.setattr("calibrant._labelling.app.serve", serve)
        return cli("label", *arguments, "--rater", "ana")

    return run


def labelled_ids():
    return {line.split(",")[0] for line in Path("labels.csv").read_text().splitlines()[1:]}


def next_words(result):
    return shlex.split(result.stdout.splitlines()[-1].removeprefix("Next: calibrant "))


def test_with_no_rubric_the_labels_are_verdicts_with_notes(label, cli, write):
    write("items.jsonl", ROWS)
    result = label("items.jsonl", answer=lambda output: "fail" if "0" in output else "pass", note="=why")
    assert next_words(result) == shlex.split("draft --labels notes.csv --data items.jsonl --judge MODEL")
    verdicts = {one.id: (one.passed, one.note) for one in read_labels("notes.csv", {}).verdicts}
    assert verdicts == {row["id"]: (row["id"] != "a0", "=why") for row in ROWS}

    write("rubric.yaml", rubric_of(ACCURACY))
    write("scores.jsonl", [{"id": row["id"], "accuracy": 3} for row in ROWS])
    command = ("calibrate", "rubric.yaml", "items.jsonl", "--labels", "notes.csv", "--scores", "scores.jsonl")
    assert json.loads(cli(*command, "--json").stdout)["verdict"]["n"] == 5
    write("items.jsonl", [{**ROWS[0], "output": "Edited"}, *ROWS[1:]])
    assert "--stale" in cli(*command).stderr
    assert "1 of 1 item" in label("items.jsonl", "--stale", answer=lambda output: "pass").stdout


def test_with_no_rubric_all_of_an_item_is_shown_but_its_metadata(desk):
    row = {"id": "a", "input": "Q", "context": "C", "steps": ["Look", "Say"], "model": "SECRET"}
    view = desk(criteria=None, rows=[row]).view("a")
    assert {"input", "context", "steps"} <= {block["field"] for block in view["blocks"]}
    assert "SECRET" not in str(view)


def test_a_sheet_of_verdicts_keeps_its_shape(desk):
    Path("labels.csv").write_text("id,verdict,note\na0,TRUE,\na1,no,curt\n")
    page = desk("human", criteria=None)
    page.label("a2", "fail")
    verdicts = {one.id: (one.passed, one.note) for one in read_labels("labels.csv", {}).verdicts}
    assert verdicts == {"a0": (True, None), "a1": (False, "curt"), "a2": (False, None)}
    assert "criterion" not in Path("labels.csv").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Name the items"),
        ("rubric.yaml", "Name the items"),
        ("support-reply", "Name the items"),
        ("rubric.yaml items.jsonl", "--labels labels.csv"),
        ("items.jsonl --labels labels.csv", "give their rubric"),
        ("items.jsonl --criterion rude", "need the rubric"),
        ("rubric.yaml --scores scores.jsonl", "not labelled in rounds"),
        ("rubric.yaml --scores scores.jsonl --labels new.csv", "Give the items that were scored"),
    ],
)
def test_a_slip_in_the_arguments_is_named(label, desk, write, line, message):
    write("rubric.yaml", rubric_of(ACCURACY))
    write("items.jsonl", ROWS)
    write("scores.jsonl", [{"id": "a0", "accuracy": 3}])
    desk().label("a0", "3")
    result = label(*line.split())
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert not list(Path().glob("*.plan.json"))


def test_a_changed_scale_sends_its_labels_back(label, cli, write):
    write("rubric.yaml", rubric_of(ACCURACY))
    write("items.jsonl", ROWS)
    write("scores.jsonl", [{"id": row["id"], "accuracy": 1} for row in ROWS])
    given = ("rubric.yaml", "items.jsonl", "--labels", "labels.csv")
    label(*given, answer=lambda output: "3")
    write("rubric.yaml", rubric_of({**ACCURACY, "levels": {1: "Wrong.", 2: "Right."}}, RUDE))

    refused = cli("calibrate", *given, "--scores", "scores.jsonl")
    assert (refused.exit_code, "calibrant label --stale --rater ana" in refused.stderr) == (2, True)
    assert "5 of 5" in label(*given, "--criterion", "rude", answer=lambda output: "no").stdout
    again = label(*given, "--stale", "--criterion", "accuracy", answer=lambda output: "2")
    assert again.stdout.startswith("ana has labelled 0 of 5")
    assert cli("calibrate", *given, "--scores", "scores.jsonl").exit_code != 2


def test_a_sample_leaves_out_the_items_that_shaped_the_rubric(label, write):
    write("items.jsonl", [*ROWS, {**ROWS[0], "id": "copy"}])
    given = ("rubric.yaml", "items.jsonl", "--labels", "labels.csv")
    write("rubric.yaml", rubric_of(ACCURACY, tuned_on=["a0", "a1", "a2"]))
    label(*given, "--n", 2, answer=lambda output: "3")
    assert labelled_ids() == {"a3", "a4"}
    write("rubric.yaml", rubric_of(ACCURACY, tuned_on=[row["id"] for row in ROWS]))
    assert "Label other items" in label(*given).stderr


APP = """
def answer(item):
    if item["id"] == "q0":
        raise RuntimeError("down")
    return f"Reply {item['id']} earns {item['input'][-1]}."
"""


def test_the_outputs_of_a_target_are_labelled_from_the_results(label, cli, reader, write):
    write("rubric.yaml", rubric_of(QUALITY))
    questions = [{"id": f"q{n}", "input": f"Earn {n % 5 + 1}"} for n in range(10)]
    Path("label_app.py").write_text(APP)
    flags = f"--judge openai/fair --api-base {reader.url} --target label_app:answer --out run.jsonl"
    scored = cli("score", "rubric.yaml", write("questions.jsonl", questions[1:]), *flags.split())
    assert next_words(scored) == shlex.split("label rubric.yaml --scores run.jsonl --labels labels.csv")
    cli("score", "rubric.yaml", write("questions.jsonl", questions), *flags.split())  # q0 gets no output
    assert "--scores" in label("rubric.yaml", "questions.jsonl", "--labels", "labels.csv").stderr

    labelled = label("rubric.yaml", "--scores", "run.jsonl")
    assert "10 of 10 items in labels.csv" in labelled.stdout
    found = json.loads(cli(*next_words(labelled), "--json").stdout)
    assert found["criteria"]["quality"]["exact"]["value"] == 1
    assert "10 of 10" in label("rubric.yaml", "questions.jsonl", "--scores", "run.jsonl").stdout
    assert "is stale" in label("rubric.yaml", "--scores", "run.jsonl", "--stale").stdout


@pytest.mark.parametrize("data", [[], ["items.jsonl"]])
def test_rounds_are_drawn_from_a_run_on_a_sample(label, cli, reader, write, data):
    write("rubric.yaml", rubric_of(QUALITY))
    write("items.jsonl", items_of(EVEN * 8))
    run = score("rubric.yaml", "items.jsonl", judge=judge_at(reader), sample=12, out="run.jsonl")
    labelled = label("rubric.yaml", *data, "--scores", "run.jsonl", "--n", 8)
    assert labelled_ids() < {result.id for result in run}
    found = json.loads(cli(*next_words(labelled), "--json").stdout)
    assert (found["criteria"]["quality"]["n"], found["sampling"]["round"]) == (8, 1)
