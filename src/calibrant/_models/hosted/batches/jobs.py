"""One model's jobs: files that fit the provider's limits, their upload, and the wait for their replies."""

import asyncio
import math
import re
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from calibrant._answer import warn
from calibrant._errors import CalibrantError, counted
from calibrant._models.hosted.batches.api import (
    ApiError,
    BatchApi,
    Provider,
    Status,
    fault_of,
    outcome_of,
    parsed,
)
from calibrant._models.hosted.batches.model import MOST_TRIES, BatchedModel, Request
from calibrant._models.hosted.batches.pending import Call, Job, Pending, named, open_pending
from calibrant._models.hosted.faults import Fault
from calibrant._models.hosted.secrets import redact

# How long a create whose answer was lost is given to show in the provider's list.
SETTLE_SECONDS = 60.0
FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 600.0
_MOST_SETBACKS = 4  # rounds in a row in which no job could be started
_MOST_WITH_A_FULL_QUEUE = 15  # about an hour
_QUEUE_FULL = "token_limit_exceeded"
_GO_ON = "Run the same command to go on."

_BYTES_A_TOKEN = 4
_MOST_JOBS = 100  # at once: Azure keeps 500 files, and a job has three
# As OpenAI and Azure word it: "Limit: 2,000,000 enqueued tokens", "the configured limit of 30K".
_STATED_LIMIT = re.compile(r"limit(?::| of) (\d[\d,]*(?:\.\d+)?) ?([KMB]\b)?", re.IGNORECASE)
_UNITS = {"": 1, "K": 1e3, "M": 1e6, "B": 1e9}
_MARGIN = 0.8  # since our count of tokens is rough

FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 1.0, 60.0
_MOST_FAILED_POLLS = 60  # in a row, which is about an hour
_POLLS_BEFORE_A_WARNING = 3

Progress = Callable[[int, int], None]


class QueueLimit:
    """How many input tokens a round sends. An account's limit is learnt only by passing it, which is free."""

    def __init__(self) -> None:
        self.tokens = self._most = math.inf

    def passed(self, tried: float, message: str) -> None:
        if stated := _STATED_LIMIT.search(message):
            self._most = _MARGIN * float(stated[1].replace(",", "")) * _UNITS[(stated[2] or "").upper()]
        if tried > self._most:
            self.tokens = self._most
        else:  # other jobs are in the queue, or our count is low
            self.tokens = tried / 2

    def kept(self) -> None:
        self.tokens = min(self._most, self.tokens * 2)


@dataclass
class Draft:
    file: IO[bytes]
    job: Job = field(default_factory=Job.new)
    size: int = 0
    reply_bytes: int = 0


class Drafts:
    """One model's, since a file may name only one."""

    def __init__(self, provider: Provider, most_tokens: float, pending: Pending, folder: Path) -> None:
        self._provider, self._most_tokens = provider, most_tokens
        self._pending, self._folder = pending, folder
        self.files: list[Draft] = []
        self.tokens = 0.0

    def add(self, request: Request) -> bool:
        """False where it must wait for a later round."""
        tokens = len(request.line) / _BYTES_A_TOKEN
        if self.files and self.tokens + tokens > self._most_tokens:
            return False
        if not self.files or not self._fits(self.files[-1], request):
            if len(self.files) == _MOST_JOBS:
                return False
            # Beside the cache, since the usual folder for temporary files may be in memory.
            self.files.append(Draft(TemporaryFile(dir=self._folder)))  # noqa: SIM115
        draft = self.files[-1]
        draft.file.write(request.line)
        draft.size += len(request.line)
        draft.reply_bytes += request.reply_bytes
        draft.job.calls += 1
        self._pending.add(draft.job, request.call)
        self.tokens += tokens
        return True

    def close(self) -> None:
        for draft in self.files:
            draft.file.close()

    def _fits(self, draft: Draft, request: Request) -> bool:
        provider = self._provider
        return (
            draft.job.calls < provider.most_lines
            and draft.size + len(request.line) <= provider.most_bytes
            and draft.reply_bytes + request.reply_bytes <= provider.most_output_bytes
        )


