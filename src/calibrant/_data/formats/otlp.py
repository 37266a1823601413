"""OpenTelemetry spans in OTLP JSON: one document, a collector's JSON Lines, or Grafana Tempo's download."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from calibrant._data.cells import as_id, as_object, dig, first_of, objects_in
from calibrant._data.formats.assembly import assemble
from calibrant._data.formats.attributes import PREFIXES, describe
from calibrant._data.formats.payloads import is_empty
from calibrant._data.formats.spans import TraceSpan, gathered
from calibrant._data.formats.trace import Cells, Format, Rows, Trace, Traces, moment
from calibrant._errors import counted, excerpt
from calibrant._notices import warn

_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_ROLE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def _resources(cells: Cells) -> list[dict[str, Any]]:
    return objects_in(first_of(as_object(cells.get("trace")) or cells, *_RESOURCES))


def _accepts(cells: Cells) -> bool:
    return first_of(as_object(cells.get("trace")) or cells, *_RESOURCES) is not None


def _recognises(cells: Cells) -> bool:
    return any(first_of(resource, *_SCOPES) is not None for resource in _resources(cells))


def _value(typed: object) -> Any:
    """An `AnyValue`, which names its type."""
    if not isinstance(typed, dict):
        return typed
    for kind, value in typed.items():
        if kind in ("arrayValue", "array_value"):
            return [_value(entry) for entry in objects_in(dig(value, "values"))]
        if kind in ("kvlistValue", "kvlist_value"):
            return _attributes(dig(value, "values"))
        return value
    return None


def _attributes(pairs: object) -> dict[str, Any]:
    return {str(pair.get("key")): _value(pair.get("value")) for pair in objects_in(pairs)}


def _from_events(events: object) -> dict[str, Any]:
    """Earlier versions of the conventions put the messages in a span's events."""
    attributes: dict[str, Any] = {}
    for event in objects_in(events):
        own = _attributes(event.get("attributes"))
        name = str(event.get("name"))
        body = as_object(own.get("gen_ai.event.content")) or own
        if name in _ROLE_EVENTS:
            attributes.setdefault("gen_ai.input.messages", [])
            if isinstance(messages := attributes["gen_ai.input.messages"], list):
                messages.append({"content": None, **body, "role": _ROLE_EVENTS[name]})
        elif name == "gen_ai.choice":
            message = as_object(body.get("message")) or {"content": first_of(body, "message", "content")}
            attributes.setdefault(
                "gen_ai.output.messages", [{"content": None, **message, "role": "assistant"}]
            )
        elif name.startswith("gen_ai."):
            attributes |= own
    return attributes


def _span(record: Cells, service: object) -> TraceSpan:
    attributes = _from_events(record.get("events")) | _attributes(record.get("attributes"))
    span = TraceSpan(
        id=as_id(first_of(record, "spanId", "span_id")),
        trace_id=as_id(first_of(record, "traceId", "trace_id")),
        parent_id=as_id(first_of(record, "parentSpanId", "parent_span_id")),
        record={**record, "attributes": attributes},
        name=as_id(record.get("name")),
        start=moment(first_of(record, "startTimeUnixNano", "start_time_unix_nano")),
        metadata={"service": service},
    )
    if dig(record, "status", "code") in (2, "STATUS_CODE_ERROR"):
        span.error = excerpt(dig(record, "status", "message") or "the span's status is ERROR", 200)
    return describe(span, attributes)


def _spans(cells: Cells) -> Iterator[TraceSpan]:
    for resource in _resources(cells):
        service = _attributes(dig(resource, "resource", "attributes")).get("service.name")
        for scope in objects_in(first_of(resource, *_SCOPES)):
            for record in objects_in(scope.get("spans")):
                yield _span(record, service)


def _involves_a_model(span: TraceSpan) -> bool:
    return not is_empty(span.output) or any(key.startswith(PREFIXES) for key in span.record["attributes"])


def _read(rows: Rows, name: str) -> Traces:
    spans_of_each = gathered(rows, name, _spans)
    warn_once = cache(warn)

    def traces() -> Iterator[tuple[str, Trace]]:
        others = 0
        for place, spans in spans_of_each():
            if any(map(_involves_a_model, spans)):
                trace = assemble(spans)
                trace.is_one_record = False
                yield place, trace
            else:
                others += 1
        if others:
            warn_once(f"{name}: left out {counted(others, 'trace')} with no GenAI or OpenInference span.")

    return traces


OTLP = Format("otlp", "`resourceSpans`", _accepts, _recognises, _read)
