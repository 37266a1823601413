"""`Scorer`: items as they come, inside a program that runs for a long while."""

import asyncio
import math
import os
import re
import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any, NamedTuple, Self

from calibrant._answer import Warnings, collecting, warn
from calibrant._data.item import WHOLE_ITEM, Item
from calibrant._data.items import read_items
from calibrant._data.reading import Reading
from calibrant._errors import CalibrantError
from calibrant._files import StrPath
from calibrant._judge.settings import Judge
from calibrant._models.hosted.retries import OutageError
from calibrant._models.hosted.secrets import holds_secret
from calibrant._results.judgment import Result
from calibrant._results.signature import Signature
from calibrant._results.verdicts import unjudged
from calibrant._rubric.schema import Rubric, RubricSource
from calibrant._rubric.views import check_withheld
from calibrant._runtime.loop import await_job, submit, wait_for
from calibrant._scoring.fields import check_images, fields_read
from calibrant._scoring.record import AppliedRecord, NotAcceptedError
from calibrant._scoring.rewards import Reward
from calibrant._scoring.session import Execution, JudgeSource, Session, as_judges, open_session
from calibrant._user_code import on_callers_loop


class _Opened(NamedTuple):
    session: Session
    stack: AsyncExitStack  # which closes it
    calls: set[asyncio.Task[Any]]  # under way


