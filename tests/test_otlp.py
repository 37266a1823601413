"""`--otlp`, read back with OpenTelemetry's own protobuf definitions."""

import json
from base64 import b64encode
from pathlib import Path

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from tests.data import exports, shapes
from tests.loopback import scored

TRACE, SPAN = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
BRIEF = {"name": "brief", "metric": "length", "with": {"max": 5}}
QUALITY = {"name": "quality", "question": "Is it right?", "levels": {1: "It is wrong.", 2: "It is right."}}


def events(path):
    """Each record with its attributes. Unknown fields are refused."""

    def with_bytes(entry):  # OTLP writes ids in hex, where protobuf's own JSON has base64
        ids = {
            key: b64encode(bytes.fromhex(entry[key])).decode() for key in entry.keys() & {"traceId", "spanId"}
        }
        return entry | ids

    request = ParseDict(
        json.loads(Path(path).read_text(), object_hook=with_bytes), ExportLogsServiceRequest()
    )
    for record in request.resource_logs[0].scope_logs[0].log_records:
        yield (
            record,
            {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in record.attributes},
        )


def test_each_judgment_is_an_event_of_its_trace(cli, write, server):
    server.answer = lambda call: scored(1, "It names no day.")
    asked = {**shapes.CHAT, "gen_ai.output.messages": exports.otel_message("assistant", exports.REPLY)}
    spans = [
        exports.otlp_span(SPAN, asked, TRACE, None),
        exports.otlp_span(SPAN, shapes.CHAT, "f" * 32, None),
    ]
    files = (
        write("r.yaml", {"name": "r", "criteria": [QUALITY, BRIEF]}),
        write("t.jsonl", exports.otlp(*spans)),
    )
    cli("score", *files, "--judge", "openai/judge", "--api-base", server.url, "--otlp", "e.json")
    (record, judged), (_, measured), (_, failed), _ = events("e.json")
    assert (record.event_name, record.trace_id.hex(), record.span_id.hex()) == (
        "gen_ai.evaluation.result",
        TRACE,
        SPAN,
    )
    keys = ("name", "score.value", "score.label", "explanation")
    assert [judged[f"gen_ai.evaluation.{key}"] for key in keys] == ["quality", 1, "1", "It names no day."]
    assert measured["gen_ai.evaluation.score.value"] == 1
    assert "error.type" in failed
    assert "gen_ai.evaluation.score.value" not in failed


@pytest.mark.parametrize(
    ("row", "ids"),
    [
        (shapes.jaeger(), ("c" * 32, "a" * 16)),
        (shapes.mlflow(), ("d" * 32, "0000000000000001")),
        (exports.langfuse_trace("0af76519-16cd-43dd-8448-eb211c80319c"), (TRACE, "")),
        ({"output": "Yes.", "Trace ID": f"0x{TRACE}", "span_id": SPAN}, (TRACE, SPAN)),
        ({"id": "1234567812345678", "output": "Yes."}, ("", "")),
    ],
)
def test_a_stored_run_carries_each_tools_ids(cli, write, row, ids):
    cli(
        "score",
        write("r.yaml", {"name": "r", "criteria": [BRIEF]}),
        write("t.json", row),
        "--out",
        "run.jsonl",
    )
    for _ in range(2):  # it replaces a file of its own
        done = cli("gate", "run.jsonl", "--otlp", "e.json")
    ((record, _),) = events("e.json")
    assert (done.exit_code, (record.trace_id.hex(), record.span_id.hex())) == (0, ids)
    assert ("name no trace" in done.stderr) == (not ids[0])
    assert cli("gate", "run.jsonl", "--otlp", "t.json").exit_code == 2
