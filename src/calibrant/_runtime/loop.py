"""Running a job on a loop of our own, so that it works whether or not the caller has one."""

import asyncio
import math
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

# Whether the code that is running was called by Calibrant, and not by the program around it.
OUR_WORK = ContextVar("our_work", default=False)
# When the caller stops waiting for the job, by `time.monotonic`.
DUE = ContextVar("due", default=math.inf)

_THREAD = "calibrant-loop"
_WIND_DOWN_SECONDS = 5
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
