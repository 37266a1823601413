"""One model's jobs: files that fit the provider's limits, their upload, and the wait for their replies."""

import asyncio
import json
import math
import re
import time
from collections import Counter
from contextlib import aclosing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING

from calibrant._answer import warn
from calibrant._errors import CalibrantError, counted
from calibrant._models.hosted.batches.api import ENDED, QUEUE_FULL, ApiError, fault_of, outcome_of
from calibrant._models.hosted.batches.model import MOST_TRIES, BatchedModel
from calibrant._models.hosted.batches.pending import Call, Job, Pending, named, open_pending
from calibrant._models.hosted.faults import Fault
from calibrant._models.hosted.secrets import redact

if TYPE_CHECKING:
    from openai.types import Batch

# How long a create whose answer was lost is given to show in the provider's list.
SETTLE_SECONDS = 60.0
FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 600.0
_MOST_SETBACKS = 4  # rounds in a row in which no job could be started
_MOST_WITH_A_FULL_QUEUE = 15  # about an hour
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
class Round:
    """What one pass over the items found to be missing, for all of the run's models."""

    pending: Pending
    dollars: float  # left to spend
    other_jobs: dict[str, Job]  # by name, those that are out and hold none of these calls
    drafted: int = 0
    unpaid: int = 0
    most_cost: float = 0.0  # of all the calls, paid for or not


