"""The `calibrant` command. Each command parses, calls one library function and renders.

Commands import the library inside their bodies, so that `--help` loads none of it.
"""

import sys
from typing import Annotated

import typer

from calibrant._cli import (
    authoring,
    calibrate,
    compare,
    data,
    estimate,
    gate,
    label,
    rank,
    sample,
    score,
    trend,
)
from calibrant._cli.groups import Command, command
from calibrant._cli.process import exit_code_of_app, prepare_process
from calibrant._version import __version__

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)

for function in (
    authoring.init,
    authoring.check,
    score.score,
    sample.sample,
    label.label,
    calibrate.calibrate,
    authoring.improve,
    estimate.estimate,
    gate.gate,
    compare.compare,
    rank.rank,
    trend.trend,
    authoring.explain,
    gate.report,
    authoring.pairwise,
    authoring.probe,
    authoring.draft,
    data.data,
    authoring.list_,
):
    app.command(function.__name__.rstrip("_"), cls=Command)(command(function))


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"calibrant {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Score LLM output against a rubric with an LLM judge that is checked against people.

    Exit codes: 0 done or gate met, 1 gate failed, 2 bad usage or input, or a crash, 3 no decision.
    """


def main() -> None:
    prepare_process()
    sys.exit(exit_code_of_app(app))
