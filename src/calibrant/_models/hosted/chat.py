"""A hosted model for the length of a run: the cache first, then a call within the run's limits."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

from calibrant._answer import warn
from calibrant._commands import option
from calibrant._data.images import MARKER
from calibrant._digest import digest
from calibrant._errors import CalibrantError
from calibrant._models.hosted import transport
from calibrant._models.hosted.batches.pending import check_not_pending, pending_path
from calibrant._models.hosted.faults import OVER_BUDGET, Fault, row_error
from calibrant._models.hosted.limits import Budget, Throttle
from calibrant._models.hosted.parameters import Connection, Parameters, Prompt, lowered
from calibrant._models.hosted.prices import Pricing, describe, likely_input_tokens
from calibrant._models.hosted.replies import MALFORMED, Reply, Response, Tokens
from calibrant._models.hosted.retries import CircuitBreaker, with_retries
from calibrant._models.hosted.secrets import endpoint_of, shaping_params
from calibrant._models.usage import Usage
from calibrant._runtime.cache import Cache
from calibrant._runtime.workers import Workers

_DRAIN_SECONDS = 3.0
_HEAD_START_SECONDS = 1.0
_GEMINI_3_ON = re.compile(r"gemini-(?:[3-9]|(?:pro|flash|flash-lite)-latest)")


@dataclass(frozen=True)
class Services:
    """What the judges of one run have in common."""

    cache: Cache
    workers: Workers
    throttle: Throttle
    budget: Budget
    lasting: bool = False  # they serve a program for as long as it runs
    allow_code: bool = False  # a function that the rubric names may be run


class ChatModel(ABC):
    """What is the same whether a missing reply is called for at once or ordered in a batch job."""

    batched: ClassVar[bool] = False

    def __init__(self, connection: Connection, services: Services) -> None:
        self.name, self.connection, self.services = connection.model, connection, services
        self.endpoint = endpoint_of(connection.model, connection.api_base, connection.params)
        self.is_ollama = transport.is_ollama(connection.model, self.endpoint)
        self.parameters = Parameters(connection)
        self.breaker = CircuitBreaker(connection.model, lasting=services.lasting, role=connection.role)
        self.usage = Usage(saved=0.0)
        self.versions: set[str] = set()
        self.dated_versions: set[str] = set()
        self.settings: set[tuple[str, ...]] = set()  # each set of parameters that some reply went without
        self._judge_key = digest([connection.model, self.endpoint, shaping_params(connection.params)], 32)
        self._pricing: Pricing | None = None
        self._describing = asyncio.Lock()

    @abstractmethod
    async def replies(self, prompt: Prompt, samples: Sequence[int] = (0,)) -> list[Reply | str]:
        """A reply for each sample number, or the reason why there is none."""

    def key(self, prompt: Prompt, sample: int) -> str:
        """The request as it was asked for. A reply stores what had to be dropped from it, so that a rerun
        finds it without first being refused again."""
        asked = [prompt.turns, prompt.schema, prompt.logprobs, prompt.room, prompt.repeat, prompt.temperature]
        return digest([self._judge_key, asked, sample], 40)

    def cached(self, key: str, prompt: Prompt, *, as_it_came: bool = False) -> Reply | None:
        """Unless it is to be taken `as_it_came`, a reply that would not serve this run is passed over."""
        stored = self.services.cache.get(key)
        if stored is None:
            return None
        reply = Reply.restored(stored)
        if not as_it_came and not self._serves(reply, prompt):
            return None
        self.parameters.drop(reply.dropped, "as it did not for the replies in the cache")
        self.breaker.answered(live=False)
        self.note(reply)
        return reply

    def _serves(self, reply: Reply, prompt: Prompt) -> bool:
        lacks_logprobs = "logprobs" in reply.dropped or (prompt.logprobs and not reply.tokens)
        if self.connection.needs_logprobs and lacks_logprobs:
            return False
        return reply.read_whole or not (self.is_ollama and transport.may_overflow_ollama(prompt.turns))

    def note(self, reply: Reply) -> None:
        """For the signature."""
        # Where no model wrote anything, litellm fills in the name that was asked for.
        if reply.text and reply.version:
            self.versions.add(reply.version)
        if reply.dated_version:
            self.dated_versions.add(reply.dated_version)
        self.settings.add(tuple(name for name in reply.dropped if name != "logprobs"))

    async def pricing(self) -> Pricing:
        """The first call looks up the model's price and limits, which imports litellm."""
        async with self._describing:
            if self._pricing is None:
                params = self.connection.params
                info = await self.services.workers.request(describe, params.get("base_model", self.name))
                if self.connection.decides:
                    info = info.for_decisions()
                tier = params.get("service_tier") or (params.get("extra_body") or {}).get("service_tier")
                self._pricing = Pricing(info, self.connection.price, tier, self.batched)
                self.parameters.described(info)
            return self._pricing

    async def check_sight(self) -> None:
        """Raise if it is known not to see images."""
        if (await self.pricing()).info.blind:
            raise CalibrantError(
                f"{self.name} cannot see images, by litellm's list of models. Name one that can. If this one "
                "does see them, set its parameter `base_model` to a listed model that does, such as gpt-4o."
            )

    async def most_cost(self, prompt: Prompt, output_tokens: int) -> float:
        """What to hold back from the budget for a call: nothing, where there is no budget."""
        if self.services.budget.dollars is None:
            return 0.0
        pricing = await self.pricing()
        if not pricing.known:
            raise CalibrantError(
                f"{option('max_cost')} needs a price, and litellm knows none for {self.name}. "
                f"Give the {self.connection.role} a `price: {{input: ..., output: ...}}`, in dollars a "
                "million tokens, in its `Judge` or, for the judge's model, in the rubric's `judge` block."
            )
        texts = (*prompt.turns, str(prompt.schema))
        return pricing.most_cost(texts, output_tokens, cacheable=bool(prompt.shared))

    async def billed(self, response: Response, pricing: Pricing | None = None) -> float | None:
        """Add a response to the usage, and give its cost."""
        self.parameters.reasons |= response.thought
        cost = None if self.connection.price or self.batched else response.cost
        if cost is None and response.tokens.input:
            cost = (pricing or await self.pricing()).cost(response.tokens)
        tokens = response.tokens
        self.usage += Usage(1, 0, tokens.input, tokens.output, tokens.cached, cost)
        return cost

    def faulted(self, fault: Fault, sent: Mapping[str, Any]) -> None:
        """Learn from one attempt's fault. Raises where it shows that going on is useless."""
        self.breaker.faulted(fault)
        if fault.kind == "refusal":
            self.parameters.concede(fault, sent)

    def retire(self, keys: list[str]) -> None:
        """These replies ended in an error, so the next run must ask again."""
        self.services.cache.retire(keys)

    def finish(self) -> None:
        """Raise where the whole run has shown that no prompt fits."""
        self.breaker.finish()


