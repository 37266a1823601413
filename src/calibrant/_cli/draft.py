"""`calibrant draft`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from calibrant._cli.options import CacheFlags, JsonFlag, JudgeFlags, TableFlags
from calibrant._cli.output import conclude, progress_bar


def draft(
    rubric: Annotated[
        str | None,
        Argument(
            metavar="[RUBRIC]", help="A YAML file, or a built-in rubric's name. Leave it out with --labels."
        ),
    ] = None,
    *,
    out: Annotated[Path | None, Option(help="The new YAML file. [with --labels: drafted.yaml]")] = None,
    labels: Annotated[
        Path | None, Option(help="Verdicts with notes, from which to propose criteria.")
    ] = None,
    data: Annotated[
        Path | None, Option(help="The items that were labelled. [default: columns of --labels]")
    ] = None,
    judge_flags: JudgeFlags,
    table: TableFlags,
    caching: CacheFlags,
    as_json: JsonFlag = False,
) -> int:
    """Have the judge write missing anchors and evaluation steps, or criteria from notes, for you to edit."""
    from calibrant._authoring.draft import write_draft
    from calibrant._data.reading import Reading
    from calibrant._report.text.authoring import draft_details
    from calibrant._scoring.session import Execution

    judge, reading = judge_flags.one_judge(), Reading(**table.arguments())
    with progress_bar("Drafting") as progress:
        execution = Execution(cache=caching.arguments()["cache"], progress=progress)
        drafted = write_draft(rubric, out, labels, data, judge, reading, execution)
    return conclude(drafted.answer, "draft", draft_details(drafted), drafted.to_dict() if as_json else None)
