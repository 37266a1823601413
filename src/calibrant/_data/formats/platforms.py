"""The exports of Langfuse and LangSmith, and the lists of scores that they and Phoenix keep."""

from collections.abc import Iterator
from typing import Any

from calibrant._answer import warn
from calibrant._data.cells import (
    as_id,
    as_list,
    as_object,
    dig,
    first_of,
    fold,
    is_blank,
    objects_in,
    parsed,
    reach,
    unquoted,
    without,
)
from calibrant._data.formats.spans import EVALUATORS, TraceSpan, span_kind, unknown_type
from calibrant._data.formats.trace import Cells, Format, Score, Trace, moment, respelled
from calibrant._data.tables.columns import ITEM_NAMES, folded_names
from calibrant._errors import CalibrantError, excerpt

# Langfuse: a trace's download, traces from the API or the table's export, and lists of observations.


_TYPES = "SPAN GENERATION EVENT AGENT TOOL CHAIN RETRIEVER EVALUATOR EMBEDDING GUARDRAIL"
_TRACE_MARKS = {"bookmarked", "htmlPath", "projectId", "public", "release"}
_OWN_LISTS = {"tags", "traceTags", "comments", "corrections", "toolCalls", "toolCallNames", "toolDefinitions"}
_LANGFUSE_KEYS = (
    "id name type timestamp input output metadata level bookmarked public release traceId sessionId "
    "environment startTime parentObservationId statusMessage htmlPath projectId"
)
_FIELD_NAMES = folded_names(ITEM_NAMES)


def _camel(cells: Cells) -> dict[str, Any]:
    """The Python SDK and exports to blob storage spell the keys with underscores."""
    return respelled(cells, _LANGFUSE_KEYS)


def _is_observation(record: Cells) -> bool:
    return "traceId" in record and str(record.get("type")).strip().upper() in _TYPES.split()


def _is_download(record: Cells) -> bool:
    if not isinstance(record.get("observations"), list) or "output" in record:
        return False
    return "id" in as_object(record.get("trace")) or ("id" not in record and _has_observations(record))


def _has_observations(record: Cells) -> bool:
    return any(_is_observation(_camel(one)) for one in objects_in(record.get("observations")))


def _is_langfuse(record: Cells) -> bool:
    if _is_download(record):
        return True
    if _is_observation(record):
        return {"id", "startTime", "parentObservationId"} <= record.keys()
    if _has_observations(record):
        return "id" in record
    has_marks = len(_TRACE_MARKS & record.keys()) > 1 or "htmlPath" in record
    return has_marks and {"id", "timestamp", "sessionId", "input", "output"} <= record.keys()


def _langfuse_span(cells: Cells, trace_id: str | None, id: str | None) -> TraceSpan:
    record = _camel(cells)
    # Downloads and CSV files hold these as JSON text, and a blank for none.
    payloads = {key: unquoted(record.get(key)) for key in ("input", "output") if record.get(key) != ""}
    span = TraceSpan(
        id=id,
        trace_id=trace_id,
        parent_id=None,
        record=cells,
        name=as_id(record.get("name")),
        start=moment(record.get("startTime") or record.get("timestamp")),
        **payloads,
        session=record.get("sessionId"),
        model=record.get("model"),
        is_evaluator=record.get("environment") == EVALUATORS,
    )
    for column, value in without(cells, "input", "output", "observations", "scores").items():
        if _is_score_column(column, value):
            span.scores.append(Score(column, parsed(value)))
            if fold(column) in _FIELD_NAMES:
                continue
        span.metadata[column] = parsed(unquoted(value)) if column == "metadata" else value
    span.scores += map(_langfuse_score, objects_in(record.get("scores")))
    return span


def _is_score_column(column: str, cell: object) -> bool:
    """The table's export has a list of values under each score's name, and does not say who gave them."""
    values = parsed(cell)
    if column in _OWN_LISTS or not isinstance(values, list) or not values:
        return False
    if fold(column) in _FIELD_NAMES:
        return all(isinstance(value, int | float) for value in values)
    return all(isinstance(value, int | float | str) for value in values)


