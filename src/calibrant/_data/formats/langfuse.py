"""Langfuse: a trace's download, traces from the API or the table's export, and lists of observations."""

from collections.abc import Iterator
from typing import Any

from calibrant._data.cells import as_id, as_object, dig, objects_in, parsed, unquoted
from calibrant._data.formats.assembly import assembling
from calibrant._data.formats.score_lists import langfuse_score
from calibrant._data.formats.spans import TraceSpan, span_kind
from calibrant._data.formats.trace import Cells, Format, Score, moment, respelled, without
from calibrant._data.names import fold
from calibrant._data.tables.columns import ITEM_NAMES, folded_names
from calibrant._errors import excerpt

_TYPES = {
    "SPAN",
    "GENERATION",
    "EVENT",
    "AGENT",
    "TOOL",
    "CHAIN",
    "RETRIEVER",
    "EVALUATOR",
    "EMBEDDING",
    "GUARDRAIL",
}
_TRACE_MARKS = {"bookmarked", "htmlPath", "projectId", "public", "release"}
_OWN_LISTS = {"tags", "traceTags", "comments", "corrections", "toolCalls", "toolCallNames", "toolDefinitions"}
_KEYS = (
    "id name type timestamp input output metadata level bookmarked public release traceId sessionId "
    "startTime parentObservationId statusMessage htmlPath projectId"
)
_FIELD_NAMES = folded_names(ITEM_NAMES)


def _camel(cells: Cells) -> dict[str, Any]:
    """The Python SDK and exports to blob storage spell the keys with underscores."""
    return respelled(cells, _KEYS)


def _is_observation(record: Cells) -> bool:
    return "traceId" in record and str(record.get("type")).strip().upper() in _TYPES


def _is_download(record: Cells) -> bool:
    if not isinstance(record.get("observations"), list) or "output" in record:
        return False
    if "id" in as_object(record.get("trace")):
        return True
    return "id" not in record and any(
        _is_observation(_camel(one)) for one in objects_in(record["observations"])
    )


def _accepts(cells: Cells) -> bool:
    return "id" in cells or _is_download(cells)


def _recognises(record: Cells) -> bool:
    if _is_download(record):
        return True
    if _is_observation(record):
        return {"id", "startTime", "parentObservationId"} <= record.keys()
    if any(_is_observation(_camel(one)) for one in objects_in(record.get("observations"))):
        return "id" in record
    has_marks = len(_TRACE_MARKS & record.keys()) > 1 or "htmlPath" in record
    return has_marks and {"id", "timestamp", "sessionId", "input", "output"} <= record.keys()


def _payload(value: object) -> Any:
    """Downloads and CSV files hold inputs and outputs as JSON text, and a blank for none."""
    return None if value == "" else unquoted(value)


def _span(cells: Cells, trace_id: str | None, id: str | None) -> TraceSpan:
    record = _camel(cells)
    span = TraceSpan(
        id=id,
        trace_id=trace_id,
        parent_id=None,
        record=cells,
        name=as_id(record.get("name")),
        start=moment(record.get("startTime") or record.get("timestamp")),
        input=_payload(record.get("input")),
        output=_payload(record.get("output")),
        session=record.get("sessionId"),
        model=record.get("model"),
    )
    for column, value in without(cells, "input", "output", "observations", "scores").items():
        if _is_score_column(column, value):
            span.scores.append(Score(column, parsed(value)))
            if fold(column) in _FIELD_NAMES:
                continue
        span.metadata[column] = parsed(unquoted(value)) if column == "metadata" else value
    span.scores += map(langfuse_score, _of_whole_trace(record.get("scores")))
    return span


def _is_score_column(column: str, cell: object) -> bool:
    """The table's export has a list of values under each score's name, and does not say who gave them."""
    values = parsed(cell)
    if column in _OWN_LISTS or not isinstance(values, list) or not values:
        return False
    if fold(column) in _FIELD_NAMES:
        return all(isinstance(value, int | float) for value in values)
    return all(isinstance(value, int | float | str) for value in values)


def _of_whole_trace(scores: object) -> list[dict[str, Any]]:
    return [one for one in objects_in(scores) if not (one.get("observationId") or one.get("observation_id"))]


def _observation(cells: Cells, trace: TraceSpan | None) -> TraceSpan:
    record = _camel(cells)
    trace_id = trace.trace_id if trace else as_id(record.get("traceId"))
    span = _span(cells, trace_id, as_id(record.get("id")))
    span.kind = span_kind(record.get("type"))
    # Before Langfuse had types for them, a tool was known only by the attributes of its span.
    attributes = as_object(dig(unquoted(record.get("metadata")), "attributes"))
    if span.kind == "step" and span.output is not None:
        span.kind = span_kind(attributes.get("openinference.span.kind"))
        if tool := as_id(attributes.get("gen_ai.tool.name")):
            span.kind, span.name = "tool", tool
    span.parent_id = as_id(record.get("parentObservationId")) or (trace.id if trace else None)
    if record.get("level") == "ERROR":
        span.error = excerpt(record.get("statusMessage") or "its level is ERROR", 200)
    return span


def _spans(cells: Cells) -> Iterator[TraceSpan]:
    if _is_observation(cells):
        yield _observation(cells, None)
        return
    record = as_object(cells.get("trace")) if _is_download(cells) else cells
    observations = objects_in(cells.get("observations")) or objects_in(record.get("observations"))
    trace = None
    if record:
        trace_id = as_id(record.get("id"))
        trace = _span(record, trace_id, f"trace {trace_id}")  # its top observation may have the same id
        yield trace
    spans = [_observation(observation, trace) for observation in observations]
    ids = {span.id for span in spans}
    for span in spans:
        if span.parent_id in ids:
            continue
        if trace:
            span.parent_id = trace.id
        else:
            span.scores += map(langfuse_score, _of_whole_trace(cells.get("scores")))
    if trace and record is not cells:
        trace.scores += map(langfuse_score, _of_whole_trace(cells.get("scores")))
    yield from spans


LANGFUSE = Format(
    "langfuse", "`id`, or `trace` and `observations`", _accepts, _recognises, assembling(_spans), _KEYS
)
