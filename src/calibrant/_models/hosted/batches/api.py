"""The batch APIs of OpenAI and Azure: their limits, their routes, and the lines of a job's files."""

import asyncio
import json
import math
import os
import re
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from io import BytesIO
from typing import IO, Any

from pydantic import ValidationError

from calibrant._commands import option
from calibrant._errors import CalibrantError
from calibrant._models.hosted.batches.pending import Job
from calibrant._models.hosted.faults import Fault, classify
from calibrant._models.hosted.litellm_import import load_litellm
from calibrant._models.hosted.logprobs import kept_tokens
from calibrant._models.hosted.parameters import Connection
from calibrant._models.hosted.prices import uses_responses_api
from calibrant._models.hosted.replies import Response
from calibrant._models.hosted.secrets import shaping_params
from calibrant._models.hosted.transport import response_of
from calibrant._runtime.loop import on_own_thread

_TIMEOUT_SECONDS = 120
_IMPORT_SECONDS = 600
_ENDED = ("completed", "failed", "expired", "cancelled")
_PASSING = ("rate_limit", "timeout", "transient", "unreachable")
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


@dataclass(frozen=True)
class Provider:
    name: str  # litellm's
    url: str  # of each line of a job
    most_lines: int
    most_bytes: int = 200_000_000
    streams_files: bool = True
    version_prefix: str = ""  # what a direct call has before the version, and so the signature too

    @property
    def most_output_bytes(self) -> float:
        """Where litellm cannot stream a job's output, all of it is in memory at once."""
        return math.inf if self.streams_files else 100_000_000


def provider_of(connection: Connection) -> Provider:
    model = connection.model
    name = _provider_name(model)
    if name not in ("openai", "azure"):
        raise no_batch_api(model)
    if uses_responses_api(model):
        raise CalibrantError(
            f"{option('batch')} sends chat completions, and {model} is called through the Responses API. "
            "Name another judge, or call this one directly."
        )
    if name == "openai":
        return Provider(name, "/v1/chat/completions", most_lines=50_000)
    version = connection.params.get("api_version") or os.environ.get("AZURE_API_VERSION")
    url = "/v1/chat/completions" if version in _AZURE_V1 else "/chat/completions"
    known_as = connection.params.get("base_model") or name_for_litellm(connection)
    prefix = "azure/" if _O_SERIES.search(known_as) else ""
    return Provider(name, url, most_lines=100_000, streams_files=False, version_prefix=prefix)


def no_batch_api(model: str) -> CalibrantError:
    return CalibrantError(
        f"{option('batch')} works with OpenAI (openai/MODEL) and Azure (azure/DEPLOYMENT), and not with "
        f"{model}. Name another judge, or call this one directly."
    )


def name_for_litellm(connection: Connection) -> str:
    """The model without its provider."""
    name = re.sub(r"^(?:openai|azure)/", "", connection.model)
    return str(connection.params.get("deployment_id", name))


def _provider_name(model: str) -> str | None:
    if "/" in model:
        return model.partition("/")[0]
    litellm = load_litellm()
    try:
        return str(litellm.get_llm_provider(model)[1])
    except litellm.BadRequestError:
        return None


class ApiError(CalibrantError):
    def __init__(self, model: str, action: str, error: Exception, arguments: dict[str, Any]) -> None:
        self.fault = classify(error, arguments, ())
        self.status: int | None = getattr(error, "status_code", None)
        self.code: str | None = getattr(error, "code", None)
        super().__init__(f"The judge {model} could not {action}: {self.fault.message}.")

    @property
    def refused(self) -> bool:
        """Whether the provider said that it did nothing."""
        return self.status is not None and 400 <= self.status < 500 and self.status not in (408, 409)

    @property
    def passing(self) -> bool:
        """Whether another try may do better."""
        if self.fault.kind == "rejected":
            return self.status is None
        return self.fault.kind in _PASSING


@dataclass(frozen=True)
class Status:
    """What the provider says of a job."""

    batch_id: str
    state: str
    answered: int
    failed: int
    output_file: str | None
    error_file: str | None
    errors: tuple[tuple[str | None, str | None], ...]  # the whole job's, as code and message

    @property
    def ended(self) -> bool:
        return self.state in _ENDED


