import asyncio
import gc
import json
import os
import subprocess
import sys

import pandas as pd
import pytest

import calibrant
from calibrant import CalibrantError, Run, ascore, check, score
from tests.judging import QUALITY, criterion, in_turn, items_of, judge_at, number_of, rubric_of, run_on
from tests.loopback import Reply, scored


def test_the_public_names_are_all_there():
    assert all(getattr(calibrant, name).__doc__ for name in calibrant.__all__)


@pytest.mark.parametrize(
    "code",
    ["import calibrant", "import sys; from calibrant._cli import main; sys.argv[1:] = ['--help']; main()"],
)
def test_starting_loads_nothing_heavy(code):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", code], capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "calibrant" in loaded and not loaded & {"litellm", "torch", "pandas", "scipy", "numpy"}


def test_sync_calls_work_twice_inside_a_running_loop_and_leave_the_process_alone(server):
    async def notebook():
        runs = [run_on(server, 2, cache=False) for _ in range(2)]
        return [*runs, await ascore(rubric_of(), items_of(2), judge=judge_at(server), cache=False)]

    collector = gc.get_threshold(), gc.get_freeze_count(), gc.isenabled()
    assert [run.to_dict()["pass"] for run in asyncio.run(notebook())] == [2, 2, 2]
    assert (gc.get_threshold(), gc.get_freeze_count(), gc.isenabled()) == collector


def test_results_keep_the_input_order_and_open_as_they_were_written(server, workdir):
    server.answer = lambda call: Reply(scored(1 + number_of(call) % 5), delay=0.2 * (number_of(call) == 1))
    run = score(rubric_of(), pd.DataFrame(items_of(8)), judge=judge_at(server), out="out.jsonl")
    frame = run.to_frame()
    assert list(frame["id"]) == [f"i{n}" for n in range(8)] and list(frame["quality"]) == [
        1,
        2,
        3,
        4,
        5,
        1,
        2,
        3,
    ]
    assert list(Run.load("out.jsonl")) == list(run) and Run.load("out.jsonl").to_dict() == run.to_dict()
    lines = [json.loads(line) for line in (workdir / "out.jsonl").read_text().splitlines()]
    assert all(
        {"id", "verdict", "overall", "criteria", "format", "signature", "item"} <= each.keys()
        for each in lines
    )


def test_a_model_that_changes_version_on_the_way_is_named(server, caplog):
    server.answer = in_turn(Reply(scored(4), model="judge-may"), Reply(scored(4), model="judge-june"))
    run_on(server, 2)
    assert "judge-june, judge-may" in caplog.text


def test_a_panel_is_the_mean_of_its_judges(server):
    server.answer = lambda call: scored({"mild": 5, "harsh": 2}[call.body["model"]])
    panel = [judge_at(server, f"openai/{name}") for name in ("mild", "harsh")]
    (result,) = score(rubric_of(), items_of(1), judge=panel)
    assert (result.criteria["quality"].score, result.criteria["quality"].level) == (3.5, 3)


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(TypeError, match="smaple"):
        score(rubric_of(), items_of(1), smaple=3)


def test_out_never_overwrites_an_input(server, workdir):
    (workdir / "items.jsonl").write_text('{"output": "A"}\n')
    os.link("items.jsonl", "twin.jsonl")
    for out in ("items.jsonl", "twin.jsonl", ".calibrant/cache.sqlite"):
        with pytest.raises(CalibrantError, match="also an input"):
            score(rubric_of(), "items.jsonl", judge=judge_at(server), out=out)
    assert not server.calls


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no device that is always full")  # noqa: PTH110
def test_a_full_disk_is_a_clear_error_and_the_calls_are_kept(server):
    with pytest.raises(CalibrantError, match="No space left"):
        score(rubric_of(), items_of(2), judge=judge_at(server), out="/dev/full")
    assert run_on(server, 2).to_dict()["cached"] == 2


@pytest.mark.parametrize("calls", ["per-criterion", "per-item"])
def test_check_shows_exactly_what_is_sent_and_counts_the_calls(server, calls):
    server.answer = lambda call: {"quality": scored(4), "b": scored(4)} if calls == "per-item" else scored(4)
    rubric = rubric_of(QUALITY, criterion("b"))
    checked = check(rubric, items_of(3), judge=judge_at(server, calls=calls))
    assert not server.calls
    run_on(server, 3, rubric, calls=calls)
    assert set(checked.prompts) == {call.prompt for call in server.calls if number_of(call) == 0}
    assert checked.to_dict()["calls"] == len(server.calls)
