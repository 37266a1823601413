"""Matplotlib figures as inline SVG whose colours are the page's, and so follow light and dark."""

import io
import re
import warnings
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, get_args

from markupsafe import Markup, escape
from matplotlib import style
from matplotlib.figure import Figure

from calibrant._digest import digest
from calibrant._errors import excerpt
from calibrant._report.text.terminal import inert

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
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.spines.bottom": False,
    "xtick.labelcolor": COLOUR["soft"],
    "ytick.labelcolor": COLOUR["soft"],
    "xtick.labelsize": 11.5,
    "ytick.labelsize": 11.5,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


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
        figure = Figure((width / 72, height / 72), frameon=False)
        draw(figure.add_axes(box))
        figure.savefig(drawn, format="svg")
    body = drawn.getvalue().partition("</defs>")[2]
    prefix = f"c{digest([title, body], 6)}"
    # Matplotlib escapes `<` in text, so this meets only its own tags.
    body = re.sub(r"\s*(<[^>]+>)", lambda tag: _retagged(tag[1], prefix), body)
    opening = (
        f'<svg class="chart" role="img" aria-label="{escape(title)}" viewBox="0 0 {width:g} {height:g}">'
    )
    return Markup(opening + body)


def _retagged(tag: str, prefix: str) -> str:
    """With the page's colours, and ids that no other chart on the page has."""
    tag = re.sub(r'^<g id="[^"]*"', "<g", " ".join(tag.split()))
    tag = re.sub(r'( id="|href="#|url\(#)', rf"\1{prefix}", tag)
    tag = re.sub(r"font-family: [^;\"]*;? ?", "", tag)
    return re.sub(r"#0101[0-9a-f]{2}\b", lambda colour: _VARIABLE.get(colour[0], colour[0]), tag)


def short(text: object, most: int) -> str:
    """A user's text as a chart's label."""
    return excerpt(inert(text), most)
