"""Calibrant's own files: never half written, never in place of another kind, and read by their version."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from calibrant._errors import CalibrantError

StrPath = str | os.PathLike[str]

_START = 65_536  # the bytes by which a file's kind is told


@dataclass(frozen=True)
class FileKind:
    """A kind of file that Calibrant writes, and how to know one. Each stands beside its writer."""

    name: str  # such as "a results file"
    matches: Callable[[Path], bool]

    @classmethod
    def starting(cls, name: str, pattern: bytes) -> "FileKind":
        """A kind whose first bytes match a regular expression, in which `.` matches a line break too."""

        def matches(path: Path) -> bool:
            with path.open("rb") as file:
                return re.match(pattern, file.read(_START), re.DOTALL) is not None

        return cls(name, matches)


# For a file that is the user's to edit once it is written, such as a rubric, and so is never replaced.
NEW_FILE = FileKind("empty", lambda _: False)


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path`, whole, only once the block has ended without error."""
    try:
        if Path(path).is_char_device() or Path(path).is_fifo():
            # Renaming over /dev/null or a pipe would replace it with a plain file.
            with Path(path).open("wb") as stream:
                yield stream
            return
        target = Path(path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            with suppress(OSError):
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise CalibrantError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_text(path: StrPath, text: str) -> None:
    """Write UTF-8 text through `replacing`."""
    with replacing(path) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


def check_destination(path: StrPath, inputs: Iterable[object] = (), kind: FileKind = NEW_FILE) -> None:
    """Before any work is paid for, refuse a path that cannot be written, or whose file would be lost.

    Only an empty file, or one of this `kind` that is none of the `inputs`, may be replaced.
    """
    target = Path(path)
    if target.is_dir():
        raise CalibrantError(f"{path} is a folder. Name a file to write.")
    for source in inputs:
        if same_file(target, source):
            raise CalibrantError(f"{path} is also an input or another output, and would be overwritten.")
    if target.exists() and not target.is_file():
        return
    if has_content(target) and not kind.matches(target):
        raise CalibrantError(
            f"{path} is there already and is not {kind.name}, so it is left alone. Name another file, or "
            "delete this one."
        )
    folder = next(parent for parent in target.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise CalibrantError(f"Cannot write {path}: {folder} is not a folder that you can write to.")


def has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def same_file(one: object, other: object) -> bool:
    """False where either is no path."""
    if not (isinstance(one, str | os.PathLike) and isinstance(other, str | os.PathLike)):
        return False
    try:
        return Path(one).samefile(other)
    except OSError:
        return Path(one).resolve() == Path(other).resolve()


def read_stored(path: StrPath, supported: int, invalid: str, mend: str) -> dict[str, Any]:
    """A JSON file that has a format version. An error says `invalid`, the problem, and then `mend`."""
    try:
        stored = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise CalibrantError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise CalibrantError(f"{invalid}: {error}. {mend}") from None
    check_format(stored.get("format") if isinstance(stored, dict) else None, supported, path)
    return dict(stored)


def check_format(found: object, supported: int, where: object) -> None:
    """Refuse a stored file whose format version is missing or newer than this release reads."""
    if not isinstance(found, int) or isinstance(found, bool) or found < 1:
        raise CalibrantError(f"{where} has no valid `format` version, so Calibrant did not write it.")
    if found > supported:
        raise CalibrantError(
            f"{where} is in format {found}, and this Calibrant reads up to {supported}. Upgrade Calibrant."
        )
