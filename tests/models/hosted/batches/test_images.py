"""Images in batch jobs."""

from tests.batching import scored_on
from tests.loopback import scored
from tests.test_images import CAT, SHAPES


def test_a_job_carries_images(server):
    server.answer = lambda call: scored(5 if call.images == [CAT] else 1)
    assert scored_on(server, [SHAPES["data URL"]])[0]
    assert not server.calls
