"""How the command starts and ends. Exit codes 0, 1 and 3 are decisions, so whatever goes wrong exits 2."""

import io
import os
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from calibrant._answer import Warnings, collecting
from calibrant._cli.output import complain, showing_warnings
from calibrant._commands import naming_flags
from calibrant._errors import CalibrantError
from calibrant._runtime.collector import own_process

_BAD_INPUT = 2
_INTERRUPTED = 130


def prepare_process() -> None:
    """Only the command may change these settings: a calling program's process is its own."""
    own_process()
    if sys.stderr is None:  # closed by the caller, who wants no warnings or progress
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    # pydantic warns of litellm's own types, which is nothing that a user could act on.
    warnings.filterwarnings("ignore", category=UserWarning, module="pydantic")
    for stream in (sys.stdout, sys.stderr):
        # A Windows pipe cannot encode every character that an item may hold.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def exit_code_of(run: Callable[[], int | None]) -> int:
    if sys.stdout is None:
        complain("The standard output is closed. To discard it, send it to /dev/null.")
        return _BAD_INPUT
    try:
        with naming_flags(), collecting(Warnings()), showing_warnings():
            code = run() or 0
        sys.stdout.flush()
        return code
    except CalibrantError as error:
        complain(str(error))
        return error.exit_code
    except KeyboardInterrupt:
        complain("Interrupted. Calls that had returned are in the cache, and are not paid for again.")
        return _INTERRUPTED
    except OSError as error:
        complain(f"{error.filename or 'The system reports'}: {error.strerror or error}.")
        _drop_unwritable_output()
    except BaseException as crash:  # a library, or a rubric's own code, may call `sys.exit`
        from calibrant._report.text.terminal import printable

        with suppress(OSError):
            print(printable(traceback.format_exc()), end="", file=sys.stderr)
        complain(f"Calibrant crashed ({type(crash).__name__}), and has decided nothing. Please report this.")
    return _BAD_INPUT


def exit_code_of_app(app: Callable[..., int]) -> int:
    """For what is printed outside a command, such as --help or a usage error."""
    try:
        return app(prog_name="calibrant")
    except OSError:
        _drop_unwritable_output()
    except SystemExit as ending:
        # typer exits 1 where a pipe was closed.
        if not isinstance(ending.__context__, OSError):
            raise
    return _BAD_INPUT


def _drop_unwritable_output() -> None:
    """Python would try it again as it exits, and change the exit code."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
