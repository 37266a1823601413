"""Keeping keys out of files, logs and messages, and knowing a call's endpoint without litellm."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

_SECRET_NAME = re.compile(r"key|token(?!s)|secret|passw|credential|auth|header|cookie", re.IGNORECASE)
# Narrower, since `thinking_token_budget` must not drop out of the cache key and the signature.
_SECRET_PARAM = re.compile(
    r"(key|token|auth|headers?)$|secret|passw|credential|authoriz|cookie", re.IGNORECASE
)
_ENDPOINT_NAME = re.compile(
    r"api_base|base_url|endpoint|deployment_id|region|location|project", re.IGNORECASE
)
_OPERATIONAL = ("timeout", "user", "metadata", "organization", "ssl_verify", "service_tier")
_KEY_SHAPES = re.compile(
    r"\bsk-[\w*.-]{6,}|(?<=://)[^/\s@]+(?=@)|(?<=key=)[^&\s'\"]+|(?<=token=)[^&\s'\"]+|(?<=bearer )\S{8,}",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 6


def shaping_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that can change a reply. Only these are hashed or stored."""
    return {name: _without_secrets(value) for name, value in params.items() if _shapes_reply(name)}


def _shapes_reply(name: str) -> bool:
    if _SECRET_PARAM.search(name) or _ENDPOINT_NAME.search(name):
        return False
    return name not in _OPERATIONAL and not name.startswith(("aws_", "azure_"))


def _without_secrets(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_secrets(value[key]) for key in value if not _SECRET_PARAM.search(str(key))}
    if isinstance(value, list | tuple):
        return [_without_secrets(part) for part in value]
    return value


def holds_secret(params: Mapping[str, Any]) -> bool:
    return any(_secret_values(params))


def endpoint_of(model: str, api_base: str | None, params: Mapping[str, Any]) -> list[str]:
    """Whatever flags and the environment say about where a call goes, less any credentials."""
    provider = "anthropic" if "claude" in model else "openai"
    if "/" in model:
        provider = model.partition("/")[0]
    prefix = provider.upper().removesuffix("_CHAT")
    variables = [os.environ.get(f"{prefix}_{name}") for name in ("BASE_URL", "API_BASE")]
    places = [api_base] if api_base else [place for place in variables if place]
    for name, value in sorted(params.items()):
        if _ENDPOINT_NAME.search(name):
            places.append(str(value))
    without_keys = [_KEY_SHAPES.sub("", place).rstrip("/") for place in places]
    return list(dict.fromkeys(without_keys))


def unsendable_keys(given: Mapping[str, Any]) -> list[str]:
    """The parameters and variables whose key has a character that no HTTP header can hold."""
    names = set()
    for name, value in {**os.environ, **given}.items():
        for secret in _secret_values({name: value}):
            if not (secret.isascii() and secret.isprintable()) or secret != secret.strip():
                names.add(name)
    # Another variable may rightly hold several lines, as a key for SSH does.
    provider = re.split("[/_]", given.get("model", ""))[0].upper()
    return sorted([name for name in names if name in given or name.startswith(provider)] or names)


def redact(text: str, given: Mapping[str, Any]) -> str:
    """Text without the secrets of the environment or of a call's arguments, or anything shaped like one."""
    known = {*_secret_values(os.environ), *_secret_values(given)}
    for secret in sorted(known, key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return _KEY_SHAPES.sub("[hidden]", text)


def _secret_values(named: Mapping[str, Any], hidden: bool = False) -> Iterator[str]:
    for name, value in named.items():
        secret = hidden or bool(_SECRET_NAME.search(str(name)))
        if isinstance(value, Mapping):
            yield from _secret_values(value, secret)
        elif secret and isinstance(value, str) and len(value) >= _SHORTEST_SECRET:
            yield value
