"""From a provider's logprobs to the few tokens that a reply keeps.

They are hundreds of small objects, which OpenAI's SDK and then litellm would each check and copy, for half of
a call's processor time. So litellm is given a client that takes them out of the response first.
"""

import asyncio
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic_core import from_json

from calibrant._models.hosted.litellm_import import load_litellm
from calibrant._models.hosted.replies import Token

if TYPE_CHECKING:
    import httpx
    from openai import AsyncOpenAI, OpenAI

# One token of a reply, in OpenAI's shape: `token`, `logprob` and `top_logprobs`.
Place = Mapping[str, Any]

_LEAST_LOGPROB = -14.0  # under one in a million
_PLACEHOLDER_LOGPROB = -9999
_OPENS_VALUE = re.compile(r'[:\]][\s"*]*$')
_DIGIT_OR_COLON = re.compile(r"[\d:]")

# Any other argument might send the call elsewhere, or with other credentials, than this client would.
_PLAIN_ARGUMENTS = {
    *("model", "messages", "timeout", "api_base", "api_key", "allowed_openai_params", "response_format"),
    *("logprobs", "top_logprobs", "temperature", "top_p", "seed", "n", "max_tokens", "max_completion_tokens"),
    *("reasoning_effort", "service_tier", "extra_body", "user"),
}
# And so might any of these, where the program has set it on litellm itself.
_GLOBALS = ("api_base", "api_key", "openai_key", "aclient_session", "model_alias_map", "model_fallbacks")


class KeptTokens(NamedTuple):
    tokens: tuple[Token, ...] | None = None
    placeholders: bool = False  # the provider gave logprobs that say nothing


# The list that gets each choice's tokens, if a task's call goes through one of these clients.
TAKEN: ContextVar[list[KeptTokens]] = ContextVar("logprobs")


def kept_tokens(logprobs: object) -> KeptTokens:
    """From a choice's `logprobs`."""
    places = logprobs.get("content") if isinstance(logprobs, Mapping) else None
    if not places:
        return KeptTokens()
    if _are_placeholders(places):
        return KeptTokens(placeholders=True)
    return KeptTokens(tuple(_tokens(places)))


def _are_placeholders(places: Sequence[Place]) -> bool:
    """DeepSeek gives 0 for each token that it wrote and -9999 for all others, however unsure it was."""
    seen = set()
    for place in places:
        for candidate in (place, *(place.get("top_logprobs") or ())):
            logprob = candidate.get("logprob") or 0
            if _PLACEHOLDER_LOGPROB < logprob < 0:
                return False
            seen.add(logprob)
    return min(seen) < 0


def _tokens(places: Sequence[Place]) -> Iterator[Token]:
    """Keep candidates only where a score could stand, and join the rest, to keep the cache small."""
    plain = ""
    recent = ":"
    for place in places:
        text = place.get("token") or ""
        if _OPENS_VALUE.search(recent) or _DIGIT_OR_COLON.search(text):
            if plain:
                yield plain, ()
            plain = ""
            yield text, _candidates(place, text)
        else:
            plain += text
        recent = (recent + text)[-8:]
    if plain:
        yield plain, ()


def _candidates(place: Place, emitted: str) -> tuple[tuple[str, float], ...]:
    """The likely tokens for a place, with their log probabilities. The top ones may lack the emitted one."""
    tops = [(top.get("token"), top.get("logprob")) for top in place.get("top_logprobs") or ()]
    if tops and all(token != emitted for token, _ in tops):
        tops.append((emitted, place.get("logprob")))
    known = [(token, logprob) for token, logprob in tops if token and logprob is not None]
    return tuple((token, logprob) for token, logprob in known if logprob > _LEAST_LOGPROB)


def client_for(arguments: Mapping[str, Any], blocking: bool) -> "AsyncOpenAI | OpenAI | None":
    """None leaves the choice to litellm."""
    if not arguments.get("logprobs") or not arguments.keys() <= _PLAIN_ARGUMENTS:
        return None
    if any(getattr(load_litellm(), name) for name in _GLOBALS):
        return None
    key = arguments.get("api_key") or os.environ.get("OPENAI_API_KEY")
    if not key or not _is_openais(arguments["model"]):
        return None
    base = arguments.get("api_base") or os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE")
    if blocking:
        return _blocking_client(os.getpid(), base or None, key)
    return _client(asyncio.get_running_loop(), base or None, key)


@lru_cache(maxsize=16)
def _is_openais(model: str) -> bool:
    if "/" in model and not model.startswith("openai/"):
        return False  # asking litellm of some providers' models starts a login
    _, provider, _, _ = load_litellm().get_llm_provider(model)
    return bool(provider == "openai")


@lru_cache(maxsize=16)
def _client(loop: asyncio.AbstractEventLoop, base: str | None, key: str) -> "AsyncOpenAI":
    """One for each loop, since its connections belong to one."""
    from openai import AsyncOpenAI

    async def take_logprobs(response: "httpx.Response") -> None:
        _restock(response, await _twin(response).aread())

    # litellm's own HTTP client has its settings for certificates and proxies.
    handler = load_litellm().AsyncHTTPHandler(event_hooks={"response": [take_logprobs]})
    return AsyncOpenAI(api_key=key, base_url=base, http_client=handler.client, max_retries=0)


@lru_cache(maxsize=16)
def _blocking_client(process: int, base: str | None, key: str) -> "OpenAI":
    from openai import OpenAI

    client = load_litellm().HTTPHandler().client
    client.event_hooks["response"].append(lambda response: _restock(response, _twin(response).read()))
    return OpenAI(api_key=key, base_url=base, http_client=client, max_retries=0)


def _twin(response: "httpx.Response") -> "httpx.Response":
    """A response can be read only once, so its twin is read, and it gets a new stream."""
    import httpx

    return httpx.Response(200, headers=response.headers, stream=response.stream, request=response.request)


def _restock(response: "httpx.Response", body: bytes) -> None:
    import httpx

    if response.is_success and b'"top_logprobs"' in body:
        # A body of any other shape is left for litellm to read or refuse.
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            document = from_json(body)
            kept = [kept_tokens(choice.pop("logprobs")) for choice in document["choices"]]
            TAKEN.get().extend(kept)
            body = json.dumps(document).encode()
    response.headers.pop("content-encoding", None)
    response.stream = httpx.ByteStream(body)
