"""One model's jobs: files that fit the provider's limits, their upload, and the wait for their replies."""

import asyncio
import math
import re
import time
from collections import Counter
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from calibrant._answer import warn
from calibrant._errors import CalibrantError, counted
from calibrant._models.hosted.batches.api import ApiError, BatchApi, Status, fault_of, outcome_of, parsed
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

_MOST_FAILED_POLLS = 60  # in a row, which is about an hour
_POLLS_BEFORE_A_WARNING = 3


@dataclass
class _Draft:
    """A job's file, before it is sent."""

    file: IO[bytes]
    job: Job = field(default_factory=Job.new)
    reply_bytes: int = 0


class Jobs:
    """One model's, since a file may name only one. `path` is that of the pending jobs."""

    def __init__(self, model: BatchedModel, path: Path) -> None:
        self.model, self._path = model, path
        self._api = BatchApi(model.provider, model.connection)
        self._setbacks = 0
        # How many input tokens a round sends. An account's limit is learnt only by passing it, which is free.
        self._round_tokens = self._stated_tokens = math.inf
        self._stop: str | None = None  # why no further job is to be sent
        self.begin_round()

    def begin_round(self) -> None:
        self.out: dict[str, Job] = {}  # by name, those that this run waits for
        self.drafts: list[_Draft] = []
        self._tokens = 0.0
        self._ran = False
        self._queue_full: str | None = None
        self._setback: ApiError | None = None
        self._failed_polls = Counter[str]()

    def add(self, request: Request, pending: Pending) -> bool:
        """False where it must wait for a later round."""
        tokens = len(request.line) / _BYTES_A_TOKEN
        if self.drafts and self._tokens + tokens > self._round_tokens:
            return False
        if not self.drafts or not self._fits(self.drafts[-1], request):
            if len(self.drafts) == _MOST_JOBS:
                return False
            # Beside the cache, since the usual folder for temporary files may be in memory.
            self.drafts.append(_Draft(TemporaryFile(dir=self._path.parent)))  # noqa: SIM115
        draft = self.drafts[-1]
        draft.file.write(request.line)
        draft.reply_bytes += request.reply_bytes
        draft.job.calls += 1
        pending.add(draft.job, request.call)
        self._tokens += tokens
        return True

    def _fits(self, draft: _Draft, request: Request) -> bool:
        provider = self.model.provider
        return (
            draft.job.calls < provider.most_lines
            and draft.file.tell() + len(request.line) <= provider.most_bytes
            and draft.reply_bytes + request.reply_bytes <= provider.most_output_bytes
        )

    def close_drafts(self) -> None:
        for draft in self.drafts:
            draft.file.close()

    async def submit(self, pending: Pending) -> None:
        """After a failure the other drafts wait for the next round."""
        started = []
        try:
            for draft in self.drafts:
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
        self.out |= {job.name: job for job in started}

    async def _start(self, draft: _Draft, pending: Pending) -> None:
        job = draft.job
        draft.file.seek(0)
        job.file_id = await self._api.upload(job.name, draft.file)
        job.at = time.time()
        pending.save(job)
        try:
            job.batch_id = await self._api.create(job)
        except ApiError as error:
            if error.refused:
                pending.forget(job)
                await self._tidy(job.file_id)
                raise
            if not await self._confirm(job, pending):
                raise
        pending.save(job)

    async def confirm_earlier(self, pending: Pending) -> None:
        """Of the jobs that an earlier command noted, keep those that the provider has."""
        for job in list(self.out.values()):
            try:
                if not job.batch_id and not await self._confirm(job, pending):
                    del self.out[job.name]
            except ApiError as error:
                raise CalibrantError(
                    f"{error} Nothing is sent again until it is known whether {named([job])} was started. "
                    f"{_GO_ON}"
                ) from None
        if self.out:
            warn("batch_awaited", f"Waiting for {named(list(self.out.values()))}, sent earlier.")

    async def _confirm(self, job: Job, pending: Pending) -> bool:
        """Whether the provider made a job whose create went unanswered. If not, it is forgotten."""
        found = await self._api.find(job)
        left = SETTLE_SECONDS - job.age
        if found is None and left > 0:
            message = "A batch job may have been started. Waiting up to a minute to see whether it was."
            warn("batch_unconfirmed", message)
            await asyncio.sleep(left)
            found = await self._api.find(job)
        if found is None:
            # Without its file, a create that is still on its way can come to nothing.
            await self._api.delete(job.file_id)
            found = await self._api.find(job)
        if found is None:
            pending.forget(job)
            return False
        job.batch_id = found.batch_id
        pending.save(job)
        return True

    async def poll(self) -> int:
        """Collect the jobs that have ended. Gives the number of calls that are still to be answered."""
        left = 0
        for job in list(self.out.values()):
            try:
                left += await self._poll(job)
            except ApiError as error:
                if error.status == 404:
                    raise CalibrantError(
                        f"{error} Use a key of the project that sent it. If the job is gone, delete "
                        f"{self._path}, and every call that is out will be sent again."
                    ) from None
                self._poll_failed(job, str(error), passing=error.passing)
                left += job.calls
        return left

    async def _poll(self, job: Job) -> int:
        status = await self._api.status(job)
        if status.ended and status.answered and not status.output_file:
            # Its replies are paid for, and must not be taken for missing.
            self._poll_failed(job, f"The provider names no output file for {named([job])}.", passing=True)
            return 0
        if status.ended:
            async with open_pending(self._path) as pending:
                await self._collect(job, status, pending)
            del self.out[job.name]
        del self._failed_polls[job.name]
        return 0 if status.ended else job.calls - status.answered - status.failed

    def _poll_failed(self, job: Job, why: str, *, passing: bool) -> None:
        self._failed_polls[job.name] += 1
        if not passing or self._failed_polls[job.name] >= _MOST_FAILED_POLLS:
            raise CalibrantError(f"{why} The job is kept: run the same command to go on.") from None
        if self._failed_polls[job.name] == _POLLS_BEFORE_A_WARNING:
            warn("batch_poll_failed", f"{why} Still trying.")

    async def _collect(self, job: Job, status: Status, pending: Pending) -> None:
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
        queue_full, setback = self._queue_full, self._setback
        if self._stop:
            raise CalibrantError(self._stop)
        self.model.learn()
        if queue_full is None:
            self._round_tokens = min(self._stated_tokens, self._round_tokens * 2)
        else:
            message = f"The batch queue of {name} is full, so the calls go in smaller jobs, in turn."
            warn("batch_queue_full", message, name)
            if self._tokens:  # a job from an earlier command has no count
                self._send_less(queue_full)
        if self._ran or (queue_full is None and setback is None):
            self._setbacks = 0
            return
        self._setbacks += 1
        if setback and self._setbacks >= _MOST_SETBACKS:
            raise CalibrantError(f"{setback} {_GO_ON}")
        if self._setbacks >= _MOST_WITH_A_FULL_QUEUE:
            raise CalibrantError(f"The batch queue of {name} stays full: {queue_full}. {_GO_ON}")
        asked = (setback and setback.fault.retry_after) or 0
        await asyncio.sleep(min(_LONGEST_PAUSE, max(asked, FIRST_PAUSE * 2 ** (self._setbacks - 1))))

    def _send_less(self, message: str) -> None:
        if stated := _STATED_LIMIT.search(message):
            limit = float(stated[1].replace(",", "")) * _UNITS[(stated[2] or "").upper()]
            self._stated_tokens = _MARGIN * limit
        # Where the round was within the limit, other jobs are in the queue, or our count is low.
        self._round_tokens = self._stated_tokens if self._tokens > self._stated_tokens else self._tokens / 2

    async def _tidy(self, file_id: str) -> None:
        """The files hold the items' text, and Azure limits their number. One that stays stops nothing."""
        with suppress(ApiError):
            await self._api.delete(file_id)
