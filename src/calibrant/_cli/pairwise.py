"""`calibrant pairwise`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from calibrant._cli.options import DataArgument, JsonFlag, JudgeFlags, RubricArgument, RunFlags, TableFlags
from calibrant._cli.output import conclude, progress_bar


def pairwise(
    rubric: RubricArgument,
    data: DataArgument,
    judge_flags: JudgeFlags,
    table: TableFlags,
    running: RunFlags,
    labels: Annotated[
        Path | None, Option(help="A `winner` for each id. [default: that column of DATA]")
    ] = None,
    out: Annotated[Path | None, Option(help="Write each pair's choices here, as JSON lines.")] = None,
    as_json: JsonFlag = False,
) -> int:
    """Judge output_a against output_b, in both orders."""
    from calibrant._pairwise import pairwise
    from calibrant._report.text.authoring import pairwise_details

    arguments = {"labels": labels, "out": out, **table.arguments(), **running.arguments()}
    with progress_bar("Judging pairs") as progress:
        judged = pairwise(rubric, data, judge=judge_flags.one_judge(), progress=progress, **arguments)
    document = judged.to_dict() if as_json else None
    return conclude(judged.answer, judged.rubric, pairwise_details(judged), document)
