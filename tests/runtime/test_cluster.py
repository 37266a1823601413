import json
import os
import threading
from collections import Counter
from functools import partial
from time import monotonic

import pytest

from calibrant import CalibrantError, Finding, Judge, score
from calibrant._answer import collecting, warn
from calibrant._runtime.cluster import Cluster
from calibrant._runtime.loop import wait_for
from tests.dask_cluster import DaskCluster
from tests.judging import QUALITY, criterion, items_of, judge_at, judgments, number_of, rubric_of
from tests.loopback import Fault, Reply, scored, weighted
from tests.tiny_chat_models import save_tiny_model

pytest.importorskip("distributed")

TWO_CENTS_A_CALL = {"price": {"input": 0, "output": 1000}, "params": {"max_tokens": 20}}
MIXED = rubric_of(
    QUALITY, criterion("style"), {"name": "even", "metric": "regex", "with": {"pattern": "[02468]"}}
)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture
def cluster(running):
    running.have_workers(2)
    return running


def varied(call):
    level = (number_of(call) + ("style" in call.prompt)) % 4 + 1
    return weighted(level, {level: 0.75, level + 1: 0.25})


def test_same_results_file_as_one_process_with_the_workers_own_key(server, cluster, workdir, monkeypatch):
    server.answer = varied
    score(MIXED, items_of(30), judge=judge_at(server), cache=False, out="one.jsonl")
    server.calls.clear()
    monkeypatch.delenv("OPENAI_API_KEY")
    score(MIXED, items_of(30), judge=judge_at(server), cluster=cluster.address, out="many.jsonl")
    assert (workdir / "many.jsonl").read_text() == (workdir / "one.jsonl").read_text()
    assert len(server.calls) == 60
    keys = {call.headers["authorization"].removeprefix("Bearer ") for call in server.calls}
    assert keys == {worker.key for worker in cluster.have_workers(2)}
    assert not cluster.client.run_on_scheduler(
        lambda dask_scheduler: dask_scheduler.extensions["queues"].queues
    )


def test_workers_ask_a_decision_model(server, cluster):
    server.answer = lambda call: {"quality": [0, 0, 0, 0.5, 0.5]}
    run = score(rubric_of(), items_of(3), judge=judge_at(server, method="decisions"), cluster=cluster.address)
    assert [got.score for got in judgments(run)] == [4.5] * 3
    assert {call.headers["authorization"] for call in server.calls} <= {
        f"Bearer {worker.key}" for worker in cluster.have_workers(2)
    }


def test_workers_ask_both_judges_of_a_cascade(server, cluster):
    firsts = [[0, 0, 0, 0.5, 0.5], [0, 0, 0, 0, 1]]
    server.answer = lambda call: (
        {"quality": firsts[number_of(call)]} if "questions" in call.body else scored(2)
    )
    judge = judge_at(server, method="decisions", escalate_to="openai/second")
    run = score(rubric_of(), items_of(2), judge=judge, cluster=cluster.address)
    assert [got.score for got in judgments(run)] == [2, 5] and len(server.calls) == 3


def test_concurrency_holds_across_workers_and_is_used(server, cluster):
    full = threading.Event()

    def answer(call):
        if server.in_flight == 12:
            full.set()
        if number_of(call):  # the first call goes ahead alone
            full.wait(30)
        return Reply(scored(3), delay=0.02)

    server.answer = answer
    score(rubric_of(), items_of(50), judge=judge_at(server, concurrency=12), cluster=cluster.address)
    assert server.most_in_flight == 12


def test_rpm_holds_across_workers(server, cluster):
    began = []
    judge = judge_at(server, rpm=600)
    score(
        rubric_of(),
        items_of(10),
        judge=judge,
        cluster=cluster.address,
        progress=lambda *_: began.append(monotonic()),
    )
    # A slow machine only makes calls later, so this bound cannot fail by chance.
    assert all(call.at - began[0] >= 0.1 * number for number, call in enumerate(server.calls))
    assert len(server.calls) == 10


def test_max_cost_holds_across_workers_and_one_process_resumes_from_the_cache(server, cluster):
    judge = judge_at(server, max_cost=0.21, **TWO_CENTS_A_CALL)
    stopped = score(rubric_of(), items_of(25), judge=judge, cluster=cluster.address)
    assert len(server.calls) == 10
    assert Counter(judgment.status for judgment in judgments(stopped)) == {"ok": 10, "error": 15}
    resumed = score(rubric_of(), items_of(25), judge=judge_at(server, **TWO_CENTS_A_CALL)).to_dict()
    assert (resumed["calls"], resumed["cached"], len(server.calls)) == (15, 10, 25)


def test_a_run_that_a_fault_stops_is_resumed_on_the_cluster(server, cluster):
    server.answer = lambda call: (
        varied(call) if number_of(call) < 6 else Fault(429, "No.", "insufficient_quota")
    )
    judge = judge_at(server, concurrency=1)
    with pytest.raises(CalibrantError, match="no quota left"):
        score(rubric_of(), items_of(12), judge=judge, cluster=cluster.address)
    server.answer = varied
    run = score(rubric_of(), items_of(12), judge=judge, cluster=cluster.address)
    assert run.to_dict()["cached"] == 6
    assert [judgment.score for judgment in judgments(run)] == [n % 4 + 1.25 for n in range(12)]


def test_one_slow_call_holds_back_no_reply_of_its_batch(server, cluster):
    others_done, waited = threading.Event(), []

    def answer(call):
        if number_of(call) == 5:
            waited.append(others_done.wait(30))
        return scored(3)

    server.answer = answer
    note = lambda done, total: done == total - 1 and others_done.set()  # noqa: E731
    score(rubric_of(), items_of(16), judge=judge_at(server), cluster=cluster.address, progress=note)
    assert waited == [True]


