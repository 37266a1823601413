"""Chat messages, in any provider's or library's shape, as turns.

What a message holds is either in a turn, or known to be no part of what was said, or that turn's `unread`.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from calibrant._data.cells import (
    as_id,
    as_list,
    as_object,
    dig,
    first_of,
    fold,
    has_words,
    is_blank,
    is_list_of,
    objects_within,
    parsed,
    plain,
    without,
)
from calibrant._data.item import ToolCall, Turn, as_text, first_unread
from calibrant._data.parts import (
    CALL_KEYS,
    HIDDEN,
    KINDS,
    RESULT_KEYS,
    Part,
    is_content,
    kind_of,
    marker_in,
    media_in,
    media_of,
    not_understood,
    own_keys,
    text_of,
    type_of,
    unread_media,
)
from calibrant._errors import excerpt

UNKNOWN = "unknown"  # the role of an entry that is not understood
ONLY_REASONING = "hidden reasoning, and no reply after it"
_LEFT_OUT = "left_out_media"  # in a message that Calibrant wrote, its turn's `unread`

_SPEAKERS = {
    "system": "system developer",
    "user": "user human customer client prompter",
    "assistant": "assistant gpt chatgpt ai bot chatbot model agent",
    "tool": "tool function observation ipython tool_response function_response toolresult",
}
_ROLES = {fold(speaker): role for role, speakers in _SPEAKERS.items() for speaker in speakers.split()}
_SPEAKER_KEYS = ("role", "from", "speaker", "sender", "author")
_CONTENT_KEYS = ("content", "value", "text", "parts", "message", "refusal")
_CALLS_KEYS = ("tool_calls", "toolCalls", "function_call", "invalid_tool_calls")
_READ_KEYS = {*_SPEAKER_KEYS, *_CONTENT_KEYS, *_CALLS_KEYS}
_BODY_KEYS = {*_CONTENT_KEYS, *_CALLS_KEYS, "audio"}
# Folded, the keys under which a message holds its own passages.
_PASSAGES = {"context", "contexts", "retrievalcontext", "retrievedcontexts", "documents", "passages"}
# A message's keys that hold nothing that was said.
_ASIDE = re.compile(r"reason|think|thought|meta|kwargs|usage|comment|expect|gold|error|name|^tools$", re.I)
_THOUGHT = Turn("assistant", "", unread=ONLY_REASONING)  # a message that is all hidden reasoning


class NotAConversation(ValueError):
    """The message says which turn is wrong, and how."""


def read_turns(value: object) -> list[Turn]:
    found = [turn for number, entry in enumerate(message_list(value), 1) for turn in _turns(entry, number)]
    turns = list(_tied(turn for turn in found if turn is not _THOUGHT))
    if turns and found[-1] is _THOUGHT and turns[-1].role != "assistant":
        turns.append(_THOUGHT)  # or an earlier reply would be judged in its place
    replies = [index for index, turn in enumerate(turns) if turn.role == "assistant"]
    for index in replies[:-1]:  # a model may think in one turn, and speak in the next
        if turns[index].unread == ONLY_REASONING:
            turns[index] = replace(turns[index], unread=None)
    return turns


def message_list(value: object) -> list[Any]:
    """A conversation's messages, each as it was written."""
    messages = parsed(value)
    if isinstance(messages, dict):
        messages = messages.get("messages", [messages])
    if not isinstance(messages, list):
        raise NotAConversation(f"`{excerpt(value, 40)}` is not a list of turns")
    if len(messages) == 1 and is_list_of(messages[0], dict):  # LangChain's batch of one prompt
        messages = messages[0]
    return list(messages)


def as_messages(turns: Iterable[Turn]) -> list[dict[str, Any]]:
    """Turns as a row can hold them, for `read_turns` to read back."""
    messages = []
    for turn in turns:
        further = {
            "tool_calls": as_calls(turn.tool_calls),
            "tool_call_id": turn.call_id,
            "error": turn.failure,
            "tool_log": as_messages(turn.before),
            _LEFT_OUT: turn.unread,
        }
        filled = {key: value for key, value in further.items() if value}
        messages.append({"role": turn.role, "content": turn.text, **filled})
    return messages


