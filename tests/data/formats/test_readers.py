import json
import sys
import zipfile

import pandas as pd
import pytest

from calibrant import Run
from calibrant._data.formats import spans
from calibrant._data.item import ToolCall
from calibrant._data.items import read_items
from calibrant._data.tables import json_rows, table
from calibrant._errors import CalibrantError
from tests.data import exports
from tests.data.exports import EXPORTS, QUESTION, REPLY, TRACES

HOURS = (ToolCall("hours", {"shop": 1}),)


def outputs(items):
    return [item.get("output") for item in items]


@pytest.mark.parametrize("name", EXPORTS)
def test_a_format_is_known_by_its_shape_or_by_name(write, read, name):
    rows = EXPORTS[name]
    assert read_items(write(rows)).format == read_items(rows).format == name
    assert outputs(read(rows)) == [REPLY]
    assert read(rows, format=name) == read(rows) == read(write(json.dumps(rows), "list.json"))


@pytest.mark.parametrize("name", TRACES)
def test_a_trace_is_one_item(read, name):
    (item,) = read(TRACES[name])
    assert (item.id, item.group, item.get("time")) == ("t1", "chat", "2026-03-01T10:00:00+00:00")
    assert (item.get("input"), item.get("context")) == (QUESTION, ("Open 9-17.",))
    assert item.get("tool_calls") == HOURS
    roles = [turn.role for turn in item.get("messages") if turn.role != "system"]
    assert roles == ["user", "assistant", "tool", "assistant"]
    assert not item.problems


@pytest.mark.parametrize(
    "rows_of", [exports.langsmith_runs, exports.phoenix_spans, exports.langfuse_observations]
)
def test_spans_may_be_interleaved_repeated_or_saved_as_csv(write, read, rows_of):
    rows = [row for pair in zip(rows_of("a"), rows_of("b"), strict=True) for row in pair]
    csv = write(pd.DataFrame(rows).to_csv(index=False))
    for source in (csv, rows, rows[::-1], rows + rows):
        items = sorted(read(source), key=lambda item: item.id)
        assert [(item.id, item.get("output"), item.get("tool_calls")) for item in items] == [
            ("a", REPLY, HOURS),
            ("b", REPLY, HOURS),
        ]


def test_an_export_that_a_spreadsheet_respelled(write):
    frame = pd.DataFrame(exports.langfuse_observations())
    frame["type"] = " " + frame["type"].str.title()
    items = read_items(write(frame.rename(columns=str.upper).to_csv(index=False, sep=";")))
    assert [(item.get("output"), item.get("tool_calls")) for item in items] == [(REPLY, HOURS)]


def test_a_phoenix_dataframe():
    frame = pd.json_normalize(exports.phoenix_spans()).set_index("context.span_id")
    messages = [{"message.role": "assistant", "message.content": "Nine."}]
    frame = frame.loc[:, ~frame.columns.str.contains("output_messages")]
    frame["attributes.llm.output_messages"] = [None, None, None, messages, None]
    assert outputs(read_items(frame)) == ["Nine."]


def test_langsmith_runs_nested_or_with_no_trace_id(read, caplog):
    *children, top = exports.langsmith_runs()
    assert read([{**top, "child_runs": children}])[0].get("tool_calls") == HOURS
    children[1]["parent_run_id"] = children[2]["id"]
    (item,) = read([{**run, "trace_id": None} for run in (*children, top)])
    assert (item.id, item.get("tool_calls")) == ("t1", HOURS)
    assert not caplog.text
    read([{key: top[key] for key in ("id", "run_type", "inputs", "outputs")}])
    assert "so each is an item" in caplog.text


@pytest.mark.parametrize(
    ("returned", "output"),
    [
        ({"output": "Changed on its way out."}, "Changed on its way out."),
        ({"text": REPLY, "latency": 3}, REPLY),
        ({"messages": [exports.ASKED, exports.SAID]}, REPLY),
        ({"answer": "9", "unit": "h"}, '{"answer": "9", "unit": "h"}'),
    ],
)
def test_the_reply_is_what_the_program_returned(read, returned, output):
    assert outputs(read(exports.langfuse_download(output=json.dumps(returned)))) == [output]


def test_a_model_inside_a_tool_or_guardrail_does_not_reply(read):
    rows = exports.phoenix_spans()
    inner = {"context": {"trace_id": "t1", "span_id": "x"}, "parent_id": "t1-guard"}
    rows.append({**rows[3], **inner, "start_time": exports.at(9), "attributes": {"output.value": "safe"}})
    assert outputs(read(rows)) == [REPLY]


def test_calls_of_earlier_questions_are_not_this_traces(read):
    state = {"messages": [exports.ASKED, exports.CALLED, exports.RESULT, exports.SAID]}
    state["messages"] += [{"role": "user", "content": "Thanks"}, {"role": "assistant", "content": "Bye"}]
    (item,) = read([exports.langfuse_trace(input={"messages": state["messages"][:-1]}, output=state)])
    assert (item.get("input"), item.get("output"), item.get("tool_calls")) == ("Thanks", "Bye", ())


