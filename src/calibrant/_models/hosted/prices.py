"""What litellm's bundled list says of a model, and what calls cost."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from calibrant._data.images import MARKER
from calibrant._models.hosted.litellm_import import load_litellm
from calibrant._models.hosted.replies import Tokens
from calibrant._rubric.blocks import Price

_WRAPPING_TOKENS = 64  # roles, separators and the like
_BYTES_A_TOKEN = 4
# Claude's rule, up to where it scales an image down. The others' are near it, and all stay under the bound.
_PIXELS_A_TOKEN, _USUAL_IMAGE_TOKENS, _IMAGE_ALLOWANCE = 750, (258, 1600), 6500
_USUAL_WRITE_FACTOR = 1.25  # Claude's, for a model that is not listed
_BATCH_FACTOR = 0.5  # of a price that the user gave
# Parts of a name that choose one of the provider's APIs, and not another model.
_ROUTE = re.compile(r"(?<=/)(?:responses|converse|converse_like|invoke|chat_completions)/")
_REGION = re.compile(r"(?<=^bedrock/)[a-z]{2}(?:-[a-z]+)+-\d/")
_SEEING = re.compile(r"(?i)vl|vision|llava|pixtral|gemma-?3|llama-?4|claude|gemini|grok-4|gpt-(4o|4\.1|5)")


@dataclass(frozen=True)
class ModelInfo:
    name: str
    entry: Mapping[str, Any]  # in litellm's list, and empty for a model that is not there

    @property
    def priced(self) -> bool:
        # litellm lists a price of 0 for models that it has no price for.
        rates = [self.entry.get("input_cost_per_token"), self.entry.get("output_cost_per_token")]
        return None not in rates and any(rates)

    @property
    def blind(self) -> bool:
        """A model that is not listed may well see images, and many that do are listed with no word on it."""
        return bool(self.entry) and not self.entry.get("supports_vision", _SEEING.search(self.name))

    @property
    def only_decides(self) -> bool:
        return self.entry.get("mode") in ("decisions", "evaluation")

    @property
    def decides(self) -> bool:
        """A chat model may offer the decisions route too."""
        return self.only_decides or "/v1/decisions" in self.entry.get("supported_endpoints", ())

    def for_decisions(self) -> "ModelInfo":
        """Such a model lists that route's prices under keys of their own."""
        suffix = "_decisions"
        prices = {key.removesuffix(suffix): rate for key, rate in self.entry.items() if key.endswith(suffix)}
        return replace(self, entry={**self.entry, **prices})

    @property
    def reasons(self) -> bool:
        """Unless it is told not to."""
        effort = self.entry.get("default_reasoning_effort")
        return bool(self.entry.get("supports_reasoning")) and effort != "none"

    @property
    def write_factor(self) -> float:
        """Times the price of input, for a token that is put in the provider's prompt cache."""
        rate = self.entry.get("input_cost_per_token")
        if not rate:
            return _USUAL_WRITE_FACTOR
        return float((self.entry.get("cache_creation_input_token_cost") or rate) / rate)


async def describe(model: str) -> ModelInfo:
    """This imports litellm, and may run on a worker in another process."""
    return ModelInfo(model, dict(_entry(model)))


def uses_responses_api(model: str) -> bool:
    return "responses/" in model or _entry(model).get("mode") == "responses"


def _entry(model: str) -> Mapping[str, Any]:
    # `get_model_info` would ask Ollama or the Hugging Face hub over the network, so read the list itself.
    listing: Mapping[str, Mapping[str, Any]] = load_litellm().model_cost
    without_route = _ROUTE.sub("", model)
    without_region = _REGION.sub("", without_route)
    for name in (model, without_route, without_region):
        if name in listing:
            return listing[name]
    provider, _, name = without_region.partition("/")
    entry = listing.get(name, {})
    if _family(entry.get("litellm_provider", "")) == _family(provider):
        return entry
    return {}


