"""The parts of a message: one table of their types, and what each kind of part holds.

A type that is not in the table is not understood, and whatever holds it is not judged.
"""

import re
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

from calibrant._data.cells import dig, first_of, has_words, is_list_of, objects_within, parsed, without
from calibrant._data.images import MARKER
from calibrant._data.item import as_text
from calibrant._errors import excerpt, listed

Part = Mapping[str, Any]

# Each kind of part, with its types. Where parts have no type, as Gemini's and Bedrock's, it is their key.
_TYPES = {
    "text": "text input_text output_text refusal text-plain",
    "passage": "search_result resource",
    "call": """tool_use server_tool_use mcp_tool_use tool_call tool-call toolCall invalid_tool_call
        server_tool_call function_call custom_tool_call functionCall toolUse""",
    # A call of a provider's own tool, which its type names.
    "built-in": """web_search_call file_search_call code_interpreter_call computer_call mcp_call clock_call
        shell_call local_shell_call apply_patch_call tool_search_call image_generation_call video_read_call
        video_metadata_call program executableCode executable_code""",
    "result": """tool_result tool-result mcp_tool_result server_tool_result web_search_tool_result
        web_fetch_tool_result advisor_tool_result tool_search_tool_result code_execution_tool_result
        bash_code_execution_tool_result text_editor_code_execution_tool_result tool_call_response
        server_tool_call_response function_call_output custom_tool_call_output computer_call_output
        clock_call_output shell_call_output local_shell_call_output apply_patch_call_output
        video_read_call_output video_metadata_call_output tool_search_output program_output toolResult
        functionResponse function_response codeExecutionResult code_execution_result""",
    "reasoning": """thinking redacted_thinking reasoning redacted-reasoning reasoning_text summary_text
        reasoning_content reasoningContent thought think""",
    # What a provider notes for itself, and nobody said.
    "bookkeeping": """compaction compaction_trigger fallback item_reference reasoning_deadline step-start
        current_time_reminder configuration_update additional_tools tool_addition tool_removal
        mcp_list_tools mcp_tool_listing mcp_approval_request mcp_approval_response cachePoint""",
}
KINDS = {name: kind for kind, names in _TYPES.items() for name in names.split()}
HIDDEN = ("reasoning", "bookkeeping")

CALL_KEYS = ("functionCall", "function_call", "toolUse")
RESULT_KEYS = ("functionResponse", "function_response", "toolResult")
_TEXT_KEYS = ("text", "refusal", "content", "value")
_PASSAGE_KEYS = ("title", "context", "source", "data", "text")
_INCIDENTAL = {"thought", "thoughtSignature", "thought_signature", "cache_control", "index"}


def type_of(part: Part) -> str:
    return str(part.get("type") or part.get("part_kind") or "")


def kind_of(part: Part) -> str | None:
    """A key of the table, or `media`. None for a part that is not understood."""
    if media_of(part):
        return "media"
    if part.get("thought") is True:
        return "reasoning"
    if type_of(part) == "document":  # one that is no file
        return "passage"
    if name := type_of(part) or next(filter(part.get, (*CALL_KEYS, *RESULT_KEYS)), None):
        return KINDS.get(name)
    keys = own_keys(part)
    if not keys:
        return "bookkeeping"
    return KINDS.get(keys[0]) if len(keys) == 1 else None


def own_keys(part: Part) -> list[str]:
    """Without the nulls that an SDK writes for every other kind of part."""
    return [key for key, value in part.items() if value is not None and key not in _INCIDENTAL]


def text_of(part: Part) -> str | None:
    """The words of a text or a passage. None for any other part, and where they are under an unknown key."""
    kind = kind_of(part)
    if kind == "passage":
        values = (holder.get(key) for holder in objects_within(part) for key in _PASSAGE_KEYS)
        return "\n".join(value for value in values if isinstance(value, str)) or None
    if kind != "text" or part.keys().isdisjoint(_TEXT_KEYS):
        return None
    text = first_of(part, *_TEXT_KEYS)
    if isinstance(text, dict) and text.keys() == {"value", "annotations"}:  # OpenAI's Assistants
        text = text["value"]
    if text in (None, "") and has_words(part):
        return None
    return "" if text is None else as_text(text)


def is_content(value: object) -> bool:
    """Whether a value is a list of parts, and not just JSON. One part that can be nothing else shows it."""
    if not is_list_of(value, dict) or any("role" in entry for entry in value):
        return False
    return any(map(_is_plainly_a_part, value))


def _is_plainly_a_part(part: Part) -> bool:
    if media_of(part) and marker_in(part):
        return True
    if not type_of(part):  # Gemini's, or one whose type is under another key
        return part.get("thought") is True or any(
            key in part.values() for key in {"text", "thinking"} & part.keys()
        )
    kind = kind_of(part)
    if kind == "text":
        return "text" in part or "refusal" in part or len(own_keys(part)) <= 2
    if kind in ("call", "built-in", "result"):
        return "_" in type_of(part) and not part.keys().isdisjoint(("id", "call_id", "tool_use_id"))
    return kind in HIDDEN and not part.keys().isdisjoint(("thinking", "summary", "encrypted_content"))


