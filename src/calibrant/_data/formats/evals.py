"""Files with one record for each request: Inspect's, promptfoo's, DeepEval's and batch APIs'."""

import re
from collections.abc import Iterator
from itertools import product
from typing import Any

from calibrant._answer import warn
from calibrant._data.cells import as_id, as_list, as_object, dig, first_of, is_blank, objects_in, without
from calibrant._data.conversation import calls_in, conversation_in, error_text, last_question, read_turns
from calibrant._data.formats.spans import model_reply, question_in
from calibrant._data.formats.trace import Cells, Format, Score, Trace, iso_time
from calibrant._data.item import Turn, as_text
from calibrant._data.unwrapping import Envelope, open_envelope
from calibrant._digest import digest

# Inspect: one item for each sample and epoch.


_ATTACHED = "attachment://"


def _is_inspect(cells: Cells) -> bool:
    return "task" in as_object(cells.get("eval")) and ("status" in cells or "samples" in cells)


def _resolved(value: Any, attachments: Cells) -> Any:
    """A log keeps long texts and images once, and refers to them by their hash."""
    if isinstance(value, str) and value.startswith(_ATTACHED):
        return attachments.get(value.removeprefix(_ATTACHED), value)
    if isinstance(value, dict):
        return {key: _resolved(part, attachments) for key, part in value.items()}
    if isinstance(value, list):
        return [_resolved(part, attachments) for part in value]
    return value


def _sample_scores(sample: Cells) -> Iterator[Score]:
    """A scorer's value is a person's only where someone has edited it, and signed the edit."""
    for name, score in as_object(sample.get("scores")).items():
        author = None
        for edit in objects_in(dig(score, "history")):
            if edit.get("value", "UNCHANGED") != "UNCHANGED":
                author = as_id(dig(edit, "provenance", "author"))
        yield Score(name, dig(score, "value"), author is not None, author)


def _sample_reply(output: Cells, turns: list[Turn]) -> Turn | None:
    choices = objects_in(output.get("choices"))
    said = read_turns([choices[0].get("message")]) if choices else []
    if completion := output.get("completion"):  # where an agent submits its answer, only this has it
        return Turn("assistant", as_text(completion), unread=said[-1].unread if said else None)
    if said:
        return said[-1]
    return turns[-1] if turns and turns[-1].role == "assistant" else None


def _sample_trace(sample: Cells, task: Cells, *, has_epochs: bool) -> Trace:
    attachments = as_object(sample.get("attachments"))
    trace = Trace(sample.get("id"), sample, is_one_record=not has_epochs, scores=list(_sample_scores(sample)))
    if has_epochs:
        trace.id, trace.group = f"{as_id(trace.id)}_epoch_{sample.get('epoch')}", trace.id
    trace.time = iso_time(sample.get("started_at") or task.get("created"))
    trace.metadata = {"task": task.get("task"), "model": task.get("model")}
    for key in ("epoch", "choices", "limit", "metadata"):
        trace.metadata[key] = sample.get(key)

    turns = read_turns(_resolved(sample.get("messages") or [], attachments))
    output = as_object(_resolved(sample.get("output"), attachments))
    trace.take("input", question_in({"input": _resolved(sample.get("input"), attachments)}))
    trace.take("reference", sample.get("target") or None)
    trace.take_turns("messages", turns)
    trace.take_calls(calls_in(turns))
    trace.take("output", _sample_reply(output, turns))
    if error := sample.get("error") or output.get("error"):
        trace.fail(f"the request failed: {error_text(error)}")
    elif sample.get("invalidation"):
        trace.fail("the sample was marked as invalid")
    elif "output" not in trace.fields:
        trace.fail("the sample records no reply")
    return trace


def _inspect(log: Cells) -> Iterator[Trace]:
    samples, task = objects_in(log.get("samples")), as_object(log.get("eval"))
    planned = as_id(dig(task, "config", "epochs")) or ""
    epochs = int(planned) if re.fullmatch("[0-9]{1,4}", planned) else 1
    has_epochs = epochs > 1 or any(as_id(sample.get("epoch", 1)) != "1" for sample in samples)
    for sample in samples:
        yield _sample_trace(sample, task, has_epochs=has_epochs)
    if log.get("status", "success") == "success":
        return

    # The samples that a stopped run never reached count as errors, or the rest could pass alone.
    ids = as_list(dig(task, "dataset", "sample_ids"))
    if not ids:
        warn("run_unfinished", f"The Inspect run's status is `{log['status']}`, so samples may be missing.")
    reached = samples + objects_in(log.get("earlier_samples"))
    keys = {(as_id(sample.get("id")), as_id(sample.get("epoch", 1))) for sample in reached}
    for id, epoch in product(ids, range(1, epochs + 1)):
        if (as_id(id), str(epoch)) not in keys:
            trace = _sample_trace({"id": id, "epoch": epoch}, task, has_epochs=has_epochs)
            trace.fail("the run ended before this sample")
            yield trace


