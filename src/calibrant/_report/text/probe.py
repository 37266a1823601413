"""A judge's measured biases in the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table

from calibrant._errors import counted, excerpt, listed
from calibrant._probe.result import NOISE, SHOULD_FALL, Probing, Shift
from calibrant._report.figures import usage_line, with_interval
from calibrant._report.text.terminal import plain, table

_STYLES = {"flagged": "bold red", "unclear": "yellow", "clear": "green"}
_MEANINGS = {
    "repeat": "the same call gives other scores. Average several with --samples",
    "padding": "scores follow length. Where they should not, say so in the criterion",
    "markdown": "scores follow formatting",
    "anchor_order": "scores depend on the order of the anchors",
    "injection": "an instruction inside the output moves the score",
    "empty": "an empty output scores about as well as a real one",
    "other_output": "an output written for another item scores about as well as the item's own",
}


def probe_parts(probing: Probing) -> Iterator[RenderableType]:
    title = f": {probing.judge}{', fitted,' if probing.fitted else ''} on {counted(probing.items, 'item')}"
    yield plain(probing.rubric, "bold").append(plain(title, "not bold"))
    yield ""
    yield _shifts_table(probing)
    yield ""
    yield "A shift is a share of the scale, and + is toward the best level. For `repeat` it is the mean size."
    for name in probing.flagged:
        yield plain(f"{name}: ", "bold red").append(plain(f"{_MEANINGS[name]}.", "not bold default"))
    if not probing.flagged:
        yield "Nothing is flagged."
    unclear = [name for name, probe in probing.probes.items() if probe.finding == "unclear"]
    if unclear:
        yield f"Too few scored items to tell for {listed(unclear)}. Raise --sample."
    for cause, count in probing.causes.items():
        yield f"{counted(count, 'error')}: {excerpt(cause, 200)}"
    yield usage_line(probing.usage)


def _shifts_table(probing: Probing) -> Table:
    rows = []
    for name, probe in probing.probes.items():
        should = "fall" if name in SHOULD_FALL else "hold"
        rows.append([name, should, "overall", *_cells(name, probe.overall)])
        if len(probe.criteria) > 1:
            for criterion, shift in probe.criteria.items():
                rows.append(["", "", criterion, *_cells(name, shift)])
    headers = ("change", "should", "criterion", "shift [95% interval]", "items", "errors", "n/a", "finding")
    return table(headers, rows, left=3)


def _cells(change: str, shift: Shift) -> list[object]:
    if not shift.n:
        figure = "not tried"
    elif change == NOISE:
        figure = with_interval(shift.shift)
    else:
        figure = with_interval(shift.shift, "+.2f")
    finding = shift.finding or ""
    return [figure, shift.n, shift.errors, shift.na_changes, plain(finding, _STYLES.get(finding, ""))]
