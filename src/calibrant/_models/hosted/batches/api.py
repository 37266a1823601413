"""The batch APIs of OpenAI and Azure: their limits, their routes, and the lines of a job's files."""

import asyncio
import json
import os
import re
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from io import BytesIO
from typing import IO, TYPE_CHECKING, Any

from pydantic import ValidationError

from calibrant._commands import option
from calibrant._errors import CalibrantError
from calibrant._models.hosted.batches.pending import Call, Job
from calibrant._models.hosted.faults import Fault, classify
from calibrant._models.hosted.litellm_import import load_litellm, provider_of
from calibrant._models.hosted.logprobs import kept_tokens
from calibrant._models.hosted.parameters import Connection
from calibrant._models.hosted.prices import uses_responses_api
from calibrant._models.hosted.replies import Response
from calibrant._models.hosted.secrets import shaping_params
from calibrant._models.hosted.transport import response_of
from calibrant._runtime.loop import on_own_thread

if TYPE_CHECKING:
    from openai.types import Batch

ENDED = ("completed", "failed", "expired", "cancelled")
MOST_LINES = {"openai": 50_000, "azure": 100_000}  # of one job, for each provider that takes jobs
MOST_BYTES = 200_000_000
QUEUE_FULL = "token_limit_exceeded"
# litellm cannot stream an output from Azure, so all of it is in memory at once.
_MOST_AZURE_OUTPUT_BYTES = 100_000_000
# Generous, for a reason of some sixty tokens. Logprobs bring ten candidates for each of them.
_REPLY_BYTES, _REPLY_BYTES_WITH_LOGPROBS = 2_000, 50_000

_TIMEOUT_SECONDS = 120
IMPORT_PAUSE, _IMPORT_SECONDS = 2, 600
_CONNECTION_PARAMS = (
    *("api_base", "api_key", "api_version", "organization", "timeout", "ssl_verify", "extra_headers"),
    *("azure_ad_token", "azure_ad_token_provider", "azure_scope", "azure_username", "azure_password"),
    *("tenant_id", "client_id", "client_secret"),
)
_OTHER_NAMES = {"base_url": "api_base", "headers": "extra_headers"}
_JOB_TAG = "calibrant_job"

# Parts of a name that tell litellm how to call a model, and that the provider never sees.
_HINTS = re.compile(r"^(?:chat_completions|o_series|gpt5_series)/")
# For these, litellm puts `azure/` before the version of a direct call's reply.
_O_SERIES = re.compile(r"o[134]|o_series/")
_AZURE_V1 = ("v1", "latest", "preview")

# Of litellm's own parameters, those that decide how it words the others.
_WORDING = ("api_version", "base_model", "allowed_openai_params", "additional_drop_params")


def no_batch_api(model: str) -> CalibrantError:
    return CalibrantError(
        f"{option('batch')} works with OpenAI (openai/MODEL) and Azure (azure/DEPLOYMENT), and not with "
        f"{model}. Name another judge, or call this one directly."
    )


class ApiError(CalibrantError):
    def __init__(self, action: str, error: Exception, arguments: dict[str, Any]) -> None:
        self.fault = classify(error, arguments, ())
        self.status: int | None = getattr(error, "status_code", None)
        self.queue_full = getattr(error, "code", None) == QUEUE_FULL
        with suppress(AttributeError, LookupError, TypeError):  # Azure gives a list of errors
            first = error.body["errors"]["data"][0]  # type: ignore[attr-defined]
            self.fault = fault_of(first, self.status or 400, {})
            self.queue_full = first["code"] == QUEUE_FULL
        self.passing = self.fault.passing or (self.fault.kind == "rejected" and self.status is None)
        # The provider said that it did nothing.
        self.refused = self.status in range(400, 500) and self.status not in (408, 409)
        super().__init__(f"The judge {arguments['model']} could not {action}: {self.fault.message}.")


