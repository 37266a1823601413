"""Where heavy work runs: in this process, or on a cluster."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Workers(Protocol):
    """Runs module-level functions whose arguments and results can be pickled.

    The cache, the limits and all decisions stay with the caller, so they hold for the whole run wherever
    the functions execute.
    """

    @property
    def slots(self) -> int:
        """How many `compute` calls make progress at once."""

    @property
    def remote(self) -> bool:
        """Whether the functions run in other processes."""

    async def compute(self, function: Callable[..., T], *args: Any) -> T:
        """Run a function that keeps a processor busy."""

    async def request(self, function: Callable[..., Awaitable[T]], *args: Any, if_lost: T | None = None) -> T:
        """Run a coroutine function that mostly waits on the network.

        Where its worker dies first, the result is `if_lost`. Without that the function is run again.
        """

    async def close(self) -> None: ...


class InProcess:
    """Computes on one thread, so that the event loop stays free for calls and progress."""

    slots = 1
    remote = False

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="calibrant")

    async def compute(self, function: Callable[..., T], *args: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *args)

    async def request(self, function: Callable[..., Awaitable[T]], *args: Any, if_lost: T | None = None) -> T:
        return await function(*args)

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
