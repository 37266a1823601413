"""Spans, whichever tool recorded them: those of each trace are gathered, and then assembled into one item."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

from calibrant._answer import warn
from calibrant._data.cells import as_list, as_object, dig, first_of, fold, is_blank, objects_in, parsed
from calibrant._data.conversation import NotAConversation, as_calls, as_messages, calls_in, read_turns
from calibrant._data.formats.trace import Cells, Score, Trace, Traces
from calibrant._data.item import ToolCall, Turn, as_text, turn_text
from calibrant._data.unwrapping import Envelope, open_envelope
from calibrant._errors import CalibrantError, counted

MAX_WAITING_SPANS = 200_000
SPAN_ORIGINS = {
    "input": "the trace's input or its first model call",
    "output": "the outermost output above the last model call",
    "context": "the retrieved documents",
    "messages": "the conversation that led to the reply",
    "tool_calls": "the model calls and the tools' spans",
}

# A `step` is part of the program. An `aside`, such as a guardrail, is not on the way to the reply.
SpanKind = Literal["model", "tool", "retriever", "step", "aside"]
_KINDS: dict[str, SpanKind] = {  # by folded name
    **dict.fromkeys(("llm", "generation", "chatmodel", "chat", "textcompletion"), "model"),
    **dict.fromkeys(("generatecontent", "completion"), "model"),
    **dict.fromkeys(("tool", "executetool"), "tool"),
    **dict.fromkeys(("retriever", "retrieval"), "retriever"),
    **dict.fromkeys(("embedding", "embeddings", "reranker", "guardrail", "evaluator", "event"), "aside"),
}


@dataclass
class TraceSpan:
    id: str | None
    trace_id: str | None
    parent_id: str | None
    record: Cells
    kind: SpanKind = "step"
    name: str | None = None
    start: datetime | None = None
    input: Any = None
    output: Any = None
    error: str | None = None
    session: object = None
    model: object = None
    metadata: dict[str, Any] = field(default_factory=dict)
    scores: list[Score] = field(default_factory=list)
    is_row: bool = True  # the file could as well be read as a table of such spans
    involves_a_model: bool = True  # a trace with no such span is one of a service's other requests

    @cached_property
    def said(self) -> Envelope:
        """What it returned, where it is a model call."""
        return model_reply(self.output)


def span_kind(word: object) -> SpanKind:
    return _KINDS.get(fold(str(word)), "step")


def assembling(spans: Callable[[], Iterator[tuple[str, TraceSpan]]], name: str) -> Traces:
    """The traces of spans that come in any order. A trace is held only until its last span is read."""
    # Hashes, since the ids of a large export would take more memory than all the rest.
    keys = array("q")
    parents: dict[int, int] = {}  # of the spans that name no trace
    for number, (_, span) in enumerate(spans()):
        keys.append(hash(span.trace_id or span.id or f"span {number}"))
        if span.trace_id is None and span.id and span.parent_id:
            parents[hash(span.id)] = hash(span.parent_id)
    tops = _tops(parents)
    keys = array("q", (tops.get(key, key) for key in keys))
    last = {key: number for number, key in enumerate(keys)}
    ends = bytes(last[key] == number for number, key in enumerate(keys))

    def traces() -> Iterator[tuple[str, Trace]]:
        waiting: dict[int, tuple[str, list[TraceSpan]]] = {}  # each with the place of its first span
        held = left_out = 0
        for (place, span), key, is_last in zip(spans(), keys, ends, strict=False):
            waiting.setdefault(key, (place, []))[1].append(span)
            held += 1
            if held > MAX_WAITING_SPANS:
                raise CalibrantError(
                    f"{name}, {place}: over {MAX_WAITING_SPANS:,} spans belong to traces that have not "
                    "ended. Sort the file by trace or by time, or export fewer traces."
                )
            if is_last:
                first_place, whole = waiting.pop(key)
                held -= len(whole)
                if any(span.involves_a_model for span in whole):
                    yield first_place, _assemble(whole)
                else:
                    left_out += 1
        if left_out:
            message = f"{name}: left out {counted(left_out, 'trace')} with no GenAI or OpenInference span."
            warn("traces_left_out", message, name, count=left_out)

    return traces


def _tops(parents: dict[int, int]) -> dict[int, int]:
    """Each span -> its furthest ancestor."""
    tops: dict[int, int] = {}
    for start in parents:
        path: dict[int, None] = {}
        at = start
        while at in parents and at not in tops and at not in path:
            path[at] = None
            at = parents[at]
        tops |= dict.fromkeys(path, tops.get(at, at))
    return tops


# One trace from its spans: the question, the reply, and what the program did between them.


_NEVER = datetime.min.replace(tzinfo=UTC)
_MOST_ANCESTORS = 200


class _Tree:
    """The spans of a trace, in the order in which they began."""

    def __init__(self, spans: Sequence[TraceSpan]) -> None:
        # Overlapping exports repeat a span.
        distinct = {span.id or number: span for number, span in enumerate(spans)}
        self.spans = list(distinct.values())
        if all(span.start for span in self.spans if span.kind != "step"):
            self.spans.sort(key=lambda span: span.start or _NEVER)
        self._by_id = {span.id: span for span in self.spans if span.id}
        self.models = self._model_calls()
        if self.models:
            self.line = self.line_to(self.models[-1])
        else:
            tops = [span for span in self.spans if span.parent_id not in self._by_id]
            steps = [span for span in tops if span.kind == "step"]
            self.line = (steps or tops or self.spans)[:1]

    def line_to(self, span: TraceSpan) -> list[TraceSpan]:
        """From the top of the trace down to a span."""
        line = [span]
        while line[-1].parent_id in self._by_id and len(line) < _MOST_ANCESTORS:
            line.append(self._by_id[str(line[-1].parent_id)])
        return line[::-1]

    def of_kind(self, kind: str) -> list[TraceSpan]:
        """Without those inside another of the kind, which record the same work again."""
        found = []
        for span in self.spans:
            if span.kind == kind and all(above.kind != kind for above in self.line_to(span)[:-1]):
                found.append(span)
        return found

    def _model_calls(self) -> list[TraceSpan]:
        """The program's own calls: not a tool's or a guardrail's, and each once where it is wrapped."""
        calls = []
        wrappers: set[str | None] = set()
        for span in self.spans:
            if span.kind != "model":
                continue
            above = self.line_to(span)[:-1]
            if any(parent.kind not in ("step", "model") for parent in above[1:]):
                continue
            if not is_empty(span.output):
                wrappers.update(parent.id for parent in above)
            elif any(parent.kind == "model" for parent in above):
                continue
            calls.append(span)
        return [span for span in calls if span.id is None or span.id not in wrappers]


