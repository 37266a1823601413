"""Reading a run's chats in batches, with those that start alike together, so that nothing is read twice."""

import asyncio
import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain

from calibrant._digest import digest
from calibrant._models.local import source
from calibrant._models.local.chats import Chat, Prediction
from calibrant._models.local.source import Weights
from calibrant._runtime.cache import Cache
from calibrant._runtime.loop import gather
from calibrant._runtime.workers import Workers

# Raise it with any change to tokens, limits or arithmetic that alters a reading.
RUNTIME = 1

# A group stays in one batch, so this bounds a batch's memory.
_LARGEST_GROUP = 8
# Counted without repeats. A processor gains nothing from more, and progress shows after each batch.
_CPU_BATCH_CHARACTERS = 4_000
_GPU_BATCH_CHARACTERS = 48_000
# A shorter start, such as a field's label, is no reason to read an item out of turn.
_SHORTEST_SHARED = 64
# A failure to find the model stands for a moment, so that every waiting item does not ask the hub again.
FAILURE_SECONDS = 1.0


# A chat, after the hash that the cache knows its text by.
_Request = tuple[str, Chat]


@dataclass(eq=False)
class _Group:
    """Unanswered requests of one call. The future is cancelled if its caller stops waiting."""

    requests: list[_Request]
    answered: asyncio.Future[dict[_Request, Prediction]] = field(default_factory=asyncio.Future)


class Reader:
    """One model for the length of a run. Nothing is downloaded or loaded until a chat needs it."""

    def __init__(self, name: str, dtype: str, cache: Cache, workers: Workers) -> None:
        self.calls = self.cached = self.tokens = 0
        self.weights: Weights | None = None  # known once `read` has been called
        self._name, self._dtype, self._cache, self._workers = name, dtype, cache, workers
        self._batch_characters = _GPU_BATCH_CHARACTERS if source.has_cuda() else _CPU_BATCH_CHARACTERS
        self._queue: list[_Group] = []
        self._runners: set[asyncio.Task[None]] = set()
        self._failure: Exception | None = None

    async def read(self, chats: Sequence[Chat], repeat: int = 0) -> list[Prediction]:
        weights = self._found_weights()
        requests = [(_text_key(weights, chat, repeat), chat) for chat in chats]
        known, new = self._recalled(requests)
        groups = [_Group(new[start : start + _LARGEST_GROUP]) for start in range(0, len(new), _LARGEST_GROUP)]
        for group in groups:
            self._queue.append(group)
            self._runners = {runner for runner in self._runners if not runner.done()}
            if len(self._runners) < self._workers.slots:
                self._runners.add(asyncio.create_task(self._run(weights)))
        for answers in await gather(group.answered for group in groups):
            known |= answers
        return [known[request] for request in requests]

    async def load(self) -> None:
        await self._workers.compute(_predict, self._found_weights(), [])

    async def close(self) -> None:
        for runner in self._runners:
            runner.cancel()
        await asyncio.gather(*self._runners, return_exceptions=True)

    def _found_weights(self) -> Weights:
        if self._failure:
            raise self._failure
        try:
            self.weights = self.weights or source.find_weights(self._name, self._dtype, self._cache)
        except Exception as error:
            self._failure = error
            asyncio.get_running_loop().call_later(FAILURE_SECONDS, setattr, self, "_failure", None)
            raise
        return self.weights

    def _recalled(self, requests: Sequence[_Request]) -> tuple[dict[_Request, Prediction], list[_Request]]:
        """What the cache answers, and the other requests, once each."""
        known = {request: stored for request in requests if (stored := _recall(self._cache, *request))}
        new = [request for request in dict.fromkeys(requests) if request not in known]
        self.cached += len(requests) - len(new)
        return known, new

    async def _run(self, weights: Weights) -> None:
        while self._queue:
            batch = await self._take_batch()
            try:
                # The cache again, since an earlier batch may have had the same chats.
                known, new = self._recalled([request for group in batch for request in group.requests])
                chats = [chat for _, chat in new]
                predictions = await self._workers.compute(_predict, weights, chats) if chats else []
                for request, prediction in zip(new, predictions, strict=True):
                    known[request] = prediction
                    _remember(self._cache, *request, prediction)
                    self.calls += 1
                    self.tokens += prediction.tokens
                for group in _awaited(batch):
                    group.answered.set_result(known)
            except Exception as error:  # it would befall every caller
                for group in _awaited(batch + self._queue):
                    group.answered.set_exception(error)

    async def _take_batch(self) -> list[_Group]:
        """The oldest groups, each followed by those that share a long start with it."""
        seen = -1
        while seen != len(self._queue):  # until the callers that are ready have all joined
            seen = len(self._queue)
            await asyncio.sleep(0)
        # Chats whose callers have passed their deadlines would only make the next ones late too.
        self._queue = _awaited(self._queue)
        alike: dict[object, list[_Group]] = {}
        for group in self._queue:
            _, first = group.requests[0]
            alike.setdefault(_long_start(first) or group, []).append(group)

        most = self._batch_characters
        batch: list[_Group] = []
        starts: set[tuple[str, ...]] = set()
        for group in chain.from_iterable(alike.values()):
            for _, chat in group.requests:
                parts = (*chat.parts, chat.opening)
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


def _awaited(groups: list[_Group]) -> list[_Group]:
    return [group for group in groups if not group.answered.done()]


def _predict(weights: Weights, chats: Sequence[Chat]) -> list[Prediction]:
    # Imported here, so that only the process which holds the model imports torch.
    from calibrant._models.local.model import predict

    return predict(weights, chats)


def _long_start(chat: Chat) -> tuple[str, ...] | None:
    """The first parts of a chat, up to where they are long enough to be worth sharing."""
    for count, length in enumerate(accumulate(map(len, chat.parts)), 1):
        if length >= _SHORTEST_SHARED:
            return chat.system, *chat.parts[:count]
    return None


# A chat has one cache entry for its answers and one for each depth, whichever pass gave them.


def _text_key(weights: Weights, chat: Chat, repeat: int) -> str:
    text = [chat.system, chat.parts, chat.opening]
    return digest(["local tree", RUNTIME, weights.revision, weights.dtype, repeat, text], 64)


def _recall(cache: Cache, key: str, chat: Chat) -> Prediction | None:
    """Whoever asks for answers is given no states from the cache: they were only to be kept."""
    if chat.answers:
        stored = cache.get(digest([key, "answers", chat.answers], 64))
        return None if stored is None else Prediction(stored["probabilities"], stored["error"])
    states = {}
    for depth in chat.depths:
        stored = cache.get(digest([key, "state", depth], 64))
        if stored is None:
            return None
        if stored["error"]:
            return Prediction(error=stored["error"])
        states[depth] = base64.b64decode(stored["state"])
    return Prediction(states=states)


def _remember(cache: Cache, key: str, chat: Chat, prediction: Prediction) -> None:
    for depth in chat.depths:
        # A state is good even where the answers came out too unlikely to use.
        state = base64.b64encode(prediction.states.get(depth, b"")).decode()
        stored = {"state": state, "error": None if state else prediction.error, "lost": ""}
        cache.put(digest([key, "state", depth], 64), stored)
    # Last, so that an interrupted run leaves no answer without its states.
    if chat.answers:
        answers = {"probabilities": prediction.probabilities, "error": prediction.error}
        cache.put(digest([key, "answers", chat.answers], 64), answers)
