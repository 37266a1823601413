"""Spans, whichever tool recorded them: those of each trace are gathered, and then assembled into one item."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

from calibrant._answer import warn
from calibrant._data import conversation
from calibrant._data.cells import (
    as_list,
    as_object,
    dig,
    first_of,
    fold,
    has_words,
    is_blank,
    objects_in,
    parsed,
    without,
)
from calibrant._data.conversation import calls_in, conversation_in, last_question, since_last_question
from calibrant._data.formats.trace import Cells, Format, Score, Trace, Traces
from calibrant._data.item import ToolCall, Turn, as_text, turn_text
from calibrant._data.unwrapping import Envelope, open_envelope
from calibrant._errors import CalibrantError, counted, excerpt

MAX_WAITING_SPANS = 200_000
EVALUATORS = "langfuse-llm-as-a-judge"
SPAN_ORIGINS = {
    "input": "the trace's input or its first model call",
    "output": "the outermost output above the last model call",
    "context": "the retrieved documents",
    "messages": "the conversation that led to the reply",
    "tool_calls": "the model calls and the tools' spans",
    "tool_log": "the tools' spans",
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
    unread: str | None = None  # why the trace cannot be put together: what is not understood of this span
    session: object = None
    model: object = None
    metadata: dict[str, Any] = field(default_factory=dict)
    scores: list[Score] = field(default_factory=list)
    is_row: bool = True  # the file could as well be read as a table of such spans
    involves_a_model: bool = True  # a trace with no such span is one of a service's other requests
    is_evaluator: bool = False  # the tool's own judge made it, and not the user's program

    @cached_property
    def said(self) -> Envelope:
        """What it returned, where it is a model call."""
        return model_reply(self.output)


def span_kind(word: object) -> SpanKind:
    return _KINDS.get(fold(str(word)), "step")


def unknown_type(word: object, types: str) -> str | None:
    """For a tool that has only these types of span. One of another type may hold the reply."""
    if fold(str(word)) in types.lower().split():
        return None
    return "a span with no type" if is_blank(word) else f"a span of the unknown type `{excerpt(word, 40)}`"


def assembling(spans: Callable[[], Iterator[tuple[str, TraceSpan]]], name: str, reader: Format) -> Traces:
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
        held = 0
        left_out: Counter[str] = Counter()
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
                whole = reader.join(whole)
                if any(span.is_evaluator for span in whole):
                    left_out[f"in the environment {EVALUATORS}, where Langfuse runs its own judge"] += 1
                elif not any(span.involves_a_model for span in whole):
                    left_out["with no GenAI or OpenInference span"] += 1
                else:
                    yield first_place, _assemble(whole)
        for why, count in left_out.items():
            warn("traces_left_out", f"{name}: left out {counted(count, 'trace')} {why}.", name, count=count)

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
        self.tools = self.of_kind("tool")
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
        alike = [span for span in self.spans if span.kind == kind]
        return [span for span in alike if all(above.kind != kind for above in self.line_to(span)[:-1])]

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
    inner = [score for span in tree.spans for score in span.scores if score not in top.scores]
    scores = top.scores + [score._replace(on_step=True) for score in inner]
    trace = Trace(top.trace_id or top.id, top.record, scores=scores)
    trace.is_one_record = len(spans) == 1 and top.is_row
    trace.group = next((span.session for span in [top, *tree.spans] if span.session), None)
    trace.time = top.start.isoformat() if top.start else None
    trace.metadata = {"name": top.name, "model": tree.line[-1].model, "trace_id": top.trace_id} | top.metadata

    question = _question(tree)
    returned = _returned(tree)
    turns = _conversation(tree, question, returned)
    calls = _calls(tree) or calls_in(since_last_question(turns or returned.turns))
    trace.take("input", question)
    if tree.models and question is None and not turns:
        trace.problems["input"] = "the trace does not record what the model was asked"
    trace.take("output", returned.reply)
    trace.take_turns("messages", turns)
    if calls or _shows_every_turn(tree, returned):
        trace.take_calls(calls)
    trace.take_turns("tool_log", _not_in(turns, tree, returned))
    if (documents := _documents(tree)) is not None:
        _take_documents(trace, documents)
    if error := _error(tree, returned):
        trace.fail(f"the request failed: {error}")
    elif unread := next((span.unread for span in tree.spans if span.unread), None):
        trace.fail(f"the trace holds {unread}")
    elif problem := returned.problem():
        trace.fail(problem if returned.turns else "the trace records no reply")
    return trace


def _question(tree: _Tree) -> Turn | None:
    given = [span for span in tree.line if span.kind != "model" and not is_empty(span.input)]
    for span in [*given[:1], *tree.models[:1]]:
        if question := question_in(span.input):
            return question
    given += [span for span in tree.models[:1] if not (is_empty(span.input) or conversation_in(span.input))]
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
    recent = since_last_question(turns)
    if not calls_in(recent):
        earlier = calls_in(turns)
        for span in tree.tools:
            call = _call_of(span)
            if reply and any(_is_run_of(asked, span) for asked in reply.tool_calls):
                continue
            if any(_is_run_of(shown, span) and shown.arguments == call.arguments for shown in earlier):
                continue
            asked, result = _turns_of(span)
            if alike := [turn for turn in recent if (turn.role, turn.text) == ("tool", result.text)]:
                turns.insert(turns.index(alike[0]), asked)  # only the call was lacking
            else:
                turns += [asked, result]
    return [*turns, reply] if reply else turns


def _turns_of(tool: TraceSpan) -> list[Turn]:
    result = tool.error or ("" if tool.output is None else tool.output)
    return [Turn("assistant", "", (_call_of(tool),)), Turn("tool", as_text(result), failure=tool.error)]


def _not_in(turns: list[Turn], tree: _Tree, returned: Envelope) -> list[Turn]:
    """What the program did, as far as its conversation does not show it."""
    log = [] if turns else since_last_question(returned.log)
    shown = calls_in([*turns, *log, *returned.turns])
    for span in tree.tools:
        if matching := [call for call in shown if _is_run_of(call, span)]:
            shown.remove(next((call for call in matching if call == _call_of(span)), matching[0]))
        else:
            log += _turns_of(span)
    return log


def _turns_before(tree: _Tree, returned: Envelope) -> list[Turn]:
    """The conversation up to the reply, from the fullest record of it."""
    reply = returned.reply
    for span in reversed(tree.models):
        if reply is None or (span.said.reply and turn_text(span.said.reply) == turn_text(reply)):
            turns = conversation_in(span.input)
            if last_question(turns):
                return turns + span.said.before_reply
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
    makers = set(map(id, tree.models + tree.tools))
    calls: list[ToolCall] = []
    not_yet_run: list[ToolCall] = []
    for span in (span for span in tree.spans if id(span) in makers):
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


def _documents(tree: _Tree) -> list[Any] | None:
    """The retrievers' documents, or else those that a chain returns beside its answer."""
    retrieved = [span.output for span in tree.of_kind("retriever") if span.output is not None]
    if not retrieved:
        output = as_object(tree.line[0].output)
        retrieved = [first_of(output, *_SOURCE_KEYS)]
        if retrieved == [None] or output.keys().isdisjoint(_ANSWER_KEYS):
            return None
    documents: list[Any] = []
    for payload in retrieved:
        listed = first_of(as_object(payload), "documents", "output", "results", "context", "nodes")
        documents += map(conversation.document_text, as_list(payload if listed is None else listed))
    return documents


