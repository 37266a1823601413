"""What is sent to the process that holds a model, and what comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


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
