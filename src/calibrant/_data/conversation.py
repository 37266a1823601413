"""Chat messages in the shapes of OpenAI, Anthropic, Gemini, LangChain and ShareGPT, as turns."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from calibrant._data.cells import as_list, dig, first_of, is_blank, is_list_of, parsed, plain, without
from calibrant._data.item import ToolCall, Turn, as_text
from calibrant._errors import excerpt

_SPEAKERS = {
    "system": ("system", "developer"),
    "user": ("user", "human", "customer", "client", "prompter"),
    "assistant": ("assistant", "gpt", "chatgpt", "ai", "bot", "chatbot", "model", "agent"),
    "tool": ("tool", "function", "observation", "ipython", "tool_response", "function_response"),
}
_ROLES = {speaker: role for role, speakers in _SPEAKERS.items() for speaker in speakers}
_CONTENT_KEYS = ("content", "value", "text", "parts", "message", "refusal")
_BODY_KEYS = {*_CONTENT_KEYS, "tool_calls", "function_call", "audio"}
_TEXT = {"text", "input_text", "output_text", "refusal"}
_CALLS = {"tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "tool-call", "function_call"}
_CALL_KEYS = ("functionCall", "function_call", "toolUse")
_RESULT_ENDINGS = ("tool_result", "tool-result", "_call_output", "tool_call_response")
_RESULT_KEYS = ("functionResponse", "function_response", "toolResult")
_UNSAID_KEYS = {"thought", "thoughtSignature", "thought_signature", "reasoningContent"}
_UNSAID_ENTRIES = {"mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "item_reference"}
_ARGUMENT_KEYS = (
    "arguments",
    "input",
    "args",
    "parameters",
    "input_parameters",
    "inputParameters",
    "tool_input",
)
_THINKING = {"thinking", "redacted_thinking", "reasoning"}


class NotAConversation(ValueError):
    """The message says which turn is wrong, and how."""


def read_turns(value: object) -> list[Turn]:
    return [turn for number, message in enumerate(message_list(value), 1) for turn in _turns(message, number)]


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
        message: dict[str, Any] = {"role": turn.role, "content": turn.text}
        if turn.tool_calls:
            message["tool_calls"] = as_calls(turn.tool_calls)
        if turn.media:
            message[LEFT_OUT] = turn.media
        messages.append(message)
    return messages


def as_calls(calls: Iterable[ToolCall]) -> list[dict[str, Any]]:
    return [{"name": call.name, "arguments": call.arguments} for call in calls]


def calls_in(turns: Iterable[Turn]) -> list[ToolCall]:
    return [call for turn in turns for call in turn.tool_calls]


def said(content: object) -> list[Turn]:
    """The turns of an assistant's message with this content."""
    return read_turns([{"role": "assistant", "content": content}])


def read_calls(value: object) -> tuple[ToolCall, ...]:
    """Tool calls from a list of calls or of names, or from one of them."""
    return tuple(_call(parsed(call)) for call in as_list(value))


def is_content(value: object) -> bool:
    """Whether a value is a list of content parts, and not just JSON."""
    kinds = _TEXT | _CALLS | _THINKING
    return is_list_of(value, dict) and all(kind_of(part) in kinds or media_of(part) for part in value)


def is_conversation(value: object) -> bool:
    return is_list_of(value, dict) and all("role" in turn and "content" in turn for turn in value)


def _turns(entry: Any, number: int) -> Iterator[Turn]:
    """The turns of one message: each tool result in it is one, and so is whatever else it holds."""
    message = _as_message(entry, number)
    if message is None:
        return
    speaker = first_of(message, "role", "from", "speaker", "sender", "author", "type")
    if not isinstance(speaker, str) or is_blank(speaker):
        raise NotAConversation(f"turn {number} has no role")
    if _BODY_KEYS.isdisjoint(message):
        raise NotAConversation(f"turn {number} has no `content`")
    content = first_of(message, *_CONTENT_KEYS)
    if speaker in ("function_call", "tool_call"):  # ShareGPT
        yield Turn("assistant", "", read_calls(content))
        return

    role = _ROLES.get(speaker.strip().lower(), speaker.strip())
    parts = content if isinstance(content, list) and role != "tool" else _tool_parts(content)
    other_parts: list[Any] = []
    for part in parts:
        if _is_result(part):
            if role == "assistant" and other_parts:  # the provider ran a tool in the middle of the reply
                yield _turn(role, other_parts)
                other_parts = []
            body = first_of(part, "content", "output", "response", "result", *_RESULT_KEYS)
            yield _turn("tool", _tool_parts(_without_ciphers(body)))
        else:
            other_parts.append(part)
    if other_parts or not parts:
        calls = read_calls(message.get("tool_calls")) or read_calls(message.get("function_call"))
        calls = calls or read_calls(dig(message, "additional_kwargs", "tool_calls"))
        yield _turn(role, other_parts, calls, _attached_media(message))


