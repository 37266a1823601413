import asyncio
import json
import shlex
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from calibrant import CalibrantError, Rubric, Run, ascore, calibrate, score
from tests.calibration import samples
from tests.judging import judge_at, rubric_of
from tests.loopback import Fault, scored

EXACT = rubric_of({"name": "right", "metric": "exact_match"})
QUESTIONS = [{"id": f"q{n}", "question": f"Double {n}", "reference": str(2 * n)} for n in range(6)]
APP = """
import os, time
def answer(item):
    print("thinking")
    with open("calls", "a") as calls:
        calls.write(item["id"] + "\\n")
    if item["id"] == "q4" and os.path.exists("hang"):
        time.sleep(60)
    return str({factor} * int(item["input"].split()[1]))
"""


def double(item):
    return str(2 * int(item["input"].split()[1]))


async def awaited_double(item):
    await asyncio.sleep(0)
    return double(item)


def error_of(result):
    return result.criteria["right"].error


@pytest.mark.parametrize("target", [double, awaited_double, lambda item: awaited_double(item)])
def test_outputs_and_latency_are_kept(workdir, target):
    score(EXACT, QUESTIONS, target=target, out="run.jsonl")
    results = list(Run.load("run.jsonl"))
    assert [(result.id, result.verdict) for result in results] == [(f"q{n}", "pass") for n in range(6)]
    assert results[3].item["output"] == "6"
    assert results[3].item["latency"] >= 0
    assert [path.name for path in Path().glob("run*")] == ["run.jsonl"]


def test_ascore_runs_the_target_on_the_callers_loop(workdir):
    async def main():
        loop = asyncio.get_running_loop()

        async def answer(item):
            assert asyncio.get_running_loop() is loop
            return double(item)

        return await ascore(EXACT, QUESTIONS, target=answer)

    assert asyncio.run(main()).to_dict()["pass"] == 6


def test_concurrency_is_bounded_and_used(workdir):
    pair, running, counts = threading.Barrier(2), [], []

    def answer(item):
        running.append(item["id"])
        pair.wait(10)
        counts.append(len(running))
        running.remove(item["id"])
        return double(item)

    assert score(EXACT, QUESTIONS, target=answer, target_concurrency=2).to_dict()["pass"] == 6
    assert max(counts) == 2


def crash(item):
    raise KeyError("customer")


async def hang(item):
    await asyncio.sleep(60)


@pytest.mark.parametrize(
    ("misbehave", "error"),
    [
        (crash, "raised KeyError: 'customer'"),
        (lambda item: sys.exit(0), "raised SystemExit"),
        (hang, "no answer in 1 s"),
        (lambda item: time.sleep(3), "no answer in 1 s"),
        (lambda item: None, "returned None"),
        (lambda item: {"answer": "2"}, "no `output` (its keys: answer)"),
        (lambda item: (part for part in "12"), "a stream"),
        (lambda item: object(), "JSON cannot hold"),
        (lambda item: {"messages": "Hello"}, "`messages` cannot be read"),
    ],
)
def test_a_failure_is_that_items_error_and_no_earlier_output_stands_in(workdir, caplog, misbehave, error):
    items = [question | {"output": question["reference"]} for question in QUESTIONS[:3]]
    run = score(
        EXACT,
        items,
        target=lambda item: (misbehave if item["id"] == "q1" else double)(item),
        target_timeout=1,
    )
    assert [result.verdict for result in run] == ["pass", "undetermined", "pass"]
    assert error in error_of(list(run)[1])
    assert "failed on 1 of 3 items" in caplog.text


def test_a_crash_is_no_pass_where_the_criteria_read_other_fields(workdir):
    short = {"name": "short", "metric": "length", "with": {"max": 50}, "when": "context"}
    (result,) = score(rubric_of(short), QUESTIONS[:1], target=crash)
    assert (result.verdict, result.criteria["short"].status) == ("undetermined", "error")


