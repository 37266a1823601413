"""Judging items under one wording of a criterion after another, with one cache and one budget."""

from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import replace

from calibrant._calibration.consensus import LabelledRow
from calibrant._calibration.consensus import rows_of
from calibrant._calibration.rated import Rated
from calibrant._data.item import Item
from calibrant._errors import CalibrantError
from calibrant._judge.backend import Backend
from calibrant._judge.hosted.backend import HostedBackend
from calibrant._judge.registry import backend_for, resolve
from calibrant._judge.settings import Judge
from calibrant._models.hosted.chat import ChatModel
from calibrant._results.judgment import Judgment
from calibrant._results.signature import criterion_hash, drift_note
from calibrant._results.usage import Usage
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._runtime.loop import wait_for
from calibrant._scoring.execution import Execution
from calibrant._scoring.kinds.kind import Resources
from calibrant._scoring.plan import Plan
from calibrant._scoring.session import Session, open_session


class UnfinishedError(CalibrantError):
    exit_code = 3


class Judging:
    """Its methods block, since gepa calls them from plain code."""

    def __init__(self, session: Session, judge: Judge, stack: AsyncExitStack) -> None:
        self._session, self._judge, self._stack = session, judge, stack
        self._rubric = session.plan.rubric
        self._backends = list(session.judges)
        self._teacher: HostedBackend | None = None
        self._known: dict[tuple[str, str], Judgment] = {}  # by the criterion's hash and the item's id

    @property
    def criteria_share_prompts(self) -> bool:
        return self._judge.calls == "per-item" and len(self._rubric.criteria) > 1

    def check_fields(self, items: Sequence[Item]) -> None:
        self._session.plan.fields(items)

    def rows(self, criterion: Criterion, sample: Sequence[Rated]) -> list[LabelledRow]:
        """The sample's labels, each beside its judgment under this form of the criterion."""
        key = criterion_hash(criterion)
        waiting = [rated.item for rated in sample if rated.item and (key, rated.id) not in self._known]
        if waiting:
            judgments = wait_for(self._judgments(criterion, waiting))
            self.check_budget()
            for item, judgment in zip(waiting, judgments, strict=True):
                self._known[key, item.id] = judgment
        return list(rows_of(criterion, sample, [self._known[key, rated.id] for rated in sample]))

    def open_teacher(self, teacher: Judge) -> ChatModel:
        return wait_for(self._open_teacher(teacher))

    def check_budget(self) -> None:
        """Going on with some calls missing would give another file than a whole run gives."""
        budget = self._session.services.budget
        if budget.reached:
            raise UnfinishedError(
                f"--max-cost of ${budget.dollars:g} was reached, and nothing is written. Run the same "
                "command to go on from the cache, or raise the limit."
            )

    def check_drift(self) -> None:
        for backend in self._backends:
            if (identity := backend.identity()).drifted:
                raise UnfinishedError(f"{drift_note(identity)} A gain may be its own, so nothing is written.")

    def usage(self) -> Usage:
        usage = sum((backend.usage() for backend in self._backends), Usage())
        return usage + self._teacher.usage() if self._teacher else usage

    async def _judgments(self, criterion: Criterion, items: Sequence[Item]) -> list[Judgment]:
        """With the prompts that `score` would send, so that the two share their cached calls."""
        criteria = [criterion]
        if self.criteria_share_prompts:
            criteria = [criterion if c.name == criterion.name else c for c in self._rubric.criteria]
        rubric = self._rubric.model_copy(update={"criteria": tuple(criteria)})
        services, backend = self._session.services, self._backend(rubric)
        plan = Plan(Resources(rubric, services.cache, services.workers, False))
        asked = [own for own in criteria if own.choices]

        async def judge_item(item: Item) -> Judgment:
            return (await plan.judgments_of(item, asked, backend))[criterion.name]

        judgments: list[Judgment] = []
        await self._session.each(items, len(items), judge_item, judgments.append)
        return judgments

    def _backend(self, rubric: Rubric) -> Backend:
        first = self._backends[0]
        if self._judge.calls != "per-item" or first.writes_text:
            return first
        # An embedded judge that reads an item once for all criteria has the rubric in its own prompt.
        backend = type(first)(self._judge, rubric, self._session.services)
        self._stack.push_async_callback(backend.close)
        self._backends.append(backend)
        return backend

    async def _open_teacher(self, teacher: Judge) -> ChatModel:
        settings = replace(teacher, method="direct", samples=None, calls="per-criterion")
        teacher = resolve(settings, self._rubric.judge)
        if backend_for(str(teacher.model)) is not HostedBackend:
            raise CalibrantError("The embedded judge writes no text. Name a litellm model with --teacher.")
        services = self._session.services
        self._teacher = HostedBackend(teacher, self._rubric, services)
        self._stack.push_async_callback(self._teacher.close)
        if services.budget.dollars is not None and await self._teacher.price() is None:
            raise CalibrantError(
                f"--max-cost needs a price, and litellm knows none for the teacher, {teacher.model}. Leave "
                "--max-cost out, or in Python give the teacher as `Judge(model, price=...)`."
            )
        return self._teacher.model


@contextmanager
def open_judging(rubric: Rubric, judge: Judge, execution: Execution) -> Iterator[Judging]:
    # Metrics play no part, and must not ask for their extras or for --allow-code.
    judged = rubric.model_copy(update={"criteria": tuple(c for c in rubric.criteria if c.judged)})
    stack = AsyncExitStack()
    try:
        session = wait_for(stack.enter_async_context(open_session(judged, [judge], execution)))
        yield Judging(session, resolve(judge, rubric.judge), stack)
    finally:
        wait_for(stack.aclose())
