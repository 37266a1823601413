"""A row with its reply taken out of what wraps it.

This changes the row, and not the way in which a row is read. Results store the row, so they restore the
item that was judged, whether or not it was unwrapped.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from calibrant._data.cells import (
    QUOTED,
    as_object,
    dig,
    first_of,
    is_blank,
    is_list_of,
    objects_in,
    parsed,
    reach,
    unquoted,
)
from calibrant._data.conversation import (
    NotAConversation,
    as_calls,
    as_messages,
    calls_in,
    is_content,
    kind_of,
    langchain_message,
    media_problem,
    read_turns,
    said,
)
from calibrant._data.fields import step_columns
from calibrant._data.item import OUTPUT_FIELDS, PROBLEMS_COLUMN, Turn, as_text, turn_text
from calibrant._data.tables.table import Table
from calibrant._errors import excerpt

_TEXT_FIELDS = ("input", "reference", *OUTPUT_FIELDS)
_OPENING = re.compile(r"\s*<(think|thinking)>", re.IGNORECASE)
# Some chat templates open the block in the prompt, so that the reply only closes it.
_LONE_CLOSING = re.compile(r"\n</think>\n")
_SENTENCE_END = tuple(".!?。！？")
_DEEPEVAL_COLUMNS = {"expected_tools", "tools_called", "source_file"}
_TABLE_BAR = re.compile(r"^\||\|$| \| |\|\|", re.MULTILINE)
_UNFINISHED = "ends inside its think block, before any reply"
_NO_REASONING = "reasoning in a think block was left out"


@dataclass
class Draft:
    """A row on its way to being an item."""

    cells: dict[str, Any]
    columns: Mapping[str, str]  # as `Item.columns`
    notes: list[str] = field(default_factory=list)  # what was unwrapped, in words

    def get(self, name: str) -> Any:
        if name in self.columns:
            return reach(self.cells, self.columns[name])
        return None if name in self.columns.values() else self.cells.get(name)

    def overwrite(self, name: str, value: object) -> None:
        self.cells = {**self.cells, self.columns.get(name, name): value}

    def put_beside(self, name: str, value: object) -> None:
        """The first cell stays, for paths such as `--by response.model`."""
        self.cells = {**self.cells, f"unwrapped_{name}": value}
        self.columns = {**self.columns, name: f"unwrapped_{name}"}

    def refuse(self, name: str, problem: str) -> None:
        problems = {name: problem, **as_object(self.cells.get(PROBLEMS_COLUMN))}
        self.cells = {**self.cells, PROBLEMS_COLUMN: problems}


def quoted_fields(table: Table, columns: Mapping[str, str]) -> list[str]:
    """The fields whose every cell is JSON. A reply may well be in quotes, so more than quotes must show it:
    an escape in one of the cells, or the inputs being quoted too."""
    possible = set(_TEXT_FIELDS)
    quoted: set[str] = set()
    escaped: set[str] = set()
    for _, cells in table.rows():
        draft = Draft(cells, columns)
        for name in tuple(possible):
            cell = draft.get(name)
            if not isinstance(cell, str) or is_blank(cell):
                continue
            if unquoted(cell) is not cell:
                quoted.add(name)
                if "\\" in cell:
                    escaped.add(name)
            elif parsed(cell) is cell and cell != "null":
                possible.remove(name)
        if possible.isdisjoint(quoted) and "output" not in possible:
            return []
    quoted &= possible
    is_shown = not escaped.isdisjoint(quoted) or {"input", "output"} <= quoted
    return [name for name in _TEXT_FIELDS if is_shown and name in quoted]


def unwrap(draft: Draft, quoted: list[str]) -> None:
    for name in quoted:
        cell = draft.get(name)
        if unquoted(cell) is not cell:
            draft.overwrite(name, unquoted(cell))
            draft.notes.append(f"`{name}` was taken out of its JSON quotes")
    for name in OUTPUT_FIELDS:
        _unwrap_output(draft, name)
    _unwrap_reference(draft)
    _unwrap_messages(draft)
    _unwrap_steps(draft)
    _split_passages(draft)


def _without_reasoning(text: str) -> str | None:
    """A reply without its leading think blocks. None where one never ends."""
    start = 0
    while opening := _OPENING.match(text, start):
        closing = re.compile(rf"</{opening[1]}>\s*", re.IGNORECASE).search(text, opening.end())
        if closing is None:
            return None
        start = closing.end()
    if not start and "<think>" not in text and (closing := _LONE_CLOSING.search(text)):
        return text[closing.end() :].lstrip()
    return text[start:]


def _unwrap_output(draft: Draft, name: str) -> None:
    cell = text = draft.get(name)
    if cell is None:
        return
    if envelope := open_envelope(cell):
        if envelope.reply is None:
            draft.refuse(name, f"the request failed: {envelope.failure or 'there is no reply in it'}")
            return
        text = turn_text(envelope.reply)
        if envelope.reply.media:
            draft.refuse(name, media_problem(name, envelope.reply.media))
    if not isinstance(text, str):
        return
    answer = _without_reasoning(text)
    if answer is None:
        draft.refuse(name, f"`{name}` {_UNFINISHED}")
        return
    if answer != text:
        draft.notes.append(_NO_REASONING)
    elif not envelope or is_content(cell):  # parts are read as their text in any case
        return
    draft.put_beside(name, answer)
    if envelope:
        draft.notes.append(f"`{name}` was taken out of a message or a provider's response")
    if envelope and name == "output" and all(is_blank(draft.get(own)) for own in ("tool_calls", "steps")):
        earlier = [] if is_blank(draft.get("messages")) else calls_in(read_turns(draft.get("messages")))
        own_calls = [call for call in calls_in(envelope.turns) if call not in earlier]
        draft.put_beside("tool_calls", as_calls(earlier + own_calls))


def _unwrap_reference(draft: Draft) -> None:
    """A reference in the same wrapping as its output must still compare with it."""
    cell = draft.get("reference")
    envelope = None if cell is None or is_content(parsed(cell)) else open_envelope(cell)
    if envelope and envelope.reply and not envelope.reply.media:
        draft.overwrite("reference", turn_text(envelope.reply))
        draft.notes.append("`reference` was taken out of a message or a provider's response")


def _unwrap_messages(draft: Draft) -> None:
    cell = draft.get("messages")
    if is_blank(cell):
        return
    system = _system_prompt(draft.cells)
    messages = parsed(unquoted(cell))
    if system is None and "think" not in str(cell).lower() and unquoted(cell) is cell:
        return
    found = read_turns(messages)
    turns = []
    is_cut_short = False
    for turn in found:
        if turn.role == "assistant":
            answer = _without_reasoning(turn.text)
            is_cut_short = answer is None
            turn = replace(turn, text=answer or "")
        turns.append(turn)
    if turns != found:
        draft.notes.append(_NO_REASONING)
    if is_cut_short and draft.get("output") is None:
        draft.refuse("output", f"`output` {_UNFINISHED}")
    if system is not None and turns and turns[0].role != "system":
        turns = read_turns([{"role": "system", "content": system}]) + turns
        draft.notes.append("the system prompt beside `messages` was put before them")
    if turns != found or unquoted(cell) is not cell:
        draft.put_beside("messages", as_messages(turns))


def _unwrap_steps(draft: Draft) -> None:
    steps = parsed(draft.get("steps"))
    if not isinstance(steps, list):
        return
    unwrapped = []
    for step in steps:
        if isinstance(step, dict):
            inner = Draft(step, step_columns(step))
            _unwrap_output(inner, "output")
            draft.notes += inner.notes
            for name, column in inner.columns.items():  # a step's keys are found by their names alone
                if column == f"unwrapped_{name}":
                    inner.cells[name] = inner.cells.pop(column)
            step = inner.cells
        unwrapped.append(step)
    if unwrapped != steps:
        draft.put_beside("steps", unwrapped)


def _system_prompt(cells: Mapping[str, Any]) -> Any:
    """That of an Anthropic or Gemini request. In other tables `system` names the model that replied."""
    instruction = first_of(cells, "system_instruction", "systemInstruction")
    if not is_blank(instruction):
        return as_object(instruction).get("parts", instruction)
    system = parsed(cells.get("system"))
    if is_content(system):
        return system
    if not isinstance(system, str) or is_blank(system):
        return None
    is_prompt = "max_tokens" in cells or system.rstrip().endswith(_SENTENCE_END) or len(system.split()) > 5
    return system if is_prompt else None


def _split_passages(draft: Draft) -> None:
    """DeepEval saves a list of passages as one text, with bars between them."""
    if "actual_output" not in draft.cells or _DEEPEVAL_COLUMNS.isdisjoint(draft.cells):
        return
    cell = draft.get("context")
    if isinstance(cell, str) and "|" in cell and parsed(cell) is cell and not _TABLE_BAR.search(cell):
        draft.overwrite("context", cell.split("|"))
        draft.notes.append("`context` was split at DeepEval's bars")


# The objects in which providers and libraries return a reply. Any other object is itself the answer.


# What `str()` makes of a LangChain message and of OpenAI's completion.
_PRINTED = re.compile(
    rf"(?:AIMessage\()?content=({QUOTED}),? (?:additional_kwargs|response_metadata)=\{{"
    rf"|ChatCompletion\(id=.{{1,400}}?ChatCompletionMessage\(content=({QUOTED}),"
)


class Envelope(NamedTuple):
    turns: list[Turn]
    failure: str | None = None

    @property
    def reply(self) -> Turn | None:
        """None where the assistant did not have the last word, tools' results aside."""
        last = next((turn for turn in reversed(self.turns) if turn.role != "tool"), None)
        return last if last and last.role == "assistant" else None

    @property
    def before_reply(self) -> list[Turn]:
        reply = self.reply
        return self.turns[: max((index for index, turn in enumerate(self.turns) if turn is reply), default=0)]


