"""OpenTelemetry spans, by the OpenInference and GenAI conventions, in OTLP and from other tools."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from calibrant._data.cells import (
    as_id,
    as_object,
    dig,
    first_of,
    is_blank,
    objects_in,
    parsed,
    unquoted,
    without,
)
from calibrant._data.formats.platforms import phoenix_score
from calibrant._data.formats.spans import SpanKind, TraceSpan, is_empty, span_kind
from calibrant._data.formats.trace import Cells, Format, Score, moment
from calibrant._data.parts import type_of
from calibrant._errors import excerpt

_PREFIXES = ("gen_ai", "openinference", "llm.", "traceloop", "ai.", "input.value", "output.value")

# Each in order of preference. After the two conventions come OpenLLMetry, Google's ADK, Vercel and MLflow.
_KIND = ("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind", "llm.request.type")
_INPUT = (
    "gen_ai.input.messages",
    "gen_ai.tool.call.arguments",
    "input.value",
    "traceloop.entity.input",
    "gcp.vertex.agent.tool_call_args",
    "gcp.vertex.agent.llm_request",
    "ai.toolCall.args",
    "ai.prompt.messages",
    "ai.prompt",
    "mlflow.spanInputs",
)
_OUTPUT = (
    "retrieval.documents",
    "gen_ai.retrieval.documents",
    "gen_ai.output.messages",
    "gen_ai.tool.call.result",
    "output.value",
    "traceloop.entity.output",
    "gcp.vertex.agent.tool_response",
    "gcp.vertex.agent.llm_response",
    "ai.toolCall.result",
    "ai.response.text",
    "ai.response.toolCalls",
    "mlflow.spanOutputs",
)
_SPAN_IDS = ("context.span_id", "span_id", "spanId", "id")
_TRACE_IDS = ("context.trace_id", "trace_id", "traceId")
_ERROR_CODES = (2, "STATUS_CODE_ERROR", "ERROR")
_TOOL = ("tool.name", "gen_ai.tool.name", "ai.toolCall.name")
_SESSION = ("session.id", "gen_ai.conversation.id", "traceloop.association.properties.session_id")
_MODEL = ("llm.model_name", "gen_ai.response.model", "gen_ai.request.model")


def _span(record: Cells, attributes: Cells) -> TraceSpan:
    """A span as any exporter spells it. The keys of its attributes may be dotted, nested, or both."""
    tree = _nested(attributes)
    asked = _messages(_find(tree, "llm.input_messages", "gen_ai.prompt"))
    said = _messages(_find(tree, "llm.output_messages", "gen_ai.completion"), "assistant")
    model = _find(tree, *_MODEL)
    span = TraceSpan(
        id=as_id(dig(record, "context", "span_id") or first_of(record, *_SPAN_IDS)),
        trace_id=as_id(dig(record, "context", "trace_id") or first_of(record, *_TRACE_IDS)),
        parent_id=as_id(first_of(record, "parentSpanId", "parent_id", "parent_span_id")),
        record=record,
        kind=_kind(record.get("span_kind") or _find(tree, *_KIND), tree, is_call=bool(said or model)),
        name=as_id(record.get("name")),
        start=moment(first_of(record, "startTimeUnixNano", "start_time_unix_nano", "start_time")),
        input=asked or _find(tree, *_INPUT),
        output=said or _find(tree, *_OUTPUT),
        session=_find(tree, *_SESSION),
        model=model,
    )
    if _find(tree, "output.mime_type") == "application/json":
        span.output = unquoted(span.output)
    if system := _find(tree, "gen_ai.system_instructions"):
        span.input = {"system": parsed(system), "messages": span.input}
    # The GenAI conventions list a model's alternatives, where OpenInference lists the messages of one reply.
    if span.kind == "model" and _find(tree, "gen_ai.completion", "gen_ai.output.messages") is not None:
        choices = objects_in(span.output)
        if choices and all(choice.get("role") == "assistant" for choice in choices):
            span.output = choices[:1]
    if span.kind == "tool":
        span.name = as_id(_find(tree, *_TOOL)) or span.name
    status = as_object(record.get("status"))
    if (record.get("status_code") or first_of(status, "code", "status_code")) in _ERROR_CODES:
        message = record.get("status_message") or first_of(status, "message", "description")
        span.error = excerpt(message or "the span's status is ERROR", 200)
    span.metadata = {"span_id": span.id, "user_id": _find(tree, "user.id"), "tags": _find(tree, "tag.tags")}
    span.metadata["metadata"] = parsed(tree.get("metadata"))
    return span


def _kind(word: object, tree: Cells, *, is_call: bool) -> SpanKind:
    if word and str(word).upper() != "UNKNOWN":
        return span_kind(word)
    if _find(tree, *_TOOL):
        return "tool"
    return "model" if is_call or _find(tree, "gen_ai.output.messages") else "step"


def _nested(flat: Cells) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        if is_blank(value):
            continue
        *branches, leaf = key.split(".", 12)
        at = tree
        for branch in branches:
            below = at.get(branch)
            at[branch] = dict(below) if isinstance(below, dict) else {}  # a copy leaves the row as it was
            at = at[branch]
        at.setdefault(leaf, value)
    return tree


def _find(tree: Cells, *paths: str) -> Any:
    for path in paths:
        value = dig(tree, *path.split("."))
        if value is not None and value != "{}":
            return _entries(value) if _is_numbered(value) else value
    return None


def _is_numbered(value: object) -> bool:
    return isinstance(value, dict) and any(key.isdecimal() for key in value)


def _entries(value: Any) -> list[dict[str, Any]]:
    """A list that was written as keys with numbers in them, or as a list of objects with dotted keys."""
    if _is_numbered(value):
        value = [value[key] for key in sorted(filter(str.isdecimal, value), key=lambda key: (len(key), key))]
    return [_nested(entry) for entry in objects_in(value)]


def _messages(value: object, role: str = "user") -> Any:
    """Numbered messages in OpenAI's shape. One attribute that holds the whole payload is left as it is."""
    if isinstance(value, str) and not objects_in(value):
        return value
    if isinstance(value, dict) and not {"name", "version", "variable", "variables"}.isdisjoint(value):
        value = [value] if "role" in value else []  # `gen_ai.prompt.name` is that of a template
    messages = []
    for entry in _entries(value):
        message = as_object(entry.get("message")) or entry
        calls = [call.get("tool_call", call) for call in _entries(message.get("tool_calls"))]
        if name := message.get("function_call_name"):
            calls.append({"name": name, "arguments": message.get("function_call_arguments_json")})
        parts = [part.get("message_content", part) for part in _entries(message.get("contents"))]
        content = parts or first_of(message, "content", "parts")
        if objects_in(content) and all(type_of(part) for part in objects_in(content)) and role == "user":
            content = parsed(content)
        rest = without(message, "contents", "parts", "function_call_name", "function_call_arguments_json")
        rest |= {"role": message.get("role") or role, "content": content, "tool_calls": calls}
        messages.append(rest)
    return messages


