"""The reports' charts: intervals, distributions and confusion heat maps.

They are Matplotlib figures as inline SVG, whose colours are the page's and so follow light and dark.
"""

import io
import math
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

from markupsafe import Markup, escape
from matplotlib import style
from matplotlib.figure import Figure as Drawing
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from calibrant._digest import digest
from calibrant._errors import excerpt
from calibrant._report.figures import with_interval
from calibrant._report.text.terminal import inert
from calibrant._scale import TOLERANCE
from calibrant._stats.figure import Confusion, Figure

WIDTH = 280  # what a card holds, down to a phone's width
_ROW = 42
_LETTER = 6.8  # about a letter's width
_LETTERS_IN_A_ROW = 39
_MOST_TICKS = 11

Tone = Literal["ink", "soft", "line", "sunk", "card", "accent", "good", "bad", "warn", "human"]

# Matplotlib takes no CSS variables, so each is drawn in a stand-in colour that is then swapped for it.
COLOUR = {tone: f"#0101{index:02x}" for index, tone in enumerate(get_args(Tone))}
_VARIABLE = {colour: f"var(--{tone})" for tone, colour in COLOUR.items()}

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "calibrant",
    "text.parse_math": False,
    "font.size": 12.5,
    "axes.facecolor": "none",
    "axes.edgecolor": COLOUR["line"],
    "text.color": COLOUR["ink"],
    "axes.labelcolor": COLOUR["soft"],
    "axes.labelsize": 12,
    "grid.color": COLOUR["line"],
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    "xtick.labelcolor": COLOUR["soft"],
    "ytick.labelcolor": COLOUR["soft"],
    "xtick.labelsize": 11.5,
    "ytick.labelsize": 11.5,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


@dataclass(frozen=True)
class Interval:
    name: str
    figure: Figure
    tone: Tone = "accent"
    limits: tuple[float, ...] = ()  # a minimum, or the two ends of what is allowed


@dataclass(frozen=True)
class Bar:
    name: str
    count: int
    tone: Tone = "accent"


@dataclass(frozen=True)
class Measure:
    """A row that sets a figure's interval beside its limit: a minimum, or a comparison's difference."""

    name: str
    aside: str
    status: str  # `pass`, `fail`, `inconclusive` or `none`, for its colour
    word: str
    figure: Figure
    spec: str
    unit: str
    chart: Markup | None  # rows without one are folded away
    ends: tuple[str, str]  # of the chart's line


@dataclass(frozen=True)
class Measures:
    rows: Sequence[Measure]
    total: int


def intervals(title: str, rows: Sequence[Interval], axis: tuple[float, float], spec: str = ".2f") -> Markup:
    """Each figure as a dot on its interval, and its limits as strokes."""
    texts = [with_interval(row.figure, spec) for row in rows]

    def draw(axes: Any) -> None:
        axes.set(xlim=axis, ylim=(len(rows), 0), yticks=[])
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axes.xaxis.set_major_formatter("{x:g}")
        for index, (row, text) in enumerate(zip(rows, texts, strict=True)):
            room = min(1, _LETTERS_IN_A_ROW / (len(row.name) + len(text)))
            axes.text(axis[0], index + 0.4, row.name, fontsize=12.5 * room)
            axes.text(axis[1], index + 0.4, text, ha="right", color=COLOUR["soft"], fontsize=12 * room)
            _interval(axes, index + 0.66, row, axis)

    spoken = "; ".join(f"{row.name} {text}" for row, text in zip(rows, texts, strict=True))
    margins = Margins(right=8, bottom=16, left=6)
    return chart(f"{title}: {spoken}", WIDTH, _ROW * len(rows) + margins.bottom, margins, draw)


def strip(title: str, row: Interval, axis: tuple[float, float], width: float = WIDTH) -> Markup:
    """One interval with no words, for a row that also gives it in figures."""

    def draw(axes: Any) -> None:
        axes.set(xlim=axis, ylim=(0.17, -0.13), xticks=[], yticks=[])
        _interval(axes, 0.02, row, axis)

    return chart(title, width, height=14, margins=Margins(right=5, left=5), draw=draw)


def _interval(axes: Any, y: float, row: Interval, axis: tuple[float, float]) -> None:
    figure, colour = row.figure, COLOUR[row.tone]
    line = {"clip_on": False, "solid_capstyle": "round"}
    axes.plot(axis, [y, y], color=COLOUR["line"], linewidth=1, **line)
    if axis[0] < 0:
        axes.plot([0, 0], [y - 0.08, y + 0.08], color=COLOUR["line"], linewidth=1, **line)
    if figure.low is not None and figure.high is not None:
        axes.plot([figure.low, figure.high], [y, y], color=colour, linewidth=4, alpha=0.55, **line)
    for limit in row.limits:
        axes.plot([limit] * 2, [y - 0.13, y + 0.17], color=COLOUR["ink"], linewidth=1.8, **line)
    if figure.value is not None:
        marker, size = ("D", 6) if row.tone == "human" else ("o", 7)
        axes.plot([figure.value], [y], color=colour, clip_on=False, marker=marker, markersize=size)


def axis_for(rows: Iterable[Interval]) -> tuple[float, float]:
    """From 0 to 1, or from lower where a figure or a minimum does. Charts side by side share one."""
    ends = [end or 0.0 for row in rows for end in (row.figure.low, row.figure.value, *row.limits)]
    quarters = math.floor(min([0.0, *ends]) * 4 + TOLERANCE)
    return quarters / 4, 1


