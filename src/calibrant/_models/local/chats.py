"""What is sent to the process that holds a model, and what comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

STATE_TYPE = "<f2"  # numpy's name for little-endian float16
# In place of a depth: the wording of a chat's last part, as the mean of an early layer's attention values.
WORDING = "wording"

Depth = int | str  # of a hidden state, in percent of the model's layers


@dataclass(frozen=True)
class Chat:
    """A prompt in parts. Each is tokenized alone, so chats that open with the same parts share tokens."""

    system: str
    parts: tuple[str, ...]  # the user's turn
    opening: str  # the start of the reply, which one of the answers should continue
    answers: tuple[str, ...]  # none where only hidden states are wanted, so that the pass may stop early
    depths: tuple[Depth, ...] = ()  # where to take hidden states

    @property
    def prompt(self) -> str:
        return "\n\n".join([self.system, "".join(self.parts), self.opening])


@dataclass(frozen=True)
class Prediction:
    """The probability of each answer, summing to 1, or the error that prevented it."""

    probabilities: Sequence[float] = ()
    error: str | None = None
    tokens: int = 0
    states: Mapping[Depth, bytes] = field(default_factory=dict)  # by depth, as `STATE_TYPE`
