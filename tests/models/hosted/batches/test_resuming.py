"""Commands that are stopped, run again, or run at once."""

import asyncio
import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import pytest

from calibrant import CalibrantError, Scorer, ascore, score
from calibrant._models.hosted.batches import pending
from tests.batching import PRICE, assert_as_direct, once, rows, scored_on, sizes, varied
from tests.judging import criterion, items_of, judge_at, rubric_of
from tests.loopback import Fault, Reset
from tests.loopback_batches import BatchServer, Job, Unanswered
from tests.test_formats import FIXTURES, restore

PENDING = ".calibrant/cache.sqlite.batches"


def leave_a_job_out(server, *arguments, **settings):
    server.trouble = once("retrieve", Fault(401, "Expired key."))
    with pytest.raises(CalibrantError, match="The job is kept"):
        scored_on(server, *arguments, **settings)


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_of_two_commands_one_killed_as_its_job_is_made_and_one_as_it_waits(server, cli, write):
    rubric = write("rubric.yaml", rubric_of(criterion("a"), criterion("b")))
    items = write("items.jsonl", items_of(10))
    words = ["score", rubric, items, "--judge", "openai/judge", "--api-base", server.url, "--json"]
    processes = {}

    def kill_the_caller(route):
        if route in ("create", "retrieve"):
            caller = processes[server.headers[-1]["Authorization"].removeprefix("Bearer ")]
            caller.kill()
            caller.wait()

    server.held, server.trouble = True, kill_the_caller
    with ExitStack() as stack:
        for key in ("first-key", "second-key"):
            command = [sys.executable, "-m", "calibrant", *words, "--batch"]
            process = subprocess.Popen(command, env={**os.environ, "OPENAI_API_KEY": key})
            processes[key] = stack.enter_context(process)
    assert [process.returncode for process in processes.values()] == [-signal.SIGKILL] * 2
    with server.work:
        assert server.routes == ["upload", "create", "list", "retrieve"]
        server.held, server.trouble = False, lambda route: None
    resumed = cli(*words, "--batch", "--out", "batch.jsonl")
    assert "Waiting for the batch job batch_2, sent earlier" in resumed.stderr
    assert sizes(server) == [20] and json.loads(resumed.stdout)["calls"] == 20 and not server.calls
    cli(*words, "--no-cache", "--out", "direct.jsonl")
    assert rows("batch.jsonl") == rows("direct.jsonl")


@pytest.mark.parametrize(
    ("route", "trouble"),
    [
        ("upload", Unanswered()),
        ("create", Reset()),
        ("download", None),
    ],
    ids=lambda part: part if isinstance(part, str) else type(part).__name__,
)
def test_a_run_stopped_at_any_request_goes_on_and_says_how(server, caplog, route, trouble):
    async def stopped():
        loop = asyncio.get_running_loop()
        run = loop.create_task(ascore(rubric_of(), items_of(3), judge=judge_at(server), batch=True))

        def stop(asked):
            if asked != route:
                return None
            loop.call_soon_threadsafe(run.cancel)
            while "The same command collects it" not in caplog.text:
                time.sleep(0.005)
            return trouble

        server.trouble = stop
        await asyncio.wait([run])

    asyncio.run(stopped())
    with server.work:
        server.trouble = lambda route: None
    run = scored_on(server)
    assert sizes(server) == [3]
    assert_as_direct(run, server)


def test_while_a_lost_create_cannot_be_looked_up_nothing_is_sent(server):
    server.trouble = {"create": Unanswered(), "list": Fault(503)}.get
    with pytest.raises(CalibrantError, match="Nothing is sent again until"):
        scored_on(server)
    server.trouble = lambda route: None
    assert scored_on(server).to_dict()["calls"] == 3 and server.routes.count("create") == 1


def test_after_the_items_change_only_the_new_calls_are_sent(server):
    leave_a_job_out(server, 4)
    changed = items_of(6)[2:]
    run = scored_on(server, changed)
    assert sizes(server) == [4, 2]
    assert_as_direct(run, server, changed)


def test_a_job_for_another_rubric_is_named_and_kept(server, caplog):
    leave_a_job_out(server)
    scored_on(server, rubric=rubric_of(criterion("tone")))
    assert "needs nothing from the batch job batch_2" in caplog.text
    assert scored_on(server).to_dict()["calls"] == 3 and sizes(server) == [3, 3]