# OTLP JSON: one document, a collector's JSON Lines, or Grafana Tempo's download.


_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_OTHER_SIGNALS = ("resourceLogs", "resource_logs", "resourceMetrics", "resource_metrics")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_ROLE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def _resources(cells: Cells) -> object:
    return first_of(as_object(cells.get("trace")) or cells, *_RESOURCES)


def _is_otlp(cells: Cells) -> bool:
    """A collector may write logs and metrics into the same file."""
    has_spans = any(first_of(resource, *_SCOPES) is not None for resource in objects_in(_resources(cells)))
    return has_spans or first_of(cells, *_OTHER_SIGNALS) is not None


def _value(typed: object) -> Any:
    """An `AnyValue`, which names its type."""
    if not isinstance(typed, dict):
        return typed
    for kind, value in typed.items():
        if kind in ("arrayValue", "array_value"):
            return [_value(entry) for entry in objects_in(dig(value, "values"))]
        if kind in ("kvlistValue", "kvlist_value"):
            return _typed_attributes(dig(value, "values"))
        return value
    return None


def _typed_attributes(pairs: object) -> dict[str, Any]:
    if isinstance(pairs, dict):  # they were read already
        return pairs
    return {str(pair.get("key")): _value(pair.get("value")) for pair in objects_in(pairs)}


