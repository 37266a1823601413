"""`--batch` with `--sample`, and with a `--target` that never answers the same twice."""

import asyncio
from itertools import count
from pathlib import Path

import pytest

from calibrant import CalibrantError, ascore, score
from tests.batching import once, rows, sizes
from tests.judging import criterion, items_of, judge_at, rubric_of
from tests.loopback import Fault, Reply, scored
from tests.metrics.test_hosted_embeddings import OPTIONS, provider  # noqa: F401


class App:
    def __init__(self):
        self.outputs = []
        self._numbers = count()

    def __call__(self, item):
        self.outputs.append(output := f"Answer {next(self._numbers)}.")
        return output


def scoring(server, target, run=score, rubric=None, **options):
    options = {"judge": judge_at(server), "out": "results.jsonl", **options}
    return run(rubric or rubric_of(), items_of(5), target=target, batch=True, **options)


def interrupt(server, target, **options):
    server.trouble = once("retrieve", Fault(401, "Expired key."))
    with pytest.raises(CalibrantError, match="The job is kept"):
        scoring(server, target, **options)


def test_an_interrupted_sample_is_collected_and_is_that_of_a_direct_run(server):
    interrupt(server, None, sample=3, seed=4)
    scoring(server, None, sample=3, seed=4)
    assert sizes(server) == [3]
    options = {"judge": judge_at(server), "cache": False, "out": "direct.jsonl"}
    score(rubric_of(), items_of(5), sample=3, seed=4, **options)
    assert rows("results.jsonl") == rows("direct.jsonl")


def test_an_interrupted_run_keeps_its_outputs_and_a_new_run_gets_fresh_ones(server):
    app = App()
    interrupt(server, app, sample=3)
    with pytest.raises(CalibrantError, match="resume=True"):
        scoring(server, app, sample=3)
    run = scoring(server, app, sample=3, resume=True)
    assert sizes(server) == [3] and len(app.outputs) == 3
    assert sorted(result.item["output"] for result in run) == sorted(app.outputs)
    scoring(server, app, sample=3)
    assert sizes(server) == [3, 3]


def test_changed_code_is_refused_until_the_outputs_are_given_up(server):
    first, changed = App(), lambda item: f"Better {item['id']}."
    interrupt(server, first)
    with pytest.raises(CalibrantError, match=r"code or user has changed.*delete results\.jsonl\.partial"):
        scoring(server, changed, resume=True)
    assert sizes(server) == [5]
    Path("results.jsonl.partial").unlink()
    scoring(server, changed)
    assert sizes(server) == [5, 5]


def test_a_second_command_cannot_replace_the_outputs_of_one_that_waits(server):
    app = App()
    server.held = True

    async def both():
        first = asyncio.create_task(scoring(server, app, ascore))
        while not server.jobs and not first.done():
            await asyncio.sleep(0.01)
        try:
            with pytest.raises(CalibrantError, match="Another run"):
                await scoring(server, app, ascore)
        finally:
            server.held = False
        return await first

    assert asyncio.run(both()).to_dict()["calls"] == len(app.outputs) == 5


def test_nothing_is_paid_for_an_item_that_the_target_failed_on(server):
    def app(item):
        return None if item["id"] == "i0" else "Answer 1."

    run = scoring(server, app, rubric=rubric_of(criterion("a"), criterion("b", uses=["input"])))
    assert sizes(server) == [8] and run.to_dict()["undetermined"] == 1


def test_a_metric_cannot_spend_again_what_the_jobs_cost(server, provider):  # noqa: F811
    server.answer = lambda call: Reply(scored(5), usage=(100, 2_000_000))  # $1, at half price
    rubric = rubric_of(criterion("a"), {"name": "near", "metric": "embedding_cosine", "with": OPTIONS})
    judge = judge_at(server, price={"input": 0, "output": 1}, max_cost=1)
    (result,) = score(rubric, [{"output": "east", "reference": "west"}], judge=judge, batch=True)
    assert [one.status for one in result.criteria.values()] == ["ok", "error"] and not provider.keys


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"out": None}, "needs `out`"),
        ({"cache": False}, "cache=False"),
        ({"judge": "local"}, "not with local"),
    ],
)
def test_refusals_come_before_the_target_is_called(server, options, words):
    app = App()
    with pytest.raises(CalibrantError, match=words):
        scoring(server, app, **options)
    assert not app.outputs and not server.routes
