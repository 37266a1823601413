"""`calibrant sample`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from calibrant._cli.compare import CompareFlags
from calibrant._cli.options import JsonFlag, OptionalDataArgument, TableFlags
from calibrant._cli.output import conclude

PurposeOption = Annotated[
    str | None,
    Option(
        "--for",
        metavar="accept|estimate|compare|rank",
        help="Decide on a judge, find the pass rate, compare two runs, or order systems. [default: accept]",
    ),
]
SystemsOption = Annotated[
    list[str] | None, Option("--by", metavar="COLUMN", help="As it will be given to compare or rank.")
]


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
    n: Annotated[
        int | None, Option("--n", metavar="N", help="The round's size. [default: 40 items, or 20 pairs]")
    ] = None,
    seed: Annotated[
        int | None,
        Option(
            metavar="N", help="The same seed gives the same rounds. [default: 0, or another with tuned_on]"
        ),
    ] = None,
    purpose: PurposeOption = None,
    out: Annotated[
        Path | None,
        Option(help="The sheet to write, or the labels file to add it to. [default: LABELS.round-N.csv]"),
    ] = None,
    by: SystemsOption = None,
    criterion: Annotated[
        list[str] | None, Option(metavar="NAME", help="As it will be given to rank.")
    ] = None,
    settings: CompareFlags,
    as_json: JsonFlag = False,
    table: TableFlags,
) -> int:
    """Draw the next round of items to label, and write them as a sheet."""
    from calibrant._release.sample import sample as draw

    options = {"by": by or (), "criterion": criterion or ()} | vars(settings) | table.arguments()
    drawn = draw(
        rubric, scores, labels=labels, data=data, n=n, seed=seed, for_=purpose, out=out or True, **options
    )
    return conclude(drawn.answer, "Sample", (), drawn.to_dict() if as_json else None)
