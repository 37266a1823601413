"""One trace from its spans: the question, the reply, and what the program did between them."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

from calibrant._data.cells import parsed
from calibrant._data.conversation import MediaTurn, calls_in
from calibrant._data.envelopes import Opened
from calibrant._data.formats.payloads import (
    conversation_in,
    is_empty,
    last_question,
    model_reply,
    passages_in,
    program_reply,
    question_in,
    since_last_question,
    sources_in,
)
from calibrant._data.formats.spans import TraceSpan, gathered
from calibrant._data.formats.trace import Cells, Rows, Trace, Traces
from calibrant._data.item import ToolCall, Turn
from calibrant._data.text import as_text, turn_text

_NEVER = datetime.min.replace(tzinfo=UTC)
_MOST_ANCESTORS = 200
_FROM_STATE = "the messages in the trace's output"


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


def assemble(spans: Sequence[TraceSpan]) -> Trace:
    tree = _Tree(spans)
    top = tree.line[0]
    trace = Trace(top.trace_id or top.id, top.record, is_one_record=len(spans) == 1, scores=top.scores)
    trace.group = next((span.session for span in [top, *tree.spans] if span.session), None)
    trace.time = top.start.isoformat() if top.start else None
    trace.metadata = {"name": top.name, "model": tree.line[-1].model, **top.metadata}

    question = _take_question(trace, tree)
    returned = _take_reply(trace, tree)
    turns = _take_conversation(trace, tree, question, returned)
    _take_calls(trace, tree, turns)
    _take_context(trace, tree)
    if failure := _failure(tree, returned):
        trace.fail(failure)
    return trace


def _whose(span: TraceSpan, tree: _Tree) -> str:
    if span is tree.line[0]:
        return "the trace's"
    return "the last model call's" if span.kind == "model" else "the outermost step's"


def _take_question(trace: Trace, tree: _Tree) -> MediaTurn | None:
    given = [span for span in tree.line if span.kind != "model" and not is_empty(span.input)]
    for span in [*given[:1], *tree.models[:1]]:
        if question := question_in(span.input):
            turn, media = question
            whose = "the first model call's" if span.kind == "model" else _whose(span, tree)
            trace.take("input", turn.text, f"{whose} input", media)
            return question
    for span in given[:1]:
        trace.take("input", as_text(span.input), f"{_whose(span, tree)} input")
        return Turn("user", as_text(span.input)), None
    return None


def _take_reply(trace: Trace, tree: _Tree) -> Opened | None:
    """The outermost output is what the user got; a model's may have been changed on its way out."""
    model_text = None
    if tree.models and (said := model_reply(tree.models[-1].output).reply):
        model_text = said[0].text
    for span in tree.line:
        is_empty_reply = span.output == "" and len(tree.spans) == 1
        if span.kind not in ("step", "model") or (is_empty(span.output) and not is_empty_reply):
            continue
        if span.kind == "model":
            returned = model_reply(span.output)
        else:
            returned = program_reply(span.output, model_text)
        if returned.reply:
            turn, media = returned.reply
            trace.take("output", turn_text(turn), f"{_whose(span, tree)} output", media)
        return returned
    return None


def _failure(tree: _Tree, returned: Opened | None) -> str | None:
    # An error further in that the program got over is no failure.
    errors = [tree.line[0].error, returned and returned.failure]
    has_reply = returned is not None and returned.reply is not None
    if not has_reply or all(is_empty(span.output) for span in tree.line[:-1]):
        errors += [span.error for span in reversed(tree.line)]
    for error in errors:
        if error:
            return f"the request failed: {error}"
    return None if has_reply else "the trace records no reply"


