"""Rows that set a figure's interval beside its limit: a gate's minimums, and a comparison's differences."""

from collections.abc import Sequence

from calibrant._errors import counted
from calibrant._report.figures import in_points, scaled, with_interval
from calibrant._report.html.charts import Interval, Measure, Measures, Tone, strip
from calibrant._report.html.comparison_words import object
from calibrant._stats.figure import Figure

_MOST_CHARTED = 12  # the others are folded away
_MOST_ROWS = 200

_TONES: dict[str, Tone] = {"pass": "good", "fail": "bad", "inconclusive": "warn"}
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


def change_rows(changes: Sequence[object], tolerance: float | None = None) -> Measures:
    """The charts share one axis, in shares of each figure's range, with worse on the left."""
    reach = max(0.05, 1.2 * (tolerance or 0))
    for change in changes[:_MOST_CHARTED]:
        share = _share_of_range(change)
        reach = max(reach, abs(share.low or 0.0), abs(share.high or 0.0))
    rows = []
    for position, change in enumerate(changes[:_MOST_ROWS]):
        rows.append(_change_row(change, reach if position < _MOST_CHARTED else None, tolerance))
    return Measures(rows, len(changes))


def _change_row(change: object, reach: float | None, tolerance: float | None) -> Measure:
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


def _share_of_range(change: object) -> Figure:
    worst, best = change.ends or (0.0, 1.0)
    return scaled(change.difference.figure, 1 / (best - worst))
