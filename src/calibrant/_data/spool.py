"""A list of byte strings that are held outside memory once there are many."""

import os
import threading
import weakref
from array import array
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO

from calibrant._errors import CalibrantError

_IN_MEMORY_BYTES = 4 << 20


class Spool:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        self._edges = array("Q", [0])
        weakref.finalize(self, _discard, self._file)

    def add(self, data: bytes) -> int:
        """Gives its index."""
        try:
            with self._lock:
                self._file.seek(0, os.SEEK_END)
                self._file.write(data)
                self._file.flush()  # or a full disk would show only when it is read
                self._edges.append(self._file.tell())
                return len(self._edges) - 2
        except OSError as error:
            raise CalibrantError(
                f"Cannot hold the results in a temporary file: {error.strerror}. Free some disk space, or "
                "point TMPDIR at a larger disk, and run again."
            ) from error

    def __len__(self) -> int:
        return len(self._edges) - 1

    def get(self, index: int) -> bytes:
        index = range(len(self))[index]
        with self._lock:
            self._file.seek(self._edges[index])
            return self._file.read(self._edges[index + 1] - self._edges[index])


def _discard(file: IO[bytes]) -> None:
    # Closing tries again to write what a full disk refused, which has been reported.
    with suppress(OSError):
        file.close()
