"""`calibrant draft`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from calibrant._cli.options import CacheFlags, JsonFlag, JudgeFlags, RubricArgument
from calibrant._cli.output import print_json


def draft(
    rubric: RubricArgument,
    out: Annotated[Path, Option(help="The new YAML file.")],
    judge_flags: JudgeFlags,
    caching: CacheFlags,
    as_json: JsonFlag = False,
) -> None:
    """Have the judge write missing anchors and evaluation steps, for you to edit."""
    from calibrant._authoring.draft import draft
    from calibrant._report.text.terminal import show

    written = draft(rubric, out, judge=judge_flags.one_judge(), **caching.arguments())
    if as_json:
        print_json({"out": str(written)})
    else:
        show([f"Wrote {written}. Read and edit it before you score with it."])
