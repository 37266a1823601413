"""A hosted model for the length of a run: the cache first, then a call within the run's limits."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from calibrant._digest import digest
from calibrant._errors import CalibrantError
from calibrant._models.hosted.faults import Fault, row_error
from calibrant._models.hosted.limits import Budget, Throttle
from calibrant._models.hosted.messages import messages_of
from calibrant._models.hosted.negotiation import Negotiation
from calibrant._models.hosted.prices import Bill, cost_of, most_input_tokens
from calibrant._models.hosted.replies import Reply, Response
from calibrant._models.hosted.retries import CircuitBreaker, with_retries
from calibrant._models.hosted.secrets import endpoint_of, shaping_params
from calibrant._models.hosted.transport import ModelInfo, describe, send, send_from_worker
from calibrant._notices import warn
from calibrant._rubric.blocks import Price
from calibrant._runtime.cache import Cache
from calibrant._runtime.workers import Workers

ANSWER_TOKENS = 1024
THINKING_TOKENS = 8192
_TIMEOUT_SECONDS = 120
_REASONING_TIMEOUT_SECONDS = 600
_HEAD_START_SECONDS = 1.0
_DRAIN_SECONDS = 3.0
_NEVER_REFUSED = ("model", "messages", "timeout", "api_key", "api_base", "allowed_openai_params")


@dataclass(frozen=True)
class Prompt:
    turns: tuple[str, ...]  # the user's and the assistant's by turns, the user's first
    schema: Mapping[str, Any]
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


@dataclass(frozen=True)
class Services:
    """What the judges of one run have in common."""

    cache: Cache
    workers: Workers
    throttle: Throttle
    budget: Budget


class ChatModel:
    def __init__(self, connection: Connection, services: Services) -> None:
        self._connection, self._services = connection, services
        model, params = connection.model, connection.params
        self.endpoint = endpoint_of(model, connection.api_base, params)
        self.negotiation = Negotiation(model, params, connection.needs_logprobs)
        self.bill = Bill()
        self.versions: set[str] = set()
        self.settings: set[tuple[str, ...]] = set()  # each set of parameters that some reply went without
        self._judge_key = digest([model, self.endpoint, shaping_params(params)], 32)
        self._warn = cache(warn)  # once for each message, and not for each call
        self._breaker = CircuitBreaker(model, self._warn)
        self._in_flight: dict[str, asyncio.Event] = {}
        self._info: ModelInfo | None = None
        self._starting, self._first_back = asyncio.Lock(), asyncio.Event()
        self._reasons = any(
            params.get(name) not in (None, "none") for name in ("reasoning_effort", "thinking")
        )

    def key(self, prompt: Prompt, sample: int) -> str:
        """The request as it was asked for. A reply stores what had to be dropped from it, so that a rerun
        finds it without first being refused again."""
        asked = [prompt.turns, prompt.schema, prompt.logprobs, prompt.room, prompt.repeat, prompt.temperature]
        return digest([self._judge_key, asked, sample], 40)

    async def replies(self, prompt: Prompt, samples: Sequence[int] = (0,)) -> list[Reply | str]:
        """A reply for each sample number, or the reason why there is none."""
        keys = {sample: self.key(prompt, sample) for sample in samples}
        while twin := self._twin_in_flight(keys.values()):
            await twin.wait()
        replies: dict[int, Reply | str] = {}
        for sample, key in keys.items():
            if reply := self._cached(key, prompt):
                replies[sample] = reply
        missing = {sample: key for sample, key in keys.items() if sample not in replies}
        if missing:
            done = asyncio.Event()
            self._in_flight |= dict.fromkeys(missing.values(), done)
            try:
                replies |= await self._fetch(prompt, missing)
            except CalibrantError:
                await self._services.throttle.drain(_DRAIN_SECONDS)
                raise
            finally:
                for key in missing.values():
                    del self._in_flight[key]
                done.set()
        return [replies[sample] for sample in samples]

    def retire(self, keys: list[str]) -> None:
        """These replies ended in an error, so the next run must ask again."""
        self._services.cache.retire(keys)

    def _twin_in_flight(self, keys: Iterable[str]) -> asyncio.Event | None:
        for key in keys:
            if key in self._in_flight:
                return self._in_flight[key]
        return None

    def _cached(self, key: str, prompt: Prompt) -> Reply | None:
        stored = self._services.cache.get(key)
        if stored is None:
            return None
        reply = Reply.restored(stored)
        lacks_logprobs = "logprobs" in reply.dropped or (prompt.logprobs and not reply.tokens)
        if self._connection.needs_logprobs and lacks_logprobs:
            return None
        self.negotiation.drop(reply.dropped, "as it did not for the replies in the cache")
        self._breaker.answered(live=False)
        self._note(reply)
        self.bill.add_cached(reply)
        return reply

    def _note(self, reply: Reply) -> None:
        self.versions.add(reply.version or "")
        self.settings.add(tuple(name for name in reply.dropped if name != "logprobs"))

    async def _fetch(self, prompt: Prompt, keys: dict[int, str]) -> dict[int, Reply | str]:
        await self._start()
        replies: dict[int, Reply | str] = {}
        waiting = dict(keys)
        while waiting:
            outcome = await with_retries(lambda again: self._attempt(prompt, waiting, again))
            if isinstance(outcome, Fault):
                self._breaker.gave_up(outcome)
                return replies | dict.fromkeys(waiting, row_error(outcome))
            # A provider may ignore `n` and give one reply.
            for sample, reply in zip(list(waiting), outcome.replies, strict=False):
                replies[sample] = reply
                del waiting[sample]
        return replies

    async def _start(self) -> None:
        """The first call goes a little ahead, so that a refusal or a bad key is met once and not by all."""
        if self._first_back.is_set():
            return
        async with self._starting:
            if self._info is None:
                priced_as = self._connection.params.get("base_model", self._connection.model)
                info = await self._services.workers.request(describe, priced_as)
                info = replace(info, price=self._connection.price or info.price)
                if self._services.budget.dollars is not None and info.price is None:
                    raise CalibrantError(
                        f"--max-cost needs a price, and litellm knows none for {self._connection.model}. Add "
                        "`price: {input: ..., output: ...}`, in dollars a million tokens, to the rubric's "
                        "`judge` block."
                    )
                self._info = info
                self._reasons = self._reasons or info.reasons
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(_HEAD_START_SECONDS):
                    await self._first_back.wait()
            self._first_back.set()

    async def _attempt(self, prompt: Prompt, keys: dict[int, str], again: bool) -> Response | Fault:
        services, limit = self._services, self._limit(prompt)
        # Money first and then the slot: a wait for money after the slot would undo --rpm and Retry-After.
        most = self._most_cost(prompt, limit * len(keys))
        if not await services.budget.hold(most):
            self._warn(f"--max-cost of ${services.budget.dollars:g} is reached. The rest become errors.")
            return Fault("budget", "--max-cost was reached")
        spent = 0.0
        try:
            async with services.throttle.slot(again=again or len(prompt.turns) > 1):
                self._breaker.check()
                if not most:  # no money is held for this limit, and the model may have been seen to reason
                    limit = self._limit(prompt)
                arguments = self._arguments(prompt, list(keys), limit)
                dropped = tuple(sorted(self.negotiation.dropped - {"n"}))
                outcome = await self._send(arguments)
                if isinstance(outcome, Fault):
                    spent = most if outcome.kind == "timeout" else 0.0  # it may still be billed
                    self._faulted(outcome, arguments)
                    return outcome
                cost = self._answered(outcome)
                share = cost and cost / max(1, len(outcome.replies))
                replies = tuple(
                    replace(reply, limit=limit, dropped=dropped, cost=share) for reply in outcome.replies
                )
                for key, reply in zip(keys.values(), replies, strict=False):
                    services.cache.put(key, reply.stored())
                    self._note(reply)
                spent = most if cost is None else cost
                return replace(outcome, replies=replies)
        finally:
            services.budget.settle(most, spent)

    async def _send(self, arguments: dict[str, Any]) -> Response | Fault:
        workers, connection = self._services.workers, self._connection
        refusable = tuple(name for name in arguments if name not in _NEVER_REFUSED)
        if not workers.remote:
            return await workers.request(send, arguments, refusable)
        endpoint = endpoint_of(connection.model, arguments.get("api_base"), {})
        lost = Fault("timeout", "its worker died")  # like a timeout, it may have been billed
        return await workers.request(send_from_worker, arguments, refusable, endpoint, if_lost=lost)

    def _limit(self, prompt: Prompt) -> int:
        assert self._info is not None
        usual = self.negotiation.users_limit
        if not usual:
            usual = ANSWER_TOKENS
            if self._reasons:
                thinking = self._connection.params.get("thinking")
                budget = thinking.get("budget_tokens", 0) if isinstance(thinking, Mapping) else 0
                usual += max(THINKING_TOKENS, budget)
        wanted = usual * prompt.room
        return min(wanted, self._info.most_output_tokens or wanted)

    def _most_cost(self, prompt: Prompt, output_tokens: int) -> float:
        if self._services.budget.dollars is None or self._info is None or self._info.price is None:
            return 0.0
        return cost_of(self._info.price, most_input_tokens(list(prompt.turns), prompt.schema), output_tokens)

    def _arguments(self, prompt: Prompt, samples: list[int], limit: int) -> dict[str, Any]:
        connection = self._connection
        arguments = {
            "model": connection.model,
            "messages": messages_of(connection.model, prompt.turns, prompt.shared),
            "timeout": _REASONING_TIMEOUT_SECONDS if self._reasons else _TIMEOUT_SECONDS,
            **self.negotiation.arguments(prompt.schema, prompt.logprobs, len(samples), limit),
        }
        if prompt.temperature is not None and "temperature" in arguments:
            arguments["temperature"] = prompt.temperature
        if isinstance(arguments.get("seed"), int):
            # One seed for every call would make the samples copies of each other.
            arguments["seed"] += samples[0] + 1000 * prompt.repeat
        if connection.api_base:
            arguments["api_base"] = connection.api_base
        if connection.api_key:
            arguments["api_key"] = connection.api_key
        return arguments

    def _faulted(self, fault: Fault, sent: Mapping[str, Any]) -> None:
        if fault.kind == "refusal":
            self.negotiation.concede(fault, sent)
        elif fault.kind == "rate_limit":
            self._services.throttle.slow_down(fault.retry_after)
        self._breaker.faulted(fault)

    def _answered(self, response: Response) -> float | None:
        """Note a response, and give its cost."""
        assert self._info is not None
        self._first_back.set()
        self._breaker.answered()
        self._services.throttle.speed_up()
        self._reasons = self._reasons or response.thought
        cost = None if self._connection.price else response.cost
        price = self._info.price
        if cost is None and price and response.input_tokens is not None:
            cost = cost_of(price, response.input_tokens, response.output_tokens, response.cached_input_tokens)
        self.bill.add(response, cost)
        return cost
