"""An image, known by the hash of its content.

In an item's text a short marker stands in its place. So whatever hashes or stores text follows the image's
content and not its path, and the bytes are read only on their way to a judge or a page.
"""

import base64
import gc
import hashlib
import io
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

from calibrant._errors import CalibrantError, excerpt
from calibrant._files import StrPath, replacing

# The space is a no-break one, so a sentence about an image is never taken for it.
MARKER = re.compile(r"\[image\xa0([0-9a-f]{32}-(\d{1,8})x(\d{1,8})\.(png|jpeg|gif|webp))\]")
DATA_URL = re.compile(r"data:image/[\w.+-]+;base64,")
BASE64 = re.compile(r"/9j/[\w+/]{60}|iVBORw0KGgo|R0lGOD[dl]h|UklGR[\w+/]{60}")  # as these formats begin
FOLDER = "calibrant-images"  # beside a results file or a sheet
_MOST_BYTES, _MOST_PIXELS = 10_000_000, 50_000_000
_MOST_UNCOLLECTED = 100_000_000  # characters of data URLs

# An image lasts as long as the items, run or row that holds it.
IN_USE: "WeakValueDictionary[str, Image]" = WeakValueDictionary()


class ImageError(CalibrantError):
    """An image cannot be used."""


class Image(str):
    """A marker that knows where its bytes are. There is one object for each content."""

    name: str
    size: tuple[int, int]
    media_type: str
    places: dict[Path | None, Callable[[], bytes]]  # how to read it, from each file that has had it
    _uncollected = 0

    def __new__(cls, marker: str) -> "Image":
        found = MARKER.fullmatch(marker)
        assert found
        image = super().__new__(cls, marker)
        image.name, image.size = found[1], (int(found[2]), int(found[3]))
        image.media_type, image.places = f"image/{found[4]}", {}
        return IN_USE.setdefault(image.name, image)

    @classmethod
    def of(cls, data: bytes) -> "Image":
        """It is decoded to its end, since a provider may judge a broken one by the part that it can read."""
        import PIL.Image

        if len(data) > _MOST_BYTES:
            raise ImageError(f"it is too large, at over {_MOST_BYTES // 10**6} MB")
        try:
            with warnings.catch_warnings(action="ignore"):  # Pillow's own limit on pixels is higher
                opened = PIL.Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP"))
            if opened.width * opened.height > _MOST_PIXELS:
                raise PIL.Image.DecompressionBombError
            opened.load()
        except PIL.Image.DecompressionBombError:
            raise ImageError(f"it is too large, at over {_MOST_PIXELS // 10**6} million pixels") from None
        except PIL.UnidentifiedImageError:
            raise ImageError("it is broken, or is no PNG, JPEG, GIF or WebP") from None
        except (OSError, SyntaxError, ValueError) as error:
            raise ImageError(f"it is broken ({excerpt(error, 60)})") from None
        format = str(opened.format).lower().replace("mpo", "jpeg")  # as some cameras write JPEG
        return cls(f"[image\xa0{_hash(data)}-{opened.width}x{opened.height}.{format}]")

    def read(self) -> bytes:
        """The very bytes that were first read. A file that has changed since is not taken for them."""
        for read in list(self.places.values()):
            with suppress(ImageError):
                if self.name.startswith(_hash(data := read())):
                    return data
        raise ImageError(
            f"The image {self.name} is gone or has changed. Results keep theirs in `{FOLDER}`, beside them."
        )

    def data_url(self) -> str:
        url = f"data:{self.media_type};base64,{base64.b64encode(self.read()).decode()}"
        # A finished request lies in a cycle, and the collector counts objects and not their bytes.
        Image._uncollected += len(url)
        if Image._uncollected > _MOST_UNCOLLECTED:
            Image._uncollected = 0
            gc.collect()
        return url

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        with suppress(ImageError):
            return Image, (str(self),), self.read()
        return Image, (str(self),)

    def __setstate__(self, data: bytes) -> None:
        self.places.setdefault(None, lambda: data)


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def images_in(text: str) -> list[Image]:
    """Each once, in the order in which they come."""
    return list(dict.fromkeys(Image(found[0]) for found in MARKER.finditer(text)))


def without_images(text: str) -> str:
    return MARKER.sub("[image]", text)


def content_parts(text: str) -> list[dict[str, Any]]:
    """As OpenAI's chat messages have them. Space between two images is left out, since Claude refuses it."""
    parts: list[dict[str, Any]] = []
    while found := MARKER.search(text):
        parts.append({"type": "text", "text": text[: found.start()]})
        parts.append({"type": "image_url", "image_url": {"url": Image(found[0]).data_url()}})
        text = text[found.end() :]
    parts.append({"type": "text", "text": text})
    return [part for part in parts if "text" not in part or part["text"].strip()]


def read_file(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise ImageError("there is no such file")
        with path.open("rb") as file:
            return file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise ImageError(str(error.strerror).lower()) from None


def save_images(images: Iterable[Image], beside: StrPath) -> None:
    """The files of one folder share their images, so a copied or renamed file keeps them."""
    for image in images:
        path = Path(beside).resolve().with_name(FOLDER) / image.name
        with suppress(ImageError):  # one that is already lost must not cost the results
            data = image.read()
            if not (path.is_file() and read_file(path) == data):
                with replacing(path) as file:
                    file.write(data)
            image.places[path] = partial(read_file, path)


def find_images(images: Iterable[Image], beside: StrPath) -> None:
    """Where `save_images` put them. A link that leads elsewhere is not followed."""
    for image in images:
        path = Path(beside).resolve().with_name(FOLDER) / image.name
        if not (path.is_symlink() or path.parent.is_symlink()):
            image.places[path] = partial(read_file, path)