def as_calls(calls: Iterable[ToolCall]) -> list[dict[str, Any]]:
    return [
        {"name": call.name, "arguments": call.arguments} | ({"id": call.id} if call.id else {})
        for call in calls
    ]


def calls_in(turns: Iterable[Turn]) -> list[ToolCall]:
    return [call for turn in turns for call in (*calls_in(turn.before), *turn.tool_calls)]


def said(content: object) -> list[Turn]:
    """The turns of an assistant's message with this content."""
    return read_turns([{"role": "assistant", "content": content}])


def read_calls(value: object) -> tuple[ToolCall, ...]:
    """Tool calls from a list of calls or of names, or from one of them."""
    return tuple(_call(parsed(call)) for call in as_list(value))


def call_turns(entry: object) -> list[Turn]:
    """One call as a turn, and as another its result, where the call records that."""
    entry = parsed(entry)
    return [Turn("assistant", "", (_call(entry),), _unread_call(entry)), *_own_result(entry)]


def is_conversation(value: object) -> bool:
    return is_list_of(value, dict) and all("role" in turn and "content" in turn for turn in value)


def holds_message(value: object, role: str) -> bool:
    """Whether something inside a value looks like a message of this role, even if it cannot be read."""
    for entry in objects_within(parsed(value)):
        if role in entry.values() and not entry.keys().isdisjoint(("content", "parts", "tool_calls")):
            return True
        others = without(entry, "role", "type", "id", "name")  # a record of a person may have a role too
        if entry.get("role") == role and len(others) == 1 and has_words(others):
            return True
    return False


def last_question(turns: Sequence[Turn]) -> Turn | None:
    return next((turn for turn in reversed(turns) if turn.role in ("user", UNKNOWN)), None)


def since_last_question(turns: Sequence[Turn]) -> list[Turn]:
    """The turns of this request. Those before it belong to earlier ones."""
    start = max((number for number, turn in enumerate(turns, 1) if turn.role == "user"), default=0)
    return list(turns[start:])


def _tied(turns: Iterable[Turn]) -> Iterator[Turn]:
    """Results answer their calls in order. Where they do not, each says which call it answers."""
    earlier: list[ToolCall] = []
    waiting: list[ToolCall] = []
    is_in_order, last_role = True, None
    for turn in turns:
        if turn.role == "assistant" and last_role != "assistant":
            earlier, waiting, is_in_order = waiting + earlier, [], True
        if turn.role == "tool":
            named = [call for call in waiting + earlier if turn.call_id in (call.id or "", call.name)]
            if answered := next(iter(named or waiting), None):
                is_in_order = is_in_order and bool(waiting) and answered is waiting[0]
                waiting = [call for call in waiting if call is not answered]
                turn = turn if is_in_order else replace(turn, answers=answered)
        waiting += turn.tool_calls
        last_role = turn.role
        yield turn


# One message.


