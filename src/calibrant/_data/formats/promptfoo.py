"""promptfoo's results, as JSON or JSON Lines: one item for each test, prompt and provider."""

from collections.abc import Iterator
from typing import Any

from calibrant._data.cells import as_id, as_object, dig, objects_in
from calibrant._data.conversation import calls_in
from calibrant._data.envelopes import error_text
from calibrant._data.formats.payloads import conversation_in, last_question, model_reply
from calibrant._data.formats.trace import Cells, Format, Score, Trace, each_row, iso_time
from calibrant._data.text import turn_text

_PROVIDER_ERROR = 2  # of `failureReason`. With 1, an assertion failed, and `error` says which.
_RESULT_MARKS = {"gradingResult", "testCase", "testIdx", "namedScores"}


def _summary(cells: Cells) -> Cells:
    return as_object(cells.get("results")) or cells


def _is_result(cells: Cells) -> bool:
    return "raw" in as_object(cells.get("prompt")) and not cells.keys().isdisjoint(("response", "error"))


def _accepts(cells: Cells) -> bool:
    return isinstance(_summary(cells).get("results"), list) or "prompt" in cells or "testIdx" in cells


def _recognises(cells: Cells) -> bool:
    if "evalId" in cells and isinstance(_summary(cells).get("results"), list):
        return True
    if _is_result(cells):
        return not _RESULT_MARKS.isdisjoint(cells)
    results = objects_in(_summary(cells).get("results"))
    return "version" in _summary(cells) and any(map(_is_result, results))


def _scores(result: Cells) -> Iterator[Score]:
    yield Score("score", result.get("score"))
    for name, value in as_object(result.get("namedScores")).items():
        yield Score(name, value)
    grading = as_object(result.get("gradingResult"))
    for grade in [grading, *objects_in(grading.get("componentResults"))]:
        if dig(grade, "assertion", "type") == "human":  # a thumb in the web viewer
            yield Score("verdict", grade.get("pass"), by_person=True)


def _failure(result: Cells) -> Any:
    response = as_object(result.get("response"))
    if response.get("error"):
        return response["error"]
    if result.get("failureReason") == _PROVIDER_ERROR or response.get("output") is None:
        return result.get("error") or "there is no output"
    return None


def _trace(result: Cells, number: int | None) -> Trace:
    trace = Trace(
        result.get("id") or number, result, group=result.get("testIdx"), scores=list(_scores(result))
    )
    variables = as_object(result.get("vars") or dig(result, "testCase", "vars"))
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
    if question := last_question(turns):
        trace.take("input", question[0].text, "the last question in prompt.raw", question[1])
    else:
        trace.take("input", prompt, "prompt.raw")
    trace.take("context", variables.get("context"), "vars.context")
    failure = _failure(result)
    said = model_reply(dig(result, "response", "output"))
    if said.reply and not failure:
        trace.take("output", turn_text(said.reply[0]), "response.output", said.reply[1])
        trace.take_calls(calls_in(said.turns), "response.output")
        if turns:
            trace.take_turns(turns + said.turns, "prompt.raw and response.output")
    else:
        trace.fail(f"the request failed: {error_text(failure or said.failure or 'there is no output')}")
    return trace


def _traces(cells: Cells) -> Iterator[Trace]:
    summary = _summary(cells)
    if "results" not in summary:
        trace = _trace(cells, None)
        trace.is_one_record = True
        yield trace
        return
    for number, result in enumerate(objects_in(summary["results"]), 1):
        trace = _trace(result, number)
        trace.time = iso_time(summary.get("timestamp"))
        yield trace


PROMPTFOO = Format("promptfoo", "`results` or `prompt`", _accepts, _recognises, each_row(_traces))
