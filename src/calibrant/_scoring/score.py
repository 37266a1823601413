"""`score`: items in, a run out."""

from collections.abc import Mapping
from pathlib import Path
from typing import Unpack

from calibrant._acceptance.record_file import load_record, record_path
from calibrant._data.items import read_items
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError
from calibrant._files import StrPath, check_destination
from calibrant._results.acceptance import Acceptance
from calibrant._results.run import Run, heading_of
from calibrant._rubric.schema import Rubric, RubricSource, needs_judge, origin
from calibrant._runtime.loop import beside, wait_for
from calibrant._scoring.execution import Execution, JudgeSource, as_judges, cache_path
from calibrant._scoring.heads import with_heads
from calibrant._scoring.judging import judge_in
from calibrant._scoring.recorded import planned_standing, under_record
from calibrant._scoring.session import open_session


class NotAcceptedError(CalibrantError):
    """`run` is there if the judge was found to have changed only when all had been scored."""

    exit_code = 1

    def __init__(self, acceptance: Acceptance, record: StrPath, run: Run | None = None) -> None:
        if acceptance.status == "none":
            state = f"there is no acceptance record at {record}"
        elif acceptance.status == "stale":
            state = f"{record} is stale ({'; '.join(acceptance.changes)})"
        else:
            state = f"{record} says {acceptance.status}"
        super().__init__(f"The judge is not accepted: {state}. Run `calibrant calibrate`.")
        self.acceptance, self.run = acceptance, run


def score(
    rubric: RubricSource,
    data: Source,
    *,
    judge: JudgeSource = None,
    out: StrPath | None = None,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    format: str | None = None,
    unwrap: bool = True,
    record: StrPath | None = None,
    require_accepted: bool = False,
    **options: Unpack[Execution],
) -> Run:
    """Score items against a rubric.

    Args:
        rubric: A `Rubric`, a path or a built-in's name.
        data: A file, a DataFrame or dicts.
        judge: A `Judge` or a model's name; several make a panel. Default: the rubric's `judge` block.
        out: Where to write the results.
        map: Fields to read from other columns, as `{"output": "answer.text"}`.
        sheet: The worksheet to read.
        format: The tool that wrote `data`, or `table`. By default it is known by its shape.
        unwrap: False judges each output as it is, with any message object or think block around it.
        record: The acceptance record. Default: `calibration/NAME.json`, here, beside the rubric or above.
        require_accepted: Raise `CalibrantError`, before any call, unless the record accepts this judge.
        **options: `cache` (a path, or False), `allow_code`, `workers`, `cluster` and `progress`.
    """
    return wait_for(
        _score(rubric, data, judge, out, map, sheet, format, unwrap, record, require_accepted, options)
    )


async def ascore(
    rubric: RubricSource,
    data: Source,
    *,
    judge: JudgeSource = None,
    out: StrPath | None = None,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    format: str | None = None,
    unwrap: bool = True,
    record: StrPath | None = None,
    require_accepted: bool = False,
    **options: Unpack[Execution],
) -> Run:
    """`score`, for asynchronous code."""
    return await beside(
        _score(rubric, data, judge, out, map, sheet, format, unwrap, record, require_accepted, options)
    )


async def _score(
    rubric: RubricSource,
    data: Source,
    judge: JudgeSource,
    out: StrPath | None,
    map: Mapping[str, str] | None,
    sheet: str | None,
    format: str | None,
    unwrap: bool,
    record: StrPath | None,
    require_accepted: bool,
    options: Execution,
) -> Run:
    rubric = Rubric.load(rubric)
    path = record_path(rubric, record)
    if out is not None:
        if Path(out).suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet", ".yaml", ".yml"):
            raise CalibrantError(
                f"Results are JSON lines, so {out} is no name for them. For a table, use --export."
            )
        source = origin(rubric)
        check_destination(out, [data, path, source.path, source.template, cache_path(options, source)])
    items, stored = read_items(data, map=map, sheet=sheet, format=format, unwrap=unwrap), load_record(path)
    required = require_accepted and needs_judge(rubric)

    async with open_session(rubric, as_judges(judge), options) as session:
        fields = session.plan.fields(items)

        def check() -> None:
            so_far = planned_standing(stored, rubric, session.signature(fields))
            if so_far.status != "accepted":
                raise NotAcceptedError(so_far, path)

        if required:
            check()
        session = await with_heads(session, stored, session.signature(fields).judgment)
        heading, results = await judge_in(session, items, fields, check if required else None)

    run = under_record(heading, results, stored, path, just_scored=True)
    if out is not None:
        run.save(out)
    if required and run.acceptance != "accepted":
        raise NotAcceptedError(heading_of(run).acceptance, path, run)
    return run