def _assemble(spans: Sequence[TraceSpan]) -> Trace:
    tree = _Tree(spans)
    top = tree.line[0]
    trace = Trace(top.trace_id or top.id, top.record, scores=top.scores)
    trace.is_one_record = len(spans) == 1 and top.is_row
    trace.group = next((span.session for span in [top, *tree.spans] if span.session), None)
    trace.time = top.start.isoformat() if top.start else None
    trace.metadata = {"name": top.name, "model": tree.line[-1].model, **top.metadata}

    question = _question(tree)
    returned = _returned(tree)
    turns = _conversation(tree, question, returned)
    calls = _calls(tree) or calls_in(since_last_question(turns or returned.turns))
    trace.take("input", question)
    trace.take("output", returned.reply)
    trace.take("messages", as_messages(turns) or None)
    if calls or _shows_every_turn(tree, returned):
        trace.take("tool_calls", as_calls(calls))
    trace.take("context", _context(tree))
    if error := _error(tree, returned):
        trace.fail(f"the request failed: {error}")
    elif returned.reply is None:
        trace.fail("the trace records no reply")
    return trace


def _question(tree: _Tree) -> Turn | None:
    given = [span for span in tree.line if span.kind != "model" and not is_empty(span.input)]
    for span in [*given[:1], *tree.models[:1]]:
        if question := question_in(span.input):
            return question
    return Turn("user", as_text(given[0].input)) if given else None


def _returned(tree: _Tree) -> Envelope:
    """The outermost output is what the user got; a model's may have been changed on its way out."""
    said = tree.models[-1].said.reply if tree.models else None
    for span in tree.line:
        is_empty_reply = span.output == "" and len(tree.spans) == 1
        if is_empty(span.output) and not is_empty_reply:
            continue
        if span.kind == "model":
            return span.said
        if span.kind == "step":
            return _program_reply(span.output, said.text if said else None)
    return Envelope([])