class Jobs:
    def __init__(self, model: BatchedModel) -> None:
        self.model, self.queue = model, QueueLimit()
        self._api = BatchApi(model.provider, model.connection)
        self._setbacks = 0
        # Of this round:
        self._tokens = 0.0
        self._ran = False
        self._queue_full: str | None = None
        self._setback: ApiError | None = None
        self._stop: str | None = None  # why no further job is to be sent

    async def submit(self, drafts: Drafts, pending: Pending) -> list[Job]:
        """The jobs that were started. After a failure the other drafts wait for the next round."""
        self._tokens = drafts.tokens
        started = []
        try:
            for draft in drafts.files:
                await self._start(draft, pending)
                started.append(draft.job)
        except ApiError as error:
            if error.code == _QUEUE_FULL:
                self._queue_full = error.fault.message
            elif error.passing:
                self._setback = error
            else:
                raise
        if started:
            calls = counted(sum(job.calls for job in started), "call")
            name = self.model.connection.model
            warn("batch_sent", f"Sent {calls} to {name} in {named(started)}. It may take 24 hours.", name)
        return started

    async def _start(self, draft: Draft, pending: Pending) -> None:
        job = draft.job
        draft.file.seek(0)
        job.file_id = await self._api.upload(job.name, draft.file)
        job.at = time.time()
        pending.save(job)
        try:
            job.batch_id = await self._api.create(job.name, job.file_id)
        except ApiError as error:
            if error.refused:
                pending.forget(job)
                await self._tidy(job.file_id)
                raise
            if not await self.confirm(job, pending):
                raise
        pending.save(job)

    async def confirm(self, job: Job, pending: Pending) -> bool:
        """Whether the provider made a job whose create went unanswered. If not, it is forgotten."""
        found = await self._api.find(job.name, job.file_id)
        left = SETTLE_SECONDS - job.age
        if found is None and left > 0:
            message = "A batch job may have been started. Waiting up to a minute to see whether it was."
            warn("batch_unconfirmed", message)
            await asyncio.sleep(left)
            found = await self._api.find(job.name, job.file_id)
        if found is None:
            # Without its file, a create that is still on its way can come to nothing.
            await self._api.delete(job.file_id)
            found = await self._api.find(job.name, job.file_id)
        if found is None:
            pending.forget(job)
            return False
        job.batch_id = found.batch_id
        pending.save(job)
        return True

    async def status(self, job: Job) -> Status:
        assert job.batch_id is not None
        return await self._api.status(job.name, job.file_id, job.batch_id)

    async def collect(self, job: Job, status: Status, pending: Pending) -> None:
        """Put an ended job's replies in the cache, and forget it. If cut short, it can be done again."""
        if job.name not in {other.name for other in pending.jobs()}:  # another command has
            return
        files = [file_id for file_id in (status.output_file, status.error_file) if file_id]
        for file_id in files:
            await self._read(job, file_id, pending)
        unanswered = self._close(job, status, pending)
        pending.forget(job)
        await self._tidy(job.file_id)
        if not unanswered:  # otherwise they may show what went wrong
            for file_id in files:
                await self._tidy(file_id)

    async def _read(self, job: Job, file_id: str, pending: Pending) -> None:
        try:
            async with aclosing(self._api.lines(file_id)) as lines:
                async for line in lines:
                    await self._take(job, line, pending)
                    await asyncio.sleep(0)  # an opening for Ctrl-C
        except ApiError as error:
            if error.status != 404:
                raise
            warn("batch_file_gone", f"The provider no longer has the file {file_id} of {named([job])}.")

    async def _take(self, job: Job, line: bytes, pending: Pending) -> None:
        answer = parsed(line)
        call = answer and pending.call(job, answer["custom_id"])
        if not answer or not call or self._has_outcome(job, call):
            return
        outcome = outcome_of(answer, call.sent)
        if isinstance(outcome, Fault):
            self.model.failed(job, call, outcome)
        else:
            await self.model.received(job, call, outcome)

    def _has_outcome(self, job: Job, call: Call) -> bool:
        outcome = self.model.outcomes.get(call.keys[0])
        return outcome is not None and outcome.job == job.name

    def _close(self, job: Job, status: Status, pending: Pending) -> int:
        """Give a fault to each call that had no line. The count is of those without a reply."""
        for code, message in status.errors:
            if code == _QUEUE_FULL:
                self._queue_full = redact(message or code, {}).rstrip(". ")
                return job.calls
        self._ran = True
        unanswered = passing = 0
        for call in pending.calls(job):
            if not self._has_outcome(job, call):
                self.model.failed(job, call, self._fault_of_job(job, status, call))
            outcome = self.model.outcomes.get(call.keys[0])
            if outcome and outcome.fault:
                unanswered += 1
                passing += outcome.may_pass
        if passing and status.state == "cancelled":
            # Somebody wanted the spending to end.
            self._stop = (
                f"Somebody cancelled {named([job])}, with {passing:,} of its {counted(job.calls, 'call')} "
                "unanswered. Any replies are in the cache. Run the same command to send the rest."
            )
        elif passing:
            warn(
                "batch_calls_unanswered",
                f"{counted(passing, 'call')} of {job.calls:,} had no reply in {named([job])} "
                f"({status.state}). A call is sent up to {MOST_TRIES} times.",
            )
        return unanswered

    def _fault_of_job(self, job: Job, status: Status, call: Call) -> Fault:
        if status.state != "failed" or not status.errors:
            return Fault("transient", f"its batch job ended as {status.state}, without a line for it")
        code, message = status.errors[0]
        http_status = 500 if code in ("server_error", "internal_error") else 400
        fault = fault_of({"message": message, "code": code}, http_status, call.sent)
        if fault.kind not in ("refusal", "transient"):
            self._stop = (
                f"The judge {self.model.connection.model} turned down {named([job])}: {fault.message}."
            )
        return fault

    async def end_round(self) -> None:
        """Act on what the round has shown. Raises where going on is useless."""
        name = self.model.connection.model
        ran, queue_full, setback = self._ran, self._queue_full, self._setback
        self._ran, self._queue_full, self._setback = False, None, None
        if self._stop:
            raise CalibrantError(self._stop)
        self.model.learn()
        if queue_full is None:
            self.queue.kept()
        else:
            message = f"The batch queue of {name} is full, so the calls go in smaller jobs, in turn."
            warn("batch_queue_full", message, name)
            if self._tokens:  # a job from an earlier command has no count
                self.queue.passed(self._tokens, queue_full)
        if ran or (queue_full is None and setback is None):
            self._setbacks = 0
            return
        self._setbacks += 1
        if setback and self._setbacks >= _MOST_SETBACKS:
            raise CalibrantError(f"{setback} {_GO_ON}")
        if self._setbacks >= _MOST_WITH_A_FULL_QUEUE:
            raise CalibrantError(f"The batch queue of {name} stays full: {queue_full}. {_GO_ON}")
        asked = (setback and setback.fault.retry_after) or 0
        await asyncio.sleep(min(_LONGEST_PAUSE, max(asked, FIRST_PAUSE * 2 ** (self._setbacks - 1))))

    async def _tidy(self, file_id: str) -> None:
        """The files hold the items' text, and Azure limits their number. One that stays stops nothing."""
        with suppress(ApiError):
            await self._api.delete(file_id)


