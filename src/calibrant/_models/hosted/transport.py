"""One attempt at one call through litellm. These functions may run on a worker in another process."""

import asyncio
import json
import math
import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from calibrant._commands import option
from calibrant._errors import CalibrantError
from calibrant._models.hosted.faults import Fault, classify
from calibrant._models.hosted.litellm_import import load_litellm
from calibrant._models.hosted.logprobs import KeptTokens, client_for, kept_tokens, taking_logprobs
from calibrant._models.hosted.prices import uses_responses_api
from calibrant._models.hosted.replies import Reply, Response, Tokens
from calibrant._models.hosted.secrets import endpoint_of
from calibrant._runtime.loop import DUE, OUR_WORK, on_own_thread

# The client's own time-out comes first, since it can tell a server that was never reached.
_GRACE_SECONDS = 0.5
_TIMEOUT_STEP = 0.25


async def send(
    arguments: Mapping[str, Any], refusable: tuple[str, ...], *, blocking: bool = False
) -> Response | Fault:
    """Call litellm. `refusable` names the parameters that a fault may be blamed on.

    `blocking` calls `completion` on a thread, which is slower than `acompletion`. It is for a program that
    may call litellm on its own loop: litellm has one queue of callbacks, and two loops at once corrupt it.
    """
    load_litellm()  # before the clock starts
    call = asyncio.ensure_future(_call(arguments, refusable, blocking))
    try:
        # The client's time-out is for each read, so a server that trickles bytes would never meet it.
        async with asyncio.timeout(arguments["timeout"] + _GRACE_SECONDS):
            # The HTTP stack can swallow a cancellation, and a run that was stopped would then go on paying.
            return await asyncio.shield(call)
    except TimeoutError:
        return Fault("timeout", "the call timed out")
    except asyncio.CancelledError:
        if blocking:  # a thread cannot be stopped, so the call keeps its slot until its time-out
            await asyncio.wait([call], timeout=_GRACE_SECONDS)
        raise
    finally:
        call.cancel()


async def send_from_worker(
    arguments: Mapping[str, Any], refusable: tuple[str, ...], endpoint: list[str]
) -> Response | Fault:
    """`send`, unless this process's environment leads elsewhere than the cache and the signature say."""
    OUR_WORK.set(True)
    workers_endpoint = endpoint_of(arguments["model"], arguments.get("api_base"), {})
    if workers_endpoint != endpoint:
        theirs, ours = _in_words(workers_endpoint), _in_words(endpoint)
        raise CalibrantError(
            f"A worker's environment gives {arguments['model']} another endpoint ({theirs}) than this one "
            f"does ({ours}). Name the endpoint with {option('api_base')}."
        )
    return await send(arguments, refusable)


def _in_words(endpoint: list[str]) -> str:
    return " and ".join(endpoint) or "the provider's usual one"


async def _call(arguments: Mapping[str, Any], refusable: tuple[str, ...], blocking: bool) -> Response | Fault:
    # Retries belong to the caller alone, and a parameter must never be dropped without its knowing.
    ours: dict[str, Any] = {"max_retries": 0, "num_retries": 0, "drop_params": False}
    arguments = {**arguments, **_stand_in_key(arguments)}
    listener = None
    if uses_responses_api(arguments["model"]):
        listener = _ResponsesListener()
        ours["success_callback"] = [listener.on_success if blocking else listener.on_async_success]
    try:
        if client := client_for(arguments, blocking):
            ours["client"] = client
        with taking_logprobs() as taken:
            if blocking:
                arguments["timeout"] = _until_due(arguments["timeout"])
                answer = await on_own_thread(partial(load_litellm().completion, **arguments, **ours))
            else:
                answer = await load_litellm().acompletion(**arguments, **ours)
    except Exception as error:
        return classify(error, arguments, refusable)
    if not answer.choices:
        return Fault("transient", "the response held no reply")
    if listener is None:
        return response_of(answer, taken)
    return await listener.completed(response_of(answer, taken))


