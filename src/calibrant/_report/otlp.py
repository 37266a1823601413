"""A run's judgments as OpenTelemetry evaluation events, in OTLP's JSON encoding of log records."""

import json
import time
from collections.abc import Mapping
from typing import Any

from calibrant._answer import warn
from calibrant._data.cells import as_id, fold
from calibrant._data.formats.opentelemetry import hex_id
from calibrant._errors import counted
from calibrant._files import FileKind, StrPath, write_text
from calibrant._results.judgment import Judgment, Result
from calibrant._results.run import Run, heading_of

_TRACE_DIGITS = 32
_SCORE = "gen_ai.evaluation.score.value"
_SERVICE = {"service.name": "calibrant"}
OTLP = FileKind.starting(
    "a file of events that Calibrant wrote", rb'\{"resourceLogs": .{0,100}"stringValue": "calibrant"'
)


def write_otlp(run: Run, path: StrPath) -> None:
    """One line, which is both a collector's file and the body of a request to its `/v1/logs`."""
    judges = ", ".join(judge.model for judge in heading_of(run).signature.judgment.judges)
    of_run = {"calibrant.rubric": run.rubric.name, "calibrant.acceptance": run.acceptance}
    of_run |= {"calibrant.judge": judges} if judges else {}
    now = str(time.time_ns())
    records = []
    untraced = 0
    for result in run:
        trace_id, span_id = _written_ids(result)
        ids = {"traceId": hex_id(trace_id, 16), "spanId": hex_id(span_id, 8)}
        untraced += ids["traceId"] is None
        of_item = {"calibrant.item.id": result.id, "calibrant.verdict": result.verdict}
        event = {"eventName": "gen_ai.evaluation.result", "timeUnixNano": now, "observedTimeUnixNano": now}
        event |= {key: id for key, id in ids.items() if id and ids["traceId"]}
        for name, judgment in result.criteria.items():
            attributes = {"gen_ai.evaluation.name": name, **_outcome(judgment), **of_item, **of_run}
            records.append({**event, "attributes": _typed(attributes)})
    scope = {"scope": {"name": "calibrant"}, "logRecords": records}
    document = {"resourceLogs": [{"resource": {"attributes": _typed(_SERVICE)}, "scopeLogs": [scope]}]}
    write_text(path, json.dumps(document) + "\n")
    if untraced:
        message = f"{path}: the events of {counted(untraced, 'item')} name no trace, for lack of a `trace_id`"
        warn("no_trace_id", f"{message} that OpenTelemetry can hold.", path, count=untraced)


def _written_ids(result: Result) -> tuple[str | None, str | None]:
    cells = {fold(column): cell for column, cell in result.item.items()}
    own = result.id if len(result.id) >= _TRACE_DIGITS else None  # a table of traces may be keyed by them
    return as_id(cells.get("traceid")) or own, as_id(cells.get("spanid"))


def _outcome(judgment: Judgment) -> dict[str, object]:
    """An error has no score."""
    if judgment.status == "error":
        return {"error.type": "_OTHER", "gen_ai.evaluation.explanation": judgment.error}
    return {
        _SCORE: judgment.score,
        "gen_ai.evaluation.score.label": judgment.level if judgment.status == "ok" else "not_applicable",
        "gen_ai.evaluation.explanation": judgment.reason,
    }


def _typed(attributes: Mapping[str, object]) -> list[dict[str, Any]]:
    return [
        {"key": key, "value": {"doubleValue": value} if key == _SCORE else {"stringValue": str(value)}}
        for key, value in attributes.items()
        if value is not None
    ]