def _error(tree: _Tree, returned: Envelope) -> str | None:
    """An error further in, which the program got over, is no failure."""
    errors = [tree.line[0].error, returned.failure]
    if returned.reply is None or all(is_empty(span.output) for span in tree.line[:-1]):
        errors += [span.error for span in reversed(tree.line)]
    return next(filter(None, errors), None)


def _conversation(tree: _Tree, question: Turn | None, returned: Envelope) -> list[Turn]:
    reply = returned.reply
    turns = _turns_before(tree, returned)
    if not turns:
        if question is None or len(tree.spans) == 1:
            return []
        turns = [question]
    # Tools that the conversation does not show go between the question and the reply.
    if not calls_in(since_last_question(turns)):
        earlier = calls_in(turns)
        for span in tree.of_kind("tool"):
            call = _call_of(span)
            if reply and any(_is_run_of(asked, span) for asked in reply.tool_calls):
                continue
            if any(_is_run_of(shown, span) and shown.arguments == call.arguments for shown in earlier):
                continue
            turns.append(Turn("assistant", "", (call,)))
            result = span.error or ("" if span.output is None else span.output)
            turns.append(Turn("tool", as_text(result)))
    return [*turns, reply] if reply else turns


def _turns_before(tree: _Tree, returned: Envelope) -> list[Turn]:
    """The conversation up to the reply, from the fullest record of it."""
    reply = returned.reply
    for span in reversed(tree.models):
        if reply is None or (span.said.reply and turn_text(span.said.reply) == turn_text(reply)):
            turns = conversation_in(span.input)
            if last_question(turns):
                return turns + span.said.turns[:-1]
    if last_question(returned.before_reply):
        return returned.before_reply
    for span in tree.line:
        if span.kind != "model" and (turns := conversation_in(span.input)):
            return turns + returned.before_reply
    return []


def _call_of(span: TraceSpan) -> ToolCall:
    return ToolCall(span.name or "tool", {} if is_empty(span.input) else parsed(span.input))


def _is_run_of(call: ToolCall, span: TraceSpan) -> bool:
    """Some libraries name the span `tool.NAME` or `running tool: NAME`."""
    return span.name is None or span.name.endswith(call.name)


def _calls(tree: _Tree) -> list[ToolCall]:
    """Each call once, though it is recorded both where the model asks for it and where it runs."""
    makers = {id(span) for span in (*tree.models, *tree.of_kind("tool"))}
    calls: list[ToolCall] = []
    not_yet_run: list[ToolCall] = []
    for span in tree.spans:
        if id(span) not in makers:
            continue
        if span.kind == "model":
            asked = calls_in(since_last_question(span.said.turns))
            calls += asked
            not_yet_run += asked
        elif matching := [call for call in not_yet_run if _is_run_of(call, span)]:
            not_yet_run.remove(matching[0])
        else:
            calls.append(_call_of(span))
    return calls


def _shows_every_turn(tree: _Tree, returned: Envelope) -> bool:
    """Otherwise the export does not say that no tool was called."""
    if tree.models:
        return not any(is_empty(span.output) for span in tree.models)
    return last_question(returned.before_reply) is not None


def _context(tree: _Tree) -> list[str] | None:
    """The retrievers' documents, or else those that a chain returns beside its answer."""
    retrieved = [span.output for span in tree.of_kind("retriever") if span.output is not None]
    if retrieved:
        return list(dict.fromkeys(passage for output in retrieved for passage in _passages(output)))
    output = as_object(tree.line[0].output)
    documents = first_of(output, *_SOURCE_KEYS)
    return None if documents is None or output.keys().isdisjoint(_ANSWER_KEYS) else _passages(documents)


# What a span was given and what it returned, in whichever shape the traced program had them.


_ROLES = {"system", "user", "assistant", "tool"}
_CONVERSATION_KEYS = ("messages", "contents", "input", "prompt", "new_message")
_QUESTION_KEYS = ("input", "question", "query", "prompt", "user_input", "message", "contents", "text")
_ANSWER_KEYS = ("output", "answer", "response", "result", "generation", "content", "text", "reply")
_SOURCE_KEYS = ("context", "source_documents", "documents")
_TEXT_KEYS = ("page_content", "pageContent", "content", "document.content", "text")
# What chains return beside their answer.
_BYSTANDERS = {*_QUESTION_KEYS, *_SOURCE_KEYS, "chat_history", "intermediate_steps", "messages"}


def is_empty(payload: object) -> bool:
    return is_blank(payload) or payload in ({}, [], "{}", "null")


