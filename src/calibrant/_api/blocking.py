"""Running a coroutine from synchronous code, also where an event loop is running, as in a notebook."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def wait_for(job: Coroutine[Any, Any, T]) -> T:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _on_a_thread(job)
    return asyncio.run(job)


def _on_a_thread(job: Coroutine[Any, Any, T]) -> T:
    """The caller's loop is left alone: the job gets a loop of its own on another thread."""
    started = Future[asyncio.Task[Any]]()

    async def run() -> T:
        task = asyncio.create_task(job)
        started.set_result(task)
        return await task

    with ThreadPoolExecutor(1, thread_name_prefix="calibrant") as thread:
        finished = thread.submit(asyncio.run, run())
        try:
            return finished.result()
        except KeyboardInterrupt:
            # Otherwise the thread would go on making paid calls behind the user's back.
            task = started.result()
            with suppress(RuntimeError):
                task.get_loop().call_soon_threadsafe(task.cancel)
            raise
