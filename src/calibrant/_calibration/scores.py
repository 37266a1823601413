"""A judge's raw judgments: from a run, a results file or a table of recorded scores, or by calling it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import TypeAlias

from calibrant._calibration.thresholds import calibration_run
from calibrant._commands import option
from calibrant._data.fields import restore_item
from calibrant._data.item import Item
from calibrant._data.reading import DEFAULT_READING, Reading
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, listed
from calibrant._judge.registry import backend_for, prompt_changed
from calibrant._judge.settings import Judge
from calibrant._results.file import is_results_file
from calibrant._results.judgment import Judgment
from calibrant._results.run import Run, as_run, heading_of, lacks_raw_scores
from calibrant._results.signature import (
    JudgmentPart,
    Signature,
    criteria_changes,
    criteria_hashes,
    judgment_changes,
)
from calibrant._results.usage import Usage
from calibrant._results.verdicts import outcome
from calibrant._rubric.schema import Rubric
from calibrant._rubric.views import subjects_of
from calibrant._runtime.loop import wait_for
from calibrant._scoring.combining import raw
from calibrant._scoring.heads import HeadReading, read_views
from calibrant._scoring.kinds import by_view, question_of
from calibrant._scoring.recorded_scores import MISSING, RecordedScores
from calibrant._scoring.session import Execution, open_session

ScoreSource: TypeAlias = Run | Source
ScoreSources: TypeAlias = ScoreSource | Sequence[ScoreSource]


@dataclass(frozen=True)
class Scores:
    """What one source holds: the judgments of one judge, or of several."""

    name: str
    judges: tuple[str, ...]
    judgments: Mapping[str, Mapping[str, tuple[Judgment, ...]]]  # id -> criterion -> one for each judge
    groups: Mapping[str, str]
    items: Mapping[str, Item] = field(default_factory=dict)
    verdicts: Mapping[str, bool] = field(default_factory=dict)  # where it holds nothing else
    as_scored: Mapping[str, str] = field(default_factory=dict)  # a run's verdicts, with its alignment
    signature: JudgmentPart | None = None  # None for an unknown judge
    cost_per_item: float | None = None  # in dollars, with an empty cache
    escalated: float | None = None  # the share that a cascade sent on
    lacks_raw_scores: bool = False  # heads on hidden states gave some of the judgments
    alignment: str | None = None  # the hash of the correction that a run was scored with
    drawn_from: int | None = None  # the items in the file, for a whole run of `score --sample`
    file: Path | None = None
    is_of_rubric: bool = False  # a run of this very rubric, with its weights and threshold, so fit to gate


@dataclass(frozen=True)
class States:
    """One judge's hidden states, for the criteria with levels."""

    layers: tuple[str, ...]
    readings: Mapping[tuple[str, int | None], Mapping[str, HeadReading]]  # by id and step, then by criterion


def each_source(sources: ScoreSources) -> list[ScoreSource]:
    """A list of dicts is one table, and any other list is a panel."""
    if isinstance(sources, list | tuple) and not all(isinstance(row, Mapping) for row in sources):
        return list(sources)
    return [sources]


def read_scores(source: ScoreSource, rubric: Rubric, reading: Reading = DEFAULT_READING) -> Scores:
    if isinstance(source, Run):
        return scores_of_run(source, rubric, "the run")
    file = Path(source) if isinstance(source, str | os.PathLike) else None
    if file and is_results_file(file):
        return replace(scores_of_run(as_run(file), rubric, str(file)), file=file)
    recorded = RecordedScores.read(source, rubric, reading)
    table, raters = recorded.table, recorded.raters
    if len(raters) > 1 and not table.labels:
        raise CalibrantError(f"{table.name} holds only verdicts, of {len(raters)} judges. Give those of one.")
    judgments: dict[str, dict[str, tuple[Judgment, ...]]] = {id: {} for id in table.ids}
    for id, criterion in product(table.ids, rubric.criteria):
        judgments[id][criterion.name] = tuple(recorded.judgment(id, criterion, rater) for rater in raters)
    verdicts = {} if table.labels else {one.id: one.passed for one in table.verdicts}
    judges = (table.name,) if len(raters) == 1 else tuple(f"{rater} in {table.name}" for rater in raters)
    return Scores(table.name, judges, judgments, table.groups, verdicts=verdicts, file=file)


def check_rubric(run: Run, rubric: Rubric, name: str) -> None:
    if changes := criteria_changes(heading_of(run).signature.judgment.criteria, criteria_hashes(rubric)):
        raise CalibrantError(
            f"{name} was scored with another rubric: {listed(changes, 5)}. Score the items again; calls that "
            "have not changed come from the cache."
        )


