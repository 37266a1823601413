"""`calibrant probe`."""

from typing import Annotated

from typer import Option

from calibrant._cli.options import (
    DataArgument,
    JsonFlag,
    JudgeFlags,
    RecordOption,
    RubricArgument,
    RunFlags,
    TableFlags,
)
from calibrant._cli.output import conclude, progress_bar


def probe(
    rubric: RubricArgument,
    data: DataArgument,
    judge_flags: JudgeFlags,
    table: TableFlags,
    running: RunFlags,
    sample: Annotated[int, Option(metavar="N", help="The items to draw. Each is judged 8 times.")] = 50,
    seed: Annotated[int, Option(metavar="N", help="The same seed draws the same items.")] = 0,
    record: RecordOption = None,
    as_json: JsonFlag = False,
) -> int:
    """Measure a judge's biases."""
    from calibrant._probe import probe
    from calibrant._report.text.authoring import probe_details

    arguments = {"sample": sample, "seed": seed, "record": record, **table.arguments(), **running.arguments()}
    with progress_bar("Probing") as progress:
        found = probe(rubric, data, judge=judge_flags.one_judge(), progress=progress, **arguments)
    return conclude(found.answer, found.rubric, probe_details(found), found.to_dict() if as_json else None)
