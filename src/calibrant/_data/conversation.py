"""Chat messages in the shapes of OpenAI, Anthropic, Gemini, LangChain and ShareGPT, as turns."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeGuard

from calibrant._data.cells import as_list, is_blank, parsed, plain
from calibrant._data.item import ToolCall, Turn
from calibrant._data.text import as_text
from calibrant._errors import excerpt

MediaTurn = tuple[Turn, str | None]  # a turn, and the kind of media that it holds, if any

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "customer", "client", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "ai", "bot", "chatbot", "model", "agent"), "assistant"),
    **dict.fromkeys(
        ("tool", "function", "observation", "ipython", "tool_response", "function_response"), "tool"
    ),
}
_CONTENT_KEYS = ("content", "value", "text", "parts", "message", "refusal")
_BODY_KEYS = {*_CONTENT_KEYS, "tool_calls", "function_call", "audio"}
_TEXT = {"text", "input_text", "output_text", "refusal"}
_CALLS = {"tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "function_call"}
_RESULTS = {"tool_result", "mcp_tool_result", "function_call_output"}
_THINKING = {"thinking", "redacted_thinking", "reasoning"}
_MEDIA_TYPE = re.compile(r"(?:input_|output_)?(image|audio|video|file|document|binary)(?:_url|_file)?")
_MEDIA_KEYS = {
    "image_url": "image",
    "input_audio": "audio",
    "inline_data": "file",
    "inlineData": "file",
    "file_data": "file",
    "fileData": "file",
}
_PAYLOAD_KEYS = {
    *_MEDIA_KEYS,
    "source",
    "file",
    "file_id",
    "image_file",
    "image",
    "audio",
    "video",
    "video_url",
    "audio_url",
}
_DATA_URL = re.compile(r"data:(image|audio|video)/[\w.+-]+;base64,")


class NotAConversation(ValueError):
    """The message says which turn is wrong, and how."""


def read_turns(value: object) -> list[MediaTurn]:
    """Each turn, with the kind of media that it holds, if any."""
    messages = parsed(value)
    if isinstance(messages, dict):
        messages = messages.get("messages", [messages])
    if not isinstance(messages, list):
        raise NotAConversation(f"`{excerpt(value, 40)}` is not a list of turns")
    turns: list[MediaTurn] = []
    for number, message in enumerate(messages, 1):
        turns.extend(_turns(message, number))
    return turns


def read_calls(value: object) -> tuple[ToolCall, ...]:
    """Tool calls from a list of calls or of names, or from one of them."""
    return tuple(_call(parsed(call)) for call in as_list(value))


def is_content(value: object) -> bool:
    """Whether a value is a list of content parts, and not just JSON."""
    if not _is_list_of_objects(value):
        return False
    kinds = _TEXT | _CALLS | _THINKING
    return all(_kind(part) in kinds or _media(part) for part in value)


def is_conversation(value: object) -> bool:
    if not _is_list_of_objects(value):
        return False
    return all("role" in turn and "content" in turn for turn in value)


def media_in(value: object) -> str | None:
    """The kind of the first image, sound or file anywhere in a value."""
    if isinstance(value, str):
        if value.startswith("data:"):
            url = _DATA_URL.match(value)
            return url[1] if url else None
        if not value.startswith("[{"):
            return None
        value = parsed(value)  # parts, as a CSV cell holds them
    if isinstance(value, dict):
        # JSON output may well say "type": "image" of something; a part also carries the thing itself.
        has_payload = not _PAYLOAD_KEYS.isdisjoint(value) or _kind(value) == "binary"
        if has_payload and "type" in value:
            media = _media(value)
            if media:
                return media
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            if media := media_in(part):
                return media
    return None


def _is_list_of_objects(value: object) -> TypeGuard[list[dict[str, Any]]]:
    return isinstance(value, list) and bool(value) and all(isinstance(part, dict) for part in value)


def _kind(part: Mapping[str, Any]) -> str:
    return str(part.get("type") or "")


def _first(source: Mapping[str, Any], *keys: str) -> Any:
    for key in keys:
        if source.get(key) is not None:
            return source[key]
    return None


def _media(part: Mapping[str, Any]) -> str | None:
    if media_type := _MEDIA_TYPE.fullmatch(_kind(part)):
        source = part.get("source")
        if isinstance(source, dict) and source.get("type") in ("text", "content"):
            return None
        return media_type[1]
    for key, media in _MEDIA_KEYS.items():
        if part.get(key):
            return media
    return None


def _turns(entry: Any, number: int) -> Iterator[MediaTurn]:
    """The turns of one message: each tool result in it, and then whatever else it holds."""
    message = _as_message(entry, number)
    if message is None:
        return
    speaker = _first(message, "role", "from", "speaker", "sender", "author", "type")
    if not isinstance(speaker, str) or is_blank(speaker):
        raise NotAConversation(f"turn {number} has no role")
    if _BODY_KEYS.isdisjoint(message):
        raise NotAConversation(f"turn {number} has no `content`")
    content = _first(message, *_CONTENT_KEYS)
    if speaker in ("function_call", "tool_call"):  # ShareGPT
        yield Turn("assistant", "", read_calls(content)), None
        return

    role = _ROLES.get(speaker.strip().lower(), speaker.strip())
    parts = content if isinstance(content, list) and role != "tool" else _tool_parts(content)
    other_parts = []
    for part in parts:
        if _is_result(part):
            body = _first(part, "content", "output", "functionResponse", "function_response")
            yield _turn("tool", _tool_parts(body), ())
        else:
            other_parts.append(part)
    if other_parts or not parts:
        calls = read_calls(message.get("tool_calls")) or read_calls(message.get("function_call"))
        turn, media = _turn(role, other_parts, calls)
        yield turn, media or _attached_media(message)


def _as_message(entry: Any, number: int) -> dict[str, Any] | None:
    """An entry of a conversation as an object with a role; None for the model's private notes."""
    message = parsed(entry)
    if isinstance(message, list) and len(message) == 2 and str(message[0]).lower() in _ROLES:
        return {"role": message[0], "content": message[1]}
    if not isinstance(message, dict):
        raise NotAConversation(f"turn {number} is `{excerpt(message, 40)}`, not an object with a role")
    if not message.get("role"):  # OpenAI's Responses API lists parts among the messages
        kind = _kind(message)
        if kind in _THINKING:
            return None
        if kind in _RESULTS:
            return {"role": "tool", "content": [message]}
        if kind in _CALLS:
            return {"role": "assistant", "content": [message]}
    if isinstance(message.get("data"), dict) and "content" in message["data"]:  # LangChain's saved messages
        return {"type": message.get("type"), **message["data"]}
    return message


