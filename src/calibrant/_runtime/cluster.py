"""Workers on dask.distributed: local processes, or the workers of an existing scheduler."""

import asyncio
import math
import pickle
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from itertools import count
from time import monotonic
from typing import Any, TypeVar

from calibrant._errors import CalibrantError, excerpt
from calibrant._extras import require_extra
from calibrant._notices import warn
from calibrant._runtime import cluster_clients
from calibrant._runtime.cluster_tasks import Job, JobResult, WorkerLostError, compute_batch, request_batch

T = TypeVar("T")

_GATHER_SECONDS = 0.025  # jobs that come this close together share a task
_LARGEST_BATCH = 16
_POLL_SECONDS = 1
_CLOSE_SECONDS = 10
_GO_ON = "What was finished is in the cache: run the same command to go on."


class Cluster:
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
        for message in outcome.warnings:
            warn(message)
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
            self._client = await cluster_clients.join(self._address, self._stack)
        else:
            self._client = await cluster_clients.start(self.slots, self._stack)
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
        while monotonic() - last_seen < cluster_clients.WORKERLESS_SECONDS:
            try:
                if self._client.status != "running":
                    raise _scheduler_lost()
                present = set(await self._client.nthreads())
                if self._address and present - known:
                    await cluster_clients.check_workers(self._client, list(present - known))
            except OSError:
                raise _scheduler_lost() from None
            if known - present:
                warn("A worker has gone. Its unfinished work goes to the others.")
            if known := present:
                self.slots, last_seen = len(present), monotonic()
                ready.set()
            elif self._address:
                warn(f"The cluster has no workers. Waiting up to {cluster_clients.WORKERLESS_SECONDS} s.")
            await asyncio.sleep(_POLL_SECONDS)
        raise CalibrantError(f"The cluster has no workers. Start some. {_GO_ON}")


def _scheduler_lost() -> CalibrantError:
    return CalibrantError(f"The connection to the scheduler was lost. {_GO_ON}")


async def _forget_replies(client: Any, topic: str) -> None:
    """A scheduler keeps the last events of every topic, and has no public way to drop them."""
    await client.run_on_scheduler(lambda dask_scheduler: dask_scheduler._broker.truncate(topic))
