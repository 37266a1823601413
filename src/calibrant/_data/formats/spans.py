"""Spans, whichever tool recorded them, and gathering those of each trace from a file."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from calibrant._data.formats.trace import Cells, Rows, Score
from calibrant._data.names import fold
from calibrant._errors import CalibrantError

MAX_WAITING_SPANS = 200_000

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


def span_kind(word: object) -> SpanKind:
    return _KINDS.get(fold(str(word)), "step")


def gathered(
    rows: Rows, name: str, spans_in: Callable[[Cells], Iterable[TraceSpan]]
) -> Callable[[], Iterator[tuple[str, list[TraceSpan]]]]:
    """The spans of each trace, with the place of its first. A trace is held only until its last is read."""

    def spans() -> Iterator[tuple[str, TraceSpan]]:
        for place, cells in rows():
            for span in spans_in(cells):
                yield place, span

    # Hashes, since the ids of a large export would take more memory than all the rest.
    keys = array("q")
    parents: dict[int, int] = {}  # of the spans that name no trace
    for number, (_, span) in enumerate(spans()):
        keys.append(hash(span.trace_id or span.id or f"span {number}"))
        if span.trace_id is None and span.id and span.parent_id:
            parents[hash(span.id)] = hash(span.parent_id)
    tops = _tops(parents)
    keys = array("q", (tops.get(key, key) for key in keys))
    ends = _last_places(keys)

    def traces() -> Iterator[tuple[str, list[TraceSpan]]]:
        waiting: dict[int, tuple[str, list[TraceSpan]]] = {}
        held = 0
        for (place, span), key, is_last in zip(spans(), keys, ends, strict=False):
            waiting.setdefault(key, (place, []))[1].append(span)
            held += 1
            if held > MAX_WAITING_SPANS:
                raise CalibrantError(
                    f"{name}, {place}: over {MAX_WAITING_SPANS:,} spans belong to traces that have not "
                    "ended. Sort the file by trace or by time, or export fewer traces."
                )
            if is_last:
                held -= len(waiting[key][1])
                yield waiting.pop(key)

    return traces


def _last_places(keys: Sequence[int]) -> bytearray:
    """True wherever a key comes for the last time."""
    is_last = bytearray(len(keys))
    seen = set()
    for number in reversed(range(len(keys))):
        is_last[number] = keys[number] not in seen
        seen.add(keys[number])
    return is_last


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