def _observation(cells: Cells) -> TraceSpan:
    record = _camel(cells)
    span = _langfuse_span(cells, as_id(record.get("traceId")), as_id(record.get("id")))
    span.kind, span.unread = span_kind(record.get("type")), unknown_type(record.get("type"), _TYPES)
    # Before Langfuse had types for them, a tool was known only by the attributes of its span.
    attributes = as_object(dig(unquoted(record.get("metadata")), "attributes"))
    if span.kind == "step" and span.output is not None:
        span.kind = span_kind(attributes.get("openinference.span.kind"))
        if tool := as_id(attributes.get("gen_ai.tool.name")):
            span.kind, span.name = "tool", tool
    span.parent_id = as_id(record.get("parentObservationId"))
    span.metadata["span_id"] = span.id
    if record.get("level") == "ERROR":
        span.error = excerpt(record.get("statusMessage") or "its level is ERROR", 200)
    return span


def _langfuse_spans(cells: Cells) -> Iterator[TraceSpan]:
    if _is_observation(cells):
        yield _observation(cells)
        return
    record = as_object(cells.get("trace")) if _is_download(cells) else cells
    observations = objects_in(cells.get("observations")) or objects_in(record.get("observations"))
    spans = [_observation(observation) for observation in observations]
    ids = {span.id for span in spans if span.id}
    tops = [span for span in spans if span.parent_id not in ids]
    if record:
        trace_id = as_id(record.get("id"))
        trace = _langfuse_span(record, trace_id, f"trace {trace_id}")  # an observation may have the same id
        for span in spans:
            span.trace_id = trace_id
            if span.parent_id not in ids:
                span.parent_id = trace.id
        tops = [trace]
        spans.insert(0, trace)
    if record is not cells:  # a download has its scores beside the trace
        for span in tops:
            span.scores += map(_langfuse_score, objects_in(cells.get("scores")))
    yield from spans


LANGFUSE = Format("langfuse", ("id",), _is_langfuse, _langfuse_spans, keys=_LANGFUSE_KEYS)


# LangSmith: a row for each run, or top runs with their `child_runs`.


_READ_OR_BULKY = ("inputs", "outputs", "child_runs", "events", "serialized", "extra", "feedback_stats")
_RUN_KEYS = "id name run_type inputs outputs error extra start_time trace_id parent_run_id feedback_stats"
_RUN_TYPES = "chain llm chatmodel tool retriever embedding prompt parser"
_PARENT_KEYS = ("trace_id", "parent_run_id", "parent_run_ids", "child_runs")
# A run's own `session_id` is its project, and no chat.
_THREAD_KEYS = ("thread_id", "session_id", "conversation_id")


def _is_langsmith(cells: Cells) -> bool:
    if "inputs" not in cells or not isinstance(parsed(cells["inputs"]) or {}, dict):
        return False
    return "run_type" in cells or "dotted_order" in cells or {"id", "outputs", "start_time"} <= cells.keys()


def _text(value: object) -> str | None:
    """Scripts often write a run's values with `str()`."""
    return None if value == "None" else as_id(value)


def _run_scores(run: Cells) -> Iterator[Score]:
    # These averages mix people's feedback with models'.
    for name, statistics in as_object(run.get("feedback_stats")).items():
        yield Score(name, dig(statistics, "avg"))
    for feedback in objects_in(first_of(run, "feedback", "feedbacks")):
        if "key" in feedback:
            yield _langsmith_score(feedback)


def _run_spans(run: Cells, parent: TraceSpan | None = None) -> Iterator[TraceSpan]:
    metadata = as_object(dig(run, "extra", "metadata") or run.get("metadata"))
    ancestors = [None, *as_list(run.get("parent_run_ids"))]  # from the top run down
    span = TraceSpan(
        id=as_id(first_of(run, "id", "run_id")),
        trace_id=_text(run.get("trace_id")),
        parent_id=_text(run.get("parent_run_id")) or _text(ancestors[-1]),
        record=run,
        kind=span_kind(run.get("run_type")),
        name=as_id(run.get("name")),
        start=moment(run.get("start_time")),
        input=parsed(run.get("inputs")),
        output=None if run.get("outputs") in ("", "None") else parsed(run.get("outputs")),
        session=run.get("thread_id") or first_of(metadata, *_THREAD_KEYS),
        model=metadata.get("ls_model_name"),
        metadata={**without(run, *_READ_OR_BULKY, "feedback", "feedbacks"), "metadata": metadata},
        scores=list(_run_scores(run)),
    )
    if error := _text(run.get("error")):
        span.error = excerpt(error, 200)
    if parent:
        span.trace_id, span.parent_id = parent.trace_id, parent.id
    elif run.keys().isdisjoint(_PARENT_KEYS):
        message = "A LangSmith run has no `trace_id` or `parent_run_id`, so each is an item."
        warn("runs_without_traces", f"{message} If some are steps of a trace, export those keys too.")
    if span.parent_id:
        span.unread = unknown_type(run.get("run_type"), _RUN_TYPES)
    elif span.kind == "tool" and span.trace_id not in (None, span.id):  # a model call may be the tool's own
        span.unread = "runs that do not name their parents. Export `parent_run_id` or `parent_run_ids` too"
    children = objects_in(run.get("child_runs"))
    if children and not span.parent_id:
        span.trace_id = span.trace_id or span.id
    if span.kind == "tool":  # the SDK puts a bare argument or result under a key of its own
        span.input = _bare(span.input, "input")
        span.output = _bare(span.output, "output")
    yield span
    for child in children:
        yield from _run_spans(child, span)


