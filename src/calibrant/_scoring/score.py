"""`score`: items in, a run out."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from calibrant._acceptance.record import load_record, record_path
from calibrant._data.items import read_items
from calibrant._data.sample import draw_in_order
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError
from calibrant._files import StrPath, check_destination
from calibrant._notices import warn
from calibrant._results.file import RandomPart
from calibrant._results.run import Run, heading_of
from calibrant._rubric.schema import Rubric, RubricSource, needs_judge, origin
from calibrant._runtime.loop import await_job, wait_for
from calibrant._scoring.batches import Batches
from calibrant._scoring.fields import Fields, ItemSet
from calibrant._scoring.heads import with_heads
from calibrant._scoring.recorded import NotAcceptedError, standing_under, under_record
from calibrant._scoring.session import Execution, JudgeSource, as_judges, cache_path, judge_in, open_session
from calibrant._scoring.targets.answers import Target, answered, target_of
from calibrant._scoring.targets.target import Function

_FEW_ITEMS = 5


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
    target: Function | str | None = None,
    target_concurrency: int = 8,
    target_timeout: float = 120,
    sample: int | None = None,
    seed: int = 0,
    batch: bool = False,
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
        target: A function, or `MODULE:FUNCTION`, from an item's dict to its output or a dict of fields.
        target_concurrency: The most calls of it at once.
        target_timeout: Seconds after which a call of it is that item's error.
        sample: Judge only this many items, drawn at random by `seed`.
        batch: Use the batch API of OpenAI or Azure, at half the price, and wait up to a day for each job.
        **options: `cache` (a path, or False), `allow_code`, `workers`, `cluster` and `progress`.
    """
    reading = _Reading(data, map, sheet, format, unwrap, sample, seed)
    app = target_of(target, target_concurrency, target_timeout)
    return wait_for(_score(rubric, reading, app, judge, out, record, require_accepted, batch, options))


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
    target: Function | str | None = None,
    target_concurrency: int = 8,
    target_timeout: float = 120,
    sample: int | None = None,
    seed: int = 0,
    batch: bool = False,
    **options: Unpack[Execution],
) -> Run:
    """`score`, for asynchronous code."""
    reading = _Reading(data, map, sheet, format, unwrap, sample, seed)
    app = target_of(target, target_concurrency, target_timeout, asyncio.get_running_loop())
    return await await_job(_score(rubric, reading, app, judge, out, record, require_accepted, batch, options))


@dataclass(frozen=True)
class _Reading:
    data: Source
    map: Mapping[str, str] | None
    sheet: str | None
    format: str | None
    unwrap: bool
    sample: int | None
    seed: int

    def items(self) -> tuple[ItemSet, RandomPart | None]:
        if self.sample is not None and self.sample < 1:
            raise CalibrantError(f"`sample` is a number of items, 1 or more, not {self.sample}.")
        items = read_items(self.data, map=self.map, sheet=self.sheet, format=self.format, unwrap=self.unwrap)
        if self.sample is None or self.sample >= len(items):
            return items, None
        return draw_in_order(items, self.sample, self.seed), RandomPart(len(items), self.seed)


async def _score(
    rubric: RubricSource,
    reading: _Reading,
    target: Target | None,
    judge: JudgeSource,
    out: StrPath | None,
    record: StrPath | None,
    require_accepted: bool,
    batch: bool,
    options: Execution,
) -> Run:
    rubric = Rubric.load(rubric)
    path = record_path(rubric, record)
    if out is not None:
        _check_out(out, rubric, [reading.data, path], options)
    items, part = reading.items()
    if part:
        _warn_if_tuned_on(rubric, items, part)
    stored = load_record(path)
    required = require_accepted and needs_judge(rubric)

    def check() -> None:
        so_far = standing_under(stored, rubric, session.signature(fields), planned=True)
        if so_far.status != "accepted":
            raise NotAcceptedError(so_far, path)

    async with AsyncExitStack() as stack:
        session = await stack.enter_async_context(open_session(rubric, as_judges(judge), options))
        batches = None
        if batch and session.judges:
            batches = Batches(session, as_judges(judge), cache_path(options, origin(rubric)))
            stack.enter_context(closing(batches))
        if target:
            fields: Fields = {}  # unknown until the target has answered
            if required:
                check()
            if batches:
                stack.enter_context(batches.holding_outputs(target, out))
            answering = answered(items, target, out, unwrap=reading.unwrap, progress=session.progress)
            items = await stack.enter_async_context(answering)
        fields = session.plan.fields(items)
        if required:
            check()
        if batches:
            session = await batches.run(items)
        session = await with_heads(session, stored, session.signature(fields).judgment)
        heading, results = await judge_in(session, items, fields, check if required else None)
        run = under_record(replace(heading, sample=part), results, stored, path, just_scored=True)
        if out is not None:
            run.save(out)

    if required and run.acceptance != "accepted":
        raise NotAcceptedError(heading_of(run).acceptance, path, run)
    return run


def _warn_if_tuned_on(rubric: Rubric, items: ItemSet, part: RandomPart) -> None:
    """With one seed, `label` and `--sample` draw in one order, so a drafted rubric's items come first."""
    tuned_on = set(rubric.tuned_on)
    drawn = sum(item.id in tuned_on for item in items)
    by_chance = len(tuned_on) * len(items) / part.of
    if drawn > 2 * by_chance + _FEW_ITEMS:
        warn(
            f"{drawn:,} of the {len(items):,} items drawn are in the rubric's `tuned_on`, so their labels "
            "would not count. To label fresh items, draw with another --seed."
        )


def _check_out(out: StrPath, rubric: Rubric, inputs: Sequence[object], options: Execution) -> None:
    if Path(out).suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet", ".yaml", ".yml"):
        raise CalibrantError(
            f"Results are JSON lines, so {out} is no name for them. For a table, use --export."
        )
    source = origin(rubric)
    check_destination(out, [*inputs, source.path, source.template, cache_path(options, source)])
