"""A row with its reply taken out of what wraps it.

This changes the row, and not the way in which a row is read. Results store the row, so they restore the
item that was judged, whether or not it was unwrapped.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from calibrant._commands import option
from calibrant._data.cells import (
    QUOTED,
    as_object,
    dig,
    first_of,
    has_words,
    is_blank,
    is_list_of,
    objects_in,
    objects_within,
    parsed,
    reach,
    unquoted,
    without,
)
from calibrant._data.conversation import (
    ONLY_REASONING,
    REQUEST_KEYS,
    UNKNOWN,
    NotAConversation,
    as_calls,
    as_messages,
    calls_in,
    conversation_in,
    error_text,
    holds_message,
    is_conversation,
    langchain_message,
    log_in,
    read_turns,
    said,
    since_last_question,
    turns_in,
)
from calibrant._data.fields import step_columns
from calibrant._data.guessing import examples_in, replies
from calibrant._data.item import OUTPUT_FIELDS, PROBLEMS_COLUMN, Turn, as_text, first_unread, turn_text
from calibrant._data.parts import MEDIA, is_content, own_keys, type_of, unread_problem
from calibrant._data.reasoning import MARKS, without_reasoning
from calibrant._data.tables.table import Table
from calibrant._errors import excerpt

_TEXT_FIELDS = ("input", "reference", *OUTPUT_FIELDS)
_SYSTEM_COLUMNS = ("system_instruction", "systemInstruction", "system", "system_prompt")
_SENTENCE_END = tuple(".!?。！？")
_DEEPEVAL_COLUMNS = {"expected_tools", "tools_called", "source_file"}
_TABLE_BAR = re.compile(r"^\||\|$| \| |\|\|", re.MULTILINE)
_NO_REASONING = "hidden reasoning, such as a think block, was left out"
# Keys that a provider writes beside a reply, and that no reply has.
_PROVIDERS_KEYS = {"finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason"}
_PROVIDERS_KEYS |= {"completion_tokens", "output_tokens", "usageMetadata", "system_fingerprint"}
_PROVIDERS_KEYS |= {"generated_text", "completionReason"}


@dataclass
class Draft:
    """A row on its way to being an item."""

    cells: dict[str, Any]
    columns: Mapping[str, str]  # as `Item.columns`
    notes: list[str] = field(default_factory=list)  # what was unwrapped, in words
    system_column: str | None = None  # the one whose system prompt is shown

    def get(self, name: str) -> Any:
        if name in self.columns:
            return reach(self.cells, self.columns[name])
        return None if name in self.columns.values() else self.cells.get(name)

    @property
    def messages(self) -> list[Turn]:
        return [] if is_blank(self.get("messages")) else read_turns(unquoted(self.get("messages")))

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
    system_columns = [name for name in _SYSTEM_COLUMNS if name not in draft.columns.values()]
    for name in quoted:
        cell = draft.get(name)
        if unquoted(cell) is not cell:
            draft.overwrite(name, unquoted(cell))
            draft.notes.append(f"`{name}` was taken out of its JSON quotes")
    for name in OUTPUT_FIELDS:
        _unwrap_output(draft, name)
    _unwrap_input(draft)
    _unwrap_reference(draft)
    _unwrap_messages(draft)
    if draft.get("tool_log") and (turns := turns_in(draft.get("tool_log"))):
        _put_turns(draft, "tool_log", turns)
    for column in system_columns:
        _add_system_prompt(draft, column)
    _unwrap_steps(draft)
    _split_passages(draft)


def _unwrap_output(draft: Draft, name: str) -> None:
    cell = text = draft.get(name)
    if envelope := open_envelope(cell):
        if problem := envelope.problem(name):
            draft.refuse(name, problem)
        if envelope.reply is None:
            return
        text = turn_text(envelope.reply)
    elif cell is not None:
        _unwrap_dialogue(draft, name)
    if not isinstance(text, str):
        return
    answer = without_reasoning(text)
    if answer != text and is_blank(answer):
        draft.refuse(name, unread_problem(name, ONLY_REASONING))
        return
    if answer != text:
        draft.notes.append(_NO_REASONING)
    elif not envelope or (is_content(cell) and not envelope.log):  # parts are read as their text in any case
        return
    draft.put_beside(name, answer)
    if envelope:
        draft.notes.append(f"`{name}` was taken out of a message or a provider's response")
        _keep_what_led_to_the_reply(draft, name, envelope)


def _keep_what_led_to_the_reply(draft: Draft, name: str, envelope: "Envelope") -> None:
    if name != "output":  # each side of a pair has its own log
        log = since_last_question(envelope.log)
        draft.cells[f"{name}_tool_log"] = as_text(tuple(log))
        if unread := first_unread(log):
            draft.refuse(name, unread_problem(name, unread))
        return
    earlier = draft.messages
    if is_blank(draft.get("tool_calls")) and is_blank(draft.get("steps")):
        calls = calls_in(earlier)
        calls += [call for call in calls_in(envelope.turns) if call not in calls]
        draft.put_beside("tool_calls", as_calls(calls))
    has_question = earlier or not is_blank(draft.get("input"))
    log = since_last_question(envelope.log) if has_question else envelope.log
    if any(turn not in earlier for turn in log):
        draft.put_beside("tool_log", as_messages(log))


def _unwrap_dialogue(draft: Draft, name: str) -> None:
    """An output that is no known envelope is itself the answer, unless it has the marks of one."""
    cell = draft.get(name)
    value = parsed(cell)
    if not isinstance(value, dict | list):
        return
    if isinstance(value, dict) and value.get("role") == "user" and "content" in value:
        draft.refuse(name, f"`{name}` is a message from the user, and no reply")
    turns = turns_in(value) if isinstance(value, list) and _is_chat(value) else []
    if any(turn.role == "user" for turn in turns):
        # A model that was asked for a dialogue in JSON wrote that text, and would let the user begin.
        if value is cell or turns[0].role == "assistant":
            _put_turns(draft, name, turns)
        return
    is_asked_for = holds_message(value, "user") and "messages" not in value and not isinstance(value, list)
    has_marks = any(not _PROVIDERS_KEYS.isdisjoint(entry) for entry in objects_within(value))
    is_wrapper = isinstance(cell, dict) and own_keys(cell) == ["raw"]
    if has_marks or is_wrapper or (holds_message(value, "assistant") and not is_asked_for):
        column = draft.columns.get(name, name)
        found = replies(examples_in([{column: value}])) if name == "output" else []
        paths = [path for path in found if path != column]
        way_out = f"Add {option('map', {name: paths[0]})}, or" if len(paths) == 1 else "Extract the reply, or"
        problem = f"`{name}` looks like a provider's response, of a form that is not known. {way_out}"
        draft.refuse(name, f"{problem} judge it whole with {option('unwrap', False)}")


def _is_chat(value: object) -> bool:
    """A transcript in a form of the user's own is data, and is shown with all its keys."""
    return any("role" in entry or langchain_message(entry) for entry in objects_within(value))