class Jobs:
    """One model's, since a file may name only one. `path` is that of the pending jobs."""

    def __init__(self, model: BatchedModel, path: Path) -> None:
        self._model, self._api, self._path = model, model.api, path
        self.out: dict[str, Job] = {}  # by name, those that this run waits for
        self._drafts: list[tuple[Job, IO[bytes]]] = []
        self._failed_polls = Counter[str]()
        self._setbacks = 0
        # How many input tokens a round sends. An account's limit is learnt only by passing it, which is free.
        self._round_tokens = self._stated_tokens = math.inf
        self._stop: str | None = None  # why no further job is to be sent

    def begin_round(self, round: Round) -> None:
        self._model.orders, self._round = self, round
        self._tokens, self._ran = 0.0, False
        self._queue_full: str | None = None
        self._setback: ApiError | None = None

    def is_out(self, key: str) -> bool:
        """Whether a job has this call. If it was sent earlier, perhaps by another command, it is awaited."""
        name = self._round.pending.job_with(key)
        if name in self._round.other_jobs:
            self.out[name] = self._round.other_jobs.pop(name)
        return name is not None

    def add(self, call: Call, line: bytes) -> None:
        """Put a call in a job's file, unless it must wait for a later round."""
        round, drafts, tokens = self._round, self._drafts, len(line) / _BYTES_A_TOKEN
        round.most_cost += call.most_cost
        if call.most_cost > round.dollars:
            round.unpaid += 1
            return
        if drafts and self._tokens + tokens > self._round_tokens:
            return
        if not drafts or not self._fits(*drafts[-1], call, line):
            if len(drafts) == _MOST_JOBS:
                return
            # Beside the cache, since the usual folder for temporary files may be in memory.
            drafts.append((Job(), TemporaryFile(dir=self._path.parent)))  # noqa: SIM115
        job, file = drafts[-1]
        file.write(line)
        job.calls += 1
        round.pending.add(job, call)
        round.dollars -= call.most_cost
        round.drafted += 1
        self._tokens += tokens

    def _fits(self, job: Job, file: IO[bytes], call: Call, line: bytes) -> bool:
        return self._api.takes(job.calls + 1, file.tell() + len(line), call)

    def close_drafts(self) -> None:
        while self._drafts:
            _, file = self._drafts.pop()
            file.close()

    async def submit(self, pending: Pending) -> None:
        """After a failure the other drafts wait for the next round."""
        try:
            for job, file in self._drafts:
                await self._start(job, file, pending)
                self.out[job.name] = job
                sent = f"Sent {counted(job.calls, 'call')} to {self._model.name} in {named([job])}."
                warn("batch_sent", f"{sent} It may take 24 hours.", self._model.name)
        except ApiError as error:
            if error.queue_full:
                self._queue_full = error.fault.message
            elif error.passing:
                self._setback = error
            else:
                raise

    async def _start(self, job: Job, file: IO[bytes], pending: Pending) -> None:
        file.seek(0)
        job.file_id = await self._api.upload(job.name, file)
        job.at = time.time()
        pending.save(job)
        try:
            job.batch_id = await self._api.create(job)
        except ApiError as error:
            if error.refused:
                await self._forget(job, pending)
            if error.refused or not await self._confirm(job, pending):
                raise
        pending.save(job)

    async def confirm_earlier(self, pending: Pending) -> None:
        """Of the jobs that an earlier command noted, keep those that the provider has."""
        for job in list(self.out.values()):
            try:
                if not job.batch_id and not await self._confirm(job, pending):
                    del self.out[job.name]
            except ApiError as error:
                unknown = f"Nothing is sent again until it is known whether {named([job])} was started."
                raise CalibrantError(f"{error} {unknown} {_GO_ON}") from None
        if self.out:
            warn("batch_awaited", f"Waiting for {named(list(self.out.values()))}, sent earlier.")

    async def _confirm(self, job: Job, pending: Pending) -> bool:
        """Whether the provider made a job whose create went unanswered. If not, it is forgotten."""
        found = await self._api.find(job)
        if found is None and job.age < SETTLE_SECONDS:
            warn("batch_unconfirmed", "Waiting up to a minute to see whether a batch job was started.")
            await asyncio.sleep(SETTLE_SECONDS - job.age)
            found = await self._api.find(job)
        if found is None:
            # Without its file, a create that is still on its way can come to nothing.
            await self._api.delete(job.file_id)
            found = await self._api.find(job)
        if found is None:
            pending.forget(job)
            return False
        job.batch_id = found.id
        pending.save(job)
        return True

    async def poll(self) -> int:
        """Collect the jobs that have ended. Gives the number of calls that are still to be answered."""
        left = 0
        for job in list(self.out.values()):
            try:
                batch = await self._api.status(job)
                if batch.status in ENDED:
                    async with open_pending(self._path) as pending:
                        await self._collect(job, batch, pending)
                    del self.out[job.name]
                else:
                    counts = batch.request_counts
                    left += job.calls - ((counts.completed or 0) + (counts.failed or 0) if counts else 0)
                del self._failed_polls[job.name]
            except ApiError as error:
                self._poll_failed(job, error)
                left += job.calls
        return left

    def _poll_failed(self, job: Job, error: ApiError) -> None:
        self._failed_polls[job.name] += 1
        if error.status == 404:
            raise CalibrantError(
                f"{error} Use a key of the project that sent it. If the job is gone, delete "
                f"{self._path}, and every call that is out will be sent again."
            ) from None
        if not error.passing or self._failed_polls[job.name] >= _MOST_FAILED_POLLS:
            raise CalibrantError(f"{error} The job is kept. {_GO_ON}") from None
        if self._failed_polls[job.name] == _POLLS_BEFORE_A_WARNING:
            warn("batch_poll_failed", f"{error} Still trying.")

    async def _collect(self, job: Job, batch: "Batch", pending: Pending) -> None:
        """Put an ended job's replies in the cache, and forget it. If cut short, it can be done again."""
        if job.name not in {other.name for other in pending.jobs()}:  # another command has
            return
        outputs = [file_id for file_id in (batch.output_file_id, batch.error_file_id) if file_id]
        for file_id in outputs:
            async with aclosing(self._api.lines(file_id)) as lines:
                async for line in lines:
                    await self._take(job, line, pending)
                    await asyncio.sleep(0)  # an opening for Ctrl-C
        if self._unanswered(job, batch, pending):
            outputs = []  # they are kept, since they may show what went wrong
        await self._forget(job, pending, *outputs)

    async def _take(self, job: Job, line: bytes, pending: Pending) -> None:
        try:
            answer = json.loads(line)
            call = pending.call(job, str(answer["custom_id"]))
        except (ValueError, TypeError, KeyError):  # it answers no request
            return
        if call is None or self._has_outcome(job, call):
            return
        outcome = outcome_of(answer, call.sent)
        if isinstance(outcome, Fault):
            self._model.failed(job, call, outcome)
        else:
            await self._model.received(job, call, outcome)

    def _has_outcome(self, job: Job, call: Call) -> bool:
        outcome = self._model.outcomes.get(call.keys[0])
        return outcome is not None and outcome.job == job.name

    def _unanswered(self, job: Job, batch: "Batch", pending: Pending) -> int:
        """Count the calls that have no reply, and give a fault to each that had no line."""
        errors = [error.model_dump() for error in (batch.errors and batch.errors.data) or ()]
        for error in errors:
            if error["code"] == QUEUE_FULL:
                self._queue_full = redact(error["message"] or QUEUE_FULL, {}).rstrip(". ")
                return job.calls
        self._ran = True
        unanswered = passing = 0
        for call in pending.calls(job):
            if not self._has_outcome(job, call):
                fault = Fault("transient", f"its batch job ended as {batch.status}, without a line for it")
                if batch.status == "failed" and errors:
                    fault = self._fault_of_job(job, errors[0], call)
                self._model.failed(job, call, fault)
            outcome = self._model.outcomes.get(call.keys[0])
            if outcome and outcome.fault:
                unanswered += 1
                passing += outcome.may_pass
        some = f"{named([job])}, with {passing:,} of its {counted(job.calls, 'call')} unanswered"
        if passing and batch.status == "cancelled":  # somebody wanted the spending to end
            self._stop = f"Somebody cancelled {some}. Any replies are in the cache. {_GO_ON}"
        elif passing:
            warn("batch_calls_unanswered", f"Collected {some}. A call is sent up to {MOST_TRIES} times.")
        return unanswered

    def _fault_of_job(self, job: Job, error: dict[str, object], call: Call) -> Fault:
        status = 500 if error["code"] in ("server_error", "internal_error") else 400
        fault = fault_of(error, status, call.sent)
        if fault.kind not in ("refusal", "transient"):
            self._stop = f"The judge {self._model.name} turned down {named([job])}: {fault.message}."
        return fault

    async def _forget(self, job: Job, pending: Pending, *outputs: str) -> None:
        """Its files go too: they hold the items' text, and Azure limits their number."""
        pending.forget(job)
        for file_id in (job.file_id, *outputs):
            with suppress(ApiError):
                await self._api.delete(file_id)

    async def end_round(self) -> None:
        """Act on what the round has shown. Raises where going on is useless."""
        name, queue_full, setback = self._model.name, self._queue_full, self._setback
        if self._stop:
            raise CalibrantError(self._stop)
        self._model.learn()
        if queue_full is None:
            self._round_tokens = min(self._stated_tokens, self._round_tokens * 2)
        else:
            warn("batch_queue_full", f"The batch queue of {name} is full, so smaller jobs go in turn.", name)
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
