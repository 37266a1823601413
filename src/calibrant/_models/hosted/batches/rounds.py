"""Filling the cache in rounds: see what is missing, send it, wait, collect, and look again."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from calibrant._answer import warn
from calibrant._commands import option
from calibrant._errors import CalibrantError, counted
from calibrant._models.hosted.batches import jobs
from calibrant._models.hosted.batches.api import ENDED, ApiError
from calibrant._models.hosted.batches.jobs import GO_ON
from calibrant._models.hosted.batches.model import BatchedModel
from calibrant._models.hosted.batches.pending import DAY, Call, Job, Pending, named, open_pending

FIRST_PAUSE, _LONGEST_POLL, _LONGEST_PAUSE = 1.0, 60.0, 600.0
_MOST_SETBACKS = 4  # rounds in a row in which no job could be started
_MOST_WITH_A_FULL_QUEUE = 15  # about an hour
_MOST_FAILED_POLLS = 60  # in a row, which is about an hour
_MOST_JOBS = 100  # at once: Azure keeps 500 files, and a job has three
# A call is held at the most that it could cost, which is many times what it does. So ever smaller rounds
# would fit in what is left, and each may take a day. One with less than this share of the calls is not made.
_LEAST_SHARE = 0.01


class Round(ExitStack):
    """The jobs that one pass over the items calls for. Leaving it closes their files."""

    def __init__(self, pending: Pending, folder: Path, dollars: float, most_bytes: float) -> None:
        super().__init__()
        self.pending, self._folder, self._dollars, self._most_bytes = pending, folder, dollars, most_bytes
        self.others = {job.name: job for job in pending.jobs()}  # they hold none of this run's calls
        self.out: list[tuple[BatchedModel, Job]] = []  # those to wait for
        self.drafts: dict[BatchedModel, list[tuple[Job, IO[bytes]]]] = {}  # a file may name only one model
        self.size = self.drafted = self.unpaid = 0
        self.most_cost = 0.0  # of all the calls, paid for or not
        self.queue_full: str | None = None  # the provider's words
        self.setback: ApiError | None = None
        self.ran = False

    def is_out(self, model: BatchedModel, key: str) -> bool:
        """Whether a job has this call. If it was sent earlier, perhaps by another command, it is awaited."""
        name = self.pending.job_with(key)
        if name in self.others:
            self.out.append((model, self.others.pop(name)))
        return name is not None

    def add(self, model: BatchedModel, call: Call, line: bytes) -> None:
        """Put a call in a job's file, unless it must wait for a later round."""
        self.most_cost += call.most_cost
        if call.most_cost > self._dollars:
            self.unpaid += 1
            return
        if self.size and self.size + len(line) > self._most_bytes:
            return
        drafts = self.drafts.setdefault(model, [])
        if not drafts or not model.api.takes(drafts[-1][0].calls + 1, drafts[-1][1].tell() + len(line), call):
            if len(drafts) == _MOST_JOBS:
                return
            # Beside the cache, since the usual folder for temporary files may be in memory.
            drafts.append((Job(), self.enter_context(TemporaryFile(dir=self._folder))))  # noqa: SIM115
        job, file = drafts[-1]
        self.size += file.write(line)
        job.calls += 1
        self.pending.add(job, call)
        self._dollars -= call.most_cost
        self.drafted += 1

    async def confirm_earlier(self) -> None:
        """Of the jobs that an earlier command noted, keep those that the provider has."""
        for model, job in list(self.out):
            try:
                if not job.batch_id and not await jobs.confirm(model.api, job, self.pending):
                    self.out.remove((model, job))
            except ApiError as error:
                unknown = f"Nothing is sent again until it is known whether {named([job])} was started."
                raise CalibrantError(f"{error} {unknown} {GO_ON}") from None
        if self.out:
            warn("batch_awaited", f"Waiting for {named([job for _, job in self.out])}, sent earlier.")

    async def submit(self, model: BatchedModel) -> None:
        """After a failure the model's other drafts wait for the next round."""
        try:
            for job, file in self.drafts[model]:
                await jobs.start(model.api, job, file, self.pending)
                self.out.append((model, job))
                sent = f"Sent {counted(job.calls, 'call')} to {model.name} in {named([job])}."
                warn("batch_sent", f"{sent} It may take 24 hours.", model.name)
        except ApiError as error:
            if error.queue_full:
                self.queue_full = error.fault.message
            elif error.passing:
                self.setback = error
            else:
                raise


