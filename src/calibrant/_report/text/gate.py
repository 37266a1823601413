"""A gate's outcome in words, for the terminal, Markdown and JUnit."""

from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType

from calibrant._errors import counted, listed
from calibrant._release.gate import Gate
from calibrant._release.requirements import Requirement
from calibrant._report.figures import with_interval
from calibrant._report.text.terminal import plain, status, table

HEADERS = ("requirement", "decision", "found", "items", "errors", "n/a")

_MOST_ROWS = 10
_MOST_REASONS = 5
_UNACCEPTED = {
    "none": "This judge had no acceptance record when it scored the run",
    "stale": "This judge's acceptance record is stale",
    "rejected": "This judge was rejected in calibration",
    "inconclusive": "This judge's calibration was inconclusive",
}


def requirement_name(requirement: Requirement) -> str:
    """`pass rate at least 90%`, or `topic=billing: accuracy at least 2.5`."""
    where = "{}={}: ".format(*requirement.slice) if requirement.slice else ""
    if requirement.criterion is None:
        whose = ""
        if requirement.basis == "labels":
            whose = "model-labelled " if requirement.model_labelled else "people's "
        return f"{where}{whose}pass rate at least {requirement.minimum * 100:g}%"
    side = "most" if requirement.lower_is_better else "least"
    return f"{where}{requirement.criterion} at {side} {requirement.minimum:g}"


def found(requirement: Requirement) -> str:
    return with_interval(requirement.figure, ".1%" if requirement.criterion is None else ".2f")


def rows(gate: Gate) -> list[tuple[str, ...]]:
    """The requirements that are not met come first."""
    order = {"fail": 0, "inconclusive": 1}
    cells = []
    for requirement in sorted(gate.requirements, key=lambda one: order.get(one.decision, len(order))):
        decision = requirement.decision.replace("not_applicable", "n/a")
        counts = [f"{n:,}" for n in (requirement.items, requirement.errors, requirement.not_applicable)]
        cells.append((requirement_name(requirement), decision, found(requirement), *counts))
    return cells


def basis(gate: Gate) -> str:
    return "on the 95% intervals" if gate.rule == "bound" else "on the observed figures"


def acceptance_note(acceptance: str) -> str:
    return f"{_UNACCEPTED[acceptance]}, so these figures may not be those that people would give."


def notes(gate: Gate) -> list[str]:
    """Why requirements are open, those with one cause together, and what the judge's standing means."""
    lines = [f"The run is not whole: {gate.partial}."] if gate.partial else []
    if gate.unlike:
        lines.append(f"The acceptance may not hold here: {gate.unlike}.")
    open_for = Counter(one.note for one in gate.requirements if one.decision == "inconclusive" and one.note)
    for note, count in open_for.most_common(_MOST_REASONS):
        lines.append(f"{counted(count, 'requirement is', 'requirements are')} inconclusive ({note}).")
    by_judge = any(requirement.basis == "judge" for requirement in gate.requirements)
    if gate.unaccepted and gate.acceptance_required:
        lines.append(f"{_UNACCEPTED[gate.unaccepted]}, and the gate requires an accepted one.")
        lines.append("If you have calibrated since, score again: the calls come from the cache.")
    elif gate.unaccepted and by_judge and not gate.accepted_since:
        lines.append(f"{acceptance_note(gate.unaccepted)} --require-accepted makes that a failure.")
    return lines


def is_shown(gate: Gate) -> bool:
    """Whether anything was asked of it, or it has something to say."""
    return bool(gate.requirements or gate.acceptance_required or gate.partial)


def coverage(gate: Gate) -> str:
    if gate.judged_all:
        return f"Every criterion judged all {counted(gate.items, 'item')}."
    counts = (f"{name} {count:,}" for name, count in gate.coverage.items())
    return f"Items judged, of {gate.items:,}: {listed(counts)}."


def gate_parts(gate: Gate, *, verbose: bool = False) -> Iterator[RenderableType]:
    """The decision, why, and the requirements."""
    title = plain("Gate: ").append(status(gate.decision))
    refused = gate.unaccepted and gate.acceptance_required
    if gate.requirements and not refused and not gate.partial:
        title.append(f", {basis(gate)}")
    yield title
    for note in notes(gate):
        yield f"  {note}"
    if not gate.requirements:
        return
    every = rows(gate)
    shown = every if verbose else every[:_MOST_ROWS]
    yield ""
    yield table(HEADERS, ((name, status(word), *rest) for name, word, *rest in shown), left=2)
    if len(shown) < len(every):
        yield f"and {len(every) - len(shown):,} more; --verbose shows all."
