"""The command as a process of its own: failed calls, Ctrl-C and kill -9."""

import random
import re
import signal
import subprocess
import sys
import time
import zlib
from collections import Counter
from pathlib import Path

import pytest

from calibrant import Run, score
from tests.judging import criterion, items_of, judge_at, number_of, rubric_of
from tests.loopback import Fault, Reply, Reset, scored

ITEMS = 75
CONCURRENCY = 16
RUBRIC = rubric_of(*map(criterion, "abcd"))
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


def level_of(number, name):
    return 1 + zlib.crc32(f"{number} {name}".encode()) % 5


def steady(call):
    return scored(level_of(number_of(call), re.search(r"How is its (\w)\?", call.texts[0])[1]))


def stop_when(server, condition, how):
    """Run the command until the condition holds. Gives its exit code and its stderr."""
    command = [sys.executable, "-m", "calibrant", "score", "rubric.yaml", "items.jsonl", "--out", "out.jsonl"]
    command += ["--judge", "openai/judge", "--api-base", server.url, "--concurrency", str(CONCURRENCY)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        while not condition():
            assert process.poll() is None, process.communicate()
            time.sleep(0.01)
        process.send_signal(how)
        said = process.communicate()[1]
    return process.returncode, said


@pytest.fixture
def interruptible():
    """A shell starts a background job with SIGINT ignored. A child inherits that, but never a handler."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
def test_a_run_survives_faults_a_kill_and_ctrl_c_and_repeats_only_calls_in_flight(server, write):
    attempts = Counter()
    answered = [set()]  # the prompts, for each start of the run
    faults = [Fault(429, headers={"retry-after-ms": "20"}), Fault(500), Reset(), "<html>Bad gateway</html>"]

    def failing(call):
        # Seeded by the request, so that the order in which calls arrive changes nothing.
        attempts[call.texts[0]] += 1
        chance = random.Random(f"{call.texts[0]} {attempts[call.texts[0]]}")
        if chance.random() < 0.3 and attempts[call.texts[0]] < 3:
            return chance.choice(faults)
        answered[-1].add(call.texts[0])
        return steady(call)

    server.answer = failing
    files = write("rubric.yaml", RUBRIC), write("items.jsonl", items_of(ITEMS))
    for how in (signal.SIGKILL, signal.SIGINT):
        exit_code, said = stop_when(server, lambda: len(answered[-1]) >= 5 * CONCURRENCY, how)
        assert not Path("out.jsonl").exists()
        answered.append(set())
    assert exit_code == 130 and "Traceback" not in said

    late = [Reply(scored(1), delay=4)]  # past the time-out, so its wrong score must not count
    server.answer = lambda call: late.pop() if late else failing(call)
    score(*files, judge=judge_at(server, params={"timeout": 2}), out="out.jsonl")

    levels = [[level_of(number, name) for name in "abcd"] for number in range(ITEMS)]
    expected = [(f"i{n}", "pass" if sum(row) >= 16 else "fail", row) for n, row in enumerate(levels)]
    results = Run.load("out.jsonl")
    assert [(one.id, one.verdict, [j.score for j in one.criteria.values()]) for one in results] == expected
    killed, interrupted, finished = answered
    assert len(killed | interrupted | finished) == 4 * ITEMS
    assert len(killed & (interrupted | finished)) <= CONCURRENCY
    assert len(interrupted & finished) <= CONCURRENCY
