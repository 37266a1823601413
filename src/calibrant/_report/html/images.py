"""The images that a page holds: each once, and small enough that the page can still be sent."""

import io
import math
from base64 import b64encode
from collections.abc import Sequence

import PIL.Image
from PIL.ImageOps import exif_transpose

from calibrant._data.images import FOLDER, Image, ImageError

_ROOM = 20_000_000  # bytes of the page. Base64 takes a third more than an image does.
_MOST_BYTES = 400_000  # for one
_LEAST_PIXELS = 80_000
_LONGEST_SIDE = 16_000  # that WebP allows
_PIXELS_A_BYTE = 6  # a photograph's, as WebP


def embedded(images: Sequence[Image]) -> dict[str, dict[str, str]]:
    """By name, each one's `src`, its `problem`, or both. The last ones are left out if there is no room."""
    room, share, shown = _ROOM, min(_MOST_BYTES, _ROOM * 3 // 4 // max(1, len(images))), {}
    for image in images:
        original = f"Results keep the original in {FOLDER}/{image.name}"
        entry = {"problem": f"This image is left out, to keep the page small. {original}"}
        try:
            if room > 0 and len(data := image.read()) <= share:
                entry = {"src": image.data_url()}
            elif room > 0:
                source = f"data:image/webp;base64,{b64encode(_smaller(data, share)).decode()}"
                entry = {"src": source, "problem": f"This is a smaller copy. {original}"}
        except (ImageError, OSError) as error:
            entry = {"problem": str(error)}
        shown[image.name] = entry
        room -= len(entry.get("src", ""))
    return shown


def _smaller(data: bytes, size: int) -> bytes:
    """Of about `size` bytes. It goes by area, so that a tall screenshot can still be read."""
    picture, written = PIL.Image.open(io.BytesIO(data)), io.BytesIO()
    factor = math.sqrt(max(_LEAST_PIXELS, _PIXELS_A_BYTE * size) / (picture.width * picture.height))
    width, height = (min(math.ceil(factor * side), _LONGEST_SIDE) for side in picture.size)
    picture.thumbnail((width, height))
    exif_transpose(picture).convert("RGBA").save(written, "webp", method=2)
    return written.getvalue()
