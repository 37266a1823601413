"""How many output tokens a call allows."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from calibrant._models.hosted.faults import Fault
from calibrant._models.hosted.listing import ModelInfo
from calibrant._models.hosted.prices import likely_input_tokens

ANSWER_TOKENS = 1024
THINKING_TOKENS = 8192
_LEAST_TOKENS = 128  # a short reason and a score

_NAMES_ALLOWANCE = re.compile(
    r"max_(?:\w+_)?tokens|(?:output|completion) tokens|in the (?:completion|output)|requested \d", re.I
)
# As Groq, OpenAI and vLLM word them. Where a provider says it otherwise, halving finds the room.
_MOST_TOKENS = re.compile(r"(?:\blimit|context length is) (\d+)", re.I)
_PROMPT_TOKENS = re.compile(r"(\d+) (?:input tokens|in the messages|of text input)", re.I)
_BOTH_TOKENS = re.compile(r"Requested (\d+)")


class Allowance:
    def __init__(self, params: Mapping[str, Any], users_limit: int | None) -> None:
        self._users_limit = users_limit
        self._most: int | None = None
        self._asked = _reasoning_asked(params)
        self.reasons = bool(self._asked)
        thinking = params.get("thinking")
        budget = thinking.get("budget_tokens", 0) if isinstance(thinking, Mapping) else 0
        self._thinking_tokens = max(THINKING_TOKENS, budget)
        self._fitting_total: int | None = None  # of input and output, where the provider has such a limit

    def described(self, info: ModelInfo) -> None:
        self._most = info.most_output_tokens
        if self._asked is None:
            self.reasons = info.reasons

    def limit(self, turns: Sequence[str], room: int) -> int:
        """`room` is how many times the usual limit is wanted."""
        usual = self._users_limit
        if not usual:
            usual = ANSWER_TOKENS
            if self.reasons:
                usual += self._thinking_tokens
        wanted = usual * room
        if self._fitting_total is not None and room == 1:
            left = self._fitting_total - likely_input_tokens(turns)
            wanted = min(wanted, max(ANSWER_TOKENS, left))
        return min(wanted, self._most or wanted)

    def fitted(self, turns: Sequence[str], limit: int) -> None:
        """A lowered limit was taken, so later calls need not be refused first."""
        total = likely_input_tokens(turns) + limit
        self._fitting_total = max(total, self._fitting_total or 0)


def lowered(fault: Fault) -> int | None:
    """A limit to try next, where the provider counted the last against its context or its quota."""
    limit = fault.limit
    if fault.kind != "overflow" or limit is None or not _NAMES_ALLOWANCE.search(fault.message):
        return None
    lower = limit // 2
    left = _room_left(limit, fault.message)
    # The count of the prompt may be only a lower bound, so a step must be a real one.
    if left is not None and left < limit:
        lower = min(left, limit * 3 // 4)
    return lower if lower >= _LEAST_TOKENS else None


def _room_left(limit: int, message: str) -> int | None:
    most = _MOST_TOKENS.search(message)
    if most is None:
        return None
    if prompt := _PROMPT_TOKENS.search(message):
        return int(most[1]) - int(prompt[1])
    if both := _BOTH_TOKENS.search(message):
        return int(most[1]) - (int(both[1]) - limit)
    return None


def _reasoning_asked(params: Mapping[str, Any]) -> bool | None:
    """None where the parameters leave it to the model."""
    choices = []
    for name, key in (("reasoning_effort", "effort"), ("thinking", "type")):
        value = params.get(name)
        if isinstance(value, Mapping):
            value = value.get(key, "enabled")
        if value is not None:
            choices.append(value not in ("none", "disable", "disabled", False))
    return any(choices) if choices else None
