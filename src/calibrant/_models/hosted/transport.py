"""One attempt at one call through litellm. These functions may run on a worker in another process."""

import asyncio
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from calibrant._errors import CalibrantError
from calibrant._models.hosted.faults import Fault, classify
from calibrant._models.hosted.litellm_import import load_litellm
from calibrant._models.hosted.replies import Reply, Response, Token
from calibrant._models.hosted.secrets import endpoint_of
from calibrant._rubric.blocks import Price

_LEAST_LOGPROB = -14.0  # under one in a million
_OPENS_VALUE = re.compile(r'[:\]][\s"*]*$')


@dataclass(frozen=True)
class ModelInfo:
    """What litellm's bundled list says of a model."""

    price: Price | None = None
    reasons: bool = False
    most_output_tokens: int | None = None


async def describe(model: str) -> ModelInfo:
    # `get_model_info` would ask Ollama or the Hugging Face hub over the network, so read the list itself.
    listing = load_litellm().model_cost
    provider, _, name = model.partition("/")
    entry = listing.get(model)
    if entry is None and name in listing:
        listed_provider = listing[name].get("litellm_provider", "").partition("-")[0]
        if listed_provider == provider:
            entry = listing[name]
    if entry is None:
        return ModelInfo()
    return ModelInfo(
        price=_listed_price(entry),
        reasons=bool(entry.get("supports_reasoning")),
        most_output_tokens=entry.get("max_output_tokens"),
    )


def _listed_price(entry: Mapping[str, Any]) -> Price | None:
    input_rate = entry.get("input_cost_per_token")
    output_rate = entry.get("output_cost_per_token")
    if input_rate is None or output_rate is None:
        return None
    # litellm lists a price of 0 for models that it has no price for.
    if not input_rate and not output_rate:
        return None
    cached_rate = entry.get("cache_read_input_token_cost")
    cached_input = None if cached_rate is None else cached_rate * 1e6
    return Price(input=input_rate * 1e6, output=output_rate * 1e6, cached_input=cached_input)


async def send(arguments: Mapping[str, Any], refusable: tuple[str, ...]) -> Response | Fault:
    """Call `litellm.acompletion`. `refusable` names the parameters that a fault may be blamed on."""
    litellm = load_litellm()
    # Retries belong to the caller alone, and a parameter must never be dropped without its knowing.
    ours = {"max_retries": 0, "num_retries": 0, "drop_params": False, **_stand_in_key(arguments)}
    call = asyncio.ensure_future(litellm.acompletion(**arguments, **ours))
    try:
        # The HTTP stack can swallow a cancellation, and a run that was stopped would then go on paying.
        answer = await asyncio.shield(call)
    except asyncio.CancelledError:
        call.cancel()
        raise
    except Exception as error:
        return classify(error, arguments, refusable)
    if not answer.choices:
        return Fault("transient", "the response held no reply")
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
    places = _part(getattr(choice, "logprobs", None), "content")
    tokens = tuple(_tokens(places)) if places else None
    return Reply(text, choice.finish_reason or "stop", tokens, version)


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
