"""What a run asked of its judge."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Usage:
    calls: int = 0  # answered by the model in this run
    cached: int = 0  # answered by the cache, or by an identical call in the same run
    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0  # of the input tokens, those that the provider had cached
    cost: float | None = 0.0  # dollars; None where the price is unknown

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.cached + other.cached,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_input_tokens + other.cached_input_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "calls": self.calls,
            "cached": self.cached,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cached_input_tokens": self.cached_input_tokens,
            "cost": self.cost,
        }
