"""Bytes to text: UTF-8, UTF-16 and UTF-32 with or without a BOM, and Windows-1252."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from calibrant._errors import CalibrantError, did_you_mean, excerpt
from calibrant._files import StrPath
from calibrant._notices import warn

_CHUNK = 1 << 18
# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x19]")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
# What other legacy encodings look like when read as Windows-1252: whole words of accented letters
# (Cyrillic, Greek, CJK), or capitals and symbols in the middle of a word (Mac Roman, DOS, Polish).
_GARBLED = re.compile(r"[^\x00-\x7f]{4,}|[a-z][À-ÖØ-ÞŽŠŒŸ]|[A-Za-z][‚ƒ„†‡ˆ‰‹›˜¡¢£¤¥¦§¨¬¯±³¶¸¹¼¾¿][a-z]")
_RESAVE = 'Save it as UTF-8 (in Excel, "CSV UTF-8").'


def read_text(path: StrPath) -> str:
    """The whole of a text file, with `\\n` line ends and no BOM."""
    with reading(path):
        file = io.BytesIO(Path(path).read_bytes())
    return io.TextIOWrapper(file, find_encoding(file, str(path))).read()


@contextmanager
def reading(path: StrPath) -> Iterator[None]:
    """Turn a failure to read `path` into a message."""
    try:
        yield
    except FileNotFoundError:
        try:
            neighbours = [entry.name for entry in Path(path).parent.iterdir()]
        except OSError:
            neighbours = []
        raise CalibrantError(f"{path} does not exist.{did_you_mean(Path(path).name, neighbours)}") from None
    except IsADirectoryError:
        raise CalibrantError(f"{path} is a folder. Name a file in it.") from None
    except OSError as error:
        raise CalibrantError(f"Cannot read {path}: {error.strerror or error}.") from error


def find_encoding(file: BinaryIO, name: str) -> str:
    """The encoding in which all of `file` can be read. Leaves the file at its start."""
    head = file.read(4096)
    declared = next((encoding for mark, encoding in _MARKS if head.startswith(mark)), None)
    encoding = declared or _unmarked_utf16(head) or "utf-8"
    if encoding == "utf-8" and len(_BINARY.findall(head)) > 2 + len(head) // 16:
        raise CalibrantError(f"{name} is not a text file.")
    if line := _first_bad_line(file, encoding):
        if encoding != "utf-8" or _has_utf8(file):
            raise CalibrantError(
                f"{name}, line {line}: these bytes are not {encoding.removesuffix('-sig').upper()}, as the "
                f"rest is. The file is cut short or mixes encodings. {_RESAVE}"
            )
        encoding = _legacy_encoding(file, name, line)
    file.seek(0)
    return encoding


def _unmarked_utf16(head: bytes) -> str | None:
    """A table starts with ASCII names or brackets, and in UTF-16 every other byte of those is zero."""
    even, odd = head[0:32:2].count(0), head[1:32:2].count(0)
    if max(even, odd) < 3 or min(even, odd) * 2 > max(even, odd):
        return None
    return "utf-16-be" if even > odd else "utf-16-le"


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    file.seek(0)
    return iter(lambda: file.read(_CHUNK), b"")


def _first_bad_line(file: BinaryIO, encoding: str) -> int | None:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    try:
        for chunk in _chunks(file):
            decoder.decode(chunk)
            line += chunk.count(b"\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return line + error.object.count(b"\n", 0, error.start)
    return None


def _has_utf8(file: BinaryIO) -> bool:
    """Whether whole words are UTF-8. Two legacy bytes can be valid by chance, so they must not be rare."""
    valid = broken = 0
    for chunk in _chunks(file):
        for run in _NOT_ASCII.findall(chunk.decode("utf-8", "replace")):
            broken += "\ufffd" in run
            valid += "\ufffd" not in run
    return valid * 10 > broken


def _legacy_encoding(file: BinaryIO, name: str, line: int) -> str:
    """Windows-1252 where the text looks right in it. Other code pages cannot be told apart for sure."""
    sample = next(chunk for chunk in _chunks(file) if not chunk.isascii())
    text = sample.decode("cp1252", "replace")
    runs = list(_NOT_ASCII.finditer(text))
    if _first_bad_line(file, "cp1252") or len(_GARBLED.findall(text)) * 5 > len(runs):
        from charset_normalizer import from_bytes

        guess = from_bytes(sample, cp_exclusion=["cp1252"]).best()
        perhaps = f" (it may be {guess.encoding})" if guess else ""
        raise CalibrantError(
            f"{name}, line {line}: the text is not UTF-8, UTF-16 or Windows-1252{perhaps}. {_RESAVE}"
        )
    shown = excerpt(text[max(0, runs[0].start() - 15) : runs[0].end() + 15])
    warn(f"{name} is not UTF-8 and was read as Windows-1252. If `{shown}` looks wrong, save it as UTF-8.")
    return "cp1252"
