import asyncio
import gc
import logging
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from calibrant import CalibrantError, Judge, Scorer, calibrate, score
from calibrant._models.hosted.litellm_import import load_litellm
from tests.calibration import samples
from tests.judging import QUALITY, items_of, judge_at, number_of, rubric_of
from tests.loopback import Fault, JudgeServer, Reply, scored, weighted
from tests.models.hosted.test_quirks import responses, saying

(ITEM,) = items_of(1)
LEVELS = samples.EVEN * 12


def errors(result):
    return {judgment.error for judgment in result.criteria.values()}


@pytest.fixture
def hanging(server):
    """The server answers once the event is set."""
    released = threading.Event()
    server.answer = lambda call: released.wait(30) and scored(5)
    yield released
    released.set()


def test_it_gives_the_results_of_score_and_shares_its_cache(server):
    server.answer = lambda call: scored(1 + number_of(call) % 5)
    with Scorer(rubric_of(), judge=judge_at(server)) as scorer:
        one_by_one = [scorer(item) for item in items_of(5)]
    assert one_by_one == list(score(rubric_of(), items_of(5), judge=judge_at(server)))
    assert len(server.calls) == 5
    with pytest.raises(CalibrantError, match="closed"):
        scorer(ITEM)


def test_concurrency_holds_across_threads_and_loops(server):
    server.answer = lambda call: Reply(scored(1 + number_of(call) % 5), delay=0.03)
    items = items_of(32)

    async def awaited(some):
        return await asyncio.gather(*map(scorer.ascore, some))

    with Scorer(rubric_of(), judge=judge_at(server, concurrency=3)) as scorer, ThreadPoolExecutor(10) as pool:
        loops = [pool.submit(asyncio.run, awaited(items[start : start + 8])) for start in (16, 24)]
        results = [*pool.map(scorer, items[:16]), *loops[0].result(), *loops[1].result()]
    assert [result.criteria["quality"].level for result in results] == [1 + n % 5 for n in range(32)]
    assert 1 < server.most_in_flight <= 3


def test_an_async_judge_is_awaited_on_the_callers_loop(workdir):
    async def main():
        loop = asyncio.get_running_loop()

        async def mine(item, criterion):
            return 5 if asyncio.get_running_loop() is loop else 1

        async with Scorer(rubric_of(), judge=Judge(mine, name="mine", version="1")) as scorer:
            return await scorer.ascore(ITEM)

    assert asyncio.run(main()).verdict == "pass"


def test_max_cost_holds_across_calls(server):
    judge = judge_at(server, price={"input": 0, "output": 1000}, params={"max_tokens": 20}, max_cost=0.07)
    with Scorer(rubric_of(), judge=judge) as scorer:
        verdicts = [scorer(item).verdict for item in items_of(5)]
        assert scorer.cost == pytest.approx(0.06)
    assert verdicts == ["pass"] * 3 + ["undetermined"] * 2


def test_a_call_cut_off_by_the_deadline_counts_against_max_cost(server, hanging):
    judge = judge_at(server, price={"input": 0, "output": 1000}, params={"max_tokens": 20}, max_cost=0.03)
    with Scorer(rubric_of(), judge=judge, deadline=0.5) as scorer:
        while "deadline" in (error := scorer(ITEM).criteria["quality"].error):
            assert len(server.calls) <= 1
    assert "cost limit" in error


def test_the_deadline_gives_undetermined_and_frees_the_slot(server, hanging):
    rubric = rubric_of(
        {**QUALITY, "weight": 0.01}, {"name": "short", "metric": "length", "with": {"max": 50}}
    )
    with Scorer(rubric, judge=judge_at(server, concurrency=1), deadline=0.3) as scorer:
        late = [scorer(ITEM), asyncio.run(scorer.ascore(ITEM))]
        assert [(result.id, result.verdict, result.overall) for result in late] == [
            ("i0", "undetermined", None)
        ] * 2
        hanging.set()
        assert any(scorer(ITEM).verdict == "pass" for _ in range(30))


def test_closing_ends_the_calls_under_way(server, hanging):
    scorer = Scorer(rubric_of(), judge=judge_at(server))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(scorer, ITEM)
        while not server.calls:
            time.sleep(0.01)
        scorer.close()
        assert errors(waiting.result()) == {"the scorer was closed"}


