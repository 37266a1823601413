"""A span's attributes, by the conventions of OpenInference and of OpenTelemetry's GenAI group."""

from typing import Any

from calibrant._data.cells import as_id, as_object, dig, first_of, is_blank, objects_in, parsed, unquoted
from calibrant._data.formats.spans import SpanKind, TraceSpan, span_kind
from calibrant._data.formats.trace import Cells
from calibrant._data.media import kind_of

PREFIXES = ("gen_ai", "openinference", "llm.", "traceloop", "ai.", "input.value", "output.value")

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


def describe(span: TraceSpan, attributes: Cells, kind: object = None) -> TraceSpan:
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
        span.output = _first_choice(said, is_choices=_find(tree, "gen_ai.completion") is not None)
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
    return span


def _kind(word: object, tree: Cells, *, is_call: bool) -> SpanKind:
    if word and str(word).upper() != "UNKNOWN":
        return span_kind(word)
    if _find(tree, *_TOOL):
        return "tool"
    return "model" if is_call or _find(tree, "gen_ai.output.messages") else "step"


def _first_choice(said: Any, *, is_choices: bool) -> Any:
    """`gen_ai.completion` numbers alternatives, where OpenInference numbers the messages of one reply."""
    return said[:1] if is_choices and isinstance(said, list) else said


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
        calls = []
        for call in _entries(message.get("tool_calls")):
            calls.append(call.get("tool_call", call))
        if name := message.get("function_call_name"):
            calls.append({"name": name, "arguments": message.get("function_call_arguments_json")})
        parts = [part.get("message_content", part) for part in _entries(message.get("contents"))]
        content = parts or first_of(message, "content", "parts")
        if objects_in(content) and all(kind_of(part) for part in objects_in(content)) and role == "user":
            content = parsed(content)
        messages.append({"role": message.get("role") or role, "content": content, "tool_calls": calls})
    return messages
