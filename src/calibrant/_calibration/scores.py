"""A judge's raw judgments: from a run, a results file or a table of recorded scores, or by calling it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import TypeAlias

from calibrant._calibration.thresholds import calibration_run
from calibrant._commands import option
from calibrant._data.item import Item
from calibrant._data.reading import DEFAULT_READING, Reading
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, listed
from calibrant._judge.registry import backend_for, prompt_changed
from calibrant._judge.settings import Judge
from calibrant._models.usage import Usage
from calibrant._results import signature as signatures
from calibrant._results.file import is_results_file
from calibrant._results.judgment import Judgment, item_of
from calibrant._results.run import Run, as_run, heading_of, lacks_raw_scores
from calibrant._results.signature import JudgmentPart, Signature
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
class States:
    """One judge's hidden states, for the criteria with levels."""

    layers: tuple[str, ...]
    readings: Mapping[tuple[str, int | None], Mapping[str, HeadReading]]  # by id and step, then by criterion


@dataclass(frozen=True)
class Scores:
    """What one source holds: the judgments of one judge, or of several."""

    name: str
    judges: tuple[str, ...]
    judgments: Mapping[str, Mapping[str, tuple[Judgment, ...]]]  # id -> criterion -> one for each judge
    groups: Mapping[str, str]
    file: Path | None
    items: Mapping[str, Item] = field(default_factory=dict)
    run: Run | None = None  # None for a table, whose judge is unknown
    verdicts: Mapping[str, bool] = field(default_factory=dict)  # of a table that holds nothing else
    # These two are only there where the judge was called just now.
    states: States | None = None
    usage: Usage | None = None

    @property
    def signature(self) -> JudgmentPart | None:
        return None if self.run is None else heading_of(self.run).signature.judgment

    def can_gate(self, rubric: Rubric) -> bool:
        """Whether it is a run of this very rubric, with its weights and threshold."""
        return self.run is not None and self.run.rubric.model_dump() == rubric.model_dump()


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
        return scores_of_run(as_run(file), rubric, str(file))
    recorded = RecordedScores.read(source, rubric, reading)
    table, raters = recorded.table, recorded.raters
    if len(raters) > 1 and not table.labels:
        raise CalibrantError(f"{table.name} holds only verdicts, of {len(raters)} judges. Give those of one.")
    judgments: dict[str, dict[str, tuple[Judgment, ...]]] = {id: {} for id in table.ids}
    for id, criterion in product(table.ids, rubric.criteria):
        judgments[id][criterion.name] = tuple(recorded.judgment(id, criterion, rater) for rater in raters)
    verdicts = {} if table.labels else {one.id: one.passed for one in table.verdicts}
    judges = (table.name,) if len(raters) == 1 else tuple(f"{rater} in {table.name}" for rater in raters)
    return Scores(table.name, judges, judgments, table.groups, file, verdicts=verdicts)


def check_rubric(run: Run, rubric: Rubric, name: str) -> None:
    if changes := signatures.criteria_changes(
        heading_of(run).signature.judgment.criteria, signatures.criteria_hashes(rubric)
    ):
        raise CalibrantError(
            f"{name} was scored with another rubric: {listed(changes, 5)}. Score the items again; calls that "
            "have not changed come from the cache."
        )


def scores_of_run(run: Run, rubric: Rubric, name: str) -> Scores:
    check_rubric(run, rubric, name)
    heading, items = heading_of(run), {}
    judges = tuple(judge.model for judge in heading.signature.judgment.judges) or ("metrics",)
    judgments: dict[str, dict[str, tuple[Judgment, ...]]] = {}
    for result in run:
        judgments[result.id] = {}
        for criterion in rubric.criteria:
            members = raw(result.criteria.get(criterion.name, MISSING))
            # What no judge was asked, such as a metric, is stored once for the whole panel.
            judgments[result.id][criterion.name] = members * len(judges) if len(members) == 1 else members
        items[result.id] = item_of(result)
    groups = {id: item.group for id, item in items.items() if item.group is not None}
    return Scores(name, judges, judgments, groups, heading.file, items, run)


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


def with_raw_scores(
    source: Scores, rubric: Rubric, ids: Iterable[str], execution: Execution, with_states: bool
) -> Scores:
    """Results hold no hidden states, and a fitted run no raw scores. The cache has what was ever computed."""
    is_fitted = source.run is not None and lacks_raw_scores(source.run)
    if (was := source.signature) is None or not (is_fitted or with_states):
        return source
    has_states = len(was.judges) == 1 and backend_for(was.judges[0].model, was.judges[0].calls).hidden_layers
    items = [source.items[id] for id in ids if id in source.items]
    if not (items and has_states):
        if is_fitted:
            raise CalibrantError(f"{source.name} has no raw scores to calibrate. Give the items and a judge.")
        return source
    judge = Judge(was.judges[0].model, method="auto", calls=was.judges[0].calls, params=was.judges[0].params)
    mend = "" if is_fitted else f" To do without the model, add {option('align')} or {option('raw')}."
    try:
        again = wait_for(call_judges(rubric, items, [judge], execution, with_states, fields=was.fields))
    except CalibrantError as error:
        raise CalibrantError(f"{error}{mend}") from error
    if changes := signatures.judgment_changes(was, again.signature or was):
        raise CalibrantError(
            f"This needs more of the judge than {source.name} holds, and the judge has changed since "
            f"({'; '.join(changes)}). Score the items again.{mend}"
        )
    return replace(source, judgments=again.judgments, states=again.states, usage=again.usage)


async def call_judges(
    rubric: Rubric,
    items: Sequence[Item],
    judges: Sequence[Judge],
    execution: Execution,
    with_states: bool,
    fields: Mapping[str, tuple[str, ...]] | None = None,
    checked: Signature | None = None,
) -> Scores:
    """One session gives the scores and the states, so that the model runs once even with no cache."""
    async with open_session(rubric, judges, execution) as session:
        run, usage = await calibration_run(session, items, fields, checked)
        scores = replace(scores_of_run(run, rubric, "the run"), usage=usage)
        if not (with_states and len(session.judges) == 1 and session.judges[0].hidden_layers):
            return scores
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
        return replace(scores, states=States(judge.hidden_layers, readings))
