"""`score`: items in, a run out."""

import os
from collections.abc import Coroutine, Iterator
from contextlib import AsyncExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack, cast

from filelock import FileLock, Timeout

from calibrant._answer import LOGGER, Warnings, collecting, give, warn
from calibrant._commands import Command, option
from calibrant._data.cells import without
from calibrant._data.items import Items, draw_in_order, read_items
from calibrant._data.reading import Reading
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError
from calibrant._files import StrPath, check_destination
from calibrant._judge.settings import Judge, judge_options
from calibrant._models.usage import Usage
from calibrant._results.file import RESULTS, Heading, RandomPart
from calibrant._results.run import Run, heading_of, step_to_acceptance, summary_of, with_heading
from calibrant._results.signature import Signature
from calibrant._rubric.schema import Rubric, RubricSource, needs_judge, origin
from calibrant._runtime.loop import await_job, wait_for
from calibrant._scoring.batches import Batches
from calibrant._scoring.fields import ItemSet, check_images, what_is_read
from calibrant._scoring.record import AppliedRecord, NotAcceptedError
from calibrant._scoring.recorded_scores import RecordedJudge, RecordedScores
from calibrant._scoring.session import (
    Execution,
    JudgeSource,
    RunOptions,
    as_judges,
    cache_path,
    check_execution,
    open_session,
)
from calibrant._scoring.targets import Target, answered
from calibrant._scoring.users import SimulatedUser, user_settings
from calibrant._user_code import Function, on_callers_loop

_FEW_ITEMS = 5
_DEFAULTS = {"target_concurrency": 8, "target_timeout": 120, "turns": 10, "seed": 0}
# An option, one that it needs, and why.
_NEEDS = (
    ("scores", "judge_name", "A record belongs to a judge, so name the tool that gave these scores"),
    ("judge_name", "scores", "It names the judge of recorded scores"),
    ("judge_version", "scores", "Any other judge has a version of its own"),
    ("user", "target", "A simulated user talks to your app"),
    ("turns", "user", "It limits the conversation with a simulated user"),
    ("resume", "target", "Any other run goes on by itself, from the cache"),
    ("resume", "out", "The outputs of an unfinished run are kept beside its results"),
)


class ScoreOptions(RunOptions, total=False):
    judge: JudgeSource
    out: StrPath | None
    record: StrPath | None
    require_accepted: bool
    trust_judge: bool
    target: Function | str | None
    target_concurrency: int
    target_timeout: float
    user: Judge | str | None
    turns: int
    resume: bool
    scores: Source | None
    judge_name: str | None
    judge_version: str | None
    sample: int | None
    seed: int
    batch: bool


def score(rubric: RubricSource, data: Source, **options: Unpack[ScoreOptions]) -> Run:
    """Score items against a rubric.

    Args:
        rubric: A `Rubric`, a path, a built-in's name or a dict.
        data: A file, a DataFrame or dicts.
        judge: A `Judge`, a model's name or a function; several make a panel. Default: the rubric's own.
        out: Where to write the results.
        record: The acceptance record. Default: `calibration/NAME.json`, here, beside the rubric or above.
        require_accepted: Raise `NotAcceptedError`, before any call, unless the record accepts this judge.
        trust_judge: Take raw scores where the record's correction no longer fits the judge.
        target: A function, or `MODULE:FUNCTION`, from an item's dict to its output or a dict of fields.
        target_concurrency: The most calls of it at once (8).
        target_timeout: Seconds after which a call of it is that item's error (120).
        user: A model's name or a `Judge`, which plays each item's `scenario` against the target.
        turns: The most replies of the target in one conversation (10).
        resume: Go on with the outputs that the target gave an unfinished run with the same `out`.
        scores: A table of scores that another tool gave these items, in place of a judge.
        judge_name: That tool's name. A record belongs to it, and to its `judge_version` ("1").
        sample: Judge only this many items, drawn at random by `seed` (0).
        batch: Use the batch API of OpenAI or Azure, at half the price, and wait up to a day for each job.
        map, sheet, format, unwrap, image_root: How to read `data`. `map={"output": "a.b"}` renames a field.
        cache, allow_code, workers, cluster, progress: How to run. `cache` is a path, or False.
    """
    with collecting() as warnings:
        return wait_for(_begin(rubric, data, options, warnings))


