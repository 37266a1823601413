"""The report of a trend, with a chart of each figure: its intervals, the changes of judge, and the falls."""

import io
import re
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby, pairwise
from typing import Any

import numpy as np
from markupsafe import Markup, escape
from matplotlib import style
from matplotlib.figure import Figure as Drawing
from matplotlib.ticker import MaxNLocator, PercentFormatter

from calibrant._digest import digest
from calibrant._release.trend import Trend, fall_words
from calibrant._release.trend_lines import Fall, Level
from calibrant._release.trend_periods import DAYS_IN
from calibrant._report.figures import with_interval
from calibrant._report.html.charts import labels_for
from calibrant._report.html.page import render_page
from calibrant._report.names import short_names
from calibrant._results.table import OVERALL, PASS_RATE, level_spec, spoken

_WIDE, _NARROW = (1100, 280), (330, 200)
_TICK_WIDTH = 130  # that a period's name needs
_LONGEST_GAP = 8  # in periods, so that one stray date does not squeeze the others together
_LEAST_RANGE = 0.2  # of the scale, so that the axis does not blow noise up

# Matplotlib takes no CSS variables, so each is drawn in a stand-in colour that is then swapped for it.
_TONES = ("ink", "soft", "line", "accent", "bad", "warn")
_COLOUR = {tone: f"#01010{index}" for index, tone in enumerate(_TONES)}
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "calibrant", "text.parse_math": False}


def trend_page(trend: Trend) -> str:
    judges = groupby(trend.periods, key=lambda period: period.pass_rate.judge)
    return render_page(
        "trend",
        rubric=trend.periods[-1].heading.rubric,
        trend=trend,
        names=short_names((period.name for period in trend.periods), 20),
        cards=[_card(trend, figure) for figure in trend.figures],
        judges=[list(periods) for _, periods in judges],
    )


def _card(trend: Trend, figure: str) -> dict[str, Any]:
    falls = [fall for fall in trend.falls if fall.figure == figure]
    last = next(period.levels[figure] for period in reversed(trend.periods) if figure in period.levels)
    status, word = "none", "no fall past the limit" if trend.min_fall else "no fall shown"
    if any(fall.stands for fall in falls):
        status, word = "fail", "fell"
    elif figure in trend.unclear or any(own.subject == figure for own in trend.answer.obstacles):
        status, word = "inconclusive", "not clear"
    elif falls:
        word = "fell, and is back" if falls[-1].ended else "fell"
    return {
        "figure": figure,
        "name": "overall score" if figure == OVERALL else spoken(figure),
        "spec": level_spec(figure),
        "scale": "{:g} is worst and {:g} best".format(*last.ends),
        "status": status,
        "word": word if last.gated else f"{word}, not gated",
        "falls": [fall_words(fall) for fall in falls],
        "chart": partial(_chart, trend, figure, falls, last.ends),
    }


def _chart(
    trend: Trend, figure: str, falls: Sequence[Fall], ends: tuple[float, float], wide: bool = False
) -> Markup:
    """`ends` are the worst score and the best, and better is always up."""
    width, height = _WIDE if wide else _NARROW
    places = _places(trend)
    levels = {own.name: level for own in trend.periods if (level := own.levels.get(figure)) and level.items}

    said = [f"{name} {with_interval(level, level_spec(figure))}" for name, level in levels.items()]
    title = escape(f"{spoken(figure)} by period, from {' to '.join(said[:1] + said[1:][-1:]) or 'no item'}")
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the browser draws the text
        drawing = Drawing((width / 72, height / 72), frameon=False)
        drawing.subplots_adjust(left=42 / width, right=1 - 4 / width, bottom=24 / height, top=1 - 8 / height)
        axes = drawing.add_subplot(frameon=False, ylim=_limits(levels.values(), ends))
        _frame(axes, places, width)
        if figure == PASS_RATE:
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        for fall in falls:
            _fall(axes, fall, places)
        judges = [list(names) for _, names in groupby(levels, key=lambda name: levels[name].judge)]
        for names in judges:
            _line(axes, {places[name]: levels[name] for name in names}, width / (max(places.values()) + 1))
        for earlier, later in pairwise(judges):
            between = (places[earlier[-1]] + places[later[0]]) / 2
            axes.axvline(between, color=_COLOUR["ink"], linewidth=1.4, dashes=(3, 3))
        drawing.savefig(drawn := io.StringIO(), format="svg")
    body = drawn.getvalue().partition("</defs>")[2]
    prefix = f"c{digest([title, body], 6)}"
    # Matplotlib escapes `<` in text, so this meets only its own tags.
    body = re.sub(r"\s*(<[^>]+>)", lambda tag: _retagged(tag[1], prefix), body)
    return Markup(f'<svg class="chart" role="img" aria-label="{title}" viewBox="0 0 {width} {height}">{body}')


