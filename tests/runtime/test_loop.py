import asyncio
import threading

import pytest

from calibrant._runtime.loop import first_job_without_thread, wait_for


async def stays_on_the_loops_thread():
    return [await asyncio.to_thread(threading.get_ident) == threading.get_ident() for _ in range(2)]


def test_only_the_first_job_of_only_that_task_goes_without_a_thread():
    async def run():
        with first_job_without_thread():
            task = asyncio.create_task(stays_on_the_loops_thread())
        return await stays_on_the_loops_thread(), await task

    assert wait_for(run()) == ([False, False], [True, False])


def test_its_exception_reaches_the_task():
    async def run():
        with first_job_without_thread():
            await asyncio.to_thread(int, "x")

    with pytest.raises(ValueError, match="invalid literal"):
        wait_for(run())