async def wait_for_jobs(out: Sequence[tuple[Jobs, Job]], path: Path, progress: Progress) -> None:
    """`path` is that of the pending jobs."""
    watches = [_Watch(jobs, job, path) for jobs, job in out]
    total = sum(job.calls for _, job in out)
    pause = FIRST_POLL_SECONDS
    while watches:
        for watch in watches:
            if not watch.collected:
                await watch.poll()
        progress(sum(watch.done for watch in watches), total)
        if all(watch.collected for watch in watches):
            return
        await asyncio.sleep(pause)
        pause = min(_LONGEST_POLL_SECONDS, pause * 1.5)


class _Watch:
    def __init__(self, jobs: Jobs, job: Job, path: Path) -> None:
        self._jobs, self._job, self._path = jobs, job, path
        self._failures = 0
        self.done = 0
        self.collected = False

    async def poll(self) -> None:
        try:
            await self._follow(await self._jobs.status(self._job))
        except ApiError as error:
            if error.status == 404:
                raise CalibrantError(
                    f"{error} Use a key of the project that sent it. If the job is gone, delete "
                    f"{self._path}, and every call that is out will be sent again."
                ) from None
            self._failed(str(error), passing=error.passing)

    async def _follow(self, status: Status) -> None:
        self.done = status.answered + status.failed
        if status.ended and status.answered and not status.output_file:
            # Its replies are paid for, and must not be taken for missing.
            self._failed(f"The provider names no output file for {named([self._job])}.", passing=True)
            return
        if status.ended:
            async with open_pending(self._path) as pending:
                await self._jobs.collect(self._job, status, pending)
            self.done, self.collected = self._job.calls, True
        self._failures = 0

    def _failed(self, why: str, *, passing: bool) -> None:
        self._failures += 1
        if not passing or self._failures >= _MOST_FAILED_POLLS:
            raise CalibrantError(f"{why} The job is kept: run the same command to go on.") from None
        if self._failures == _POLLS_BEFORE_A_WARNING:
            warn("batch_poll_failed", f"{why} Still trying.")
