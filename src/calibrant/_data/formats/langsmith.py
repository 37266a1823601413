"""LangSmith runs: a row for each run, or top runs with their `child_runs`."""

from collections.abc import Iterator
from itertools import islice

from calibrant._data.cells import as_id, as_object, dig, first_of, objects_in, parsed
from calibrant._data.formats.assembly import assembling
from calibrant._data.formats.score_lists import langsmith_score
from calibrant._data.formats.spans import TraceSpan, span_kind
from calibrant._data.formats.trace import Cells, Format, Rows, Score, Traces, moment, without
from calibrant._errors import excerpt
from calibrant._notices import warn

_READ_OR_BULKY = ("inputs", "outputs", "child_runs", "events", "serialized", "extra", "feedback_stats")
_KEYS = "id name run_type inputs outputs error extra start_time trace_id parent_run_id feedback_stats"
# A run's own `session_id` is its project, and no chat.
_THREAD_KEYS = ("thread_id", "session_id", "conversation_id")


def _accepts(cells: Cells) -> bool:
    return "inputs" in cells or "run_type" in cells


def _recognises(cells: Cells) -> bool:
    if "inputs" not in cells or not isinstance(parsed(cells["inputs"]) or {}, dict):
        return False
    return "run_type" in cells or "dotted_order" in cells or {"id", "outputs", "start_time"} <= cells.keys()


def _text(value: object) -> str | None:
    """Scripts often write a run's values with `str()`."""
    return None if value == "None" else as_id(value)


def _scores(run: Cells) -> Iterator[Score]:
    # These averages mix people's feedback with models'.
    for name, statistics in as_object(run.get("feedback_stats")).items():
        yield Score(name, dig(statistics, "avg"))
    for feedback in objects_in(first_of(run, "feedback", "feedbacks")):
        if "key" in feedback:
            yield langsmith_score(feedback)


def _spans(run: Cells, parent: TraceSpan | None = None) -> Iterator[TraceSpan]:
    metadata = as_object(dig(run, "extra", "metadata") or run.get("metadata"))
    span = TraceSpan(
        id=as_id(first_of(run, "id", "run_id")),
        trace_id=_text(run.get("trace_id")),
        parent_id=_text(run.get("parent_run_id")),
        record=run,
        kind=span_kind(run.get("run_type")),
        name=as_id(run.get("name")),
        start=moment(run.get("start_time")),
        input=parsed(run.get("inputs")),
        output=None if run.get("outputs") in ("", "None") else parsed(run.get("outputs")),
        session=run.get("thread_id") or first_of(metadata, *_THREAD_KEYS),
        model=metadata.get("ls_model_name"),
        metadata={**without(run, *_READ_OR_BULKY, "feedback", "feedbacks"), "metadata": metadata},
        scores=list(_scores(run)),
    )
    if error := _text(run.get("error")):
        span.error = excerpt(error, 200)
    if parent:
        span.trace_id, span.parent_id = parent.trace_id, parent.id
    children = objects_in(run.get("child_runs"))
    if children and not span.parent_id:
        span.trace_id = span.trace_id or span.id
    if span.kind == "tool":  # the SDK puts a bare argument or result under a key of its own
        span.input = _bare(span.input, "input")
        span.output = _bare(span.output, "output")
    yield span
    for child in children:
        yield from _spans(child, span)


def _bare(payload: object, key: str) -> object:
    if isinstance(payload, dict) and payload.keys() == {key}:
        return payload[key]
    return payload


def _read(rows: Rows, name: str) -> Traces:
    for _, run in islice(rows(), 1):
        if run.keys().isdisjoint(("trace_id", "parent_run_id", "child_runs")):
            warn(
                f"{name}: the runs have no `trace_id` or `parent_run_id`, so each is an item. If some are "
                "steps inside a trace, export them with those keys."
            )
    return assembling(_spans)(rows, name)


LANGSMITH = Format("langsmith", "`inputs` or `run_type`", _accepts, _recognises, _read, _KEYS)
