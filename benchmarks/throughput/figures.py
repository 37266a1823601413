"""Medians as a Markdown table, and the ratios that Calibrant aims for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from statistics import median

from benchmarks.throughput.runs import Measurement
from benchmarks.throughput.workload import IN_FLIGHT

Runs = Mapping[str, Sequence[Measurement]]

CACHED, SLOW, SMALL, LARGE = "calibrant cached", "calibrant, 1 s replies", "scaling, small", "scaling, large"
_PEERS = ("pydantic-evals", "autorubric", "deepeval")
_COLUMNS = {
    "first call, s": ("first_call", ".1f"),
    "wall, s": ("wall", ".2f"),
    "CPU, s": ("cpu", ".2f"),
    "peak MB": ("megabytes", ".0f"),
    "prompt characters a judgment": ("characters", ",.0f"),
    "with the schema": ("with_schema", ",.0f"),
}


def _median(runs: Sequence[Measurement]) -> Measurement:
    columns = zip(*map(astuple, runs), strict=True)
    return Measurement(*(None if None in column else median(column) for column in columns))


def table(runs: Runs) -> Iterator[str]:
    yield "| client | judgments a second (range) | " + " | ".join(_COLUMNS) + " |"
    yield "|---" * (len(_COLUMNS) + 2) + "|"
    for name, own in runs.items():
        middle, rates = _median(own), [run.steady for run in own]
        rate = (
            "" if middle.steady is None else f"{middle.steady:,.1f} ({min(rates):,.0f} to {max(rates):,.0f})"
        )
        values = ((getattr(middle, field), form) for field, form in _COLUMNS.values())
        cells = ["" if value is None else format(value, form) for value, form in values]
        yield "| " + " | ".join([name, rate, *cells]) + " |"


def ratios(runs: Runs) -> Iterator[str]:
    """Those whose clients have all been run."""
    medians = {name: _median(own) for name, own in runs.items()}
    all_peers = (*_PEERS, "autorubric per-item")

    def best(field: str, names: Sequence[str]) -> float | None:
        values = [getattr(medians.get(name), field, None) for name in names]
        return None if None in values else (max if field == "steady" else min)(values)

    aims = (
        ("rate, against the fastest peer", "steady", "calibrant", _PEERS, "at least", 1.3),
        ("rate, against the tuned litellm loop", "steady", "calibrant", ["litellm loop, tuned GC"], "at least", 0.9),
        ("per-item rate, against the fastest peer", "steady", "calibrant per-item", _PEERS, "at least", 4),
        ("per-item rate, against autorubric's", "steady", "calibrant per-item", all_peers[-1:], "at least", 1),
        ("per-item prompt, against the leanest peer", "characters", "calibrant per-item", all_peers, "at most", 0.5),
        ("rate with 1 s replies, against the most possible", "steady", SLOW, IN_FLIGHT, "at least", 0.95),
        ("cached wall time, against the fastest peer", "wall", CACHED, _PEERS, "at most", 0.1),
        ("the same, counting autorubric's per-item mode", "wall", CACHED, all_peers, "at most", 0.1),
        ("wall time of ten times the items", "wall", LARGE, [SMALL], "at most", 11),
        ("CPU time of ten times the items", "cpu", LARGE, [SMALL], "at most", 11),
        ("peak memory of ten times the items", "megabytes", LARGE, [SMALL], "at most", 1.5),
    )  # fmt: skip
    yield "| ratio | measured | aim | met |"
    yield "|---|---|---|---|"
    for what, field, ours, others, side, aim in aims:
        above, below = best(field, [ours]), others if isinstance(others, int) else best(field, others)
        if above is not None and below is not None:
            ratio = above / below
            met = ratio >= aim if side == "at least" else ratio <= aim
            yield f"| {what} | {ratio:.3g} | {side} {aim} | {'yes' if met else 'no'} |"