def _from_events(events: object) -> dict[str, Any]:
    """The messages may be in a span's events, or in log records that name the span."""
    attributes: dict[str, Any] = {}
    asked = []
    for event in objects_in(events):
        own = _typed_attributes(event.get("attributes"))
        name = str(event.get("name"))
        body = as_object(event.get("body") or own.get("gen_ai.event.content")) or own
        if name == "gen_ai.choice":
            message = parsed(body.get("message"))
            body = message if isinstance(message, dict) else {"content": first_of(body, "message", "content")}
        has_content = first_of(body, "content", "tool_calls") is not None  # only if the tracer was told to
        if name in _ROLE_EVENTS and has_content:
            asked.append({"content": None, **body, "role": _ROLE_EVENTS[name]})
        elif name == "gen_ai.choice" and has_content:
            attributes.setdefault("gen_ai.output.messages", [{"content": None, **body, "role": "assistant"}])
        elif name.startswith("gen_ai."):
            attributes |= own
    return {"gen_ai.input.messages": asked, **attributes} if asked else attributes


def _otlp_span(record: Cells, service: object) -> TraceSpan:
    attributes = _from_events(record.get("events")) | _typed_attributes(record.get("attributes"))
    span = _span({**record, "attributes": attributes}, attributes)
    span.is_row, span.metadata["service"] = False, service
    span.involves_a_model = not is_empty(span.output) or any(key.startswith(_PREFIXES) for key in attributes)
    return span


def _otlp_spans(cells: Cells) -> Iterator[TraceSpan]:
    for resource in objects_in(_resources(cells)):
        service = _typed_attributes(dig(resource, "resource", "attributes")).get("service.name")
        for scope in objects_in(first_of(resource, *_SCOPES)):
            for record in objects_in(scope.get("spans")):
                yield _otlp_span(record, service)
    for resource in objects_in(first_of(cells, "resourceLogs", "resource_logs")):
        for scope in objects_in(first_of(resource, "scopeLogs", "scope_logs")):
            yield from _logged(objects_in(first_of(scope, "logRecords", "log_records")))


def _logged(logs: list[dict[str, Any]]) -> Iterator[TraceSpan]:
    """Each event with messages, as a piece of the span that it names."""
    for log in logs:
        attributes = _typed_attributes(log.get("attributes"))
        name = str(first_of(log, "eventName", "event_name") or attributes.get("event.name"))
        if name in _ROLE_EVENTS or name in ("gen_ai.choice", "gen_ai.client.inference.operation.details"):
            event = {"name": name, "attributes": attributes, "body": _value(log.get("body"))}
            ids = {key: log.get(key) for key in ("traceId", "trace_id", "spanId", "span_id")}
            yield _otlp_span({**ids, "events": [event], "is_logged": True}, None)


def _with_logged_events(spans: list[TraceSpan]) -> list[TraceSpan]:
    logged: dict[str | None, list[Any]] = {}
    for span in spans:
        if "is_logged" in span.record:
            logged.setdefault(span.id, []).extend(span.record["events"])
    whole = [span for span in spans if span.id not in logged]
    for id, events in logged.items():
        span = min((one for one in spans if one.id == id), key=lambda one: "is_logged" in one.record)
        attributes = {} if "is_logged" in span.record else span.record["attributes"]
        record = {**span.record, "attributes": attributes, "events": events}
        whole.append(_otlp_span(record, span.metadata["service"]))
    return whole


OTLP = Format("otlp", _RESOURCES, _is_otlp, _otlp_spans, join=_with_logged_events)


# Jaeger's download has a row for each trace, and other names for what OTLP has.


def _is_jaeger(cells: Cells) -> bool:
    return "traceID" in cells and isinstance(cells.get("spans"), list)


def _jaeger_spans(cells: Cells) -> Iterator[TraceSpan]:
    for span in objects_in(cells["spans"]):
        tags = _typed_attributes(span.get("tags"))
        logs = [_typed_attributes(log.get("fields")) for log in objects_in(span.get("logs"))]
        record = {
            "traceId": cells["traceID"],
            "spanId": span.get("spanID"),
            "parentSpanId": next((one.get("spanID") for one in objects_in(span.get("references"))), None),
            "name": span.get("operationName"),
            "startTimeUnixNano": span.get("startTime"),
            "attributes": tags,
            "events": [{"name": log.get("event"), "attributes": log} for log in logs],
            "status": {"code": 2 if tags.get("error") else 0, "message": tags.get("otel.status_description")},
        }
        yield _otlp_span(record, dig(cells, "processes", str(span.get("processID")), "serviceName"))


JAEGER = Format("jaeger", (), _is_jaeger, _jaeger_spans)