def test_workers_read_none_of_the_runs_files(cluster, workdir):
    (schema := workdir / "schema.json").write_text('{"type": "array"}')
    rubric = rubric_of({"name": "shape", "metric": "json_schema", "with": {"schema": "schema.json"}})
    items = [{"output": text} for text in ["[1]", "{}"] * 20]
    run = score(rubric, items, cluster=cluster.address, progress=lambda *_: schema.unlink(missing_ok=True))
    assert [judgment.score for judgment in judgments(run, "shape")] == [1, 0] * 20


def test_an_endpoint_that_the_workers_lack_stops_the_run_before_any_call(server, cluster, monkeypatch):
    """The workers would send the items elsewhere than the signature says."""
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    cluster.client.run(lambda url: os.environ.update(OPENAI_BASE_URL=url), f"{server.root}/other")
    try:
        with pytest.raises(CalibrantError, match=r"another endpoint.*api_base"):
            score(rubric_of(), items_of(3), judge="openai/judge", cluster=cluster.address)
    finally:
        cluster.client.run(lambda: os.environ.pop("OPENAI_BASE_URL"))
    assert not server.calls


def test_a_key_is_never_sent_to_workers(server, running):
    with pytest.raises(CalibrantError, match="workers' own environment"):
        score(rubric_of(), items_of(1), judge=judge_at(server, api_key="sk-mine"), cluster=running.address)


def test_the_embedded_judge_gives_the_same_scores(cluster, workdir):
    pytest.importorskip("torch")
    judge = Judge(f"local/{save_tiny_model(workdir / 'model')}", params={"dtype": "float32"})
    one, many = (
        score(rubric_of(), items_of(6), judge=judge, cache=False, cluster=address)
        for address in (None, cluster.address)
    )
    assert [j.score for j in judgments(many)] == pytest.approx([j.score for j in judgments(one)], abs=1e-4)
    assert many.to_dict()["signature"] == one.to_dict()["signature"]


def test_a_killed_worker_changes_no_result_and_repeats_only_its_calls_in_flight(server, cluster):
    server.answer = varied
    one = score(MIXED, items_of(60), judge=judge_at(server), cache=False)
    server.calls.clear()
    victim = cluster.have_workers(2)[0]

    def answer(call):
        # The worker dies while it waits for this very call.
        if len(server.calls) > 30 and call.headers["authorization"].endswith(victim.key):
            victim.kill()
            victim.wait()
        return varied(call)

    server.answer = answer
    many = score(MIXED, items_of(60), judge=judge_at(server, concurrency=8), cluster=cluster.address)
    assert list(many) == list(one)
    assert 120 < len(server.calls) <= 120 + 8


def test_calls_lost_with_a_worker_count_against_max_cost(server, cluster):
    victim = cluster.have_workers(2)[0]

    def answer(call):
        if call.headers["authorization"].endswith(victim.key):
            victim.kill()
            victim.wait()
        return scored(3)

    server.answer = answer
    judge = judge_at(server, max_cost=0.41, concurrency=1, **TWO_CENTS_A_CALL)
    run = score(rubric_of(), items_of(25), judge=judge, cluster=cluster.address)
    assert len(server.calls) == 20
    assert Counter(judgment.status for judgment in judgments(run)) == {"ok": 19, "error": 6}


def test_local_workers_listen_on_loopback_only_and_leave_nothing_behind(server, cli, workdir):
    import psutil

    me, listening = psutil.Process(), set()
    before, environment = set(me.children(recursive=True)), dict(os.environ)

    def answer(call):
        if not listening:
            for process in {me, *me.children(recursive=True)} - before:
                listening.update(c.laddr for c in process.net_connections() if c.status == psutil.CONN_LISTEN)
        return varied(call)

    server.answer = answer
    (workdir / "rubric.yaml").write_text(json.dumps(MIXED))
    (workdir / "items.json").write_text(json.dumps(items_of(5)))
    command = ["score", "rubric.yaml", "items.json", "--judge", "openai/judge", "--api-base", server.url]
    many = cli(*command, "--json", "--no-cache", "--workers", 2)
    assert len(listening) > 4
    assert {address.ip for address in listening} == {"127.0.0.1"}
    assert dict(os.environ) == environment
    assert not [p for p in set(me.children(recursive=True)) - before if "spawn_main" in " ".join(p.cmdline())]
    assert all(line.startswith(("Read 5 items", "Scoring:")) for line in many.stderr.splitlines())
    assert many.stdout == cli(*command, "--json", "--no-cache").stdout


def test_a_lost_scheduler_ends_the_run_with_advice(server, tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("doomed")) as doomed:
        doomed.have_workers(1)
        rubric = rubric_of(MIXED["criteria"][-1])
        note = lambda done, total: done == 1 and doomed.scheduler.kill()  # noqa: E731
        with pytest.raises(CalibrantError, match=r"scheduler was lost.*same command"):
            score(rubric, items_of(2000), cluster=doomed.address, progress=note)


def test_a_workers_warning_comes_back_as_a_finding(cluster):
    async def on_a_worker():
        workers = Cluster(address=cluster.address)
        try:
            await workers.compute(partial(warn, "odd", "It is odd.", "style", count=3))
        finally:
            await workers.close()

    with collecting() as warnings:
        wait_for(on_a_worker())
    assert warnings.given == [Finding("odd", "It is odd.", "warning", "style", {"count": 3})]
