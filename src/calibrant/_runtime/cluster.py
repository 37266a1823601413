"""Workers on dask.distributed: local processes, or the workers of an existing scheduler.

A task costs Dask milliseconds, so each carries a batch of jobs. Their outcomes come back through a queue.
"""

import asyncio
import logging
import math
import os
import pickle
import threading
import uuid
from collections.abc import Awaitable, Callable
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import AsyncExitStack, closing, suppress
from itertools import count
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from calibrant._answer import Finding, Warnings, collecting, give, warn
from calibrant._errors import CalibrantError, excerpt
from calibrant._extras import require_extra
from calibrant._runtime.collector import own_process
from calibrant._runtime.loop import submit
from calibrant._runtime.workers import Workers

T = TypeVar("T")

_TICK_SECONDS = 0.025  # jobs that come this close together share a task
_LARGEST_BATCH = 16
_POLL_SECONDS = 1
_CONNECT_SECONDS = _CLOSE_SECONDS = 10
_WORKERLESS_SECONDS = 60
_GO_ON = "What was finished is in the cache: run the same command to go on."

_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_LOCAL_SETTINGS = {
    # Dask would write these, one thread a worker among them, into this process's environment.
    "distributed.nanny.pre-spawn-environ": {},
    # They feed a dashboard, and there is none.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
}


class Job(NamedTuple):
    number: int
    function: Callable[..., Any]
    args: tuple[Any, ...]


class Outcome(NamedTuple):
    number: int
    value: Any = None
    error: CalibrantError | None = None
    warnings: tuple[Finding, ...] = ()


class WorkerLostError(CalibrantError):
    """The job may or may not have been done."""


