"""Judging items into a run, before any acceptance record has a say."""

from collections.abc import Callable, Mapping, Sequence

from calibrant._api.execution import Execution
from calibrant._api.session import Session, open_session
from calibrant._errors import listed
from calibrant._judge.settings import Judge
from calibrant._notices import warn
from calibrant._results.acceptance import Acceptance
from calibrant._results.file import Heading
from calibrant._results.judgment import Result
from calibrant._results.run import Run
from calibrant._results.store import ResultStore
from calibrant._rubric.schema import Rubric
from calibrant._scoring.plan import ItemSet

_RESULTS_BETWEEN_CHECKS = 32


async def judge_items(rubric: Rubric, items: ItemSet, judges: Sequence[Judge], execution: Execution) -> Run:
    """Results with no alignment applied and no acceptance status."""
    async with open_session(rubric, judges, execution) as session:
        return Run(*await judge_in(session, items, session.plan.fields(items)))


async def judge_in(
    session: Session,
    items: ItemSet,
    fields: Mapping[str, tuple[str, ...]],
    check: Callable[[], None] = lambda: None,
) -> tuple[Heading, ResultStore]:
    """`check` is called now and then, and may raise to end the run."""
    rubric, store = session.plan.rubric, ResultStore()

    def keep(result: Result) -> None:
        store.append(result)
        if len(store) % _RESULTS_BETWEEN_CHECKS == 0:
            check()

    await session.each(items, len(items), lambda item: session.plan.score(item, session.judges), keep)
    signature = session.signature(fields)
    for judge in signature.judgment.judges:
        if judge.drifted:
            how = f"as {listed(judge.versions)}" if len(judge.versions) > 1 else "with and without logprobs"
            warn(
                f"{judge.model} answered {how}, so the scores are not one judge's. A new --cache asks afresh."
            )
    corpus = {}
    if any(criterion.metric for criterion in rubric.criteria):
        from calibrant._scoring.measured import corpus_figures

        corpus = corpus_figures(rubric, store)
    return Heading(rubric, signature, session.usage(), Acceptance(), corpus), store