def _put_turns(draft: Draft, name: str, turns: list[Turn]) -> None:
    """As the one form of turns that is read as a transcript."""
    spoken = _spoken(draft, turns)
    if spoken != turns or not is_conversation(draft.get(name)):
        draft.put_beside(name, as_messages(spoken))


def _spoken(draft: Draft, turns: list[Turn]) -> list[Turn]:
    spoken = [
        replace(turn, text=without_reasoning(turn.text)) if turn.role == "assistant" else turn
        for turn in turns
    ]
    if spoken != turns:
        draft.notes.append(_NO_REASONING)
    return spoken


def _unwrap_input(draft: Draft) -> None:
    """A request gives its turns. Any other object is itself the question."""
    cell = draft.get("input")
    value = parsed(cell)
    if not isinstance(value, dict | list):
        return
    if is_content(value):
        with suppress(NotAConversation):
            if unread := first_unread(said(value)):
                draft.refuse("input", unread_problem("input", unread))
            elif value is not cell:
                draft.put_beside("input", value)
            return
    turns = conversation_in(value) if _is_chat(value) else []
    is_whole = isinstance(value, list) or "role" in value or not has_words(without(value, *REQUEST_KEYS))
    if turns and is_whole:
        _put_turns(draft, "input", turns)
        if not is_conversation(cell):
            draft.notes.append("`input` was taken out of a request")
    elif not turns and holds_message(value, "user"):
        problem = "`input` looks like a request, of a form that is not known. Extract the question, or show"
        draft.refuse("input", f"{problem} it whole with {option('unwrap', False)}")


