"""A gate's outcome in words, for the terminal, Markdown and JUnit."""

from rich.console import RenderableType

from calibrant._errors import counted
from calibrant._release.gate import Gate, Requirement
from calibrant._report.figures import with_interval
from calibrant._report.text.terminal import plain, status, table

HEADERS = ("requirement", "decision", "found", "items", "errors", "n/a")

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
        return f"{where}pass rate at least {requirement.minimum * 100:g}%"
    side = "most" if requirement.lower_is_better else "least"
    return f"{where}{requirement.criterion} at {side} {requirement.minimum:g}"


def found(requirement: Requirement) -> str:
    return with_interval(requirement.figure, ".1%" if requirement.criterion is None else ".2f")


def rows(gate: Gate) -> list[tuple[str, ...]]:
    return [
        (
            requirement_name(own),
            own.decision.replace("not_applicable", "n/a"),
            found(own),
            *(f"{count:,}" for count in (own.items, own.errors, own.not_applicable)),
        )
        for own in gate.requirements
    ]


def basis(gate: Gate) -> str:
    return "on the 95% intervals" if gate.rule == "bound" else "on the observed figures"


def acceptance_note(acceptance: str) -> str:
    return f"{_UNACCEPTED[acceptance]}, so these figures may not be those that people would give."


def notes(gate: Gate) -> list[str]:
    """Why requirements are open, those with one cause together, and what the judge's standing means."""
    open_for: dict[str, list[Requirement]] = {}
    for own in gate.requirements:
        if own.decision == "inconclusive" and own.note:
            open_for.setdefault(own.note, []).append(own)
    lines = [
        f"{counted(len(same), 'requirement')} {'is' if len(same) == 1 else 'are'} inconclusive ({note})."
        for note, same in open_for.items()
    ]
    if gate.unaccepted and gate.acceptance_required:
        lines.append(f"{_UNACCEPTED[gate.unaccepted]}, and the gate requires an accepted one.")
        lines.append("If you have calibrated since, score again: the calls come from the cache.")
    elif gate.unaccepted and gate.requirements:
        lines.append(f"{acceptance_note(gate.unaccepted)} --require-accepted makes that a failure.")
    return lines


def gate_parts(gate: Gate) -> list[RenderableType]:
    if not gate.requirements and not gate.acceptance_required:
        return []
    title = plain("Gate: ").append(status(gate.decision))
    if not gate.requirements:
        return ["", title, *notes(gate)]
    grid = table(HEADERS, ((name, status(word), *rest) for name, word, *rest in rows(gate)), left=2)
    refused = gate.unaccepted and gate.acceptance_required
    return ["", grid, "", title if refused else title.append(f", {basis(gate)}"), *notes(gate)]
