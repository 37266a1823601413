"""Spans, whichever tool recorded them, and gathering those of each trace from a file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from calibrant._data.formats.trace import Cells, Rows, Score
from calibrant._errors import CalibrantError

MAX_WAITING_SPANS = 200_000

# A `step` is part of the program. An `aside`, such as a guardrail, is not on the way to the reply.
Kind = Literal["model", "tool", "retriever", "step", "aside"]
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "generation", "chat_model", "chat", "text_completion"), "model"),
    **dict.fromkeys(("generate_content", "completion"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("retriever", "retrieval"), "retriever"),
    **dict.fromkeys(("embedding", "embeddings", "reranker", "guardrail", "evaluator", "event"), "aside"),
}


@dataclass
class Span:
    id: str | None
    trace_id: str | None
    parent_id: str | None
    record: Cells
    kind: Kind = "step"
    name: str | None = None
    start: datetime | None = None
    input: Any = None
    output: Any = None
    error: str | None = None
    session: object = None
    model: object = None
    metadata: dict[str, Any] = field(default_factory=dict)
    scores: list[Score] = field(default_factory=list)


def span_kind(word: object) -> Kind:
    return _KINDS.get(str(word).lower(), "step")


def gathered(
    rows: Rows, name: str, spans_in: Callable[[Cells], Iterable[Span]]
) -> Callable[[], Iterator[tuple[str, list[Span]]]]:
    """The spans of each trace, with the place of its first. A trace is held only until its last is read."""

    def spans() -> Iterator[tuple[str, Span]]:
        for place, cells in rows():
            for span in spans_in(cells):
                yield place, span

    last_of: dict[str, int] = {}  # a trace -> the number of its last span
    parents: dict[str, str] = {}  # of the spans that name no trace
    count = 0
    for _, span in spans():
        last_of[_own_key(span, count)] = count
        if span.trace_id is None and span.id and span.parent_id:
            parents[span.id] = span.parent_id
        count += 1
    tops = _tops(parents)
    for key, top in tops.items():
        if key != top and key in last_of:
            last_of[top] = max(last_of.get(top, 0), last_of.pop(key))
    is_last = bytearray(count)
    for number in last_of.values():
        is_last[number] = True

    def traces() -> Iterator[tuple[str, list[Span]]]:
        waiting: dict[str, tuple[str, list[Span]]] = {}
        held = 0
        for number, (place, span) in zip(range(count), spans(), strict=False):
            key = _own_key(span, number)
            key = tops.get(key, key)
            waiting.setdefault(key, (place, []))[1].append(span)
            held += 1
            if held > MAX_WAITING_SPANS:
                raise CalibrantError(
                    f"{name}, {place}: over {MAX_WAITING_SPANS:,} spans belong to traces that have not "
                    "ended. Sort the file by trace or by time, or export fewer traces."
                )
            if is_last[number]:
                held -= len(waiting[key][1])
                yield waiting.pop(key)

    return traces


def _own_key(span: Span, number: int) -> str:
    return span.trace_id or span.id or f"span {number}"


def _tops(parents: dict[str, str]) -> dict[str, str]:
    """Each span -> its furthest ancestor."""
    tops: dict[str, str] = {}
    for start in parents:
        path: dict[str, None] = {}
        at = start
        while at in parents and at not in tops and at not in path:
            path[at] = None
            at = parents[at]
        tops |= dict.fromkeys(path, tops.get(at, at))
    return tops
