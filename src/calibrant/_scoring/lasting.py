"""A session that stays open and judges single items under a record. It lives on Calibrant's own loop."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from calibrant._acceptance.record import Record
from calibrant._acceptance.status import is_of_judge
from calibrant._data.item import Item
from calibrant._judge.settings import Judge
from calibrant._models.hosted.retries import OutageError
from calibrant._notices import warn
from calibrant._results.acceptance import Acceptance
from calibrant._results.judgment import Result
from calibrant._results.signature import Signature
from calibrant._results.verdicts import unjudged
from calibrant._rubric.expected import check_withheld
from calibrant._rubric.schema import Rubric, needs_judge
from calibrant._scoring.fields import Fields, fields_read
from calibrant._scoring.heads import with_heads
from calibrant._scoring.recorded import NotAcceptedError, aligned, standing_under
from calibrant._scoring.session import Execution, open_session


class LastingSession:
    def __init__(self, rubric: Rubric, record: Record | None, path: Path, required: bool) -> None:
        self._rubric, self._record, self._path = rubric, record, path
        self._required = required and needs_judge(rubric)
        self._calibrated_fields = record.signature.judgment.fields if record else {}
        self._stack = AsyncExitStack()
        self._calls: set[asyncio.Task[Any]] = set()
        self._closed = False
        self.acceptance = Acceptance()

    async def open(self, judges: Sequence[Judge], execution: Execution, *, warm: bool) -> None:
        async with AsyncExitStack() as stack:
            opened = open_session(self._rubric, judges, execution, lasting=True)
            self._unfitted = await stack.enter_async_context(opened)
            signature = self._unfitted.signature(self._calibrated_fields)
            self._note_standing(signature, planned=True)
            self._fitted = await with_heads(self._unfitted, self._record, signature.judgment)
            if warm:
                for judge in self._unfitted.judges:
                    await judge.warm_up()
            self._stack = stack.pop_all()

    @property
    def cost(self) -> float | None:
        return self._unfitted.usage().cost

    async def judge(self, item: Item, *, strict: bool) -> Result:
        call = asyncio.current_task()
        assert call is not None
        if self._closed:
            raise asyncio.CancelledError
        self._calls.add(call)
        try:
            if strict:
                self._unfitted.plan.fields([item])
            return await self._judge(item)
        except OutageError as outage:
            if strict:
                raise
            warn(f"{self._rubric.name}: an item is undetermined. {outage}")
            return unjudged(self._rubric, item, str(outage).rstrip("."))
        finally:
            self._calls.discard(call)

    async def close(self) -> None:
        self._closed = True
        calls = list(self._calls)
        for call in calls:
            call.cancel()
        await asyncio.gather(*calls, return_exceptions=True)
        await self._stack.aclose()

    async def _judge(self, item: Item) -> Result:
        check_withheld(self._rubric, [item])
        fields = self._fields(item)
        session = self._unfitted
        if fields == self._calibrated_fields:
            session = self._fitted
        elif self._required:
            self._note_standing(session.signature(fields), planned=True)
        result = await session.plan.score(item, session.judges)

        signature = session.signature(fields)
        # Until a model has answered, its version and method are unknown, and are no change.
        planned = not all(judge.versions for judge in signature.judgment.judges)
        self._note_standing(signature, planned=planned)
        record = self._record
        if record and record.alignment and is_of_judge(record, signature, planned=planned):
            return aligned(self._rubric, result, record.alignment, just_scored=True)
        return result

    def _fields(self, item: Item) -> Fields:
        """An item may lack a field without making it another judge, if some labelled items lacked it too."""
        lacking = self._record.fields_some_lacked if self._record else ()
        return fields_read(self._rubric, [item], self._unfitted.plan.fields_of, taken_as_present=lacking)

    def _note_standing(self, signature: Signature, *, planned: bool) -> None:
        self.acceptance = standing_under(self._record, self._rubric, signature, planned=planned)
        if self._required and self.acceptance.status != "accepted":
            raise NotAcceptedError(self.acceptance, self._path)
        if self.acceptance.status == "stale":
            warn(f"{self._path} is stale ({'; '.join(self.acceptance.changes)}). Run `calibrant calibrate`.")
