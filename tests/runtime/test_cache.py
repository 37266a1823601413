import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from calibrant import CalibrantError
from calibrant._judge.hosted.dialogue import MOST_ASKS
from calibrant._runtime.cache import Cache
from tests.judging import QUALITY, criterion, in_turn, judgments, rubric_of, run_on
from tests.loopback import JudgeServer, scored, weighted


def test_a_rerun_and_a_reweighting_cost_nothing(server):
    server.answer = in_turn(weighted(4, {4: 0.7, 3: 0.3}))
    first = run_on(server, 3)
    again = run_on(server, 3, rubric_of({**QUALITY, "weight": 5, "floor": 5}), concurrency=2, api_key="other")
    assert judgments(again) == judgments(first) and len(server.calls) == 3
    assert [again.to_dict()[key] for key in ("calls", "cached", "cost", "fail")] == [0, 3, 0, 3]


@pytest.mark.parametrize(
    "change",
    [
        {"model": "openai/other"},
        {"params": {"thinking_token_budget": 16}},
        {"method": "direct"},
        {"rubric": rubric_of(criterion("b"))},
    ],
    ids=lambda change: next(iter(change)),
)
def test_another_request_is_not_answered_from_the_cache(server, change):
    run_on(server)
    run_on(server, **change)
    assert len(server.calls) == 2


def test_another_endpoint_is_not_answered_from_the_cache(server):
    run_on(server)
    with JudgeServer(in_turn(scored(1))) as other:
        assert judgments(run_on(other))[0].score == 1


def test_the_replies_behind_an_error_are_kept(server, workdir):
    server.answer = in_turn("No comment.")
    run_on(server)
    with closing(sqlite3.connect(workdir / ".calibrant/cache.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM failures WHERE value LIKE '%No comment.%'").fetchone() == (
            MOST_ASKS,
        )


def test_several_writers_share_one_new_file(workdir):
    def write(writer):
        with closing(Cache("shared.sqlite")) as cache:
            for number in range(100):
                cache.put(f"{writer}-{number}", number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    with closing(Cache("shared.sqlite")) as cache:
        assert all(cache.get(f"{writer}-{number}") == number for writer in range(4) for number in range(100))


def test_a_newer_or_foreign_file_is_refused_and_left_alone(workdir):
    Cache("newer.sqlite").close()
    for name, statement in (
        ("newer.sqlite", "PRAGMA user_version = 99"),
        ("app.sqlite", "CREATE TABLE t (a)"),
    ):
        with closing(sqlite3.connect(name)) as db:
            db.execute(statement)
    (workdir / "items.csv").write_text("id,output\n" * 100)
    for name, said in (
        ("newer.sqlite", "Upgrade"),
        ("app.sqlite", "another program"),
        ("items.csv", "Name another file"),
    ):
        before = (workdir / name).read_bytes()
        with pytest.raises(CalibrantError, match=said):
            Cache(name)
        assert (workdir / name).read_bytes() == before


def test_a_full_disk_is_a_clear_error(workdir):
    with closing(Cache("small.sqlite")) as cache:
        cache._db.execute("PRAGMA max_page_count = 8")
        with pytest.raises(CalibrantError, match="Free some disk space"):
            cache.put("large", "x" * 1_000_000)
