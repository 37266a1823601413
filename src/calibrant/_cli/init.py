"""`calibrant init`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from calibrant._cli.options import JsonFlag
from calibrant._cli.output import conclude


def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to write them.")] = Path(),
    as_json: JsonFlag = False,
) -> int:
    """Write a starter rubric with sample items and labels."""
    from calibrant._authoring.library import init

    project = init(folder)
    return conclude(project.answer, "init", [], project.to_dict() if as_json else None)