class Rounds:
    """The models are those of one run, and `path` is that of the pending jobs."""

    def __init__(self, models: Sequence[BatchedModel], path: Path) -> None:
        self._models, self._path, self._budget = models, path, models[0].services.budget
        self._most_bytes = math.inf  # an account's limit is learnt only by passing it, which is free
        self._setbacks = 0
        self._failed_polls: dict[str, int] = {}  # in a row, by the job's name

    async def run(self, look: Callable[[], Awaitable[None]], progress: Callable[[int, int], None]) -> None:
        """`look` asks the models for all that is still needed."""
        try:
            round = await self._send(look, is_first=True)
            while round:
                await self._wait(round, progress)
                await self._learn_from(round)
                round = await self._send(look, is_first=False)
        except asyncio.CancelledError:
            message = "Any job that was sent goes on. The same command collects it, and sends nothing twice."
            warn("batch_left_running", message)
            raise
        for model in self._models:
            model.orders = None

    async def _send(self, look: Callable[[], Awaitable[None]], *, is_first: bool) -> Round | None:
        """None where nothing more can be had."""
        async with open_pending(self._path) as pending:
            pending.forget_unsent()
            dollars = self._budget.left - sum(model.spent for model in self._models)
            with Round(pending, self._path.parent, dollars, self._most_bytes) as round:
                for model in self._models:
                    model.orders = round
                await look()
                if is_first:
                    _review(round)
                worth_sending = round.drafted and (is_first or round.drafted >= _LEAST_SHARE * round.unpaid)
                if not round.out and not worth_sending:
                    if round.unpaid:
                        self._budget.turn_away()
                    return None
                # What the jobs that are out will cost is known only once they are back.
                must_wait = bool(round.out) and self._budget.dollars is not None
                await round.confirm_earlier()
                for model in () if must_wait else round.drafts:
                    await round.submit(model)
        return round

    async def _wait(self, round: Round, progress: Callable[[int, int], None]) -> None:
        total = sum(job.calls for _, job in round.out)
        pause = 0.0
        while round.out:
            await asyncio.sleep(pause)
            pause = min(_LONGEST_POLL, pause * 1.5 or FIRST_PAUSE)
            progress(total - sum([await self._poll(round, *out) for out in list(round.out)]), total)

    async def _poll(self, round: Round, model: BatchedModel, job: Job) -> int:
        """Collect a job if it has ended. Gives the number of its calls that are still to be answered."""
        failures = self._failed_polls.pop(job.name, 0)
        try:
            batch = await model.api.status(job)
            if batch.status not in ENDED:
                counts = batch.request_counts
                return job.calls - ((counts.completed or 0) + (counts.failed or 0) if counts else 0)
            async with open_pending(self._path) as pending:
                if job.name in {other.name for other in pending.jobs()}:  # or another command collected it
                    queue_full = await jobs.collect(model, job, batch, pending)
                    round.queue_full = round.queue_full or queue_full
                    round.ran = round.ran or not queue_full
        except ApiError as error:
            self._failed_polls[job.name] = failures = failures + 1
            if error.status == 404:
                raise CalibrantError(
                    f"{error} Use a key of the project that sent it. If the job is gone, delete "
                    f"{self._path}, and every call that is out will be sent again."
                ) from None
            if not error.passing or failures >= _MOST_FAILED_POLLS:
                raise CalibrantError(f"{error} The job is kept. {GO_ON}") from None
            if failures == 3:
                warn("batch_poll_failed", f"{error} Still trying.")
            return job.calls
        round.out.remove((model, job))
        return 0

    async def _learn_from(self, round: Round) -> None:
        """Raises where going on is useless."""
        for model in self._models:
            model.learn()
        if round.queue_full:
            warn("batch_queue_full", "The account's batch queue is full, so smaller jobs go in turn.")
            self._most_bytes = round.size / 2 or self._most_bytes
        else:
            self._most_bytes *= 1.5
        if round.ran or not (round.queue_full or round.setback):
            self._setbacks = 0
            return
        self._setbacks += 1
        if round.setback and self._setbacks >= _MOST_SETBACKS:
            raise CalibrantError(f"{round.setback} {GO_ON}")
        if self._setbacks >= _MOST_WITH_A_FULL_QUEUE:
            raise CalibrantError(f"The account's batch queue stays full: {round.queue_full}. {GO_ON}")
        asked = (round.setback and round.setback.fault.retry_after) or 0
        await asyncio.sleep(min(_LONGEST_PAUSE, max(asked, FIRST_PAUSE * 2 ** (self._setbacks - 1))))


def _review(round: Round) -> None:
    """Say what the first round has found. Jobs that it does not need are left for their own command."""
    if round.unpaid and round.drafted:
        warn(
            "batch_in_parts",
            f"If every reply reached its limit, the calls could cost ${round.most_cost:,.2f}. That is "
            f"over {option('max_cost')}, so they go a part at a time, and each part may take 24 hours.",
        )
    if running := [job for job in round.others.values() if job.age < DAY]:
        warn(
            "batch_not_needed",
            f"This run needs nothing from {named(running)}, which another command sent. "
            "A job is billed unless you cancel it at the provider.",
        )
    for job in round.others.values():
        if job.long_gone:
            round.pending.forget(job)
