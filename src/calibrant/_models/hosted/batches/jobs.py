"""One job at the provider: starting it so that it is never paid for twice, and collecting its replies."""

import asyncio
import json
import time
from contextlib import aclosing, suppress
from typing import IO, TYPE_CHECKING

from calibrant._answer import warn
from calibrant._errors import counted
from calibrant._models.hosted.batches.api import QUEUE_FULL, ApiError, BatchApi, fault_of, outcome_of
from calibrant._models.hosted.batches.model import MOST_TRIES, BatchedModel
from calibrant._models.hosted.batches.pending import Job, Pending, named
from calibrant._models.hosted.faults import Fault
from calibrant._models.hosted.secrets import redact

if TYPE_CHECKING:
    from openai.types import Batch

# How long a create whose answer was lost is given to show in the provider's list.
SETTLE_SECONDS = 60.0
GO_ON = "Run the same command to go on."


async def start(api: BatchApi, job: Job, lines: IO[bytes], pending: Pending) -> None:
    lines.seek(0)
    job.file_id = await api.upload(job.name, lines)
    job.at = time.time()
    pending.save(job)
    try:
        job.batch_id = await api.create(job)
    except ApiError as error:
        if error.refused:
            await _forget(api, job, pending)
        if error.refused or not await confirm(api, job, pending):
            raise
    pending.save(job)


async def confirm(api: BatchApi, job: Job, pending: Pending) -> bool:
    """Whether the provider made a job whose create went unanswered. If not, it is forgotten."""
    found = await api.find(job)
    if found is None and job.age < SETTLE_SECONDS:
        warn("batch_unconfirmed", "Waiting up to a minute to see whether a batch job was started.")
        await asyncio.sleep(SETTLE_SECONDS - job.age)
        found = await api.find(job)
    if found is None:
        # Without its file, a create that is still on its way can come to nothing.
        await api.delete(job.file_id)
        found = await api.find(job)
    if found is None:
        pending.forget(job)
        return False
    job.batch_id = found.id
    pending.save(job)
    return True


async def collect(model: BatchedModel, job: Job, batch: "Batch", pending: Pending) -> str | None:
    """Put an ended job's replies in the cache, and forget it. If cut short, it can be done again.

    Gives the provider's words where its queue had no room for the job.
    """
    errors = [error.model_dump() for error in (batch.errors and batch.errors.data) or ()]
    if full := [error["message"] or QUEUE_FULL for error in errors if error["code"] == QUEUE_FULL]:
        await _forget(model.api, job, pending)
        return redact(full[0], {}).rstrip(". ")
    outputs = [file_id for file_id in (batch.output_file_id, batch.error_file_id) if file_id]
    for file_id in outputs:
        async with aclosing(model.api.lines(file_id)) as lines:
            async for line in lines:
                await _take(model, job, line, pending)
                await asyncio.sleep(0)  # an opening for Ctrl-C

    unanswered = passing = 0
    for call in pending.calls(job):
        if model.outcomes.of(call.keys[0]).job != job.name:
            fault = Fault("transient", f"its batch job ended as {batch.status}, without a line for it")
            if batch.status == "failed" and errors:
                status = 500 if errors[0]["code"] in ("server_error", "internal_error") else 400
                fault = fault_of(errors[0], status, call.sent)
            if fault.kind not in ("refusal", "transient"):
                model.stop = f"The judge {model.name} turned down {named([job])}: {fault.message}."
            model.failed(job, call, fault)
        if failure := model.outcomes.of(call.keys[0]).fault:
            unanswered += 1
            passing += failure.passing
    some = f"{named([job])}, with {passing:,} of its {counted(job.calls, 'call')} unanswered"
    if passing and batch.status == "cancelled":  # somebody wanted the spending to end
        model.stop = f"Somebody cancelled {some}. Any replies are in the cache. {GO_ON}"
    elif passing:
        warn("batch_calls_unanswered", f"Collected {some}. A call is sent up to {MOST_TRIES} times.")
    # Where a call failed the outputs are kept, since they may show what went wrong.
    await _forget(model.api, job, pending, *([] if unanswered else outputs))
    return None


async def _take(model: BatchedModel, job: Job, line: bytes, pending: Pending) -> None:
    try:
        answer = json.loads(line)
        call = pending.call(job, str(answer["custom_id"]))
    except (ValueError, TypeError, KeyError):  # it answers no request
        return
    if call is None or model.outcomes.of(call.keys[0]).job == job.name:
        return
    outcome = outcome_of(answer, call.sent)
    if isinstance(outcome, Fault):
        model.failed(job, call, outcome)
    else:
        await model.received(job, call, outcome)


async def _forget(api: BatchApi, job: Job, pending: Pending, *outputs: str) -> None:
    """Its files go too: they hold the items' text, and Azure limits their number."""
    pending.forget(job)
    for file_id in (job.file_id, *outputs):
        with suppress(ApiError):
            await api.delete(file_id)