def _retagged(tag: str, prefix: str) -> str:
    """With the page's colours, and ids that no other chart on the page has."""
    tag = re.sub(r'^<g id="[^"]*"', "<g", " ".join(tag.split()))
    tag = re.sub(r'( id="|href="#|url\(#)', rf"\1{prefix}", tag)
    tag = re.sub(r"font-family: [^;\"]*;? ?", "", tag)
    return re.sub(r"#01010(\d)", lambda colour: f"var(--{_TONES[int(colour[1])]})", tag)


def _places(trend: Trend) -> dict[str, int]:
    """Days and weeks lie at their dates, so that an empty one leaves a gap."""
    places = {trend.periods[0].name: 0}
    for earlier, period in pairwise(trend.periods):
        step = 1
        if earlier.start and period.start:
            step = (period.start - earlier.start).days // DAYS_IN[trend.every]
        places[period.name] = places[earlier.name] + min(max(step, 1), _LONGEST_GAP)
    return places


def _frame(axes: Any, places: dict[str, int], width: float) -> None:
    names, xs = labels_for(list(places), 16), list(places.values())
    wanted = np.linspace(0, xs[-1], max(2, int(width // _TICK_WIDTH)))
    ticked = np.unique(np.abs(np.subtract.outer(wanted, xs)).argmin(axis=1))
    axes.set_xticks([xs[own] for own in ticked], [names[own] for own in ticked])
    if width / (xs[-1] + 1) < _TICK_WIDTH / 2:  # centred, the outer names would stick out
        labels = axes.get_xticklabels()
        labels[0].set_horizontalalignment("left")
        labels[-1].set_horizontalalignment("right")
    axes.set(xlim=(-0.6, xs[-1] + 0.6), axisbelow=True)
    axes.tick_params(pad=6, length=0, labelsize=11.5, labelcolor=_COLOUR["soft"])
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", linewidth=1, color=_COLOUR["line"])


def _limits(levels: Iterable[Level], ends: tuple[float, float]) -> tuple[float, float]:
    shown = [end for level in levels for end in (level.low, level.high) if end is not None]
    floor, ceiling = sorted(ends)
    low, high = min(shown, default=floor), max(shown, default=ceiling)
    spare = max(0.02 * (ceiling - floor), (_LEAST_RANGE * (ceiling - floor) - (high - low)) / 2)
    low, high = min(low, max(floor, low - spare)), max(high, min(ceiling, high + spare))
    return (low, high) if ends[0] < ends[1] else (high, low)


def _line(axes: Any, levels: dict[int, Level], room: float) -> None:
    """Of one judge's levels, by place. It breaks at an empty period, and at one that has only errors."""
    size, colour = min(6, max(1.5, room * 0.4)), _COLOUR["accent"]
    lows, highs = zip(*((own.low, own.high) for own in levels.values()), strict=True)
    axes.vlines(list(levels), lows, highs, color=colour, alpha=0.35, linewidth=size)
    known = {x: own.value for x, own in levels.items() if own.errors < own.items}
    xs = range(min(levels), max(levels) + 1)
    values = [known.get(x, np.nan) for x in xs]
    axes.plot(xs, values, color=colour, linewidth=1.2, marker="o", markersize=size, clip_on=False)


def _fall(axes: Any, fall: Fall, places: dict[str, int]) -> None:
    """Each mean is drawn over just the periods that it is of."""
    change, colour = fall.change, _COLOUR["bad" if fall.stands else "warn"]
    before, after = ([places[name] for name in own] for own in (change.before_periods, change.after_periods))
    axes.axvspan(after[0] - 0.5, after[-1] + 0.5, color=colour, alpha=0.12, linewidth=0)
    for mean, xs, own in ((change.before, before, _COLOUR["soft"]), (change.after, after, colour)):
        if mean is not None:
            edges = np.arange(xs[0], xs[-1] + 2)
            means = np.where(np.isin(edges[:-1], xs), mean, np.nan)
            axes.stairs(means, edges - 0.5, baseline=None, color=own, linewidth=1.6)