def test_a_dict_gives_fields_and_the_reply_is_unwrapped(server):
    def answer(item):
        return {
            "output": "<think>Hm.</think>Four.",
            "context": ["Twice two."],
            "route": "maths",
            "id": "other",
        }

    run = score(rubric_of(), QUESTIONS[:1], judge=judge_at(server), target=answer)
    (call,) = server.calls
    assert (call.field("output"), call.field("input")) == ("Four.", "Double 0")
    assert "Twice two." in call.field("context")
    assert list(run.to_dict(by="route")["slices"]["route"]) == ["maths"]
    assert [result.id for result in run] == ["q0"]


def test_an_old_output_can_be_the_reference(workdir):
    items = [{"input": "Double 2", "output": "4"}, {"input": "Double 3", "output": "7"}]
    run = score(EXACT, items, map={"reference": "output"}, target=double)
    assert [result.verdict for result in run] == ["pass", "fail"]


def test_a_conversation_is_replayed_without_its_old_reply(server):
    asked = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    asked.append({"role": "user", "content": "Open?", "name": "customer"})
    seen = []

    def answer(item):
        seen.append(item)
        return "New reply"

    items = [{"messages": json.dumps([*asked, {"role": "assistant", "content": "Old reply"}])}]
    score(rubric_of(), items, judge=judge_at(server), target=answer)
    assert seen == [{"id": "1", "messages": asked}]
    assert server.calls[0].field("output") == "New reply"
    assert "Old reply" not in server.calls[0].prompt


def test_an_unaccepted_judge_is_refused_before_the_app_is_called(server):
    called = []
    with pytest.raises(CalibrantError, match="not accepted"):
        score(rubric_of(), QUESTIONS, judge=judge_at(server), target=called.append, require_accepted=True)
    assert not called


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("app.py:answer", "is not MODULE:FUNCTION"),
        ("no_such_app:answer", "no module `no_such_app`"),
        ("json:dumpz", "Did you mean"),
        ("string:digits", "no function `digits`"),
        (7, "not int"),
        (lambda question, context: "", "must take one argument"),
    ],
)
def test_a_wrong_target_is_named(workdir, monkeypatch, target, message):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(CalibrantError, match=message):
        score(EXACT, QUESTIONS, target=target)


@pytest.mark.parametrize(
    "place", [{"target": "app:answer"}, {"judge": {"model": "m", "target": "app:answer"}}]
)
def test_a_rubric_cannot_name_a_target(place):
    with pytest.raises(CalibrantError, match="target"):
        Rubric.load(EXACT | place)


def test_a_killed_run_resumes_and_a_changed_app_is_called_again(write):
    command = [
        sys.executable,
        "-B",
        "-m",
        "calibrant",
        "score",
        write("r.yaml", EXACT),
        write("q.jsonl", QUESTIONS),
    ]
    command += [
        "--target",
        "app:answer",
        "--target-concurrency",
        "1",
        "--out",
        "run.jsonl",
        "--resume",
        "--json",
    ]
    calls = Path("calls")

    def killed_at_q4():
        calls.write_text("")
        Path("hang").touch()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while "q4" not in calls.read_text():
                assert process.poll() is None
                time.sleep(0.02)
            process.kill()
        Path("hang").unlink()
        return len(calls.read_text().split())

    def finished():
        calls.write_text("")
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        return json.loads(done.stdout)["pass"], calls.read_text().split()

    Path("app.py").write_text(APP.format(factor=2))
    assert killed_at_q4() == 5
    assert finished() == (6, ["q4", "q5"])
    assert killed_at_q4() == 5  # a finished run leaves nothing to resume
    Path("app.py").write_text(APP.format(factor=3))
    assert finished() == (1, [f"q{n}" for n in range(6)])


