"""A trend's figures in the terminal."""

from rich.console import RenderableType

from calibrant._errors import counted, excerpt
from calibrant._release.trend import Trend
from calibrant._release.trend_lines import Period
from calibrant._report.figures import with_interval
from calibrant._report.text.terminal import table
from calibrant._results.table import PASS_RATE, level_spec, spoken

_MOST_PERIODS = 14
_FIGURES_IN_A_TABLE = 3


def trend_details(trend: Trend, *, verbose: bool = False) -> list[RenderableType]:
    """The pass rate by period, and the other figures in the first and last, or in all if `verbose`."""
    periods = trend.periods if verbose else trend.periods[-_MOST_PERIODS:]
    headers = (trend.every, "", "items", "undetermined", "pass rate")
    rates = table(headers, (_pass_row(trend, period) for period in periods), left=2)
    parts: list[RenderableType] = [f"{trend.extent}, with 95% intervals", "", rates]
    if hidden := len(trend.periods) - len(periods):
        parts.append(f"--verbose adds {counted(hidden, 'earlier period')}, and every figure in each.")
    if not verbose:
        return [*parts, "", _first_and_last(trend)]
    for start in range(1, len(trend.figures), _FIGURES_IN_A_TABLE):
        figures = trend.figures[start : start + _FIGURES_IN_A_TABLE]
        rows = [(excerpt(own.name, 40), *(_cell(own, figure) for figure in figures)) for own in periods]
        parts += ["", table((trend.every, *map(spoken, figures)), rows)]
    return parts


def _first_and_last(trend: Trend) -> RenderableType:
    """The first is that of the last period's judge, so that the two can be compared."""
    alike = [own for own in trend.periods if own.pass_rate.judge == trend.periods[-1].pass_rate.judge]
    periods = alike[:1] + alike[1:][-1:]
    rows = [(spoken(figure), *(_cell(own, figure) for own in periods)) for figure in trend.figures[1:]]
    return table(("figure", *(excerpt(own.name, 30) for own in periods)), rows)


def _pass_row(trend: Trend, period: Period) -> tuple[str, ...]:
    marks = ["judge changed"] if period.judge_changes else []
    for fall in (*trend.drift, *trend.other_falls):
        if fall.figure == PASS_RATE and period.name in fall.change.after_periods:
            marks.append("fall began" if period.name == fall.began else "lower")
    level = period.pass_rate
    counts = f"{level.items:,}", f"{level.errors:,}"
    return excerpt(period.name, 40), ", ".join(marks), *counts, _cell(period, PASS_RATE)


def _cell(period: Period, figure: str) -> str:
    level = period.levels.get(figure)
    if level is None or not level.items:
        return "-"
    cell = with_interval(level, level_spec(figure))
    if level.errors and figure != PASS_RATE:
        return f"({counted(level.errors, 'error')}) {cell}"
    return cell
