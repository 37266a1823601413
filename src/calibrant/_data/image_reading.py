"""The images in a row: from files and data URLs to markers, and back for the user's own functions."""

import base64
import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from calibrant._commands import option
from calibrant._data.cells import as_list, as_object, first_of, is_blank, parsed
from calibrant._data.images import MARKER, Image, ImageError, content_parts, read_file
from calibrant._data.item import IMAGE_NAMES, IMAGES_COLUMN, as_text
from calibrant._data.parts import UNUSABLE, Part, media_in, media_of, mime_of, own_keys, type_of
from calibrant._data.spool import Spool
from calibrant._errors import excerpt
from calibrant._files import StrPath

_MOST_KEPT_CHARACTERS = 10_000  # of a data URL that is no usable image
_AS_GIVEN = "as_given"  # in what stands for a value, that value
# Where a part has its image.
_PATH_KEYS = ("url", "image_url", "image", "path")
_BASE64_KEYS = ("data", "base64", "result")

_DATA_URL = re.compile(r"data:image/[\w.+-]+;base64,")
_BASE64 = re.compile(r"/9j/[\w+/]{60}|iVBORw0KGgo|R0lGOD[dl]h|UklGR[\w+/]{60}")  # as these formats begin
_TO_PLAIN_BASE64 = str.maketrans("-_", "+/", "=\r\n")
_ELSEWHERE = re.compile(r"[a-z][a-z0-9]+://|@@@langfuseMedia", re.IGNORECASE)
_IMAGE_LIKE = re.compile(
    r"(?i)\.(png|jpe?g|gif|webp|bmp|tiff?|svg|heic|avif)\b|^https?:|data:image/|'(binary|image)'"
)
# A cell that spells parts or messages. Other JSON in a text is only text.
_SPELLS_PARTS = re.compile(r"""\s*\[|.*?(?:["']role["']|;base64,)""", re.DOTALL)


class ImageReader:
    """For one source of items. Each image is checked once, and those of data URLs are kept outside memory."""

    def __init__(self, folder: StrPath = ".", root: StrPath | None = None) -> None:
        """Paths start at `folder`, and may lead out of it only into `root`."""
        self._folder = Path(folder).resolve()
        self._root = Path(root or folder).resolve()
        self._read: dict[bytes, Image | str] = {}  # by a hash of the reference: its image, or why it has none
        self._spool = Spool()

    def row(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        """With a marker in place of each data URL, and of each part's path."""
        if "image" not in str(cells).lower():  # most rows, which are read much faster for it
            return dict(cells)
        return {column: self._marked(cell, column.lower()) for column, cell in cells.items()}

    def reply(self, returned: Mapping[str, Any], row: Mapping[str, Any]) -> dict[str, Any]:
        """What a target gave for a row. Its `images` join its output, and do not replace the question's."""
        fields, made = self.row(returned), []
        for name in ("images", "image"):
            if any(map(self.is_image, as_list(fields.get(name)))):
                made += self.entries(fields.pop(name))
        if parts := as_parts(image for image in made if image not in row.get(IMAGES_COLUMN, ())):
            fields["output"] = [{"type": "text", "text": as_text(fields.get("output") or "")}, *parts]
        return fields

    def is_image(self, entry: object) -> bool:
        """Whether a column's entry was meant for one, and not for something such as `python:3.11`."""
        return bool(_IMAGE_LIKE.search(str(entry))) or isinstance(self._image(str(entry)), Image)

    def entries(self, cell: object) -> list[object]:
        """Of a column of images. Hugging Face's data sets give each one's bytes and path."""
        given = (first_of(as_object(entry), "bytes", *_PATH_KEYS) or entry for entry in as_list(cell))
        return [
            entry if isinstance(entry, dict | Image) else self._image(str(entry).strip())
            for entry in given
            if not is_blank(entry)
        ]

    def _marked(self, value: Any, key: str, in_part: bool = False) -> Any:
        if isinstance(value, dict):
            in_part = in_part or _is_image_part(value, key)
            return {name: self._marked(inner, name, in_part) for name, inner in value.items()}
        if isinstance(value, list):
            return [self._marked(entry, key, in_part) for entry in value]
        if not isinstance(value, str):
            return value
        if (in_part and key in _BASE64_KEYS) or (key in IMAGE_NAMES and _BASE64.match(value)):
            return self._image(value, is_base64=True)
        # An export may refer to an image that it holds in another place.
        if _DATA_URL.match(value) or (in_part and key in _PATH_KEYS and not _ELSEWHERE.match(value)):
            return self._image(value)
        if "image" not in value:
            return value
        if _SPELLS_PARTS.match(value) and (spelled := parsed(value)) is not value:
            marked = self._marked(spelled, key, in_part)
            return value if marked == spelled else marked
        return MARKER.sub(r"[image \1]", value)

    def _image(self, reference: str, *, is_base64: bool = False) -> Image | dict[str, str]:
        """Or what stands in a row for one that cannot be used."""
        is_inline = is_base64 or reference.startswith("data:")
        key = hashlib.sha256(reference.encode(errors="replace")).digest()
        if key not in self._read:
            try:
                self._read[key] = self._inline(reference) if is_inline else self._file(reference)
            except ImageError as error:
                named = "" if is_inline else f", `{excerpt(reference, 80)}`,"
                self._read[key] = f"an image{named} that cannot be used: {error}"
        if isinstance(found := self._read[key], Image):
            return found
        return {"type": "image", UNUSABLE: found, _AS_GIVEN: reference[:_MOST_KEPT_CHARACTERS]}

    def _file(self, reference: str) -> Image:
        if _ELSEWHERE.match(reference):
            raise ImageError("no address is fetched. Download it, and give its path")
        try:
            path = (self._folder / reference.replace("\\", "/")).resolve()
        except (OSError, RuntimeError, ValueError):  # a loop of links, or a character that no path has
            raise ImageError("there is no such file") from None
        if not (path.is_relative_to(self._folder) or path.is_relative_to(self._root)):
            raise ImageError(f"it is outside the items' folder. Allow its own with {option('image_root')}")
        image = Image.of(read_file(path))
        image.places[path] = partial(read_file, path)
        return image

    def _inline(self, reference: str) -> Image:
        digits = reference.rpartition(",")[2].translate(_TO_PLAIN_BASE64)
        try:
            data = base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
        except ValueError:
            raise ImageError("it is broken, since its data is not base64") from None
        image = Image.of(data)
        image.places[None] = partial(self._spool.get, self._spool.add(data))
        return image


def _is_image_part(value: Part, key: str) -> bool:
    """JSON output may well say "type": "image" of something."""
    if media_of(value) == "image":
        return bool(key == "content" or media_in(value) or mime_of(value))
    return type_of(value) == "image_generation_call"


def as_parts(images: Iterable[object]) -> list[Part]:
    return [{"type": "image", "image": image} for image in images]


def with_placeholders(value: Any) -> Any:
    """For a row with a column of images. In Hugging Face's messages, an empty part shows where one goes."""
    if not isinstance(value, dict):
        return list(map(with_placeholders, value)) if isinstance(value, list) else value
    if own_keys(value) == ["type"] and value["type"] == "image":
        return {"type": "text", "text": "<image>", _AS_GIVEN: value}
    return {name: with_placeholders(inner) for name, inner in value.items()}


def with_data_urls(value: Any, key: str = "") -> Any:
    """A row or a field for the user's own function, with each image as a provider takes it."""
    if isinstance(value, dict):
        if _AS_GIVEN in value:
            return value[_AS_GIVEN]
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
