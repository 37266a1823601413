"""Warnings about a call that was answered."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from calibrant._models.hosted.replies import Response

_GEMINI_3_ON = re.compile(r"gemini-(?:[3-9]|(?:pro|flash|flash-lite)-latest)")


def cautions(model: str, sent: Mapping[str, Any], response: Response) -> Iterator[str]:
    # litellm only logs this one.
    temperature = sent.get("temperature")
    if _GEMINI_3_ON.search(model) and isinstance(temperature, int | float) and temperature < 1:
        yield (
            f"{model} can loop or reason worse at a temperature below 1. If replies are cut off or slow, "
            "pass --param temperature=1, and calibrate with it."
        )
    version = response.unrecorded_version
    if version and version != response.replies[0].version:
        yield (
            f"{model} answered as {version}. Through the Responses API the version is unknown to the "
            "signature, which holds only the name. Name that version, so that it cannot change unseen."
        )
