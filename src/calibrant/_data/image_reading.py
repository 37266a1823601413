"""The images in a row: from files and data URLs to markers, and back for the user's own functions."""

import base64
import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from calibrant._commands import option
from calibrant._data.cells import as_list, as_object, first_of, is_blank, parsed, without
from calibrant._data.fields import step_columns
from calibrant._data.images import BASE64, DATA_URL, MARKER, Image, ImageError, content_parts, read_file
from calibrant._data.item import IMAGE_NAMES, IMAGES_COLUMN
from calibrant._data.parts import UNUSABLE, is_image_part, kind_of, own_keys, with_parts
from calibrant._data.spool import Spool
from calibrant._errors import excerpt
from calibrant._files import StrPath

_MOST_KEPT_CHARACTERS = 10_000  # of a data URL that is no usable image
_AS_GIVEN = "as_given"  # in what stands for a value, that value
# Where a part has its image.
_PATH_KEYS = ("url", "image_url", "image", "path")
_BASE64_KEYS = ("data", "base64", "result")

_TO_PLAIN_BASE64 = str.maketrans("-_", "+/", "=\r\n")
_ELSEWHERE = re.compile(r"[a-z][a-z0-9]+://|@@@langfuseMedia", re.IGNORECASE)
_IMAGE_LIKE = re.compile(
    r"(?i)\.(png|jpe?g|gif|webp|bmp|tiff?|svg|heic|avif)\b|^https?:|data:image/|'(binary|image)'"
)
# A text that spells parts or messages. Other JSON in a text is only text.
_SPELLS_PARTS = re.compile(r"""^\s*\[|["']role["']|;base64,""")
_SPELLED_LISTS = ("messages", "conversations", "steps")  # as a CSV holds them. Nobody said such a cell.
# Spoils whatever a text could pass off as a marker, at once or when it is read as JSON.
_unmarked = partial(re.compile(r"image(?:\xa0|\\+(?:u00|x)[aA]0)(?=[0-9a-f]{32}-)").sub, "image ")


class ImageReader:
    """For one source of items. Each image is checked once, and those of data URLs are kept outside memory."""

    def __init__(self, folder: StrPath = ".", root: StrPath | None = None) -> None:
        """A path starts at `folder`, or else at `root`, and must end in one of them."""
        self._folders = [Path(folder).resolve(), Path(root or folder).resolve()]
        self._read: dict[bytes, Image | str] = {}  # by a hash of the reference: its image, or why it has none
        self._spool = Spool()

    def row(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        """With a marker in place of each data URL, and of each part's path."""
        if "image" not in str(cells).lower():  # most rows, which are read much faster for it
            return dict(cells)
        return {name: self._marked(cell, name.lower(), _is_other_json(cell)) for name, cell in cells.items()}

    def reply(self, returned: Mapping[str, Any], row: Mapping[str, Any]) -> dict[str, Any]:
        """What a target gave for a row. Its `images` join its output, and do not replace the question's."""
        fields = self.row(returned)
        asked, own = row.get(IMAGES_COLUMN, ()), self._images_by_key(fields, ("images", "image"))
        if made := [image for image in chain(*own.values()) if image not in asked]:
            fields["output"] = with_parts(fields.get("output"), made)
        if steps := self.steps(fields.get("steps")):
            fields["steps"] = steps
        return without(fields, *own)

    def steps(self, cell: object) -> list[Any] | None:
        """With each step's own images in its input. None where no step has any."""
        steps = as_list(cell)
        for index, step in enumerate(steps):
            if isinstance(step, dict) and (own := self._images_by_key(step, IMAGE_NAMES)):
                key = step_columns(step).get("input", "input")
                steps[index] = {**step, **own, key: with_parts(step.get(key), chain(*own.values()))}
        return None if steps == as_list(cell) else steps

    def _images_by_key(self, fields: Mapping[str, Any], keys: Iterable[str]) -> dict[str, list[object]]:
        return {key: self.entries(fields[key]) for key in keys if self.has_image(fields.get(key))}

    def has_image(self, cell: object) -> bool:
        """Whether a cell was meant for images, and not for something such as `python:3.11`."""
        entries = map(str, as_list(cell))
        return any(_IMAGE_LIKE.search(entry) or isinstance(self._image(entry), Image) for entry in entries)

    def entries(self, cell: object) -> list[object]:
        """Of a column of images. Hugging Face's data sets give each one's bytes and path."""
        given = (first_of(as_object(entry), "bytes", *_PATH_KEYS) or entry for entry in as_list(cell))
        return [
            entry if isinstance(entry, dict | Image) else self._image(str(entry).strip())
            for entry in given
            if not is_blank(entry)
        ]

    def _marked(self, value: Any, key: str, is_said: bool, in_part: bool = False) -> Any:
        """What `is_said`, by a model or a user, may hold an image, but never opens a file."""
        if isinstance(value, dict):
            if "role" not in value:
                is_said = is_said or key == "tool_calls" or kind_of(value) == "call"
                in_part = in_part or is_image_part(value, key)
            return {_unmarked(name): self._marked(value[name], name, is_said, in_part) for name in value}
        if isinstance(value, list):
            return [self._marked(entry, key, is_said or isinstance(entry, str), in_part) for entry in value]
        if not isinstance(value, str):
            return value
        value = _unmarked(value)
        if (in_part and key in _BASE64_KEYS) or (key in IMAGE_NAMES and BASE64.match(value)):
            return self._image(value, is_base64=True)
        # An export may refer to an image that it holds in another place.
        is_path = in_part and key in _PATH_KEYS and not is_said and not _ELSEWHERE.match(value)
        if is_path or DATA_URL.match(value):
            return self._image(value)
        if "image" not in value or (spelled := parsed(value)) is value or not _SPELLS_PARTS.search(value):
            return value
        marked = self._marked(spelled, key, is_said or key not in _SPELLED_LISTS, in_part)
        return value if marked == spelled else marked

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
            paths = [(folder / reference.replace("\\", "/")).resolve() for folder in self._folders]
            path = next(filter(Path.exists, paths), paths[0])
        except (OSError, RuntimeError, ValueError):  # a loop of links, or a character that no path has
            raise ImageError("there is no such file") from None
        if not any(map(path.is_relative_to, self._folders)):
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


def _is_other_json(cell: object) -> bool:
    """Such as a model's structured output."""
    return isinstance(cell, dict) and cell.keys().isdisjoint(("role", "messages"))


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
