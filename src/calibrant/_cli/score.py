"""`calibrant score`."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from calibrant._cli.gate import GateFlags
from calibrant._cli.options import DataArgument, JudgeFlags, RubricArgument, RunFlags, TableFlags
from calibrant._cli.output import prints_to_stderr, progress_bar, reserve_stdout
from calibrant._data.reading import Reading


@dataclass(frozen=True)
class ScoreFlags:
    """Each is the keyword of the same name."""

    out: Annotated[Path | None, Option(help="Write the results here, as JSON lines.")] = None
    target: Annotated[
        str | None, Option(metavar="MODULE:FUNCTION", help="Get each output by calling this with the item.")
    ] = None
    target_concurrency: Annotated[int, Option(min=1, help="The most calls of the target at once.")] = 8
    target_timeout: Annotated[float, Option(help="Seconds that a call of the target may take.")] = 120
    user: Annotated[
        str | None, Option(metavar="MODEL", help="Have this model play each item's scenario with the target.")
    ] = None
    turns: Annotated[
        int | None, Option(min=1, metavar="N", help="The most replies in a conversation. [default: 10]")
    ] = None
    resume: Annotated[
        bool, Option("--resume", help="Go on with the target's outputs from an unfinished run into --out.")
    ] = False
    scores: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Take the scores that another tool gave, and call no judge."),
    ] = None
    judge_name: Annotated[str | None, Option(metavar="NAME", help="The tool that gave --scores.")] = None
    judge_version: Annotated[
        str | None, Option(metavar="VERSION", help="Its version, 1 by default. A record holds for one.")
    ] = None
    sample: Annotated[int | None, Option(min=1, metavar="N", help="Judge only N random items.")] = None
    seed: Annotated[int, Option(help="Chooses the sample.")] = 0
    batch: Annotated[
        bool, Option("--batch", help="Use OpenAI's or Azure's batch API: half the price, within a day.")
    ] = False


def score(
    rubric: RubricArgument,
    data: DataArgument,
    judge_flags: JudgeFlags,
    flags: ScoreFlags,
    gating: GateFlags,
    table: TableFlags,
    running: RunFlags,
) -> int:
    """Score items against a rubric."""
    gating.withdraw_reports()

    from calibrant._data.items import read_items
    from calibrant._results.table import no_such_column
    from calibrant._rubric.schema import Rubric, origin
    from calibrant._scoring.record import AppliedRecord, NotAcceptedError
    from calibrant._scoring.score import score

    loaded, reading = Rubric.load(rubric), Reading(**table.arguments())
    record = AppliedRecord.find(
        loaded, gating.record, must_exist=gating.decides and not gating.require_accepted
    )
    inputs = [data, flags.scores, flags.out, origin(loaded).path, origin(loaded).template, record.path]
    gating.check(loaded, reading, [*inputs, running.cache])
    if gating.by and not flags.target:  # a target may add the column
        items = read_items(data, reading)
        if unknown := [column for column in gating.by if column not in items.counts]:
            raise no_such_column(unknown[0], items.columns)

    options = {**vars(flags), **reading.options, **running.arguments()}
    options |= {name: getattr(gating, name) for name in ("record", "require_accepted", "trust_judge")}
    if judge_flags != JudgeFlags():
        options["judge"] = judge_flags.judges()
    stdout = reserve_stdout() if flags.target and gating.as_json else sys.stdout
    try:
        with progress_bar() as progress, prints_to_stderr() if flags.target else redirect_stdout(sys.stderr):
            run = score(loaded, data, progress=progress, **options)
    except NotAcceptedError as refusal:
        if refusal.run is None:
            standing = {
                "acceptance": refusal.acceptance.status,
                "acceptance_changes": refusal.acceptance.changes,
            }
            return gating.refuse(loaded, refusal.answer, standing, stdout)
        run = refusal.run
    return gating.conclude(run, reading, stdout, flags.out)
