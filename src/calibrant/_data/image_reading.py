"""The images in a row: from files and data URLs to markers, and back for the user's own functions."""

import base64
import hashlib
import io
import os
import re
import threading
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any
from weakref import finalize

from calibrant._commands import option
from calibrant._data.cells import as_list, first_of, parsed
from calibrant._data.images import MARKER, MOST_BYTES, Image, ImageError, content_parts, read_file
from calibrant._data.item import IMAGE_NAMES, IMAGES_COLUMN, as_text
from calibrant._data.parts import UNUSABLE, Part, media_in, media_of, mime_of, type_of
from calibrant._errors import excerpt
from calibrant._files import StrPath

_MOST_PIXELS = 50_000_000
_MOST_KEPT_CHARACTERS = 10_000  # of a data URL that is no usable image
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
# Where a part has its image.
_PATH_KEYS = ("url", "image_url", "image", "path")
_BASE64_KEYS = ("data", "base64", "result")

_DATA_URL = re.compile(r"data:image/[\w.+-]+;base64,")
_BASE64 = re.compile(r"/9j/[\w+/]{60}|iVBORw0KGgo|R0lGOD[dl]h|UklGR[\w+/]{60}")  # as these formats begin
_ELSEWHERE = re.compile(r"[a-z][a-z0-9]+://|@@@langfuseMedia", re.IGNORECASE)
_IMAGE_LIKE = re.compile(
    r"\.(?:png|jpe?g|gif|webp|bmp|tiff?|svg|heic|avif)\b|^https?://|data:image/|'(?:binary|image)'",
    re.IGNORECASE,
)
# A cell that spells parts or messages. Other JSON in a text is only text.
_SPELLS_PARTS = re.compile(r"""\s*\[|.*?(?:["']role["']|;base64,)""", re.DOTALL)


class ImageReader:
    """For one source of items. Each image is checked once, and those of data URLs are kept outside memory."""

    def __init__(self, source: object = None, root: StrPath | None = None) -> None:
        """Paths start beside the items' file, or else in the working folder. `root` is allowed too."""
        is_file = isinstance(source, str | os.PathLike) and os.path.isfile(os.path.expanduser(source))  # noqa: PTH111, PTH113
        self._folder = (Path(str(source)).expanduser().parent if is_file else Path()).resolve()
        self._allowed = [self._folder, *([Path(root).expanduser().resolve()] if root else [])]
        self._read: dict[bytes, Image | str] = {}  # by a hash of the reference: its image, or why it has none
        self._spool: _Spool | None = None

    def row(self, cells: dict[str, Any]) -> dict[str, Any]:
        """With a marker in place of each data URL, and of each part's path."""
        return {column: self._marked(cell, column.lower(), None) for column, cell in cells.items()}

    def reply(self, returned: dict[str, Any], row: Mapping[str, Any]) -> dict[str, Any]:
        """What a target gave for a row. Its `images` join its output, and do not replace the question's."""
        fields, parts = self.row(returned), []
        for name in ("images", "image"):
            if any(map(self.is_image, as_list(fields.get(name)))):
                made = map(self.of_entry, as_list(fields.pop(name)))
                parts += [
                    {"type": "image", "image": one} for one in made if one not in row.get(IMAGES_COLUMN, ())
                ]
        if parts:
            fields["output"] = [{"type": "text", "text": as_text(fields.get("output") or "")}, *parts]
        return fields

    def _marked(self, value: Any, key: str, part: Part | None) -> Any:
        """`part` is the image part that the value is inside."""
        if isinstance(value, dict):
            # JSON output may well say "type": "image" of something.
            if (
                media_of(value) == "image" and (key == "content" or media_in(value) or mime_of(value))
            ) or type_of(value) == "image_generation_call":
                part = value
            return {name: self._marked(inner, name, part) for name, inner in value.items()}
        if isinstance(value, list):
            return [self._marked(entry, key, part) for entry in value]
        if not isinstance(value, str):
            return value
        is_path = part and key in _PATH_KEYS and not _ELSEWHERE.match(value)
        is_base64 = bool((part and key in _BASE64_KEYS) or (key in IMAGE_NAMES and _BASE64.match(value)))
        if is_path or is_base64 or _DATA_URL.match(value):
            return self.image(value, is_base64=is_base64)
        if "image" not in value:
            return value
        if _SPELLS_PARTS.match(value) and (spelled := parsed(value)) is not value:
            marked = self._marked(spelled, key, part)
            return value if marked == spelled else marked
        return MARKER.sub(r"[image \1]", value)

    def is_image(self, entry: object) -> bool:
        """Whether a column's entry was meant for one, and not for something such as `python:3.11`."""
        text = str(entry)
        return bool(_IMAGE_LIKE.search(text) or isinstance(self.image(text), Image))

    def of_entry(self, entry: object) -> object:
        """An entry of the `images` column. Hugging Face's data sets give its bytes and its path."""
        if isinstance(entry, dict):
            entry = first_of(entry, "bytes", *_PATH_KEYS) or entry
        if isinstance(entry, dict | Image):
            return entry
        reference = str(entry).strip()
        return (
            {UNUSABLE: "image", "given": reference} if _ELSEWHERE.match(reference) else self.image(reference)
        )

    def image(self, reference: str, *, is_base64: bool = False) -> Image | dict[str, str]:
        """Or what stands in a row for one that cannot be used."""
        is_inline = is_base64 or reference.startswith("data:")
        key = hashlib.sha256(reference.encode(errors="replace")).digest()
        if key not in self._read:
            try:
                self._read[key] = self._inline(reference) if is_inline else self._file(reference)
            except ImageError as error:
                named = "" if is_inline else f", `{excerpt(reference, 80)}`,"
                self._read[key] = f"an image{named} that cannot be used: {error}"
        found = self._read[key]
        if isinstance(found, Image):
            return found
        return {"type": "image", UNUSABLE: found, "given": reference[:_MOST_KEPT_CHARACTERS]}

    def _file(self, reference: str) -> Image:
        try:
            path = (self._folder / reference.replace("\\", "/")).resolve()
        except (OSError, RuntimeError, ValueError):  # a loop of links, or a character that no path has
            raise ImageError("there is no such file") from None
        if not any(map(path.is_relative_to, self._allowed)):
            raise ImageError(f"it is outside the items' folder. Allow its own with {option('image_root')}")
        image = _checked(read_file(path))
        image.places[path] = partial(read_file, path)
        return image

    def _inline(self, reference: str) -> Image:
        try:
            data = base64.urlsafe_b64decode(reference.rpartition(",")[2] + "==")  # it takes both alphabets
        except ValueError:
            raise ImageError("its data is not base64") from None
        image = _checked(data)
        self._spool = self._spool or _Spool()
        image.places[None] = self._spool.keep(data)
        return image


