"""`calibrant estimate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from calibrant._cli.options import ByOption, JsonFlag, OptionalDataArgument, RubricArgument, TableFlags
from calibrant._cli.output import conclude


def estimate(
    rubric: RubricArgument,
    data: OptionalDataArgument = None,
    *,
    scores: Annotated[list[Path], Option(help="The whole run's results or recorded scores.")],
    labels: Annotated[Path, Option(help="Labels for some of its items.")],
    method: Annotated[
        str,
        Option(
            metavar="ppi|rogan-gladen",
            help="ppi for labels of a random sample; rogan-gladen for labels that were picked by class.",
        ),
    ] = "ppi",
    by: ByOption = None,
    as_json: JsonFlag = False,
    table: TableFlags,
) -> int:
    """Estimate the pass rate that the raters would have given a whole run."""
    from calibrant._calibration.estimate import estimate as run_estimate
    from calibrant._report.text.estimate import estimate_text

    found = run_estimate(
        rubric, scores, labels=labels, data=data, method=method, by=by or (), **table.arguments()
    )
    return conclude(found.answer, "Estimate", estimate_text(found), found.to_dict() if as_json else None)
