"""Reading prompts that start alike together, and caching their answers and hidden states apart."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from calibrant._digest import digest
from calibrant._models.local.ask import TreeAsk, TreeReading, Weights
from calibrant._models.local.batching import BatchingReader, Group

# Raise it with any change to tokens, limits or arithmetic that alters a reading.
RUNTIME = 1

# Counted without repeats. A processor gains nothing from more, and progress shows after each batch.
_CPU_BATCH_CHARACTERS = 4_000
_GPU_BATCH_CHARACTERS = 48_000
# A shorter start, such as a field's label, is no reason to read an item out of turn.
_SHORTEST_SHARED = 64


class TreeReader(BatchingReader[TreeAsk, TreeReading]):
    """A chat has one cache entry for its answers and one for each depth, whichever pass gave them."""

    def _key(self, weights: Weights, ask: TreeAsk, repeat: int) -> str:
        chat = [ask.system, ask.parts, ask.opening]
        chat_key = digest(["local tree", RUNTIME, weights.revision, weights.dtype, repeat, chat], 64)
        return f"{chat_key}/{digest([ask.answers, ask.depths])}"

    def _recall(self, key: str, ask: TreeAsk) -> TreeReading | None:
        """Whoever asks for answers is given no states from the cache: they were only to be kept."""
        if ask.answers:
            stored = self._cache.get(_answers_key(key, ask))
            return None if stored is None else TreeReading(**stored)
        reading = TreeReading()
        states = {}
        for depth in ask.depths:
            stored = self._cache.get(_state_key(key, depth))
            if stored is None:
                return None
            reading = TreeReading(error=stored["error"], lost=stored["lost"])
            if reading.error:
                return reading
            states[depth] = base64.b64decode(stored["state"])
        return replace(reading, states=states)

    def _remember(self, key: str, ask: TreeAsk, reading: TreeReading) -> None:
        for depth in ask.depths:
            # A state is good even where the answers came out too unlikely to use.
            state = reading.states.get(depth, b"")
            error = None if state else reading.error
            stored = {"state": base64.b64encode(state).decode(), "error": error, "lost": reading.lost}
            self._cache.put(_state_key(key, depth), stored)
        # Last, so that an interrupted run leaves no answer without its states.
        if ask.answers:
            self._cache.put(_answers_key(key, ask), reading.stored())

    async def _compute(self, weights: Weights, asks: list[list[TreeAsk]]) -> list[list[TreeReading]]:
        return await self._workers.compute(read, weights, asks)

    def _take_batch(self) -> list[Group[TreeAsk]]:
        """The oldest groups, each followed by those that share a long start with it."""
        families: dict[object, list[Group[TreeAsk]]] = {}
        for group in self._queue:
            families.setdefault(_long_start(group) or id(group), []).append(group)

        most = _GPU_BATCH_CHARACTERS if self._on_gpu else _CPU_BATCH_CHARACTERS
        batch: list[Group[TreeAsk]] = []
        starts: set[tuple[str, ...]] = set()
        for group in chain.from_iterable(families.values()):
            for ask in group.asks.values():
                parts = (*ask.parts, ask.opening)
                starts.update(parts[:count] for count in range(1, len(parts) + 1))
            characters = sum(len(start[-1]) for start in starts)
            if not batch:
                # The first is not counted, so that however long its text is, others can share it.
                most += characters
            elif characters > most:
                break
            batch.append(group)
            self._queue.remove(group)
        return batch


def _long_start(group: Group[TreeAsk]) -> tuple[str, ...] | None:
    """The first parts of a group's prompts, up to where they are long enough to be worth sharing."""
    ask = next(iter(group.asks.values()))
    length = 0
    for count, part in enumerate(ask.parts, 1):
        length += len(part)
        if length >= _SHORTEST_SHARED:
            return ask.system, *ask.parts[:count]
    return None


def _answers_key(key: str, ask: TreeAsk) -> str:
    chat_key, _ = key.split("/")
    return digest([chat_key, "answers", ask.answers], 64)


def _state_key(key: str, depth: int) -> str:
    chat_key, _ = key.split("/")
    return digest([chat_key, "state", depth], 64)


def read(weights: Weights, groups: Sequence[Sequence[TreeAsk]]) -> list[list[TreeReading]]:
    # Imported here, so that only the process which holds the model imports torch.
    from calibrant._models.local.tree_forward import read_batch

    readings = iter(read_batch(weights, [ask for group in groups for ask in group]))
    answers = []
    for group in groups:
        answers.append([next(readings) for _ in group])
    return answers