def open_envelope(cell: object) -> Envelope | None:
    """The turns inside a completion, a response or a message; None for any other value."""
    value = parsed(cell)
    if isinstance(value, dict) or is_list_of(value, dict):
        with suppress(NotAConversation):
            return _open_object(value) if isinstance(value, dict) else _open_list(value)
    elif isinstance(value, str) and (printed := _PRINTED.match(value)):
        texts = parsed(f"[{printed[1] or printed[2]}]")  # a list of the one quoted text
        return Envelope(said(texts[0])) if isinstance(texts, list) and texts[0] else None
    return None


def error_text(error: object) -> str:
    """A provider's error, which may be nested, as one line."""
    for keys in (("error", "error", "message"), ("error", "message"), ("message",)):
        if message := dig(error, *keys):
            return excerpt(message, 200)
    return excerpt(as_text(error), 200)


def _open_object(value: dict[str, Any]) -> Envelope | None:
    if "status_code" in value and "body" in value:
        body = as_object(value["body"])
        # An answer may describe an HTTP response too, but without a provider's marks on it.
        if str(value["status_code"]) != "200" and "request_id" in value:
            return Envelope([], f"HTTP {value['status_code']}: {error_text(body)}")
        return _completion(body) or _response(body)
    # A message by itself, or as Ollama and Cohere, Google's ADK, and Bedrock hold one.
    for message in (value, value.get("message"), value.get("content"), dig(value, "output", "message")):
        if _is_from_assistant(message):
            return Envelope(read_turns([message]))
    return _completion(value) or _response(value) or _gemini(value) or _langchain(value)