class Scorer:
    """Judges items as they come, from any thread or event loop.

    Make one when the program starts. The judge's `concurrency`, `rpm` and `max_cost` hold across its calls.
    It needs no record, but raises `NotAcceptedError` for a judge whose record is rejected or stale.

    Args:
        rubric: A `Rubric`, a path, a built-in's name or a dict.
        judge: A `Judge`, a model's name or a function; several make a panel. Default: the rubric's own.
        deadline: Seconds after which a call gives `undetermined`. With one, the judge is loaded at once.
        map: Fields to read from other keys, as `{"output": "answer.text"}`.
        unwrap: False judges each output as it is, with any message object or think block around it.
        image_root: A folder whose images may be read, beside those in the working one.
        record: The acceptance record. Default: `calibration/NAME.json`, here, beside the rubric or above.
        require_accepted: Also refuse a judge that is uncalibrated, inconclusive or at another endpoint.
        trust_judge: Use a judge whose record is rejected or stale. Raw scores never stand in for corrected.
        cache: A path, or False to keep no reply.
        allow_code: Run the rubric's `python` criteria.
    """

    _strict = False

    def __init__(
        self,
        rubric: RubricSource,
        *,
        judge: JudgeSource = None,
        deadline: float | None = None,
        map: Mapping[str, str] | None = None,
        unwrap: bool = True,
        image_root: StrPath | None = None,
        record: StrPath | None = None,
        require_accepted: bool = False,
        trust_judge: bool = False,
        cache: StrPath | bool | None = True,
        allow_code: bool = False,
    ) -> None:
        if deadline is not None and not 0 < deadline < threading.TIMEOUT_MAX:
            raise CalibrantError(f"`deadline` is a number of seconds above 0, not {deadline}.")
        self._rubric, self._judges = Rubric.load(rubric), as_judges(judge)
        self._deadline, self._reading = deadline, Reading(map=map, unwrap=unwrap, image_root=image_root)
        self._record = AppliedRecord.find(self._rubric, record, must_exist=not require_accepted)
        self._required, self._trusted = require_accepted, trust_judge
        self._execution: Execution = {"cache": cache, "allow_code": allow_code}
        stored = self._record.record
        self._calibrated_fields = stored.signature.judgment.fields if stored else {}
        # An item may lack a field without making it another judge, if some labelled items lacked it too.
        self._may_lack = stored.fields_some_lacked if stored else ()
        self._admitted: Signature | None = None  # the judge that was last found usable
        self._warnings, self._opening, self._closed = Warnings(), threading.Lock(), False
        self._by_process: dict[int, _Opened] = {}  # a fork can use nothing that its parent opened
        self._opened()

    def __call__(self, item: Mapping[str, Any]) -> Result:
        """The item's result. Past the deadline, or while the judge is down, its verdict is `undetermined`."""
        return self._results(self._due(), [self._read(item, self._reading)], alone=True)[0]

    def many(self, items: Iterable[Mapping[str, Any]]) -> list[Result]:
        """Judge them all at once, under one deadline. One that cannot be read is `undetermined`."""
        if isinstance(items, str) or hasattr(items, "keys"):
            raise TypeError(f"`many` takes a list of dicts, not {type(items).__name__}")
        return self._many(items, self._reading)

    @property
    def reward(self) -> Reward:
        """A function from `prompts`, `completions` and any further columns to rewards, as TRL calls one.

        A reward is the `overall`, 0 under a floor or for a completion with no reply, and None on an error.
        """
        criteria = self._rubric.criteria
        fields = self._calibrated_fields.values() or [one.named_fields for one in criteria]
        as_messages = any("messages" in own for own in fields) or any(one.each for one in criteria)
        return Reward(self._rubric, self._reading, as_messages, self._many)

    async def ascore(self, item: Mapping[str, Any]) -> Result:
        """The same, for asynchronous code."""
        due, read = self._due(), self._read(item, self._reading)
        with on_callers_loop():
            awaited = asyncio.wrap_future(self._begin(read, due, alone=True))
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
        return self._acceptance.status

    @property
    def cost(self) -> float | None:
        """Dollars for the replies so far, or None where the price is unknown."""
        return self._opened().session.usage().cost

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

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the record that this one read, and opens its own cache and judge when it is used."""
        judges = list(map(_without_keys, self._judges))
        if judges != self._judges:
            warn("key_left_out", "A pickled scorer holds no key. Set it in the worker's environment.")
        return {**vars(self), "_judges": judges, "_opening": None, "_by_process": {}, "_closed": False}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _opening=threading.Lock(), _warnings=Warnings())

    def _opened(self) -> _Opened:
        with self._opening:
            if os.getpid() not in self._by_process:
                with collecting(self._warnings):
                    self._by_process[os.getpid()] = wait_for(self._open())
            return self._by_process[os.getpid()]

    def _read(self, item: Mapping[str, Any], reading: Reading, number: int = 1) -> Item:
        check_is_one_item(item)
        with collecting(self._warnings):
            items = read_items([item], reading)
            if len(items) != 1:
                raise CalibrantError(f"A scorer takes one item at a time, and this holds {len(items):,}.")
            (read,) = items
        return read if items.id_column else replace(read, id=str(number))

    def _many(self, items: Iterable[Mapping[str, Any]], reading: Reading) -> list[Result]:
        due, read = self._due(), []
        for number, item in enumerate(items, 1):
            try:
                read.append(self._read(item, reading, number))
            except (CalibrantError, TypeError) as problem:
                read.append(Item(str(number), {}, problems={WHOLE_ITEM: str(problem).rstrip(".")}))
        return self._results(due, read, alone=False)

    def _results(self, due: float, items: list[Item], *, alone: bool) -> list[Result]:
        jobs, results = [self._begin(item, due, alone=alone) for item in items], []
        try:
            for item, job in zip(items, jobs, strict=True):
                try:
                    results.append(job.result(_time_left(due)))
                except (TimeoutError, CancelledError):
                    results.append(self._cut_short(item))
            return results
        finally:
            for job in jobs:
                job.cancel()

    def _begin(self, item: Item, due: float, *, alone: bool) -> "Future[Result]":
        with collecting(self._warnings):
            return submit(self._judge(self._opened(), item, alone), due)

    def _due(self) -> float:
        """For a call that begins now. Opening the judge, as a worker's first call does, is no part of it."""
        if self._closed:
            raise CalibrantError("The scorer is closed.")
        self._opened()
        return time.monotonic() + (self._deadline or math.inf)

    def _cut_short(self, item: Item) -> Result:
        if self._closed:
            return unjudged(self._rubric, item, "the scorer was closed")
        return self._undetermined(item, f"the deadline of {self._deadline:g} s passed")

    def _undetermined(self, item: Item, why: str) -> Result:
        with collecting(self._warnings):
            warn("undetermined", f"{self._rubric.name}: an item is undetermined: {why}.")
        return unjudged(self._rubric, item, why)

    # The rest runs on Calibrant's own loop.

    async def _open(self) -> _Opened:
        async with AsyncExitStack() as stack:
            opening = open_session(self._rubric, self._judges, self._execution, lasting=True)
            session = await stack.enter_async_context(opening)
            if self._record.record:
                session = session.with_thresholds(self._record.record.signature)
            planned = session.signature(self._calibrated_fields)
            self._admit(planned)
            if self._deadline is not None:
                for judge in session.judges:
                    await judge.warm_up()
            return _Opened(await self._record.with_heads(session, planned), stack.pop_all(), set())

    async def _judge(self, opened: _Opened, item: Item, alone: bool) -> Result:
        """Unless it is strict, a fault that may pass or concerns this item alone is the item's error."""
        call = asyncio.current_task()
        if self._closed or call is None:
            raise asyncio.CancelledError
        if problem := item.problems.get(WHOLE_ITEM):
            return unjudged(self._rubric, item, problem)
        opened.calls.add(call)
        session, has_other_fields = opened.session, False
        try:
            if self._strict:
                session.plan.fields([item])
            check_withheld(self._rubric, [item])
            await check_images(self._rubric, [item], session.judges)
            fields = fields_read(self._rubric, [item], session.plan.fields_of, self._may_lack)
            if has_other_fields := bool(self._calibrated_fields) and fields != self._calibrated_fields:
                self._admit(session.signature(fields))
            result = await session.score(item)
            self._admit(session.signature(fields))
            return self._record.corrected(result) if self._acceptance.correction else result
        except OutageError as outage:
            if self._strict:
                raise
            return self._undetermined(item, str(outage).rstrip("."))
        except NotAcceptedError as refusal:
            must_raise = self._required and (alone or not has_other_fields)  # a batch outlives one odd item
            if self._strict or must_raise or not (has_other_fields or refusal.acceptance.correction):
                raise
            changes = "; ".join(refusal.acceptance.changes)
            return self._undetermined(item, f"this is not the judge that was calibrated ({changes})")
        finally:
            opened.calls.discard(call)

    def _admit(self, signature: Signature) -> None:
        """Note the judge's standing, and raise if its scores must not be used."""
        if signature == self._admitted:
            return
        # Until a model has answered, its version and method are unknown, and are no change.
        planned = not all(judge.versions for judge in signature.judgment.judges)
        self._admitted, self._acceptance = None, self._record.standing(signature, planned=planned)
        self._record.check_usable(signature, planned=planned, required=self._required, trusted=self._trusted)
        self._admitted = signature

    async def _close(self) -> None:
        self._closed = True
        if opened := self._by_process.get(os.getpid()):
            for call in opened.calls:
                call.cancel()
            await asyncio.gather(*opened.calls, return_exceptions=True)
            await opened.stack.aclose()


class StrictScorer(Scorer):
    """For tests: as `score` does, it raises for a judge that is down or an item that lacks a field."""

    _strict = True


def check_is_one_item(item: object) -> None:
    if not hasattr(item, "keys"):
        raise TypeError(
            f"the item is a dict such as {{'input': ..., 'output': ...}}, not {type(item).__name__}"
        )


def _without_keys(judge: Judge) -> Judge:
    if re.search("[@?]", judge.api_base or ""):
        raise CalibrantError("The judge's `api_base` may hold a key, so this scorer is not pickled.")
    params = {name: value for name, value in judge.params.items() if not holds_secret({name: value})}
    second = _without_keys(judge.escalate_to) if isinstance(judge.escalate_to, Judge) else judge.escalate_to
    return replace(judge, api_key=None, params=params, escalate_to=second)


def _time_left(due: float) -> float | None:
    """The caller keeps the time, so that the deadline holds even while our own loop is busy."""
    return None if due == math.inf else max(0.0, due - time.monotonic())