class BatchApi:
    """One model's files and batches routes, through litellm. A request is one try, and raises `ApiError`."""

    def __init__(self, connection: Connection) -> None:
        self._model, params = connection.model, connection.params
        self.provider = _batch_provider(self._model)
        self._name = str(params.get("deployment_id", self._model.removeprefix(f"{self.provider}/")))
        self._url = "/v1/chat/completions"
        self.version_prefix = ""  # what a direct call has before the version, and so the signature too
        if self.provider == "azure":
            if (params.get("api_version") or os.environ.get("AZURE_API_VERSION")) not in _AZURE_V1:
                self._url = "/chat/completions"
            if _O_SERIES.search(params.get("base_model") or self._name):
                self.version_prefix = "azure/"
        arguments: dict[str, Any] = {"custom_llm_provider": self.provider, "timeout": _TIMEOUT_SECONDS}
        for name, value in params.items():
            name = _OTHER_NAMES.get(name, name)
            if name in _CONNECTION_PARAMS:
                arguments[name] = value
        if connection.api_base and "base_url" not in params:
            arguments["api_base"] = connection.api_base
        if connection.api_key:
            arguments["api_key"] = connection.api_key
        # A create that was sent again after a lost answer would be paid for twice.
        self._arguments = {**arguments, "max_retries": 0, "num_retries": 0}

    def line(self, custom_id: str, messages: object, parameters: Mapping[str, Any]) -> bytes | Fault:
        """A request with the body that `acompletion` would send, or litellm's refusal of a parameter."""
        try:
            worded = _as_litellm_sends(self.provider, self._name, json.dumps(parameters))
        except Exception as error:
            return classify(error, {}, tuple(parameters))
        body = {"model": _HINTS.sub("", self._name), "messages": messages, **worded}
        line = {"custom_id": custom_id, "method": "POST", "url": self._url, "body": body}
        return json.dumps(line, separators=(",", ":")).encode() + b"\n"

    def takes(self, lines: int, size: int, call: Call) -> bool:
        """Whether one job may have so many calls like this one, in a file of so many bytes."""
        reply_bytes = _REPLY_BYTES_WITH_LOGPROBS if "logprobs" in call.sent else _REPLY_BYTES
        if self.provider == "azure" and lines * len(call.keys) * reply_bytes > _MOST_AZURE_OUTPUT_BYTES:
            return False
        return lines <= MOST_LINES[self.provider] and size <= MOST_BYTES

    async def upload(self, name: str, lines: IO[bytes]) -> str:
        """The id of the file, once a job can be made of it."""
        litellm = load_litellm()
        with self._explained("take a batch file"):
            upload = (f"{name}.jsonl", lines, "application/jsonl")
            file = await litellm.acreate_file(file=upload, purpose="batch", **self._arguments)
            async with asyncio.timeout(_IMPORT_SECONDS):
                while file.status in ("pending", "running"):  # Azure imports a file after the upload
                    await asyncio.sleep(IMPORT_PAUSE)
                    file = await litellm.afile_retrieve(file_id=file.id, **self._arguments)
        return str(file.id)

    async def create(self, job: Job) -> str:
        with self._explained("start a batch job"):
            batch = await load_litellm().acreate_batch(
                completion_window="24h",
                endpoint=self._url,
                input_file_id=job.file_id,
                metadata={_JOB_TAG: job.name},
                **self._arguments,
            )
        return str(batch.id)

    async def find(self, job: Job) -> "Batch | None":
        """The job that was made of this file, if any was. Azure does not promise the newest first."""
        with self._explained("list its batch jobs"):
            batch: Batch
            # The first page fetches the others. For Azure, litellm's own `after` is not passed on.
            async for batch in await load_litellm().alist_batches(limit=100, **self._arguments):
                if batch.input_file_id == job.file_id or (batch.metadata or {}).get(_JOB_TAG) == job.name:
                    return batch
        return None

    async def status(self, job: Job) -> "Batch":
        # `aretrieve_batch` would download the whole output of a finished job, to log its cost.
        retrieve = partial(load_litellm().retrieve_batch, batch_id=job.batch_id, **self._arguments)
        with self._explained(f"report on the batch job {job.batch_id}"):
            try:
                batch: Batch | None = await on_own_thread(retrieve)
            except ValidationError:
                # Azure may give null for the endpoint and the counts, which litellm takes only in a list.
                batch = await self.find(job)
            if batch is None:
                raise ValueError("its answer cannot be read")
            answered = batch.request_counts and batch.request_counts.completed
            if batch.status in ENDED and answered and not batch.output_file_id:
                # Its replies are paid for, and must not be taken for missing.
                raise ValueError("it names no output file")
        return batch

    async def lines(self, file_id: str) -> AsyncGenerator[bytes, None]:
        """There are none where the provider no longer has the file."""
        streams = self.provider != "azure"
        with self._explained(f"give the file {file_id}", may_be_gone=True):
            file = await load_litellm().afile_content(file_id=file_id, stream=streams, **self._arguments)
            if not streams:
                for line in BytesIO(file.content):
                    yield line
                return
            rest = b""
            async for chunk in file.stream_iterator:
                *whole, rest = (rest + chunk).split(b"\n")
                for line in whole:
                    yield line
            yield rest

    async def delete(self, file_id: str) -> None:
        with self._explained(f"delete the file {file_id}", may_be_gone=True):
            await load_litellm().afile_delete(file_id=file_id, **self._arguments)

    @contextmanager
    def _explained(self, action: str, *, may_be_gone: bool = False) -> Iterator[None]:
        try:
            yield
        except ApiError:
            raise
        except Exception as error:
            if not (may_be_gone and getattr(error, "status_code", None) == 404):
                # Not chained, since the cause's text may hold a key.
                raise ApiError(action, error, {"model": self._model, **self._arguments}) from None
        # The HTTP stack can swallow a cancellation, and a run that was stopped would go on sending jobs.
        task = asyncio.current_task()
        if task and task.cancelling():
            raise asyncio.CancelledError


