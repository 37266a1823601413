"""Warnings to the user. They go through `logging`, so the command and a calling program each show them."""

import logging

LOGGER = logging.getLogger("calibrant")


def warn(message: str) -> None:
    LOGGER.warning("%s", message)
