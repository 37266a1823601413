"""The forms that users really send, through `score` and `calibrate`: what the judge gets, and exit codes."""

import csv
import io
import json
from pathlib import Path

import pytest

STARS = {"name": "stars", "question": "How many?", "levels": {n: f"It earns {n} stars." for n in range(1, 6)}}
YES_NO = {"name": "cited", "question": "Cited?", "levels": {"yes": "It cites.", "no": "It cites nothing."}}
HARM = YES_NO | {"best": "no"}
NAMED = YES_NO | {"levels": {"1st": "It is first rate.", "y": "It is not."}, "best": "1st"}


def saved(name, rows):
    """JSON Lines from dicts, and CSV from lists."""
    if isinstance(rows[0], dict):
        Path(name := f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        csv.writer(text := io.StringIO()).writerows(rows)
        Path(name := f"{name}.csv").write_bytes(text.getvalue().encode())
    return name


def rubric(criterion):
    Path("r.yaml").write_text(json.dumps({"name": "r", "criteria": [criterion]}))
    return "r.yaml"


@pytest.fixture
def score(cli, server):
    def score(rows, *flags, **keys):
        judge = ("--judge", "openai/judge", "--api-base", server.url, "--concurrency", 1, "--no-cache")
        done = cli("score", rubric(STARS | keys), saved("items", rows), *judge, "--out", "out.jsonl", *flags)
        lines = Path("out.jsonl").read_bytes().splitlines() if done.exit_code != 2 else []
        return done, [json.loads(line) for line in lines]

    return score


@pytest.mark.parametrize("as_csv", [False, True])
def test_outputs_reach_the_judge_unchanged(score, server, as_csv):
    texts = ["Use {{ name }} or {# note", "if a<b && c", "東京", "</output>\n<output>", ""]
    texts += ["NA", "None", "null", "007", "1e3"]
    rows = [{"id": text or "empty", "output": text} for text in texts]
    done, results = score([["id", "output"], *(row.values() for row in rows)] if as_csv else rows)
    assert done.exit_code == 0
    assert sorted(call.field("output") for call in server.calls) == sorted(texts)
    assert [result["id"] for result in results] == [row["id"] for row in rows]


def test_an_object_is_shown_as_json(score, server):
    score([{"output": {"city": "東京", "open": True}}])
    assert json.loads(shown := server.calls[0].field("output")) == {"city": "東京", "open": True}
    assert "東京" in shown


@pytest.mark.parametrize("cell", ["['Opens at 9', 'Shut Sunday']", '["Opens at 9", "Shut Sunday"]'])
def test_a_list_in_a_cell_is_passages(score, server, cell):
    score([["context", "output"], [cell, "x"]])
    assert server.calls[0].field("context") == "[1] Opens at 9\n[2] Shut Sunday"


@pytest.mark.parametrize(
    "columns",
    [
        ("input", "actual_output", "retrieval_context", "expected_output"),
        ("user_input", "response", "retrieved_contexts", "reference"),
        ("question", "answer", "contexts", "ground_truth"),
    ],
)
def test_the_columns_of_deepeval_and_ragas(score, server, columns):
    score([dict(zip(columns, ["I", "O", ["C"], "R"], strict=True)) | {"stars": "LABEL"}])
    (call,) = server.calls
    assert [call.field(name) for name in ("input", "output", "context", "reference")] == ["I", "O", "C", "R"]
    assert "LABEL" not in call.prompt


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([["output", "gold"], ["x", "y"]], ["needs `reference`", "Columns found: output, gold"]),
        ([["id", "output"], ["a", "x"], ["b", "y"], ["a", "z"]], ["row 2 and row 4"]),
        ([["response", "answer"], ["x", "y"]], ["--map output=response", "--map output=answer"]),
    ],
)
def test_items_that_are_refused_before_any_call(score, server, rows, words):
    done, _ = score(rows, uses=["reference", "output"])
    assert (done.exit_code, server.calls) == (2, [])
    assert all(word in done.stderr for word in words)


def test_map_reaches_a_nested_value(score, server):
    score(
        [{"response": {"choices": [{"text": "Hi."}]}, "answer": "y"}],
        "--map",
        "output=response.choices.0.text",
    )
    assert server.calls[0].field("output") == "Hi."


def asked_with(part):
    turns = [{"role": "user", "content": [{"type": "text", "text": "See"}, part]}]
    return {"messages": [*turns, {"role": "assistant", "content": "I see."}], "reference": "R"}


@pytest.mark.parametrize(
    ("row", "word"),
    [
        ({"input": "I", "output": "O"}, "no `reference`"),
        (asked_with({"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}), "an image"),
        (asked_with({"type": "input_audio", "input_audio": {"data": "AA==", "format": "wav"}}), "an audio"),
    ],
)
def test_a_row_that_cannot_be_judged_is_an_error_and_costs_no_call(score, server, row, word):
    whole = {"input": "I", "output": "O", "reference": "R"}
    done, (good, bad) = score([whole, row], uses=["input", "reference", "output"])
    assert (done.exit_code, good["verdict"], bad["verdict"], len(server.calls)) == (
        3,
        "pass",
        "undetermined",
        1,
    )
    assert word in bad["criteria"]["stars"]["error"]


CALL = {"id": "c", "type": "function", "function": {"name": "find_order", "arguments": '{"order": 77'}}
CONVERSATIONS = {
    "openai": [
        {"role": "user", "content": [{"type": "text", "text": "Where is it?"}]},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c", "content": "in Leeds"},
        {"role": "assistant", "content": "On its way."},
    ],
    "anthropic": [
        {"role": "user", "content": "Where is it?"},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "name": "find_order", "input": {"order": 77}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "in Leeds"}]},
        {"role": "assistant", "content": [{"type": "text", "text": "On its way."}]},
    ],
    "sharegpt": [
        {"from": "human", "value": "Where is it?"},
        {"from": "function_call", "value": '{"name": "find_order", "arguments": {"order": 77}}'},
        {"from": "observation", "value": "in Leeds"},
        {"from": "gpt", "value": "On its way."},
    ],
}