def _batch_provider(model: str) -> str:
    provider = provider_of(model)
    if provider not in MOST_LINES or provider == model:
        raise no_batch_api(model)
    if uses_responses_api(model):
        raise CalibrantError(
            f"{option('batch')} sends chat completions, and {model} is called through the Responses API. "
            "Name another judge, or call this one directly."
        )
    return provider


def body_parameters(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A call's arguments less the model, the messages, and whatever is for the connection, such as a key."""
    left_out = {"model", "messages", *load_litellm().all_litellm_params}.difference(_WORDING)
    parameters = {name: value for name, value in shaping_params(arguments).items() if name not in left_out}
    if "response_format" in arguments:  # the schema is ours, and a criterion in it may be named like a secret
        parameters["response_format"] = arguments["response_format"]
    return parameters


@lru_cache(maxsize=256)
def _as_litellm_sends(provider: str, model: str, parameters: str) -> Mapping[str, Any]:
    worded = load_litellm().get_optional_params(
        model=model, custom_llm_provider=provider, drop_params=False, **json.loads(parameters)
    )
    for name in ("stream", "json_mode"):  # litellm's notes to itself
        worded.pop(name, None)
    extra_body = worded.pop("extra_body", None) or {}
    return {**worded, **extra_body}


def outcome_of(answer: Mapping[str, Any], sent: Mapping[str, Any]) -> Response | Fault:
    """From a line of an output or error file. `sent` has the parameters that a fault may be blamed on."""
    response = answer.get("response") or {}
    body = response.get("body") or {}
    status = response.get("status_code")
    if status != 200 or answer.get("error"):
        # A line without a status was never run, as when its job expired.
        return fault_of(answer.get("error") or body, status or 500, sent)
    try:
        if choices := body.get("choices"):
            # Taken out first, since litellm would check and copy each of their hundreds of objects.
            taken = [kept_tokens(choice.pop("logprobs", None)) for choice in choices]
            return response_of(load_litellm().ModelResponse(**body), taken)
    except (ValueError, TypeError, AttributeError):
        return Fault("transient", "the response was not a chat completion")
    return Fault("transient", "the response held no reply")


def fault_of(error: object, status: int, sent: Mapping[str, Any]) -> Fault:
    """From an error in a file, whose sentence may lie under `error`, under `message`, or under both."""
    code = None
    while isinstance(error, Mapping):
        code = error.get("code") or code
        error = error.get("error") or error.get("message")
    raised = Exception(error or code or "no reason was given")
    vars(raised).update(status_code=status, code=code)  # as litellm's exceptions have them
    return classify(raised, {}, tuple(sent))
