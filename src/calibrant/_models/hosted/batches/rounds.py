"""Filling the cache in rounds: see what is missing, send it, wait, collect, and look again."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

from calibrant._answer import warn
from calibrant._commands import option
from calibrant._models.hosted.batches.jobs import Jobs
from calibrant._models.hosted.batches.model import BatchedModel, Orders, Request
from calibrant._models.hosted.batches.pending import Job, Pending, named, open_pending

FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 1.0, 60.0
# A call is held at the most that it could cost, which is many times what it does. So ever smaller rounds
# would fit in what is left, and each may take a day. One with less than this share of the calls is not made.
_LEAST_SHARE = 0.01


class _Round:
    """What one pass over the items found to be missing."""

    def __init__(self, pending: Pending, dollars: float) -> None:
        self._pending, self._dollars = pending, dollars
        self.earlier = {job.name: job for job in pending.jobs()}  # perhaps sent by another command
        self.awaited: set[str] = set()
        self.drafted = self.unpaid = 0
        self.most_cost = 0.0  # of all the calls, paid for or not

    def is_out(self, jobs: Jobs, key: str) -> bool:
        name = self._pending.job_with(key)
        if name in self.earlier and name not in self.awaited:
            self.awaited.add(name)
            jobs.out[name] = self.earlier[name]
        return name is not None

    def add(self, jobs: Jobs, request: Request) -> None:
        self.most_cost += request.call.most_cost
        if request.call.most_cost > self._dollars:
            self.unpaid += 1
        elif jobs.add(request, self._pending):
            self._dollars -= request.call.most_cost
            self.drafted += 1


class Rounds:
    """The models are those of one run, and `path` is that of the pending jobs."""

    def __init__(self, models: Sequence[BatchedModel], path: Path) -> None:
        self._models, self._path, self._budget = models, path, models[0].services.budget
        self._jobs = [Jobs(model, path) for model in models]
        self._first = True

    async def run(self, look: Callable[[], Awaitable[None]], progress: Callable[[int, int], None]) -> None:
        """`look` asks the models for all that is still needed."""
        try:
            while await self._send(look):
                await self._wait(progress)
                for jobs in self._jobs:
                    await jobs.end_round()
                self._first = False
        except asyncio.CancelledError:
            message = "Any job that was sent goes on. The same command collects it, and sends nothing twice."
            warn("batch_left_running", message)
            raise
        for model in self._models:
            model.orders = None

    async def _send(self, look: Callable[[], Awaitable[None]]) -> bool:
        """False where nothing more can be had."""
        async with open_pending(self._path) as pending:
            pending.forget_unsent()
            most = math.inf if self._budget.dollars is None else self._budget.dollars
            found = _Round(pending, most - sum(model.spent for model in self._models))
            for jobs in self._jobs:
                jobs.begin_round()
                jobs.model.orders = Orders(partial(found.is_out, jobs), partial(found.add, jobs))
            try:
                await look()
                return await self._submit(found, pending)
            finally:
                for jobs in self._jobs:
                    jobs.close_drafts()

    async def _submit(self, found: _Round, pending: Pending) -> bool:
        if self._first:
            _review([job for name, job in found.earlier.items() if name not in found.awaited], pending)
        worth_sending = found.drafted and (self._first or found.drafted >= _LEAST_SHARE * found.unpaid)
        if not found.awaited and not worth_sending:
            if found.unpaid:
                self._budget.turn_away()
            return False
        for jobs in self._jobs:
            await jobs.confirm_earlier(pending)
        if found.awaited and self._budget.dollars is not None:
            return True  # what the jobs that are out will cost is known only once they are back
        if found.unpaid and self._first:
            warn(
                "batch_in_parts",
                f"If every reply reached its limit, the calls could cost ${found.most_cost:,.2f}. That is "
                f"over {option('max_cost')}, so they go a part at a time, and each part may take 24 hours.",
            )
        for jobs in self._jobs:
            await jobs.submit(pending)
        return True

    async def _wait(self, progress: Callable[[int, int], None]) -> None:
        total = sum(job.calls for jobs in self._jobs for job in jobs.out.values())
        pause = 0.0
        while any(jobs.out for jobs in self._jobs):
            await asyncio.sleep(pause)
            progress(total - sum([await jobs.poll() for jobs in self._jobs]), total)
            pause = min(_LONGEST_POLL_SECONDS, pause * 1.5 or FIRST_POLL_SECONDS)


def _review(others: list[Job], pending: Pending) -> None:
    """Jobs that hold none of this run's calls are left for the command that sent them."""
    if running := [job for job in others if job.may_be_running]:
        warn(
            "batch_not_needed",
            f"This run needs nothing from {named(running)}, which another command sent. "
            "A job is billed unless you cancel it at the provider.",
        )
    for job in others:
        if job.long_gone:
            pending.forget(job)