class BatchApi:
    """The files and batches routes, through litellm. Each method is one try, and raises `ApiError`."""

    def __init__(self, provider: Provider, connection: Connection) -> None:
        self._provider, self._model = provider, connection.model
        arguments: dict[str, Any] = {"custom_llm_provider": provider.name, "timeout": _TIMEOUT_SECONDS}
        for name, value in connection.params.items():
            name = _OTHER_NAMES.get(name, name)
            if name in _CONNECTION_PARAMS:
                arguments[name] = value
        if connection.api_base and "base_url" not in connection.params:
            arguments["api_base"] = connection.api_base
        if connection.api_key:
            arguments["api_key"] = connection.api_key
        # A create that was sent again after a lost answer would be paid for twice.
        self._arguments = {**arguments, "max_retries": 0, "num_retries": 0}

    async def upload(self, name: str, lines: IO[bytes]) -> str:
        """The id of the file, once a job can be made of it."""
        litellm = load_litellm()
        with self._explained("take a batch file"):
            upload = (f"{name}.jsonl", lines, "application/jsonl")
            file = await litellm.acreate_file(file=upload, purpose="batch", **self._arguments)
            async with asyncio.timeout(_IMPORT_SECONDS):
                pause = 0.0
                while file.status in ("pending", "running"):  # Azure imports a file after the upload
                    await asyncio.sleep(pause)
                    pause = 2.0
                    file = await litellm.afile_retrieve(file_id=file.id, **self._arguments)
        return str(file.id)

    async def create(self, job: Job) -> str:
        with self._explained("start a batch job"):
            batch = await load_litellm().acreate_batch(
                completion_window="24h",
                endpoint=self._provider.url,
                input_file_id=job.file_id,
                metadata={_JOB_TAG: job.name},
                **self._arguments,
            )
        return str(batch.id)

    async def find(self, job: Job) -> Status | None:
        """The job that was made of this file, if any was. Azure does not promise the newest first."""
        with self._explained("list its batch jobs"):
            # The first page fetches the others. For Azure, litellm's own `after` is not passed on.
            async for batch in await load_litellm().alist_batches(limit=100, **self._arguments):
                if batch.input_file_id == job.file_id or (batch.metadata or {}).get(_JOB_TAG) == job.name:
                    return _status(batch)
        return None

    async def status(self, job: Job) -> Status:
        # `aretrieve_batch` would download the whole output of a finished job, to log its cost.
        retrieve = partial(load_litellm().retrieve_batch, batch_id=job.batch_id, **self._arguments)
        with self._explained(f"report on the batch job {job.batch_id}"):
            try:
                batch = await on_own_thread(retrieve)
            except ValidationError:
                # Azure may give null for the endpoint and the counts, which litellm takes only in a list.
                if listed := await self.find(job):
                    return listed
                raise
        return _status(batch)

    async def lines(self, file_id: str) -> AsyncGenerator[bytes, None]:
        streams = self._provider.streams_files
        with self._explained(f"give the file {file_id}"):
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
        """A file that is gone already is no error."""
        try:
            with self._explained(f"delete the file {file_id}"):
                await load_litellm().afile_delete(file_id=file_id, **self._arguments)
        except ApiError as error:
            if error.status != 404:
                raise

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except ApiError:
            raise
        except Exception as error:
            # Not chained, since the cause's text may hold a key.
            raise ApiError(self._model, action, error, {"model": self._model, **self._arguments}) from None
        # The HTTP stack can swallow a cancellation, and a run that was stopped would go on sending jobs.
        task = asyncio.current_task()
        if task and task.cancelling():
            raise asyncio.CancelledError


def _status(batch: Any) -> Status:
    counts = batch.request_counts
    errors = (batch.errors and batch.errors.data) or ()
    return Status(
        batch_id=batch.id,
        state=batch.status,
        answered=(counts and counts.completed) or 0,
        failed=(counts and counts.failed) or 0,
        output_file=batch.output_file_id or None,
        error_file=batch.error_file_id or None,
        errors=tuple((error.code, error.message) for error in errors),
    )


def body_parameters(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A call's arguments less the model, the messages, and whatever is for the connection, such as a key."""
    given = {name: value for name, value in arguments.items() if name not in ("model", "messages")}
    # The schema is ours, and a criterion in it may be named like a secret.
    form = given.pop("response_format", None)
    litellms_own = load_litellm().all_litellm_params
    parameters = {}
    for name, value in shaping_params(given).items():
        if name in _WORDING or name not in litellms_own:
            parameters[name] = value
    if form is not None:
        parameters["response_format"] = form
    return parameters


def request_line(
    provider: Provider, model: str, custom_id: str, messages: object, parameters: Mapping[str, Any]
) -> bytes | Fault:
    """The body is the one that `acompletion` would send. The fault is litellm's refusal of a parameter."""
    try:
        worded = _as_litellm_sends(provider.name, model, json.dumps(parameters))
    except Exception as error:
        return classify(error, {}, tuple(parameters))
    body = {"model": _HINTS.sub("", model), "messages": messages, **worded}
    line = {"custom_id": custom_id, "method": "POST", "url": provider.url, "body": body}
    return json.dumps(line, separators=(",", ":")).encode() + b"\n"


@lru_cache(maxsize=256)
def _as_litellm_sends(provider: str, model: str, parameters: str) -> Mapping[str, Any]:
    worded = load_litellm().get_optional_params(
        model=model, custom_llm_provider=provider, drop_params=False, **json.loads(parameters)
    )
    for name in ("stream", "json_mode"):  # litellm's notes to itself
        worded.pop(name, None)
    extra_body = worded.pop("extra_body", None) or {}
    return {**worded, **extra_body}


def parsed(line: bytes) -> Mapping[str, Any] | None:
    """A line of an output or error file, or None where it answers no request."""
    try:
        answer = json.loads(line)
    except ValueError:
        return None
    if isinstance(answer, dict) and isinstance(answer.get("custom_id"), str):
        return answer
    return None


def outcome_of(answer: Mapping[str, Any], sent: Mapping[str, Any]) -> Response | Fault:
    """`sent` has the parameters that a fault may be blamed on."""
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


class _ProviderError(Exception):
    """An error from a file, in the shape that `classify` reads."""

    def __init__(self, error: object, status: int) -> None:
        self.status_code, self.code = status, None
        # The sentence may lie under `error`, under `message`, or under both by turns.
        while isinstance(error, Mapping):
            self.code = error.get("code") or self.code
            error = error.get("error") or error.get("message")
        super().__init__(error or self.code or "no reason was given")


def fault_of(error: object, status: int, sent: Mapping[str, Any]) -> Fault:
    return classify(_ProviderError(error, status), {}, tuple(sent))
