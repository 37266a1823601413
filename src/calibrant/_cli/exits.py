"""How a command ends. Exit codes 0, 1 and 3 are decisions, so whatever goes wrong exits 2."""

import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress

from calibrant._answer import Warnings, collecting
from calibrant._cli.output import Exit, complain, showing_warnings
from calibrant._commands import naming_flags
from calibrant._errors import CalibrantError

_INTERRUPTED = 130


def exit_code_of(run: Callable[[], int | None]) -> int:
    if sys.stdout is None:
        _say("The standard output is closed. To discard it, send it to /dev/null.")
        return Exit.BAD_INPUT
    try:
        with naming_flags(), collecting(Warnings()), showing_warnings():
            code = run() or Exit.DONE
        sys.stdout.flush()
        return code
    except CalibrantError as error:
        _say(str(error))
        return error.exit_code
    except KeyboardInterrupt:
        _say("Interrupted. Calls that had returned are in the cache, and are not paid for again.")
        return _INTERRUPTED
    except OSError as error:
        _say(f"{error.filename or 'The system reports'}: {error.strerror or error}.")
        _drop_unwritable_output()
    except BaseException as crash:  # a library, or a rubric's own code, may call `sys.exit`
        from calibrant._report.text.terminal import printable

        with suppress(OSError):
            print(printable(traceback.format_exc()), end="", file=sys.stderr)
        _say(f"Calibrant crashed ({type(crash).__name__}), and has decided nothing. Please report this.")
    return Exit.BAD_INPUT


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
    return Exit.BAD_INPUT


def _say(message: str) -> None:
    with suppress(OSError):
        complain(message)


def _drop_unwritable_output() -> None:
    """Python would try it again as it exits, and change the exit code."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
