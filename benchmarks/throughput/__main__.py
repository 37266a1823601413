"""Calibrant beside its peers on Topical-Chat, against a loopback judge. Needs uv, and Linux or macOS.

    python -m benchmarks.throughput [--data FOLDER] [fastest] [peers] [latency] [scaling] [scorer]

`fastest` runs the fastest peers, in about 5 minutes, and `peers` runs every client.
FOLDER holds Topical-Chat as items.jsonl. A wrong result ends the benchmark; an aim that is missed does not.
"""

import argparse
import os
import platform
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.throughput import figures, scorer
from benchmarks.throughput.environments import python_of
from benchmarks.throughput.runs import CLIENTS, Measurement, measure, measure_rerun
from benchmarks.throughput.server import Server
from benchmarks.throughput.workload import write_items

_FASTEST = (
    *("calibrant logprobs", "calibrant decisions"),
    *("autorubric", "autorubric decisions", "pydantic-evals", "pydantic-evals decisions"),
)
PARTS = ("fastest", "peers", "latency", "scaling", "scorer")
_DATA = Path("build", "topical-chat")
_FAST, _SLOW = 0.02, 1.0


def main() -> None:
    options = _options()
    # Row, client, items and latency. Each round runs every client, so that a drift in speed reaches all.
    plan = []
    if "peers" in options.parts or "fastest" in options.parts:
        clients = options.only or (CLIENTS if "peers" in options.parts else _FASTEST)
        plan += [(name, name, options.items, _FAST) for name in clients]
    if "latency" in options.parts:
        plan += [(figures.SLOW, "calibrant", options.items // 2, _SLOW)]
    plan *= options.runs
    if "scaling" in options.parts:
        sizes = {figures.SMALL: options.scale, figures.LARGE: 10 * options.scale}
        plan += [(row, "calibrant per-item", count, _FAST) for row, count in sizes.items()]
    for _, name, *_ in plan:
        python_of(CLIENTS[name].environment)

    runs = defaultdict(list)
    for step in plan:
        for row, got in _measurements(options.data / "items.jsonl", *step):
            print(f"{row}: {got.wall:.1f} s, {got.cpu:.1f} s of CPU", file=sys.stderr)
            runs[row].append(got)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"Python {platform.python_version()}, {machine}", "", sep="\n")
    print(*figures.table(runs), "", *figures.ratios(runs), sep="\n", flush=True)
    if "scorer" in options.parts:
        scorer.measure(options.data / "items.jsonl", options.scorer_calls, _FAST)


def _measurements(
    source: Path, row: str, name: str, count: int, latency: float
) -> Iterator[tuple[str, Measurement]]:
    with TemporaryDirectory() as made, Server(latency, CLIENTS[name].logprobs) as server:
        items = Path(made, "items.jsonl")
        write_items(source, count, items)
        yield row, measure(name, items, count, Path(made), server)
        if row in ("calibrant", "calibrant per-item"):
            yield f"{row} cached", measure_rerun(name, items, count, Path(made), server)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.throughput", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: fastest")
    parser.add_argument("--data", type=Path, default=_DATA, metavar="FOLDER", help=f"default: {_DATA}")
    parser.add_argument("--only", action="append", choices=CLIENTS, metavar="CLIENT", help="may be repeated")
    parser.add_argument("--runs", type=int, default=3, help="default: 3; scaling is run once")
    parser.add_argument("--items", type=int, default=500, help="default: 500; latency takes half")
    parser.add_argument("--scale", type=int, default=10_000, help="scaling's smaller run; default: 10,000")
    parser.add_argument("--scorer-calls", type=int, default=50_000, help="for its memory; default: 50,000")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    if not (options.data / "items.jsonl").is_file():
        parser.error(f"there are no items. Run `calibrant data topical-chat --out {options.data}`.")
    options.parts = options.parts or ["fastest"]
    return options


if __name__ == "__main__":
    main()
