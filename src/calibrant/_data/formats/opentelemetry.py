"""OpenTelemetry spans, by the OpenInference and GenAI conventions, in OTLP and from Phoenix."""

from collections.abc import Iterator
from typing import Any

from calibrant._data.cells import as_id, as_object, dig, first_of, is_blank, objects_in, parsed, unquoted
from calibrant._data.conversation import kind_of
from calibrant._data.formats.platforms import phoenix_score
from calibrant._data.formats.spans import SpanKind, TraceSpan, is_empty, span_kind
from calibrant._data.formats.trace import Cells, Format, moment
from calibrant._errors import excerpt

_PREFIXES = ("gen_ai", "openinference", "llm.", "traceloop", "ai.", "input.value", "output.value")

# Each in order of preference. After the two conventions come OpenLLMetry, Google's ADK and Vercel's AI SDK.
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
)
_TOOL = ("tool.name", "gen_ai.tool.name", "ai.toolCall.name")
_SESSION = ("session.id", "gen_ai.conversation.id", "traceloop.association.properties.session_id")
_MODEL = ("llm.model_name", "gen_ai.response.model", "gen_ai.request.model")


def _describe(span: TraceSpan, attributes: Cells, kind: object = None) -> None:
    """Fill a span in from its attributes, whose keys may be dotted, nested, or both."""
    tree = _nested(attributes)
    asked = _messages(_find(tree, "llm.input_messages", "gen_ai.prompt"))
    said = _messages(_find(tree, "llm.output_messages", "gen_ai.completion"), "assistant")
    span.input = asked or _find(tree, *_INPUT)
    span.output = said or _find(tree, *_OUTPUT)
    if _find(tree, "output.mime_type") == "application/json":
        span.output = unquoted(span.output)
    if system := _find(tree, "gen_ai.system_instructions"):
        span.input = {"system": parsed(system), "messages": span.input}
    span.model = _find(tree, *_MODEL)
    span.kind = _kind(kind or _find(tree, *_KIND), tree, is_call=bool(said or span.model))
    if span.kind == "model" and said:
        # `gen_ai.completion` numbers alternatives, where OpenInference numbers the messages of one reply.
        is_choices = isinstance(said, list) and _find(tree, "gen_ai.completion") is not None
        span.output = said[:1] if is_choices else said
    if span.kind == "tool":
        span.name = as_id(_find(tree, *_TOOL)) or span.name
    span.session = _find(tree, *_SESSION)
    span.metadata = {
        "span_id": span.id,
        "user_id": _find(tree, "user.id"),
        "tags": _find(tree, "tag.tags"),
        "metadata": parsed(tree.get("metadata")),
        **span.metadata,
    }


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
    return isinstance(value, dict) and bool(value) and all(key.isdecimal() for key in value)


def _entries(value: Any) -> list[dict[str, Any]]:
    """A list that was written as keys with numbers in them, or as a list of objects with dotted keys."""
    if _is_numbered(value):
        value = [value[key] for key in sorted(value, key=lambda key: (len(key), key))]
    return [_nested(entry) for entry in objects_in(value)]


def _messages(value: object, role: str = "user") -> Any:
    """Numbered messages in OpenAI's shape. One attribute that holds the whole payload is left as it is."""
    if isinstance(value, str) and not objects_in(value):
        return value
    messages = []
    for entry in _entries(value):
        message = as_object(entry.get("message")) or entry
        calls = [call.get("tool_call", call) for call in _entries(message.get("tool_calls"))]
        if name := message.get("function_call_name"):
            calls.append({"name": name, "arguments": message.get("function_call_arguments_json")})
        parts = [part.get("message_content", part) for part in _entries(message.get("contents"))]
        content = parts or first_of(message, "content", "parts")
        if objects_in(content) and all(kind_of(part) for part in objects_in(content)) and role == "user":
            content = parsed(content)
        messages.append({"role": message.get("role") or role, "content": content, "tool_calls": calls})
    return messages


# OTLP JSON: one document, a collector's JSON Lines, or Grafana Tempo's download.


_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_ROLE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def _resources(cells: Cells) -> object:
    return first_of(as_object(cells.get("trace")) or cells, *_RESOURCES)


def _has_resources(cells: Cells) -> bool:
    return _resources(cells) is not None


