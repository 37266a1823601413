"""`calibrant pairwise`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from calibrant._cli.options import DataArgument, JsonFlag, JudgeFlags, RubricArgument, RunFlags, TableFlags
from calibrant._cli.output import Exit, print_json, progress_bar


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
) -> Exit:
    """Judge output_a against output_b, in both orders."""
    from calibrant._pairwise.pairwise import pairwise
    from calibrant._report.text.pairwise import pairwise_parts
    from calibrant._report.text.terminal import show

    arguments = {"labels": labels, "out": out, **table.arguments(), **running.arguments()}
    with progress_bar("Judging pairs") as progress:
        judged = pairwise(rubric, data, judge=judge_flags.one_judge(), progress=progress, **arguments)
    if as_json:
        print_json(judged.to_dict())
    else:
        show(pairwise_parts(judged))
        if out:
            show([f"Wrote {out}"])
    if any(figures.errors for figures in judged.criteria.values()):
        return Exit.NO_DECISION
    return Exit.DONE
