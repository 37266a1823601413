"""Filling the cache in rounds: see what is missing, send it, wait, collect, and look again."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from calibrant._answer import warn
from calibrant._commands import option
from calibrant._models.hosted.batches.jobs import Jobs, Round
from calibrant._models.hosted.batches.model import BatchedModel
from calibrant._models.hosted.batches.pending import Job, Pending, named, open_pending

FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 1.0, 60.0
# A call is held at the most that it could cost, which is many times what it does. So ever smaller rounds
# would fit in what is left, and each may take a day. One with less than this share of the calls is not made.
_LEAST_SHARE = 0.01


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
            left = most - sum(model.spent for model in self._models)
            round = Round(pending, left, {job.name: job for job in pending.jobs()})
            for jobs in self._jobs:
                jobs.begin_round(round)
            try:
                await look()
                return await self._submit(round)
            finally:
                for jobs in self._jobs:
                    jobs.close_drafts()

    async def _submit(self, round: Round) -> bool:
        pending, awaited = round.pending, any(jobs.out for jobs in self._jobs)
        if self._first:
            _review(list(round.other_jobs.values()), pending)
        worth_sending = round.drafted and (self._first or round.drafted >= _LEAST_SHARE * round.unpaid)
        if not awaited and not worth_sending:
            if round.unpaid:
                self._budget.turn_away()
            return False
        for jobs in self._jobs:
            await jobs.confirm_earlier(pending)
        if awaited and self._budget.dollars is not None:
            return True  # what the jobs that are out will cost is known only once they are back
        if round.unpaid and self._first:
            warn(
                "batch_in_parts",
                f"If every reply reached its limit, the calls could cost ${round.most_cost:,.2f}. That is "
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
