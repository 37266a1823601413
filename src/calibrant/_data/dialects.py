"""Entries of a conversation that only one library or provider writes, as ordinary messages."""

import re
from collections.abc import Mapping
from typing import Any

from calibrant._data.cells import first_of
from calibrant._data.media import kind_of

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


def hosted_call(entry: Mapping[str, Any]) -> dict[str, Any]:
    """A tool that OpenAI's Responses API ran itself, such as `web_search_call`, with any result."""
    arguments = first_of(entry, "arguments", "input", "action")
    if arguments is None:
        arguments = {key: value for key, value in entry.items() if key not in _BOOKKEEPING}
    name = entry.get("name") or kind_of(entry).removesuffix("_call")
    parts = [{"type": "tool_call", "name": name, "arguments": arguments}]
    result = first_of(entry, "output", "outputs", "results", "error")
    if name == "image_generation":
        parts.append({"type": "image"})
    elif result is not None:
        parts.append({"type": "tool_result", "content": result})
    return {"role": "assistant", "content": parts}


def without_ciphers(result: Any) -> Any:
    """Anthropic's search results carry each page encrypted, which nobody else can read."""
    if not isinstance(result, list):
        return result
    pages = []
    for page in result:
        if isinstance(page, dict):
            page = {key: value for key, value in page.items() if key != "encrypted_content"}
        pages.append(page)
    return pages