@pytest.mark.parametrize(
    "fault",
    [
        Fault(429, "You exceeded your current quota.", "insufficient_quota"),
        Fault(429, "Slow down.", headers={"Retry-After": "86400"}),
    ],
)
def test_it_recovers_after_a_fault_that_would_end_a_run(server, fault):
    server.answer = lambda call: fault
    with Scorer(rubric_of(), judge=judge_at(server)) as scorer:
        assert scorer(ITEM).verdict == "undetermined"
        server.answer = lambda call: scored(5)
        assert scorer(ITEM).verdict == "pass"


def test_it_recovers_when_the_server_comes_up(workdir):
    server = JudgeServer()
    with Scorer(rubric_of(), judge=judge_at(server)) as scorer:
        assert "cannot be reached" in scorer(ITEM).criteria["quality"].error
        with server:
            assert scorer(ITEM).verdict == "pass"


def test_a_bad_key_raises_and_is_tried_again(server):
    server.answer = lambda call: Fault(401, "Incorrect API key provided.")
    with Scorer(rubric_of(), judge=judge_at(server)) as scorer:
        with pytest.raises(CalibrantError, match="was refused"):
            scorer(ITEM)
        server.answer = lambda call: scored(5)
        assert scorer(ITEM).verdict == "pass"


def test_an_item_with_no_output_is_undetermined_and_free(server):
    with Scorer(rubric_of(), judge=judge_at(server)) as scorer:
        assert errors(scorer({"input": "Well?"})) == {"the item has no `output`"}
        with pytest.raises(TypeError, match="not str"):
            scorer("Yes.")
    assert not server.calls


def test_without_a_cache_nothing_is_kept(server):
    with Scorer(rubric_of(), judge=judge_at(server), cache=False) as scorer:
        assert scorer(ITEM) == scorer(ITEM)
    assert len(server.calls) == 2
    assert not Path(".calibrant").exists()


@pytest.mark.parametrize("remedy", ["align", "fit"])
def test_it_applies_the_records_alignment_or_head(reader, remedy):
    judge, items = samples.judge_at(reader, "strict"), samples.items_of(LEVELS)
    calibrate(samples.rubric_of(), data=items, labels=items, judge=judge, **{remedy: True})
    run = score(samples.rubric_of(), items[:5], judge=judge)
    with Scorer(samples.rubric_of(), judge=judge) as scorer:
        results = [scorer(item) for item in items[:5]]
        assert scorer.acceptance == run.acceptance
    assert results == list(run)
    assert (results[4].criteria["quality"].raw_level, results[4].criteria["quality"].level) == (3, 5)


def test_require_accepted_refuses_at_once_and_when_the_model_changes(reader):
    rubric, judge, items = samples.rubric_of(), samples.judge_at(reader), samples.items_of(LEVELS)
    with pytest.raises(CalibrantError, match="no acceptance record"):
        Scorer(rubric, judge=judge, require_accepted=True)
    calibrate(rubric, data=items, labels=items, judge=judge)
    with pytest.raises(CalibrantError, match="stale"):
        Scorer(rubric, judge=samples.judge_at(reader, "kind"), require_accepted=True)

    with Scorer(rubric, judge=judge, require_accepted=True) as scorer:
        assert scorer({"input": "Why?"}).verdict == "undetermined"
        assert (scorer(items[4]).verdict, scorer.acceptance) == ("pass", "accepted")
        calls = len(reader.calls)
        with pytest.raises(CalibrantError, match="fields seen by quality"):
            scorer({"output": "It earns 5."})
        assert len(reader.calls) == calls
        reader.answer = lambda call: Reply(scored(5), model="newer")
        with pytest.raises(CalibrantError, match="model version"):
            scorer({"input": "Why?", "output": "It earns 5."})


def test_an_item_may_lack_a_field_that_some_labelled_items_lacked(reader):
    items = [
        item | {"context": "A fact."} if n % 2 else item for n, item in enumerate(samples.items_of(LEVELS))
    ]
    judge = samples.judge_at(reader, "strict")
    calibrate(samples.rubric_of(), data=items, labels=items, judge=judge, align=True)
    with Scorer(samples.rubric_of(), judge=judge) as scorer:
        assert [scorer(item) for item in items[:5]] == list(
            score(samples.rubric_of(), items[:5], judge=judge)
        )
        assert scorer.acceptance != "stale"


