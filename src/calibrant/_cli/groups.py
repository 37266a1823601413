"""Turning a function into a command: option groups spread into flags."""

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import typer
from typer.core import TyperCommand

from calibrant._cli.process import exit_code_of

# Where the last of two would win in silence, and could turn a failure into a pass.
_ONCE = ("--min-pass-rate", "--max-drop", "--tolerance", "--min-fall", "--labels")


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = Counter(word.partition("=")[0] for word in args)
        for flag in _ONCE:
            if given[flag] > 1:
                ctx.fail(f"{flag} is given twice. Keep one.")
        return super().parse_args(ctx, args)


def command(function: Callable[..., int | None]) -> Callable[..., None]:
    """A parameter whose type is a dataclass becomes one flag for each field. The result is the exit code."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(function).parameters.values():
        if is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(groups[parameter.name]).parameters.values()
        else:
            parameters.append(parameter)
    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]

    def run(**flags: Any) -> None:
        grouped = {}
        for name, group in groups.items():
            values = {field.name: flags.pop(field.name) for field in fields(group)}
            grouped[name] = group(**values)
        raise typer.Exit(exit_code_of(lambda: function(**flags, **grouped)))

    run.__doc__ = function.__doc__
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