def test_a_job_that_is_out_counts_against_max_cost(server):
    server.answer = lambda call: type(reply := varied(call))(reply.content, usage=(100, 1000))
    leave_a_job_out(server, 9, price=PRICE, max_cost=0.02)
    assert scored_on(server, 9, price=PRICE, max_cost=0.02).to_dict()["cost"] <= 0.02
    assert sizes(server) == [3]


def test_two_commands_at_once_share_their_calls_and_wait_together(server):
    server.held = True

    async def both():
        runs = [ascore(rubric_of(), items_of(n), judge=judge_at(server), batch=True) for n in (3, 5)]
        finished = asyncio.gather(*runs)
        while len(server.sent) < 5 and not finished.done():
            await asyncio.sleep(0.01)
        server.held = False
        return await finished

    fewer, more = asyncio.run(both())
    assert len(server.sent) == 5 and fewer.to_dict()["calls"] + more.to_dict()["calls"] == 5
    assert_as_direct(more, server, 5)


def test_a_job_that_the_provider_does_not_know_is_not_sent_again_unasked(server):
    leave_a_job_out(server)
    server.jobs.clear()
    with pytest.raises(CalibrantError, match=r"If the job is gone, delete .*cache\.sqlite\.batches"):
        scored_on(server)
    assert not server.jobs


def test_pending_jobs_of_a_newer_format_are_refused(server):
    leave_a_job_out(server)
    with closing(sqlite3.connect(PENDING)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(CalibrantError, match=r"format 2.*Upgrade"):
        scored_on(server)
    assert sizes(server) == [3]


def test_a_plain_run_stops_at_calls_that_a_job_holds(server, cli, write):
    leave_a_job_out(server)
    command = ["score", write("r.yaml", rubric_of()), write("items.jsonl", items_of(3))]
    command += ["--judge", "openai/judge", "--api-base", server.url]
    stopped = cli(*command)
    assert stopped.exit_code == 2 and "batch_2" in stopped.stderr and "--batch" in stopped.stderr
    assert not server.calls
    assert cli(*command, "--batch").exit_code == cli(*command).exit_code == 0
    assert sizes(server) == [3] and not server.calls


def test_a_job_holds_up_no_other_item_and_a_scorer_does_not_pay_for_its_calls(server):
    leave_a_job_out(server)
    assert score(rubric_of(), items_of(5)[3:], judge=judge_at(server)).to_dict()["calls"] == 2
    with Scorer(rubric_of(), judge=judge_at(server), cache=True) as scorer:
        held, other = scorer(items_of(1)[0]), scorer(items_of(6)[5])
        assert held.verdict == "undetermined" != other.verdict and len(server.calls) == 3
        assert "batch_2" in held.criteria["quality"].error
        scored_on(server)
        assert scorer(items_of(1)[0]).verdict != "undetermined" and len(server.calls) == 3


def test_a_large_job_that_is_being_drafted_does_not_lock_a_plain_run_out(server):
    async def while_drafting():
        async with pending.open_pending(Path(PENDING)) as drafts:
            job = pending.Job()
            for job.calls in range(1, 12_000):
                drafts.add(job, pending.Call([f"{job.calls:040}"], 1024, (), {}, 0.0))
            return await ascore(rubric_of(), items_of(1), judge=judge_at(server))

    Path(".calibrant").mkdir()
    assert asyncio.run(while_drafting()).to_dict()["calls"] == 1


def test_pending_jobs_of_format_1_are_collected_whole(server):
    """One job is known to have started, and the other's create went unanswered."""
    Path(".calibrant").mkdir()
    restore(FIXTURES / "pending-1.sql", PENDING)
    with BatchServer(port=18643) as provider:  # the endpoint is part of a cache key
        provider.answer = varied
        for line in (FIXTURES / "pending-1.provider.jsonl").read_text().splitlines():
            provider.jobs.append(Job(**json.loads(line)))
        provider.files = {f"file-{n}": b"" for n in (1, 3)}
        provider._numbers = count(5)
        run = scored_on(provider, samples=2, price=PRICE)
        assert "create" not in provider.routes and run.to_dict()["calls"] == 3
        assert_as_direct(run, provider, samples=2, price=PRICE)
    with closing(sqlite3.connect(PENDING)) as db:
        assert not db.execute("SELECT * FROM jobs").fetchall()