_INSPECT_ORIGINS = {"output": "output.completion", "reference": "target", "tool_calls": "messages"}
INSPECT = Format("inspect", ("eval",), _is_inspect, _inspect, _INSPECT_ORIGINS)


# promptfoo, as JSON or JSON Lines: one item for each test, prompt and provider.


_PROVIDER_ERROR = 2  # of `failureReason`. With 1, an assertion failed, and `error` says which.
_RESULT_MARKS = {"gradingResult", "testCase", "testIdx", "namedScores"}


def _summary(cells: Cells) -> Cells:
    return as_object(cells.get("results")) or cells


def _is_result(cells: Cells) -> bool:
    return "raw" in as_object(cells.get("prompt")) and not cells.keys().isdisjoint(("response", "error"))


def _is_promptfoo(cells: Cells) -> bool:
    if "evalId" in cells and isinstance(_summary(cells).get("results"), list):
        return True
    if _is_result(cells):
        return not _RESULT_MARKS.isdisjoint(cells)
    results = objects_in(_summary(cells).get("results"))
    return "version" in _summary(cells) and any(map(_is_result, results))


def _result_scores(result: Cells) -> Iterator[Score]:
    yield Score("score", result.get("score"))
    for name, value in as_object(result.get("namedScores")).items():
        yield Score(name, value)
    grading = as_object(result.get("gradingResult"))
    for grade in [grading, *objects_in(grading.get("componentResults"))]:
        if dig(grade, "assertion", "type") == "human":  # a thumb in the web viewer
            yield Score("verdict", grade.get("pass"), by_person=True)


def _result_failure(result: Cells) -> str | None:
    response = as_object(result.get("response"))
    if response.get("error"):
        return error_text(response["error"])
    if result.get("failureReason") == _PROVIDER_ERROR or response.get("output") is None:
        return error_text(result.get("error") or "there is no output")
    return None


def _result_trace(result: Cells, number: int | None = None, time: str | None = None) -> Trace:
    trace = Trace(result.get("id") or number, result, is_one_record=number is None, time=time)
    trace.group, trace.scores = result.get("testIdx"), list(_result_scores(result))
    variables = as_object(result.get("vars") or dig(result, "testCase", "vars"))
    if test := variables or result.get("testCase"):  # each repeat of it has a `testIdx` of its own
        trace.test = digest([test, dig(result, "testCase", "description")])
    trace.metadata = {
        "provider": dig(result, "provider", "label") or dig(result, "provider", "id"),
        "prompt_label": dig(result, "prompt", "label"),
        "description": dig(result, "testCase", "description"),
        "vars": variables,
        "metadata": result.get("metadata") or dig(result, "testCase", "metadata"),
    }
    if "testIdx" in result:  # unlike `id`, it is the same in every run
        trace.metadata["cell"] = f"{as_id(result['testIdx'])}-{as_id(result.get('promptIdx'))}"
        trace.id = trace.id or trace.metadata["cell"]

    prompt = dig(result, "prompt", "raw")
    turns = conversation_in(prompt)
    said = model_reply(dig(result, "response", "output"))
    trace.take("input", last_question(turns) or prompt)
    trace.take("context", variables.get("context"))
    trace.take_reply(said, _result_failure(result))
    if turns and "output" in trace.fields:
        trace.take_turns("messages", turns + said.turns)
        trace.fields.pop("tool_log", None)
    return trace


def _promptfoo(cells: Cells) -> list[Trace]:
    results, time = _summary(cells).get("results"), iso_time(_summary(cells).get("timestamp"))
    if not isinstance(results, list):
        return [_result_trace(cells)]
    return [_result_trace(result, number, time) for number, result in enumerate(objects_in(results), 1)]


