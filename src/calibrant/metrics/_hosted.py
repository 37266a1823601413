"""Embeddings from a litellm model. The calls keep to the run's limits, as a judge's do."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from calibrant._commands import option
from calibrant._errors import CalibrantError, excerpt
from calibrant._models.hosted.faults import OVER_BUDGET, Fault, classify
from calibrant._models.hosted.limits import Budget, Throttle
from calibrant._models.hosted.litellm_import import load_litellm
from calibrant._models.hosted.prices import describe
from calibrant._models.hosted.retries import LONGEST_RETRY_AFTER, with_retries
from calibrant._models.usage import Usage
from calibrant._runtime.loop import on_own_thread
from calibrant.metrics._fields import UnmeasurableError

_TIMEOUT_SECONDS = 60
_WRAPPING_TOKENS = 8  # that a model may put around each text
_ADVICE = {
    "credentials": "was refused: {}. Set the provider's key in the environment.",
    "unknown_model": "was not found: {}. Check its name, and the endpoint in the environment.",
    "quota": "has no quota left: {}. Run the same command once there is more.",
    "unreachable": "cannot be reached: {}. Check the network, and the endpoint in the environment.",
}
# litellm takes a URL in a model's name as the endpoint, and would send the user's key there.
_PLAIN_NAME = re.compile(r"(?!.*(?://|\.\.))[\w@][\w.:@/-]*")


class _NoRetries(int):
    """A 0 that survives litellm's `max_retries or DEFAULT`, so that its client does not retry beneath us."""

    def __bool__(self) -> bool:
        return True


class HostedEmbeddings:
    def __init__(self, model: str) -> None:
        if not _PLAIN_NAME.fullmatch(model):
            raise CalibrantError(
                f"`{excerpt(model)}` is not a model's name. An endpoint comes from the environment (such as "
                "OPENAI_API_BASE), never from a rubric; a folder is written `local/FOLDER`."
            )
        try:
            load_litellm().get_llm_provider(model)
        except Exception:
            raise CalibrantError(
                f"litellm knows no provider for the embedding model `{model}`. Write `PROVIDER/MODEL`, such "
                f"as `openai/text-embedding-3-small`, or `local/{model}` to run it on this machine."
            ) from None
        self._model, self.usage = model, Usage()
        self.throttle, self.budget = Throttle(1, None), Budget(None)  # a run gives it its own

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Raises UnmeasurableError, or CalibrantError for what would fail every row."""
        outcome: Any = await with_retries(partial(self._attempt, texts))
        if isinstance(outcome, Fault):
            raise UnmeasurableError(f"the embedding call failed: {outcome.message}")
        if len(outcome.data) != len(texts):
            raise UnmeasurableError(f"{len(outcome.data)} vectors came back for {len(texts)} texts")
        return [entry["embedding"] for entry in sorted(outcome.data, key=lambda entry: entry["index"])]

    async def _attempt(self, texts: Sequence[str], again: bool) -> Any:
        """litellm's response, or a `Fault`."""
        rate = (await describe(self._model)).entry.get("input_cost_per_token") or None
        if rate is None and self.budget.dollars is not None:
            raise CalibrantError(
                f"{option('max_cost')} needs a price, and litellm knows none for the embedding model "
                f"{self._model}. Name a model that it lists, or a local one."
            )
        # No tokenizer makes more than one token of a byte.
        most = (rate or 0.0) * sum(len(text.encode(errors="replace")) + _WRAPPING_TOKENS for text in texts)
        if not await self.budget.hold(most):
            return OVER_BUDGET
        spent = most  # a call that is abandoned or times out may still be billed
        try:
            async with self.throttle.slot(again=again):
                outcome = await on_own_thread(partial(self._send, texts))
            if isinstance(outcome, Fault):
                spent = most if outcome.kind == "timeout" else 0.0
                self._stop_if_useless(outcome)
                return outcome
            tokens = getattr(outcome.usage, "prompt_tokens", None) or 0
            cost = rate * tokens if rate and tokens else None
            self.usage += Usage(calls=1, input_tokens=tokens, cost=cost)
            spent = cost or most
            return outcome
        finally:
            self.budget.settle(most, spent)

    def _stop_if_useless(self, fault: Fault) -> None:
        if fault.kind in _ADVICE:
            advice = _ADVICE[fault.kind].format(fault.message)
            raise CalibrantError(f"The embedding model {self._model} {advice}")
        if (fault.retry_after or 0) > LONGEST_RETRY_AFTER:
            raise UnmeasurableError(f"the embedding call failed: {fault.message}")

    def _send(self, texts: Sequence[str]) -> Any:
        try:
            return load_litellm().embedding(
                model=self._model, input=list(texts), timeout=_TIMEOUT_SECONDS, max_retries=_NoRetries()
            )
        except Exception as error:
            return classify(error, {}, ())