def _bare(payload: object, key: str) -> object:
    return payload[key] if isinstance(payload, dict) and payload.keys() == {key} else payload


LANGSMITH = Format("langsmith", ("inputs", "run_type"), _is_langsmith, _run_spans, keys=_RUN_KEYS)


# Scores, beside a trace or in a file of their own.


_NO_TRACE = "no trace"  # the id of a score of a session or an experiment


def _langfuse_score(cells: Cells) -> Score:
    """The source `API` may be a person or a program, so only `ANNOTATION` counts as a person's."""
    word = first_of(cells, "stringValue", "string_value")
    rater = first_of(cells, "authorUserId", "author_user_id", "authorUserName")
    value = cells.get("value") if is_blank(word) else word
    observation = first_of(cells, "observationId", "observation_id")
    on_step = not is_blank(observation) or reach(cells, "subject.kind") not in (None, "trace")
    return Score(str(cells.get("name")), value, cells.get("source") == "ANNOTATION", as_id(rater), on_step)


def _langsmith_score(cells: Cells) -> Score:
    """Feedback from the source `app` was given on LangSmith's own pages."""
    source = cells.get("feedback_source")
    rater = dig(source, "user_name") or dig(source, "user_id")
    value = cells.get("score") if is_blank(cells.get("value")) else cells["value"]
    return Score(str(cells.get("key")), value, dig(source, "type") == "app", as_id(rater))


def phoenix_score(cells: Cells) -> Score:
    values = [reach(cells, path) for path in ("result.label", "label", "result.score", "score")]
    value = next((value for value in values if not is_blank(value)), None)
    rater = as_id(cells.get("user_id")) or as_id(cells.get("identifier"))
    name = str(first_of(cells, "annotation_name", "name"))
    return Score(name, value, cells.get("annotator_kind") == "HUMAN", rater)


def _scored_traces(cells: Cells) -> list[Trace]:
    """The trace that a row scores, or none where the row is no score."""
    trace_id = as_id(first_of(cells, "traceId", "trace_id", "context.trace_id"))
    has_trace = not cells.keys().isdisjoint(("traceId", "trace_id", "subject", "subject.id", "projectId"))
    if has_trace and cells.get("source") in ("ANNOTATION", "API", "EVAL") and {"name", "value"} <= set(cells):
        score = _langfuse_score(cells)
        subject = trace_id or reach(cells, "subject.traceId") or reach(cells, "subject.id")
        if not subject and cells.keys().isdisjoint(("traceId", "trace_id")):
            raise CalibrantError("Langfuse's scores do not say what they are of. Export their `subject` too.")
        score = score if subject else score._replace(on_step=True)
        return [Trace(subject or _NO_TRACE, cells, scores=[score])]
    if {"run_id", "key", "feedback_source"} <= cells.keys():
        run_id = as_id(cells["run_id"])
        score = _langsmith_score(cells)._replace(on_step=not run_id or trace_id not in (None, run_id))
        return [Trace(trace_id or run_id or _NO_TRACE, cells, scores=[score])]
    has_name = "annotation_name" in cells or "name" in cells
    has_subject = any(key.endswith(("span_id", "trace_id")) for key in cells)
    if has_name and has_subject and cells.get("annotator_kind") in ("HUMAN", "LLM", "CODE"):
        span_id, score = as_id(first_of(cells, "span_id", "context.span_id")), phoenix_score(cells)
        return [Trace(trace_id or span_id, cells, metadata={"span_id": span_id}, scores=[score])]
    return []


SCORE_LIST = Format("score-list", (), lambda cells: bool(_scored_traces(cells)), _scored_traces, {})
