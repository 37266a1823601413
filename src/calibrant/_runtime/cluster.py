"""Workers on dask.distributed: local processes, or the workers of an existing scheduler."""

import asyncio
import logging
import math
import os
import pickle
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from itertools import count
from time import monotonic
from typing import Any, TypeVar

from calibrant._answer import give, warn
from calibrant._errors import CalibrantError, excerpt
from calibrant._extras import require_extra
from calibrant._runtime import cluster_tasks
from calibrant._runtime.cluster_tasks import Job, JobResult, WorkerLostError, compute_batch, request_batch
from calibrant._runtime.workers import Workers

T = TypeVar("T")

_GATHER_SECONDS = 0.025  # jobs that come this close together share a task
_LARGEST_BATCH = 16
_POLL_SECONDS = 1
_CLOSE_SECONDS = 10
_GO_ON = "What was finished is in the cache: run the same command to go on."

_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 60

_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_LOCAL_SETTINGS = {
    # Dask would write these, one thread a worker among them, into this process's environment.
    "distributed.nanny.pre-spawn-environ": {},
    # They feed a dashboard, and there is none.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
}


class Cluster(Workers):
    remote = True

    def __init__(self, *, processes: int | None = None, address: str | None = None) -> None:
        require_extra("cluster", "Working on several processes", "distributed")
        self._address = address
        self.slots = processes or 1
        self._client: Any = None
        self._stack = AsyncExitStack()
        self._failure: Exception | None = None
        self._name, self._numbers = f"calibrant-{uuid.uuid4().hex}", count()
        self._awaited: dict[int, asyncio.Future[JobResult]] = {}
        self._to_compute: deque[Job] = deque()
        self._to_request: deque[Job] = deque()
        self._computing = 0
        self._changed = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    async def compute(self, function: Callable[..., T], *args: Any) -> T:
        result: T = await self._outcome(self._to_compute, function, args)
        return result

    async def request(self, function: Callable[..., Awaitable[T]], *args: Any, if_lost: T | None = None) -> T:
        result: T
        try:
            result = await self._outcome(self._to_request, function, args)
        except WorkerLostError:
            result = await self._outcome(self._to_request, function, args) if if_lost is None else if_lost
        return result

    async def close(self) -> None:
        for task in (tasks := list(self._tasks)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        # Nothing that goes wrong here may hide the run's results, or its own error.
        if self._client and self._address and self._client.status == "running":
            with suppress(Exception):
                await asyncio.wait_for(_forget_replies(self._client, self._name), _CLOSE_SECONDS)
        with suppress(Exception):
            await asyncio.wait_for(self._stack.aclose(), _CLOSE_SECONDS)

    async def _outcome(self, queue: deque[Job], function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        if self._failure:
            raise self._failure
        if not self._tasks:
            # On first use, so that a run which the cache answers starts and needs no cluster.
            self._spawn(self._dispatch())
        number = next(self._numbers)
        self._awaited[number] = asyncio.get_running_loop().create_future()
        queue.append(Job(number, function, args))
        self._changed.set()
        try:
            outcome = await self._awaited[number]
        finally:
            del self._awaited[number]
        for warning in outcome.warnings:
            give(warning)
        if outcome.error:
            raise outcome.error
        return outcome.value

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run in the background. A failure there goes to every caller."""

        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                self._failure = self._failure or error
                for future in self._awaited.values():
                    if not future.done():
                        future.set_exception(self._failure)

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(ended)

    async def _dispatch(self) -> None:
        if self._address:
            self._client = await _join(self._address, self._stack)
        else:
            self._client = await _start(self.slots, self._stack)
        self._client.subscribe_topic(self._name, lambda event: self._settle(pickle.loads(event[1])))
        ready = asyncio.Event()
        self._spawn(self._watch(ready))
        await ready.wait()
        while await self._changed.wait():
            await asyncio.sleep(_GATHER_SECONDS)
            self._changed.clear()
            while self._to_request:
                self._spawn(self._request(self._take(self._to_request, _LARGEST_BATCH)))
            # One task runs on each worker and one waits behind it. The other jobs gather here meanwhile.
            while self._to_compute and (free := 2 * self.slots - self._computing) > 0:
                self._computing += 1
                share = min(_LARGEST_BATCH, math.ceil(len(self._to_compute) / free))
                self._spawn(self._compute(self._take(self._to_compute, share)))

    def _take(self, queue: deque[Job], most: int) -> bytes:
        """As bytes, which Dask passes on without looking through them for tasks of its own."""
        jobs = [queue.popleft() for _ in range(min(most, len(queue)))]
        return pickle.dumps([job for job in jobs if job.number in self._awaited])

    async def _compute(self, jobs: bytes) -> None:
        for outcome in pickle.loads(await self._task(self._key("compute"), compute_batch, jobs)):
            self._settle(outcome)
        self._computing -= 1
        self._changed.set()

    async def _request(self, jobs: bytes) -> None:
        key = self._key("request")
        await self._task(key, request_batch, jobs, key, self._name, fetch=False)

    def _key(self, kind: str) -> str:
        return f"{kind}-{self._name}-{next(self._numbers)}"

    async def _task(self, key: str, function: Callable[..., Any], *args: Any, fetch: bool = True) -> Any:
        from distributed import KilledWorker

        future = None
        try:
            future = self._client.submit(function, *args, key=key)
            if not fetch and await future.exception() is None and future.status == "finished":
                return None
            return await future
        except KilledWorker:
            raise CalibrantError(
                f"Several workers died on the same work. They may be short of memory. {_GO_ON}"
            ) from None
        except (Exception, asyncio.CancelledError) as error:
            if future is not None and future.status == "error":
                raise CalibrantError(
                    f"A worker failed with {type(error).__name__}: {excerpt(error, 200).rstrip('.')}. Check "
                    "that every worker has the same Calibrant and extras as this machine."
                ) from error
            raise _scheduler_lost() from error
        finally:
            if future is not None:
                future.release()

    def _settle(self, outcome: JobResult) -> None:
        if (future := self._awaited.get(outcome.number)) and not future.done():
            future.set_result(outcome)

    async def _watch(self, ready: asyncio.Event) -> None:
        """Follow the workers. Dask would wait for ever on a cluster that has lost them all."""
        known: set[str] = set()
        last_seen = monotonic()
        while monotonic() - last_seen < _WORKERLESS_SECONDS:
            try:
                if self._client.status != "running":
                    raise _scheduler_lost()
                present = set(await self._client.nthreads())
                if self._address and present - known:
                    await _check_workers(self._client, list(present - known))
            except OSError:
                raise _scheduler_lost() from None
            if known - present:
                warn("worker_lost", "A worker has gone. Its unfinished work goes to the others.")
            if known := present:
                self.slots, last_seen = len(present), monotonic()
                ready.set()
            elif self._address:
                warn("no_workers", f"The cluster has no workers. Waiting up to {_WORKERLESS_SECONDS} s.")
            await asyncio.sleep(_POLL_SECONDS)
        raise CalibrantError(f"The cluster has no workers. Start some. {_GO_ON}")


def _scheduler_lost() -> CalibrantError:
    return CalibrantError(f"The connection to the scheduler was lost. {_GO_ON}")


async def _forget_replies(client: Any, topic: str) -> None:
    """A scheduler keeps the last events of every topic, and has no public way to drop them."""
    await client.run_on_scheduler(lambda dask_scheduler: dask_scheduler._broker.truncate(topic))


async def _start(processes: int, stack: AsyncExitStack) -> Any:
    """Whoever reaches a Dask port can run code, so every port of these processes is on loopback."""
    import dask
    from distributed import Client, LocalCluster

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = os.environ.get(_THREAD_COUNTS[0]) or str(max(1, cores // processes))
    stack.enter_context(_environment_kept())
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
            preload=[cluster_tasks.__name__],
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
    client = await Client(local, asynchronous=True, set_as_default=False)
    stack.push_async_callback(client.close)
    return client


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Dask sets these in this process's environment whenever it starts a worker."""
    before = {name: os.environ.get(name) for name in ("PYTHONHASHSEED", "__DASK_PARENT_PID")}
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


async def _join(address: str, stack: AsyncExitStack) -> Any:
    from distributed import Client

    try:
        client = Client(address, asynchronous=True, set_as_default=False, timeout=_CONNECT_SECONDS)
        stack.push_async_callback(client.close)
        await client
    except (OSError, ValueError, TimeoutError, RuntimeError) as error:
        raise CalibrantError(
            f"Cannot use the scheduler at {address}: {excerpt(error, 200).rstrip('.')}. Check that it is up, "
            "and give its address as tcp://HOST:PORT."
        ) from None
    return client


async def _check_workers(client: Any, addresses: list[str]) -> None:
    """Another version could read a reply differently, under the same signature."""

    def installed() -> str | None:
        # A local function travels by value, so it also runs on a worker that lacks Calibrant.
        try:
            from calibrant._version import __version__
        except ImportError:
            return None
        return __version__

    for worker, version in (await client.run(installed, workers=addresses, on_error="ignore")).items():
        if version != installed():
            found = f"Calibrant {version}" if version else "no Calibrant"
            raise CalibrantError(f"The worker {worker} has {found}. Install {installed()} on every worker.")
