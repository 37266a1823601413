"""A trend's figures in the terminal."""

from collections.abc import Sequence

from rich.console import RenderableType

from calibrant._errors import counted, excerpt
from calibrant._release.compare import level_spec
from calibrant._release.trend import Period, Trend
from calibrant._report.figures import with_interval
from calibrant._report.text.terminal import table
from calibrant._results.table import PASS_RATE, spoken

_MOST_PERIODS = 14
_FIGURES_IN_A_TABLE = 3


def trend_details(trend: Trend, *, verbose: bool = False) -> list[RenderableType]:
    """The pass rate by period, and the other figures in the first and last, or in all if `verbose`."""
    periods = trend.periods if verbose else trend.periods[-_MOST_PERIODS:]
    parts: list[RenderableType] = [f"{trend.extent}, with 95% intervals", ""]
    headers = (trend.every, "", "items", "undetermined", "pass rate")
    parts.append(table(headers, (_pass_row(trend, period) for period in periods), left=2))
    others = trend.figures[1:]
    if verbose:
        for start in range(0, len(others), _FIGURES_IN_A_TABLE):
            parts += ["", _by_period(trend, others[start : start + _FIGURES_IN_A_TABLE])]
    else:
        parts += ["", _first_and_last(trend, others)]
        if hidden := len(trend.periods) - len(periods):
            parts.append(f"--verbose adds {counted(hidden, 'earlier period')}, and every figure in each.")
    return parts


def _pass_row(trend: Trend, period: Period) -> tuple[str, ...]:
    marks = ["judge changed"] if period.judge_changes else []
    for fall in (*trend.drift, *trend.other_falls):
        if fall.figure == PASS_RATE and period.name in fall.change.after_periods:
            marks.append("fall began" if period.name == fall.began else "lower")
    level = period.pass_rate
    counts = f"{level.items:,}", f"{level.errors:,}"
    return excerpt(period.name, 40), ", ".join(marks), *counts, _cell(period, PASS_RATE)


def _by_period(trend: Trend, figures: Sequence[str]) -> RenderableType:
    rows = [(excerpt(own.name, 40), *(_cell(own, figure) for figure in figures)) for own in trend.periods]
    return table((trend.every, *map(spoken, figures)), rows)


def _first_and_last(trend: Trend, figures: Sequence[str]) -> RenderableType:
    """The first is that of the last period's judge, so that the two can be compared."""
    last = trend.periods[-1]
    first = next(period for period in trend.periods if period.pass_rate.judge == last.pass_rate.judge)
    periods = [last] if first is last else [first, last]
    findings = {
        fall.figure: "fell, and is back" if fall.ended else "fell (not gated)" for fall in trend.other_falls
    }
    findings |= {fall.figure: "fell" for fall in trend.drift}
    rows = [
        (spoken(name), findings.get(name, ""), *(_cell(own, name) for own in periods)) for name in figures
    ]
    return table(("figure", "", *(excerpt(period.name, 30) for period in periods)), rows, left=2)


def _cell(period: Period, figure: str) -> str:
    level = period.levels.get(figure)
    if level is None or not level.items:
        return "-"
    cell = with_interval(level, level_spec(figure))
    if level.errors and figure != PASS_RATE:
        return f"({counted(level.errors, 'error')}) {cell}"
    return cell