def conversation_in(payload: object) -> list[Turn]:
    """The turns of a request or of a graph's state, with any system prompt that stands beside them."""
    value = parsed(payload)
    if not isinstance(value, dict) or "role" in value:
        return _turns_in(value)
    for key in _CONVERSATION_KEYS:
        turns = _turns_in(value.get(key))
        if not turns:
            continue
        system = first_of(value, "system", "instructions") or dig(value, "config", "system_instruction")
        if system and turns[0].role != "system":
            turns = _turns_in([{"role": "system", "content": as_object(system).get("parts", system)}]) + turns
        return turns
    return []


def _turns_in(value: object) -> list[Turn]:
    try:
        turns = read_turns(value)
    except NotAConversation:
        return []
    # Any list of objects with a `type` and a `text` can be read as turns.
    return _tidied(turns) if any(turn.role in _ROLES for turn in turns) else []


def _tidied(turns: list[Turn]) -> list[Turn]:
    """Langfuse's callback gives a tool's result the tool's name as a role, and lists definitions as turns."""
    tools = {call.name for call in calls_in(turns)} - _ROLES
    kept = []
    for turn in turns:
        if turn.role in tools:
            turn = replace(turn, role="tool")
        if turn.role != "tool" or dig(turn.text, "function", "parameters") is None:
            kept.append(turn)
    return kept


def last_question(turns: list[Turn]) -> Turn | None:
    return next((turn for turn in reversed(turns) if turn.role == "user"), None)


def since_last_question(turns: list[Turn]) -> list[Turn]:
    """The turns of this request. Those before it belong to earlier traces."""
    for index in range(len(turns), 0, -1):
        if turns[index - 1].role == "user":
            return turns[index:]
    return turns


def question_in(payload: object) -> Turn | None:
    """What was asked; None where an object does not show which of its values that is."""
    if is_empty(payload):
        return None
    if turns := conversation_in(payload):
        return last_question(turns)
    value = parsed(payload)
    if isinstance(value, dict):
        arguments = {key: part for key, part in value.items() if not is_empty(part)}
        if arguments.keys() in ({"args"}, {"kwargs"}, {"inputs"}):  # a traced function's
            return question_in(*arguments.values())
        asked = [arguments[key] for key in _QUESTION_KEYS if isinstance(arguments.get(key), str)]
        value = asked[:1] or list(value.values())
    if isinstance(value, list):
        value = value[0] if len(value) == 1 else None
    return Turn("user", value) if isinstance(value, str) else None


def model_reply(payload: object) -> Envelope:
    """What a model returned. An object that is no envelope is its structured answer."""
    if envelope := open_envelope(payload):
        return envelope
    entries = objects_in(payload)
    if entries and all("toolCallId" in entry and "toolName" in entry for entry in entries):  # Vercel's AI SDK
        turns = _turns_in([{"role": "assistant", "tool_calls": entries}])
    else:
        turns = _turns_in(dig(payload, "messages") or payload)
    return Envelope(turns) if turns else _as_reply(payload)


def _program_reply(payload: object, model_text: str | None) -> Envelope:
    """What a chain, agent or function returned, given the last thing that its model said."""
    value = parsed(payload)
    if model_text and value == parsed(model_text):
        return _as_reply(model_text)
    if not isinstance(value, dict) or "role" in value or open_envelope(value):
        return model_reply(payload)
    if model_text and model_text in value.values():
        return _as_reply(model_text)
    if {"raw", "json_dict"} <= value.keys():  # CrewAI
        return _as_reply(value["raw"])
    answers = [key for key in _ANSWER_KEYS if value.get(key) is not None]
    if answers and value.keys() - {answers[0]} <= _BYSTANDERS:
        return model_reply(value[answers[0]])
    return model_reply(payload)


def _as_reply(value: object) -> Envelope:
    return Envelope([Turn("assistant", as_text(value))])


def _passages(payload: object) -> list[str]:
    """The text of each document that a retriever returned."""
    documents = first_of(as_object(payload), "documents", "output", "results", "context", "nodes")
    return [as_text(_document_text(one)) for one in as_list(payload if documents is None else documents)]


def _document_text(document: Any) -> Any:
    for holder in (document, dig(document, "kwargs"), dig(document, "document"), dig(document, "node")):
        if (text := first_of(as_object(holder), *_TEXT_KEYS)) is not None:
            return text
    return document
