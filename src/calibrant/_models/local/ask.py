"""What is sent to the process that holds a model, and what comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar


@dataclass(frozen=True)
class Weights:
    """An exact model."""

    source: str  # a Hugging Face id, or the absolute path of a folder
    revision: str  # the hub's commit, or a hash of the folder's files
    dtype: str
    folder: bool = False


@dataclass(frozen=True)
class Ask:
    prompt: str
    answers: tuple[str, ...]  # single words, one of which should open the reply
    texts: Mapping[str, str]  # the item's texts in the prompt, by name, to check that the model can read them
    wording: str = ""  # likewise the rubric's


@dataclass(frozen=True)
class Probabilities:
    """The probability of each answer, summing to 1, or the error that prevented it."""

    probabilities: Sequence[float] = ()
    error: str | None = None
    tokens: int = 0
    lost: str = ""  # the distinct characters that the tokenizer dropped

    def stored(self) -> dict[str, Any]:
        return {
            "probabilities": self.probabilities,
            "error": self.error,
            "tokens": self.tokens,
            "lost": self.lost,
        }


@dataclass(frozen=True)
class TreeAsk:
    """A chat in parts. Each is tokenized alone, so chats that open with the same parts share their tokens."""

    system: str
    parts: tuple[str, ...]  # the user's turn
    opening: str  # the start of the reply, which one of the answers should continue
    answers: tuple[str, ...]  # none where only hidden states are wanted, so that the pass may stop early
    texts: Mapping[str, str]  # as in `Ask`
    wording: str = ""
    depths: tuple[int, ...] = ()  # where to take hidden states, in percent of the model's layers

    @property
    def prompt(self) -> str:
        return "\n\n".join([self.system, "".join(self.parts), self.opening])


@dataclass(frozen=True)
class TreeReading(Probabilities):
    states: Mapping[int, bytes] = field(default_factory=dict)  # by depth, as `STATE_TYPE`


STATE_TYPE = "<f2"  # numpy's name for little-endian float16

ReadingT = TypeVar("ReadingT", bound=Probabilities)