class _Spool:
    """A temporary file, which goes when the last of its images does."""

    def __init__(self) -> None:
        self._file, self._lock = SpooledTemporaryFile(MOST_BYTES), threading.Lock()  # noqa: SIM115
        finalize(self, self._file.close)

    def keep(self, data: bytes) -> Callable[[], bytes]:
        with self._lock:
            return partial(self._read, self._file.seek(0, os.SEEK_END), self._file.write(data))

    def _read(self, start: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(length)


def _checked(data: bytes) -> Image:
    """It is decoded to its end, since a provider may judge a broken image by the part that it can read."""
    import PIL.Image

    if len(data) > MOST_BYTES:
        raise ImageError(f"it is too large, at over {MOST_BYTES // 10**6} MB")
    too_large = ImageError(f"it is too large, at over {_MOST_PIXELS // 10**6} million pixels")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as opened,
        ):
            size = opened.size
            if size[0] * size[1] > _MOST_PIXELS:
                raise too_large
            opened.load()
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    except PIL.UnidentifiedImageError:
        raise ImageError("it is broken, or is no PNG, JPEG, GIF or WebP") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise ImageError(f"it is broken ({excerpt(error, 60)})") from None
    return Image.of(data, size, "jpeg" if opened.format == "MPO" else str(opened.format).lower())


def with_data_urls(value: Any, key: str = "") -> Any:
    """A row or a field for the user's own function, with each image as a provider takes it."""
    if isinstance(value, dict):
        if UNUSABLE in value:
            return value["given"]
        given = {name: with_data_urls(inner, name) for name, inner in value.items()}
        if IMAGES_COLUMN in given:
            given["images"] = given.pop(IMAGES_COLUMN)
        return given
    if isinstance(value, list | tuple):
        return type(value)(with_data_urls(entry, key) for entry in value)
    if not (isinstance(value, str) and MARKER.search(value)):
        return value
    if key == "content" or not MARKER.fullmatch(value):
        return content_parts(value)
    url = Image(value).data_url()
    return url.partition(",")[2] if key in _BASE64_KEYS else url
