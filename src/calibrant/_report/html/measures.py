"""Rows that set a figure's interval beside its limit: a gate's minimums, and a comparison's differences."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from calibrant._errors import counted
from calibrant._release.gate import Gate
from calibrant._release.requirements import Requirement
from calibrant._report.figures import in_points, scaled, with_interval
from calibrant._report.html.answer import capitalised
from calibrant._report.html.charts import Interval, Tone, strip
from calibrant._report.html.comparison_words import Change
from calibrant._report.text.gate import requirement_name
from calibrant._rubric.schema import Rubric
from calibrant._stats.figure import Figure

_MOST_CHARTED = 12  # the others are folded away
_MOST_ROWS = 200

_TONES: dict[str, Tone] = {"pass": "good", "fail": "bad", "inconclusive": "warn"}
_REQUIREMENTS = {"pass": "met", "fail": "missed", "inconclusive": "still open", "not_applicable": "n/a"}
# A finding's words, and the decision whose colour it has.
_FINDINGS = {
    "regression": ("worse", "fail"),
    "past_max_drop": ("past the limit", "fail"),
    "open": ("hidden by errors", "inconclusive"),
    "too_few": ("too few items", "inconclusive"),
    "not_ruled_out": ("drop not ruled out", "inconclusive"),
    "tolerated": ("tolerated drop", "none"),
    "possible": ("possibly worse", "none"),
    "improvement": ("better", "pass"),
    None: ("no clear change", "none"),
}


@dataclass(frozen=True)
class Measure:
    name: str
    aside: str
    status: str  # `pass`, `fail`, `inconclusive` or `none`, for its colour
    word: str
    figure: Figure
    spec: str
    unit: str
    chart: Markup | None
    ends: tuple[str, str]  # of the chart's line


@dataclass(frozen=True)
class Measures:
    rows: Sequence[Measure]
    total: int


def requirement_rows(gate: Gate, rubric: Rubric) -> Measures:
    """Those that are not met come first."""
    order = {"fail": 0, "inconclusive": 1}
    ranked = sorted(gate.requirements, key=lambda one: order.get(one.decision, len(order)))
    rows = []
    for position, requirement in enumerate(ranked[:_MOST_ROWS]):
        rows.append(_requirement_row(requirement, rubric, charted=position < _MOST_CHARTED))
    return Measures(rows, len(ranked))


def _requirement_row(requirement: Requirement, rubric: Rubric, *, charted: bool) -> Measure:
    spec, axis, ends = ".1%", (0.0, 1.0), ("0%", "100%")
    for criterion in rubric.criteria:
        if criterion.name == requirement.criterion:
            spec, axis = ".2f", criterion.ends
            ends = f"{axis[0]:g} worst", f"{axis[1]:g} best"
    counts = [counted(requirement.items, "item")]
    if requirement.basis == "labels":
        counts.append(f"{requirement.labelled:,} labelled")
    if requirement.errors:
        counts.append(f"{requirement.errors:,} {'in error' if requirement.criterion else 'undetermined'}")
    if requirement.not_applicable:
        counts.append(f"{requirement.not_applicable:,} n/a")
    aside = ", ".join(counts)
    if requirement.note:
        aside += f". {capitalised(requirement.note)}."

    figure, decision = requirement.figure, requirement.decision
    chart = None
    if charted:
        row = Interval("", figure, _TONES.get(decision, "soft"), (requirement.minimum,))
        chart = strip(f"{with_interval(figure, spec)} against {requirement.minimum:{spec}}", row, axis)
    name = requirement_name(requirement)
    return Measure(name, aside, decision, _REQUIREMENTS[decision], figure, spec, "", chart, ends)


def change_rows(changes: Sequence[Change], tolerance: float | None = None) -> Measures:
    """The charts share one axis, in shares of each figure's range, with worse on the left."""
    reach = max(0.05, 1.2 * (tolerance or 0))
    for change in changes[:_MOST_CHARTED]:
        share = _share_of_range(change)
        reach = max(reach, abs(share.low or 0.0), abs(share.high or 0.0))
    rows = []
    for position, change in enumerate(changes[:_MOST_ROWS]):
        rows.append(_change_row(change, reach if position < _MOST_CHARTED else None, tolerance))
    return Measures(rows, len(changes))


def _change_row(change: Change, reach: float | None, tolerance: float | None) -> Measure:
    difference = change.difference
    word, status = _FINDINGS[difference.finding]
    if not difference.gated:
        word, status = f"{word}, not gated", "none"
    figure, spec, unit, level_spec = difference.figure, "+z.2f", "", ".2f"
    if change.ends is None:
        figure, spec, unit, level_spec = in_points(figure), "+z.1f", "points", ".1%"

    notes = []
    if difference.base is not None and difference.new is not None:
        notes.append(f"{difference.base:{level_spec}} before, {difference.new:{level_spec}} now")
    if change.ends:
        notes.append("{:g} is worst and {:g} best".format(*change.ends))
    if difference.items:
        notes.append(f"{counted(difference.items[0], 'item')} before, {difference.items[1]:,} now")
    elif difference.pairs:
        notes.append(counted(difference.pairs, "item"))
    if difference.errors:
        notes.append(f"{difference.errors:,} with errors")
    if difference.not_applicable:
        notes.append(f"{difference.not_applicable:,} n/a")

    chart = None
    if reach is not None:
        row = Interval("", _share_of_range(change), _TONES.get(status, "accent"), (-(tolerance or 0.0),))
        chart = strip(with_interval(figure, spec), row, (-reach, reach))
    aside = "; ".join(notes)
    return Measure(change.subject, aside, status, word, figure, spec, unit, chart, ("worse", "better"))


def _share_of_range(change: Change) -> Figure:
    worst, best = change.ends or (0.0, 1.0)
    return scaled(change.difference.figure, 1 / (best - worst))