async def ascore(rubric: RubricSource, data: Source, **options: Unpack[ScoreOptions]) -> Run:
    """`score`, for asynchronous code. An async target or judge is awaited on the caller's loop."""
    with collecting() as warnings, on_callers_loop():
        return await await_job(_begin(rubric, data, options, warnings))


def _begin(
    source: RubricSource, data: Source, given: ScoreOptions, warnings: Warnings
) -> Coroutine[Any, Any, Run]:
    """What is done on the caller's thread: refusing a slip, and importing the app."""
    check_execution(given, ScoreOptions)
    used = {name for name, value in given.items() if value is not None and value is not False}
    for name, needed, why in _NEEDS:
        if name in used and needed not in used:
            raise CalibrantError(f"{option(name)} needs {option(needed)}. {why}.")
    if "scores" in used and (others := used & {"judge", "target", "batch"}):
        raise CalibrantError(f"Recorded scores are final, so {option(min(others))} does not go with them.")
    if {"batch", "target"} <= used and "out" not in used:
        raise CalibrantError(
            f"{option('batch')} with {option('target')} needs {option('out')}. The outputs are kept beside "
            "it while the job runs, so that an interrupted run does not pay again for new ones."
        )
    filled: dict[str, Any] = {**given, **without(_DEFAULTS, *used)}
    for name in ("target_concurrency", "target_timeout", "turns"):
        if not filled[name] > 0:
            raise CalibrantError(f"{option(name)} must be above 0, not {filled[name]}.")
    options = cast(ScoreOptions, filled)
    rubric, target = Rubric.load(source), None
    if (app := options.get("target")) is not None:
        target = Target.load(app, options["target_concurrency"], options["target_timeout"])
    record = AppliedRecord.find(rubric, options.get("record"), must_exist=False)
    return _Scoring(rubric, data, options, target, record, warnings).run()