# MLflow has a row for each trace: in a table, or as `info` and `data`. Each attribute is JSON text.


def _is_mlflow(cells: Cells) -> bool:
    if "spans" in as_object(cells.get("data")):
        return not as_object(cells.get("info")).keys().isdisjoint(("trace_id", "request_id"))
    has_metadata = "trace_metadata" in cells or "request_metadata" in cells
    return has_metadata and {"request", "response"} <= cells.keys()


def _mlflow_spans(cells: Cells) -> Iterator[TraceSpan]:
    info, data = as_object(cells.get("info")) or cells, as_object(cells.get("data")) or cells
    trace_id = as_id(first_of(info, "trace_id", "request_id"))
    spans = []
    for record in objects_in(data.get("spans")):
        attributes = {key: unquoted(value) for key, value in as_object(record.get("attributes")).items()}
        spans.append(_span({**record, "span_kind": attributes.get("mlflow.spanType")}, attributes))
        spans[-1].trace_id = trace_id
    top = next((span for span in spans if not span.parent_id), None)
    if top is None:
        spans.insert(0, top := TraceSpan(None, trace_id, None, cells))
    top.input = top.input or unquoted(data.get("request"))
    top.output = top.output or unquoted(data.get("response")) or None
    top.record = cells
    top.metadata |= without(info, "request", "response", "spans", "trace", "assessments")
    top.session = dig(info, "trace_metadata", "mlflow.trace.session")
    if str(first_of(info, "state", "status")).endswith("ERROR"):
        top.error = top.error or "the trace's state is ERROR"
    for one in objects_in(info.get("assessments")):
        if "feedback" in one and one.get("valid") is not False:
            name, source = str(first_of(one, "assessment_name", "name")), as_object(one.get("source"))
            on_step = one.get("span_id") not in (None, "", top.id, hex_id(top.id, 8))
            by = source.get("source_type") == "HUMAN", as_id(source.get("source_id"))
            top.scores.append(Score(name, dig(one, "feedback", "value"), *by, on_step))
    yield from spans


MLFLOW = Format("mlflow", (), _is_mlflow, _mlflow_spans)


def hex_id(written: object, size: int) -> str | None:
    """The id of a trace or span, of `size` bytes, as OTLP has it. Tools write hex, a UUID or base64."""
    text = str(written)
    digits = text.removeprefix("0x").removeprefix("tr-").replace("-", "").lower()
    if re.fullmatch(f"[0-9a-f]{{{2 * size}}}|[0-9a-f]{{16}}", digits):  # Jaeger may leave out a zero half
        return digits.zfill(2 * size)
    with suppress(ValueError):
        if len(raw := b64decode(text, validate=True)) == size:
            return raw.hex()
    return None


# A row for each span, as Phoenix's API and DataFrames give them, and as OpenTelemetry's SDK prints them.


_OWN_COLUMNS = ("attributes", "context", "events", "status", "annotations", "span_annotations", "resource")
_PHOENIX_KEYS = "id name attributes context span_kind parent_id start_time status_code status_message"
_PHOENIX_KINDS = "LLM CHAIN AGENT TOOL RETRIEVER EMBEDDING RERANKER GUARDRAIL UNKNOWN"


def _row_attributes(cells: Cells) -> dict[str, Any]:
    attributes = dict(as_object(cells.get("attributes")))
    for column, value in cells.items():
        if column.startswith("attributes."):
            attributes[column.removeprefix("attributes.")] = value
    return attributes


def _is_phoenix(cells: Cells) -> bool:
    if not any(column.partition(".")[0] == "attributes" for column in cells):
        return False
    has_context = "context.span_id" in cells or dig(cells, "context", "span_id")
    if has_context or str(cells.get("span_kind")) in _PHOENIX_KINDS.split():
        return True
    return "span_id" in cells and any(key.startswith(_PREFIXES) for key in _row_attributes(cells))


def _phoenix_spans(cells: Cells) -> Iterator[TraceSpan]:
    span = _span(cells, _row_attributes(cells))
    span.metadata |= {key: value for key, value in cells.items() if key.split(".")[0] not in _OWN_COLUMNS}
    span.scores += map(phoenix_score, objects_in(first_of(cells, "annotations", "span_annotations")))
    yield span


PHOENIX = Format("phoenix", ("attributes",), _is_phoenix, _phoenix_spans, keys=_PHOENIX_KEYS)
