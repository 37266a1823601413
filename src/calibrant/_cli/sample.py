"""`calibrant sample`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from calibrant._cli.options import JsonFlag, OptionalDataArgument, RubricArgument, TableFlags
from calibrant._cli.output import conclude


def sample(
    rubric: RubricArgument,
    data: OptionalDataArgument = None,
    *,
    scores: Annotated[
        list[Path], Option(help="The pool's results or recorded scores. Repeat it for a panel.")
    ],
    labels: Annotated[
        Path, Option(help="The labels file, which need not exist yet. The plan is kept beside it.")
    ],
    n: Annotated[
        int | None, Option("--n", metavar="N", help="The round's size. [default: 25, or the last round's]")
    ] = None,
    seed: Annotated[
        int | None,
        Option(
            metavar="N", help="The same seed gives the same rounds. [default: 0, or another with tuned_on]"
        ),
    ] = None,
    purpose: Annotated[
        str | None,
        Option("--for", metavar="accept|estimate", help="Decide on a judge, or find the pool's pass rate."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="The sheet to write, or the labels file to add it to. [default: LABELS.round-N.csv]"),
    ] = None,
    as_json: JsonFlag = False,
    table: TableFlags,
) -> int:
    """Draw the next round of items to label, and write them as a sheet."""
    from calibrant._calibration.sampling.sample import sample as draw

    options = table.arguments()
    drawn = draw(
        rubric, scores, labels=labels, data=data, n=n, seed=seed, for_=purpose, out=out or True, **options
    )
    return conclude(drawn.answer, "Sample", (), drawn.to_dict() if as_json else None)
