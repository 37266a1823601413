"""Medians as a Markdown table, and the ratios that Calibrant aims for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from statistics import median

from benchmarks.throughput.runs import Measurement
from benchmarks.throughput.workload import IN_FLIGHT

Runs = Mapping[str, Sequence[Measurement]]

CACHED, SLOW, SMALL, LARGE = "calibrant cached", "calibrant, 1 s replies", "scaling, small", "scaling, large"
_PEERS = ("pydantic-evals", "autorubric")  # deepeval is a tenth as fast
_DECIDING = [f"{peer} decisions" for peer in _PEERS]
_LEAN = (*_PEERS, "deepeval")
_ALL_PEERS = (*_LEAN, "autorubric per-item")
# What is compared, by which figure, our row, the rows whose best it is divided by, and the aim.
_AIMS = (
    ("decision rate to the fastest peer's over chat", "steady", "calibrant decisions", _PEERS, 5),
    (
        "the same to the peers' by decisions",
        "steady",
        "calibrant decisions",
        _DECIDING,
        1.1,
    ),
    ("rate with logprobs to the fastest peer's without", "steady", "calibrant logprobs", _PEERS, 1.25),
    ("the same to deepeval's with logprobs", "steady", "calibrant logprobs", ["deepeval logprobs"], 1),
    ("rate to the fastest peer's", "steady", "calibrant", _PEERS, 1.3),
    ("rate to the tuned litellm loop's", "steady", "calibrant", ["litellm loop, tuned GC"], 0.9),
    ("per-item rate to the fastest peer's", "steady", "calibrant per-item", _PEERS, 5),
    ("per-item rate to autorubric's per-item", "steady", "calibrant per-item", ["autorubric per-item"], 1),
    ("per-item prompt to the leanest peer's", "characters", "calibrant per-item", _LEAN, 0.5),
    ("the same, counting autorubric's per-item", "characters", "calibrant per-item", _ALL_PEERS, 0.5),
    ("rate with 1 s replies to the most possible", "steady", SLOW, [], 0.95),
    ("cached wall time to the fastest peer's", "wall", CACHED, _PEERS, 0.1),
    ("the same, counting autorubric's per-item", "wall", CACHED, _ALL_PEERS, 0.1),
    ("the same, both per-item", "wall", "calibrant per-item cached", ["autorubric per-item"], 0.1),
    ("wall time of ten times the items", "wall", LARGE, [SMALL], 11),
    ("CPU time of ten times the items", "cpu", LARGE, [SMALL], 11),
    ("peak memory of ten times the items", "megabytes", LARGE, [SMALL], 1.5),
)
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

    def best(field: str, names: Sequence[str]) -> float | None:
        values = [getattr(medians.get(name), field, None) for name in names]
        return None if None in values else (max if field == "steady" else min)(values)

    yield "| ratio | measured | aim | met |"
    yield "|---|---|---|---|"
    for what, field, ours, others, aim in _AIMS:
        above, below = best(field, [ours]), best(field, others) if others else IN_FLIGHT
        if above is not None and below is not None:
            ratio = above / below
            side, met = ("at least", ratio >= aim) if field == "steady" else ("at most", ratio <= aim)
            yield f"| {what} | {ratio:.3g} | {side} {aim} | {'yes' if met else 'no'} |"
