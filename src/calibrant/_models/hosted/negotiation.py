"""The parameters of a run's calls, less those that the provider or litellm turned out to refuse."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from calibrant._errors import CalibrantError
from calibrant._models.hosted.faults import Fault
from calibrant._notices import warn

# Providers take up to 20 candidates a token; some take no more than 5.
_TOP_LOGPROBS, _FEWER_TOP_LOGPROBS = 10, 5
_WITHOUT = {
    "logprobs": "scores are the written levels",
    "temperature": "the model's own default applies",
    "n": "each sample is a call of its own",
    "response_format": "the reply's form is asked for in words alone",
}
_LIMITS = ("max_tokens", "max_completion_tokens")


@dataclass
class Negotiation:
    model: str
    params: Mapping[str, Any]
    needs_logprobs: bool = False
    dropped: set[str] = field(default_factory=set)
    _forced: set[str] = field(default_factory=set)
    _fewer_candidates: bool = False
    _renamed_limit: bool = False

    @property
    def users_limit(self) -> int | None:
        for name in _LIMITS:
            if name in self.params:
                return int(self.params[name])
        return None

    def arguments(
        self, schema: Mapping[str, Any], logprobs: bool, samples: int, limit: int
    ) -> dict[str, Any]:
        """The parameters to send now."""
        wanted = {name: value for name, value in self.params.items() if name not in _LIMITS}
        if self._renamed_limit or "max_completion_tokens" in self.params:
            wanted["max_completion_tokens"] = limit
        else:
            wanted["max_tokens"] = limit
        wanted["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "judgment", "strict": True, "schema": schema},
        }
        candidates = wanted.pop("top_logprobs", _TOP_LOGPROBS)
        if logprobs and "logprobs" not in self.dropped:
            if self._fewer_candidates:
                candidates = min(candidates, _FEWER_TOP_LOGPROBS)
            wanted["logprobs"] = True
            wanted["top_logprobs"] = candidates
        if samples > 1:
            wanted["n"] = samples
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
                    f"{self.model} refuses the parameter `{name}`: {fault.message}. Remove or correct it."
                )

    def drop(self, names: Iterable[str], why: str) -> None:
        for name in sorted(set(names) - self.dropped):
            if name == "logprobs" and self.needs_logprobs:
                raise CalibrantError(
                    f"{self.model} gives no logprobs ({why}). Use --method auto, direct or samples."
                )
            self.dropped.add(name)
            warn(f"{self.model} does not take `{name}`, so {_WITHOUT[name]} ({why}).")
