"""The objects in which providers and libraries return a reply. Any other object is itself the answer."""

import ast
import re
import warnings
from typing import Any, NamedTuple

from calibrant._data.cells import QUOTED, as_object, dig, objects_in, parsed, plain
from calibrant._data.conversation import MediaTurn, NotAConversation, is_content, read_turns
from calibrant._data.dialects import langchain_message
from calibrant._data.media import kind_of
from calibrant._data.text import as_text
from calibrant._errors import excerpt

# What `str()` makes of a LangChain message and of OpenAI's completion.
_PRINTED = re.compile(
    rf"(?:AIMessage\()?content=({QUOTED}),? (?:additional_kwargs|response_metadata)=\{{"
    rf"|ChatCompletion\(id=.{{1,400}}?ChatCompletionMessage\(content=({QUOTED}),"
)


class Opened(NamedTuple):
    envelope: str  # what it was, in words
    turns: list[MediaTurn]
    failure: str | None = None

    @property
    def reply(self) -> MediaTurn | None:
        """None where the assistant did not have the last word, tools' results aside."""
        for turn, media in reversed(self.turns):
            if turn.role != "tool":
                return (turn, media) if turn.role == "assistant" else None
        return None


def open_envelope(cell: object) -> Opened | None:
    """The turns inside a completion, a response or a message; None for any other value."""
    value = parsed(cell)
    try:
        if isinstance(value, dict):
            return _open_object(value)
        if isinstance(value, list):
            return _open_list(value)
    except NotAConversation:
        return None
    if isinstance(value, str) and (printed := _PRINTED.match(value)):
        return _open_printed(printed[1] or printed[2])
    return None


def error_text(error: object) -> str:
    """A provider's error, which may be nested, as one line."""
    for keys in (("error", "error", "message"), ("error", "message"), ("message",)):
        if message := dig(error, *keys):
            return excerpt(message, 200)
    return excerpt(as_text(error), 200)


def _said(content: object) -> list[MediaTurn]:
    return read_turns([{"role": "assistant", "content": content}])


def _open_printed(literal: str) -> Opened | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            text = plain(ast.literal_eval(literal))
    except (ValueError, SyntaxError):
        return None
    return Opened("a printed message", _said(text)) if text else None


def _open_object(value: dict[str, Any]) -> Opened | None:
    if "status_code" in value and "body" in value:
        return _open_http(value)
    if _is_from_assistant(value):
        return Opened("a message", read_turns([value]))
    for read in (_completion, _response, _candidate, _generation, _holder, _graph_state):
        if opened := read(value):
            return opened
    return None


def _open_http(value: dict[str, Any]) -> Opened | None:
    body = as_object(value["body"])
    # An answer may describe an HTTP response too, but without a provider's marks on it.
    if str(value["status_code"]) != "200" and "request_id" in value:
        return Opened("an HTTP response", [], f"HTTP {value['status_code']}: {error_text(body)}")
    return _completion(body) or _response(body)


def _is_from_assistant(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    if langchain := langchain_message(value):
        return bool(langchain["type"] == "ai")
    if value.get("role") == "model":
        return "parts" in value
    return value.get("role") == "assistant" and not {"content", "parts", "tool_calls"}.isdisjoint(value)


def _completion(value: dict[str, Any]) -> Opened | None:
    envelope = "a chat completion"
    choices = objects_in(value.get("choices"))
    is_marked = value.get("object") in ("chat.completion", "text_completion")
    if not choices:
        return Opened(envelope, [], "the completion has no choices") if is_marked else None
    choice = choices[0]
    message = choice.get("message")
    if isinstance(message, dict) and (is_marked or "finish_reason" in choice or _is_from_assistant(message)):
        return Opened(envelope, read_turns([{"content": None, **message, "role": "assistant"}]))
    if isinstance(message, dict) and value.keys() == {"choices"} and message.keys() == {"content"}:
        return Opened(envelope, _said(message["content"]))
    if "text" in choice and (is_marked or "finish_reason" in choice):
        return Opened(envelope, _said(choice["text"]))
    return None


def _response(value: dict[str, Any]) -> Opened | None:
    envelope = "a Responses object"
    entries = objects_in(value.get("output"))
    has_message = any(kind_of(entry) == "message" and _is_from_assistant(entry) for entry in entries)
    if value.get("object") != "response" and not has_message:
        return None
    if value.get("error"):
        return Opened(envelope, [], error_text(value["error"]))
    return Opened(envelope, read_turns(entries))


def _candidate(value: dict[str, Any]) -> Opened | None:
    envelope = "a Gemini response"
    candidates = objects_in(value.get("candidates"))
    if not candidates:
        reason = dig(value, "promptFeedback", "blockReason") or dig(value, "prompt_feedback", "block_reason")
        return Opened(envelope, [], f"the prompt was blocked ({excerpt(reason)})") if reason else None
    if parts := dig(candidates[0], "content", "parts"):
        return Opened(envelope, _said(parts))
    reason = candidates[0].get("finishReason") or candidates[0].get("finish_reason")
    return Opened(envelope, [], f"it ended with {excerpt(reason)} and no text") if reason else None


def _generation(value: dict[str, Any]) -> Opened | None:
    """LangChain's `LLMResult`, with a list of generations for each prompt."""
    generations = value.get("generations")
    if isinstance(generations, list) and generations and isinstance(generations[0], list):
        generations = generations[0]
    for generation in objects_in(generations)[:1]:
        if _is_from_assistant(generation.get("message")):
            return Opened("a LangChain result", read_turns([generation["message"]]))
        if "text" in generation and ("generation_info" in generation or "llm_output" in value):
            return Opened("a LangChain result", _said(generation["text"]))
    return None


def _holder(value: dict[str, Any]) -> Opened | None:
    """The responses of Ollama and Cohere, of Google's ADK, and of Bedrock."""
    for message in (value.get("message"), value.get("content"), dig(value, "output", "message")):
        if _is_from_assistant(message):
            return Opened("a provider's response", read_turns([message]))
    return None


def _graph_state(value: dict[str, Any]) -> Opened | None:
    messages = objects_in(value.get("messages"))
    if messages and all(map(langchain_message, messages)):
        return Opened("LangChain messages", read_turns(messages))
    return None


def _open_list(entries: list[Any]) -> Opened | None:
    if not entries or not all(isinstance(entry, dict) for entry in entries):
        return None
    if all(map(langchain_message, entries)) and any(map(_is_from_assistant, entries)):
        return Opened("LangChain messages", read_turns(entries))
    if is_content(entries) and any("text" in part for part in entries):
        return Opened("content parts", _said(entries))
    has_call = any(kind_of(entry) == "function_call" and "call_id" in entry for entry in entries)
    if not has_call and not any(map(_is_from_assistant, entries)):
        return None
    turns = read_turns(entries)
    if any(turn.role not in ("assistant", "tool") for turn, _ in turns):
        return None  # a whole dialogue may be what was asked for
    return Opened("a list of messages", turns)