def test_the_hosts_logging_collector_and_loop_are_left_alone(server, caplog):
    load_litellm()
    server.answer = lambda call: Fault(400, "No good.")
    before = (gc.get_threshold(), gc.get_freeze_count(), list(logging.root.handlers))

    async def host():
        async with Scorer(rubric_of(), judge=judge_at(server)) as scorer:
            for item in items_of(3):
                await scorer.ascore({**item, "output": "<think>Hm.</think>Yes."})
            assert asyncio.all_tasks() == {asyncio.current_task()}

    with caplog.at_level(logging.INFO):
        asyncio.run(host())
        logging.getLogger("LiteLLM").warning("The host's own call.")
    assert (gc.get_threshold(), gc.get_freeze_count(), logging.root.handlers) == before
    assert [line.message for line in caplog.records if line.name == "LiteLLM"] == ["The host's own call."]
    assert caplog.text.count("think block") == 1


def test_a_host_that_awaits_litellm_itself_keeps_its_callbacks_on_its_own_loop(server):
    server.answer = lambda call: scored(5)
    request = {"model": "openai/host", "api_base": server.url, "api_key": "none"}
    loops = asyncio.Queue()

    async def logged(*_, **__):
        await asyncio.sleep(0.01)
        loops.put_nowait(asyncio.get_running_loop())

    async def serve(scorer, item):
        messages = [{"role": "user", "content": "Hello."}]
        await load_litellm().acompletion(**request, messages=messages, success_callback=[logged])
        return (await scorer.ascore(item)).verdict

    async def host():
        async with Scorer(rubric_of(), judge=judge_at(server)) as scorer, asyncio.timeout(30):
            for item in items_of(3):
                others = [{**item, "output": f"{item['output']} {n}"} for n in range(8)]
                assert set(await asyncio.gather(*(serve(scorer, other) for other in others))) == {"pass"}
            assert {await loops.get() for _ in range(24)} == {asyncio.get_running_loop()}

    asyncio.run(host())


def test_it_reads_logprobs_and_a_responses_api_reply_as_score_does(server):
    replies = {
        "openai/judge": weighted(4, {4: 0.5, 5: 0.5}),
        "openai/responses/mine": responses(("commentary", saying(1)), ("final_answer", saying(5))),
    }
    scores = []
    for model, reply in replies.items():
        server.answer = lambda call, reply=reply: reply
        with Scorer(rubric_of(), judge=Judge(model, api_base=server.url)) as scorer:
            scores.append(scorer(ITEM).criteria["quality"].score)
    assert scores == pytest.approx([4.5, 5])


def test_a_key_with_a_line_break_is_named_and_not_shown(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2-0123456789\n")
    with (
        Scorer(rubric_of(), judge=Judge("openai/judge", api_base=server.url)) as scorer,
        pytest.raises(CalibrantError, match="OPENAI_API_KEY has a line break") as stopped,
    ):
        scorer(ITEM)
    assert "hunter2" not in str(stopped.value)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_one_made_before_a_fork_works_in_the_child(workdir):
    rubric = rubric_of({"name": "short", "metric": "length", "with": {"max": 50}})
    with Scorer(rubric, deadline=20) as scorer:
        child = os.fork()
        if not child:
            try:
                os._exit(scorer(ITEM).verdict != "pass")
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("calls", [None, "per-item"])
def test_an_embedded_judge_is_loaded_before_the_first_deadline_runs(workdir, calls):
    pytest.importorskip("transformers")
    from tests.tiny_chat_models import save_tiny_model

    save_tiny_model(Path("tiny"))
    judge = Judge("local/./tiny", calls=calls)
    with Scorer(rubric_of(), judge=judge, deadline=30, cache=False) as scorer:
        result = scorer(ITEM)
    (expected,) = score(rubric_of(), [ITEM], judge=judge)
    assert result.criteria["quality"].score == pytest.approx(expected.criteria["quality"].score)
