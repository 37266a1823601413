"""What all terminal output shares. Users' text is never read as markup or as escape codes."""

import errno
import os
import re
import sys
from collections.abc import Iterable
from textwrap import fill

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {
    **dict.fromkeys(("pass", "accepted"), "bold green"),
    **dict.fromkeys(("fail", "rejected"), "bold red"),
    **dict.fromkeys(("undetermined", "inconclusive", "stale"), "bold yellow"),
}
_PIPED_WIDTH = 120
_PROSE_WIDTH = 100


def inert(text: object) -> str:
    """Text with its control characters spelled out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text).replace("\r\n", "\n"))


def plain(text: object, style: str = "") -> Text:
    return Text(inert(text), style)


def status(word: str) -> Text:
    """A verdict or a decision in its colour."""
    return plain(word, _STYLES.get(word, "bold"))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit 1, which is a failed gate."""
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _PIPED_WIDTH
    return _Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def show(parts: Iterable[RenderableType]) -> None:
    """Print on stdout. Lines of text are left for the terminal to wrap, so that they can be copied whole."""
    out = console()
    for part in parts:
        text = plain(part) if isinstance(part, str) else part
        out.print(text, soft_wrap=isinstance(text, Text))


def table(headers: Iterable[str], rows: Iterable[Iterable[object]], *, left: int = 1) -> Table:
    """A table whose first `left` columns are aligned left and the others, which hold figures, right."""
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, header_style="bold")
    for index, header in enumerate(headers):
        grid.add_column(plain(header), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return grid


def wrapped(text: str, first: str = "", later: str = "") -> str:
    """Prose at a width that reads well, with these indents."""
    return fill(text, _PROSE_WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)
