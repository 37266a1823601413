"""Getting the labelled items' raw judgments, and their hidden states where a fit can use them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from calibrant._calibration.heads.states import States, read_states
from calibrant._calibration.rated import Rated
from calibrant._calibration.scores import Scores, scores_of_run
from calibrant._data.item import Item
from calibrant._errors import CalibrantError
from calibrant._judge.registry import backend_for
from calibrant._judge.settings import Judge
from calibrant._results.run import Run, heading_of
from calibrant._results.signature import judgment_changes
from calibrant._results.usage import Usage
from calibrant._rubric.schema import Rubric
from calibrant._runtime.loop import wait_for
from calibrant._scoring.session import Execution, judge_in, judge_items, open_session


def raw_judgments(
    rubric: Rubric,
    sample: Sequence[Rated],
    sources: Sequence[Scores],
    judges: Sequence[Judge],
    options: Execution,
    *,
    fit: bool,
) -> tuple[list[Scores], States | None, Usage | None]:
    """With no `sources` the `judges` are called. The usage is None where no judge was."""
    if not sources:
        items = [rated.item for rated in sample if rated.item]
        if fit:
            run, states = wait_for(_judged(rubric, items, judges, None, options, with_states=True))
        else:
            run, states = wait_for(judge_items(rubric, items, judges, options)), None
        return [scores_of_run(run, rubric, "the run")], states, heading_of(run).usage
    wants_states = fit and len(sources) == 1 and _has_states(sources[0])
    raw, states, usage = [], None, None
    for source in sources:
        if wants_states or source.lacks_raw_scores:
            source, states, used = _asked_again(rubric, sample, source, options, wants_states)
            usage = used + (usage or Usage())
        raw.append(source)
    return raw, states, usage


def _has_states(source: Scores) -> bool:
    if source.signature is None or len(source.signature.judges) != 1:
        return False
    (judge,) = source.signature.judges
    return bool(backend_for(judge.model, judge.calls).hidden_layers)


def _asked_again(
    rubric: Rubric, sample: Sequence[Rated], source: Scores, options: Execution, with_states: bool
) -> tuple[Scores, States | None, Usage]:
    """Results hold no hidden states, and a fitted run no raw scores. The cache has what was ever computed."""
    assert source.signature is not None
    items = [source.items[rated.id] for rated in sample if rated.id in source.items]
    if not items or not _has_states(source):
        raise CalibrantError(f"{source.name} has no raw score for a labelled item. Give DATA and --judge.")
    (identity,) = source.signature.judges
    judge = Judge(identity.model, method="auto", calls=identity.calls, params=identity.params)
    run, states = wait_for(_judged(rubric, items, [judge], source.signature.fields, options, with_states))
    heading = heading_of(run)
    if changes := judgment_changes(source.signature, heading.signature.judgment):
        raise CalibrantError(
            f"This needs more of the judge than {source.name} holds, and the judge has changed since "
            f"({'; '.join(changes)}). Score the items again."
        )
    judgments = scores_of_run(run, rubric, source.name).judgments
    return replace(source, judgments=judgments, lacks_raw_scores=False), states, heading.usage


async def _judged(
    rubric: Rubric,
    items: Sequence[Item],
    judges: Sequence[Judge],
    fields: Mapping[str, tuple[str, ...]] | None,
    options: Execution,
    with_states: bool,
) -> tuple[Run, States | None]:
    """One session does both, so that the model runs once even with no cache."""
    async with open_session(rubric, judges, options) as session:
        run = Run(*await judge_in(session, items, fields or session.plan.fields(items)))
        if with_states and len(session.judges) == 1 and session.judges[0].hidden_layers:
            return run, await read_states(session, items)
        return run, None