def _turns(entry: Any, number: int) -> list[Turn]:
    """The turns of one message: each tool result in it is one, and so is whatever else it holds."""
    match entry:  # most messages are this plain, and are read much faster for it
        case {"role": str(role), "content": str(text), **rest} if role in _SPEAKERS:
            if not rest or (role, list(rest)) == ("tool", ["tool_call_id"]):
                return [Turn(role, text, unread=media_in(text), call_id=as_id(rest.get("tool_call_id")))]
    message = _as_message(entry, number)
    if message is None:
        return []
    speaker = first_of(message, *_SPEAKER_KEYS, "type")
    if not isinstance(speaker, str) or is_blank(speaker):
        raise NotAConversation(f"turn {number} has no role")
    if _BODY_KEYS.isdisjoint(message):
        raise NotAConversation(f"turn {number} has no `content`")
    filled = (message[key] for key in _CONTENT_KEYS if message.get(key) not in (None, "", []))
    content = next(filled, first_of(message, *_CONTENT_KEYS))
    if speaker in ("function_call", "tool_call"):  # ShareGPT
        return [Turn("assistant", "", read_calls(content))]
    is_analysis = message.get("channel") == "analysis" and not message.get("recipient")
    if is_analysis or "reasoning" in (KINDS.get(speaker), KINDS.get(type_of(message))):
        return [_THOUGHT]

    role = _ROLES.get(fold(speaker), speaker.strip())
    if role != "tool" and isinstance(content, dict) and isinstance(content.get("parts"), list):
        content = content["parts"]
    elif role == "assistant" and isinstance(content, dict) and content.keys() - {"thought"} == {"answer"}:
        content = content["answer"]  # Arena-Hard
    parts = content if isinstance(content, list) and role != "tool" else _parts_of(content)
    images = as_list(message.get("images"))  # as Ollama and OpenRouter have them
    if images and all(isinstance(image, dict) or marker_in(image) for image in images):
        parts, message = [*parts, *images], without(message, "images")
    turns: list[Turn] = []
    spoken: list[Any] = []
    for part in parts:
        kind = kind_of(part) if isinstance(part, dict) else "text"
        if kind != "result":
            spoken.append(part)
        results = [_result(part)] if kind == "result" else _own_result(part) if kind in _CALLING else []
        if results and role == "assistant" and spoken:  # the provider ran a tool in the middle of the reply
            turns.append(_turn(role, spoken))
            spoken = []
        turns += results
    calls = _calls_beside(message)
    if spoken or calls or not parts:
        turns.append(_with_the_rest(_turn(role, spoken, calls), message))
    turns += [result for call in calls for result in _own_result(call)]
    if message.get("observation") is not None:  # as an agent's trajectory has the results
        turns.append(_turn("tool", _parts_of(message["observation"])))
    return turns


def _as_message(entry: Any, number: int) -> dict[str, Any] | None:
    """An entry of a conversation as an object with a role; None for a provider's own notes."""
    message = parsed(entry)
    if isinstance(message, list) and len(message) == 2 and fold(str(message[0])[:40]) in _ROLES:
        return {"role": message[0], "content": message[1]}
    if not isinstance(message, dict):
        raise NotAConversation(f"turn {number} is `{excerpt(message, 40)}`, not an object with a role")
    if langchain := langchain_message(message):
        return langchain
    if str(message.get("source")) in _ROLES and not any(map(message.get, (*_SPEAKER_KEYS, "type"))):
        return {**message, "role": message["source"]}
    name = type_of(message)
    has_speaker = any(map(message.get, _SPEAKER_KEYS)) and not _BODY_KEYS.isdisjoint(message)
    if has_speaker or not name or (fold(name) in _ROLES and name not in KINDS):
        return message
    # OpenAI's Responses API lists parts among the messages.
    kind = kind_of(message)
    if kind in HIDDEN:
        return {"role": "reasoning", "content": None} if kind == "reasoning" else None
    if kind == "result" or kind in _CALLING:
        return {"role": "assistant", "content": [message]}
    if name == "message" or message.get("role"):
        return without(message, "type")
    return {"role": UNKNOWN, "content": "", _LEFT_OUT: not_understood(message)}


def _parts_of(content: Any) -> list[Any]:
    """A tool's result or a structured reply may be any JSON, which is one value and no list of parts."""
    entries = content if isinstance(content, list) else [content]
    if is_list_of(entries, dict) and (is_content(entries) or all(map(_is_shaped_like_a_part, entries))):
        return entries
    return [] if content is None else [(content,)]  # `_turn` shows a tuple's value whole


def _is_shaped_like_a_part(entry: Part) -> bool:
    if kind_of(entry) in ("call", "result", "media"):
        return True
    return set(own_keys(entry)) in ({"type", "text"}, {"text"})


