"""Filling the cache in rounds: see what is missing, send it, wait, collect, and look again."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from calibrant._answer import warn
from calibrant._commands import option
from calibrant._errors import CalibrantError
from calibrant._models.hosted.batches.api import ApiError
from calibrant._models.hosted.batches.jobs import Drafts, Jobs, Progress, wait_for_jobs
from calibrant._models.hosted.batches.model import BatchedModel, Orders, Request
from calibrant._models.hosted.batches.pending import Job, Pending, named, open_pending

# A call is held at the most that it could cost, which is many times what it does. So ever smaller rounds
# would fit in what is left, and each may take a day. One with less than this share of the calls is not made.
_LEAST_SHARE = 0.01


class Round:
    """What one pass over the items found to be missing."""

    def __init__(self, pending: Pending, dollars: float) -> None:
        self._pending, self._dollars = pending, dollars
        self._out = {job.name: job for job in pending.jobs()}
        self.drafts: dict[Jobs, Drafts] = {}
        self.awaited: dict[str, tuple[Jobs, Job]] = {}  # sent earlier, perhaps by another command
        self.drafted = self.unpaid = 0
        self.most_cost = 0.0  # of all the calls, paid for or not

    def is_out(self, jobs: Jobs, key: str) -> bool:
        name = self._pending.job_with(key)
        if name in self._out:
            self.awaited.setdefault(name, (jobs, self._out[name]))
        return name is not None

    def add(self, jobs: Jobs, request: Request) -> None:
        self.most_cost += request.call.most_cost
        if request.call.most_cost > self._dollars:
            self.unpaid += 1
        elif self.drafts[jobs].add(request):
            self._dollars -= request.call.most_cost
            self.drafted += 1

    def others(self) -> list[Job]:
        return [job for job in self._out.values() if job.name not in self.awaited]


class Rounds:
    """The models are those of one run, and `path` is that of the pending jobs."""

    def __init__(self, models: Sequence[BatchedModel], path: Path, *old: Any) -> None:
        path = old[0] if old else path  # BRIDGE
        self._models, self._path, self._budget = models, path, models[0].services.budget
        self._jobs = [Jobs(model) for model in models]
        self._first = True
        self._unpaid = 0

    async def run(self, look: Callable[[], Awaitable[None]], progress: Progress) -> None:
        """`look` asks the models for all that is still needed."""
        try:
            while (out := await self._send(look)) is not None:
                await wait_for_jobs(out, self._path, progress)
                for jobs in self._jobs:
                    await jobs.end_round()
                self._first = False
        except asyncio.CancelledError:
            message = "Any job that was sent goes on. The same command collects it, and sends nothing twice."
            warn("batch_left_running", message)
            raise
        if self._unpaid:
            self._budget.turn_away()
        for model in self._models:
            model.orders = None

    async def _send(self, look: Callable[[], Awaitable[None]]) -> list[tuple[Jobs, Job]] | None:
        """The jobs to wait for, or None where nothing more can be had."""
        async with open_pending(self._path) as pending:
            with ExitStack() as stack:
                found = self._new_round(pending, stack)
                await look()
                self._unpaid = found.unpaid
                if self._first:
                    _review(found.others(), pending)
                if not found.awaited and not self._worth_sending(found):
                    return None
                out = await self._confirmed(found, pending)
                # What the jobs that are out will cost is known only once they are back.
                if self._budget.dollars is None or not found.awaited:
                    out += await self._submit(found, pending)
                return out

    def _new_round(self, pending: Pending, stack: ExitStack) -> Round:
        pending.forget_unsent()
        dollars = math.inf
        if self._budget.dollars is not None:
            dollars = self._budget.dollars - sum(model.spent for model in self._models)
        found = Round(pending, dollars)
        for jobs in self._jobs:
            drafts = Drafts(jobs.model.provider, jobs.queue.tokens, pending, self._path.parent)
            found.drafts[jobs] = stack.enter_context(closing(drafts))
            jobs.model.orders = Orders(partial(found.is_out, jobs), partial(found.add, jobs))
        return found

    def _worth_sending(self, found: Round) -> bool:
        if not found.drafted:
            return False
        return self._first or found.drafted >= _LEAST_SHARE * found.unpaid

    async def _confirmed(self, found: Round, pending: Pending) -> list[tuple[Jobs, Job]]:
        out = []
        for jobs, job in found.awaited.values():
            try:
                if job.batch_id or await jobs.confirm(job, pending):
                    out.append((jobs, job))
            except ApiError as error:
                raise CalibrantError(
                    f"{error} Nothing is sent again until it is known whether {named([job])} was started. "
                    "Run the same command to go on."
                ) from None
        if out:
            warn("batch_awaited", f"Waiting for {named([job for _, job in out])}, sent earlier.")
        return out

    async def _submit(self, found: Round, pending: Pending) -> list[tuple[Jobs, Job]]:
        if found.unpaid and self._first:
            warn(
                "batch_in_parts",
                f"If every reply reached its limit, the calls could cost ${found.most_cost:,.2f}. That is "
                f"over {option('max_cost')}, so they go a part at a time, and each part may take 24 hours.",
            )
        out = []
        for jobs, drafts in found.drafts.items():
            for job in await jobs.submit(drafts, pending):
                out.append((jobs, job))
        return out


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
