"""`Scorer`: one item at a time, inside a program that runs for a long while."""

import asyncio
import math
import os
import threading
import time
from collections.abc import Mapping
from concurrent.futures import CancelledError, Future
from typing import Any, Self

from calibrant._acceptance.record import load_record, record_path
from calibrant._answer import Warnings, collecting
from calibrant._data.item import Item
from calibrant._data.items import read_items
from calibrant._errors import CalibrantError
from calibrant._files import StrPath
from calibrant._notices import warn
from calibrant._results.judgment import Result
from calibrant._results.verdicts import unjudged
from calibrant._rubric.schema import Rubric, RubricSource
from calibrant._runtime.loop import await_job, submit, wait_for
from calibrant._scoring.lasting import LastingSession
from calibrant._scoring.session import Execution, JudgeSource, as_judges


class Scorer:
    """Judges one item at a time, from any thread or event loop.

    Make one when the program starts. The judge's `concurrency`, `rpm` and `max_cost` hold across its calls.

    Args:
        rubric: A `Rubric`, a path or a built-in's name.
        judge: A `Judge` or a model's name; several make a panel. Default: the rubric's `judge` block.
        deadline: Seconds after which a call gives `undetermined`. With one, the judge is loaded at once.
        map: Fields to read from other keys, as `{"output": "answer.text"}`.
        unwrap: False judges each output as it is, with any message object or think block around it.
        record: The acceptance record. Default: `calibration/NAME.json`, here, beside the rubric or above.
        require_accepted: Raise `CalibrantError`, now or in a call, unless the record accepts this judge.
        cache: A path, or False to keep no reply.
        allow_code: Run the rubric's `python` criteria.
    """

    def __init__(
        self,
        rubric: RubricSource,
        *,
        judge: JudgeSource = None,
        deadline: float | None = None,
        map: Mapping[str, str] | None = None,
        unwrap: bool = True,
        record: StrPath | None = None,
        require_accepted: bool = False,
        cache: StrPath | bool | None = True,
        allow_code: bool = False,
    ) -> None:
        if deadline is not None and not 0 < deadline < threading.TIMEOUT_MAX:
            raise CalibrantError(f"`deadline` is a number of seconds above 0, not {deadline}.")
        self._rubric = Rubric.load(rubric)
        self._judges = as_judges(judge)
        self._deadline, self._map, self._unwrap = deadline, map, unwrap
        self._record_path = record_path(self._rubric, record)
        self._record = load_record(self._record_path)
        if record is not None and self._record is None and not require_accepted:
            raise CalibrantError(f"There is no acceptance record at {record}.")
        self._required = require_accepted
        self._execution: Execution = {"cache": cache, "allow_code": allow_code}
        self._warnings = Warnings()
        self._opening = threading.Lock()
        # By process, since a fork can use none of its parent's.
        self._sessions: dict[int, LastingSession] = {}
        self._closed = False
        self._session()

    def __call__(self, item: Mapping[str, Any]) -> Result:
        """The item's result. Past the deadline, or while the judge is down, its verdict is `undetermined`."""
        due = self._due()
        read, job = self._begin(item, due)
        try:
            return job.result(_time_left(due))
        except (TimeoutError, CancelledError):
            return self._cut_short(read)
        finally:
            job.cancel()

    async def ascore(self, item: Mapping[str, Any]) -> Result:
        """The same, for asynchronous code."""
        due = self._due()
        read, job = self._begin(item, due)
        awaited = asyncio.wrap_future(job)
        try:
            await asyncio.wait([awaited], timeout=_time_left(due))
            if awaited.done() and not awaited.cancelled():
                return awaited.result()
            return self._cut_short(read)
        finally:
            awaited.cancel()

    @property
    def acceptance(self) -> str:
        """`accepted`, `rejected`, `inconclusive`, `stale` or `none`, as of the latest item."""
        return self._session().acceptance.status

    @property
    def cost(self) -> float | None:
        """Dollars for the replies so far, or None where the price is unknown."""
        return self._session().cost

    def close(self) -> None:
        """Let go of the cache. Calls that are under way give `undetermined`."""
        wait_for(self._close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await await_job(self._close())

    def _session(self) -> LastingSession:
        with self._opening:
            if os.getpid() not in self._sessions:
                session = LastingSession(self._rubric, self._record, self._record_path, self._required)
                with collecting(self._warnings):
                    wait_for(session.open(self._judges, self._execution, warm=self._deadline is not None))
                self._sessions[os.getpid()] = session
            return self._sessions[os.getpid()]

    def _begin(
        self, item: Mapping[str, Any], due: float, *, strict: bool = False
    ) -> tuple[Item, "Future[Result]"]:
        if self._closed:
            raise CalibrantError("The scorer is closed.")
        check_is_one_item(item)
        with collecting(self._warnings):
            items = read_items([item], map=self._map, unwrap=self._unwrap)
            if len(items) != 1:
                raise CalibrantError(f"A scorer takes one item at a time, and this holds {len(items):,}.")
            (read,) = items
            return read, submit(self._session().judge(read, strict=strict), due)

    def _due(self) -> float:
        return time.monotonic() + (self._deadline or math.inf)

    def _cut_short(self, item: Item) -> Result:
        if self._closed:
            return unjudged(self._rubric, item, "the scorer was closed")
        why = f"the deadline of {self._deadline:g} s passed"
        with collecting(self._warnings):
            warn(f"{self._rubric.name}: an item is undetermined, because {why}.")
        return unjudged(self._rubric, item, why)

    async def _close(self) -> None:
        self._closed = True
        if session := self._sessions.get(os.getpid()):
            await session.close()


def _time_left(due: float) -> float | None:
    """The caller keeps the time, so that the deadline holds even while our own loop is busy."""
    return None if due == math.inf else max(0.0, due - time.monotonic())


def judge_strictly(scorer: Scorer, item: Mapping[str, Any]) -> Result:
    """For a test: as `score` does, raise for a judge that is down or an item that lacks a field."""
    _, job = scorer._begin(item, math.inf, strict=True)
    try:
        return job.result()
    finally:
        job.cancel()


def check_is_one_item(item: object) -> None:
    if not hasattr(item, "keys"):
        raise TypeError(
            f"the item is a dict such as {{'input': ..., 'output': ...}}, not {type(item).__name__}"
        )
