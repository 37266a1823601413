"""What a call sends: the user's parameters less those that were refused, and a limit on output tokens."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from calibrant._answer import warn
from calibrant._commands import option
from calibrant._data.cells import plain
from calibrant._data.images import MARKER, content_parts
from calibrant._errors import CalibrantError
from calibrant._models.hosted.faults import Fault
from calibrant._models.hosted.prices import ModelInfo, likely_input_tokens
from calibrant._rubric.blocks import Price

_TIMEOUT_SECONDS, _REASONING_TIMEOUT_SECONDS = 120, 600
ANSWER_TOKENS = 1024
THINKING_TOKENS = 8192
_LEAST_TOKENS = 128  # a short reason and a score

_NAMES_ALLOWANCE = re.compile(
    r"max_(?:\w+_)?tokens|(?:output|completion) tokens|in the (?:completion|output)|requested \d", re.I
)
# As Groq, OpenAI and vLLM word them. Where a provider says it otherwise, halving finds the room.
_MOST_TOKENS = re.compile(r"(?:\blimit|context length is) (\d+)", re.I)
_PROMPT_TOKENS = re.compile(r"(\d+) (?:input tokens|in the messages|of text input)", re.I)
_BOTH_TOKENS = re.compile(r"Requested (\d+)")

# Providers take up to 20 candidates a token; some take no more than 5.
_TOP_LOGPROBS, _FEWER_TOP_LOGPROBS = 10, 5
_WITHOUT = {
    "logprobs": "scores are the written levels",
    "temperature": "the model's own default applies",
    "n": "each sample is a call of its own",
    "response_format": "the reply's form is asked for in words alone",
}
_LIMITS = ("max_tokens", "max_completion_tokens")


@dataclass(frozen=True)
class Prompt:
    turns: tuple[str, ...]  # the user's and the assistant's by turns, the user's first
    schema: Mapping[str, Any]  # of the reply, or a decision model's `questions`
    logprobs: bool = False
    room: int = 1  # times the usual limit on output tokens
    repeat: int = 0  # tells apart requests that are the same on purpose
    shared: int = 0  # characters at the start that other prompts have too
    temperature: float | None = None  # in place of the connection's


@dataclass(frozen=True)
class Connection:
    model: str
    api_base: str | None
    api_key: str | None
    params: Mapping[str, Any]
    price: Price | None
    needs_logprobs: bool = False
    decides: bool = False  # it is asked by the decisions route
    role: str = "judge"  # what messages call it


class Parameters:
    """One model's, for a run. They change as the provider or litellm turns out to refuse some."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.dropped: set[str] = set()
        self.reasons = bool(_reasoning_asked(connection.params))
        self._forced: set[str] = set()
        self._fewer_candidates = False
        self._renamed_limit = "max_completion_tokens" in connection.params
        self._most_output_tokens: int | None = None
        self._fitting_total: int | None = None  # of input and output, where the provider has such a limit

    def described(self, info: ModelInfo) -> None:
        self._most_output_tokens = info.entry.get("max_output_tokens")
        if _reasoning_asked(self._connection.params) is None:
            self.reasons = info.reasons

    @property
    def dropped_from_replies(self) -> tuple[str, ...]:
        """Without `n` the samples take more calls, and are the same."""
        return tuple(sorted(self.dropped - {"n"}))

    def arguments(self, prompt: Prompt, samples: Sequence[int], limit: int) -> dict[str, Any]:
        """For litellm's `completion` or `decisions`, as they are to be sent now."""
        connection = self._connection
        wanted: dict[str, Any] = {
            "model": connection.model,
            "timeout": _REASONING_TIMEOUT_SECONDS if self.reasons else _TIMEOUT_SECONDS,
            **{name: value for name, value in connection.params.items() if name not in _LIMITS},
        }
        if connection.api_base:
            wanted["api_base"] = connection.api_base
        if connection.api_key:
            wanted["api_key"] = connection.api_key
        if connection.decides:
            questions = plain(prompt.schema["questions"])
            return wanted | {"input": _decision_input(plain(prompt.turns[0])), "questions": questions}
        wanted |= {
            "messages": _messages(connection.model, prompt),
            "max_completion_tokens" if self._renamed_limit else "max_tokens": limit,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "judgment", "strict": True, "schema": prompt.schema},
            },
        }
        candidates = wanted.pop("top_logprobs", _TOP_LOGPROBS)
        if prompt.logprobs and "logprobs" not in self.dropped:
            if self._fewer_candidates:
                candidates = min(candidates, _FEWER_TOP_LOGPROBS)
            wanted |= {"logprobs": True, "top_logprobs": candidates}
        if len(samples) > 1:
            wanted["n"] = len(samples)
        if prompt.temperature is not None:
            wanted["temperature"] = prompt.temperature
        if isinstance(wanted.get("seed"), int):
            # One seed for every call would make the samples copies of each other.
            wanted["seed"] += samples[0] + 1000 * prompt.repeat
        if self._forced:
            wanted["allowed_openai_params"] = sorted(self._forced)
        return {name: value for name, value in wanted.items() if name not in self.dropped}

    def concede(self, fault: Fault, sent: Mapping[str, Any]) -> None:
        """Change what is sent so that this refusal does not come again, or raise where that cannot be."""
        for name in fault.refused:
            if name == "top_logprobs" and "logprobs" in fault.refused:
                continue
            if name == "top_logprobs" and sent[name] > _FEWER_TOP_LOGPROBS and not fault.by_litellm:
                self._fewer_candidates = True
            elif name in ("logprobs", "top_logprobs"):
                self.drop(["logprobs"], fault.message)
            elif name in _WITHOUT:
                self.drop([name], fault.message)
            elif name == "max_tokens":
                self._renamed_limit = True
            elif fault.by_litellm and name not in sent.get("allowed_openai_params", ()):
                # litellm cannot tell what a deployment's own name stands for; the provider can.
                self._forced.add(name)
            elif len(fault.refused) == 1 or not _WITHOUT.keys() & fault.refused:
                raise CalibrantError(
                    f"{self._connection.model} refuses the parameter `{name}`: {fault.message}. "
                    "Remove or correct it."
                )

    def drop(self, names: Iterable[str], why: str) -> None:
        model = self._connection.model
        for name in sorted(set(names) - self.dropped):
            if name == "logprobs" and self._connection.needs_logprobs:
                raise CalibrantError(
                    f"{model} gives no logprobs ({why}). Set {option('method')} to auto, direct or samples."
                )
            self.dropped.add(name)
            message = f"{model} does not take `{name}`, so {_WITHOUT[name]} ({why})."
            warn("parameter_dropped", message, model, parameter=name)

    def limit(self, prompt: Prompt) -> int:
        """How many output tokens to allow."""
        params = self._connection.params
        usual = int(params.get("max_tokens") or params.get("max_completion_tokens") or 0)
        if not usual:
            thinking = params.get("thinking")
            budget = thinking.get("budget_tokens", 0) if isinstance(thinking, Mapping) else 0
            usual = ANSWER_TOKENS + (max(THINKING_TOKENS, budget) if self.reasons else 0)
        wanted = usual * prompt.room
        if self._fitting_total is not None and prompt.room == 1:
            left = self._fitting_total - likely_input_tokens(prompt.turns)
            wanted = min(wanted, max(ANSWER_TOKENS, left))
        return min(wanted, self._most_output_tokens or wanted)

    def fitted(self, prompt: Prompt, limit: int) -> None:
        """A lowered limit was taken, so later calls need not be refused first."""
        self._fitting_total = max(likely_input_tokens(prompt.turns) + limit, self._fitting_total or 0)
        model = self._connection.model
        warn("fewer_output_tokens", f"{model} has room for fewer output tokens, so calls allow fewer.", model)