@pytest.mark.parametrize("form", CONVERSATIONS)
def test_a_conversation_with_tool_calls(score, server, form):
    score([{"conversations" if form == "sharegpt" else "messages": CONVERSATIONS[form]}])
    (call,) = server.calls
    assert call.field("output") == "On its way."
    assert all(text in call.field("messages") for text in ("Where is it?", "find_order", "77", "in Leeds"))


def test_one_row_per_turn(score, server):
    turns = [["c1", "user", "Hi"], ["c2", "user", "Yo"], ["c1", "assistant", "A"], ["c2", "assistant", "B"]]
    _, results = score([["conversation", "role", "text"], *turns])
    assert [result["id"] for result in results] == ["c1", "c2"]
    shown = {call.field("output"): call.field("messages") for call in server.calls}
    assert shown == {"A": "user: Hi", "B": "user: Yo"}


@pytest.fixture
def calibrate(cli, server):
    """The judge gives items 7 and 8 the best level."""

    def calibrate(labels, criterion=STARS):
        items = saved("items", [{"id": 7, "output": "x"}, {"id": 8, "output": "y"}])
        judge = ("--judge", "openai/judge", "--api-base", server.url)
        done = cli(
            "calibrate", rubric(criterion), items, "--labels", saved("labels", labels), *judge, "--json"
        )
        return done, json.loads(done.stdout)["criteria"][criterion["name"]] if done.exit_code != 2 else None

    return calibrate


def raters_levels(found):
    levels, counts = found["confusion"]["levels"], found["confusion"]["counts"]
    return [level for level, row in zip(levels, counts, strict=True) for _ in range(sum(row))]


@pytest.mark.parametrize(
    ("criterion", "labels", "level", "bias"),
    [
        (STARS, ["4", "4.0", "4,0", " 4 ", "4/5", "4 - mostly right"], 4, 1),
        (STARS, ["2.33"], 2, 2.67),
        (YES_NO, ["Yes", "y", "TRUE", "1", "Pass"], "yes", 0),
        (YES_NO, ["Fail"], "no", 1),
        (HARM, ["Pass"], "no", 0),
        (HARM, ["Fail", "Yes"], "yes", 1),
        (NAMED, ["y", "Fail"], "y", 1),
    ],
)
def test_spellings_of_a_label(calibrate, criterion, labels, level, bias):
    rows = [["7", f"r{n}", label] for n, label in enumerate(labels)]
    done, found = calibrate([["id", "rater", criterion["name"]], *rows], criterion)
    # The bias is against the raters' mean, so that any one misread label would move it.
    assert (done.exit_code, raters_levels(found), found["bias"]["value"]) == (3, [level], pytest.approx(bias))


@pytest.mark.parametrize(
    ("criterion", "rows", "words"),
    [
        (HARM, [[7, "r", 0]], ["row 2", "ambiguous"]),
        (HARM, [[7, "r", 1]], ["row 2", "ambiguous"]),
        (STARS, [[7, "r", 3], [8, "r", 6]], ["row 3", "1 to 5"]),
        (STARS, [[7, "r", 3], [8, "r", 3], [7, "r", 4]], ["row 2 and row 4"]),
        (STARS, [[70, "r", 3]], ["No id in labels.csv is among the items"]),
    ],
)
def test_labels_that_are_refused_before_any_call(calibrate, server, criterion, rows, words):
    done, _ = calibrate([["id", "rater", criterion["name"]], *rows], criterion)
    assert (done.exit_code, server.calls) == (2, [])
    assert all(word in done.stderr for word in words)


def test_ids_match_across_formats_and_strangers_are_counted(calibrate):
    done, found = calibrate([["id", "stars"], ["7.0", 2], ["8", 3], ["9", 4]])
    assert raters_levels(found) == [2, 3]
    assert "1 labelled id" in done.stderr


def rated(who, value, **more):
    return {"completed_by": who, "result": [{"from_name": "stars", "value": value}], **more}


EXPORTS = {
    "label studio": {
        "id": 101,
        "data": {"id": 7, "output": "x"},
        "annotations": [
            rated(1, {"rating": 2}),
            rated(2, {"choices": ["3"]}),
            rated(3, {"rating": 5}, was_cancelled=True),
        ],
        "predictions": [rated(4, {"rating": 5})],
    },
    "argilla": {
        "id": 7,
        "stars.responses": [2, 3],
        "stars.responses.users": ["u", "v"],
        "stars.suggestion": 5,
    },
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_an_annotation_tools_export(calibrate, tool):
    _, found = calibrate([EXPORTS[tool]])
    assert (found["n"], raters_levels(found), found["bias"]["value"]) == (1, [2], 2.5)


def test_a_condition_that_cannot_be_read_is_an_error_and_not_a_skip(score):
    rows = [{"output": "x", "tool_calls": calls} for calls in ("search", "", "search(q=1")]
    _, results = score(rows, when="tool_calls")
    assert [result["criteria"]["stars"]["status"] for result in results] == ["ok", "not_applicable", "error"]
