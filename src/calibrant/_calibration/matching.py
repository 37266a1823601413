"""Setting a criterion's labels beside its judgments."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from calibrant._calibration.consensus import Consensus, consensus
from calibrant._calibration.labelled import DrawDesign
from calibrant._calibration.rated import Rated
from calibrant._data.item import Item
from calibrant._results.judgment import SKIPPED, Judgment
from calibrant._rubric.schema import Criterion
from calibrant._rubric.steps import steps_in_view
from calibrant._rubric.views import UnusableItemError
from calibrant._scale import Classes
from calibrant._stats.agreement import Pairs
from calibrant._stats.classes import ClassAgreement, class_agreement
from calibrant._stats.tables import tidy


@dataclass(frozen=True, slots=True)
class LabelledRow:
    """A labelled item, or a labelled step of one."""

    rated: Rated
    step: int | None
    said: Consensus | None  # None where the raters said n/a
    judgment: Judgment

    @property
    def item(self) -> Item | None:
        if self.rated.item is None or self.step is None:
            return self.rated.item
        try:
            steps = steps_in_view(self.rated.item)
        except UnusableItemError:
            return None
        return steps[self.step - 1] if self.step <= len(steps) else None


@dataclass(frozen=True, slots=True)
class Match:
    """A row that both the raters and the judge scored."""

    row: LabelledRow
    said: Consensus
    score: float


def rows_of(
    criterion: Criterion, sample: Sequence[Rated], judgments: Iterable[Judgment]
) -> Iterator[LabelledRow]:
    """Every label where the criterion's `when` holds."""
    for rated, judgment in zip(sample, judgments, strict=True):
        labels = rated.labels.get(criterion.name, {})
        for step in sorted(labels, key=lambda step: step or 0):
            if (own := at_step(judgment, step)).method != SKIPPED:
                yield LabelledRow(rated, step, consensus(criterion, rated, step), own)


def at_step(judgment: Judgment, step: int | None) -> Judgment:
    """What a label is compared with: its own step, or else the worst one."""
    if step is None:
        return _worst_step(judgment)
    if step <= len(judgment.steps):
        return judgment.steps[step - 1]
    if judgment.status == "ok":
        return Judgment.failed(f"there is no step {step}")
    return judgment


def _worst_step(judgment: Judgment) -> Judgment:
    scored = [step for step in judgment.steps if step.value is not None]
    if judgment.status != "ok" or not scored:
        return judgment
    # The level that floors see is the worst one, which a weighted score need not put on the same step.
    return replace(min(scored, key=lambda step: step.value or 0.0), level=judgment.level)


def score_of(criterion: Criterion, judgment: Judgment) -> float | None:
    """With no levels, labels are from 0 to 1 and so are compared with the value."""
    if judgment.status != "ok":
        return None
    return judgment.score if criterion.scale else judgment.value


def matches_of(criterion: Criterion, rows: Iterable[LabelledRow]) -> list[Match]:
    matches = []
    for row in rows:
        score = score_of(criterion, row.judgment)
        if row.said and row.said.valued and score is not None:
            matches.append(Match(row, row.said, score))
    return matches


def pairs_of(criterion: Criterion, matches: Sequence[Match], drawn: DrawDesign) -> Pairs:
    score = tidy([match.score for match in matches])
    mean = tidy([match.said.mean for match in matches])
    design = drawn.design(match.row.rated for match in matches)
    if scale := criterion.choices:
        rank: dict[object, int] = {level: position for position, level in enumerate(scale.levels)}
        level = tidy([rank[match.row.judgment.level] for match in matches])
        median = tidy([rank[match.said.median] for match in matches])
        if criterion.classes:
            return Pairs(score, mean, design, (0.0, 1.0), scale.levels, level, median, ordered=False)
        return Pairs(score, mean, design, scale.bounds, scale.levels, level, median)
    median = tidy([match.said.median for match in matches])
    if len(score) and np.isin([score, median], (0, 1)).all():  # a yes/no check has two levels in effect
        return Pairs(score, mean, design, (0.0, 1.0), (0, 1), score, median)
    return Pairs(score, mean, design, (0.0, 1.0))


def by_class(classes: Classes, rows: Iterable[LabelledRow], drawn: DrawDesign) -> dict[str, ClassAgreement]:
    """Over every row that the raters gave a class, whether or not the judge did."""
    place: dict[object, float] = dict(zip(classes.levels, classes.scores, strict=True))
    items, judged, labelled = [], [], []
    for row in rows:
        if row.said:
            items.append(row.rated)
            judged.append(place.get(row.judgment.level, np.nan))
            labelled.append(place[row.said.median])
    return class_agreement(classes.levels, tidy(judged), tidy(labelled), drawn.design(items))