def test_a_stopped_run_lends_its_outputs_only_when_it_is_resumed(server, caplog):
    prompt = Path("prompt.txt")

    def run(**options):
        app = lambda item: Path("prompt.txt").read_text()  # noqa: E731
        return score(
            rubric_of(), QUESTIONS[:2], judge=judge_at(server), target=app, out="run.jsonl", **options
        )

    for resume, judged in ((False, "Ruined."), (True, "Good.")):
        prompt.write_text("Good.")
        server.answer = lambda call: Fault(401, "Incorrect API key provided")
        with pytest.raises(CalibrantError):
            run(cache=False)
        prompt.write_text("Ruined.")
        server.answer = lambda call: scored(5)
        assert {result.item["output"] for result in run(resume=resume)} == {judged}
    assert "resume=True" in caplog.text and not Path("run.jsonl.partial").exists()


def test_a_second_run_into_the_same_file_is_refused(workdir):
    async def both():
        began, released = asyncio.Event(), asyncio.Event()

        async def slow(item):
            began.set()
            await released.wait()
            return double(item)

        first = asyncio.create_task(ascore(EXACT, QUESTIONS, target=slow, out="run.jsonl"))
        await began.wait()
        with pytest.raises(CalibrantError, match="Another run"):
            await ascore(EXACT, QUESTIONS, target=lambda item: "wrong", out="./run.jsonl")
        released.set()
        return await first

    assert asyncio.run(both()).pass_rate.value == 1
    assert {path.name for path in Path().iterdir()} == {"run.jsonl", ".calibrant"}


def test_a_run_that_the_cost_limit_cuts_short_is_finished_by_its_next_steps(server, cli, write, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("varying_app.py").write_text("import uuid\ndef answer(item): return uuid.uuid4().hex")
    judge = {"model": "openai/judge", "price": {"input": 0, "output": 1000}, "params": {"max_tokens": 20}}
    files = write("r.yaml", rubric_of(judge=judge)), write("q.jsonl", QUESTIONS)
    command = [
        "score",
        *files,
        "--target",
        "varying_app:answer",
        "--api-base",
        server.url,
        "--max-cost",
        "0.05",
    ]
    exits = []
    for _ in range(4):  # the first has no file beside which to keep its outputs
        done = cli(*command)
        exits.append(done.exit_code)
        command = shlex.split(done.stdout.rpartition("calibrant ")[2])
    assert exits == [3, 3, 3, 0] and len(server.calls) == 8
    assert not Path("results.jsonl.partial").exists()


def test_an_app_that_is_down_is_no_change_of_judge(reader, cli, write):
    items = samples.items_of(samples.EVEN * 10)
    rubric = write("r.yaml", samples.rubric_of())
    calibrate(rubric, data=items, judge=samples.judge_at(reader, "strict"), align=True)
    before = score(rubric, items, judge=samples.judge_at(reader, "strict")).acceptance
    score(rubric, items, judge=samples.judge_at(reader, "strict"), target=lambda item: None, out="run.jsonl")
    assert Run.load("run.jsonl").acceptance == before == "accepted"
    assert cli("gate", "run.jsonl", "--require-accepted").exit_code == 3


def command_for(write, app, *flags):
    Path("app.py").write_text(app)
    files = write("r.yaml", EXACT), write("q.jsonl", QUESTIONS[:2])
    return [sys.executable, "-B", "-m", "calibrant", "score", *files, "--target", "app:answer", *flags]


def test_a_thread_that_an_async_target_left_hanging_does_not_hold_up_the_exit(write):
    app = "import asyncio, time\nasync def answer(item): await asyncio.to_thread(time.sleep, 600)"
    command = command_for(write, app, "--target-timeout", "0.1")
    assert subprocess.run(command, capture_output=True, timeout=60, check=False).returncode == 3


NOISY_APP = """
import atexit, subprocess, sys
atexit.register(print, "late")
def answer(item):
    subprocess.run([sys.executable, "-S", "-c", "print('child')"])
    return "0"
"""


def test_nothing_that_a_target_prints_reaches_the_json(write):
    done = subprocess.run(command_for(write, NOISY_APP, "--json"), capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["pass"] == 1
    assert "child" in done.stderr
    assert "late" in done.stderr