def _take_conversation(
    trace: Trace, tree: _Tree, question: MediaTurn | None, returned: Opened | None
) -> list[MediaTurn]:
    reply = returned.reply if returned else None
    turns, origin = _turns_before(tree, returned)
    if not turns:
        if question is None or len(tree.spans) == 1:
            return returned.turns if returned else []
        turns = [question]
    # Tools that the conversation does not show go between the question and the reply.
    if not calls_in(since_last_question(turns)):
        earlier = calls_in(turns)
        for span in tree.of_kind("tool"):
            call = _call_of(span)
            if reply and any(_is_run_of(asked, span) for asked in reply[0].tool_calls):
                continue
            if any(_is_run_of(shown, span) and shown.arguments == call.arguments for shown in earlier):
                continue
            turns.append((Turn("assistant", "", (call,)), None))
            result = span.error or ("" if span.output is None else span.output)
            turns.append((Turn("tool", as_text(result)), None))
    if reply:
        turns.append(reply)
    trace.take_turns(turns, origin)
    return turns


def _turns_before(tree: _Tree, returned: Opened | None) -> tuple[list[MediaTurn], str]:
    """The conversation up to the reply, from the fullest record of it."""
    reply = returned.reply if returned else None
    leading = []
    if returned and reply:
        leading = returned.turns[: max(i for i, turn in enumerate(returned.turns) if turn == reply)]
    for span in reversed(tree.models):
        said = model_reply(span.output)
        if reply is None or (said.reply and turn_text(said.reply[0]) == turn_text(reply[0])):
            turns = conversation_in(span.input)
            if last_question(turns):
                return turns + said.turns[:-1], "the messages of the model call that replied"
    if last_question(leading):
        return leading, _FROM_STATE
    for span in tree.line:
        if span.kind != "model" and (turns := conversation_in(span.input)):
            return turns + leading, f"the messages in {_whose(span, tree)} input"
    return [], "the input, the tools' spans and the output"


def _call_of(span: TraceSpan) -> ToolCall:
    return ToolCall(span.name or "tool", {} if is_empty(span.input) else parsed(span.input))


def _is_run_of(call: ToolCall, span: TraceSpan) -> bool:
    """Some libraries name the span `tool.NAME` or `running tool: NAME`."""
    return span.name is None or span.name.endswith(call.name)


def _take_calls(trace: Trace, tree: _Tree, turns: list[MediaTurn]) -> None:
    """Each call once, though it is recorded both where the model asks for it and where it runs."""
    makers = {id(span) for span in (*tree.models, *tree.of_kind("tool"))}
    calls: list[ToolCall] = []
    not_yet_run: list[ToolCall] = []
    for span in tree.spans:
        if id(span) not in makers:
            continue
        if span.kind == "model":
            asked = calls_in(since_last_question(model_reply(span.output).turns))
            calls += asked
            not_yet_run += asked
        elif matching := [call for call in not_yet_run if _is_run_of(call, span)]:
            not_yet_run.remove(matching[0])
        else:
            calls.append(_call_of(span))
    if calls:
        trace.take_calls(calls, "the model calls and the tools' spans")
    elif calls := calls_in(since_last_question(turns)):
        trace.take_calls(calls, "the turns after the last question")
    elif _shows_every_turn(trace, tree):
        trace.take_calls([], "the model calls and the tools' spans")


def _shows_every_turn(trace: Trace, tree: _Tree) -> bool:
    """Otherwise the export does not say that no tool was called."""
    if tree.models:
        return not any(is_empty(span.output) for span in tree.models)
    return trace.origins.get("messages") == _FROM_STATE


def _take_context(trace: Trace, tree: _Tree) -> None:
    retrievers = [span for span in tree.of_kind("retriever") if span.output is not None]
    if not retrievers:
        trace.take("context", sources_in(tree.line[0].output), "the documents in the trace's output")
        return
    passages: dict[str, None] = {}
    for span in retrievers:
        passages |= dict.fromkeys(passages_in(span.output))
    trace.take("context", list(passages), "the retrievers' documents")


def assembling(spans_in: Callable[[Cells], Iterable[TraceSpan]]) -> Callable[[Rows, str], Traces]:
    """The reader of a format whose rows hold spans, in any order."""

    def reader(rows: Rows, name: str) -> Traces:
        spans_of_each = gathered(rows, name, spans_in)
        return lambda: ((place, assemble(spans)) for place, spans in spans_of_each())

    return reader
