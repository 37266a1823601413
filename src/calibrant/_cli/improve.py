"""`calibrant improve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from calibrant._cli.next_steps import Inputs
from calibrant._cli.options import CacheFlags, DataArgument, JsonFlag, JudgeFlags, RubricArgument, TableFlags
from calibrant._cli.output import print_json, progress_bar
from calibrant._errors import CalibrantError


def improve(
    rubric: RubricArgument,
    data: DataArgument,
    *,
    labels: Annotated[Path, Option(help="The labels. Only their dev half is used.")],
    out: Annotated[Path, Option(help="The new YAML file. It is written only if a change is kept.")],
    teacher: Annotated[
        str | None, Option(metavar="MODEL", help="A litellm model that rewords anchors and evaluation steps.")
    ] = None,
    teacher_api_base: Annotated[
        str | None,
        Option(metavar="URL", help="The teacher's endpoint. [default: the judge's, for the same provider]"),
    ] = None,
    as_json: JsonFlag = False,
    judging: JudgeFlags,
    table: TableFlags,
    caching: CacheFlags,
) -> None:
    """Learn examples and wording from the labels, and keep what gains on other items."""
    from calibrant._authoring.improving.improve import improve as run_improvement
    from calibrant._calibration.selection import was_improved
    from calibrant._judge.settings import Judge
    from calibrant._report.text.improve import improvement_text
    from calibrant._report.text.terminal import show

    if teacher_api_base and not teacher:
        raise CalibrantError("--teacher-api-base needs --teacher.")
    with progress_bar() as progress:
        found = run_improvement(
            rubric,
            data,
            labels=labels,
            out=out,
            judge=judging.one_judge(),
            teacher=Judge(teacher, api_base=teacher_api_base) if teacher_api_base else teacher,
            progress=progress,
            **table.arguments(),
            **caching.arguments(),
        )
    if as_json:
        print_json(found.to_dict())
        return
    show(improvement_text(found, taught=teacher is not None))
    inputs = Inputs(str(found.out or rubric), data, labels, judge=judging.words(), table=table.words())
    if found.out or was_improved(found.rubric):
        show([inputs.calibrate()])
    else:
        show([inputs.calibrate("--split", "dev", "--verbose")])
