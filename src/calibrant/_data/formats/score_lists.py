"""Scores as Langfuse, LangSmith and Phoenix record them, beside a trace or in a file of their own."""

from collections.abc import Iterator

from calibrant._data.cells import as_id, dig, first_of, is_blank, reach
from calibrant._data.formats.trace import Cells, Format, Score, Trace, each_row


def langfuse_score(cells: Cells) -> Score:
    """The source `API` may be a person or a program, so only `ANNOTATION` counts as a person's."""
    word = first_of(cells, "stringValue", "string_value")
    rater = first_of(cells, "authorUserId", "author_user_id", "authorUserName")
    value = cells.get("value") if is_blank(word) else word
    return Score(str(cells.get("name")), value, cells.get("source") == "ANNOTATION", as_id(rater))


def langsmith_score(cells: Cells) -> Score:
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


def _is_langfuse(cells: Cells) -> bool:
    has_trace = "traceId" in cells or "trace_id" in cells
    return (
        has_trace
        and {"name", "value"} <= cells.keys()
        and cells.get("source") in ("ANNOTATION", "API", "EVAL")
    )


def _is_langsmith(cells: Cells) -> bool:
    return {"run_id", "key", "feedback_source"} <= cells.keys()


def _is_phoenix(cells: Cells) -> bool:
    has_name = "annotation_name" in cells or "name" in cells
    has_subject = any(key.endswith(("span_id", "trace_id")) for key in cells)
    return has_name and has_subject and cells.get("annotator_kind") in ("HUMAN", "LLM", "CODE")


def _recognises(cells: Cells) -> bool:
    return _is_langfuse(cells) or _is_langsmith(cells) or _is_phoenix(cells)


def _traces(cells: Cells) -> Iterator[Trace]:
    """A score of one step inside a trace is no score of the trace's reply."""
    trace_id = as_id(first_of(cells, "traceId", "trace_id", "context.trace_id"))
    if _is_langfuse(cells):
        if trace_id and is_blank(first_of(cells, "observationId", "observation_id")):
            yield Trace(trace_id, cells, scores=[langfuse_score(cells)])
    elif _is_langsmith(cells):
        run_id = as_id(cells["run_id"])
        if run_id and trace_id in (None, run_id):
            yield Trace(run_id, cells, scores=[langsmith_score(cells)])
    else:
        span_id = as_id(first_of(cells, "span_id", "context.span_id"))
        yield Trace(trace_id or span_id, cells, metadata={"span_id": span_id}, scores=[phoenix_score(cells)])


SCORE_LIST = Format("score-list", "a score and its source", _recognises, _recognises, each_row(_traces))