class DirectModel(ChatModel):
    """Calls for each missing reply at once."""

    def __init__(self, connection: Connection, services: Services) -> None:
        super().__init__(connection, services)
        self._in_flight: dict[str, asyncio.Event] = {}
        self._others_may_start = asyncio.Event()
        self._first = True
        self._batch_jobs = services.cache.path and pending_path(services.cache.path)

    async def replies(self, prompt: Prompt, samples: Sequence[int] = (0,)) -> list[Reply | str]:
        keys = {sample: self.key(prompt, sample) for sample in samples}
        while twins := [key for key in keys.values() if key in self._in_flight]:
            await self._in_flight[twins[0]].wait()
        replies: dict[int, Reply | str] = {}
        for sample, key in keys.items():
            if reply := self.cached(key, prompt):
                self.usage += Usage(cached=1, saved=reply.cost)
                replies[sample] = reply
        if missing := {sample: key for sample, key in keys.items() if sample not in replies}:
            done = asyncio.Event()
            self._in_flight |= dict.fromkeys(missing.values(), done)
            try:
                replies |= await self._fetch(prompt, missing)
            except CalibrantError:
                if not self.services.lasting:
                    await self.services.throttle.drain(_DRAIN_SECONDS)
                raise
            finally:
                for key in missing.values():
                    del self._in_flight[key]
                done.set()
        return [replies[sample] for sample in samples]

    async def _fetch(self, prompt: Prompt, keys: dict[int, str]) -> dict[int, Reply | str]:
        if self._batch_jobs and self._batch_jobs.exists():
            check_not_pending(self._batch_jobs, keys.values())
        if any(map(MARKER.search, prompt.turns)):
            await self.check_sight()
        number = self.breaker.begin()
        await self.pricing()
        if self._first:  # it goes a little ahead, so that a refusal or a bad key is met once and not by all
            self._first = False
            asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, self._others_may_start.set)
        else:
            await self._others_may_start.wait()
        replies: dict[int, Reply | str] = {}
        waiting = dict(keys)
        while waiting:
            outcome = await self._call(prompt, waiting)
            if isinstance(outcome, Fault):
                self.breaker.gave_up(outcome, number)
                return replies | dict.fromkeys(waiting, row_error(outcome, self.connection.role))
            # A provider may ignore `n` and give one reply.
            for sample, reply in zip(list(waiting), outcome.replies, strict=False):
                replies[sample] = reply
                del waiting[sample]
        return replies

    async def _call(self, prompt: Prompt, keys: dict[int, str]) -> Response | Fault:
        """One call with its retries, and with fewer output tokens where the provider has no room for them."""
        ceiling = None
        while isinstance(outcome := await with_retries(partial(self._attempt, prompt, keys, ceiling)), Fault):
            ceiling = lowered(outcome)
            if ceiling is None:
                return outcome
        if ceiling is not None:
            self.parameters.fitted(prompt, ceiling)
        return outcome

    async def _attempt(
        self, prompt: Prompt, keys: dict[int, str], ceiling: int | None, again: bool
    ) -> Response | Fault:
        budget, throttle = self.services.budget, self.services.throttle
        limit = ceiling or self.parameters.limit(prompt)
        # Money first and then the slot: a wait for money after the slot would undo `rpm` and Retry-After.
        most = await self.most_cost(prompt, limit * len(keys))
        if not await budget.hold(most):
            return OVER_BUDGET
        spent = 0.0
        try:
            async with throttle.slot(again=again or len(prompt.turns) > 1 or ceiling is not None):
                self.breaker.check()
                if not most:  # no money is held for this limit, and the model may have been seen to reason
                    limit = ceiling or self.parameters.limit(prompt)
                arguments = self.parameters.arguments(prompt, list(keys), limit)
                dropped = self.parameters.dropped_from_replies
                spent = most  # a call that is abandoned may still be billed
                outcome = await self._send(arguments)
                if isinstance(outcome, Fault) and outcome.kind == "malformed":
                    # The provider gives neither a reply that broke the schema nor its bill.
                    tokens = Tokens(likely_input_tokens(prompt.turns), 0)
                    outcome = Response((Reply(None, MALFORMED),), tokens)
                if isinstance(outcome, Fault):
                    spent = most if outcome.kind == "timeout" else 0.0  # it may still be billed
                    self.faulted(outcome, arguments)
                    if outcome.kind == "rate_limit":
                        throttle.slow_down(outcome.retry_after)
                    return replace(outcome, limit=limit)
                cost = await self.billed(outcome)
                spent = most if cost is None else cost
                by_ollama = self.is_ollama or outcome.by_ollama
                if cut := await transport.truncation(prompt.turns, arguments, outcome, by_ollama, self._send):
                    return cut
                outcome = outcome.stamped(limit, dropped, cost)
                for key, reply in zip(keys.values(), outcome.replies, strict=False):
                    self.services.cache.put(key, reply.stored())
                    self.note(reply)
                self._answered(arguments)
                return outcome
        finally:
            budget.settle(most, spent)

    async def _send(self, arguments: dict[str, Any]) -> Response | Fault:
        workers = self.services.workers
        if not workers.remote:
            return await transport.send(arguments, blocking=self.services.lasting)
        endpoint = endpoint_of(self.name, arguments.get("api_base"), {})
        lost = Fault("timeout", "its worker died")  # like a timeout, it may have been billed
        return await workers.request(transport.send_from_worker, arguments, endpoint, if_lost=lost)

    def _answered(self, sent: Mapping[str, Any]) -> None:
        self._others_may_start.set()
        self.breaker.answered()
        self.services.throttle.speed_up()
        model, temperature = self.name, sent.get("temperature")
        if _GEMINI_3_ON.search(model) and isinstance(temperature, int | float) and temperature < 1:
            message = (  # litellm only logs this
                f"{model} can loop or reason worse at a temperature below 1. If replies are cut off or slow, "
                "set the parameter `temperature` to 1, and calibrate with it."
            )
            warn("low_temperature", message, model)
