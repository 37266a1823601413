"""Results as JSON lines, held outside memory once there are many."""

import json
import threading
import weakref
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from tempfile import SpooledTemporaryFile
from typing import Any

from pydantic import TypeAdapter

from calibrant._errors import CalibrantError
from calibrant._results.judgment import Finding, Judgment, Result

_IN_MEMORY_BYTES = 4 << 20
_CHUNK_BYTES = 1 << 16
# These are written even when null; other keys are left out when they are empty.
_ALWAYS = {Result: {"overall", "item", "criteria"}, Judgment: {"score"}, Finding: {"holds"}}


@cache
def result_adapter() -> TypeAdapter[Result]:
    return TypeAdapter(Result)


@cache
def _keys(kind: type) -> tuple[tuple[str, bool], ...]:
    return tuple((field.name, field.name in _ALWAYS.get(kind, ())) for field in fields(kind))


def _plain(value: Any) -> Any:
    if not is_dataclass(value):
        return dict(value) if hasattr(value, "keys") else str(value)
    kind: type = type(value)
    entries = ((key, getattr(value, key), always) for key, always in _keys(kind))
    return {key: part for key, part, always in entries if always or part not in (None, (), {})}


def encode(value: object) -> bytes:
    """A result, or any part of one, as one line of JSON."""
    text = json.dumps(value, ensure_ascii=False, default=_plain)
    # Some readers split lines at these. Lone surrogates become JSON escapes by the same route.
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text.encode("utf-8", "backslashreplace")


class ResultStore:
    """A run's own copy of its results, so that it stays true when the file that it came from changes."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        self._count = 0
        weakref.finalize(self, self._file.close)

    def append(self, result: Result) -> None:
        try:
            with self._lock:
                self._file.seek(0, 2)
                self._file.write(encode(result) + b"\n")
        except OSError as error:
            raise CalibrantError(
                f"Cannot hold the results in a temporary file: {error.strerror}. Free some disk space, or "
                "point TMPDIR at a larger disk, and run again."
            ) from error
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def lines(self) -> Iterator[bytes]:
        position = 0
        while True:
            with self._lock:
                self._file.seek(position)
                chunk = self._file.readlines(_CHUNK_BYTES)
                position = self._file.tell()
            if not chunk:
                return
            yield from chunk

    def __iter__(self) -> Iterator[Result]:
        return (result_adapter().validate_python(json.loads(line)) for line in self.lines())
