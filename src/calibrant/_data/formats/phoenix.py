"""OpenInference spans, as Phoenix's API and DataFrames give them, and as OpenTelemetry's SDK prints them."""

from collections.abc import Iterator
from typing import Any

from calibrant._data.cells import as_id, as_object, dig, first_of, objects_in
from calibrant._data.formats.assembly import assembling
from calibrant._data.formats.attributes import PREFIXES, describe
from calibrant._data.formats.score_lists import phoenix_score
from calibrant._data.formats.spans import TraceSpan
from calibrant._data.formats.trace import Cells, Format, moment
from calibrant._errors import excerpt

_OWN_COLUMNS = ("attributes", "context", "events", "status", "annotations", "span_annotations", "resource")
_KEYS = "id name attributes context span_kind parent_id start_time status_code status_message"
_KINDS = {"LLM", "CHAIN", "AGENT", "TOOL", "RETRIEVER", "EMBEDDING", "RERANKER", "GUARDRAIL", "UNKNOWN"}


def _attributes(cells: Cells) -> dict[str, Any]:
    attributes = dict(as_object(cells.get("attributes")))
    for column, value in cells.items():
        if column.startswith("attributes."):
            attributes[column.removeprefix("attributes.")] = value
    return attributes


def _context(cells: Cells, key: str) -> str | None:
    return as_id(dig(cells, "context", key) or first_of(cells, f"context.{key}", key))


def _accepts(cells: Cells) -> bool:
    return any(column.split(".")[0] == "attributes" for column in cells)


def _recognises(cells: Cells) -> bool:
    if not _accepts(cells):
        return False
    if (
        str(cells.get("span_kind")) in _KINDS
        or "context.span_id" in cells
        or dig(cells, "context", "span_id")
    ):
        return True
    return "span_id" in cells and any(key.startswith(PREFIXES) for key in _attributes(cells))


def _spans(cells: Cells) -> Iterator[TraceSpan]:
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
    yield describe(span, _attributes(cells), cells.get("span_kind"))


PHOENIX = Format("phoenix", "`attributes`", _accepts, _recognises, assembling(_spans), _KEYS)
