"""Workers on dask.distributed: local processes, or the workers of an existing scheduler."""

import asyncio
import logging
import os
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar

from calibrant._blocking import wait_for
from calibrant._errors import CalibrantError, excerpt
from calibrant._extras import require_extra
from calibrant._models.collector import own_process

T = TypeVar("T")

_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 60
_POLL_SECONDS = 2


class Cluster:
    remote = True

    def __init__(self, *, processes: int | None = None, address: str | None = None) -> None:
        require_extra("cluster", "Working on several processes", "distributed")
        self._processes, self._address = processes, address
        self.slots = processes or 1
        self._client: Any = None
        self._local: Any = None
        self._connecting = asyncio.Lock()
        self._failure: CalibrantError | None = None
        self._watching: asyncio.Task[None] | None = None
        self._running: set[Any] = set()
        self._run, self._numbers = uuid.uuid4().hex, count()

    async def compute(self, function: Callable[..., T], *args: Any) -> T:
        from distributed import KilledWorker

        await self._connect()
        future = self._client.submit(function, *args, key=f"calibrant-{self._run}-{next(self._numbers)}")
        self._running.add(future)
        try:
            result: T = await future
        except KilledWorker:
            raise CalibrantError(
                "The same work has killed several workers. They may be short of memory."
            ) from None
        except (asyncio.CancelledError, OSError, Exception) as error:
            if isinstance(error, CalibrantError) or not (
                self._failure or future.status in ("cancelled", "lost")
            ):
                raise
            raise self._failure or CalibrantError(
                "The connection to the scheduler was lost. Run the same command to go on from the cache."
            ) from None
        finally:
            self._running.discard(future)
            future.release()
        return result

    async def request(self, function: Callable[..., Awaitable[T]], *args: Any) -> T:
        return await self.compute(_on_workers_loop, function, args)

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        for part in (self._client, self._local):
            if part is not None:
                with suppress(OSError, TimeoutError):
                    await part.close()

    async def _connect(self) -> None:
        """On first use, so that a run which the cache answers starts and needs no cluster."""
        if self._watching is None:
            async with self._connecting:
                if self._watching is None and self._failure is None:
                    try:
                        await (self._join() if self._address else self._start())
                        self._watching = asyncio.create_task(self._watch())
                    except CalibrantError as error:
                        self._failure = error
        if self._failure:
            raise self._failure

    async def _start(self) -> None:
        from distributed import Client, LocalCluster

        environment = dict(os.environ)
        try:
            self._local = await LocalCluster(
                n_workers=self._processes,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                memory_limit=0,  # a model may need more than an equal share
                silence_logs=logging.CRITICAL,
                preload=[__name__],
                asynchronous=True,
            )
        except RuntimeError as error:
            raise CalibrantError(
                f"The worker processes did not start ({excerpt(error)}). A script that uses `workers` must "
                'keep its work under `if __name__ == "__main__":`.'
            ) from None
        finally:
            # Dask sets thread counts and a hash seed for its workers in this process's environment.
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment)
        self._client = await Client(self._local, asynchronous=True, set_as_default=False)

    async def _join(self) -> None:
        from distributed import Client

        try:
            self._client = await Client(
                self._address, asynchronous=True, set_as_default=False, timeout=_CONNECT_SECONDS
            )
            await self._client.wait_for_workers(1, timeout=_WORKERLESS_SECONDS)
        except (OSError, ValueError, TimeoutError) as error:
            raise CalibrantError(
                f"Cannot use the scheduler at {self._address}: {excerpt(error, 200)}"
            ) from None

        def installed() -> str | None:
            # A local function travels by value, so it also runs on a worker that lacks Calibrant.
            try:
                from calibrant._version import __version__
            except ImportError:
                return None
            return __version__

        for worker, version in (await self._client.run(installed)).items():
            if version != installed():
                found = f"Calibrant {version}" if version else "no Calibrant"
                raise CalibrantError(
                    f"The worker {worker} has {found}. Install {installed()} on every worker."
                )

    async def _watch(self) -> None:
        """Follow the number of workers. Dask would wait for ever on a cluster that has lost them all."""
        without = 0
        while without < _WORKERLESS_SECONDS:
            with suppress(OSError):
                workers = len(await self._client.nthreads())
                self.slots, without = workers or 1, 0 if workers else without
            without += _POLL_SECONDS
            await asyncio.sleep(_POLL_SECONDS)
        self._failure = CalibrantError("The cluster has no workers left. Run the same command once it has.")
        await self._client.cancel(list(self._running))


def dask_setup(worker: object) -> None:
    """Dask calls this in each process that `workers` starts."""
    own_process()


def _on_workers_loop(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    from distributed import secede

    # A call that waits on the network gives its place up, so that one worker can have many in flight.
    secede()
    return wait_for(function(*args))
