"""Working on many things at once, with the results in input order."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
In = TypeVar("In")
Out = TypeVar("Out")

# Finished results wait behind a slow one, up to this many, while the items after them go on.
_MOST_WAITING = 4096


async def gather(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but the first exception also ends the other jobs, which may be paid calls."""
    waiting = list(jobs)
    if len(waiting) == 1:
        return [await waiting[0]]
    tasks = [asyncio.ensure_future(job) for job in waiting]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise


async def in_order(
    inputs: Iterable[In],
    work: Callable[[In], Awaitable[Out]],
    deliver: Callable[[Out], None],
    *,
    at_once: int,
    progress: Callable[[int], None] | None = None,
) -> None:
    """The first exception, from any of the three functions or from `inputs`, ends all of the work."""
    source = iter(inputs)
    pending: deque[list[Out]] = deque()  # a box for each input that is not delivered, empty until it is done
    room = asyncio.Event()
    done = 0

    async def take_turns() -> None:
        nonlocal done
        while True:
            while len(pending) >= at_once + _MOST_WAITING:
                room.clear()
                await room.wait()
            try:
                taken = next(source)
            except StopIteration:
                return
            pending.append(box := [])
            box.append(await work(taken))
            while pending and pending[0]:
                deliver(pending.popleft()[0])
                room.set()
            done += 1
            if progress:
                progress(done)
            # Work that the cache answers never waits, and would leave no opening for Ctrl-C.
            await asyncio.sleep(0)

    await gather(take_turns() for _ in range(at_once))
