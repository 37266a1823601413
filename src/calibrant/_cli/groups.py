"""Turning a function into a command: option groups spread into flags, and slips into exit code 2."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import typer

from calibrant._cli.output import Exit, complain, showing_warnings
from calibrant._errors import CalibrantError

_INTERRUPTED = 130


def command(function: Callable[..., Exit | None]) -> Callable[..., None]:
    """A parameter whose type is a dataclass becomes one flag for each field. The result is the exit code."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for own in inspect.signature(function).parameters.values():
        if is_dataclass(own.annotation):
            groups[own.name] = own.annotation
            parameters += [
                inspect.Parameter(field.name, own.KEYWORD_ONLY, default=field.default, annotation=field.type)
                for field in fields(own.annotation)
            ]
        else:
            parameters.append(own.replace(kind=own.KEYWORD_ONLY))

    def run(**flags: Any) -> None:
        grouped = {
            name: group(**{field.name: flags.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        try:
            with showing_warnings():
                code = function(**flags, **grouped) or Exit.DONE
        except CalibrantError as error:
            complain(str(error))
            code = Exit(error.exit_code)
        except KeyboardInterrupt:
            complain("Interrupted. Calls that had returned are in the cache: run the same command to go on.")
            raise typer.Exit(_INTERRUPTED) from None
        raise typer.Exit(code)

    run.__doc__ = function.__doc__
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