def _as_message(entry: Any, number: int) -> dict[str, Any] | None:
    """An entry of a conversation as an object with a role; None for the model's private notes."""
    message = parsed(entry)
    if isinstance(message, list) and len(message) == 2 and str(message[0]).lower() in _ROLES:
        return {"role": message[0], "content": message[1]}
    if not isinstance(message, dict):
        raise NotAConversation(f"turn {number} is `{excerpt(message, 40)}`, not an object with a role")
    if not message.get("role"):  # OpenAI's Responses API lists parts among the messages
        kind = kind_of(message)
        if kind in _THINKING or kind in _UNSAID_ENTRIES:
            return None
        if kind.endswith(_RESULT_ENDINGS):
            return {"role": "tool", "content": [message]}
        if kind in _CALLS:
            return {"role": "assistant", "content": [message]}
        if kind.endswith("_call"):
            return _hosted_call(message)
    return langchain_message(message) or message


def _is_result(part: object) -> bool:
    if not isinstance(part, dict):
        return False
    return kind_of(part).endswith(_RESULT_ENDINGS) or any(map(part.get, _RESULT_KEYS))


def _tool_parts(content: Any) -> list[Any]:
    """A tool may return any JSON list, which is one value and not a list of parts."""
    if is_content(content) or (isinstance(content, list) and any(map(_is_result, content))):
        return list(content)
    return [] if content is None else [content]


def _turn(role: str, parts: list[Any], calls: tuple[ToolCall, ...] = (), attached: str | None = None) -> Turn:
    texts: list[str] = []
    inline_calls: list[ToolCall] = []
    media = None
    for part in parts:
        if not isinstance(part, dict):
            texts.append(as_text(part))
            media = media or media_in(part)
        elif kind := media_of(part):
            texts.append(f"[{kind}]")
            media = media or kind
        elif kind_of(part) in _THINKING or part.get("thought") is True:
            continue  # the model's private notes are no part of what it said
        elif kind_of(part) in _CALLS or any(map(part.get, _CALL_KEYS)):
            inline_calls.append(_call(part))
        elif kind_of(part) in _TEXT or _said_keys(part) == {"text"} or part.keys() == {"text"}:
            texts.append(as_text(first_of(part, "text", "refusal", "content") or ""))
        elif _said_keys(part) or _UNSAID_KEYS.isdisjoint(part):
            texts.append(as_text(part))
            media = media or media_in(part)
    # Anthropic cuts a sentence into blocks wherever a citation starts or ends.
    is_cited = any(isinstance(part, dict) and isinstance(part.get("citations"), list) for part in parts)
    text = ("" if is_cited else "\n").join(texts)
    # LangChain keeps a call both among the parts and beside them.
    other_calls = [call for call in calls if call not in inline_calls]
    return Turn(role, text, tuple(inline_calls + other_calls), media or attached)


def _said_keys(part: Mapping[str, Any]) -> set[str]:
    """Without the nulls that an SDK writes for every other kind of part."""
    return {key for key, value in part.items() if value is not None} - _UNSAID_KEYS


def _call(call: Any) -> ToolCall:
    if isinstance(call, str):
        return ToolCall(call.strip(), {})
    if isinstance(call, dict):
        inner = first_of(call, "function", *_CALL_KEYS, "custom")
        body = inner if isinstance(inner, dict) else call
        name = first_of(body, "name", "tool", "tool_name", "toolName", "function")
        if isinstance(name, str):
            return ToolCall(name, _arguments(body))
    raise NotAConversation(f"the tool call `{excerpt(as_text(call), 40)}` has no name")