@dataclass(frozen=True)
class _Scoring:
    """One run, from the items to the results file."""

    rubric: Rubric
    data: Source
    options: ScoreOptions
    target: Target | None
    record: AppliedRecord
    warnings: Warnings

    async def run(self) -> Run:
        rubric, options, file = self.rubric, self.options, self._file
        reading, _ = Reading.split(options)
        execution = cast(Execution, {k: v for k, v in options.items() if k in Execution.__annotations__})
        async with AsyncExitStack() as stack:
            self._check_out()
            if file:
                stack.enter_context(_holding(file))
            whole = read_items(self.data, reading)
            items, part = self._sampled(whole)
            recorded = self._recorded_judge(items, reading)
            judges = [] if recorded else as_judges(options.get("judge"))
            user = user_settings(named, judges, rubric) if (named := options.get("user")) else None
            session = await stack.enter_async_context(open_session(rubric, judges, execution, user=user))
            if user:
                session = replace(session, user=SimulatedUser(user, options["turns"], session.services))
            if recorded:
                session = replace(session, judges=[recorded])
            batches = outputs = None
            if options.get("batch") and session.judges:
                batches = stack.enter_context(closing(Batches(session)))

            if target := self.target:
                self._require(session.signature({}))  # the fields are unknown until it has answered
                await check_images(rubric, items, session.judges)
                target = replace(target, user=session.user, unwrapped=reading.unwrap, images=whole.images)
                answering = answered(items, target, file, resume=options.get("resume", False))
                items = outputs = await stack.enter_async_context(answering)
                await outputs.fetch(session)
            fields = session.plan.fields(items)
            LOGGER.info("%s", what_is_read(whole, fields, by_step=any(one.each for one in rubric.criteria)))
            self._require(session.signature(fields))
            if batches:
                await session.check(items)
                if outputs:
                    outputs.mark_sent()
                session = await batches.run(items)

            session = await self.record.with_heads(session, session.signature(fields))
            run = await session.run(items, fields, self._require if self._required else None)
            run = self.record.apply(with_heading(run, sample=part), just_scored=True)
            if outputs and file:
                # New outputs would be paid for anew, so a run that a limit cut short could never finish.
                errors = max(one.errors for one in summary_of(run).criteria.values())
                outputs.keep = errors > outputs.failures
            run = self._finished(run, resume=bool(outputs and outputs.keep))
        if self._required and run.acceptance != "accepted":
            heading = heading_of(run)
            raise NotAcceptedError(heading.acceptance, self.record.path, step_to_acceptance(heading), run)
        return run

    @property
    def _required(self) -> bool:
        return self.options.get("require_accepted", False) and needs_judge(self.rubric)

    def _require(self, planned: Signature) -> None:
        if self._required and (so_far := self.record.standing(planned, planned=True)).status != "accepted":
            heading = Heading(self.rubric, planned, Usage(), so_far, command=self._command())
            raise NotAcceptedError(so_far, self.record.path, step_to_acceptance(heading))

    @property
    def _file(self) -> Path | None:
        """`out`, unless that is a device or a pipe."""
        out = self.options.get("out")
        return None if out is None or (Path(out).exists() and not Path(out).is_file()) else Path(out)

    def _check_out(self) -> None:
        if (out := self.options.get("out")) is None:
            return
        if Path(out).suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet", ".yaml", ".yml"):
            raise CalibrantError(f"Results are JSON lines, so {out} is no name for them. End it in .jsonl.")
        source = origin(self.rubric)
        inputs = [self.data, self.options.get("scores"), self.record.path, source.path, source.template]
        check_destination(out, [*inputs, cache_path(self.options, source)], RESULTS)

    def _sampled(self, items: Items) -> tuple[ItemSet, RandomPart | None]:
        size, seed = self.options.get("sample"), self.options["seed"]
        if size is not None and size < 1:
            raise CalibrantError(f"{option('sample')} is a number of items, 1 or more, not {size}.")
        if size is None or size >= len(items):
            return items, None
        drawn = draw_in_order(items, size, seed)
        # With one seed, `label` and a sample draw in one order, so a drafted rubric's items come first.
        tuned_on = set(self.rubric.tuned_on)
        tuned = sum(item.id in tuned_on for item in drawn)
        if tuned > 2 * len(tuned_on) * size / len(items) + _FEW_ITEMS:
            warn(
                "sample_tuned_on",
                f"{tuned:,} of the {size:,} items drawn are in the rubric's `tuned_on`, so their labels "
                f"would not count. To label fresh items, draw with another {option('seed')}.",
            )
        return drawn, RandomPart(len(items), seed)

    def _recorded_judge(self, items: ItemSet, reading: Reading) -> RecordedJudge | None:
        if (source := self.options.get("scores")) is None:
            return None
        if not needs_judge(self.rubric):
            raise CalibrantError(
                f"{self.rubric.name} has only metrics, so it has no use for recorded scores."
            )
        scores = RecordedScores.read(source, self.rubric, reading, keep_unreadable=True)
        name, version = str(self.options.get("judge_name")), str(self.options.get("judge_version") or 1)
        return RecordedJudge(scores, name, version, self.rubric, items)

    def _finished(self, run: Run, *, resume: bool) -> Run:
        """Written, and with all that its answer needs."""
        out, named = self.options.get("out"), self.options.get("record")
        if named is not None and self.record.record is None:
            warn("record_not_found", f"There is no record at {named}, so the scores are raw.", named)
        for caveat in self.record.caveats(heading_of(run).signature, stale=run.acceptance == "stale"):
            give(caveat)
        command = Command("score", {**self._command().options, "resume": resume})
        run = with_heading(run, command=command, file=self._file, warnings=tuple(self.warnings.given))
        if out is not None:
            run.save(out)
        return run

    def _command(self) -> Command:
        """It holds no object of the caller's, so that a run can be pickled."""
        source = origin(self.rubric)
        typed: dict[str, object] = {"rubric": source.project_file or (source.path and self.rubric.name)}
        for name, value in {"data": self.data, **self.options}.items():
            if name == "judge" and value is not None:
                typed |= judge_options(as_judges(self.options["judge"]))
            elif name in ("progress", "resume") or value is None:
                continue
            elif not (isinstance(value, str | int | float | os.PathLike) or name == "map"):
                typed[name] = "MODULE:FUNCTION" if name == "target" else name.upper()
            elif value != _DEFAULTS.get(name):
                typed[name] = value
        return Command("score", typed)


@contextmanager
def _holding(out: Path) -> Iterator[None]:
    """Two runs into one file would share a target's outputs, and one's results would pass for the other's."""
    path = out.resolve().with_name(f".{out.resolve().name}.lock")
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise CalibrantError(
            f"Another run is scoring into {out}. Wait for it, or name another file."
        ) from None
    except OSError as error:
        raise CalibrantError(f"Cannot write {out}: {error.strerror}.") from error
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()
