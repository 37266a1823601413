"""Warnings to the user. They go through `logging`, so the command and a calling program each show them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

LOGGER = logging.getLogger("calibrant")


def warn(message: str) -> None:
    LOGGER.warning("%s", message)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Yield a list that fills with the block's warnings. They are still shown as usual."""
    messages: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        messages.append(record.getMessage())
        return True

    LOGGER.addFilter(collect)
    try:
        yield messages
    finally:
        LOGGER.removeFilter(collect)


@contextmanager
def quietly() -> Iterator[None]:
    """Drop the block's warnings, as where a file is read a second time."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    LOGGER.addFilter(drop)
    try:
        yield
    finally:
        LOGGER.removeFilter(drop)