def test_a_list_of_plain_traces_has_only_what_it_says(read):
    (item,) = read({"data": [exports.langfuse_trace()], "meta": {}})
    assert (item.get("input"), item.get("output"), item.get("metadata.plan")) == (QUESTION, REPLY, "pro")
    assert item.get("messages") is item.get("tool_calls") is None


def test_the_download_and_the_spans_of_the_cases(read):
    observations = [{"id": "o1", "type": "TOOL", "input": '{"shop": 1}', "output": '{"opens": 9}'}]
    trace = {"id": "t1", "input": json.dumps(QUESTION), "output": json.dumps(REPLY)}
    (item,) = read({"trace": trace, "observations": observations})
    assert (item.get("output"), item.get("tool_calls")) == (REPLY, (ToolCall("tool", {"shop": 1}),))

    span = [{"id": "s1", "span_kind": "LLM", "attributes": {"input.value": QUESTION, "output.value": REPLY}}]
    mapping = {"output": "attributes.output.value"}
    assert outputs(read(span)) == outputs(read(span, map=mapping)) == [REPLY]

    said = {"gen_ai.output.messages": exports.otel_message("assistant", REPLY)}
    loose = [exports.otlp_span(id, said, trace=None, parent=None) for id in ("s0", "s1")]
    assert [item.id for item in read(exports.otlp(*loose))] == ["s0", "s1"]


