"""Running a job on a loop of our own, so that it works whether or not the caller has one."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_THREAD = "calibrant-loop"
_WIND_DOWN_SECONDS = 5
_starting = threading.Lock()
_passes: ContextVar[list[None] | None] = ContextVar("passes", default=None)


class _Pool(ThreadPoolExecutor):
    """The loop's default executor. A task that holds a pass has that one job run on the spot."""

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> "Future[T]":
        if not (passes := _passes.get()):
            return super().submit(function, *args, **kwargs)
        passes.pop()
        done: Future[T] = Future()
        try:
            done.set_result(function(*args, **kwargs))
        except Exception as error:
            done.set_exception(error)
        return done


@contextmanager
def first_job_without_thread() -> Iterator[None]:
    """For a task created in the block, whose first `run_in_executor` job is known not to block."""
    token = _passes.set([None])
    try:
        yield
    finally:
        _passes.reset(token)


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One loop of our own for each process. litellm ties its connections to a loop, so a new loop for
    every job would leave the old one's connections open."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_Pool())
    threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
    return loop


def _submit(job: Coroutine[Any, Any, T]) -> "Future[T]":
    with _starting:
        return asyncio.run_coroutine_threadsafe(job, _loop(os.getpid()))


async def beside(job: Coroutine[Any, Any, T]) -> T:
    """`wait_for` for asynchronous callers, whose own loop stays free of imports, parsing and litellm."""
    return await asyncio.wrap_future(_submit(job))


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

    future = _submit(run())
    try:
        # Short waits, because on Windows an endless one does not see Ctrl-C.
        while not ended.wait(0.2):
            pass
        return future.result()
    finally:
        # After Ctrl-C the job would otherwise go on making paid calls behind the user's back.
        if future.cancel():
            ended.wait(_WIND_DOWN_SECONDS)
