"""The pipeline from an item to its raw result, with all that it holds open: cache, workers and judges.

`score`, `Scorer` and calibration all judge through a `Session`. `AppliedRecord` then has its say.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict

from calibrant._answer import warn
from calibrant._commands import option
from calibrant._data.item import Item
from calibrant._data.reading import ReadingOptions
from calibrant._errors import CalibrantError, excerpt
from calibrant._files import StrPath
from calibrant._judge.backend import Backend
from calibrant._judge.cascade import Cascade
from calibrant._judge.registry import members_of, open_backend
from calibrant._judge.settings import Judge
from calibrant._models.hosted.chat import Services
from calibrant._models.hosted.limits import Budget, Throttle
from calibrant._models.hosted.secrets import holds_secret
from calibrant._models.usage import Usage
from calibrant._project import find_in_project
from calibrant._results.file import Acceptance, Heading, ResultStore
from calibrant._results.judgment import Result
from calibrant._results.run import Run
from calibrant._results.signature import JudgeIdentity, Signature, drift_notes
from calibrant._rubric.loading import Origin
from calibrant._rubric.schema import Rubric, needs_judge, origin
from calibrant._runtime.cache import DEFAULT_PATH, Cache, NoCache
from calibrant._runtime.loop import In, Out, in_order
from calibrant._runtime.workers import Workers
from calibrant._scoring.fields import Fields, ItemSet, check_images
from calibrant._scoring.kinds import corpus_figures
from calibrant._scoring.plan import Plan
from calibrant._scoring.users import SimulatedUser
from calibrant._user_code import Function

JudgeSource = Judge | str | Function | Sequence[Judge | str | Function] | None
Progress = Callable[[int, int], None]

# Enough for the embedded judge to find prompts of like length to batch.
_LEAST_AT_ONCE = 256
# Enough that a first reply which happens to lack logprobs is not taken for the method.
_RESULTS_BEFORE_A_CHECK = 8


class Execution(TypedDict, total=False):
    """The options that every job which calls a judge shares."""

    cache: StrPath | bool | None  # a path, True for .calibrant/cache.sqlite (the default), or False
    allow_code: bool  # run the rubric's `python` criteria
    workers: int | None  # local processes to start
    cluster: str | None  # a Dask scheduler's address
    progress: Progress | None  # called with the items done and their total


class RunOptions(Execution, ReadingOptions):
    """Those of a job that also reads items."""


@dataclass(frozen=True)
class Session:
    plan: Plan
    judges: Sequence[Backend]
    at_once: int
    progress: Progress | None
    services: Services
    user: SimulatedUser | None = None

    async def score(self, item: Item) -> Result:
        return await self.plan.score(item, self.judges)

    async def run(
        self, items: ItemSet, fields: Fields | None = None, check: Callable[[Signature], object] | None = None
    ) -> Run:
        """Every item's result, with no correction applied and no acceptance status.

        `check` is called whenever more is known of the judges, and may raise to end the run.
        """
        rubric, store = self.plan.rubric, ResultStore()
        fields = fields or self.plan.fields(items)
        await self.check(items)
        done = 0
        checked: tuple[JudgeIdentity, ...] = ()

        async def judge_item(item: Item) -> Result:
            nonlocal done, checked
            result = await self.score(item)
            done += 1
            if check and done >= _RESULTS_BEFORE_A_CHECK and (now := self.identities()) != checked:
                checked = now
                check(self.signature(fields))
            return result

        await self.each(items, len(items), judge_item, store.append)
        for sentence in self.drift():
            warn("judge_changed", sentence)
        corpus = corpus_figures(rubric, store)
        return Run(Heading(rubric, self.signature(fields), self.usage(), Acceptance(), corpus), store)

    async def each(
        self,
        inputs: Iterable[In],
        total: int,
        work: Callable[[In], Awaitable[Out]],
        deliver: Callable[[Out], None],
    ) -> None:
        report = self.progress or (lambda done, total: None)
        report(0, total)
        at_once = min(self.at_once, max(total, 1))
        await in_order(inputs, work, deliver, at_once=at_once, progress=lambda done: report(done, total))
        for judge in self.judges:
            judge.finish()

    def with_thresholds(self, calibrated: Signature) -> "Session":
        """A cascade takes the thresholds that were chosen for its two models."""
        for judge, stored in zip(self.judges, calibrated.judgment.judges, strict=False):
            if isinstance(judge, Cascade) and judge.identity().model == stored.model:
                return replace(self, judges=[judge.with_thresholds(stored.thresholds)])
        return self

    async def check(self, items: ItemSet) -> None:
        """A late item's image, or a rubric's own template, may end the run, and should before any call."""
        await check_images(self.plan.rubric, items, self.judges)
        for item in items if self.plan.rubric.prompt else ():
            try:
                for judge in self.judges:
                    list(self.plan.prompts(item, judge))
            except CalibrantError as error:
                raise CalibrantError(f"{error} The item is {excerpt(item.id, 40)}.") from None

    def identities(self) -> tuple[JudgeIdentity, ...]:
        return tuple(judge.identity() for judge in self.judges)

    def signature(self, fields: Fields) -> Signature:
        """As far as the calls so far can tell."""
        signature = self.plan.signature(fields, self.identities())
        return replace(signature, user=self.user.identity) if self.user else signature

    def drift(self) -> list[str]:
        """A sentence for each judge that has not been one and the same so far."""
        return drift_notes(self.signature({}))

    def usage(self) -> Usage:
        of_user = self.user.model.usage if self.user else Usage()
        return sum((judge.usage() for judge in self.judges), self.plan.usage() + of_user)


@asynccontextmanager
async def open_session(
    rubric: Rubric,
    judges: Sequence[Judge],
    execution: Execution,
    *,
    lasting: bool = False,
    user: Judge | None = None,
) -> AsyncIterator[Session]:
    """Checks all that can be checked without a call. No model is loaded or connected before it is needed."""
    check_execution(execution)
    allow_code = execution.get("allow_code", False)
    # The limits hold for the run, metrics that call a model included. A panel has its members' strictest.
    members = [member for judge in judges for member in members_of(judge, rubric)]
    users = [user] if user else []
    concurrency = min((member.concurrency for member in members + users), default=1)
    rpm = _least([member.rpm for member in members + users])
    max_cost = _least([member.max_cost for member in members + users])
    if len(members) > len(judges) > 1:
        raise CalibrantError(f"{option('escalate_to')} follows one judge, and not a panel.")
    if not needs_judge(rubric):
        judges = members = []
    async with AsyncExitStack() as stack:
        workers = _workers(members + users, execution)
        stack.push_async_callback(workers.close)
        path = cache_path(execution, origin(rubric))
        cache = NoCache() if lasting and path is None else Cache(path)
        stack.callback(cache.close)
        services = Services(cache, workers, Throttle(concurrency, rpm), Budget(max_cost), lasting, allow_code)
        plan = Plan(rubric, services)
        backends: list[Backend] = []
        for judge in judges:
            backend = await open_backend(judge, rubric, services)
            stack.push_async_callback(backend.close)
            if any(backend.judge == other.judge for other in backends):
                raise CalibrantError(
                    f"The panel names the same judge twice. To average its replies, use {option('samples')}."
                )
            backends.append(backend)
        at_once = max(_LEAST_AT_ONCE, 2 * concurrency)
        yield Session(plan, backends, at_once, execution.get("progress"), services)


def check_execution(options: Mapping[str, object], declared: type = Execution) -> None:
    """Python does not check the names in `**options`, and a misspelt one must not be ignored."""
    if unknown := options.keys() - declared.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")


def cache_path(execution: Execution, rubric: Origin) -> Path | None:
    """None where nothing is to be kept."""
    cache = execution.get("cache", True)
    if cache is True:
        return find_in_project(DEFAULT_PATH, rubric.project_file)
    return Path(cache) if cache else None


def as_judges(source: JudgeSource) -> list[Judge]:
    """With no judge named, one that takes its model from the rubric."""
    members = [source] if isinstance(source, Judge | str) or callable(source) else source or [Judge()]
    return [member if isinstance(member, Judge) else Judge(member) for member in members]


def _least(limits: Collection[float | None]) -> float | None:
    return min((limit for limit in limits if limit is not None), default=None)


def _workers(judges: Sequence[Judge], execution: Execution) -> Workers:
    processes, address = execution.get("workers"), execution.get("cluster")
    if processes is None and address is None:
        return Workers()
    if processes is not None and (address is not None or processes < 1):
        raise CalibrantError(
            f"Give {option('workers')} a number of 1 or more, or give {option('cluster')}, but not both."
        )
    if any(judge.api_key or holds_secret(judge.params) for judge in judges):
        raise CalibrantError("Keys are not sent to workers. Set them in the workers' own environment.")
    from calibrant._runtime.cluster import Cluster

    return Cluster(processes=processes, address=address)
