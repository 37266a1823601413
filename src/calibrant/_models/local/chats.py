"""What is sent to the process that holds a model, and what comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

STATE_TYPE = "<f2"  # numpy's name for little-endian float16


@dataclass(frozen=True)
class Chat:
    """A prompt in parts. Each is tokenized alone, so chats that open with the same parts share tokens."""

    system: str
    parts: tuple[str, ...]  # the user's turn
    opening: str  # the start of the reply, which one of the answers should continue
    answers: tuple[str, ...]  # none where only hidden states are wanted, so that the pass may stop early
    depths: tuple[int, ...] = ()  # where to take hidden states, in percent of the model's layers

    @property
    def prompt(self) -> str:
        return "\n\n".join([self.system, "".join(self.parts), self.opening])


@dataclass(frozen=True)
class Prediction:
    """The probability of each answer, summing to 1, or the error that prevented it."""

    probabilities: Sequence[float] = ()
    error: str | None = None
    tokens: int = 0
    states: Mapping[int, bytes] = field(default_factory=dict)  # by depth, as `STATE_TYPE`
