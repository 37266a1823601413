"""Every item's answer from the target, kept on disk until the run that asked for it is whole."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

from calibrant._data.item import WHOLE_ITEM, Item
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, excerpt
from calibrant._files import StrPath
from calibrant._notices import warn
from calibrant._runtime.cache import Cache
from calibrant._runtime.concurrency import in_order
from calibrant._scoring.fields import ItemSet
from calibrant._scoring.session import Progress
from calibrant._scoring.targets.calling import Answer, call, loop_for_targets
from calibrant._scoring.targets.rows import question_of, with_answer
from calibrant._scoring.targets.target import Function, code_hash, load_target


@dataclass(frozen=True)
class Target:
    function: Function
    code: str  # a hash, so that an interrupted run's answers serve no other version
    concurrency: int
    timeout: float
    loop: asyncio.AbstractEventLoop | None  # the caller's, where it awaits the run


def target_of(
    target: Function | str | None,
    concurrency: int,
    timeout: float,
    loop: asyncio.AbstractEventLoop | None = None,
) -> Target | None:
    """Call it on the caller's thread, since an app's module may expect to be imported on the main one."""
    if target is None:
        return None
    for name, limit in (("target_concurrency", concurrency), ("target_timeout", timeout)):
        if not limit > 0:
            raise CalibrantError(f"`{name}` must be above 0, not {limit}.")
    function = load_target(target)
    return Target(function, code_hash(target, function), concurrency, timeout, loop)


def journal_path(out: StrPath) -> Path:
    return Path(f"{out}.partial")


class AnsweredItems:
    """The items with the target's answers in them. Like a file's, they are made afresh in each iteration."""

    def __init__(self, items: ItemSet, target: Target, journal: Cache, unwrap: bool) -> None:
        self._items, self._target, self._journal, self._unwrap = items, target, journal, unwrap

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        for item in self._items:
            answer = self._journal.get(self._key(item))
            if answer is None:
                raise CalibrantError("The items changed during the run. Run it again.")
            yield with_answer(item, answer, unwrapped=self._unwrap)

    async def fetch(self, progress: Progress | None) -> int:
        """Call the target for each item that has no answer yet. Gives the number that had one."""
        target, total = self._target, len(self)
        resumed = 0

        async def answer(item: Item) -> None:
            nonlocal resumed
            key = self._key(item)
            kept: Answer | None = self._journal.get(key)
            if kept and not kept["error"]:
                resumed += 1
            else:
                self._journal.put(key, await call(target.function, question_of(item), target.timeout, loop))

        report = progress or (lambda done, total: None)
        with loop_for_targets(target.loop) as loop:
            await in_order(
                self._items,
                answer,
                lambda _: None,
                at_once=min(target.concurrency, total),
                progress=lambda done: report(done, total),
            )
        return resumed

    def _key(self, item: Item) -> str:
        return digest([self._target.code, item.id, item.row, item.columns], 40)


@asynccontextmanager
async def answered(
    items: ItemSet, target: Target, out: StrPath | None, *, unwrap: bool, progress: Progress | None
) -> AsyncIterator[AnsweredItems]:
    """The answers stay beside `out` unless the block ends well, so only an unfinished run resumes."""
    path = None if out is None else journal_path(out)
    with closing(Cache(path)) as journal:
        with_answers = AnsweredItems(items, target, journal, unwrap)
        if resumed := await with_answers.fetch(progress):
            warn(
                f"Resumed {counted(resumed, 'output')} of an unfinished run, whose Python code was the same. "
                f"If the app's prompts or settings have changed since, run this again."
            )
        _warn_of_failures(with_answers)
        yield with_answers
    if path:
        path.unlink(missing_ok=True)


def _warn_of_failures(items: AnsweredItems) -> None:
    failures, first = 0, None
    for item in items:
        if problem := item.problems.get(WHOLE_ITEM):
            failures += 1
            first = first or f"In `{excerpt(item.id, 40)}`, {problem}"
    if failures:
        warn(f"The target failed on {failures:,} of {counted(len(items), 'item')}. {first}")