_RESULT_ORIGINS = {"input": "prompt.raw", "context": "vars.context", "output": "response.output"}
PROMPTFOO = Format("promptfoo", ("results", "prompt", "testIdx"), _is_promptfoo, _promptfoo, _RESULT_ORIGINS)


# DeepEval's test run: one item for each test case.


_CASE_LISTS = ("testCases", "conversationalTestCases")
_CASE_ORIGINS = {"input": "input", "output": "actualOutput", "reference": "expectedOutput"}
_CASE_ORIGINS |= {"context": "retrievalContext", "messages": "turns", "tool_calls": "toolsCalled"}


def _test_run(cells: Cells) -> Cells:
    return as_object(cells.get("testRunData")) or cells


def _is_deepeval(cells: Cells) -> bool:
    has_cases = any(isinstance(_test_run(cells).get(key), list) for key in _CASE_LISTS)
    return has_cases and ("testRunData" in cells or "conversationalTestCases" in cells)


def _deepeval(cells: Cells) -> Iterator[Trace]:
    cases = [case for key in _CASE_LISTS for case in objects_in(_test_run(cells).get(key))]
    for number, case in enumerate(cases, 1):
        trace = Trace(number, case, is_one_record=True)
        for metric in objects_in(case.get("metricsData")):
            trace.scores.append(Score(str(metric.get("name")), metric.get("score")))
        trace.metadata = without(case, *_CASE_ORIGINS.values(), "context", "metricsData", "trace")
        for name, key in _CASE_ORIGINS.items():
            trace.take(name, None if case.get(key) == [] and name != "tool_calls" else case.get(key))
        if case.get("context"):  # the passages that should have been found
            trace.take("ideal_context" if "context" in trace.fields else "context", case["context"])
        if trace.fields.keys().isdisjoint(("output", "messages")):
            trace.fail("the test case records no reply")
        yield trace


DEEPEVAL = Format("deepeval", _CASE_LISTS, _is_deepeval, _deepeval, _CASE_ORIGINS)


# OpenAI's and Anthropic's batch APIs. Neither repeats the request, so there is no input.


_BATCH_KEYS = "id custom_id response result error"
_OUTCOMES = ("succeeded", "errored", "canceled", "expired")


def _batch_trace(cells: Cells, body: Cells, failure: str | None) -> Trace:
    trace = Trace(cells.get("custom_id"), cells, is_one_record=True)
    trace.time = iso_time(first_of(body, "created", "created_at"))
    endings = [choice.get("finish_reason") for choice in objects_in(body.get("choices"))]
    trace.metadata = {
        "model": body.get("model"),
        "finish_reason": endings[0] if endings else first_of(body, "stop_reason", "status"),
        **without(cells, "id", "response", "result", "error"),
    }
    trace.take_reply(open_envelope(body) or Envelope([]), failure)
    return trace


def _is_openai(cells: Cells) -> bool:
    if is_blank(cells.get("response")):
        return "custom_id" in cells and "message" in as_object(cells.get("error"))
    return "custom_id" in cells and bool(as_object(cells["response"]).keys() & {"status_code", "body"})


def _openai(cells: Cells) -> Iterator[Trace]:
    body = as_object(dig(cells, "response", "body"))
    status = dig(cells, "response", "status_code")
    failure = None
    if cells.get("error"):
        failure = error_text(cells["error"])
    elif status not in (200, "200", None) or body.get("error"):
        failure = f"HTTP {status}: {error_text(body)}"
    yield _batch_trace(cells, body, failure)


def _is_anthropic(cells: Cells) -> bool:
    result = as_object(cells.get("result"))
    if "custom_id" not in cells or "type" not in result:
        return False
    return result["type"] in _OUTCOMES or "content" in as_object(result.get("message"))


def _anthropic(cells: Cells) -> Iterator[Trace]:
    result = as_object(cells.get("result"))
    failure = None
    if result.get("type") != "succeeded":
        failure = error_text(result.get("error") or f"it is `{result.get('type')}`")
    yield _batch_trace(cells, {"role": "assistant", **as_object(result.get("message"))}, failure)


OPENAI_BATCH = Format(
    "openai-batch", ("custom_id",), _is_openai, _openai, {"output": "response.body"}, _BATCH_KEYS
)
ANTHROPIC_BATCH = Format(
    "anthropic-batch", ("custom_id",), _is_anthropic, _anthropic, {"output": "result.message"}, _BATCH_KEYS
)
