"""An estimate with its interval, and the one confidence level."""

from dataclasses import dataclass
from typing import Any

TAIL = 0.025  # on each side of every interval that is shown, which is therefore a 95% one


@dataclass(frozen=True)
class Figure:
    """An estimate with its 95% interval. What is undefined is None, and `note` says why."""

    value: float | None
    low: float | None
    high: float | None
    note: str | None = None

    @classmethod
    def undefined(cls, note: str) -> "Figure":
        return cls(None, None, None, note)

    def to_dict(self) -> dict[str, Any]:
        figure = {"value": self.value, "low": self.low, "high": self.high}
        return figure if self.note is None else {**figure, "note": self.note}
