"""The one retry layer, and the decision to stop a run that cannot succeed."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from copy import copy
from typing import TypeVar

from calibrant._answer import warn
from calibrant._commands import option
from calibrant._errors import CalibrantError
from calibrant._models.hosted.faults import Fault

T = TypeVar("T")

_ATTEMPTS = {"transient": 10, "timeout": 10, "rate_limit": 20, "unreachable": 20, "refusal": 20}
FIRST_BACKOFF, _LONGEST_BACKOFF = 0.25, 8.0
_LONGEST_PAUSES = {"refusal": 0.0, "unreachable": 1.0}
LONGEST_RETRY_AFTER = 600.0
_LONGEST_LIMITING = 120.0  # seconds of 429s that name no wait; a limit per minute would have lifted
# A server that has answered may be restarting. One that never has is most likely misspelt.
_RESTART_SECONDS = 8.0
_FIRST_CONTACT_SECONDS = 1.0
_NEW_TROUBLE_SECONDS = 60.0  # a fault this long after the last is no part of the same outage
_FAILURES_WITHOUT_AN_ANSWER = 8
# More, since a file may well begin with a few items that are too long.
_OVERFLOWS_WITHOUT_AN_ANSWER = 50
_OF_THE_SETTINGS = ("credentials", "unknown_model")
_ADVICE = {
    "credentials": "was refused: {}. Check the provider's key in the environment, and what it may use.",
    "unknown_model": "was not found: {}. Check the name (PROVIDER/MODEL, as litellm has it) and {}.",
    "quota": "has no quota left: {}. Replies so far are in the cache: add quota and run the same command.",
    "unreachable": "cannot be reached: {}. Check {} and that the server is up.",
}


class OutageError(CalibrantError):
    """The judge cannot answer now, and may later, with no change to its settings."""


async def with_retries(attempt: Callable[[bool], Awaitable[T | Fault]]) -> T | Fault:
    """`attempt` is told whether it is a repeat. The last fault is returned once the attempts are used up."""
    attempts = 1
    while isinstance(outcome := await attempt(attempts > 1), Fault):
        if attempts >= _ATTEMPTS.get(outcome.kind, 0):
            break
        # Random, so that calls which failed together do not come back together.
        pause = random.uniform(0, min(_LONGEST_BACKOFF, FIRST_BACKOFF * 2 ** (attempts - 1)))
        if outcome.retry_after is not None:
            pause = outcome.retry_after + pause / 4
        await asyncio.sleep(min(pause, _LONGEST_PAUSES.get(outcome.kind, pause)))
        attempts += 1
    return outcome


class CircuitBreaker:
    """Follows a model's faults, and raises once they show that going on is useless.

    A run then stays stopped. In a `lasting` session only that call ends, and the next one tries again.
    """

    def __init__(self, model: str, *, lasting: bool = False, role: str = "judge") -> None:
        self._model, self._lasting, self._role = model, lasting, role
        self._last_fault = 0.0
        self._answered = False
        self._failures = self._begun = self._early_overflows = 0
        self._overflow = ""
        self._since: dict[str, float] = {}  # when each kind of fault began, with no answer after it
        self._stopped: CalibrantError | None = None

    def check(self) -> None:
        if self._stopped:
            raise copy(self._stopped)

    def begin(self) -> int:
        """The number of a new call."""
        self._begun += 1
        return self._begun

    def answered(self, *, live: bool = True) -> None:
        self._answered = True
        if live:
            self._since.clear()

    def faulted(self, fault: Fault) -> None:
        """Note one attempt's fault."""
        now = time.monotonic()
        if self._lasting and now - self._last_fault > _NEW_TROUBLE_SECONDS:
            self._since.clear()
        self._last_fault = now
        lasted = now - self._since.setdefault(fault.kind, now)
        patience = _RESTART_SECONDS if self._answered else _FIRST_CONTACT_SECONDS
        if fault.kind == "unreachable" and lasted < patience:
            return
        if fault.kind in _ADVICE:
            error = CalibrantError if fault.kind in _OF_THE_SETTINGS else OutageError
            self._stop(_ADVICE[fault.kind].format(fault.message, option("api_base")), error)
        wait = fault.retry_after or 0
        if wait > LONGEST_RETRY_AFTER:
            self._stop(f"asks for a wait of {wait / 60:.0f} minutes: {fault.message}. Run the command then.")
        if wait >= 10:
            message = f"{self._model} asks for a wait of about {round(wait, -1):.0f} s."
            warn("asked_to_wait", message, self._model)
        if fault.kind == "rate_limit":
            if lasted > (LONGEST_RETRY_AFTER if wait else _LONGEST_LIMITING):
                self._stop(f"has given only 429s for {lasted:.0f} s: {fault.message}. Run the command later.")
            if lasted >= 10:
                message = f"{self._model} is limiting calls, so the run is waiting. {option('rpm')} may help."
                warn("rate_limited", message, self._model)

    def gave_up(self, fault: Fault, number: int) -> None:
        """Note a call that has failed for good."""
        # By number, since an overflow comes back sooner than the answer to a call that began before it.
        if fault.kind == "overflow" and number <= _OVERFLOWS_WITHOUT_AN_ANSWER:
            self._early_overflows += 1
            self._overflow = fault.message
            if self._early_overflows == _OVERFLOWS_WITHOUT_AN_ANSWER:
                self._stop_unless_answered()
        if fault.kind not in ("overflow", "filtered", "budget"):
            self._failures += 1
            if not self._answered and self._failures >= _FAILURES_WITHOUT_AN_ANSWER:
                self._stop(f"has failed {self._failures} calls and answered none: {fault.message}.")

    def finish(self) -> None:
        """The run has made its last call."""
        if self._early_overflows == self._begun >= _FAILURES_WITHOUT_AN_ANSWER:
            self._stop_unless_answered()

    def _stop_unless_answered(self) -> None:
        if not self._answered:
            self._stop(f"found each of its first {self._early_overflows} prompts too long: {self._overflow}.")

    def _stop(self, why: str, error: type[CalibrantError] = OutageError) -> None:
        stop = error(f"The {self._role} {self._model} {why}")
        if self._lasting:
            raise stop
        self._stopped = self._stopped or stop
        self.check()
