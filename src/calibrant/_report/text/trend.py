"""A trend's figures in the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from calibrant._errors import counted
from calibrant._release.trend import Trend, fall_words
from calibrant._release.trend_lines import Period
from calibrant._report.figures import with_interval
from calibrant._report.names import short_names
from calibrant._report.text.terminal import table, wrapped
from calibrant._results.table import PASS_RATE, level_spec, spoken

_MOST_PERIODS = 14
_FIGURES_IN_A_TABLE = 3


def trend_details(trend: Trend, *, verbose: bool = False) -> Iterator[RenderableType]:
    """The pass rate by period, and the other figures in the first and last, or in all if `verbose`."""
    periods = trend.periods if verbose else trend.periods[-_MOST_PERIODS:]
    names = short_names((period.name for period in trend.periods), 30)
    yield from (f"{trend.extent}, with 95% intervals", "")
    headers = (trend.every, "", "items", "undetermined", "pass rate")
    yield table(headers, ((names[own.name], *_pass_row(trend, own)) for own in periods), left=2)
    if hidden := len(trend.periods) - len(periods):
        yield f"--verbose adds {counted(hidden, 'earlier period')}, and every figure in each."
    if not verbose:
        # The first is that of the last period's judge, so that the two can be compared.
        alike = [own for own in trend.periods if own.pass_rate.judge == periods[-1].pass_rate.judge]
        ends = alike[:1] + alike[1:][-1:]
        rows = [(spoken(figure), *(_cell(own, figure) for own in ends)) for figure in trend.figures[1:]]
        yield from ("", table(("figure", *(names[own.name] for own in ends)), rows))
        return
    for start in range(1, len(trend.figures), _FIGURES_IN_A_TABLE):
        figures = trend.figures[start : start + _FIGURES_IN_A_TABLE]
        rows = [(names[own.name], *(_cell(own, figure) for figure in figures)) for own in periods]
        yield from ("", table((trend.every, *map(spoken, figures)), rows))
        yield from (wrapped(fall_words(fall), "", "  ") for fall in trend.falls if fall.figure in figures)


def _pass_row(trend: Trend, period: Period) -> tuple[str, ...]:
    marks = ["judge changed"] if period.judge_changes else []
    for fall in trend.falls:
        if fall.figure == PASS_RATE and period.name in fall.change.after_periods:
            marks.append("fall began" if period.name == fall.began else "lower")
    level = period.pass_rate
    return ", ".join(marks), f"{level.items:,}", f"{level.errors:,}", _cell(period, PASS_RATE)


def _cell(period: Period, figure: str) -> str:
    level = period.levels.get(figure)
    if level is None or not level.items:
        return "-"
    cell = with_interval(level, level_spec(figure))
    if level.errors and figure != PASS_RATE:
        return f"({counted(level.errors, 'error')}) {cell}"
    return cell
