"""One attempt at one call through litellm. These functions may run on a worker in another process."""

import asyncio
import json
import math
import os
import re
import string
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from calibrant._commands import option
from calibrant._data.cells import dig, objects_in
from calibrant._errors import CalibrantError, listed
from calibrant._models.hosted.faults import Fault, classify
from calibrant._models.hosted.litellm_import import load_litellm
from calibrant._models.hosted.logprobs import TAKEN, KeptTokens, client_for, kept_tokens
from calibrant._models.hosted.prices import uses_responses_api
from calibrant._models.hosted.replies import MALFORMED, Reply, Response, Tokens
from calibrant._models.hosted.secrets import endpoint_of
from calibrant._runtime.loop import DUE, OUR_WORK, on_own_thread

# The client's own time-out comes first, since it can tell a server that was never reached.
_GRACE_SECONDS = 0.5
_TIMEOUT_STEP = 0.25
_NEVER_REFUSED = (
    *("model", "messages", "input", "questions"),
    *("timeout", "api_key", "api_base", "allowed_openai_params"),
)
# Anthropic says to discard such a reply, and litellm calls it finished.
_DISCARDED = re.compile(r'"stop_reason":\s*"schema_enforcement_failed"')

_DENSE = "\u3000-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Chinese, Japanese and Korean
_PUNCTUATION = re.escape(string.punctuation)
# Anything else is a letter, since Indian scripts write vowels as marks, which `\w` leaves out.
_LETTER = rf"[^\s\d{_PUNCTUATION}{_DENSE}]"
# Tokenizers split text at these borders before they merge anything, and have few tokens longer than this.
_PIECE = re.compile(
    rf"[{_DENSE}]{{1,5}}|\d{{1,3}}|[{_PUNCTUATION}]?{_LETTER}{{1,16}}|[{_PUNCTUATION}]{{1,128}}"
)
_MARGIN = 0.75
# No context is this small. Some servers report a placeholder, or only the tokens that they had not cached.
_LEAST_CREDIBLE = 500
_ESTIMATED_TOKENS = 1 / 4  # for a character, from a gateway that does not count them
# Some releases of Ollama fill the context to its last token or the one before. Others keep half, and two.
_OLLAMA_CUTS = {2**power + offset for power in range(9, 19) for offset in (-1, 0, 2)}
_SMALLEST_OLLAMA_DEFAULT = 2048
_OLLAMA_PORT = ":11434"

Send = Callable[[dict[str, Any]], Awaitable[Response | Fault]]


async def send(arguments: Mapping[str, Any], *, blocking: bool = False) -> Response | Fault:
    """Call litellm.

    `blocking` calls `completion` on a thread, which is slower than `acompletion`. It is for a program that
    may call litellm on its own loop: litellm has one queue of callbacks, and two loops at once corrupt it.
    """
    load_litellm()  # before the clock starts
    call = asyncio.ensure_future(_call(arguments, blocking))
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


async def send_from_worker(arguments: Mapping[str, Any], endpoint: list[str]) -> Response | Fault:
    """`send`, unless this process's environment leads elsewhere than the cache and the signature say."""
    OUR_WORK.set(True)
    workers_endpoint = endpoint_of(arguments["model"], arguments.get("api_base"), {})
    if workers_endpoint != endpoint:
        theirs, ours = (listed(places) or "the usual one" for places in (workers_endpoint, endpoint))
        raise CalibrantError(
            f"A worker's environment gives {arguments['model']} another endpoint ({theirs}) than this one "
            f"does ({ours}). Name the endpoint with {option('api_base')}."
        )
    return await send(arguments)


async def _call(arguments: Mapping[str, Any], blocking: bool) -> Response | Fault:
    # Retries belong to the caller alone, and a parameter must never be dropped without its knowing.
    ours: dict[str, Any] = {"max_retries": 0, "num_retries": 0, "drop_params": False}
    arguments = {**arguments, **_stand_in_key(arguments)}
    decides, listener = "questions" in arguments, None
    logged: list[dict[str, Any]] = []  # litellm shows only its logger what is really sent and received
    image = _first_image(arguments.get("messages", ()))
    if not decides and _may_go_by_responses(arguments):
        listener = _ResponsesListener()
        ours["success_callback"] = [listener.on_success if blocking else listener.on_async_success]
    elif image or "claude" in arguments["model"] or "anthropic" in arguments["model"]:
        ours["logger_fn"] = lambda details: logged.append(dict(details))
    taken: list[KeptTokens] = []
    TAKEN.set(taken)
    try:
        if client := client_for(arguments, blocking):
            ours["client"] = client
        litellm = load_litellm()
        if blocking:
            arguments["timeout"] = _until_due(arguments["timeout"])
            route = litellm.decisions if decides else litellm.completion
            answer = await on_own_thread(partial(route, **arguments, **ours))
        else:
            route = litellm.adecisions if decides else litellm.acompletion
            answer = await route(**arguments, **ours)
    except Exception as error:
        return classify(error, arguments, tuple(name for name in arguments if name not in _NEVER_REFUSED))
    if decides:
        return _decided(answer)
    if image:
        _check_passed_on(image, logged, arguments["model"])
    if not answer.choices:
        return Fault("transient", "the response held no reply")
    response = response_of(answer, taken)
    if logged and _DISCARDED.search(str(logged[-1].get("original_response"))):
        return replace(response, replies=(replace(response.replies[0], finish=MALFORMED),))
    return await listener.completed(response) if listener else response