def _until_due(timeout: float) -> float:
    """Rounded up, since litellm makes a new client for each different time-out."""
    left = DUE.get() - time.monotonic()
    if left >= timeout:
        return timeout
    return max(1, math.ceil(left / _TIMEOUT_STEP)) * _TIMEOUT_STEP


def response_of(answer: Any, taken: Sequence[KeptTokens] = ()) -> Response:
    """From litellm's response, and any logprobs that were taken out of it on the way."""
    replies = []
    for position, choice in enumerate(answer.choices):
        # litellm gives logprobs as objects for some providers and as dicts for others.
        kept = (
            taken[position] if taken else kept_tokens(to_jsonable_python(getattr(choice, "logprobs", None)))
        )
        replies.append(_reply(choice, kept, answer.model))
    usage = getattr(answer, "usage", None)
    input_details = getattr(usage, "prompt_tokens_details", None)
    output_details = getattr(usage, "completion_tokens_details", None)
    tokens = Tokens(
        input=getattr(usage, "prompt_tokens", 0) or 0,
        output=getattr(usage, "completion_tokens", 0) or 0,
        cached=getattr(input_details, "cached_tokens", 0) or 0,
        written=getattr(input_details, "cache_write_tokens", 0) or 0,
    )
    return Response(
        tuple(replies),
        tokens,
        thought=bool(getattr(output_details, "reasoning_tokens", 0)),
        cost=answer.hidden_params.get("response_cost") or None,
        by_ollama=getattr(answer, "system_fingerprint", None) == "fp_ollama",
    )


def _stand_in_key(arguments: Mapping[str, Any]) -> dict[str, str]:
    """OpenAI's client insists on a key, which a server of one's own may not have."""
    if "api_key" in arguments or os.environ.get("OPENAI_API_KEY") or load_litellm().api_key:
        return {}
    if "api_base" in arguments and arguments["model"].startswith("openai/"):
        return {"api_key": "none"}
    return {}


def _reply(choice: Any, kept: KeptTokens, version: str | None) -> Reply:
    message = choice.message
    text = message.content or None
    if text is None and message.tool_calls:
        # Where a provider has no schema of its own, litellm may ask for the reply as a tool's arguments.
        text = message.tool_calls[0].function.arguments
    if (message.provider_specific_fields or {}).get("phase") == "commentary":
        text = None
    return Reply(
        text,
        choice.finish_reason or "stop",
        kept.tokens,
        version,
        refusal=getattr(message, "refusal", None) or None,
        placeholders=kept.placeholders,
    )


class _ResponsesListener:
    """Receives the body of one call to OpenAI's Responses API, which only a callback is shown whole.

    litellm gives the first message, which may be commentary on the way to the answer. It also drops a
    refusal and the model's version.
    """

    def __init__(self) -> None:
        self._body: Future[str] = Future()  # it may be set on another thread

    def on_success(self, details: Mapping[str, Any], *_: Any, **__: Any) -> None:
        if not self._body.done():
            self._body.set_result(details["original_response"])

    async def on_async_success(self, details: Mapping[str, Any], *_: Any, **__: Any) -> None:
        self.on_success(details)

    async def completed(self, response: Response) -> Response:
        """The response with its final answer."""
        try:
            body = json.loads(await asyncio.wrap_future(self._body))
        except (TypeError, ValueError):  # it was streamed
            return response
        text, refusal = _final_answer(body.get("output") or [])
        reply = replace(response.replies[0], text=text, refusal=refusal)
        return replace(response, replies=(reply,), unrecorded_version=body.get("model"))


def _final_answer(output: list[Mapping[str, Any]]) -> tuple[str | None, str | None]:
    """The text and the refusal of the first message that is not commentary."""
    for entry in output:
        if entry.get("type") == "message" and entry.get("phase") != "commentary":
            parts = entry.get("content") or []
            text = "".join(part.get("text") or "" for part in parts)
            refusal = "".join(part.get("refusal") or "" for part in parts)
            return text or None, refusal or None
    return None, None