def _is_otlp(cells: Cells) -> bool:
    return any(first_of(resource, *_SCOPES) is not None for resource in objects_in(_resources(cells)))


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
    return {str(pair.get("key")): _value(pair.get("value")) for pair in objects_in(pairs)}


def _from_events(events: object) -> dict[str, Any]:
    """Earlier versions of the conventions put the messages in a span's events."""
    attributes: dict[str, Any] = {}
    asked = []
    for event in objects_in(events):
        own = _typed_attributes(event.get("attributes"))
        name = str(event.get("name"))
        body = as_object(own.get("gen_ai.event.content")) or own
        if name in _ROLE_EVENTS:
            asked.append({"content": None, **body, "role": _ROLE_EVENTS[name]})
        elif name == "gen_ai.choice":
            message = as_object(body.get("message")) or {"content": first_of(body, "message", "content")}
            said = [{"content": None, **message, "role": "assistant"}]
            attributes.setdefault("gen_ai.output.messages", said)
        elif name.startswith("gen_ai."):
            attributes |= own
    return {"gen_ai.input.messages": asked, **attributes} if asked else attributes


def _otlp_span(record: Cells, service: object) -> TraceSpan:
    attributes = _from_events(record.get("events")) | _typed_attributes(record.get("attributes"))
    span = TraceSpan(
        id=as_id(first_of(record, "spanId", "span_id")),
        trace_id=as_id(first_of(record, "traceId", "trace_id")),
        parent_id=as_id(first_of(record, "parentSpanId", "parent_span_id")),
        record={**record, "attributes": attributes},
        name=as_id(record.get("name")),
        start=moment(first_of(record, "startTimeUnixNano", "start_time_unix_nano")),
        metadata={"service": service},
        is_row=False,
    )
    if dig(record, "status", "code") in (2, "STATUS_CODE_ERROR"):
        span.error = excerpt(dig(record, "status", "message") or "the span's status is ERROR", 200)
    _describe(span, attributes)
    span.involves_a_model = not is_empty(span.output) or any(key.startswith(_PREFIXES) for key in attributes)
    return span


def _otlp_spans(cells: Cells) -> Iterator[TraceSpan]:
    for resource in objects_in(_resources(cells)):
        service = _typed_attributes(dig(resource, "resource", "attributes")).get("service.name")
        for scope in objects_in(first_of(resource, *_SCOPES)):
            for record in objects_in(scope.get("spans")):
                yield _otlp_span(record, service)


OTLP = Format("otlp", "`resourceSpans`", _has_resources, _is_otlp, _otlp_spans)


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


def _context(cells: Cells, key: str) -> str | None:
    return as_id(dig(cells, "context", key) or first_of(cells, f"context.{key}", key))


def _has_attributes(cells: Cells) -> bool:
    return any(column.split(".")[0] == "attributes" for column in cells)


def _is_phoenix(cells: Cells) -> bool:
    if not _has_attributes(cells):
        return False
    has_context = "context.span_id" in cells or dig(cells, "context", "span_id")
    if has_context or str(cells.get("span_kind")) in _PHOENIX_KINDS.split():
        return True
    return "span_id" in cells and any(key.startswith(_PREFIXES) for key in _row_attributes(cells))


def _phoenix_spans(cells: Cells) -> Iterator[TraceSpan]:
    span = TraceSpan(
        id=_context(cells, "span_id") or as_id(cells.get("id")),
        trace_id=_context(cells, "trace_id"),
        parent_id=as_id(first_of(cells, "parent_id", "parent_span_id")),
        record=cells,
        name=as_id(cells.get("name")),
        start=moment(cells.get("start_time")),
    )
    if (cells.get("status_code") or dig(cells, "status", "status_code")) == "ERROR":
        message = cells.get("status_message") or dig(cells, "status", "description")
        span.error = excerpt(message or "the span's status is ERROR", 200)
    for column, value in cells.items():
        if column.split(".")[0] not in _OWN_COLUMNS:
            span.metadata[column] = value
    for annotation in objects_in(first_of(cells, "annotations", "span_annotations")):
        span.scores.append(phoenix_score(annotation))
    _describe(span, _row_attributes(cells), cells.get("span_kind"))
    yield span


PHOENIX = Format("phoenix", "`attributes`", _has_attributes, _is_phoenix, _phoenix_spans, keys=_PHOENIX_KEYS)
