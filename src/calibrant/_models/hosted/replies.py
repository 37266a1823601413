"""A model's reply, in the form that the cache keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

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
    dated_version: str | None = None  # the model that answered, where `version` is only the name asked for
    from_cache: bool = False

    def stored(self) -> dict[str, Any]:
        stored = {name: getattr(self, name) for name in self.__slots__ if name != "from_cache"}
        if self.dated_version is None:  # so that an earlier release can still share the cache
            del stored["dated_version"]
        return stored

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "Reply":
        values = {"read_whole": False, **stored, "dropped": tuple(stored["dropped"]), "from_cache": True}
        if tokens := stored["tokens"]:  # JSON has made lists of the tuples
            values["tokens"] = tuple((text, tuple(map(tuple, candidates))) for text, candidates in tokens)
            if _all_certain(values["tokens"]):
                values |= {"tokens": None, "placeholders": True}
        return cls(**values)


def _all_certain(tokens: Sequence[Token]) -> bool:
    """Placeholder logprobs, as earlier caches hold them. No model is certain of how its reason begins."""
    places = [(text, candidates) for text, candidates in tokens if candidates]
    return len(places) >= 3 and all(candidates == ((text, 0),) for text, candidates in places)


class Tokens(NamedTuple):
    """Of one call."""

    input: int  # 0 where the provider did not say
    output: int
    cached: int = 0  # of the input, those read from the provider's prompt cache
    written: int = 0  # and those put in it


@dataclass(frozen=True, slots=True)
class Response:
    """What one call returned: a reply for each sample, and the bill."""

    replies: tuple[Reply, ...]
    tokens: Tokens
    thought: bool = False  # whether output tokens went on reasoning
    cost: float | None = None  # by litellm's price list
    by_ollama: bool = False

    def stamped(self, limit: int, dropped: tuple[str, ...], cost: float | None) -> "Response":
        """With what the cache keeps of the call in each reply."""
        share = cost and cost / len(self.replies)
        replies = tuple(replace(reply, limit=limit, dropped=dropped, cost=share) for reply in self.replies)
        return replace(self, replies=replies)
