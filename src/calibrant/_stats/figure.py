"""An estimate with its interval, and the confidence levels."""

from dataclasses import dataclass, field
from typing import NamedTuple

from calibrant._json import Hidden, Model, Omittable
from calibrant._scale import Level

TAIL = 0.025  # on each side of every interval that is shown, which is therefore a 95% one
ALPHA = 0.05  # the chance of accepting a judge that is just under a minimum, over all looks


class Tails(NamedTuple):
    """The one-sided chances of error at which one look decides."""

    accept: float
    reject: float


ONE_LOOK = Tails(ALPHA, ALPHA)


class Bounds(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Figure(Model):
    """An estimate with its 95% interval. What is undefined is None, and `note` says why."""

    value: float | None
    low: float | None
    high: float | None
    note: Omittable[str | None] = None
    # The one-sided bounds that are held against a minimum: `low` at the accepting tail, `high` at the other.
    bounds: Hidden[Bounds | None] = field(default=None, compare=False, repr=False)

    @classmethod
    def undefined(cls, note: str) -> "Figure":
        return cls(None, None, None, note)


@dataclass(frozen=True)
class Confusion(Model):
    levels: tuple[Level, ...]  # worst first, or classes by name
    counts: tuple[tuple[int, ...], ...]  # labelled rows: the raters' level down, the judge's across
