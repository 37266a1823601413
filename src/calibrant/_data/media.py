"""Images, sound and files among a message's parts. They cannot be judged, and are never passed over."""

import re
from collections.abc import Mapping
from typing import Any

from calibrant._data.cells import parsed

LEFT_OUT = "left_out_media"  # in a message that Calibrant wrote, the kind of media that it once held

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


def kind_of(part: Mapping[str, Any]) -> str:
    return str(part.get("type") or "")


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
        has_payload = not _PAYLOAD_KEYS.isdisjoint(value) or kind_of(value) == "binary"
        if has_payload and "type" in value:
            media = media_of(value)
            if media:
                return media
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            if media := media_in(part):
                return media
    return None


def media_of(part: Mapping[str, Any]) -> str | None:
    if media_type := _MEDIA_TYPE.fullmatch(kind_of(part)):
        source = part.get("source")
        if isinstance(source, dict) and source.get("type") in ("text", "content"):
            return None
        return media_type[1]
    if kind_of(part) in ("blob", "uri") and "modality" in part:  # OpenTelemetry
        return "file"
    for key, media in _MEDIA_KEYS.items():
        if part.get(key):
            return media
    return None


def attached_media(message: Mapping[str, Any]) -> str | None:
    if message.get(LEFT_OUT):
        return str(message[LEFT_OUT])
    if message.get("audio"):
        return "audio"
    if message.get("images"):
        return "image"
    return None


def media_problem(name: str, media: str) -> str:
    article = "an" if media in ("audio", "image") else "a"
    return f"`{name}` holds {article} {media} part, and only text can be judged"
