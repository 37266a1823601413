"""One attempt at one call through litellm. These functions may run on a worker in another process."""

import asyncio
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from calibrant._errors import CalibrantError
from calibrant._models.hosted.faults import Fault, classify
from calibrant._models.hosted.listing import uses_responses_api
from calibrant._models.hosted.litellm_import import load_litellm
from calibrant._models.hosted.replies import Reply, Response, Token
from calibrant._models.hosted.responses_api import Listener
from calibrant._models.hosted.secrets import endpoint_of

_LEAST_LOGPROB = -14.0  # under one in a million
_PLACEHOLDER_LOGPROB = -9999
# The client's own time-out comes first, since it can tell a server that was never reached.
_GRACE_SECONDS = 0.5
_OPENS_VALUE = re.compile(r'[:\]][\s"*]*$')


async def send(arguments: Mapping[str, Any], refusable: tuple[str, ...]) -> Response | Fault:
    """Call `litellm.acompletion`. `refusable` names the parameters that a fault may be blamed on."""
    load_litellm()  # before the clock starts
    call = asyncio.ensure_future(_call(arguments, refusable))
    try:
        # The client's time-out is for each read, so a server that trickles bytes would never meet it.
        async with asyncio.timeout(arguments["timeout"] + _GRACE_SECONDS):
            # The HTTP stack can swallow a cancellation, and a run that was stopped would then go on paying.
            return await asyncio.shield(call)
    except TimeoutError:
        return Fault("timeout", "the call timed out")
    finally:
        call.cancel()


async def _call(arguments: Mapping[str, Any], refusable: tuple[str, ...]) -> Response | Fault:
    # Retries belong to the caller alone, and a parameter must never be dropped without its knowing.
    ours: dict[str, Any] = {"max_retries": 0, "num_retries": 0, "drop_params": False}
    ours |= _stand_in_key(arguments)
    listener = None
    if uses_responses_api(arguments["model"]):
        listener = Listener()
        ours["success_callback"] = [listener.on_success]
    try:
        answer = await load_litellm().acompletion(**arguments, **ours)
    except Exception as error:
        return classify(error, arguments, refusable)
    if not answer.choices:
        return Fault("transient", "the response held no reply")
    if listener is None:
        return _response(answer)
    return await listener.completed(_response(answer))


def _response(answer: Any) -> Response:
    usage = getattr(answer, "usage", None)
    input_details = getattr(usage, "prompt_tokens_details", None)
    output_details = getattr(usage, "completion_tokens_details", None)
    return Response(
        replies=tuple(_reply(choice, answer.model) for choice in answer.choices),
        input_tokens=getattr(usage, "prompt_tokens", None) or None,
        output_tokens=getattr(usage, "completion_tokens", 0) or 0,
        cached_input_tokens=getattr(input_details, "cached_tokens", 0) or 0,
        thought=bool(getattr(output_details, "reasoning_tokens", 0)),
        cost=answer.hidden_params.get("response_cost") or None,
        written_input_tokens=getattr(input_details, "cache_write_tokens", 0) or 0,
        by_ollama=getattr(answer, "system_fingerprint", None) == "fp_ollama",
    )


async def send_from_worker(
    arguments: Mapping[str, Any], refusable: tuple[str, ...], endpoint: list[str]
) -> Response | Fault:
    """`send`, unless this process's environment leads elsewhere than the cache and the signature say."""
    workers_endpoint = endpoint_of(arguments["model"], arguments.get("api_base"), {})
    if workers_endpoint != endpoint:
        theirs, ours = _in_words(workers_endpoint), _in_words(endpoint)
        raise CalibrantError(
            f"A worker's environment gives {arguments['model']} another endpoint ({theirs}) than this one "
            f"does ({ours}). Name the endpoint with --api-base."
        )
    return await send(arguments, refusable)


def _in_words(endpoint: list[str]) -> str:
    return " and ".join(endpoint) or "the provider's usual one"


def _stand_in_key(arguments: Mapping[str, Any]) -> dict[str, str]:
    """OpenAI's client insists on a key, which a server of one's own may not have."""
    if "api_key" in arguments or os.environ.get("OPENAI_API_KEY") or load_litellm().api_key:
        return {}
    if "api_base" in arguments and arguments["model"].startswith("openai/"):
        return {"api_key": "none"}
    return {}


def _reply(choice: Any, version: str | None) -> Reply:
    message = choice.message
    text = message.content or None
    if text is None and message.tool_calls:
        # Where a provider has no schema of its own, litellm may ask for the reply as a tool's arguments.
        text = message.tool_calls[0].function.arguments
    if _part(message.provider_specific_fields, "phase") == "commentary":
        text = None
    places = _part(getattr(choice, "logprobs", None), "content")
    tokens = None
    placeholders = bool(places) and _are_placeholders(places)
    if places and not placeholders:
        tokens = tuple(_tokens(places))
    refusal = getattr(message, "refusal", None) or None
    return Reply(
        text, choice.finish_reason or "stop", tokens, version, refusal=refusal, placeholders=placeholders
    )


def _are_placeholders(places: list[Any]) -> bool:
    """DeepSeek gives 0 for each token that it wrote and -9999 for all others, however unsure it was."""
    seen = set()
    for place in places:
        for candidate in (place, *(_part(place, "top_logprobs") or ())):
            logprob = _part(candidate, "logprob") or 0
            if _PLACEHOLDER_LOGPROB < logprob < 0:
                return False
            seen.add(logprob)
    return min(seen) < 0


def _tokens(places: list[Any]) -> Iterator[Token]:
    """Keep candidates only where a score could stand, and join the rest, to keep the cache small."""
    plain = ""
    recent = ":"
    for place in places:
        text = _part(place, "token") or ""
        if _OPENS_VALUE.search(recent) or re.search(r"[\d:]", text):
            if plain:
                yield plain, ()
            plain = ""
            yield text, _candidates(place, text)
        else:
            plain += text
        recent = (recent + text)[-8:]
    if plain:
        yield plain, ()


def _candidates(place: Any, emitted: str) -> tuple[tuple[str, float], ...]:
    """The likely tokens for a place, with their log probabilities. The top ones may lack the emitted one."""
    tops = [(_part(top, "token"), _part(top, "logprob")) for top in _part(place, "top_logprobs") or ()]
    if tops and all(token != emitted for token, _ in tops):
        tops.append((emitted, _part(place, "logprob")))
    likely = []
    for token, logprob in tops:
        if token and logprob is not None and logprob > _LEAST_LOGPROB:
            likely.append((token, logprob))
    return tuple(likely)


def _part(holder: Any, name: str) -> Any:
    """litellm gives logprobs as objects for some providers and as dicts for others."""
    return holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)
