"""The images that a page holds: each once, and small enough that the page can still be sent."""

import io
import math
from base64 import b64encode
from collections.abc import Sequence

import PIL.Image
from PIL.ImageOps import exif_transpose

from calibrant._data.images import FOLDER, Image, ImageError

_ROOM = 15_000_000  # bytes for all of them, which take a third more in the page
_MOST_BYTES = 400_000  # for one
_LEAST_PIXELS = 80_000
_LONGEST_SIDE = 16_000  # that WebP allows
_PIXELS_A_BYTE = 6  # a photograph's, as WebP


def embedded(images: Sequence[Image]) -> dict[str, dict[str, str]]:
    """By name, each one's `src`, its `problem`, or both. The last ones are left out if there is no room."""
    room, shown = _ROOM, {}
    for image in images:
        whole = f"The results file has it in {FOLDER}/{image.name}"
        if room <= 0:
            shown[image.name] = {"problem": f"This image is left out, to keep the page small. {whole}"}
            continue
        try:
            data, media_type, entry = image.read(), image.media_type, {}
        except ImageError as error:
            shown[image.name] = {"problem": str(error)}
            continue
        if len(data) > (share := min(_MOST_BYTES, _ROOM // len(images))):
            data, media_type = _smaller(data, share), "image/webp"
            entry["problem"] = f"This is a smaller copy of what the judge saw. {whole}"
        shown[image.name] = entry | {"src": f"data:{media_type};base64,{b64encode(data).decode()}"}
        room -= len(data)
    return shown


def _smaller(data: bytes, size: int) -> bytes:
    """Of about `size` bytes. It goes by area, so that a tall screenshot can still be read."""
    picture, written = PIL.Image.open(io.BytesIO(data)), io.BytesIO()
    factor = math.sqrt(max(_LEAST_PIXELS, _PIXELS_A_BYTE * size) / (picture.width * picture.height))
    width, height = (min(math.ceil(factor * side), _LONGEST_SIDE) for side in picture.size)
    picture.thumbnail((width, height))
    exif_transpose(picture).convert("RGBA").save(written, "webp", method=2)
    return written.getvalue()