def _is_from_assistant(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    if langchain := langchain_message(value):
        return bool(langchain["type"] == "ai")
    if value.get("role") == "model":
        return "parts" in value
    return value.get("role") == "assistant" and not {"content", "parts", "tool_calls"}.isdisjoint(value)


def _completion(value: dict[str, Any]) -> Envelope | None:
    choices = objects_in(value.get("choices"))
    is_marked = value.get("object") in ("chat.completion", "text_completion")
    if not choices:
        return Envelope([], "the completion has no choices") if is_marked else None
    is_marked = is_marked or "finish_reason" in choices[0]
    message = choices[0].get("message")
    is_bare = value.keys() == {"choices"} and as_object(message).keys() == {"content"}
    if isinstance(message, dict) and (is_marked or is_bare or _is_from_assistant(message)):
        return Envelope(read_turns([{"content": None, **message, "role": "assistant"}]))
    return Envelope(said(choices[0]["text"])) if is_marked and "text" in choices[0] else None


def _response(value: dict[str, Any]) -> Envelope | None:
    """OpenAI's Responses API."""
    entries = objects_in(value.get("output"))
    has_message = any(kind_of(entry) == "message" and _is_from_assistant(entry) for entry in entries)
    if value.get("object") != "response" and not has_message:
        return None
    return Envelope([], error_text(value["error"])) if value.get("error") else Envelope(read_turns(entries))


def _gemini(value: dict[str, Any]) -> Envelope | None:
    candidates = objects_in(value.get("candidates"))
    if not candidates:
        reason = dig(value, "promptFeedback", "blockReason") or dig(value, "prompt_feedback", "block_reason")
    elif parts := dig(candidates[0], "content", "parts"):
        return Envelope(said(parts))
    else:
        reason = first_of(candidates[0], "finishReason", "finish_reason")
    return Envelope([], f"it ended with {excerpt(reason)} and no text") if reason else None


def _langchain(value: dict[str, Any]) -> Envelope | None:
    """An `LLMResult`, with a list of generations for each prompt, or a graph's state."""
    generations = value.get("generations")
    if is_list_of(generations, list):
        generations = generations[0]
    for generation in objects_in(generations)[:1]:
        if _is_from_assistant(generation.get("message")):
            return Envelope(read_turns([generation["message"]]))
        if "text" in generation and ("generation_info" in generation or "llm_output" in value):
            return Envelope(said(generation["text"]))
    messages = objects_in(value.get("messages"))
    return Envelope(read_turns(messages)) if messages and all(map(langchain_message, messages)) else None


def _open_list(entries: list[Any]) -> Envelope | None:
    if is_content(entries) and any("text" in part for part in entries):
        return Envelope(said(entries))
    has_reply = any(map(_is_from_assistant, entries))
    has_call = any(kind_of(entry) == "function_call" and "call_id" in entry for entry in entries)
    if not has_reply and not has_call:
        return None
    turns = read_turns(entries)
    # Outside LangChain, a whole dialogue may be the answer that was asked for.
    is_dialogue = any(turn.role not in ("assistant", "tool") for turn in turns)
    return None if is_dialogue and not all(map(langchain_message, entries)) else Envelope(turns)
