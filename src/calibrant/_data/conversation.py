"""Chat messages in the shapes of OpenAI, Anthropic, Gemini, LangChain and ShareGPT, as turns."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from calibrant._data.cells import as_list, is_blank, parsed, plain
from calibrant._data.item import ToolCall, Turn
from calibrant._data.text import as_text
from calibrant._errors import excerpt

_ROLES = {
    alias: role
    for role, aliases in {
        "system": "system developer",
        "user": "user human customer client prompter",
        "assistant": "assistant gpt chatgpt ai bot chatbot model agent",
        "tool": "tool function observation ipython tool_response function_response",
    }.items()
    for alias in aliases.split()
}
_TEXT = {"text", "input_text", "output_text", "refusal"}
_CALLS = {"tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "function_call"}
_RESULTS = {"tool_result", "mcp_tool_result", "function_call_output"}
_THINKING = {"thinking", "redacted_thinking", "reasoning"}
_MEDIA_TYPE = re.compile(r"(?:input_|output_)?(image|audio|video|file|document|binary)(?:_url|_file)?")
_MEDIA_KEYS = {"image_url": "image", "input_audio": "audio", "inline_data": "file", "inlineData": "file"}
_MEDIA_KEYS |= {"file_data": "file", "fileData": "file"}
_PAYLOAD_KEYS = {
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


def read_turns(value: object) -> list[tuple[Turn, str | None]]:
    """Each turn, with the kind of media that it holds, if any."""
    messages = parsed(value)
    if isinstance(messages, dict):
        messages = messages.get("messages", [messages])
    if not isinstance(messages, list):
        raise NotAConversation(f"`{excerpt(value, 40)}` is not a list of turns")
    return [turn for number, message in enumerate(messages, 1) for turn in _turns(message, number)]


def read_calls(value: object) -> tuple[ToolCall, ...]:
    """Tool calls from a list of calls or of names, or from one of them."""
    return tuple(_call(parsed(call)) for call in as_list(value))


def is_content(value: object) -> bool:
    """Whether a value is a list of content parts, and not just JSON."""
    kinds = _TEXT | _CALLS | _THINKING
    return _is_list_of_objects(value) and all(_kind(part) in kinds or _media(part) for part in as_list(value))


def is_conversation(value: object) -> bool:
    return _is_list_of_objects(value) and all("role" in turn and "content" in turn for turn in as_list(value))


def media_in(value: object) -> str | None:
    """The kind of the first image, sound or file anywhere in a value."""
    if isinstance(value, str):
        if not value.startswith("[{"):
            return found[1] if value.startswith("data:") and (found := _DATA_URL.match(value)) else None
        value = parsed(value)  # parts, as a CSV cell holds them
    if isinstance(value, dict):
        # JSON output may well say "type": "image" of something; a part also carries the thing itself.
        carried = any(key in value for key in (*_PAYLOAD_KEYS, *_MEDIA_KEYS)) or _kind(value) == "binary"
        if carried and "type" in value and (kind := _media(value)):
            return kind
        value = list(value.values())
    return next(filter(None, map(media_in, value)), None) if isinstance(value, list) else None


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(part, dict) for part in value)


def _kind(part: Mapping[str, Any]) -> str:
    return str(part.get("type") or "")


def _first(source: Mapping[str, Any], *keys: str) -> Any:
    return next((source[key] for key in keys if source.get(key) is not None), None)


def _media(part: Mapping[str, Any]) -> str | None:
    if found := _MEDIA_TYPE.fullmatch(_kind(part)):
        source = part.get("source")
        is_text = isinstance(source, dict) and source.get("type") in ("text", "content")
        return None if is_text else found[1]
    return next((kind for key, kind in _MEDIA_KEYS.items() if part.get(key)), None)


def _turns(message: Any, number: int) -> Iterator[tuple[Turn, str | None]]:
    message = parsed(message)
    if isinstance(message, list) and len(message) == 2 and str(message[0]).lower() in _ROLES:
        message = {"role": message[0], "content": message[1]}
    if not isinstance(message, dict):
        raise NotAConversation(f"turn {number} is `{excerpt(message, 40)}`, not an object with a role")
    if _kind(message) in _CALLS | _RESULTS | _THINKING and not message.get("role"):  # OpenAI's Responses API
        if _kind(message) in _THINKING:
            return
        message = {"role": "tool" if _kind(message) in _RESULTS else "assistant", "content": [message]}
    if isinstance(message.get("data"), dict) and "content" in message["data"]:  # LangChain's saved messages
        message = {"type": message.get("type"), **message["data"]}
    named = _first(message, "role", "from", "speaker", "sender", "author", "type")
    if not isinstance(named, str) or is_blank(named):
        raise NotAConversation(f"turn {number} has no role")
    keys = ("content", "value", "text", "parts", "message", "refusal")
    if not any(key in message for key in (*keys, "tool_calls", "function_call", "audio")):
        raise NotAConversation(f"turn {number} has no `content`")
    content = _first(message, *keys)
    if named in ("function_call", "tool_call"):  # ShareGPT
        yield Turn("assistant", "", read_calls(content)), None
        return
    role = _ROLES.get(named.strip().lower(), named.strip())
    parts = content if isinstance(content, list) and role != "tool" else _tool_parts(content)
    results = [part for part in parts if _is_result(part)]
    for result in results:
        body = _first(result, "content", "output", "functionResponse", "function_response")
        yield _turn("tool", _tool_parts(body), ())
    if len(results) < len(parts) or not results:
        calls = read_calls(message.get("tool_calls")) or read_calls(message.get("function_call"))
        turn, media = _turn(role, [part for part in parts if not _is_result(part)], calls)
        attached = "audio" if message.get("audio") else "image" if message.get("images") else None
        yield turn, media or attached


def _is_result(part: object) -> bool:
    return isinstance(part, dict) and bool(
        _kind(part) in _RESULTS or part.get("functionResponse") or part.get("function_response")
    )


def _tool_parts(content: Any) -> list[Any]:
    """A tool may return any JSON list, which is one value and not a list of parts."""
    if is_content(content) or (isinstance(content, list) and any(map(_is_result, content))):
        return list(content)
    return [] if content is None else [content]


def _turn(role: str, parts: list[Any], calls: tuple[ToolCall, ...]) -> tuple[Turn, str | None]:
    texts: list[str] = []
    inline: list[ToolCall] = []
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
            inline.append(_call(part))
        elif _kind(part) in _TEXT or part.keys() == {"text"}:
            texts.append(as_text(_first(part, "text", "refusal", "content") or ""))
        else:
            texts.append(as_text(part))
            media = media or media_in(part)
    # LangChain keeps a call both among the parts and beside them.
    return Turn(role, "\n".join(texts), (*inline, *(call for call in calls if call not in inline))), media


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
    try:
        return plain(json.loads(arguments)) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return arguments
