"""The reports' charts, as inline SVG whose colours are the page's, and so follow light and dark."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from markupsafe import Markup, escape
from matplotlib import style
from matplotlib.figure import Figure as Drawing

from calibrant._digest import digest
from calibrant._report.names import short_names
from calibrant._report.text.terminal import inert
from calibrant._stats.figure import Figure

WIDTH = 280  # what a card holds, down to a phone's width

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


def strip(title: str, row: Interval, axis: Sequence[float], width: float = 0) -> Markup:  # BRIDGE: width
    """A dot on its interval, with strokes at its limits. It is as wide as its place, and has no words."""

    def at(value: float) -> str:
        return f"{min(max((value - axis[0]) / (axis[-1] - axis[0]), 0), 1):.2%}"

    figure, marks = row.figure, ['<line class="rail" x2="100%"/>']
    if figure.low is not None and figure.high is not None:
        marks.append(f'<line class="range" x1="{at(figure.low)}" x2="{at(figure.high)}"/>')
    marks += [f'<line x1="{at(limit)}" x2="{at(limit)}" y1="-6" y2="6"/>' for limit in row.limits]
    if figure.value is not None:
        marks.append(f'<circle cx="{at(figure.value)}" r="4.5"/>')
    role = f'role="img" aria-label="{escape(title)}"' if title else 'aria-hidden="true"'
    drawn = f'<g transform="translate(0 7)" style="color: var(--{row.tone})">{"".join(marks)}</g>'
    return Markup(f'<svg class="track" {role}>{drawn}</svg>')


def distribution(title: str, bars: Sequence[Bar]) -> Markup:
    """Counts as bars, the first on top."""
    counts = [bar.count for bar in bars]
    names = labels_for([bar.name for bar in bars], 14)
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


class Margins(NamedTuple):
    top: float = 0
    right: float = 0
    bottom: float = 0
    left: float = 0


def chart(title: str, width: float, height: float, margins: Margins, draw: Callable[[Any], None]) -> Markup:
    """Call `draw` with Matplotlib's axes. Sizes are in the page's pixels."""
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


def labels_for(names: Sequence[str], most: int) -> list[str]:
    """Users' names as a chart's labels."""
    short = short_names(names, most)
    return [" ".join(inert(short[name]).split()) for name in names]