def _turn(role: str, parts: Sequence[Any], other_calls: Sequence[Any] = ()) -> Turn:
    texts: list[str] = []
    calls: list[ToolCall] = []
    unread: list[str | None] = []
    has_reasoning = False
    for part in parts:
        if not isinstance(part, dict):
            value = part[0] if isinstance(part, tuple) else part
            texts.append(as_text(value))
            unread.append(media_in(value))
        elif (kind := kind_of(part)) in _CALLING:
            calls.append(_call(part))
            unread.append(_unread_call(part))
            if type_of(part) == "image_generation_call" and (marker := marker_in(part)):
                texts.append(marker)
        elif kind == "media":
            texts.append(marker_in(part) or f"[{media_of(part)}]")
            unread.append(unread_media(part))
        elif (text := text_of(part)) is not None:
            texts.append(text)
            unread.append(media_in(part))
        elif kind not in HIDDEN:
            unread.append(not_understood(part))
        elif kind == "reasoning":
            has_reasoning = True
    # LangChain keeps a call both among the parts and beside them.
    calls += [call for call in map(_call, other_calls) if call not in calls]
    unread += map(_unread_call, other_calls)
    if has_reasoning and not any(texts) and not calls:
        unread.append(ONLY_REASONING)
    # Anthropic cuts a sentence into blocks wherever a citation starts or ends.
    is_cited = any(isinstance(part, dict) and isinstance(part.get("citations"), list) for part in parts)
    return Turn(role, ("" if is_cited else "\n").join(texts), tuple(calls), next(filter(None, unread), None))


def _calls_beside(message: Mapping[str, Any]) -> list[Any]:
    for holder in (message, as_object(message.get("additional_kwargs"))):
        for key in _CALLS_KEYS:
            if key in holder and (calls := as_list(holder[key])):
                return list(map(parsed, calls))
    return []


def _with_the_rest(turn: Turn, message: Mapping[str, Any]) -> Turn:
    """A turn with what its message holds under other keys."""
    rest = {key: value for key, value in message.items() if key not in _READ_KEYS}
    if not rest:
        return turn
    before = read_turns(rest.pop("tool_log")) if "tool_log" in rest else []
    may_hide_calls = turn.role == "assistant" and not turn.tool_calls
    unread = turn.unread or as_id(rest.pop(_LEFT_OUT, None))
    lacks_text = not turn.text and (not turn.tool_calls or message.keys().isdisjoint(_CONTENT_KEYS))
    if not turn.text and not turn.tool_calls and first_of(rest, "reasoning_content", "reasoning", "thinking"):
        unread = unread or ONLY_REASONING
    for key, value in rest.items():
        if not value or _ASIDE.search(key):
            continue
        if key in ("audio", "images"):
            unread = unread or key.removesuffix("s")
        elif fold(key) in _PASSAGES:
            passages = [document_text(one) for one in as_list(value) if isinstance(one, str | dict)]
            before += [Turn("retrieved", as_text(passage)) for passage in passages]
        elif fold(key) == "toolscalled":
            before += [one for call in as_list(value) for one in call_turns(call)]
        elif (lacks_text and has_words(value)) or (may_hide_calls and _holds_calls(value)):
            unread = unread or f"a turn with the unknown key `{excerpt(key, 40)}`"
    unread = unread or first_unread(before)
    turn = Turn(turn.role, turn.text, turn.tool_calls, unread, tuple(before))
    return _as_result(turn, message) if turn.role == "tool" else turn


def document_text(document: Any) -> Any:
    """The text of a retrieved document, or else the document as it is."""
    for holder in (document, dig(document, "kwargs"), dig(document, "document"), dig(document, "node")):
        text = first_of(
            as_object(holder), "page_content", "pageContent", "content", "document.content", "text"
        )
        if text is not None:
            return text
    return document


# Tool calls and their results.


_CALLING = ("call", "built-in")
_NAME_KEYS = ("name", "tool", "tool_name", "toolName", "function_name", "function")
_ARGUMENT_KEYS = (
    *("arguments", "input", "args", "parameters"),
    *("input_parameters", "inputParameters", "tool_input", "server_tool_call"),
)
_OUTPUT_KEYS = ("output", "outputs", "result", "results", "response", "observation", "tool_output")
_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id")
_BOOKKEEPING = ("type", "status", "error", "fingerprint", *_ID_KEYS, *_OUTPUT_KEYS)
_CALL_FIELDS = {*_BOOKKEEPING, *_NAME_KEYS, *_ARGUMENT_KEYS, "description", "view"}


