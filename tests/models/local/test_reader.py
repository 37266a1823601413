"""Batching and caching, with a stand-in for the processor."""

import asyncio
from contextlib import closing

import pytest

from calibrant import CalibrantError
from calibrant._models.local.chats import Chat, Prediction
from calibrant._models.local.reader import Reader
from calibrant._runtime.cache import Cache
from tests.local_models import needs_extra

pytestmark = needs_extra


class Recording:
    slots, remote = 1, False

    def __init__(self, failure=None):
        self.batches, self._failure = [], failure

    async def compute(self, function, weights, chats):
        self.batches.append([chat.parts[-1] for chat in chats])
        if self._failure:
            raise self._failure
        return [Prediction([float(chat.parts[-1][1])]) for chat in chats]


@pytest.fixture
def read_all(tmp_path, monkeypatch):
    """A reply such as `a1` is the first to a long conversation, `a`."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    (tmp_path / "config.json").write_text('{"model_type": "llama"}')
    cache = Cache(None)

    async def read_all(replies, workers, dtype="float32", repeat=0):
        reader = Reader(str(tmp_path), dtype, cache, workers)
        chats = [Chat("Rate it.", ("Input:", reply[0] * 9000, reply), "Score: ", ("1",)) for reply in replies]
        answers = await asyncio.gather(
            *(reader.read([chat], repeat) for chat in chats), return_exceptions=True
        )
        await reader.close()
        return answers

    yield lambda *arguments, **options: asyncio.run(read_all(*arguments, **options))
    cache.close()


def test_replies_to_one_conversation_share_a_batch_and_each_caller_gets_its_own_answer(read_all):
    workers = Recording()
    answers = read_all(["a1", "b2", "a3", "b4"], workers)
    assert [answer.probabilities for (answer,) in answers] == [[1], [2], [3], [4]]
    assert workers.batches == [["a1", "a3"], ["b2", "b4"]]


def test_a_chat_is_read_once_for_each_number_type_and_repeat(read_all):
    workers = Recording()
    read_all(["a1"] * 3, workers)
    read_all(["a1"], workers)
    assert workers.batches == [["a1"]]
    read_all(["a1"], workers, dtype="int8")
    read_all(["a1"], workers, repeat=1)
    assert workers.batches == [["a1"]] * 3


def test_a_failure_reaches_every_caller_and_is_not_cached(read_all):
    failure = CalibrantError("Cannot load the model.")
    workers = Recording(failure)
    assert read_all(["a1", "b1", "c1"], workers) == [failure] * 3
    assert len(workers.batches) == 1
    assert read_all(["a1"], Recording()) == [[Prediction([1.0])]]


def test_a_model_that_could_not_be_found_is_sought_again_later(tmp_path, monkeypatch):
    monkeypatch.setattr("calibrant._models.local.reader.FAILURE_SECONDS", 0)
    chat = Chat("Rate it.", ("a1",), "Score: ", ("1",))

    async def twice(cache):
        reader = Reader(str(tmp_path), "float32", cache, Recording())
        with pytest.raises(CalibrantError, match="holds no config"):
            await reader.read([chat])
        (tmp_path / "config.json").write_text('{"model_type": "llama"}')
        await asyncio.sleep(0.01)
        return await reader.read([chat])

    with closing(Cache(None)) as cache:
        assert asyncio.run(twice(cache)) == [Prediction([1.0])]
