"""`calibrant sample`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from calibrant._cli.compare import CompareFlags
from calibrant._cli.options import JsonFlag, OptionalDataArgument, TableFlags
from calibrant._cli.output import conclude


@dataclass(frozen=True)
class DrawFlags:
    """Those that `label` shares."""

    n: Annotated[
        int | None,
        Option("--n", metavar="N", min=1, help="How many to draw. [default: a round has 40, or 20 pairs]"),
    ] = None
    seed: Annotated[int | None, Option(metavar="N", help="The same seed draws the same items.")] = None
    for_: Annotated[
        str | None,
        Option("--for", metavar="accept|estimate|compare|rank", help="What to settle. [default: accept]"),
    ] = None
    by: Annotated[list[str] | None, Option(metavar="COLUMN", help="As for compare or rank.")] = None


def sample(
    rubric: Annotated[
        str | None, Argument(metavar="[RUBRIC]", help="A YAML file or a built-in name. Battles need none.")
    ] = None,
    data: OptionalDataArgument = None,
    *,
    scores: Annotated[
        list[Path], Option(help="The pool's results or recorded scores. Repeat it for a panel or for runs.")
    ],
    labels: Annotated[
        Path, Option(help="The labels file, which need not exist yet. The plan is kept beside it.")
    ],
    draw: DrawFlags,
    out: Annotated[
        Path | None,
        Option(help="The sheet to write, or the labels file to add it to. [default: LABELS.round-N.csv]"),
    ] = None,
    criterion: Annotated[list[str] | None, Option(metavar="NAME", help="As for rank.")] = None,
    settings: CompareFlags,
    as_json: JsonFlag = False,
    table: TableFlags,
) -> int:
    """Draw the next round of items to label, and write them as a sheet."""
    from calibrant._release.sample import sample

    options = vars(draw) | vars(settings) | table.arguments()
    drawn = sample(
        rubric, scores, labels=labels, data=data, out=out or True, criterion=criterion or (), **options
    )
    return conclude(drawn.answer, "Sample", (), drawn.to_dict() if as_json else None)
