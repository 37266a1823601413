import asyncio
import gc
import subprocess
import sys
import threading

import pytest

from calibrant._results.file import ResultStore
from calibrant._results.judgment import Judgment, Result
from calibrant._runtime.loop import in_order
from tests.judging import judgments, number_of, run_on
from tests.loopback import scored


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


def test_results_come_in_input_order_with_a_bounded_number_at_work():
    delivered, done, working = [], [], set()

    async def work(number):
        working.add(number)
        assert len(working) <= 5
        await turns(number * 7 % 11)
        working.remove(number)
        return -number

    asyncio.run(in_order(range(200), work, delivered.append, at_once=5, progress=done.append))
    assert delivered == [-number for number in range(200)]
    assert done == list(range(1, 201))


def test_work_goes_on_past_a_stuck_input_but_reading_stops_before_memory_fills():
    taken, delivered = [], []

    def inputs():
        for number in range(20_000):
            taken.append(number)
            yield number

    async def work(number):
        if number == 0:
            seen = 0
            while seen != len(taken):
                seen = len(taken)
                await turns(10)
            assert 1_000 < seen < 5_000
            assert not delivered
        return number

    asyncio.run(in_order(inputs(), work, delivered.append, at_once=8))
    assert delivered == list(range(20_000))


@pytest.mark.parametrize("place", ["inputs", "work", "deliver"])
def test_the_first_exception_ends_all_work(place):
    working = set()

    def fail(here, number):
        if (here, number) == (place, 3):
            raise LookupError(place)
        return number

    async def work(number):
        working.add(number)
        try:
            await (turns(2) if number <= 3 else asyncio.Event().wait())
            return fail("work", number)
        finally:
            working.remove(number)

    async def run():
        inputs = (fail("inputs", number) for number in range(100))
        with pytest.raises(LookupError, match=place):
            await in_order(inputs, work, lambda number: fail("deliver", number), at_once=6)
        assert not working

    asyncio.run(run())


def test_one_slow_call_does_not_idle_the_others(server):
    """The first item is answered only once the last has been asked about, which is past the window."""
    last_asked, waited = threading.Event(), []

    def answer(call):
        if number_of(call) == 0:
            waited.append(last_asked.wait(100))
        elif number_of(call) == 299:
            last_asked.set()
        return scored(number_of(call) % 5 + 1)

    server.answer = answer
    assert [judgment.level for judgment in judgments(run_on(server, 300))] == [n % 5 + 1 for n in range(300)]
    assert waited == [True]


def test_a_store_too_large_for_memory_can_be_read_twice_at_once():
    store = ResultStore()
    criteria = {"a": Judgment.failed("x\u2028" * 5_000)}
    results = [Result(str(n), "undetermined", None, criteria, {"output": "é"}) for n in range(200)]
    for result in results:
        store.append(result)
    assert list(zip(store, store, strict=True)) == list(zip(results, results, strict=True))


def test_a_callers_collector_is_left_alone(server):
    before = gc.get_threshold(), gc.get_freeze_count(), gc.isenabled()
    run_on(server)
    assert (gc.get_threshold(), gc.get_freeze_count(), gc.isenabled()) == before


def test_a_cached_rerun_of_the_command_makes_no_call_and_imports_neither_litellm_nor_dask(server, cli):
    cli("init")
    command = ["score", "support-reply.yaml", "items.jsonl", "--judge", "openai/j", "--api-base", server.url]
    assert cli(*command).exit_code == 0
    calls = len(server.calls)
    python = [sys.executable, "-X", "importtime", "-m", "calibrant"]
    rerun = subprocess.run([*python, *command, "--workers", "2"], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in rerun.stderr.splitlines()}
    assert "calibrant._runtime.cluster" in imported
    assert not imported & {"litellm", "openai", "distributed", "pandas", "torch"}
    assert len(server.calls) == calls
