"""What the raters said together: of one criterion, and of the item's verdict."""

from collections import Counter
from dataclasses import dataclass
from math import fsum
from statistics import fmean

from calibrant._calibration.rated import Rated, classes_of
from calibrant._results.judgment import SKIPPED
from calibrant._results.verdicts import mark
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.verdict import Mark, Verdict, decide, under_floor
from calibrant._rubric.views import UnusableItemError
from calibrant._scale import Level


@dataclass(frozen=True, slots=True)
class Consensus:
    """Of classes, `median` is the one with the most votes, and `mean` is its value."""

    scores: dict[str, float]  # by rater; of classes, their places in the list
    mean: float
    median: Level | float  # a level, where the criterion has them
    valued: bool = True  # false where the item names no right class, so that `mean` is not known


def consensus(criterion: Criterion, rated: Rated, step: int | None) -> Consensus | None:
    """None where more than half of the raters said n/a. A split median goes to the worse side."""
    ratings = rated.labels[criterion.name][step]
    scores = {rater: score for rater, score in ratings.items() if score is not None}
    if 2 * len(scores) < len(ratings):
        return None
    if criterion.classes:
        return _majority(criterion, rated, step, scores)
    mean = fsum(scores.values()) / len(scores)
    middle = (len(scores) - 1) // 2
    if scale := criterion.scale:
        return Consensus(scores, mean, scale.nearest(sorted(scores.values(), key=scale.value)[middle]))
    return Consensus(scores, mean, sorted(scores.values())[middle])


def _majority(criterion: Criterion, rated: Rated, step: int | None, scores: dict[str, float]) -> Consensus:
    assert criterion.class_set is not None
    try:
        classes, valued = classes_of(criterion, rated, step), True
    except UnusableItemError:
        classes, valued = criterion.class_set, False
    name = classes.likeliest(Counter(map(classes.nearest, scores.values())))
    return Consensus(scores, float(classes.is_good(name)), name, valued)


def value_of(criterion: Criterion, score: float) -> float:
    return criterion.scale.value(score) if criterion.scale else min(1.0, max(0.0, score))


def raters_verdict(rubric: Rubric, rated: Rated) -> Verdict:
    """The majority of the `verdict` labels, a split failing; without any, the rubric's arithmetic."""
    if rated.verdicts:
        return "pass" if 2 * sum(rated.verdicts.values()) > len(rated.verdicts) else "fail"
    return decide(rubric, {c.name: _mark(c, rated) for c in rubric.criteria}).verdict


def nothing_applies(rubric: Rubric, rated: Rated) -> bool:
    """Whether the raters gave no verdict since no criterion applies, and not for want of labels."""
    if raters_verdict(rubric, rated) != "undetermined":
        return False
    return all(_mark(c, rated).status != "error" for c in rubric.criteria if c.moves_verdict)


def _mark(criterion: Criterion, rated: Rated) -> Mark:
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
    floored = [said.mean if criterion.classes else said.median for said in found]
    if not whole and None not in labels and not any(under_floor(criterion, level) for level in floored):
        return Mark("error")  # the steps that have no label could change it
    if not found:
        return Mark("not_applicable")
    values = [value_of(criterion, said.mean) for said in found]
    value = {"mean": fmean(values), "min": min(values), "last": values[-1]}[criterion.aggregate]
    return Mark("ok", value, min(floored, key=criterion.scale.levels.index if criterion.scale else float))