def _attached_media(message: Mapping[str, Any]) -> str | None:
    if message.get("audio"):
        return "audio"
    if message.get("images"):
        return "image"
    return None


def _is_result(part: object) -> bool:
    if not isinstance(part, dict):
        return False
    return bool(_kind(part) in _RESULTS or part.get("functionResponse") or part.get("function_response"))


def _tool_parts(content: Any) -> list[Any]:
    """A tool may return any JSON list, which is one value and not a list of parts."""
    if is_content(content) or (isinstance(content, list) and any(map(_is_result, content))):
        return list(content)
    if content is None:
        return []
    return [content]


def _turn(role: str, parts: list[Any], calls: tuple[ToolCall, ...]) -> MediaTurn:
    texts: list[str] = []
    inline_calls: list[ToolCall] = []
    media = None
    for part in parts:
        if not isinstance(part, dict):
            texts.append(as_text(part))
            media = media or media_in(part)
        elif kind := _media(part):
            texts.append(f"[{kind}]")
            media = media or kind
        elif _kind(part) in _THINKING or part.get("thought") is True:
            continue  # the model's private notes are no part of what it said
        elif _kind(part) in _CALLS or part.get("functionCall") or part.get("function_call"):
            inline_calls.append(_call(part))
        elif _kind(part) in _TEXT or part.keys() == {"text"}:
            texts.append(as_text(_first(part, "text", "refusal", "content") or ""))
        else:
            texts.append(as_text(part))
            media = media or media_in(part)
    # LangChain keeps a call both among the parts and beside them.
    other_calls = [call for call in calls if call not in inline_calls]
    return Turn(role, "\n".join(texts), tuple(inline_calls + other_calls)), media


def _call(call: Any) -> ToolCall:
    if isinstance(call, str):
        return ToolCall(call.strip(), {})
    if isinstance(call, dict):
        inner = _first(call, "function", "functionCall", "function_call", "custom")
        body = inner if isinstance(inner, dict) else call
        name = _first(body, "name", "tool", "tool_name", "function")
        if isinstance(name, str):
            return ToolCall(name, _arguments(body))
    raise NotAConversation(f"the tool call `{excerpt(as_text(call), 40)}` has no name")


def _arguments(call: Mapping[str, Any]) -> Any:
    arguments = _first(call, "arguments", "input", "args", "parameters", "input_parameters", "tool_input")
    if is_blank(arguments):
        return {}
    if not isinstance(arguments, str):
        return arguments
    try:
        return plain(json.loads(arguments))
    except (ValueError, RecursionError):
        return arguments
