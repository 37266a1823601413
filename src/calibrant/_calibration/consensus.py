"""What the raters said together, of a criterion and of the verdict, set beside what the judge said."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import cast

import numpy as np

from calibrant._calibration.rated import Rated, scale_of
from calibrant._calibration.selection import DrawDesign
from calibrant._data.item import Item
from calibrant._results.judgment import NOT_ASKED, SKIPPED, Judgment, Result
from calibrant._results.table import judgment_of
from calibrant._results.verdicts import mark
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.verdict import Mark, Outcome, Verdict, decide, under_floor
from calibrant._rubric.views import UnusableItemError, usable_steps
from calibrant._scale import Level, Scale
from calibrant._stats.agreement import Pairs
from calibrant._stats.resampling import tidy

AS_NUMBER = {"pass": 1.0, "fail": 0.0, "undetermined": np.nan}


@dataclass(frozen=True, slots=True)
class Consensus:
    """Of classes, `median` is the one with the most votes, and `mean` is its value."""

    scores: dict[str, float]  # by rater; of classes, their places in the list
    mean: float
    median: Level | float  # a level, where the criterion has them
    valued: bool = True  # false where the item names no right class, so that `mean` is not known

    def floored(self, scale: Scale) -> Level | float:
        """What a floor is compared with."""
        return self.median if scale.ordered else self.mean


def consensus(criterion: Criterion, rated: Rated, step: int | None) -> Consensus | None:
    """None where more than half of the raters said n/a. A split median goes to the worse side."""
    ratings = rated.labels[criterion.name][step]
    scores = {rater: score for rater, score in ratings.items() if score is not None}
    if 2 * len(scores) < len(ratings):
        return None
    try:
        scale, valued = scale_of(criterion, rated, step), True
    except UnusableItemError:
        scale, valued = criterion.scale, False
    mean = scale.grade(scale.pool(list(scores.values()))).score
    return Consensus(scores, mean, scale.median(scores.values()), valued)


def value_of(criterion: Criterion, score: float) -> float:
    """Of a judgment's score, or of the raters' mean. For classes, each is the value already."""
    return criterion.scale.value(score) if criterion.scale.ordered else score


def raters_outcome(rubric: Rubric, rated: Rated) -> Outcome:
    """By the rubric's arithmetic on their labels, whatever any `verdict` labels say."""
    return decide(rubric, {criterion.name: raters_mark(criterion, rated) for criterion in rubric.criteria})


def raters_verdict(rubric: Rubric, rated: Rated) -> Verdict:
    """The majority of the `verdict` labels, a split failing; without any, the rubric's arithmetic."""
    if rated.verdicts:
        return "pass" if 2 * sum(rated.verdicts.values()) > len(rated.verdicts) else "fail"
    return raters_outcome(rubric, rated).verdict


def nothing_applies(rubric: Rubric, rated: Rated) -> bool:
    """Whether the raters gave no verdict since no criterion applies, and not for want of labels."""
    if raters_verdict(rubric, rated) != "undetermined":
        return False
    return all(raters_mark(c, rated).status != "error" for c in rubric.criteria if c.moves_verdict)


def raters_mark(criterion: Criterion, rated: Rated) -> Mark:
    """What the verdict's arithmetic needs of the item's labels on one criterion."""
    judged = rated.judgments[criterion.name][0]
    labels = rated.labels.get(criterion.name, {})
    if judged.method == SKIPPED:
        return Mark("skipped")
    if not labels:
        # A metric is computed and not judged, so it is the same for the raters unless they say otherwise.
        return Mark("error") if criterion.judged else mark(criterion, judged)
    steps = [step for step in labels if step is not None]
    whole = bool(steps) and len(steps) >= max(len(judged.steps), *steps)
    used = sorted(steps) if whole or None not in labels else [None]
    found = [said for step in used if (said := consensus(criterion, rated, step))]
    if not all(said.valued for said in found):
        return Mark("error")
    if criterion.on_na == "fail" and len(found) < len(used):
        return Mark("not_applicable")
    scale = criterion.scale
    floored = [said.floored(scale) for said in found]
    if not whole and None not in labels and not any(under_floor(criterion, level) for level in floored):
        return Mark("error")  # the steps that have no label could change it
    if not found:
        return Mark("not_applicable")
    values = [value_of(criterion, said.mean) for said in found]
    value = {"mean": fmean(values), "min": min(values), "last": values[-1]}[criterion.aggregate]
    return Mark("ok", value, min(floored, key=scale.height))


def as_labelled(rubric: Rubric, rated: Rated, result: Result) -> Result:
    """The result that the raters' labels give. Their n/a is unknown, unless the criterion allows for one."""
    labels, judgments = dict(rated.labels), {}
    for own in rubric.criteria:
        if not own.scale.optional and not all(consensus(own, rated, n) for n in labels.get(own.name, ())):
            del labels[own.name]
    judged = {criterion.name: (judgment_of(result, criterion),) for criterion in rubric.criteria}
    rated = replace(rated, labels=labels, judgments=judged)
    for criterion in rubric.criteria:
        said, scale = raters_mark(criterion, rated), criterion.scale
        if said.status == "ok":
            level = cast(Level, said.floored) if scale.ordinal else None
            judgments[criterion.name] = Judgment("ok", level, scale.score_at(said.value), said.value)
        else:
            judgments[criterion.name] = NOT_ASKED if said.status == "skipped" else Judgment(said.status)
    overall = raters_outcome(rubric, rated).overall
    return replace(result, verdict=raters_verdict(rubric, rated), overall=overall, criteria=judgments)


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
        steps = usable_steps(self.rated.item)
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
    if step is not None and step <= len(judgment.steps):
        return judgment.steps[step - 1]
    if judgment.status != "ok":
        return judgment
    if step is not None:
        return Judgment.failed(f"there is no step {step}")
    if not (scored := [one for one in judgment.steps if one.value is not None]):
        return judgment
    # The level that floors see is the worst one, which a weighted score need not put on the same step.
    return replace(min(scored, key=lambda one: one.value or 0.0), level=judgment.level)


def matches_of(criterion: Criterion, rows: Iterable[LabelledRow]) -> list[Match]:
    """With no levels, labels are from 0 to 1 and so are compared with the judgment's value."""
    matches = []
    for row in rows:
        score = row.judgment.score if criterion.scale.ordinal else row.judgment.value
        if row.said and row.said.valued and row.judgment.status == "ok" and score is not None:
            matches.append(Match(row, row.said, score))
    return matches


def pairs_of(criterion: Criterion, matches: Sequence[Match], drawn: DrawDesign) -> Pairs:
    score = tidy([match.score for match in matches])
    mean = tidy([match.said.mean for match in matches])
    design = drawn.design(match.row.rated for match in matches)
    scale = criterion.scale
    if scale.levels:
        rank: dict[object, int] = {level: position for position, level in enumerate(scale.levels)}
        level = tidy([rank[match.row.judgment.level] for match in matches])
        median = tidy([rank[match.said.median] for match in matches])
        return Pairs(score, mean, design, scale.bounds, scale.levels, level, median, scale.ordered)
    median = tidy([match.said.median for match in matches])
    if len(score) and np.isin([score, median], (0, 1)).all():  # a yes/no check has two levels in effect
        return Pairs(score, mean, design, (0.0, 1.0), (0, 1), score, median)
    return Pairs(score, mean, design, (0.0, 1.0))
