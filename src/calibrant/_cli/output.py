"""What commands put out: the answer or its JSON on stdout, and warnings and progress on stderr."""

import json
import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TYPE_CHECKING, Any, TextIO

from calibrant._answer import LOGGER, Answer

if TYPE_CHECKING:
    from rich.console import RenderableType

_SECONDS_BETWEEN_LINES = 30
_STDOUT, _STDERR = 1, 2


def conclude(
    answer: Answer,
    title: str,
    details: Iterable["RenderableType"],
    document: Mapping[str, Any] | None,
    stdout: TextIO | None = None,
) -> int:
    """How every command ends. Print `document` if JSON was asked for, and else the answer with its details.

    Gives the exit code.
    """
    from calibrant._report.text.terminal import show_answer

    if document is None:
        show_answer(answer, title, details)
    else:
        text = json.dumps({**document, **answer.to_dict()}, indent=2, allow_nan=False, default=str)
        # A CI runner would obey these even inside a string. The escape reads back as the same bracket.
        print(text.replace("##[", "##\\u005b").replace("##vso[", "##vso\\u005b"), file=stdout, flush=True)
    return answer.exit_code


def reserve_stdout() -> TextIO:
    """Send later prints to stderr, since a target that timed out may print on. Gives the real stdout."""
    stdout, sys.stdout = sys.stdout, sys.stderr
    return stdout


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Those of child processes and native code too, which write to the descriptor."""
    stdout = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(stdout, _STDOUT)
        os.close(stdout)


def wrote(*paths: object) -> list[str]:
    """A line for the files that were written, if any were."""
    written = [str(path) for path in paths if path]
    return [f"Wrote {', '.join(written)}"] if written else []


def complain(message: str) -> None:
    with suppress(OSError):
        _to_stderr("error: ", "bold red", message)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        _to_stderr(prefix, "bold yellow", record.getMessage())


def _to_stderr(prefix: str, style: str, message: str) -> None:
    from calibrant._report.text.terminal import console, plain

    text = plain(prefix, style).append(plain(message, "not bold default"))
    console(stderr=True).print(text, soft_wrap=True)


@contextmanager
def showing_warnings() -> Iterator[None]:
    """And what the library says of its work on the way, which a Python caller sees only by asking."""
    handler, level = _Warnings(), LOGGER.level
    LOGGER.addHandler(handler)
    LOGGER.setLevel(logging.INFO)
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(level)


@contextmanager
def progress_bar(description: str = "Scoring") -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total): a bar on a terminal, and a line now and then in a log."""
    last = time.monotonic()

    def print_line(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            print(f"{description}: {done:,} of {total:,}", file=sys.stderr)

    if not sys.stderr.isatty():
        yield print_line
        return
    from rich.progress import MofNCompleteColumn, Progress

    from calibrant._report.text.terminal import console

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
