"""What all terminal output shares. Users' text is never read as markup or as escape codes."""

import errno
import os
import re
import sys
from collections.abc import Iterable
from textwrap import TextWrapper
from typing import IO, Any, cast

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from calibrant._answer import Answer

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# GitHub Actions obeys `::` at a line's start, after any spaces, and `##[` anywhere. `##vso[` is Azure's.
_LINE_COMMAND = re.compile(r"^[^\S\n]*(?=::)", re.MULTILINE)
_INLINE_COMMAND = re.compile(r"##(?:vso)?(?=\[)")
_STYLES = {
    **dict.fromkeys(("pass", "accepted"), "bold green"),
    **dict.fromkeys(("fail", "rejected"), "bold red"),
    **dict.fromkeys(("undetermined", "inconclusive", "stale"), "bold yellow"),
}
_PIPED_WIDTH = 120
_PROSE_WIDTH = 100
_MOST_FINDINGS = 12


def inert(text: object) -> str:
    """Text with its control characters spelled out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text).replace("\r\n", "\n"))


def no_commands(lines: str) -> str:
    """Lines as they will be printed, with a backslash in whatever a CI runner would take for a command."""
    for command in (_LINE_COMMAND, _INLINE_COMMAND):
        lines = command.sub(r"\g<0>\\", lines)
    return lines


def printable(text: object) -> str:
    """For text that is printed without `console`."""
    return no_commands(inert(text))


def plain(text: object, style: str = "") -> Text:
    return Text(inert(text), style)


def status(word: str) -> Text:
    """A verdict or a decision in its colour."""
    return plain(word, _STYLES.get(word, "bold"))


class _GuardedStream:
    """Only here, after wrapping and the layout of tables, is it known what starts a line."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(no_commands(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit 1, which is a failed gate."""
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _PIPED_WIDTH
    guarded = cast(IO[str], _GuardedStream(stream))
    return _Console(file=guarded, width=width, markup=False, emoji=False, highlight=False)


def show(parts: Iterable[RenderableType]) -> None:
    """Print on stdout. Lines of text are left for the terminal to wrap, so that they can be copied whole."""
    out = console()
    for part in parts:
        text = plain(part) if isinstance(part, str) else part
        out.print(text, soft_wrap=isinstance(text, Text))


def show_answer(answer: Answer, title: str, details: Iterable[RenderableType]) -> None:
    """The decision and its findings, then the details, and last the next step. Warnings were logged."""
    opening: list[RenderableType] = []
    if answer.decision != "done":
        opening.append(plain(f"{title}: ").append(status(answer.decision)))
    if answer.headline:
        opening.append(wrapped(answer.headline))
    said = [finding.message for finding in answer.findings if finding.effect != "warning"]
    opening += [wrapped(message, "  - ", "    ") for message in said[:_MOST_FINDINGS]]
    if len(said) > _MOST_FINDINGS:
        opening.append(f"  and {len(said) - _MOST_FINDINGS:,} more; --json has all.")
    closing = []
    if answer.next:
        closing = [wrapped(answer.next.text)] if answer.next.command else []
        closing.append(f"Next: {answer.next}")
    sections = [section for section in (opening, list(details), closing) if section]
    show([part for section in sections for part in ("", *section)][1:])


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
    wrapper = TextWrapper(_PROSE_WIDTH, first, later, break_on_hyphens=False, break_long_words=False)
    return wrapper.fill(text)