def _first_image(messages: Sequence[Mapping[str, Any]]) -> str | None:
    parts = (part for one in messages if isinstance(one["content"], list) for part in one["content"])
    return next((part["image_url"]["url"] for part in parts if "image_url" in part), None)


def _check_passed_on(image: str, logged: Sequence[Mapping[str, Any]], model: str) -> None:
    """Some routes leave images out and say nothing. Ollama's may encode them anew, under `images`."""
    bodies = [str(body) for one in logged if (body := dig(one, "additional_args", "complete_input_dict"))]
    if bodies and not any(image[-40:] in body or "'images': [" in body for body in bodies):
        raise CalibrantError(
            f"litellm does not pass images on to {model}. Name another judge, or reach this one as "
            f"openai/MODEL with {option('api_base')}."
        )


def _may_go_by_responses(arguments: Mapping[str, Any]) -> bool:
    """litellm also takes a chat model that way for the highest effort, or for a summary of its reasoning."""
    model, effort = arguments["model"], arguments.get("reasoning_effort")
    is_openais = "gpt" in model or model.startswith("azure")
    return uses_responses_api(model) or (is_openais and (effort == "max" or isinstance(effort, Mapping)))


def _decided(answer: Any) -> Response:
    """The reply's text is the answers as JSON. There is none where every question was refused."""
    answers = answer.model_dump(include={"answers"})["answers"]
    text = None if all(one["type"] == "refusal" for one in answers) else json.dumps(answers)
    usage, details = answer.usage, answer.usage.input_tokens_details
    cached, written = details.cached_tokens, details.cache_write_tokens
    tokens = Tokens(usage.input_tokens, usage.output_tokens, cached, written)
    cost = answer.hidden_params.get("response_cost") or None
    return Response((Reply(text, version=answer.model),), tokens, cost=cost)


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
        logprobs = getattr(choice, "logprobs", None)
        kept = taken[position] if taken else kept_tokens(to_jsonable_python(logprobs))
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
    has_key = "api_key" in arguments or os.environ.get("OPENAI_API_KEY") or load_litellm().api_key
    is_own_server = "api_base" in arguments and arguments["model"].startswith("openai/")
    return {"api_key": "none"} if is_own_server and not has_key else {}


def _reply(choice: Any, kept: KeptTokens, version: str | None) -> Reply:
    message = choice.message
    text = message.content or None
    if text is None and message.tool_calls:
        # Where a provider has no schema of its own, litellm may ask for the reply as a tool's arguments.
        text = message.tool_calls[0].function.arguments
    if (message.provider_specific_fields or {}).get("phase") == "commentary":
        text = None
    refusal, finish = getattr(message, "refusal", None) or None, choice.finish_reason or "stop"
    return Reply(text, finish, kept.tokens, version, refusal=refusal, placeholders=kept.placeholders)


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
        if "choices" in body:  # it went as a chat after all
            return response
        messages = (entry for entry in objects_in(body.get("output")) if entry.get("type") == "message")
        final = next((message for message in messages if message.get("phase") != "commentary"), {})
        parts = objects_in(final.get("content"))
        text, refusal = ("".join(one.get(key) or "" for one in parts) or None for key in ("text", "refusal"))
        reply = response.replies[0]
        dated = None if body.get("model") == reply.version else body.get("model")
        return replace(response, replies=(replace(reply, text=text, refusal=refusal, dated_version=dated),))


# Telling, from the input tokens that a server reports, that it read only a part of the prompt.


def _fewest_tokens(turns: Sequence[str]) -> int:
    """About the least that any tokenizer makes of these texts."""
    return sum(_PIECE.subn("", turn)[1] for turn in turns)


async def truncation(
    turns: Sequence[str], sent: Mapping[str, Any], response: Response, by_ollama: bool, send: Send
) -> Fault | None:
    """The fault, where the reply is to a prompt that was cut."""
    read = response.tokens.input
    if response.tokens.cached > read:  # this server counts them apart
        read += response.tokens.cached
    if read < _LEAST_CREDIBLE:
        return None
    characters = sum(map(len, turns))
    if not by_ollama and read >= _MARGIN * _ESTIMATED_TOKENS * characters:
        return None
    if read >= _MARGIN * _fewest_tokens(turns):
        if not by_ollama or read not in _OLLAMA_CUTS:
            return None
        # The prompt was cut, or it has this length by chance. A longer one tells which.
        longer = await send(_lengthened(sent))
        if isinstance(longer, Fault):
            return longer
        if longer.tokens.input > read:
            return None
    return Fault(
        "overflow",
        f"the server cut the prompt, and read only {read:,} tokens of its {characters:,} characters. "
        "Give the model a longer context: for Ollama, start the server with a higher "
        "OLLAMA_CONTEXT_LENGTH, since its /v1 route ignores `num_ctx`",
    )


def _lengthened(sent: Mapping[str, Any]) -> dict[str, Any]:
    key, more = "input" if "input" in sent else "messages", "\nOne more line."
    limits = {name: 1 for name in ("max_tokens", "max_completion_tokens") if name in sent}
    if isinstance(sent[key], str):
        return {**sent, key: sent[key] + more}
    return {**sent, **limits, key: [*sent[key], {"role": "user", "content": more}]}


def is_ollama(model: str, endpoint: Sequence[str]) -> bool:
    """As far as can be told before a call."""
    return model.startswith(("ollama/", "ollama_chat/")) or any(_OLLAMA_PORT in place for place in endpoint)


def may_overflow_ollama(turns: Sequence[str]) -> bool:
    """Whether a prompt could be longer than the smallest context that Ollama has had by default."""
    return _fewest_tokens(turns) > _SMALLEST_OLLAMA_DEFAULT / 2
