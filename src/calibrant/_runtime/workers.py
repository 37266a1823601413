"""Where heavy work runs. `Workers` keeps it in this process, and a `Cluster` sends it to others."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class Workers:
    """Runs module-level functions whose arguments and results can be pickled.

    The cache, the limits and all decisions stay with the caller, so they hold for the whole run wherever
    the functions execute.
    """

    slots = 1  # how many `compute` calls make progress at once
    remote = False  # whether the functions run in other processes

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="calibrant")

    async def compute(self, function: Callable[..., T], *args: Any) -> T:
        """Run a function that keeps a processor busy, while the event loop stays free."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *args)

    async def request(self, function: Callable[..., Awaitable[T]], *args: Any, if_lost: T | None = None) -> T:
        """Run a coroutine function that mostly waits on the network.

        Where its worker dies first, the result is `if_lost`. Without that the function is run again.
        """
        return await function(*args)

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
