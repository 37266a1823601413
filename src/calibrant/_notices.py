"""BRIDGE: use `calibrant._answer`. This file goes when nothing imports it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from calibrant import _answer
from calibrant._answer import LOGGER as LOGGER
from calibrant._answer import Warnings, collecting


def warn(message: str) -> None:
    _answer.warn("warning", message)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    messages: list[str] = []
    with collecting(Warnings()) as warnings:
        try:
            yield messages
        finally:
            messages += [one.message for one in warnings.given]


def quietly() -> AbstractContextManager[Warnings]:
    return collecting(Warnings(quiet=True))
