"""What a span was given and what it returned, in whichever shape the traced program had them."""

from dataclasses import replace
from typing import Any

from calibrant._data.cells import as_list, as_object, dig, first_of, is_blank, objects_in, parsed
from calibrant._data.conversation import MediaTurn, NotAConversation, calls_in, read_calls, read_turns
from calibrant._data.envelopes import Opened, open_envelope
from calibrant._data.item import Turn
from calibrant._data.text import as_text

_ROLES = {"system", "user", "assistant", "tool"}
_CONVERSATION_KEYS = ("messages", "contents", "input", "prompt", "new_message")
_QUESTION_KEYS = ("input", "question", "query", "prompt", "user_input", "message", "contents", "text")
_ANSWER_KEYS = ("output", "answer", "response", "result", "generation", "content", "text", "reply")
_SOURCE_KEYS = ("context", "source_documents", "documents")
# What chains return beside their answer.
_BYSTANDERS = {*_QUESTION_KEYS, *_SOURCE_KEYS, "chat_history", "intermediate_steps", "messages"}


def is_empty(payload: object) -> bool:
    return is_blank(payload) or payload in ({}, [], "{}", "null")


def conversation_in(payload: object) -> list[MediaTurn]:
    """The turns of a request or of a graph's state, with any system prompt that stands beside them."""
    value = parsed(payload)
    if not isinstance(value, dict) or "role" in value:
        return _turns(value)
    for key in _CONVERSATION_KEYS:
        turns = _turns(value.get(key))
        if not turns:
            continue
        system = first_of(value, "system", "instructions") or dig(value, "config", "system_instruction")
        if system and turns[0][0].role != "system":
            turns = _turns([{"role": "system", "content": as_object(system).get("parts", system)}]) + turns
        return turns
    return []


def _turns(value: object) -> list[MediaTurn]:
    try:
        turns = read_turns(value)
    except NotAConversation:
        return []
    # Any list of objects with a `type` and a `text` can be read as turns.
    return _tidied(turns) if any(turn.role in _ROLES for turn, _ in turns) else []


def _tidied(turns: list[MediaTurn]) -> list[MediaTurn]:
    """Langfuse's callback gives a tool's result the tool's name as a role, and lists definitions as turns."""
    tools = {call.name for call in calls_in(turns)} - _ROLES
    kept = []
    for turn, media in turns:
        if turn.role in tools:
            turn = replace(turn, role="tool")
        if turn.role != "tool" or dig(turn.text, "function", "parameters") is None:
            kept.append((turn, media))
    return kept


def last_question(turns: list[MediaTurn]) -> MediaTurn | None:
    for turn, media in reversed(turns):
        if turn.role == "user":
            return turn, media
    return None


def since_last_question(turns: list[MediaTurn]) -> list[MediaTurn]:
    """The turns of this request. Those before it belong to earlier traces."""
    for index in range(len(turns), 0, -1):
        if turns[index - 1][0].role == "user":
            return turns[index:]
    return turns


def question_in(payload: object) -> MediaTurn | None:
    """What was asked; None where an object does not show which of its values that is."""
    if is_empty(payload):
        return None
    if turns := conversation_in(payload):
        return last_question(turns)
    value = parsed(payload)
    if isinstance(value, dict):
        arguments = {key: part for key, part in value.items() if not is_empty(part)}
        if arguments.keys() in ({"args"}, {"kwargs"}, {"inputs"}):  # a traced function's
            return question_in(*arguments.values())
        asked = [arguments[key] for key in _QUESTION_KEYS if isinstance(arguments.get(key), str)]
        value = asked[:1] or list(value.values())
    if isinstance(value, list):
        value = value[0] if len(value) == 1 else None
    return (Turn("user", value), None) if isinstance(value, str) else None


def model_reply(payload: object) -> Opened:
    """What a model returned. An object that is no envelope is its structured answer."""
    if opened := open_envelope(payload):
        return opened
    if turns := _turns(dig(payload, "messages") or payload):
        return Opened("messages", turns)
    entries = objects_in(payload)
    if entries and all("toolCallId" in entry and isinstance(entry.get("toolName"), str) for entry in entries):
        try:
            return Opened("calls", [(Turn("assistant", "", read_calls(entries)), None)])  # Vercel's AI SDK
        except NotAConversation:
            pass
    return _text(payload)


def program_reply(payload: object, model_text: str | None) -> Opened:
    """What a chain, agent or function returned, given the last thing that its model said."""
    value = parsed(payload)
    if model_text and value == parsed(model_text):
        return _text(model_text)
    if not isinstance(value, dict) or "role" in value or open_envelope(value):
        return model_reply(payload)
    if model_text and model_text in value.values():
        return _text(model_text)
    if {"raw", "json_dict"} <= value.keys():  # CrewAI
        return _text(value["raw"])
    answers = [key for key in _ANSWER_KEYS if value.get(key) is not None]
    if answers and value.keys() - {answers[0]} <= _BYSTANDERS:
        return model_reply(value[answers[0]])
    return model_reply(payload)


def _text(value: object) -> Opened:
    return Opened("text", [(Turn("assistant", as_text(value)), None)])


def sources_in(payload: object) -> list[str] | None:
    """The documents that a chain returns beside its answer."""
    value = as_object(payload)
    documents = first_of(value, *_SOURCE_KEYS)
    if documents is None or value.keys().isdisjoint(_ANSWER_KEYS):
        return None
    return passages_in(documents)


def passages_in(payload: object) -> list[str]:
    """The text of each document that a retriever returned."""
    documents = first_of(as_object(payload), "documents", "output", "results", "context", "nodes")
    passages = []
    for document in as_list(payload if documents is None else documents):
        passages.append(as_text(_document_text(document)))
    return passages


def _document_text(document: Any) -> Any:
    for holder in (document, dig(document, "kwargs"), dig(document, "document"), dig(document, "node")):
        text = first_of(
            as_object(holder), "page_content", "pageContent", "content", "document.content", "text"
        )
        if text is not None:
            return text
    return document
