"""The command as a process of its own: failed calls, Ctrl-C and kill -9."""

import json
import random
import re
import signal
import subprocess
import sys
import time
import zlib
from collections import Counter

import pytest

from tests.judging import criterion, items_of, number_of, rubric_of, run_on
from tests.loopback import Fault, Reply, Reset, scored

CONCURRENCY = 64
RUBRIC = rubric_of(*map(criterion, "abcd"))
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


def level_of(number, name):
    return 1 + zlib.crc32(f"{number} {name}".encode()) % 5


def steady(call):
    return scored(level_of(number_of(call), re.search(r"How is its (\w)\?", call.texts[0])[1]))


def start(server, workdir, items, out, *flags):
    (workdir / "items.jsonl").write_text("\n".join(map(json.dumps, items_of(items))))
    (workdir / "rubric.yaml").write_text(json.dumps(RUBRIC))
    command = [
        sys.executable,
        "-m",
        "calibrant",
        "score",
        "rubric.yaml",
        "items.jsonl",
        "--out",
        out,
        "--json",
    ]
    command += [
        "--judge",
        "openai/judge",
        "--api-base",
        server.url,
        "--concurrency",
        str(CONCURRENCY),
        *flags,
    ]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def stop_when(process, condition, how):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    process.send_signal(how)
    return process.communicate()[1]


def outcomes(path):
    rows = map(json.loads, path.read_text().splitlines())
    return [(row["id"], row["verdict"], [one["score"] for one in row["criteria"].values()]) for row in rows]


def test_2000_judgments_survive_a_failing_server_and_three_kills(server, workdir):
    attempts, answered = Counter(), []
    limited = Fault(429, headers={"retry-after-ms": "20"})
    faults = [limited, Fault(500), Reset(), Reply(scored(1), delay=4), "<html>Bad gateway</html>"]

    def failing(call):
        # Seeded by the request, so that the order in which calls arrive changes nothing.
        attempts[call.texts[0]] += 1
        chance = random.Random(f"{call.texts[0]} {attempts[call.texts[0]]}")
        if chance.random() < 0.3:
            return chance.choice(faults)
        answered.append(call.texts[0])
        return steady(call)

    server.answer = failing
    flags = ("--param", "timeout=2")
    for mark in (500, 1000, 1500):
        process = start(server, workdir, 500, "out.jsonl", *flags)
        stop_when(process, lambda mark=mark: len(answered) >= mark, signal.SIGKILL)
        assert not (workdir / "out.jsonl").exists()
    start(server, workdir, 500, "out.jsonl", *flags).communicate()
    levels = [[level_of(number, name) for name in "abcd"] for number in range(500)]
    expected = [(f"i{n}", "pass" if sum(row) >= 16 else "fail", row) for n, row in enumerate(levels)]
    assert outcomes(workdir / "out.jsonl") == expected
    assert len(set(answered)) == 2000


@pytest.fixture
def interruptible():
    """A shell starts a background job with SIGINT ignored. A child inherits that, but never a handler."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_only_the_calls_in_flight_are_repeated(server, workdir, how):
    server.answer = steady
    process = start(server, workdir, 100, "out.jsonl")
    said = stop_when(process, lambda: len(server.calls) >= 250, getattr(signal, how))
    if how == "SIGINT":
        assert process.returncode == 130 and "Traceback" not in said
    assert run_on(server, 100, RUBRIC).to_dict()["undetermined"] == 0
    assert 400 <= len(server.calls) <= 400 + CONCURRENCY
