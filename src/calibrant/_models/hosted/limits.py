"""The limits that hold for a whole run: calls in flight, calls a minute, pauses after a 429, and cost."""

import asyncio
import math
import random
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from calibrant._answer import warn
from calibrant._commands import option

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 30.0
# Calls that start together come back together, and then queue for the processor in every round. So the
# first round is spread out, by a little more than the processor time of a call.
_FIRST_ROUND_GAP = 0.012


class Throttle:
    """Lets calls start in the order that they came."""

    def __init__(self, concurrency: int, rpm: float | None) -> None:
        self._most = self._allowed = self._first_round = concurrency
        self._gap = 60 / rpm if rpm else 0.0
        self._in_flight = self._pauses_in_a_row = 0
        self._next_start = self._paused_until = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def slot(self, *, again: bool = False) -> AsyncIterator[None]:
        """A call that is made `again` goes to the front, since the results behind it wait for it."""
        turn = asyncio.get_running_loop().create_future()
        if again:
            self._waiting.appendleft(turn)
        else:
            self._waiting.append(turn)
        self._admit()
        try:
            await turn
            yield
        finally:
            if turn.done() and not turn.cancelled():
                self._in_flight -= 1
                self._admit()

    def slow_down(self, retry_after: float | None) -> None:
        """Pause every call, and halve how many may be in flight. One burst of 429s counts once."""
        now = time.monotonic()
        pause = retry_after or 0.0
        if now >= self._paused_until:
            self._allowed = max(1, self._allowed // 2)
            if retry_after is None:
                backoff = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(self._pauses_in_a_row, 10))
                pause = backoff * random.uniform(0.5, 1)
            self._pauses_in_a_row += 1
        self._paused_until = max(self._paused_until, now + pause)

    async def drain(self, seconds: float) -> None:
        """Wait a while for the calls in flight, which are paid for and should reach the cache."""
        until = time.monotonic() + seconds
        while self._in_flight and time.monotonic() < until:
            await asyncio.sleep(0.02)

    def speed_up(self) -> None:
        self._pauses_in_a_row = 0
        self._allowed = min(self._most, self._allowed + 1)

    def _admit(self) -> None:
        while self._waiting and self._in_flight < self._allowed:
            now = time.monotonic()
            wait = max(self._next_start, self._paused_until) - now
            if wait > 0:
                if self._timer is None:
                    self._timer = asyncio.get_running_loop().call_later(wait, self._wake)
                return
            turn = self._waiting.popleft()
            if turn.done():  # its caller was cancelled
                continue
            self._in_flight += 1
            self._first_round -= 1
            self._next_start = now + max(self._gap, _FIRST_ROUND_GAP if self._first_round > 0 else 0)
            turn.set_result(None)

    def _wake(self) -> None:
        self._timer = None
        self._admit()


class Budget:
    """A call starts only when the most that it could cost still fits, counting those that are under way."""

    def __init__(self, dollars: float | None) -> None:
        self.dollars = dollars
        self.reached = False  # whether a call has been turned away
        self.left = math.inf if dollars is None else dollars
        self._held: list[float] = []
        self._settled = asyncio.Event()

    async def hold(self, most: float) -> bool:
        """Wait until `most` fits. False where it never will."""
        while sum(self._held) + most > self.left:
            if most > self.left:
                if not self.reached and self.dollars is not None and most > self.dollars:
                    message = f"One call may cost up to ${most:.2g}, so raise {option('max_cost')} above it."
                    warn("max_cost_too_low", message, call=most)
                self.turn_away()
                return False
            self._settled.clear()
            await self._settled.wait()
        self._held.append(most)
        return True

    def turn_away(self) -> None:
        self.reached = True
        message = f"The limit of ${self.dollars:g} in {option('max_cost')} is reached."
        warn("max_cost_reached", f"{message} The rest become errors.", max_cost=self.dollars)

    def settle(self, held: float, spent: float) -> None:
        self._held.remove(held)
        self.left -= spent
        self._settled.set()