def test_otlp_lines_tempo_events_and_other_traces(read, warned):
    assert outputs(read([exports.otlp(span) for span in exports.otlp_spans()])) == [REPLY]
    numbered = {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": QUESTION}
    numbered |= {"gen_ai.completion.0.content": REPLY, "gen_ai.completion.1.content": "Another choice"}
    choice = exports.otlp_span("", {"message": json.dumps(exports.SAID)}, name="gen_ai.choice")
    found = [
        exports.otlp_span("top", numbered),
        exports.otlp_span("top", {"gen_ai.request.model": "m"}, trace="t2", events=[choice]),
        exports.otlp_span("top", {"http.route": "/health"}, trace="t3"),
    ]
    assert outputs(read({"batches": [{"instrumentationLibrarySpans": [{"spans": found}]}]})) == [REPLY] * 2
    assert warned() == ["traces_left_out"]


def failed_exports():
    runs = exports.langsmith_runs()
    runs[-1] |= {"outputs": None, "error": "Too long."}
    phoenix = exports.phoenix_spans()
    phoenix[3] |= {"status_code": "ERROR", "status_message": "Too long."}
    download = exports.langfuse_download()
    download["observations"][0] |= {"level": "ERROR", "statusMessage": "Too long.", "output": None}
    otlp = exports.otlp_spans()
    otlp[-1]["status"] = {"code": 2, "message": "Too long."}
    error = {"error": {"message": "Too long."}}
    return [
        runs,
        phoenix,
        [download],
        [exports.otlp(*otlp)],
        [exports.inspect_log(exports.inspect_sample(**error))],
        [exports.promptfoo(exports.promptfoo_result(response=None, error="Too long.", failureReason=2))],
        [exports.openai_line(status=400, body=error)],
        [{"custom_id": "q", "response": None, **error}],
        [{"custom_id": "q", "result": {"type": "errored", "error": {"type": "error", **error}}}],
    ]


@pytest.mark.parametrize("rows", failed_exports())
def test_a_failed_request_is_its_items_error(read, rows):
    (item,) = read(rows)
    assert item.get("output") is None
    assert item.problems["output"].endswith("Too long.")
    assert item.problems["tool_calls"] == item.problems["steps"] == item.problems["output"]
    assert "output" in read_items(rows).counts


def test_an_error_that_was_got_over_and_a_failed_assertion_are_no_failures(read):
    runs = exports.langsmith_runs()
    runs[1]["error"] = "Timeout"
    results = [exports.promptfoo_result(), exports.promptfoo_result("r1", error="No match", failureReason=1)]
    assert outputs(read(runs) + read(exports.promptfoo(*results)) + read(results)) == [REPLY] * 5


@pytest.mark.parametrize("compression", [8, 93], ids=["deflate", "zstandard"])
def test_an_inspect_archive(tmp_path, read, monkeypatch, compression):
    if sys.version_info >= (3, 14):
        from zipfile import ZipFile
    else:
        from backports.zstd.zipfile import ZipFile

    samples = [exports.inspect_sample(id, epoch) for id in (2, 10) for epoch in (1, 2)]
    path = tmp_path / "log.eval"
    with ZipFile(path, "w", compression) as archive:
        archive.writestr("header.json", json.dumps(exports.inspect_log(epochs=2)))
        for sample in reversed(samples):
            archive.writestr(f"samples/{sample['id']}_epoch_{sample['epoch']}.json", json.dumps(sample))
    items = read(path)
    assert items == read(exports.inspect_log(*samples, epochs=2))
    assert (items[1].id, items[1].group, items[1].get("reference")) == ("2_epoch_2", "2", ("9",))
    assert items[1].get("tool_calls") == HOURS
    monkeypatch.setattr(table, "MAX_EXPORT_CHARACTERS", 300)
    with pytest.raises(CalibrantError, match="over the limit of 300"):
        read(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(CalibrantError, match="not a readable Inspect log"):
        read(path)


@pytest.mark.parametrize(
    "row",
    [
        {"trace_id": "t", "span_id": "s", "session_id": "c", "timestamp": "2026-01-01", "output": "x"},
        {"custom_id": "q", "response": "x", "error": None},
        {"trace": {"id": 1}, "observations": ["sunny"], "output": "x"},
        {"run_type": "llm", "inputs": "a question", "answer": "x"},
        {"attributes": {"colour": "red"}, "trace_id": "t", "answer": "x"},
        {"eval": {"task": "a"}, "status": "done", "output": "x"},
        {"name": "a", "source": "API", "trace_id": "t", "answer": "x"},
        {"name": "a", "annotator_kind": "HUMAN", "answer": "x"},
    ],
)
def test_a_table_with_a_tools_column_is_no_export(row):
    items = read_items([row, row])
    assert (items.format, outputs(items)) == ("table", ["x", "x"])


def test_a_map_that_read_an_export_as_a_table_still_does(read):
    (item,) = read([exports.openai_line()], map={"output": "response.body.choices.0.message.content"})
    assert (item.id, item.get("output"), item.row) == ("batch_q1", REPLY, exports.openai_line())
    (item,) = read(exports.langsmith_runs(), map={"reference": "outputs.answer"})
    assert (item.id, item.get("reference")) == ("t1", (REPLY,))
    assert len(read(exports.langsmith_runs(), format="table")) == 4


def test_a_wrong_format_is_named(read):
    with pytest.raises(CalibrantError, match="Did you mean `langfuse`"):
        read([{"output": "x"}], format="langfuze")
    with pytest.raises(CalibrantError, match="line 2: a row in the format `openai-batch` has"):
        read([exports.openai_line(), {"output": "x"}])


def test_limits(read, monkeypatch):
    monkeypatch.setattr("calibrant._data.tables.rows.MAX_ROW_CHARACTERS", 100)
    assert len(read(exports.langfuse_download())) == 1
    with pytest.raises(CalibrantError, match="the row is over the limit"):
        read({"trace": "x" * 200, "output": ""})
    monkeypatch.setattr(json_rows, "MAX_EXPORT_CHARACTERS", 200)
    monkeypatch.setattr("calibrant._data.tables.rows.MAX_EXPORT_CHARACTERS", 200)
    with pytest.raises(CalibrantError, match="over the limit of 200 "):
        read(exports.langfuse_download())


def test_limit_on_waiting_spans(monkeypatch):
    monkeypatch.setattr(spans, "MAX_WAITING_SPANS", 4)
    assert len(read_items(exports.langsmith_runs("a") + exports.langsmith_runs("b"))) == 2
    with pytest.raises(CalibrantError, match="Sort the file by trace"):
        read_items(sorted(exports.langsmith_runs("a") + exports.langsmith_runs("b"), key=lambda r: r["name"]))


def test_check_and_score(cli, write, workdir):
    rubric = write("name: m\ncriteria:\n  - {name: brief, metric: length, with: {max: 3}}\n", "r.yaml")
    data = write([exports.openai_line(), exports.openai_line("q2", 400, {"error": {"message": "Too long."}})])
    shown = cli("check", rubric, data).stdout
    assert "Format: openai-batch." in shown
    assert f"output, from response.body: {REPLY}" in shown
    found = json.loads(cli("check", rubric, data, "--json", "--format", "table", "--no-unwrap").stdout)
    assert (found["format"], found["taken"]["output"]["from"]) == ("table", "`response`")
    cli("score", rubric, data, "--out", "out.jsonl")
    results = list(Run.load(workdir / "out.jsonl"))
    assert [result.verdict for result in results] == ["pass", "undetermined"]
    assert "HTTP 400: Too long." in results[1].criteria["brief"].error


def test_the_samples_that_a_stopped_inspect_run_never_reached_are_errors(read, warned):
    log = {**exports.inspect_log(exports.inspect_sample(1), epochs=2), "status": "cancelled"}
    assert len(read(log)) == 1
    assert warned() == ["run_unfinished"]
    log["eval"]["dataset"] = {"sample_ids": [1, 2]}
    assert {item.id: "output" in item.problems for item in read(log)} == {
        "1_epoch_1": False,
        "1_epoch_2": True,
        "2_epoch_1": True,
        "2_epoch_2": True,
    }


def test_a_stopped_inspect_archive_has_its_missing_samples_as_errors(tmp_path, read):
    header = exports.inspect_log()
    header["eval"]["dataset"] = {"sample_ids": [1, 2, 3]}
    with zipfile.ZipFile(tmp_path / "log.eval", "w") as archive:
        archive.writestr("_journal/start.json", json.dumps({"eval": header["eval"]}))
        for id in (1, 3):
            archive.writestr(f"samples/{id}_epoch_1.json", json.dumps(exports.inspect_sample(id)))
    failed = {item.id: "output" in item.problems for item in read(tmp_path / "log.eval")}
    assert failed == {"1": False, "2": True, "3": False}