def _messages(model: str, prompt: Prompt) -> list[dict[str, Any]]:
    """`plain` replaces half of an emoji, which a tool that cut a string left, and which cannot be encoded."""
    messages: list[dict[str, Any]] = []
    for role, turn in zip(cycle(("user", "assistant")), map(plain, prompt.turns)):
        has_images = role == "user" and MARKER.search(turn)
        messages.append({"role": role, "content": content_parts(turn) if has_images else turn})
    # Claude caches a prefix only where it is marked; other providers find it themselves.
    if prompt.shared and ("claude" in model or "anthropic" in model):
        text = plain(prompt.turns[0])
        ends = [one.end() for one in MARKER.finditer(text) if one.start() < prompt.shared]
        cut = max([prompt.shared, *ends])  # never inside a marker
        *shared, last = content_parts(text[:cut])
        last["cache_control"] = {"type": "ephemeral"}
        messages[0]["content"] = [*shared, last, *content_parts(text[cut:])]
    return messages


def _decision_input(text: str) -> str | list[dict[str, Any]]:
    """That route has the parts of OpenAI's Responses API."""
    parts = content_parts(text)
    for part in parts:
        part["type"] = "input_text" if "text" in part else "input_image"
        if "image_url" in part:
            part["image_url"] = part["image_url"]["url"]
    return [{"role": "user", "content": parts}] if MARKER.search(text) else text


def lowered(fault: Fault) -> int | None:
    """A limit to try next, where the provider counted the last against its context or its quota."""
    limit = fault.limit
    if fault.kind != "overflow" or limit is None or not _NAMES_ALLOWANCE.search(fault.message):
        return None
    lower = limit // 2
    left = _room_left(limit, fault.message)
    # The count of the prompt may be only a lower bound, so a step must be a real one.
    if left is not None and left < limit:
        lower = min(left, limit * 3 // 4)
    return lower if lower >= _LEAST_TOKENS else None


def _room_left(limit: int, message: str) -> int | None:
    most = _MOST_TOKENS.search(message)
    if most is None:
        return None
    if prompt := _PROMPT_TOKENS.search(message):
        return int(most[1]) - int(prompt[1])
    if both := _BOTH_TOKENS.search(message):
        return int(most[1]) - (int(both[1]) - limit)
    return None


def _reasoning_asked(params: Mapping[str, Any]) -> bool | None:
    """None where the parameters leave it to the model."""
    choices = []
    for name, key in (("reasoning_effort", "effort"), ("thinking", "type")):
        value = params.get(name)
        if isinstance(value, Mapping):
            value = value.get(key, "enabled")
        if value is not None:
            choices.append(value not in ("none", "disable", "disabled", False))
    return any(choices) if choices else None
