"""How CPU time and peak memory grow with the number of traces in JSON Lines.

python benchmarks/traces_speed.py [--traces 10000 100000] [--format langsmith|langfuse] [--score]

Each size runs in a process of its own, which checks the file and then reads every item. With --score it
runs `calibrant score` with one metric instead.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

READ = "import sys; from calibrant._data.items import read_items; sum(1 for _ in read_items(sys.argv[1]))"
RUBRIC = "name: brief\ncriteria:\n  - {name: brief, metric: length, with: {max: 100}}\n"
START = "2026-03-01T10:00:00Z"


def texts(number):
    return f"Where is order {number}? " * 5, f"Order {number} leaves the café on Friday. " * 10


def langsmith(number):
    question, reply = texts(number)
    trace = str(uuid.UUID(int=number))
    shared = {"trace_id": trace, "start_time": START}
    yield {
        **shared,
        "id": f"{trace}-1",
        "parent_run_id": trace,
        "run_type": "llm",
        "inputs": {"messages": [{"role": "user", "content": question}]},
        "outputs": {"choices": [{"message": {"role": "assistant", "content": reply}}]},
    }
    yield {
        **shared,
        "id": trace,
        "run_type": "chain",
        "inputs": {"input": question},
        "outputs": {"output": reply},
    }


def langfuse(number):
    question, reply = texts(number)
    marks = {"timestamp": START, "sessionId": f"chat {number // 5}", "bookmarked": False, "public": False}
    yield {"id": str(uuid.UUID(int=number)), **marks, "input": question, "output": reply}


def measure(command, folder):
    """CPU seconds and peak megabytes."""
    process = subprocess.Popen([sys.executable, *command], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("The run failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--format", choices=["langsmith", "langfuse"], default="langsmith")
    parser.add_argument("--score", action="store_true")
    arguments = parser.parse_args()
    rows_of = langsmith if arguments.format == "langsmith" else langfuse
    command = ["-c", READ, "traces.jsonl"]
    if arguments.score:
        command = ["-m", "calibrant", "score", "rubric.yaml", "traces.jsonl", "--no-cache"]
    first = None
    for count in arguments.traces:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "rubric.yaml").write_text(RUBRIC)
            with Path(folder, "traces.jsonl").open("w", encoding="utf-8") as file:
                for number in range(count):
                    file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows_of(number))
            seconds, megabytes = measure(command, folder)
        first = first or (seconds, megabytes)
        print(
            f"{count:>9,} traces: {seconds:6.1f} s of CPU ({seconds / first[0]:.1f} times), "
            f"{megabytes:4.0f} MB ({megabytes / first[1]:.2f} times)"
        )


if __name__ == "__main__":
    main()
