"""`calibrant improve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from calibrant._cli.options import CacheFlags, DataArgument, JsonFlag, JudgeFlags, RubricArgument, TableFlags
from calibrant._cli.output import conclude, progress_bar


def improve(
    rubric: RubricArgument,
    data: DataArgument,
    *,
    labels: Annotated[Path, Option(help="The labels. Only their dev half is used.")],
    out: Annotated[Path, Option(help="The new YAML file. It is written only if a change is kept.")],
    as_json: JsonFlag = False,
    judging: JudgeFlags,
    table: TableFlags,
    caching: CacheFlags,
) -> int:
    """Add labelled items to a rubric as examples, and keep those that gain on other items."""
    from calibrant._authoring.improve import improve
    from calibrant._report.text.authoring import improvement_details

    options = {"judge": judging.one_judge(), **table.arguments(), **caching.arguments()}
    with progress_bar() as progress:
        found = improve(rubric, data, labels=labels, out=out, progress=progress, **options)
    return conclude(found.answer, "improve", improvement_details(found), found.to_dict() if as_json else None)