def scores_of_run(run: Run, rubric: Rubric, name: str) -> Scores:
    check_rubric(run, rubric, name)
    heading = heading_of(run)
    signature = heading.signature.judgment
    cost = None if heading.signature.user else heading.usage.full_cost  # which includes a simulated user's
    judges = tuple(judge.model for judge in signature.judges) or ("metrics",)
    judgments: dict[str, dict[str, tuple[Judgment, ...]]] = {}
    items, as_scored = {}, {}
    for result in run:
        judgments[result.id] = {}
        for criterion in rubric.criteria:
            members = raw(result.criteria.get(criterion.name, MISSING))
            # What no judge was asked, such as a metric, is stored once for the whole panel.
            judgments[result.id][criterion.name] = members * len(judges) if len(members) == 1 else members
        items[result.id] = restore_item(result.id, result.item, result.columns, result.group)
        as_scored[result.id] = outcome(rubric, result.criteria).verdict
    groups = {id: item.group for id, item in items.items() if item.group is not None}
    return Scores(
        name,
        judges,
        judgments,
        groups,
        items,
        as_scored=as_scored,
        signature=signature,
        cost_per_item=cost and cost / (len(run) + heading.missing),
        escalated=heading.usage.escalated,
        lacks_raw_scores=lacks_raw_scores(run),
        alignment=heading.signature.verdict.alignment,
        drawn_from=heading.sample.of if heading.sample and not heading.missing else None,
        file=heading.file,
        is_of_rubric=run.rubric.model_dump() == rubric.model_dump(),
    )


def panel_signature(sources: Sequence[Scores]) -> JudgmentPart | None:
    """That of a run with all these judges, or None if any of them is unknown."""
    known = [source.signature for source in sources if source.signature]
    if len(known) < len(sources):
        return None
    for source, own in zip(sources, known, strict=True):
        if (own.fields, own.metrics) != (known[0].fields, known[0].metrics):
            raise CalibrantError(
                f"The judges of {sources[0].name} and {source.name} saw different fields, so they are no "
                "panel. Score the same items file with each."
            )
    judges = tuple(judge for own in known for judge in own.judges)
    if twice := [judge.model for index, judge in enumerate(judges) if judge in judges[:index]]:
        raise CalibrantError(f"The panel holds {twice[0]} twice. Give each judge's results once.")
    return replace(known[0], judges=judges)


def check_prompts(source: Scores, rubric: Rubric) -> None:
    """Figures from another prompt would be taken for this rubric's."""
    for judge in source.signature.judges if source.signature else ():
        if prompt_changed(judge, rubric):
            raise CalibrantError(
                f"{source.name} was scored with another prompt: the rubric's `prompt` or Calibrant's own "
                "templates have changed since. Score the items again."
            )


# Calling the judge.


def raw_judgments(
    rubric: Rubric,
    labelled: Mapping[str, Item | None],
    sources: Sequence[Scores],
    judges: Sequence[Judge],
    execution: Execution,
    *,
    with_states: bool,
    checked: Signature | None = None,
) -> tuple[list[Scores], States | None, Usage | None]:
    """With no `sources` the `judges` are called on the items. The usage is None where no judge was."""
    if not sources:
        items = [item for item in labelled.values() if item]
        run, states, used = wait_for(_judged(rubric, items, judges, None, execution, with_states, checked))
        return [scores_of_run(run, rubric, "the run")], states, used
    wants_states = with_states and len(sources) == 1 and _has_states(sources[0])
    completed, states, usage = [], None, None
    for source in sources:
        if wants_states or source.lacks_raw_scores:
            try:
                source, states, used = _asked_again(rubric, labelled, source, execution, wants_states)
            except CalibrantError as error:
                if source.lacks_raw_scores:
                    raise
                without = f"{option('align', True)} or {option('raw', True)}"
                raise CalibrantError(f"{error} To calibrate without the model, add {without}.") from error
            usage = used + (usage or Usage())
        completed.append(source)
    return completed, states, usage


def _has_states(source: Scores) -> bool:
    judges = source.signature.judges if source.signature else ()
    return len(judges) == 1 and bool(backend_for(judges[0].model, judges[0].calls).hidden_layers)


def _asked_again(
    rubric: Rubric, ids: Iterable[str], source: Scores, execution: Execution, with_states: bool
) -> tuple[Scores, States | None, Usage]:
    """Results hold no hidden states, and a fitted run no raw scores. The cache has what was ever computed."""
    assert source.signature is not None
    items = [source.items[id] for id in ids if id in source.items]
    if not items or not _has_states(source):
        raise CalibrantError(f"{source.name} has no raw scores to calibrate. Give the items and a judge.")
    (identity,) = source.signature.judges
    judge = Judge(identity.model, method="auto", calls=identity.calls, params=identity.params)
    fields = source.signature.fields
    run, states, _ = wait_for(_judged(rubric, items, [judge], fields, execution, with_states))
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
    execution: Execution,
    with_states: bool,
    checked: Signature | None = None,
) -> tuple[Run, States | None, Usage]:
    """One session does both, so that the model runs once even with no cache."""
    async with open_session(rubric, judges, execution) as session:
        run, usage = await calibration_run(session, items, fields, checked)
        if not (with_states and len(session.judges) == 1 and session.judges[0].hidden_layers):
            return run, None, usage
        (judge,) = session.judges
        criteria = [criterion for criterion in rubric.criteria if criterion.scale.ordinal]
        questions = {criterion.name: question_of(criterion) for criterion in criteria}
        readings = {}

        async def read_states(item: Item) -> None:
            for subject in subjects_of(item, criteria):
                if subject.problem is None:
                    asks, _ = by_view(subject.item, subject.criteria, questions)
                    readings[item.id, subject.step] = await read_views(judge, asks, judge.hidden_layers)

        await replace(session, progress=None).each(items, len(items), read_states, lambda _: None)
        return run, States(judge.hidden_layers, readings), usage
