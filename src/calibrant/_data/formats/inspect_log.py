"""Inspect's logs: one item for each sample and epoch."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from calibrant._data.cells import as_id, as_object, dig, objects_in
from calibrant._data.conversation import MediaTurn, calls_in, read_turns
from calibrant._data.envelopes import error_text
from calibrant._data.formats.payloads import question_in
from calibrant._data.formats.trace import Cells, Format, Rows, Score, Trace, Traces, each_row, iso_time
from calibrant._data.text import turn_text
from calibrant._notices import warn

_ATTACHED = "attachment://"


def _accepts(cells: Cells) -> bool:
    return isinstance(cells.get("eval"), dict)


def _recognises(cells: Cells) -> bool:
    return _accepts(cells) and "task" in cells["eval"] and ("status" in cells or "samples" in cells)


def _resolved(value: Any, attachments: Cells) -> Any:
    """A log keeps long texts and images once, and refers to them by their hash."""
    if isinstance(value, str) and value.startswith(_ATTACHED):
        return attachments.get(value.removeprefix(_ATTACHED), value)
    if isinstance(value, dict):
        return {key: _resolved(part, attachments) for key, part in value.items()}
    if isinstance(value, list):
        return [_resolved(part, attachments) for part in value]
    return value


def _scores(sample: Cells) -> Iterator[Score]:
    """A scorer's value is a person's only where someone has edited it, and signed the edit."""
    for name, score in as_object(sample.get("scores")).items():
        author = None
        for edit in objects_in(dig(score, "history")):
            if edit.get("value", "UNCHANGED") != "UNCHANGED":
                author = as_id(dig(edit, "provenance", "author"))
        yield Score(name, dig(score, "value"), author is not None, author)


def _take_reply(trace: Trace, output: Cells, turns: list[MediaTurn]) -> None:
    choices = objects_in(output.get("choices"))
    said = read_turns([choices[0].get("message")]) if choices else []
    reply, media = said[-1] if said else (None, None)
    if completion := output.get("completion"):  # where an agent submits its answer, only this has it
        trace.take("output", completion, "output.completion", media)
    elif reply:
        trace.take("output", turn_text(reply), "output.choices", media)
    elif turns and turns[-1][0].role == "assistant":
        reply, media = turns[-1]
        trace.take("output", turn_text(reply), "the last of `messages`", media)
    else:
        trace.fail("the sample records no reply")


def _trace(sample: Cells, task: Cells, *, has_epochs: bool) -> Trace:
    attachments = as_object(sample.get("attachments"))
    trace = Trace(sample.get("id"), sample, is_one_record=not has_epochs, scores=list(_scores(sample)))
    if has_epochs:
        trace.id, trace.group = f"{as_id(trace.id)}_epoch_{sample.get('epoch')}", trace.id
    trace.time = iso_time(sample.get("started_at") or task.get("created"))
    trace.metadata = {"task": task.get("task"), "model": task.get("model")}
    for key in ("epoch", "choices", "limit", "metadata"):
        trace.metadata[key] = sample.get(key)

    if question := question_in({"input": _resolved(sample.get("input"), attachments)}):
        trace.take("input", question[0].text, "input", question[1])
    trace.take("reference", sample.get("target") or None, "target")
    turns = read_turns(_resolved(sample.get("messages") or [], attachments))
    trace.take_turns(turns, "messages")
    trace.take_calls(calls_in(turns), "messages")
    output = as_object(_resolved(sample.get("output"), attachments))
    _take_reply(trace, output, turns)
    if error := sample.get("error") or output.get("error"):
        trace.fail(f"the request failed: {error_text(error)}")
    elif sample.get("invalidation"):
        trace.fail("the sample was marked as invalid")
    return trace


def _read(rows: Rows, name: str) -> Traces:
    warn_once = cache(warn)

    def traces(log: Cells) -> Iterator[Trace]:
        status = log.get("status", "success")
        if status != "success":
            warn_once(f"{name}: the run's status is `{status}`, so some of its samples may be missing.")
        samples = objects_in(log.get("samples"))
        has_epochs = as_id(dig(log, "eval", "config", "epochs")) not in (None, "1")
        has_epochs = has_epochs or any(as_id(sample.get("epoch", 1)) != "1" for sample in samples)
        for sample in samples:
            yield _trace(sample, log["eval"], has_epochs=has_epochs)

    return each_row(traces)(rows, name)


INSPECT = Format("inspect", "`eval`", _accepts, _recognises, _read)
