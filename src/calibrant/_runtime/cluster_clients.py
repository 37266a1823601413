"""Getting a Dask client: to local processes, or to an existing scheduler."""

import logging
import os
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any

from calibrant._errors import CalibrantError, excerpt
from calibrant._runtime import cluster_tasks

CONNECT_SECONDS = 10
WORKERLESS_SECONDS = 60

_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_LOCAL_SETTINGS = {
    # Dask would write these, one thread a worker among them, into this process's environment.
    "distributed.nanny.pre-spawn-environ": {},
    # They feed a dashboard, and there is none.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
}


async def start(processes: int, stack: AsyncExitStack) -> Any:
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


async def join(address: str, stack: AsyncExitStack) -> Any:
    from distributed import Client

    try:
        client = Client(address, asynchronous=True, set_as_default=False, timeout=CONNECT_SECONDS)
        stack.push_async_callback(client.close)
        await client
    except (OSError, ValueError, TimeoutError, RuntimeError) as error:
        raise CalibrantError(
            f"Cannot use the scheduler at {address}: {excerpt(error, 200).rstrip('.')}. Check that it is up, "
            "and give its address as tcp://HOST:PORT."
        ) from None
    return client


async def check_workers(client: Any, addresses: list[str]) -> None:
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