def distribution(title: str, bars: Sequence[Bar]) -> Markup:
    """Counts as bars, the first on top."""
    counts = [bar.count for bar in bars]
    names = [short(bar.name, 14) for bar in bars]
    colours = [COLOUR[bar.tone] for bar in bars]
    labels = [f"{count:,}" for count in counts]
    most = max(1, *counts)

    def draw(axes: Any) -> None:
        places = range(len(bars))
        drawn = axes.barh(places, counts, height=0.68, color=colours, clip_on=False)
        axes.bar_label(drawn, labels, padding=5, color=COLOUR["soft"], fontsize=12)
        axes.set(xlim=(0, most), ylim=(len(bars) - 0.5, -0.5), xticks=[])
        axes.set_yticks(places, names, color=COLOUR["ink"], fontsize=12.5)
        axes.tick_params(pad=7)

    spoken = "; ".join(f"{bar.name}: {bar.count:,}" for bar in bars)
    margins = Margins(right=len(f"{most:,}") * 7.5 + 8, left=max(map(len, names)) * 7.5 + 10)
    return chart(f"{title}: {spoken}", WIDTH, 23 * len(bars), margins, draw)


def heat_map(title: str, confusion: Confusion, raters: str) -> Markup:
    """The raters' levels down and the judge's across, worst first. Agreement is the outlined diagonal."""
    size = len(confusion.levels)
    most = max(1, *(max(row) for row in confusion.counts))
    names = [short(level, 11) for level in confusion.levels]
    name_width = max(map(len, names)) * _LETTER
    left = name_width + 26
    cell_width = min(56, (WIDTH - left - 8) / size)
    counts_fit = len(str(most)) * _LETTER <= cell_width
    bottom = 38.0
    slant: dict[str, object] = {}
    if name_width > cell_width and size <= _MOST_TICKS:
        slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        bottom += name_width * 0.65
    ticked = range(0, size, math.ceil(size / _MOST_TICKS))
    ticks = [index + 0.5 for index in ticked]
    tick_names = [names[index] for index in ticked]

    def draw(axes: Any) -> None:
        axes.set(xlim=(0, size), ylim=(size, 0), xlabel="Judge", ylabel=raters)
        axes.set_xticks(ticks, tick_names, **slant)
        axes.set_yticks(ticks, tick_names)
        axes.tick_params(pad=5)
        for y, row in enumerate(confusion.counts):
            for x, count in enumerate(row):
                if count or x == y or size <= _MOST_TICKS:
                    _cell(axes, x, y, count, most, labelled=counts_fit)

    spoken = "; ".join(
        f"{raters} {level}: {', '.join(map(str, row))}"
        for level, row in zip(confusion.levels, confusion.counts, strict=True)
    )
    spare = (WIDTH - left - 8 - cell_width * size) / 2
    margins = Margins(top=2, right=8 + spare, bottom=bottom, left=left + spare)
    grid_height = min(cell_width * size, 28 * size + 12)
    return chart(f"{title}: {spoken}", WIDTH, grid_height + margins.bottom + margins.top, margins, draw)


def _cell(axes: Any, x: int, y: int, count: int, most: int, *, labelled: bool) -> None:
    square = partial(Rectangle, (x + 0.025, y + 0.035), width=0.95, height=0.93, clip_on=False)
    # The shade stops well short of solid, so that the page's ink can be read on it in light and in dark.
    colour, alpha = (COLOUR["accent"], 0.11 + 0.46 * count / most) if count else (COLOUR["sunk"], 0.55)
    axes.add_patch(square(color=colour, alpha=alpha, linewidth=0))
    if x == y:
        axes.add_patch(square(fill=False, edgecolor=COLOUR["soft"], linewidth=1))
    if count and labelled:
        axes.text(x + 0.5, y + 0.5, str(count), ha="center", va="center_baseline", fontsize=12)


class Margins(NamedTuple):
    top: float = 0
    right: float = 0
    bottom: float = 0
    left: float = 0


def chart(title: str, width: float, height: float, margins: Margins, draw: Callable[[Any], None]) -> Markup:
    """Call `draw` with axes. Sizes are in the page's pixels."""
    axes_width = 1 - (margins.left + margins.right) / width
    axes_height = 1 - (margins.top + margins.bottom) / height
    box = (margins.left / width, margins.bottom / height, axes_width, axes_height)
    drawn = io.StringIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the browser draws the text
        figure = Drawing((width / 72, height / 72), frameon=False)
        draw(figure.add_axes(box))
        figure.savefig(drawn, format="svg")
    body = drawn.getvalue().partition("</defs>")[2]
    prefix = f"c{digest([title, body], 6)}"
    # Matplotlib escapes `<` in text, so this meets only its own tags.
    body = re.sub(r"\s*(<[^>]+>)", lambda tag: _retagged(tag[1], prefix), body)
    view = f"0 0 {width:g} {height:g}"
    return Markup(f'<svg class="chart" role="img" aria-label="{escape(title)}" viewBox="{view}">{body}')


def _retagged(tag: str, prefix: str) -> str:
    """With the page's colours, and ids that no other chart on the page has."""
    tag = re.sub(r'^<g id="[^"]*"', "<g", " ".join(tag.split()))
    tag = re.sub(r'( id="|href="#|url\(#)', rf"\1{prefix}", tag)
    tag = re.sub(r"font-family: [^;\"]*;? ?", "", tag)
    return re.sub(r"#0101[0-9a-f]{2}\b", lambda colour: _VARIABLE.get(colour[0], colour[0]), tag)


def short(text: object, most: int) -> str:
    """A user's text as a chart's label."""
    return excerpt(inert(text), most)
