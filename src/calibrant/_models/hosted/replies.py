"""A model's reply, in the form that the cache keeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# A token, with the log probabilities of the candidates for its place. Most places have none kept.
Token = tuple[str, tuple[tuple[str, float], ...]]

MALFORMED = "malformed"  # the `finish` of a reply that the provider withheld, since it broke the schema


@dataclass(frozen=True, slots=True)
class Reply:
    text: str | None
    finish: str = "stop"
    tokens: tuple[Token, ...] | None = None  # None where the provider gave no logprobs
    version: str | None = None  # the model that the provider says answered
    limit: int | None = None  # on output tokens
    dropped: tuple[str, ...] = ()  # parameters that were asked for and not sent
    cost: float | None = None  # its share of the call's, in dollars
    refusal: str | None = None  # the model's words, where it declined to answer
    placeholders: bool = False  # the provider gave logprobs that say nothing
    read_whole: bool = True  # False in a cache from before prompts were checked for cuts

    def stored(self) -> dict[str, Any]:
        return {
            "text": self.text,
            "finish": self.finish,
            "tokens": self.tokens,
            "version": self.version,
            "limit": self.limit,
            "dropped": self.dropped,
            "cost": self.cost,
            "refusal": self.refusal,
            "placeholders": self.placeholders,
            "read_whole": self.read_whole,
        }

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "Reply":
        tokens, placeholders = stored["tokens"], stored.get("placeholders", False)
        if tokens:  # JSON has made lists of the tuples
            tokens = tuple((text, tuple(map(tuple, candidates))) for text, candidates in tokens)
            if _all_certain(tokens):
                tokens, placeholders = None, True
        return cls(
            text=stored["text"],
            finish=stored["finish"],
            tokens=tokens,
            version=stored["version"],
            limit=stored["limit"],
            dropped=tuple(stored["dropped"]),
            cost=stored.get("cost"),
            refusal=stored.get("refusal"),
            placeholders=placeholders,
            read_whole=stored.get("read_whole", False),
        )


def _all_certain(tokens: Sequence[Token]) -> bool:
    """Placeholder logprobs, as earlier caches hold them. No model is certain of how its reason begins."""
    places = [(text, candidates) for text, candidates in tokens if candidates]
    return len(places) >= 3 and all(candidates == ((text, 0),) for text, candidates in places)


@dataclass(frozen=True, slots=True)
class Response:
    """What one call returned: a reply for each sample, and the bill."""

    replies: tuple[Reply, ...]
    input_tokens: int | None  # None where the provider did not say
    output_tokens: int
    cached_input_tokens: int
    thought: bool  # whether output tokens went on reasoning
    cost: float | None  # by litellm's price list
    written_input_tokens: int = 0  # put in the provider's prompt cache
    by_ollama: bool = False
    unrecorded_version: str | None = None  # the model that answered, where litellm names the one asked for

    @classmethod
    def withheld(cls, input_tokens: int) -> "Response":
        """Stands for a reply that broke the schema. The provider gives neither it nor its bill."""
        return cls((Reply(None, MALFORMED),), input_tokens, 0, 0, thought=False, cost=None)