def _arguments(call: Mapping[str, Any]) -> Any:
    arguments = first_of(call, *_ARGUMENT_KEYS)
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            return plain(json.loads(arguments))
    return {} if is_blank(arguments) else arguments


# Entries that only one library or provider writes.


_MESSAGE_CLASS = re.compile(r"(Human|AI|System|Tool|Function|Chat)Message(?:Chunk)?")
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "function")
_BOOKKEEPING = {"type", "id", "call_id", "status", "result", "results", "output", "outputs", "error"}


def langchain_message(entry: Mapping[str, Any]) -> dict[str, Any] | None:
    """A message from `dumpd`, `messages_to_dict` or `model_dump`; None for any other object."""
    body, kind = entry, kind_of(entry)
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


def _hosted_call(entry: Mapping[str, Any]) -> dict[str, Any]:
    """A tool that OpenAI's Responses API ran itself, such as `web_search_call`, with any result."""
    arguments = first_of(entry, "arguments", "input", "action")
    if arguments is None:
        arguments = without(entry, *_BOOKKEEPING)
    name = entry.get("name") or kind_of(entry).removesuffix("_call")
    parts = [{"type": "tool_call", "name": name, "arguments": arguments}]
    result = first_of(entry, "output", "outputs", "results", "error")
    if name == "image_generation":
        parts.append({"type": "image"})
    elif result is not None:
        parts.append({"type": "tool_result", "content": result})
    return {"role": "assistant", "content": parts}


def _without_ciphers(result: Any) -> Any:
    """Anthropic's search results carry each page encrypted, which nobody else can read."""
    if not isinstance(result, list):
        return result
    return [without(page, "encrypted_content") if isinstance(page, dict) else page for page in result]


# Images, sound and files among a message's parts. They cannot be judged, and are never passed over.


LEFT_OUT = "left_out_media"  # in a message that Calibrant wrote, the kind of media that it once held

_MEDIA_TYPE = re.compile(r"(?:input_|output_)?(image|audio|video|file|document|binary)(?:_url|_file)?")
_MEDIA_KEYS = {"image_url": "image", "input_audio": "audio"}
_MEDIA_KEYS |= dict.fromkeys(("inline_data", "inlineData", "file_data", "fileData"), "file")
_PAYLOAD_KEY = re.compile(r"(image|audio|video)(_url)?|file|file_id|image_file|source")
_DATA_URL = re.compile(r"data:(image|audio|video)/[\w.+-]+;base64,")


def kind_of(part: Mapping[str, Any]) -> str:
    return str(part.get("type") or "")


def media_in(value: object) -> str | None:
    """The kind of the first image, sound or file anywhere in a value."""
    if isinstance(value, str):
        if value.startswith("data:") and (url := _DATA_URL.match(value)):
            return url[1]
        if not value.startswith("[{"):
            return None
        value = parsed(value)  # parts, as a CSV cell holds them
    if isinstance(value, dict):
        # JSON output may well say "type": "image" of something; a part also carries the thing itself.
        if "type" in value and _has_payload(value) and (media := media_of(value)):
            return media
        value = list(value.values())
    return next(filter(None, map(media_in, value)), None) if isinstance(value, list) else None


def _has_payload(part: Mapping[str, Any]) -> bool:
    return kind_of(part) == "binary" or any(key in _MEDIA_KEYS or _PAYLOAD_KEY.fullmatch(key) for key in part)


def media_of(part: Mapping[str, Any]) -> str | None:
    if media_type := _MEDIA_TYPE.fullmatch(kind_of(part)):
        source = part.get("source")
        if isinstance(source, dict) and source.get("type") in ("text", "content"):
            return None
        return media_type[1]
    if kind_of(part) in ("blob", "uri") and "modality" in part:  # OpenTelemetry
        return "file"
    return next((media for key, media in _MEDIA_KEYS.items() if part.get(key)), None)


def _attached_media(message: Mapping[str, Any]) -> str | None:
    if message.get(LEFT_OUT):
        return str(message[LEFT_OUT])
    if message.get("audio"):
        return "audio"
    return "image" if message.get("images") else None


def media_problem(name: str, media: str) -> str:
    article = "an" if media in ("audio", "image") else "a"
    return f"`{name}` holds {article} {media} part, and only text can be judged"
