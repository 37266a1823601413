"""A hosted model whose calls go out in jobs: what the cache lacks is ordered, and put there later."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Protocol

from calibrant._errors import CalibrantError
from calibrant._models.hosted.batches.api import BatchApi, body_parameters
from calibrant._models.hosted.batches.pending import Call, Job
from calibrant._models.hosted.chat import ChatModel, Services
from calibrant._models.hosted.faults import OVER_BUDGET, Fault, row_error
from calibrant._models.hosted.parameters import Connection, Prompt, lowered
from calibrant._models.hosted.prices import describe
from calibrant._models.hosted.replies import Reply, Response
from calibrant._models.usage import Usage
from calibrant._runtime.cache import Cache

MOST_TRIES = 3
_CONCERNS_EVERY_CALL = ("refusal", "credentials", "unknown_model", "quota")
_VALUES_KEPT = ("top_logprobs", "allowed_openai_params")  # the answer to a refusal depends on them
_NOT_YET = "the reply is still to come"
_LOST = Fault("transient", "another command took the reply out of the cache")


@dataclass(frozen=True)
class Outcome:
    """What became of a call in this run's jobs."""

    job: str | None = None  # the last that held the call, if any has
    fault: Fault | None = None  # None where it was answered
    tries: int = 0  # those that ended in a fault worth another
    counted: bool = False  # whether a result has had its reply, and so a further use is the cache's

    @property
    def given_up(self) -> bool:
        if self.fault is None:
            return False
        if self.fault.passing:
            return self.tries >= MOST_TRIES
        # After a refusal the call is made without the parameter.
        return self.fault.kind != "refusal" and lowered(self.fault) is None


class Outcomes(Cache):
    """By cache key, in a temporary file, so that memory does not grow with the run."""

    def of(self, key: str) -> Outcome:
        stored = self.get(key) or {"fault": None}
        return Outcome(**stored | {"fault": stored["fault"] and Fault(**stored["fault"])})


class Orders(Protocol):
    """Where a model takes what the cache lacks."""

    def is_out(self, model: "BatchedModel", key: str) -> bool: ...

    def add(self, model: "BatchedModel", call: Call, line: bytes) -> None: ...


class BatchedModel(ChatModel):
    """While it has `orders`, a reply that is missing is ordered. Afterwards it is an error."""

    batched = True

    def __init__(self, connection: Connection, services: Services, outcomes: Outcomes) -> None:
        super().__init__(connection, services)
        self.api = BatchApi(connection)
        self.outcomes = outcomes
        self.orders: Orders | None = None
        self.spent = 0.0  # as the bill has it, but with an unknown cost at its most
        self.stop: str | None = None  # why no further job is to be sent
        self._lessons: dict[object, tuple[Fault, Mapping[str, Any]]] = {}
        self._retired: list[str] = []

    async def replies(self, prompt: Prompt, samples: Sequence[int] = (0,)) -> list[Reply | str]:
        keys = {sample: self.key(prompt, sample) for sample in samples}
        found = {sample: self._reply(key, prompt) for sample, key in keys.items()}
        missing = {sample: key for sample, key in keys.items() if found[sample] is None}
        if self.orders is not None:
            if missing:
                await self._order(self.orders, prompt, missing)
            return [found[sample] or _NOT_YET for sample in samples]
        faults = {sample: self._fault(key) for sample, key in missing.items()}
        if faults:
            self.breaker.gave_up(faults[min(faults)], self.breaker.begin())
        return [found[sample] or row_error(faults[sample]) for sample in samples]

    def _reply(self, key: str, prompt: Prompt) -> Reply | None:
        outcome = self.outcomes.of(key)
        # A reply that this run paid for is used as it came, like that of a direct call.
        paid_for = outcome.job is not None and outcome.fault is None
        reply = self.cached(key, prompt, as_it_came=paid_for)
        if reply and self.orders is None:
            if paid_for and not outcome.counted:
                self.outcomes.put(key, asdict(replace(outcome, counted=True)))
            else:
                self.usage += Usage(cached=1, saved=reply.cost)
        return reply

    def _fault(self, key: str) -> Fault:
        outcome = self.outcomes.of(key)
        if outcome.fault and outcome.given_up:
            return outcome.fault
        return OVER_BUDGET if self.services.budget.reached else _LOST

    async def _order(self, orders: Orders, prompt: Prompt, keys: Mapping[int, str]) -> None:
        await self.pricing()
        wanted: dict[int, str] = {}
        ceiling = None
        for sample, key in keys.items():
            outcome = self.outcomes.of(key)
            if not outcome.given_up and not orders.is_out(self, key):
                wanted[sample] = key
                ceiling = lowered(outcome.fault) if outcome.fault else ceiling
        while wanted:
            samples = list(wanted)[:1] if "n" in self.parameters.dropped else list(wanted)
            limit = ceiling or self.parameters.limit(prompt)
            arguments = self.parameters.arguments(prompt, samples, limit)
            parameters = body_parameters(arguments)
            line = self.api.line(wanted[samples[0]], arguments["messages"], parameters)
            if isinstance(line, bytes):
                sent = {name: parameters[name] if name in _VALUES_KEPT else None for name in parameters}
                most_cost = await self.most_cost(prompt, limit * len(samples))
                taken = [wanted.pop(sample) for sample in samples]
                call = Call(taken, limit, self.parameters.dropped_from_replies, sent, most_cost)
                orders.add(self, call, line)
            elif line.kind == "refusal":
                self.parameters.concede(line, parameters)
            else:
                raise CalibrantError(f"litellm cannot make a call to {self.name}: {line.message}.")

    async def received(self, job: Job, call: Call, response: Response) -> None:
        pricing = await self.pricing()
        if not self.connection.price and "base_model" not in self.connection.params:
            # As in a direct call, since a deployment's own name may have no price, or another model's.
            answering = await describe(f"{self.api.provider}/{response.replies[0].version}")
            if answering.priced:
                pricing = replace(pricing, info=answering)
        cost = await self.billed(response, pricing)
        self.spent += call.most_cost if cost is None else cost
        if len(response.replies) < len(call.keys):
            self.parameters.drop(["n"], "it gave fewer replies than were asked for")
        replies = response.stamped(call.limit, tuple(call.dropped), cost).replies
        for key, reply in zip(call.keys, replies, strict=False):
            version = reply.version and self.api.version_prefix + reply.version
            # A direct call may have been answered meanwhile, and its results should stay as they are.
            if self.connection.needs_logprobs or self.services.cache.get(key) is None:
                self.services.cache.put(key, replace(reply, version=version).stored())
            self.outcomes.put(key, asdict(Outcome(job.name)))

    def failed(self, job: Job, call: Call, fault: Fault) -> None:
        for key in call.keys:
            tries = self.outcomes.of(key).tries + fault.passing
            self.outcomes.put(key, asdict(Outcome(job.name, replace(fault, limit=call.limit), tries)))
        if fault.kind in _CONCERNS_EVERY_CALL:
            self._lessons.setdefault((fault.kind, fault.refused, str(call.sent)), (fault, call.sent))

    def learn(self) -> None:
        """Act on the faults that concern every call. It may raise, so it waits until all is collected."""
        if self.stop:
            raise CalibrantError(self.stop)
        lessons, self._lessons = self._lessons, {}
        for fault, sent in lessons.values():
            self.faulted(fault, sent)

    def retire(self, keys: list[str]) -> None:
        # Not before the end: each pass over the items retraces the unusable replies, and must find them.
        if self.orders is None:
            self._retired += keys

    def finish(self) -> None:
        super().retire(self._retired)
        super().finish()
