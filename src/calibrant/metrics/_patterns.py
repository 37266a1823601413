"""Users' regular expressions, with limits on their size and their time."""

from functools import lru_cache
from typing import Any

import regex

from calibrant._errors import CalibrantError, excerpt
from calibrant.metrics._check import UnmeasurableError

SECONDS = 1.0
MOST_CHARACTERS = 20_000
MOST_UNROLLED = 200_000

_PIECE = regex.compile(
    r"\\.|\[\^?\]?(?:\\.|\[:\^?\w+:\]|[^\]\\])*+\]|\{\s*(\d+)\s*(?:,[\s\d]*)?\}|\S", regex.DOTALL
)


def _unrolled_size(pattern: str) -> int:
    """About how long the pattern is with its counted repeats written out, as the compiler writes them."""
    sizes = [0]  # of the pattern, and of each group that is still open
    last = 0  # the size of what a repeat here would apply to
    for piece in _PIECE.finditer(pattern):
        if piece[1]:
            times = max(1, int(piece[1][:12]))
            sizes[-1] += last * (times - 1)
            last *= times
        elif piece[0] == "(":
            sizes.append(0)
        else:
            last = 1
            if piece[0] == ")" and len(sizes) > 1:
                last += sizes.pop()
            sizes[-1] += last
    return sum(sizes)


@lru_cache(maxsize=256)
def compiled(pattern: str, flags: int = 0) -> Any:
    if len(pattern) > MOST_CHARACTERS or _unrolled_size(pattern) > MOST_UNROLLED:
        raise CalibrantError(
            f"The pattern `{excerpt(pattern)}` is too large: the limit is {MOST_CHARACTERS:,} characters, "
            f"and {MOST_UNROLLED:,} with its counted repeats written out. Use `+` or `*` for long repeats."
        )
    try:
        return regex.compile(pattern, flags)
    except (regex.error, RecursionError, ValueError, KeyError) as error:
        raise CalibrantError(f"`{excerpt(pattern)}` is not a valid regular expression: {error}.") from None


def find(pattern: str, text: str, *, flags: int = 0, full: bool = False) -> str | None:
    """The first match, or None. Running out of time is an error, since the text may yet have matched."""
    expression = compiled(pattern, flags)
    matcher = expression.fullmatch if full else expression.search
    try:
        match = matcher(text, timeout=SECONDS)
    except TimeoutError:
        raise UnmeasurableError(
            f"the pattern `{excerpt(pattern)}` ran past its limit of {SECONDS:g} s; "
            "look for nested or overlapping repeats in it"
        ) from None
    return None if match is None else str(match[0])
