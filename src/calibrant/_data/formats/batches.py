"""The output of OpenAI's and Anthropic's batch APIs. Neither repeats the request, so there is no input."""

from collections.abc import Iterator

from calibrant._data.cells import as_object, dig, first_of, is_blank, objects_in
from calibrant._data.conversation import calls_in
from calibrant._data.envelopes import error_text, open_envelope
from calibrant._data.formats.trace import Cells, Format, Trace, each_row, iso_time, without
from calibrant._data.text import turn_text
from calibrant._errors import excerpt

_KEYS = "id custom_id response result error"
_OUTCOMES = ("succeeded", "errored", "canceled", "expired")


def _trace(cells: Cells, body: Cells, origin: str, failure: str | None) -> Trace:
    trace = Trace(cells["custom_id"], cells, is_one_record=True)
    trace.time = iso_time(first_of(body, "created", "created_at"))
    endings = [choice.get("finish_reason") for choice in objects_in(body.get("choices"))]
    trace.metadata = {
        "model": body.get("model"),
        "finish_reason": endings[0] if endings else first_of(body, "stop_reason", "status"),
        **without(cells, "id", "response", "result", "error"),
    }
    opened = open_envelope(body)
    if opened and opened.reply and not failure:
        reply, media = opened.reply
        trace.take("output", turn_text(reply), origin, media)
        trace.take_calls(calls_in(opened.turns), origin)
    else:
        failure = failure or (opened and opened.failure) or "the response holds no reply"
        trace.fail(f"the request failed: {failure}")
    return trace


def _accepts_openai(cells: Cells) -> bool:
    return "custom_id" in cells and ("response" in cells or "error" in cells)


def _is_openai(cells: Cells) -> bool:
    if not _accepts_openai(cells):
        return False
    if is_blank(cells.get("response")):
        return "message" in as_object(cells.get("error"))
    return not as_object(cells["response"]).keys().isdisjoint(("status_code", "body"))


def _openai(cells: Cells) -> Iterator[Trace]:
    body = as_object(dig(cells, "response", "body"))
    status = dig(cells, "response", "status_code")
    failure = None
    if cells.get("error"):
        failure = error_text(cells["error"])
    elif status not in (200, "200", None) or body.get("error"):
        failure = f"HTTP {status}: {error_text(body)}"
    yield _trace(cells, body, "response.body", failure)


def _is_anthropic(cells: Cells) -> bool:
    result = as_object(cells.get("result"))
    if "custom_id" not in cells or "type" not in result:
        return False
    return result["type"] in _OUTCOMES or "content" in as_object(result.get("message"))


def _anthropic(cells: Cells) -> Iterator[Trace]:
    result = as_object(cells["result"])
    failure = None
    if result["type"] != "succeeded":
        failure = error_text(result["error"]) if result.get("error") else f"it is `{excerpt(result['type'])}`"
    message = {"role": "assistant", **as_object(result.get("message"))}
    yield _trace(cells, message, "result.message", failure)


OPENAI_BATCH = Format(
    "openai-batch", "`custom_id` and `response`", _accepts_openai, _is_openai, each_row(_openai), _KEYS
)
ANTHROPIC_BATCH = Format(
    "anthropic-batch",
    "`custom_id` and `result.type`",
    _is_anthropic,
    _is_anthropic,
    each_row(_anthropic),
    _KEYS,
)
