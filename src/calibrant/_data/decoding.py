"""Bytes to text: UTF-8, UTF-16, UTF-32 and Windows-1252."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from calibrant._answer import warn
from calibrant._errors import CalibrantError, did_you_mean
from calibrant._files import StrPath

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Almost any bytes decode as UTF-16, but only text in it has the zero bytes of its commas and line ends.
_WITH_ZERO_BYTES = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_UTF8_PUNCTUATION_OR_ACCENT = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2[\x80-\xbf]{2}")
_BLOCK = 1 << 16
_SAMPLE = 1 << 20
_RESAVE = 'save it as UTF-8 (in Excel, "CSV UTF-8")'


def read_text(path: StrPath) -> str:
    """The whole of a text file, with `\\n` line ends and no BOM."""
    with explaining_errors(path):
        content = Path(path).read_bytes()
    return io.TextIOWrapper(io.BytesIO(content), find_encoding(content, str(path))).read()


@contextmanager
def explaining_errors(path: StrPath) -> Iterator[None]:
    """Turn a failure to read `path` into a message."""
    try:
        yield
    except FileNotFoundError:
        neighbours = [entry.name for entry in Path(path).parent.glob("*") if entry.suffix != ".lock"]
        raise CalibrantError(f"{path} does not exist.{did_you_mean(Path(path).name, neighbours)}") from None
    except UnicodeDecodeError as error:
        raise CalibrantError(f"{path} is only partly in {error.encoding}. Check it, and {_RESAVE}.") from None
    except OSError as error:
        raise CalibrantError(f"Cannot read {path}: {error.strerror or error}.") from error


def encoding_sample(file: BinaryIO) -> bytes:
    """A file's start and its first megabyte that is not ASCII, so that it need not be held whole."""
    sample = bytearray()
    while len(sample) < _SAMPLE and (block := bytearray(file.read(_BLOCK))):
        while not block[-2:].isascii() and (more := file.read(4)):  # never cut inside a character
            block += more
        if not sample or not block.isascii():
            sample += block
    file.seek(0)
    return bytes(sample)


def find_encoding(content: bytes, name: str) -> str:
    """The encoding in which all of `content` can be read."""
    from charset_normalizer import from_bytes

    # All of the file must decode, but only its first bytes are judged for looking like text. Further on,
    # a model's output may hold anything, and colour codes or rare spaces would count against UTF-8.
    match = from_bytes(
        content,
        cp_isolation=_WITH_ZERO_BYTES if 0 in content else _ENCODINGS,
        steps=1,
        chunk_size=16,
        threshold=math.inf,
        preemptive_behaviour=False,  # a `charset=` in an item says nothing of the file
    ).best()
    if match is not None and match.encoding != "cp1252":
        return "utf_8_sig" if match.encoding == "utf_8" and match.bom else match.encoding
    # Nearly any bytes decode as Windows-1252, so there the library's test of looking like text must hold.
    if _UTF8_PUNCTUATION_OR_ACCENT.search(content) or not from_bytes(content, cp_isolation=["cp1252"]):
        raise CalibrantError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Check it, and {_RESAVE}.")
    message = f"{name} is not UTF-8 and was read as Windows-1252. If its text looks wrong, {_RESAVE}."
    warn("not_utf8", message, name)
    return "cp1252"
