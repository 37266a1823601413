"""Which prompts share a batch, with a stand-in for the processor."""

import asyncio

from calibrant._models.local.ask import TreeAsk, TreeReading
from calibrant._models.local.tree_reader import TreeReader
from calibrant._runtime.cache import Cache
from tests.local_models import needs_extra

pytestmark = needs_extra


class Recording:
    slots, remote = 1, False

    def __init__(self):
        self.batches = []

    async def compute(self, function, weights, groups):
        self.batches.append([ask.parts[-1] for group in groups for ask in group])
        return [[TreeReading([1.0]) for _ in group] for group in groups]


def test_replies_to_one_conversation_share_a_batch_wherever_they_are_in_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    (tmp_path / "config.json").write_text("{}")
    workers, cache = Recording(), Cache(None)

    async def read_all():
        reader = TreeReader(str(tmp_path), "float32", cache, workers)
        calls = []
        for reply in ("a1", "b1", "a2", "b2"):
            parts = ("Input:", reply[0] * 9000, reply)
            calls.append(reader.read([TreeAsk("Rate it.", parts, "Score: ", ("1",), {})]))
        await asyncio.gather(*calls)
        await reader.close()

    asyncio.run(read_all())
    cache.close()
    assert workers.batches == [["a1", "a2"], ["b1", "b2"]]
