"""A judge's raw judgments, from a run, a results file or a table of recorded scores."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import TypeAlias

from calibrant._data.item import Item
from calibrant._data.items import restore_item
from calibrant._data.labels.label import Label
from calibrant._data.labels.reading import read_labels
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, listed
from calibrant._judge.registry import backend_for
from calibrant._results.file import is_results_file
from calibrant._results.judgment import Judgment
from calibrant._results.run import Run, as_run, heading_of, lacks_raw_scores
from calibrant._results.signature import JudgmentPart, criteria_changes, criteria_hashes
from calibrant._results.verdicts import outcome
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._scale import Scale
from calibrant._scoring.combining import over_steps, raw

ScoreSource: TypeAlias = Run | Source
ScoreSources: TypeAlias = ScoreSource | Sequence[ScoreSource]

MISSING = Judgment.failed("no score was recorded")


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
    lacks_raw_scores: bool = False  # heads on hidden states gave some of the judgments
    drawn_from: int | None = None  # the items in the file, for a whole run of `score --sample`


def scales_of(rubric: Rubric) -> dict[str, Scale | None]:
    return {criterion.name: criterion.choices for criterion in rubric.criteria}


def each_source(sources: ScoreSources) -> list[ScoreSource]:
    """A list of dicts is one table, and any other list is a panel."""
    if isinstance(sources, list | tuple) and not all(isinstance(row, Mapping) for row in sources):
        return list(sources)
    return [sources]


def read_scores(
    source: ScoreSource, rubric: Rubric, map: Mapping[str, str] | None, sheet: str | None
) -> Scores:
    if isinstance(source, Run):
        return scores_of_run(source, rubric, "the run")
    if isinstance(source, str | os.PathLike) and is_results_file(os.fspath(source)):
        return scores_of_run(as_run(source, rubric), rubric, os.fspath(source))
    return _table(source, rubric, map, sheet)


def check_rubric(run: Run, rubric: Rubric, name: str) -> None:
    if changes := criteria_changes(heading_of(run).signature.judgment.criteria, criteria_hashes(rubric)):
        raise CalibrantError(
            f"{name} was scored with another rubric: {listed(changes, 5)}. Score the items again; calls that "
            "have not changed come from the cache."
        )


def scores_of_run(run: Run, rubric: Rubric, name: str) -> Scores:
    check_rubric(run, rubric, name)
    signature = heading_of(run).signature.judgment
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
    heading = heading_of(run)
    cost = heading.usage.full_cost
    return Scores(
        name,
        judges,
        judgments,
        groups,
        items,
        as_scored=as_scored,
        signature=signature,
        cost_per_item=cost and cost / (len(run) + heading.missing),
        lacks_raw_scores=lacks_raw_scores(run),
        drawn_from=heading.sample.of if heading.sample and not heading.missing else None,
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
        if judge.templates != backend_for(judge.model, judge.calls).prompts_hash(judge.model, rubric):
            raise CalibrantError(
                f"{source.name} was scored with another prompt: the rubric's `prompt` or Calibrant's own "
                "templates have changed since. Score the items again."
            )


def _table(source: Source, rubric: Rubric, map: Mapping[str, str] | None, sheet: str | None) -> Scores:
    scales = scales_of(rubric)
    table = read_labels(source, scales, map=map, sheet=sheet, what="scores")
    if not table.labels and not table.verdicts:
        raise CalibrantError(f"{table.name} holds no score for {listed(scales)}.")
    raters = sorted({one.rater for one in table.labels} or {one.rater for one in table.verdicts})
    if len(raters) > 1 and not table.labels:
        raise CalibrantError(f"{table.name} holds only verdicts, of {len(raters)} judges. Give those of one.")
    recorded: defaultdict[tuple[str, str, str], list[Label]] = defaultdict(list)
    for label in table.labels:
        recorded[label.id, label.criterion, label.rater].append(label)
    judgments: dict[str, dict[str, tuple[Judgment, ...]]] = {id: {} for id in table.ids}
    for id, criterion in product(table.ids, rubric.criteria):
        of_each = [recorded.get((id, criterion.name, rater), []) for rater in raters]
        judgments[id][criterion.name] = tuple(_judgment(criterion, labels) for labels in of_each)
    verdicts = {} if table.labels else {one.id: one.passed for one in table.verdicts}
    judges = (table.name,) if len(raters) == 1 else tuple(f"{rater} in {table.name}" for rater in raters)
    return Scores(table.name, judges, judgments, table.groups, verdicts=verdicts)


def _judgment(criterion: Criterion, recorded: Sequence[Label]) -> Judgment:
    by_step = {label.step: _one(criterion, label.score) for label in recorded}
    if not (steps := [step for step in by_step if step is not None]):
        return by_step.get(None, MISSING)
    if not criterion.each or max(steps) > 10_000:
        raise stray_step(criterion, max(recorded, key=lambda label: label.step or 0))
    return over_steps(criterion, [by_step.get(step, MISSING) for step in range(1, max(steps) + 1)])


def _one(criterion: Criterion, score: float | None) -> Judgment:
    if score is None:
        return Judgment("not_applicable")
    if criterion.choices is None:
        return Judgment.share(score)
    return Judgment.on_scale(criterion.choices, score)


def stray_step(criterion: Criterion, label: Label) -> CalibrantError:
    why = "which has no such step" if criterion.each else "which does not have `each: steps`"
    return CalibrantError(
        f"{label.where}: step {label.step} is given for `{criterion.name}`, {why}. Clear it."
    )
