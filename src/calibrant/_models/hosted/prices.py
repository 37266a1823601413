"""What calls cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from calibrant._models.hosted.replies import Reply, Response
from calibrant._rubric.blocks import Price

_WRAPPING_TOKENS = 64  # roles, separators and the like
_BYTES_A_TOKEN = 4


@dataclass
class Bill:
    """A model's running totals. The cost is None once that of any call is unknown."""

    calls: int = 0
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0
    cost: float | None = 0.0
    saved: float | None = 0.0  # what the cached replies cost when they were made

    def add_cached(self, reply: Reply) -> None:
        self.cached += 1
        if self.saved is None or reply.cost is None:
            self.saved = None
        else:
            self.saved += reply.cost

    def add(self, response: Response, cost: float | None) -> None:
        self.calls += 1
        self.input_tokens += response.input_tokens or 0
        self.output_tokens += response.output_tokens
        self.cached_input_tokens += response.cached_input_tokens
        if self.cost is None or cost is None:
            self.cost = None
        else:
            self.cost += cost


def cost_of(price: Price, input_tokens: float, output_tokens: float, cached_input_tokens: float = 0) -> float:
    cached_rate = price.input if price.cached_input is None else price.cached_input
    fresh = input_tokens - cached_input_tokens
    return (fresh * price.input + cached_input_tokens * cached_rate + output_tokens * price.output) / 1e6


def cost_of_response(price: Price, write_factor: float, response: Response) -> float | None:
    if response.input_tokens is None:
        return None
    premium = response.written_input_tokens * (write_factor - 1)
    charged = response.input_tokens + premium
    return cost_of(price, charged, response.output_tokens, response.cached_input_tokens)


def likely_input_tokens(texts: Sequence[str]) -> int:
    return sum(len(text.encode(errors="replace")) for text in texts) // _BYTES_A_TOKEN


def most_input_tokens(texts: list[str], schema: Mapping[str, Any]) -> int:
    """No tokenizer makes more than one token of a byte, so this bound needs none."""
    return sum(len(text.encode(errors="replace")) for text in (*texts, str(schema))) + _WRAPPING_TOKENS