def _call(entry: Any) -> ToolCall:
    if isinstance(entry, str):
        return ToolCall(entry.strip(), {})
    if isinstance(entry, dict):
        body = _call_body(entry)
        name, arguments = first_of(body, *_NAME_KEYS), first_of(body, *_ARGUMENT_KEYS)
        if kind_of(entry) == "built-in":
            name = name or (type_of(entry) or own_keys(entry)[0]).removesuffix("_call")
            arguments = first_of(entry, *_ARGUMENT_KEYS, "action")
            arguments = without(entry, *_BOOKKEEPING) if arguments is None else arguments
        elif type_of(entry) == "invalid_tool_call":  # LangChain could not parse it, and perhaps not its name
            name = name or "unnamed"
        if isinstance(arguments, str):
            with suppress(ValueError, RecursionError):
                arguments = plain(json.loads(arguments))
        if isinstance(name, str):
            id = as_id(first_of(entry, *_ID_KEYS) or first_of(body, *_ID_KEYS))
            return ToolCall(name, {} if is_blank(arguments) else arguments, id)
    raise NotAConversation(f"the tool call `{excerpt(as_text(entry), 40)}` has no name")


def _call_body(entry: Part) -> Part:
    inner = first_of(entry, "function", *CALL_KEYS, "custom")
    return inner if isinstance(inner, dict) else entry


def _unread_call(entry: Any) -> str | None:
    if not isinstance(entry, dict):
        return None
    if type_of(entry) == "image_generation_call":
        return unread_media(entry)
    if kind_of(entry) == "built-in":  # all that it holds is shown as its arguments
        return None
    body = _call_body(entry)
    for key, value in body.items():
        if key in _CALL_FIELDS or _ASIDE.search(key):
            continue
        may_be_arguments = as_object(value) and body.keys().isdisjoint(_ARGUMENT_KEYS)
        if may_be_arguments or (has_words(value) and body.keys().isdisjoint(_OUTPUT_KEYS)):
            return f"a tool call with the unknown key `{excerpt(key, 40)}`"
    return None


def _holds_calls(value: object) -> bool:
    return any(
        first_of(entry, *_NAME_KEYS) and first_of(entry, *_ARGUMENT_KEYS) is not None
        for entry in objects_within(value if isinstance(value, dict) else list(map(parsed, as_list(value))))
    )


def _own_result(call: Any) -> list[Turn]:
    """The result that a call itself records, if it does."""
    if not isinstance(call, dict) or type_of(call) == "image_generation_call":
        return []
    body = first_of(call, *_OUTPUT_KEYS)
    if body is None and not _failure(call):
        return []
    return [_as_result(_turn("tool", _parts_of(call.get("error") if body is None else body)), call)]


def _result(part: Part) -> Turn:
    keys = ("content", *_OUTPUT_KEYS, *RESULT_KEYS, "tools", type_of(part) or own_keys(part)[0])
    body = first_of(part, *keys)
    if isinstance(body, list):  # Anthropic's search results carry each page encrypted
        body = [without(page, "encrypted_content") if isinstance(page, dict) else page for page in body]
    turn = _turn("tool", _parts_of(body))
    if body is None and own_keys(without(part, *_BOOKKEEPING, *_NAME_KEYS, "is_error")):
        turn = replace(turn, unread=not_understood(part))
    return _as_result(turn, as_object(first_of(part, *RESULT_KEYS)) or part)


def _as_result(turn: Turn, holder: Part) -> Turn:
    """With the id or name of its call, and with its failure."""
    call_id = first_of(holder, *_ID_KEYS, "name", "tool_name")
    return replace(turn, call_id=as_id(call_id), failure=_failure(holder))


def _failure(holder: Part) -> str | None:
    if isinstance(error := holder.get("error"), str | dict) and error:
        return error_text(error)
    is_marked = first_of(holder, "is_error", "isError", "error") is True
    return "failed" if is_marked or holder.get("status") in ("error", "failed") else None


