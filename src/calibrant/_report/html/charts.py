"""The reports' charts, as inline SVG whose colours are the page's, and so follow light and dark."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from markupsafe import Markup, escape

from calibrant._report.names import short_names
from calibrant._report.text.terminal import inert
from calibrant._stats.figure import Figure

_WIDTH, _ROW = 280, 23  # what a card holds, down to a phone's width; and a bar's height with its gap
_LETTER = 7.5

Tone = Literal["soft", "accent", "good", "bad", "warn", "human"]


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
    chart: Markup
    ends: tuple[str, ...]  # of the chart's line


def strip(title: str, row: Interval, axis: Sequence[float]) -> Markup:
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
    names, most = labels_for([bar.name for bar in bars], 14), max(1, *(bar.count for bar in bars))
    left, rows = _LETTER * max(map(len, names)) + 10, []
    for place, (name, bar) in enumerate(zip(names, bars, strict=True)):
        length = bar.count / most * (_WIDTH - left - _LETTER * len(f"{most:,}") - 8)
        rows.append(
            f'<g transform="translate({left} {_ROW * place + 16})"><text x="-7" text-anchor="end">'
            f'{escape(name)}</text><rect y="-12" width="{length:.1f}" height="16" '
            f'style="fill: var(--{bar.tone})"/><text x="{length + 5:.1f}">{bar.count:,}</text></g>'
        )
    spoken = escape(f"{title}: " + "; ".join(f"{bar.name}: {bar.count:,}" for bar in bars))
    view = f"0 0 {_WIDTH} {_ROW * len(bars)}"
    return Markup(
        f'<svg class="chart" role="img" aria-label="{spoken}" viewBox="{view}">{"".join(rows)}</svg>'
    )


def labels_for(names: Sequence[str], most: int) -> list[str]:
    """Users' names as a chart's labels."""
    short = short_names(names, most)
    return [" ".join(inert(short[name]).split()) for name in names]
