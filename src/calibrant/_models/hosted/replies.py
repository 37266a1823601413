"""A model's reply, in the form that the cache keeps."""

from dataclasses import dataclass
from typing import Any

# A token, with the log probabilities of the candidates for its place. Most places have none kept.
Token = tuple[str, tuple[tuple[str, float], ...]]


@dataclass(frozen=True, slots=True)
class Reply:
    text: str | None
    finish: str = "stop"
    tokens: tuple[Token, ...] | None = None  # None where the provider gave no logprobs
    version: str | None = None  # the model that the provider says answered
    limit: int | None = None  # on output tokens
    dropped: tuple[str, ...] = ()  # parameters that were asked for and not sent
    cost: float | None = None  # its share of the call's, in dollars

    def stored(self) -> dict[str, Any]:
        return {
            "text": self.text,
            "finish": self.finish,
            "tokens": self.tokens,
            "version": self.version,
            "limit": self.limit,
            "dropped": self.dropped,
            "cost": self.cost,
        }

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "Reply":
        tokens = stored["tokens"]
        if tokens:  # JSON has made lists of the tuples
            tokens = tuple((text, tuple(map(tuple, candidates))) for text, candidates in tokens)
        return cls(
            text=stored["text"],
            finish=stored["finish"],
            tokens=tokens,
            version=stored["version"],
            limit=stored["limit"],
            dropped=tuple(stored["dropped"]),
            cost=stored.get("cost"),
        )


@dataclass(frozen=True, slots=True)
class Response:
    """What one call returned: a reply for each sample, and the bill."""

    replies: tuple[Reply, ...]
    input_tokens: int | None  # None where the provider did not say
    output_tokens: int
    cached_input_tokens: int
    thought: bool  # whether output tokens went on reasoning
    cost: float | None  # by litellm's price list
