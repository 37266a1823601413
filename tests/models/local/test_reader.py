"""Batching and caching, with a stand-in for the processor that answers from a prompt's length."""

import asyncio

import pytest

from calibrant import CalibrantError
from calibrant._models.local.ask import Ask, Probabilities
from calibrant._models.local.reader import Reader
from calibrant._runtime.cache import Cache
from tests.local_models import needs_extra

pytestmark = needs_extra


class Measuring:
    slots, remote = 1, False

    def __init__(self, failure=None):
        self.batches, self._failure = [], failure

    async def compute(self, function, weights, groups):
        self.batches.append([len(ask.prompt) for group in groups for ask in group])
        if self._failure:
            raise self._failure
        return [[Probabilities([1.0], tokens=len(ask.prompt)) for ask in group] for group in groups]


@pytest.fixture
def read_all(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    (tmp_path / "config.json").write_text("{}")
    cache = Cache(None)

    async def read_all(lengths, workers, dtype="float32", repeat=0):
        reader = Reader(str(tmp_path), dtype, cache, workers)
        calls = (reader.read([Ask("x" * length, ("A",), {})], repeat) for length in lengths)
        answers = await asyncio.gather(*calls, return_exceptions=True)
        await reader.close()
        return answers

    yield lambda *arguments, **options: asyncio.run(read_all(*arguments, **options))
    cache.close()


def test_prompts_of_like_length_share_a_batch_and_each_caller_gets_its_own_answer(read_all):
    lengths, workers = [100, 3000, 101, 3001, 102], Measuring()
    assert [reading.tokens for (reading,) in read_all(lengths, workers)] == lengths
    assert workers.batches == [[100, 101, 102], [3000, 3001]]


def test_a_prompt_is_read_once_for_each_number_type_and_repeat(read_all):
    workers = Measuring()
    read_all([5, 5, 5], workers)
    read_all([5], workers)
    assert workers.batches == [[5]]
    read_all([5], workers, dtype="int8")
    read_all([5], workers, repeat=1)
    assert workers.batches == [[5]] * 3


def test_a_failure_reaches_every_caller_and_is_not_cached(read_all):
    failure = CalibrantError("Cannot load the model.")
    workers = Measuring(failure)
    assert read_all([10, 9000, 9001], workers) == [failure] * 3
    assert len(workers.batches) == 1
    assert read_all([10], Measuring()) == [[Probabilities([1.0], tokens=10)]]