def _unwrap_reference(draft: Draft) -> None:
    """A reference in the same wrapping as its output must still compare with it."""
    cell = draft.get("reference")
    envelope = None if cell is None or is_content(parsed(cell)) else open_envelope(cell)
    if envelope and envelope.reply and not envelope.problem():
        draft.overwrite("reference", turn_text(envelope.reply))
        draft.notes.append("`reference` was taken out of a message or a provider's response")


def _unwrap_messages(draft: Draft) -> None:
    cell = draft.get("messages")
    text = str(cell).lower()
    if is_blank(cell) or (unquoted(cell) is cell and not any(mark in text for mark in MARKS)):
        return
    found = draft.messages
    turns = _spoken(draft, found)
    last = max((index for index, turn in enumerate(turns) if turn.role == "assistant"), default=None)
    if last is not None and draft.get("output") is None and found[last].text and not turn_text(turns[last]):
        draft.refuse("output", unread_problem("output", ONLY_REASONING))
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


def _add_system_prompt(draft: Draft, column: str) -> None:
    """A request's is its first turn. Any other goes into the log, which is no part of a label's hash."""
    prompt = _system_prompt(draft.cells, column) if column in draft.cells else None
    if is_blank(prompt) or draft.system_column:
        return
    messages = draft.messages
    system = read_turns([{"role": "system", "content": prompt}])
    if (messages and messages[0].role == "system") or system[0].text in as_text(draft.get("input")):
        return
    if messages and column != "system_prompt":
        draft.put_beside("messages", as_messages(system + messages))
    else:
        draft.put_beside("tool_log", as_messages(system + log_in(draft.get("tool_log"))))
    draft.system_column = column
    draft.notes.append(f"the system prompt in `{column}` is shown to the judge")


def _system_prompt(cells: Mapping[str, Any], column: str) -> Any:
    """In some tables `system` names the model that replied, and `system_prompt` a version."""
    value = parsed(cells[column])
    if is_content(value):
        return value
    if column not in ("system", "system_prompt"):  # Gemini's
        return as_object(value).get("parts", cells[column])
    text = value.rstrip() if isinstance(value, str) else ""
    is_prompt = "max_tokens" in cells or text.endswith(_SENTENCE_END) or len(text.split()) > 5
    return value if text and is_prompt else None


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

    @property
    def log(self) -> list[Turn]:
        """All that it holds beside the reply."""
        reply = self.reply
        turns = [one for turn in self.turns for one in (turn.before if turn is reply else [turn])]
        return [turn for turn in turns if turn.role == "tool" or turn_text(turn) or turn.unread]

    def problem(self, name: str = "output") -> str | None:
        """Why the reply cannot be judged. What is not understood, anywhere, may be the real reply."""
        reply = self.reply
        if unread := first_unread(turn for turn in self.turns if turn is reply or turn.unread not in MEDIA):
            return unread_problem(name, unread)
        return None if reply else f"the request failed: {self.failure or 'it holds no reply'}"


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
    has_message = any(type_of(entry) == "message" and _is_from_assistant(entry) for entry in entries)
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
    if is_content(entries) and not any("call_id" in entry for entry in entries):
        return Envelope(said(entries))
    has_reply = any(map(_is_from_assistant, entries))
    has_call = any("call_id" in entry and is_content([entry]) for entry in entries)
    if not has_reply and not has_call:
        return None
    turns = read_turns(entries)
    # Outside LangChain, a whole dialogue may be the answer that was asked for.
    is_dialogue = any(turn.role not in ("assistant", "tool", UNKNOWN) for turn in turns)
    return None if is_dialogue and not all(map(langchain_message, entries)) else Envelope(turns)
