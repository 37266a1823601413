"""The report of a trend, with a chart of each figure: its intervals, the changes of judge, and the falls."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator, PercentFormatter

from calibrant._release.compare import level_spec
from calibrant._release.trend import Period, Trend, fall_words
from calibrant._release.trend_lines import Fall, Level
from calibrant._release.trend_periods import DAYS_IN
from calibrant._report.figures import with_interval
from calibrant._report.html.charts import COLOUR, Margins, chart, short
from calibrant._report.html.page import render_page
from calibrant._results.table import CRITERIA, OVERALL, PASS_RATE, spoken

_WIDE, _NARROW = (1100, 280), (330, 200)
_TICK_WIDTH = 130  # that a period's name needs
_LONGEST_GAP = 8  # in periods, so that one stray date does not squeeze the others together
_LEAST_RANGE = 0.2  # of the scale, so that the axis does not blow noise up


@dataclass(frozen=True)
class _Card:
    figure: str
    name: str
    spec: str
    scale: str
    status: str
    word: str
    falls: list[str]
    chart: Markup
    wide_chart: Markup | None


def trend_page(trend: Trend) -> str:
    judges = groupby(trend.periods, key=lambda period: period.pass_rate.judge)
    return render_page(
        "trend",
        rubric=trend.periods[-1].heading.rubric,
        trend=trend,
        cards=[_card(trend, figure) for figure in trend.figures],
        judges=[list(periods) for _, periods in judges],
    )


def _card(trend: Trend, figure: str) -> _Card:
    falls = [fall for fall in (*trend.other_falls, *trend.drift) if fall.figure == figure]
    ends, gated = (0.0, 1.0), True
    for period in trend.periods:
        for criterion in period.heading.rubric.criteria:
            if CRITERIA + criterion.name == figure:
                ends, gated = criterion.scale.ends, criterion.moves_verdict
    status, word = "none", "no fall past the limit" if trend.min_fall else "no fall shown"
    if any(fall in trend.drift for fall in falls):
        status, word = "fail", "fell"
    elif any(own.effect == "hold" and own.subject == figure for own in trend.findings):
        status, word = "inconclusive", "not clear"
    elif falls:
        word = "fell, and is back" if falls[-1].ended else "fell"
    return _Card(
        figure,
        "overall score" if figure == OVERALL else spoken(figure),
        level_spec(figure),
        "{:g} is worst and {:g} best".format(*ends),
        status,
        word if gated else f"{word}, not gated",
        [fall_words(fall) for fall in falls],
        _chart(trend, figure, falls, ends, _NARROW),
        _chart(trend, figure, falls, ends, _WIDE) if figure == PASS_RATE else None,
    )


class _Point(NamedTuple):
    x: float
    name: str
    level: Level


def _chart(
    trend: Trend,
    figure: str,
    falls: Sequence[Fall],
    ends: tuple[float, float],
    size: tuple[float, float],
) -> Markup:
    """`ends` are the worst score and the best, and better is always up."""
    periods = trend.periods
    places = _places(periods, trend.every)
    points = []
    for x, period in zip(places, periods, strict=True):
        if (level := period.levels.get(figure)) and level.items:
            points.append(_Point(x, period.name, level))
    width, height = size
    room = width / (places[-1] + 1)

    def draw(axes: Any) -> None:
        _frame(axes, periods, places, width)
        axes.set_ylim(_limits(points, ends))
        if figure == PASS_RATE:
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        for fall in falls:
            _fall(axes, fall, {point.name: point.x for point in points})
        earlier = None
        for _, together in groupby(points, key=lambda point: point.level.judge):
            own = list(together)
            _line(axes, own, room)
            if earlier:
                axes.axvline((earlier.x + own[0].x) / 2, color=COLOUR["ink"], linewidth=1.4, dashes=(3, 3))
            earlier = own[-1]

    said = [
        f"{own.name} {with_interval(own.level, level_spec(figure))}" for own in points[:1] + points[1:][-1:]
    ]
    title = f"{spoken(figure)} by period, from {' to '.join(said) or 'no item'}"
    return chart(title, width, height, Margins(top=8, right=4, bottom=24, left=42), draw)


def _places(periods: Sequence[Period], every: str) -> list[float]:
    """Days and weeks lie at their dates, so that an empty one leaves a gap."""
    places = [0.0]
    for earlier, period in pairwise(periods):
        step = 1.0
        if earlier.start and period.start:
            step = (period.start - earlier.start).days / DAYS_IN[every]
        places.append(places[-1] + min(max(step, 1), _LONGEST_GAP))
    return places


def _frame(axes: Any, periods: Sequence[Period], places: Sequence[float], width: float) -> None:
    wanted = np.linspace(0, places[-1], max(2, int(width // _TICK_WIDTH)))
    ticked = np.unique(np.abs(np.subtract.outer(wanted, places)).argmin(axis=1))
    axes.set_xticks([places[own] for own in ticked], [short(periods[own].name, 16) for own in ticked])
    if width / (places[-1] + 1) < _TICK_WIDTH / 2:  # centred, the outer names would stick out
        labels = axes.get_xticklabels()
        labels[0].set_horizontalalignment("left")
        labels[-1].set_horizontalalignment("right")
    axes.set_xlim(-0.6, places[-1] + 0.6)
    axes.tick_params(pad=6)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", linewidth=1)
    axes.set_axisbelow(True)


def _limits(points: Sequence[_Point], ends: tuple[float, float]) -> tuple[float, float]:
    shown = [end for own in points for end in (own.level.low, own.level.high) if end is not None]
    floor, ceiling = sorted(ends)
    low, high = min(shown, default=floor), max(shown, default=ceiling)
    spare = max(0.02 * (ceiling - floor), (_LEAST_RANGE * (ceiling - floor) - (high - low)) / 2)
    low, high = min(low, max(floor, low - spare)), max(high, min(ceiling, high + spare))
    return (low, high) if ends[0] < ends[1] else (high, low)


def _line(axes: Any, points: Sequence[_Point], room: float) -> None:
    """Of one judge. It breaks at an empty period, and at one that has only errors."""
    xs: list[float] = []
    values: list[float | None] = []
    for point in points:
        if xs and point.x - xs[-1] > 1:
            xs.append(point.x - 1)
            values.append(None)
        xs.append(point.x)
        values.append(None if point.level.errors == point.level.items else point.level.value)
    lows, highs = zip(*((own.level.low, own.level.high) for own in points), strict=True)
    thickness = min(6, max(1, room * 0.4))
    axes.vlines(
        [own.x for own in points], lows, highs, color=COLOUR["accent"], alpha=0.35, linewidth=thickness
    )
    dots = {"marker": "o", "markersize": min(6, max(1.5, room * 0.4)), "clip_on": False}
    axes.plot(xs, np.array(values, dtype=float), color=COLOUR["accent"], linewidth=1.2, **dots)


def _fall(axes: Any, fall: Fall, places: dict[str, float]) -> None:
    change = fall.change
    colour = COLOUR["bad" if fall.gated and not fall.ended else "warn"]
    before, after = (
        (places[names[0]] - 0.5, places[names[-1]] + 0.5)
        for names in (change.before_periods, change.after_periods)
    )
    axes.axvspan(*after, color=colour, alpha=0.12, linewidth=0)
    for mean, stretch, own in ((change.before, before, COLOUR["soft"]), (change.after, after, colour)):
        if mean is not None:
            axes.plot(stretch, [mean, mean], color=own, linewidth=1.6)
