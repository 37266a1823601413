"""One run of one client, in a process of its own, with every result checked."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.throughput.environments import ROOT, python_of
from benchmarks.throughput.server import Server
from benchmarks.throughput.workload import CRITERIA, DECISION_MODEL, IN_FLIGHT, MODEL, right_level, rubric

_ENVIRONMENT = {
    "PYTHONPATH": str(ROOT),
    "OPENAI_API_KEY": "sk-loopback",
    "TYPESAFE_API_KEY": "loopback",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_DISABLE_DOTENV": "1",
}


@dataclass(frozen=True)
class Client:
    environment: str
    runner: str | None  # a module of clients/; None for Calibrant's own command
    options: tuple[str, ...] = ()
    calls_an_item: int = len(CRITERIA)
    logprobs: bool = False
    judge: str = f"openai/{MODEL}"  # for Calibrant's own command


CLIENTS = {
    "calibrant logprobs": Client("calibrant", None, logprobs=True),
    "calibrant": Client("calibrant", None),
    "calibrant per-item": Client("calibrant", None, ("--calls", "per-item"), 1),
    "calibrant decisions": Client("calibrant", None, calls_an_item=1, judge=f"typesafe/{DECISION_MODEL}"),
    "calibrant 2 workers": Client("calibrant", None, ("--workers", "2")),
    "pydantic-evals": Client("pydantic-evals", "pydantic_evals", ("chat",)),
    "pydantic-evals decisions": Client("pydantic-evals", "pydantic_evals", ("decisions",), 1),
    "autorubric": Client("autorubric", "autorubric", ("per_criterion",)),
    "autorubric per-item": Client("autorubric", "autorubric", ("per_item",), 1),
    "autorubric decisions": Client("autorubric", "autorubric", ("decisions",), 1),
    "deepeval": Client("deepeval", "deepeval"),
    "deepeval logprobs": Client("deepeval", "deepeval", logprobs=True),
    "litellm loop logprobs": Client("litellm", "plain", ("logprobs",), logprobs=True),
    "litellm loop": Client("litellm", "plain", ("default",)),
    "litellm loop, tuned GC": Client("litellm", "plain", ("tuned",)),
    "litellm loop decisions": Client("litellm", "plain", ("decisions",), 1),
    "aiohttp loop": Client("litellm", "plain", ("http",)),
}


@dataclass(frozen=True)
class Measurement:
    wall: float
    cpu: float  # with that of any workers
    megabytes: float  # of the largest process
    steady: float | None = None
    first_call: float | None = None
    characters: float | None = None  # of the messages, a judgment
    with_schema: float | None = None


def measure(name: str, items: Path, count: int, folder: Path, server: Server) -> Measurement:
    """`server` must be new. The client's working folder, and so its cache, is `folder`."""
    client = CLIENTS[name]
    started, wall, cpu, megabytes = _run(name, items, count, folder, server)
    if len(server.arrivals) != count * client.calls_an_item or server.most_in_flight > IN_FLIGHT:
        sys.exit(f"{name} made {len(server.arrivals)} calls, up to {server.most_in_flight} at once.")
    return Measurement(
        wall,
        cpu,
        megabytes,
        steady=server.steady_rate(),
        first_call=server.arrivals[0] - started,
        characters=server.characters / server.judgments,
        with_schema=(server.characters + server.schema_characters) / server.judgments,
    )


def measure_rerun(name: str, items: Path, count: int, folder: Path, server: Server) -> Measurement:
    """The same command after `measure`. A second, untimed, rerun lists what is imported."""
    calls = len(server.arrivals)
    _, wall, cpu, megabytes = _run(name, items, count, folder, server)
    _run(name, items, count, folder, server, "-X", "importtime")
    imported = {line.rpartition("|")[2].strip() for line in (folder / "log").read_text().splitlines()}
    if len(server.arrivals) > calls or "litellm" in imported or "calibrant" not in imported:
        sys.exit("The cached rerun made a call or imported litellm.")
    return Measurement(wall, cpu, megabytes)


def _run(
    name: str, items: Path, count: int, folder: Path, server: Server, *flags: str
) -> tuple[float, float, float, float]:
    client, results = CLIENTS[name], folder / "results.jsonl"
    if client.runner:
        arguments = [f"benchmarks.throughput.clients.{client.runner}", items, server.url]
    else:
        (folder / "rubric.yaml").write_text(json.dumps(rubric()))
        arguments = ["calibrant", "score", "rubric.yaml", items, "--out", results, "--api-base", server.url]
        arguments += ["--judge", client.judge, "--concurrency", str(IN_FLIGHT)]
    command = [python_of(client.environment), *flags, "-m", *arguments, *client.options]
    environment = environment_in(folder)
    results.unlink(missing_ok=True)
    with (folder / "log").open("w") as log:
        started = time.monotonic()
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{name} ended with {process.returncode}:\n{(folder / 'log').read_text()[-3000:]}")
    _check(name, results, count)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return started, wall, usage.ru_utime + usage.ru_stime, peak / 1e6


def environment_in(folder: Path) -> dict[str, str]:
    """Nothing of the caller's environment goes in: no real key, proxy or setting."""
    return {**_ENVIRONMENT, "HOME": str(folder), "TMPDIR": str(folder), "PATH": os.defpath}


def _check(name: str, results: Path, count: int) -> None:
    seen = bytearray(count)
    with results.open(encoding="utf-8") as lines:
        for result in map(json.loads, lines):
            number = int(result["id"])
            scores = {key: round(got["score"], 9) for key, got in result["criteria"].items()}
            if seen[number] or scores != {c.name: right_level(number, c.name) for c in CRITERIA}:
                sys.exit(f"{name} has a wrong or repeated result for item {number}: {scores}")
            seen[number] = True
    if not all(seen):
        sys.exit(f"{name} has no result for {seen.count(0)} of {count} items.")
