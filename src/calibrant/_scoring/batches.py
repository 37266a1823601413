"""`score --batch`: the judges' replies are put in the cache by batch jobs, and then read as usual."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from calibrant._commands import option
from calibrant._data.item import WHOLE_ITEM, Item
from calibrant._errors import CalibrantError
from calibrant._judge.backend import Backend
from calibrant._judge.hosted.backend import HostedBackend, connection_of
from calibrant._judge.registry import backend_for, resolve
from calibrant._judge.settings import Judge
from calibrant._models.hosted.batches.api import no_batch_api
from calibrant._models.hosted.batches.model import BatchedModel, Outcomes
from calibrant._models.hosted.batches.pending import pending_path
from calibrant._models.hosted.batches.rounds import Rounds
from calibrant._runtime.loop import gather
from calibrant._scoring.fields import ItemSet
from calibrant._scoring.plan import Plan
from calibrant._scoring.session import Session


class Batches:
    """One run's use of the batch API. Making it checks the judges, and sends nothing."""

    def __init__(self, session: Session, judges: Sequence[Judge], cache: Path | None) -> None:
        self._session = session
        self._judges = [resolve(judge, session.plan.rubric.judge) for judge in judges]
        for judge in self._judges:
            if backend_for(str(judge.model)) is not HostedBackend:
                raise no_batch_api(str(judge.model))
        if cache is None:
            raise CalibrantError(
                f"{option('batch')} keeps its jobs and replies with the cache, so that none is paid for "
                f"twice, and cannot go with {option('cache', False)}. For fresh replies, name a new file."
            )
        self._pending = pending_path(cache)
        self._outcomes = Outcomes()
        self._models = [
            BatchedModel(connection_of(judge), session.services, self._outcomes) for judge in self._judges
        ]

    async def run(self, items: ItemSet) -> Session:
        """Run the jobs, and give the session with judges that answer from them and make no call."""
        session = self._session
        passes = _Passes(session.plan, self._backends(), items)
        rounds = Rounds(self._models, self._pending)
        await rounds.run(passes.look, session.progress or (lambda done, total: None))
        # New ones, since a back end counts the replies that it reads, for the signature.
        return replace(session, judges=self._backends())

    def close(self) -> None:
        self._outcomes.close()

    def _backends(self) -> list[Backend]:
        rubric, services = self._session.plan.rubric, self._session.services
        members = zip(self._judges, self._models, strict=True)
        return [HostedBackend(judge, rubric, services, model) for judge, model in members]


class _Passes:
    """Judges the items only to learn which calls they need. Metrics are left for the real run."""

    def __init__(self, plan: Plan, judges: Sequence[Backend], items: ItemSet) -> None:
        self._plan, self._judges, self._items = plan, judges, items
        self._criteria = [criterion for criterion in plan.rubric.criteria if criterion.judged]
        self._whole = bytearray(len(items))  # 1 for an item that has all of its replies

    async def look(self) -> None:
        for index, item in enumerate(self._items):
            if not self._whole[index] and WHOLE_ITEM not in item.problems:
                self._whole[index] = await self._is_whole(item)
            await asyncio.sleep(0)  # an opening for Ctrl-C

    async def _is_whole(self, item: Item) -> bool:
        members = await gather(self._plan.judgments_of(item, self._criteria, judge) for judge in self._judges)
        return all(judgment.status != "error" for member in members for judgment in member.values())