def not_understood(part: Part) -> str:
    """What to call such a part in a message."""
    keys = listed((f"`{excerpt(key, 30)}`" for key in without(part, "type")), 5) or "nothing else"
    if not type_of(part):
        return f"a part with no type, and with {keys}"
    if kind_of(part) is None:
        return f"a part of the unknown type `{excerpt(type_of(part), 40)}`"
    return f"a `{type_of(part)}` part of an unknown form, with {keys}"


def unread_problem(name: str, unread: str) -> str:
    """Why a field cannot be judged, given a `Turn.unread`."""
    if unread == "image":
        return (
            f"`{name}` holds only the name of an image, and no address is fetched. Give its path in `images`"
        )
    if unread not in MEDIA:
        return f"`{name}` holds {unread}"
    article = "an" if unread == "audio" else "a"
    return f"`{name}` holds {article} {unread} part, and only text and images can be judged"


# Images, sound and files. `ImageReader` has put a marker in each image that it could read. The rest cannot
# be judged, and are never passed over.


MEDIA = ("image", "audio", "video", "file", "document", "binary")
UNUSABLE = "unusable_image"  # the key of what stands for one, with the cause

_MEDIA_TYPES = {"blob": "file", "uri": "file", "container_upload": "file", "computer_screenshot": "image"} | {
    prefix + media + suffix: media
    for prefix, media, suffix in product(("", "input_", "output_"), MEDIA, ("", "_url", "_file"))
}
_MEDIA_KEYS = {"image_url": "image", "input_audio": "audio"}
_MEDIA_KEYS |= dict.fromkeys(("inline_data", "inlineData", "file_data", "fileData"), "file")
_PAYLOAD = re.compile(r"(image|audio|video)(_url)?|file|file_id|image_file|source")
_DATA_URL = re.compile(r"data:(image|audio|video)/[\w.+-]+;base64,")
# What Langfuse, DeepEval and MLflow leave in a text, in place of a file that they keep elsewhere.
_TOKEN = re.compile(
    r"@@@langfuseMedia:type=(image|audio|video)?|\[DEEPEVAL:[A-Z]+:|://(?<=mlflow-attachment://)"
)


def is_media(unread: str) -> bool:
    return unread in MEDIA or unread.startswith("an image")


def media_in(value: object) -> str | None:
    """The first image, sound or file in a value that cannot be judged, as a `Turn.unread`."""
    if isinstance(value, str):
        if found := _DATA_URL.match(value) or _TOKEN.search(value):
            return found[1] or "file"
        if not value.startswith("[{"):
            return None
        value = parsed(value)  # parts, as a CSV cell holds them
    if isinstance(value, dict):
        if UNUSABLE in value:
            return unread_media(value)
        # JSON output may well say "type": "image" of something; a part also carries the thing itself.
        media = media_of(value) if "type" in value else None
        if media == "binary" or (
            media and any(key in _MEDIA_KEYS or _PAYLOAD.fullmatch(key) for key in value)
        ):
            return unread_media(value)
        value = list(value.values())
    return next(filter(None, map(media_in, value)), None) if isinstance(value, list) else None


def media_of(part: Part) -> str | None:
    media = _MEDIA_TYPES.get(type_of(part))
    if media and dig(part, "source", "type") in ("text", "content"):
        return None
    media = media or next((_MEDIA_KEYS[key] for key in part if key in _MEDIA_KEYS and part[key]), None)
    if media == "file" and (kind := _mime_of(part).partition("/")[0]) in MEDIA:
        return kind
    return media


def is_image_part(value: Part, key: str) -> bool:
    """`key` is the one that it lies under. JSON output may well say "type": "image" of something."""
    if media_of(value) == "image":
        return bool(key == "content" or media_in(value) or _mime_of(value))
    return type_of(value) == "image_generation_call"


def with_parts(value: Any, images: Iterable[object]) -> list[Part]:
    """A text or its parts, followed by these images."""
    parts = value if is_content(value) else [{"type": "text", "text": as_text(value or "")}]
    return [*parts, *({"type": "image", "image": image} for image in images)]


def _mime_of(part: Part) -> str:
    keys = ("mime_type", "mimeType", "media_type", "mediaType")
    return next((str(one[key]) for one in objects_within(part) for key in keys if one.get(key)), "")


def marker_in(part: object) -> str | None:
    found = MARKER.search(as_text(part))
    return found and found[0]


def unread_media(part: Part) -> str | None:
    """Why a part that is an image, sound or file cannot be judged. None for an image that was read."""
    causes = (str(holder[UNUSABLE]) for holder in objects_within(part) if UNUSABLE in holder)
    return next(causes, None if marker_in(part) else media_of(part) or "image")
