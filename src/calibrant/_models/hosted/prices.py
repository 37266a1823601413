"""What calls cost."""

from collections.abc import Mapping
from typing import Any

from calibrant._rubric.blocks import Price

_WRAPPING_TOKENS = 64  # roles, separators and the like


def cost_of(price: Price, input_tokens: float, output_tokens: float, cached_input_tokens: float = 0) -> float:
    cached_rate = price.input if price.cached_input is None else price.cached_input
    fresh = input_tokens - cached_input_tokens
    return (fresh * price.input + cached_input_tokens * cached_rate + output_tokens * price.output) / 1e6


def most_input_tokens(texts: list[str], schema: Mapping[str, Any]) -> int:
    """No tokenizer makes more than one token of a byte, so this bound needs none."""
    return sum(len(text.encode(errors="replace")) for text in (*texts, str(schema))) + _WRAPPING_TOKENS
