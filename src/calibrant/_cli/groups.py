"""Turning a function into a command: option groups spread into flags."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import typer

from calibrant._cli.exits import exit_code_of
from calibrant._cli.output import Exit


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
        raise typer.Exit(exit_code_of(lambda: function(**flags, **grouped)))

    run.__doc__ = function.__doc__
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