def _take_documents(trace: Trace, documents: list[Any]) -> None:
    """A tracer may record only the ids of documents, which are no context."""
    named = [as_object(one).get("document", one) for one in documents if isinstance(one, dict)]
    ids = [one["id"] for one in named if "id" in as_object(one) and not has_words(without(one, "id"))]
    if not ids:
        trace.take("context", list(dict.fromkeys(map(as_text, documents))))
        return
    trace.metadata["retrieved_ids"] = ids
    warn("documents_without_text", "The traces record the ids of retrieved documents, and not their text.")
    if len(ids) < len(documents):
        trace.problems["context"] = "the trace records the text of only some of its documents"


# What a span was given and what it returned, in whichever shape the traced program had them.


_QUESTION_KEYS = ("input", "question", "query", "prompt", "user_input", "message", "contents", "text")
_ANSWER_KEYS = ("output", "answer", "response", "result", "generation", "content", "text", "reply")
_SOURCE_KEYS = ("context", "source_documents", "documents")
# What chains return beside their answer.
_BYSTANDERS = {*_QUESTION_KEYS, *_SOURCE_KEYS, "chat_history", "intermediate_steps", "messages"}


def is_empty(payload: object) -> bool:
    return is_blank(payload) or payload in ({}, [], "{}", "null")


def question_in(payload: object) -> Turn | None:
    """What was asked; None where an object does not show which of its values that is."""
    if is_empty(payload):
        return None
    if turns := conversation_in(payload):
        return last_question(turns)
    value = parsed(payload)
    if isinstance(value, dict):
        arguments = {key: part for key, part in value.items() if not is_empty(part)}
        if arguments.keys() in ({"args"}, {"kwargs"}, {"inputs"}, {"request"}):  # a traced function's
            return question_in(*arguments.values())
        asked = [arguments[key] for key in _QUESTION_KEYS if isinstance(arguments.get(key), str)]
        value = asked[:1] or list(value.values())
    if isinstance(value, list):
        value = value[0] if len(value) == 1 else None
    return Turn("user", value) if isinstance(value, str) else None


def model_reply(payload: object) -> Envelope:
    """What a model returned. An object that is no envelope is its structured answer."""
    if envelope := open_envelope(payload):
        return envelope._replace(turns=conversation.tidied(envelope.turns))
    messages, entries = dig(payload, "messages") or payload, objects_in(payload)
    if entries and all("toolCallId" in entry and "toolName" in entry for entry in entries):  # Vercel's AI SDK
        messages = [{"role": "assistant", "tool_calls": entries}]
    turns = conversation.turns_in(messages)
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
