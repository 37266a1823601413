"""Running a job on a loop of our own, and working on many things at once."""

import asyncio
import math
import os
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
In = TypeVar("In")
Out = TypeVar("Out")

# Whether the code that is running was called by Calibrant, and not by the program around it.
OUR_WORK = ContextVar("our_work", default=False)
# When the caller stops waiting for the job, by `time.monotonic`.
DUE = ContextVar("due", default=math.inf)

_THREAD = "calibrant-loop"
_WIND_DOWN_SECONDS = 5
# Finished results wait behind a slow one, up to this many, while the items after them go on.
_MOST_WAITING = 4096

_starting = threading.Lock()


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One loop of our own for each process. litellm ties its connections to a loop, so a new loop for
    every job would leave the old one's connections open."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
    return loop


def submit(job: Coroutine[Any, Any, T], due: float = math.inf) -> "Future[T]":
    """Start a job. Cancelling its future ends it."""
    context = copy_context()
    context.run(OUR_WORK.set, True)
    context.run(DUE.set, due)
    with _starting:
        return context.run(asyncio.run_coroutine_threadsafe, job, _loop(os.getpid()))


async def await_job(job: Coroutine[Any, Any, T]) -> T:
    """`wait_for` for asynchronous callers, whose own loop stays free of imports, parsing and litellm."""
    return await asyncio.wrap_future(submit(job))


def wait_for(job: Coroutine[Any, Any, T]) -> T:
    if threading.current_thread().name == _THREAD:
        job.close()
        raise RuntimeError("Calibrant cannot be called from inside its own run.")
    ended = threading.Event()

    async def run() -> T:
        try:
            return await job
        finally:
            ended.set()

    future = submit(run())
    try:
        # Short waits, because on Windows an endless one does not see Ctrl-C.
        while not ended.wait(0.2):
            pass
        return future.result()
    finally:
        # After Ctrl-C the job would otherwise go on making paid calls behind the user's back.
        if future.cancel():
            ended.wait(_WIND_DOWN_SECONDS)


def on_own_thread(function: Callable[[], T]) -> "asyncio.Future[T]":
    """Like `asyncio.to_thread`, but a call that hangs holds up neither later ones nor the program's exit."""
    return asyncio.wrap_future(OwnThreads().submit(function))


class OwnThreads(ThreadPoolExecutor):
    """A daemon thread for each call. asyncio wants a loop's default executor to be of this class."""

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> "Future[T]":
        outcome: Future[T] = Future()
        outcome.set_running_or_notify_cancel()

        def run() -> None:
            try:
                outcome.set_result(function(*args, **kwargs))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=copy_context().run, args=[run], name="calibrant-call", daemon=True).start()
        return outcome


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
        for taken in source:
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
            while len(pending) >= at_once + _MOST_WAITING:
                room.clear()
                await room.wait()

    await gather(take_turns() for _ in range(at_once))
