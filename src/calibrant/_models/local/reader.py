"""Reading prompts one by one, in batches of like length."""

from collections.abc import Sequence

from calibrant._digest import digest
from calibrant._models.local.ask import Ask, Probabilities, Weights
from calibrant._models.local.batching import BatchingReader, Group

# Raise it with any change to tokens, limits or arithmetic that alters a reading.
RUNTIME = 1

# A processor gains nothing from larger batches, and small ones lose little to an interruption.
_CPU_BATCH_CHARACTERS = 8_000
_GPU_BATCH_CHARACTERS = 48_000
# Prompts are sorted among this many of the oldest items, so that none waits for ever behind newer ones.
_LOOK_AHEAD = 64


class Reader(BatchingReader[Ask, Probabilities]):
    def _key(self, weights: Weights, ask: Ask, repeat: int) -> str:
        return _cache_key(weights, ask, repeat)

    def _recall(self, key: str, ask: Ask) -> Probabilities | None:
        stored = self._cache.get(key)
        return None if stored is None else Probabilities(**stored)

    def _remember(self, key: str, ask: Ask, reading: Probabilities) -> None:
        self._cache.put(key, reading.stored())

    async def _compute(self, weights: Weights, asks: list[list[Ask]]) -> list[list[Probabilities]]:
        return await self._workers.compute(read, weights, asks)

    def _take_batch(self) -> list[Group[Ask]]:
        """The oldest group and those nearest to it in length, as many as fit once padded."""
        if not self._queue:
            return []
        most = _GPU_BATCH_CHARACTERS if self._on_gpu else _CPU_BATCH_CHARACTERS
        candidates = self._queue[:_LOOK_AHEAD]
        oldest = _length(candidates[0])
        batch: list[Group[Ask]] = []
        rows = longest = 0
        for group in sorted(candidates, key=lambda group: abs(_length(group) - oldest)):
            rows += len(group.asks)
            longest = max(longest, _length(group))
            if batch and rows * longest > most:
                break
            batch.append(group)
            self._queue.remove(group)
        return batch


def _length(group: Group[Ask]) -> int:
    return max(len(ask.prompt) for ask in group.asks.values())


def _cache_key(weights: Weights, ask: Ask, repeat: int) -> str:
    return digest(["local", RUNTIME, weights.revision, weights.dtype, repeat, ask.prompt, ask.answers], 64)


def read(weights: Weights, groups: Sequence[Sequence[Ask]]) -> list[list[Probabilities]]:
    """Answer a batch. The prompts of a group are about one item, so they tend to start alike."""
    # Imported here, so that only the process which holds the model imports torch.
    from calibrant._models.local.forward import read_batch

    return read_batch(weights, groups)
