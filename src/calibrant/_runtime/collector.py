"""Garbage collector settings, applied only in processes that Calibrant itself started.

litellm's import leaves over a million objects that live for good, and each call allocates enough to set off
full collections that walk them all.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLDS = (50_000, 20, 20)
_owned = False


def own_process() -> None:
    global _owned
    _owned = True
    gc.set_threshold(*_THRESHOLDS)


@contextmanager
def long_lived() -> Iterator[None]:
    """Keep the collector away from what the block allocates."""
    if not _owned:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
