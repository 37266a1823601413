"""Gathering a run's prompts into batches of like length, through the cache."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from calibrant._digest import digest
from calibrant._errors import excerpt
from calibrant._extras import require_extra
from calibrant._models.local import source
from calibrant._models.local.ask import Ask, Probabilities, Weights
from calibrant._notices import warn
from calibrant._runtime.cache import Cache
from calibrant._runtime.workers import Workers

# Raise it with any change to tokens, limits or arithmetic that alters a reading.
RUNTIME = 1

# A processor gains nothing from larger batches, and small ones lose little to an interruption.
_CPU_BATCH_CHARACTERS = 8_000
_GPU_BATCH_CHARACTERS = 48_000
# Prompts are sorted among this many of the oldest items, so that none waits for ever behind newer ones.
_LOOK_AHEAD = 64
# A group stays in one batch, so this bounds a batch's memory.
_LARGEST_GROUP = 8


@dataclass(frozen=True)
class _Group:
    """The unanswered prompts of one call, by cache key."""

    asks: dict[str, Ask]

    @cached_property
    def length(self) -> int:
        return max(len(ask.prompt) for ask in self.asks.values())


class Reader:
    """One model for the length of a run. Nothing is downloaded or loaded until a prompt needs it."""

    def __init__(self, name: str, dtype: str, cache: Cache, workers: Workers) -> None:
        self.calls = self.cached = self.tokens = 0
        self._name, self._dtype, self._cache, self._workers = name, dtype, cache, workers
        self._folder = source.model_folder(name)
        self._weights: Weights | None = None
        self._batch_characters = _GPU_BATCH_CHARACTERS if source.has_cuda() else _CPU_BATCH_CHARACTERS
        self._queue: list[_Group] = []
        self._awaited: dict[str, asyncio.Future[Probabilities]] = {}
        self._runners: set[asyncio.Task[None]] = set()
        self._failure: Exception | None = None
        self._warned = False

    @property
    def revision(self) -> str | None:
        """Known once a prompt has been read."""
        return self._weights.revision if self._weights else None

    async def read(self, asks: Sequence[Ask], repeat: int = 0) -> list[Probabilities]:
        if self._failure:
            raise self._failure
        weights = self._resolved()
        keys = [_cache_key(weights, ask, repeat) for ask in asks]
        known: dict[str, Probabilities] = {}
        new: dict[str, Ask] = {}
        for key, ask in zip(keys, asks, strict=True):
            if key in self._awaited:
                self.cached += 1
                continue
            stored = self._cache.get(key)
            if stored is not None:
                self.cached += 1
                known[key] = Probabilities(**stored)
            else:
                self._awaited[key] = asyncio.get_running_loop().create_future()
                new[key] = ask
        fresh = list(new.items())
        for start in range(0, len(fresh), _LARGEST_GROUP):
            self._enqueue(_Group(dict(fresh[start : start + _LARGEST_GROUP])), weights)
        awaited = {key: self._awaited[key] for key in keys if key not in known}
        if awaited:
            # Unlike `gather`, `wait` leaves the futures to other callers if this one is cancelled.
            await asyncio.wait(awaited.values())
            if self._failure:
                raise self._failure
            known |= {key: future.result() for key, future in awaited.items()}
        self._warn_of_loss("".join(reading.lost for reading in known.values()))
        return [known[key] for key in keys]

    async def close(self) -> None:
        runners = list(self._runners)
        for runner in runners:
            runner.cancel()
        await asyncio.gather(*runners, return_exceptions=True)
        self._abandon()

    def _resolved(self) -> Weights:
        if self._weights is None:
            require_extra("local", "The embedded judge", "torch", "transformers", "huggingface_hub")
            if self._folder:
                revision = source.remembered_fingerprint(self._folder, self._cache)
                self._weights = Weights(str(self._folder), revision, self._dtype, folder=True)
            else:
                try:
                    self._weights = Weights(self._name, source.hub_revision(self._name), self._dtype)
                except Exception as error:  # so that every waiting item does not ask the hub again
                    self._failure = error
                    raise
        return self._weights

    def _enqueue(self, group: _Group, weights: Weights) -> None:
        self._queue.append(group)
        self._runners = {runner for runner in self._runners if not runner.done()}
        if len(self._runners) < self._workers.slots:
            self._runners.add(asyncio.create_task(self._run(weights)))

    async def _run(self, weights: Weights) -> None:
        try:
            while self._queue:
                await self._let_arrive()
                if batch := self._take_batch():
                    await self._read_batch(weights, batch)
        except Exception as error:  # handed to every caller
            self._failure = error
            self._abandon()

    async def _read_batch(self, weights: Weights, batch: Sequence[_Group]) -> None:
        asks = [list(group.asks.values()) for group in batch]
        answers = await self._workers.compute(read, weights, asks)
        for group, readings in zip(batch, answers, strict=True):
            for key, reading in zip(group.asks, readings, strict=True):
                self._settle(key, reading)

    async def _let_arrive(self) -> None:
        """Yield until callers that are ready have all joined the queue."""
        seen = -1
        while seen != len(self._queue):
            seen = len(self._queue)
            await asyncio.sleep(0)

    def _take_batch(self) -> list[_Group]:
        """The oldest group and those nearest to it in length, as many as fit once padded."""
        candidates = self._queue[:_LOOK_AHEAD]
        batch: list[_Group] = []
        rows = longest = 0
        for group in sorted(candidates, key=lambda group: abs(group.length - candidates[0].length)):
            rows += len(group.asks)
            longest = max(longest, group.length)
            if batch and rows * longest > self._batch_characters:
                break
            batch.append(group)
            self._queue.remove(group)
        return batch

    def _settle(self, key: str, reading: Probabilities) -> None:
        self._cache.put(key, reading.stored())
        self.calls += 1
        self.tokens += reading.tokens
        if future := self._awaited.pop(key, None):
            future.set_result(reading)

    def _abandon(self) -> None:
        self._queue.clear()
        while self._awaited:
            _, future = self._awaited.popitem()
            future.cancel()

    def _warn_of_loss(self, lost: str) -> None:
        if lost and not self._warned:
            self._warned = True
            warn(
                f"The tokenizer of {self._name} drops some characters of your text "
                f"({excerpt(''.join(dict.fromkeys(lost)), 20)}), so the judge does not see them. "
                "Where they are over 2% of the text, the judgment is an error."
            )


def _cache_key(weights: Weights, ask: Ask, repeat: int) -> str:
    return digest(["local", RUNTIME, weights.revision, weights.dtype, repeat, ask.prompt, ask.answers], 64)


def read(weights: Weights, groups: Sequence[Sequence[Ask]]) -> list[list[Probabilities]]:
    """Answer a batch. The prompts of a group are about one item, so they tend to start alike."""
    # Imported here, so that only the process which holds the model imports torch.
    from calibrant._models.local.forward import read_batch

    return read_batch(weights, groups)
