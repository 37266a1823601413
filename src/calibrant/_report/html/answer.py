"""What a page opens with: the decision, why, and what to do next."""

from collections.abc import Sequence
from dataclasses import dataclass

from calibrant._acceptance.decision import against
from calibrant._errors import listed
from calibrant._report.html.page import Link as Link  # BRIDGE
from calibrant._report.html.page import items_link as items_link  # BRIDGE
from calibrant._scale import TOLERANCE

_MOST_POINTS = 4  # so that the answer fits one screen
_MOST_NAMED = 6  # in one sentence


@dataclass(frozen=True)
class Point:
    """A reason or a step, in whole sentences."""

    text: str
    subject: str = ""
    link: Link | None = None


@dataclass(frozen=True)
class Answer:
    decision: str  # the very one that sets the exit code; `none` where nothing was decided
    headline: str
    reasons: Sequence[Point]
    steps: Sequence[Point]
    cautions: Sequence[str] = ()


def first_few(points: Sequence[Point]) -> list[Point]:
    if len(points) <= _MOST_POINTS + 1:
        return list(points)
    return [*points[:_MOST_POINTS], Point(f"There are {len(points) - _MOST_POINTS:,} more below.")]


def beside(figure: float, limit: float, places: int = 2) -> str:
    """A figure that never rounds to a limit which it differs from."""
    if abs(figure - limit) <= TOLERANCE:
        return f"{figure:z.{places}f}"
    return against(figure, limit, places)


def capitalised(words: str) -> str:
    return words[:1].upper() + words[1:]


def joined(names: Sequence[str]) -> str:
    """`a, b and c`."""
    if 1 < len(names) <= _MOST_NAMED:
        return f"{', '.join(names[:-1])} and {names[-1]}"
    return listed(names, _MOST_NAMED)
