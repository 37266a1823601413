"""What runs on a Dask worker. A task costs Dask milliseconds, so each one carries a batch of jobs."""

import asyncio
import pickle
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from calibrant._answer import Finding, Warnings, collecting
from calibrant._errors import CalibrantError
from calibrant._runtime.collector import own_process
from calibrant._runtime.loop import wait_for

# Metrics and models are written for one thread, and a worker may have several.
_TURN = threading.Lock()


@dataclass(frozen=True, slots=True)
class Job:
    number: int
    function: Callable[..., Any]
    args: tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class JobResult:
    number: int
    value: Any = None
    error: CalibrantError | None = None
    warnings: tuple[Finding, ...] = ()


class WorkerLostError(CalibrantError):
    """The job may or may not have been done."""


def dask_setup(worker: object) -> None:
    """Dask calls this in each process that `workers` starts."""
    own_process()


def compute_batch(jobs: bytes) -> bytes:
    outcomes = []
    with _TURN:
        for job in pickle.loads(jobs):
            value = error = None
            # Warnings travel back with the outcomes, and the caller shows them.
            with collecting(Warnings(quiet=True)) as warnings:
                try:
                    value = job.function(*job.args)
                except CalibrantError as raised:
                    error = raised
            outcomes.append(JobResult(job.number, value, error, tuple(warnings.given)))
    return pickle.dumps(outcomes)


def request_batch(jobs: bytes, key: str, topic: str) -> None:
    """Each outcome is published as it comes, so that a slow call holds back no other."""
    from distributed import get_client, get_worker, secede

    worker, batch = get_worker(), pickle.loads(jobs)
    # Calls wait on the network, so the task gives its place up and a worker can have many in flight.
    secede()

    def publish(outcome: JobResult) -> None:
        worker.log_event(topic, pickle.dumps(outcome))

    # Dask runs a dead worker's tasks again. That would pay again for calls that had returned, and would do
    # so outside the run's limits. So a second run only reports the loss, and the caller asks for the rest.
    scheduler = get_client()
    if scheduler.get_metadata([key], default=False):
        for job in batch:
            publish(JobResult(job.number, error=WorkerLostError("A worker died while it was making a call.")))
        return
    scheduler.set_metadata([key], True)

    async def run(job: Job) -> None:
        try:
            outcome = JobResult(job.number, await job.function(*job.args))
        except CalibrantError as error:
            outcome = JobResult(job.number, error=error)
        publish(outcome)

    async def run_all() -> None:
        await asyncio.gather(*map(run, batch))

    wait_for(run_all())