def error_text(error: object) -> str:
    """A provider's error, which may be nested, as one line."""
    for keys in (("error", "error", "message"), ("error", "message"), ("message",)):
        if message := dig(error, *keys):
            return excerpt(message, 200)
    return excerpt(as_text(error), 200)


# LangChain's messages.


_MESSAGE_CLASS = re.compile(r"(Human|AI|System|Tool|Function|Chat)Message(?:Chunk)?")
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "function")


def langchain_message(entry: Mapping[str, Any]) -> dict[str, Any] | None:
    """A message from `dumpd`, `messages_to_dict` or `model_dump`; None for any other object."""
    body, kind = entry, type_of(entry)
    if kind == "constructor":
        path, arguments = entry.get("id"), entry.get("kwargs")
        if not (isinstance(path, list) and path and isinstance(arguments, dict)):
            return None
        body, kind = {"content": "", **arguments}, str(path[-1])
    elif isinstance(entry.get("data"), dict) and "content" in entry["data"]:
        return {"type": entry.get("type"), **entry["data"]}
    if message_class := _MESSAGE_CLASS.fullmatch(kind):
        kind = message_class[1].lower()
    elif kind not in _LANGCHAIN_TYPES or "content" not in body:
        return None
    return {**body, "type": kind}


# The conversation in a request, or in what a traced function was given.


_CONVERSATION_KEYS = ("messages", "contents", "input", "prompt", "new_message")
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
_INNER_KEYS = ("request", "body", "inputs", "kwargs")
REQUEST_KEYS = (*_CONVERSATION_KEYS, *_SYSTEM_KEYS, *_INNER_KEYS, "config", "tools", "response_format")


def conversation_in(payload: object) -> list[Turn]:
    """The turns of a request or of a graph's state, with any system prompt that stands beside them."""
    value = parsed(payload)
    if not isinstance(value, dict) or "role" in value:
        return turns_in(value)
    for key in _CONVERSATION_KEYS:
        turns = turns_in(value.get(key))
        if not turns:
            continue
        system = first_of(value, *_SYSTEM_KEYS) or dig(value, "config", "system_instruction")
        if system and turns[0].role != "system":
            turns = turns_in([{"role": "system", "content": system}]) + turns
        return turns
    inner = first_of(value, *_INNER_KEYS)
    return conversation_in(inner) if isinstance(inner, dict) else []


def turns_in(value: object) -> list[Turn]:
    """No turns where a value is no conversation."""
    try:
        turns = read_turns(value)
    except NotAConversation as error:
        is_meant = isinstance(parsed(value), list) and holds_message(value, "user")
        return [Turn(UNKNOWN, "", unread=f"a conversation in which {error}")] if is_meant else []
    # Any list of objects with a `type` can be read as turns.
    return tidied(turns) if any(turn.role in _SPEAKERS for turn in turns) else []


def log_in(cell: object) -> list[Turn]:
    """A `tool_log` is turns, or else any record of the tools' work."""
    return [] if is_blank(cell) or cell == [] else turns_in(cell) or [Turn("tool", as_text(cell))]


def _is_spelled_call(entry: Part) -> bool:
    return dig(entry, "function", "arguments") is not None or ("id" in entry and type_of(entry) == "function")


def tidied(turns: list[Turn]) -> list[Turn]:
    """Tracers write a call as the text of a turn, give its result the tool's name as a role, and list the
    tools' definitions as turns."""
    kept: list[Turn] = []
    for turn in turns:
        entries = parsed(turn.text) if turn.role in ("assistant", "tool") else None
        if is_list_of(entries, dict) and all(map(_is_spelled_call, entries)) and not turn.tool_calls:
            unnamed = Turn("assistant", "", unread="a tool call with no name")
            turn = [*turns_in([{"role": "assistant", "tool_calls": entries}]), unnamed][0]
        elif turn.role not in _SPEAKERS and any(call.name == turn.role for call in calls_in(kept)):
            turn = replace(turn, role="tool")
        if turn.role != "tool" or dig(turn.text, "function", "parameters") is None:
            kept.append(turn)
    return kept