def _family(provider: str) -> str:
    """The list has `bedrock_converse`, `cohere_chat` and `vertex_ai-language-models`."""
    return re.sub(r"(_converse|_chat|_beta|-.*)$", "", provider)


@dataclass(frozen=True)
class Pricing:
    """What one judge's calls cost: by the user's own price, or else by litellm's for the tier and length."""

    info: ModelInfo
    own: Price | None
    service_tier: str | None
    batch: bool

    @property
    def known(self) -> bool:
        return self.own is not None or self.info.priced

    def cost(self, tokens: Tokens) -> float | None:
        if self.own is not None:
            charged = tokens.input + tokens.written * (self.info.write_factor - 1)
            cost = cost_of(self.own, charged, tokens.output, tokens.cached)
            return cost * _BATCH_FACTOR if self.batch else cost
        return self._listed_cost(tokens) if self.info.priced else None

    def most_cost(self, texts: Sequence[str], output_tokens: int, *, cacheable: bool) -> float:
        """No tokenizer makes more than one token of a byte, so this bound needs none."""
        most = _bytes_in(texts) + _WRAPPING_TOKENS + _image_tokens(texts, self.info.name, at_most=True)
        written = most if cacheable and self.info.write_factor > 1 else 0
        tokens = Tokens(most, output_tokens, written=written)
        # The cheap hours may end before the call does.
        entry = {key: rate for key, rate in self.info.entry.items() if key != "off_peak_pricing"}
        peak = replace(self, info=replace(self.info, entry=entry))
        # A provider that cannot serve the tier asked for serves, and bills, its usual one.
        return max(peak.cost(tokens) or 0.0, replace(peak, service_tier=None).cost(tokens) or 0.0)

    def price(self) -> Price | None:
        """For a short prompt."""
        if self.own is not None or not self.info.priced:
            return self.own
        input_cost, output_cost = self._listed_cost(Tokens(1000, 0)), self._listed_cost(Tokens(0, 1000))
        return Price(input=1000 * input_cost, output=1000 * output_cost)

    def _listed_cost(self, tokens: Tokens) -> float:
        if self.batch:
            asked: dict[str, Any] = {"call_type": "retrieve_batch"}
        else:
            # Given the entry, litellm does not look the model up, which for some providers starts a login.
            asked = {"requested_model_info_override": self.info.entry, "service_tier": self.service_tier}
        costs = load_litellm().cost_per_token(
            model=self.info.name,
            custom_llm_provider=_family(self.info.entry.get("litellm_provider", "")),
            prompt_tokens=tokens.input,
            completion_tokens=tokens.output,
            cache_read_input_tokens=tokens.cached,
            cache_creation_input_tokens=tokens.written,
            **asked,
        )
        return float(sum(costs))


def cost_of(price: Price, input_tokens: float, output_tokens: float, cached_input_tokens: float = 0) -> float:
    cached_rate = price.input if price.cached_input is None else price.cached_input
    fresh = input_tokens - cached_input_tokens
    return (fresh * price.input + cached_input_tokens * cached_rate + output_tokens * price.output) / 1e6


def likely_input_tokens(texts: Sequence[str], model: str = "") -> int:
    return _bytes_in(texts) // _BYTES_A_TOKEN + _image_tokens(texts, model)


def _image_tokens(texts: Sequence[str], model: str, *, at_most: bool = False) -> int:
    tokens, (least, most) = 0, _USUAL_IMAGE_TOKENS
    for _, *sides, _ in MARKER.findall("".join(texts)):
        by_area = math.prod(map(int, sides)) // _PIXELS_A_TOKEN
        if "gpt-4o-mini" in model:  # it counts tiles, 33 times as dear in tokens as gpt-4o's
            tokens += 2833 + 5667 * min(8, math.prod(math.ceil(int(side) / 512) for side in sides))
        else:
            tokens += by_area + _IMAGE_ALLOWANCE if at_most else min(max(least, by_area), most)
    return tokens


def _bytes_in(texts: Sequence[str]) -> int:
    return sum(len(text.encode(errors="replace")) for text in texts)