class Cluster(Workers):
    remote = True

    def __init__(self, *, processes: int | None = None, address: str | None = None) -> None:
        require_extra("cluster", "Working on several processes", "distributed")
        self._address, self.slots = address, processes or 1
        self._numbers = count()
        self._unsent: dict[Callable[..., None], list[Job]] = {}  # by the task that runs them
        self._awaited: dict[int, asyncio.Future[Outcome]] = {}
        self._serving: asyncio.Task[None] | None = None
        self._workers: set[str] = set()

    async def compute(self, function: Callable[..., T], *args: Any) -> T:
        result: T = await self._result(_compute_batch, function, args)
        return result

    async def request(self, function: Callable[..., Awaitable[T]], *args: Any, if_lost: T | None = None) -> T:
        result: T
        try:
            result = await self._result(_request_batch, function, args)
        except WorkerLostError:
            result = await self._result(_request_batch, function, args) if if_lost is None else if_lost
        return result

    async def close(self) -> None:
        if self._serving:
            self._serving.cancel()
            # Nothing that goes wrong here may hide the run's results, or its own error.
            await asyncio.gather(asyncio.wait_for(self._serving, _CLOSE_SECONDS), return_exceptions=True)

    async def _result(self, task: Callable[..., None], function: Callable[..., Any], args: Any) -> Any:
        # On first use, so that a run which the cache answers starts and needs no cluster.
        self._serving = self._serving or asyncio.create_task(self._serve())
        number = next(self._numbers)
        answer = self._awaited[number] = asyncio.Future[Any]()
        self._unsent.setdefault(task, []).append(Job(number, function, args))
        try:
            await asyncio.wait([answer, self._serving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._awaited.pop(number, None)
        if not answer.done():
            await self._serving  # it has failed, and its error is every caller's
        outcome = answer.result()
        for warning in outcome.warnings:
            give(warning)
        if outcome.error:
            raise outcome.error
        return outcome.value

    async def _serve(self) -> None:
        """Send the jobs and hand out their outcomes, until the cluster is closed or fails."""
        from distributed import Queue

        async with AsyncExitStack() as stack:
            client = await (_join(self._address, stack) if self._address else _start(self.slots, stack))
            stack.enter_context(suppress(OSError, KeyError))  # a scheduler that was restarted lacks the queue
            # The scheduler drops a queue, replies and all, once it is closed as often as made and awaited.
            queue = stack.enter_context(closing(Queue(f"calibrant-{uuid.uuid4().hex}", client)))
            stack.enter_context(closing(await queue))
            tasks: set[Any] = set()
            next_poll = 0.0
            while client.status == "running":
                if monotonic() > next_poll:
                    await self._wait_for_workers(client)
                    await _release_ended(tasks)
                    next_poll = monotonic() + _POLL_SECONDS
                for message in await queue.get(batch=True):
                    for outcome in pickle.loads(message):
                        if answer := self._awaited.pop(outcome.number, None):
                            answer.set_result(outcome)
                await asyncio.sleep(_TICK_SECONDS)
                tasks.update(self._send(client, queue.name))
        raise CalibrantError(f"The connection to the scheduler was lost. {_GO_ON}")

    def _send(self, client: Any, queue: str) -> list[Any]:
        """Share the unsent jobs among the workers, and give their tasks."""
        tasks = []
        while self._unsent:
            task, unsent = self._unsent.popitem()
            jobs = [job for job in unsent if job.number in self._awaited]
            size = min(_LARGEST_BATCH, math.ceil(len(unsent) / self.slots))
            for start in range(0, len(jobs), size):
                key = f"{queue}-{jobs[start].number}"
                # As bytes, which Dask passes on without looking through them for tasks of its own.
                tasks.append(client.submit(task, pickle.dumps(jobs[start : start + size]), queue, key=key))
        return tasks

    async def _wait_for_workers(self, client: Any) -> None:
        """Dask would wait for ever on a cluster that has lost them all."""
        deadline = monotonic() + _WORKERLESS_SECONDS
        while not (present := set(await client.nthreads())):
            if monotonic() > deadline:
                raise CalibrantError(f"The cluster has no workers. Start some. {_GO_ON}")
            warn("no_workers", f"The cluster has no workers. Waiting up to {_WORKERLESS_SECONDS} s.")
            await asyncio.sleep(_POLL_SECONDS)
        if self._workers - present:
            warn("worker_lost", "A worker has gone. Its unfinished work goes to the others.")
        if self._address and present - self._workers:
            await _check_versions(client, list(present - self._workers))
        self._workers, self.slots = present, len(present)


async def _release_ended(tasks: set[Any]) -> None:
    """Raises where a task has failed."""
    from distributed import KilledWorker

    for task in [task for task in tasks if task.done()]:
        if task.status == "cancelled":
            raise ConnectionError
        error = await task.exception()
        if isinstance(error, KilledWorker):
            raise CalibrantError(f"Several workers died on the same work. They may lack memory. {_GO_ON}")
        if error:
            raise CalibrantError(
                f"A worker failed with {excerpt(repr(error), 200)}. Check that every worker has the same "
                "Calibrant and extras as this machine."
            )
        tasks.remove(task)
        task.release()


async def _start(processes: int, stack: AsyncExitStack) -> Any:
    """Whoever reaches a Dask port can run code, so every port of these processes is on loopback."""
    import dask.system
    from distributed import Client, LocalCluster

    threads = os.environ.get(_THREAD_COUNTS[0]) or str(max(1, dask.system.CPU_COUNT // processes))
    for name in ("PYTHONHASHSEED", "__DASK_PARENT_PID"):  # Dask sets them here whenever it starts a worker
        if name in os.environ:
            stack.callback(os.environ.update, {name: os.environ[name]})
        else:
            stack.callback(os.environ.pop, name, None)
    with dask.config.set(_LOCAL_SETTINGS):
        local = LocalCluster(
            n_workers=processes,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0,  # a model may need more than an equal share
            env={name: os.environ.get(name, threads) for name in _THREAD_COUNTS},
            silence_logs=logging.CRITICAL,
            preload=[__name__],
            asynchronous=True,
        )
        stack.push_async_callback(local.close)
        try:
            await local
        except RuntimeError as error:
            raise CalibrantError(
                f"The worker processes did not start ({excerpt(error)}). A script that uses `workers` must "
                'keep its work under `if __name__ == "__main__":`.'
            ) from None
    return await stack.enter_async_context(Client(local, asynchronous=True, set_as_default=False))


async def _join(address: str, stack: AsyncExitStack) -> Any:
    from distributed import Client

    try:
        client = Client(address, asynchronous=True, set_as_default=False, timeout=_CONNECT_SECONDS)
        stack.push_async_callback(client.close)
        return await client
    except (OSError, ValueError, RuntimeError) as error:
        raise CalibrantError(
            f"Cannot use the scheduler at {address}: {excerpt(error, 200).rstrip('.')}. Check that it is up, "
            "and give its address as tcp://HOST:PORT."
        ) from None


async def _check_versions(client: Any, workers: list[str]) -> None:
    """Another version could read a reply differently, under the same signature."""

    def installed() -> str:
        # A local function travels by value, so it also runs on a worker that lacks Calibrant.
        from calibrant._version import __version__

        return __version__

    for worker, version in (await client.run(installed, workers=workers, on_error="return")).items():
        if version != installed() and not isinstance(version, OSError):  # or it has just gone
            raise CalibrantError(f"The worker {worker} lacks Calibrant {installed()}. Install it there.")


# What runs on a worker.


# Metrics and models are written for one thread, and a worker may have several.
_TURN = threading.Lock()


def dask_setup(worker: object) -> None:
    """Dask calls this in each process that `workers` starts."""
    own_process()


def _deliver(outcomes: list[Outcome], queue_name: str) -> None:
    """A worker that died with the queue open would leave it on the scheduler, and so the replies in it."""
    from distributed import Queue

    with closing(Queue(queue_name)) as queue:
        queue.put(pickle.dumps(outcomes))


def _compute_batch(jobs: bytes, queue_name: str) -> None:
    outcomes = []
    for job in pickle.loads(jobs):
        # Warnings travel back with the outcomes, and the caller shows them.
        with _TURN, collecting(Warnings(quiet=True)) as warnings:
            try:
                outcomes.append(Outcome(job.number, job.function(*job.args), None, tuple(warnings.given)))
            except CalibrantError as error:
                outcomes.append(Outcome(job.number, error=error))
    _deliver(outcomes, queue_name)


def _request_batch(jobs: bytes, queue_name: str) -> None:
    """Each outcome is sent as it comes, so that a slow call holds back no other."""
    from distributed import get_client, secede

    batch, scheduler = pickle.loads(jobs), get_client()
    # Calls wait on the network, so the task gives its place up and a worker can have many in flight.
    secede()
    # Dask runs a dead worker's tasks again. That would pay again for calls that had returned, and would do
    # so outside the run's limits. So a second run only reports the loss, and the caller asks for the rest.
    key = [queue_name, str(batch[0].number)]
    is_repeat = scheduler.get_metadata(key, default=False)
    scheduler.set_metadata(key, True)

    async def run(job: Job) -> Outcome:
        if is_repeat:
            return Outcome(job.number, error=WorkerLostError("A worker died while it was making a call."))
        try:
            return Outcome(job.number, await job.function(*job.args))
        except CalibrantError as error:
            return Outcome(job.number, error=error)

    running = {submit(run(job)) for job in batch}
    while running:
        done, running = wait(running, return_when=FIRST_COMPLETED)
        _deliver([future.result() for future in done], queue_name)
