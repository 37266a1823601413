"""Results as JSON lines, held outside memory once there are many."""

import json
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from pydantic import TypeAdapter

from calibrant._errors import CalibrantError
from calibrant._results.judgment import Judgment, Quote, Result, Statement

_IN_MEMORY_BYTES = 4 << 20
_CHUNK_BYTES = 1 << 16
# The keys of the results file, in their order.
_KEYS: dict[type, tuple[str, ...]] = {
    Result: ("id", "verdict", "overall", "criteria", "item", "group", "columns"),
    Judgment: (
        *("status", "level", "score", "value", "reason", "method", "error", "reply"),
        *("raw_level", "raw_score", "panel", "evidence", "claims", "checklist"),
        *("steps", "first_under_floor", "trend", "detail", "unlike"),
    ),
    Statement: ("text", "holds", "reason", "probability", "points"),
    Quote: ("text", "found"),
}
# These are written even when null; other keys are left out when they are empty.
_ALWAYS = {"overall", "item", "criteria", "score", "holds"}


@cache
def result_adapter() -> TypeAdapter[Result]:
    return TypeAdapter(Result)


def _plain(value: Any) -> Any:
    """What `json` cannot write by itself."""
    keys = _KEYS.get(type(value))
    if keys is None:
        return dict(value) if hasattr(value, "keys") else str(value)
    stored = {}
    for key in keys:
        part = getattr(value, key)
        if key in _ALWAYS or part not in (None, (), {}):
            stored[key] = part
    return stored


def encode(value: object) -> bytes:
    """A result, or any part of one, as one line of JSON."""
    text = json.dumps(value, ensure_ascii=False, default=_plain)
    # Some readers split lines at these. Lone surrogates become JSON escapes by the same route.
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text.encode("utf-8", "backslashreplace")


def decode(line: bytes) -> Result:
    return result_adapter().validate_python(json.loads(line))


def _discard(file: IO[bytes]) -> None:
    # Closing tries again to write what a full disk refused, which has been reported.
    with suppress(OSError):
        file.close()


class ResultStore:
    """A run's own copy of its results, so that it stays true when the file that it came from changes."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        self._count = 0
        weakref.finalize(self, _discard, self._file)

    def append(self, result: Result) -> None:
        try:
            with self._lock:
                self._file.seek(0, 2)
                self._file.write(encode(result) + b"\n")
                self._file.flush()  # or a full disk would show only when the results are read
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
        return map(decode, self.lines())
