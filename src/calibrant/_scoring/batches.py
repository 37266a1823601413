"""`score --batch`: the judges' replies are put in the cache by batch jobs, and then read as usual."""

import asyncio
from dataclasses import replace

from calibrant._commands import option
from calibrant._data.item import WHOLE_ITEM
from calibrant._errors import CalibrantError
from calibrant._judge.backend import Backend
from calibrant._judge.cascade import Cascade
from calibrant._judge.hosted.backend import HostedBackend, connection_of
from calibrant._judge.hosted.decisions import DecisionBackend
from calibrant._models.hosted.batches.api import no_batch_api
from calibrant._models.hosted.batches.model import BatchedModel, Outcomes
from calibrant._models.hosted.batches.pending import pending_path
from calibrant._models.hosted.batches.rounds import Rounds
from calibrant._runtime.loop import gather
from calibrant._scoring.fields import ItemSet
from calibrant._scoring.session import Session


class Batches:
    """One run's use of the batch API. Making it checks the judges, and sends nothing."""

    def __init__(self, session: Session) -> None:
        self._session, self._judges = session, [backend.judge for backend in session.judges]
        for backend in session.judges:
            if isinstance(backend, DecisionBackend | Cascade):
                raise CalibrantError(f"{option('batch')} cannot ask a decision model or a cascade.")
            if type(backend) is not HostedBackend:
                raise no_batch_api(str(backend.judge.model))
        if (cache := session.services.cache.path) is None:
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
        judges, criteria = self._backends(), [one for one in session.plan.rubric.criteria if one.judged]
        answered = bytearray(len(items))  # 1 for an item that has all of its replies

        async def look() -> None:
            """Judge the items only to learn which calls they need. Metrics are left for the real run."""
            for index, item in enumerate(items):
                if not answered[index] and WHOLE_ITEM not in item.problems:
                    members = await gather(session.plan.judgments_of(item, criteria, one) for one in judges)
                    answered[index] = all(one.status != "error" for own in members for one in own.values())
                await asyncio.sleep(0)  # an opening for Ctrl-C

        await Rounds(self._models, self._pending).run(look, session.progress or (lambda done, total: None))
        # What the jobs cost is no longer there for metrics that call a model.
        await session.services.budget.hold(0)
        session.services.budget.settle(0, sum(model.spent for model in self._models))
        # New ones, since a back end counts the replies that it reads, for the signature.
        return replace(session, judges=self._backends())

    def close(self) -> None:
        self._outcomes.close()

    def _backends(self) -> list[Backend]:
        rubric, services = self._session.plan.rubric, self._session.services
        members = zip(self._judges, self._models, strict=True)
        return [HostedBackend(judge, rubric, services, model) for judge, model in members]
