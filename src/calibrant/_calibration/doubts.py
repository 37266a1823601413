"""A calibration's warnings. The record keeps them, and `score` repeats them beside an acceptance."""

from collections.abc import Iterator, Mapping, Sequence

from calibrant._acceptance.alignment import Alignment, can_align
from calibrant._acceptance.record import MODEL_LABELLED
from calibrant._calibration.rated import models_among
from calibrant._calibration.result import CriterionCalibration, VerdictCalibration
from calibrant._errors import counted, listed
from calibrant._rubric.schema import Rubric
from calibrant._rubric.verdict import under_floor

LOW_ALPHA = 0.4
_LENGTH_BIAS = 0.2
_MISLEADING_GAP = 0.1
_LOW_RECALL = 0.5
_FEWEST_OF_A_CLASS = 5  # of fewer, a good judge may well miss most


def doubts(
    rubric: Rubric,
    criteria: Mapping[str, CriterionCalibration],
    verdict: VerdictCalibration,
    raters: Sequence[str],
    alignment: Alignment | None,
) -> Iterator[str]:
    yield from _by_models(raters)
    for name, calibration in criteria.items():
        yield from _missed_classes(name, calibration)
        yield from _of_criterion(name, calibration)
    if alignment:
        yield from _lost_floors(rubric, alignment)
        yield from _unseen_floors(rubric, criteria)
    yield from _skewed(verdict, alignable=alignment is None and any(map(can_align, rubric.criteria)))


def _by_models(raters: Sequence[str]) -> Iterator[str]:
    models = models_among(raters)
    if 0 < len(models) < len(raters):
        yield f"{MODEL_LABELLED} To use people's labels alone, remove the rows of {listed(models)}."
    elif models:
        yield MODEL_LABELLED


def _missed_classes(name: str, calibration: CriterionCalibration) -> Iterator[str]:
    """Kappa can be high while a rare class goes unseen."""
    for class_name, own in calibration.classes.items():
        if own.labelled < _FEWEST_OF_A_CLASS or own.recall.value is None or own.recall.value >= _LOW_RECALL:
            continue
        unscored = f", and left {own.unscored:,} unscored" if own.unscored else ""
        yield (
            f"{name}: the judge mostly misses a class. It found {own.found:,} of {own.labelled:,} "
            f"{class_name}{unscored}. Do not rely on its count of {class_name}."
        )


def _of_criterion(name: str, calibration: CriterionCalibration) -> Iterator[str]:
    alpha = calibration.humans.alpha.value if calibration.humans else None
    if alpha is not None and alpha < LOW_ALPHA:
        yield (
            f"{name}: the raters disagree too much for the anchors to be of use (alpha {alpha:.3f}, "
            f"under {LOW_ALPHA}). Go through the items that they split on, and rewrite the anchors."
        )
    length = calibration.length_bias
    if length and max(length.low or 0.0, -(length.high or 0.0)) > _LENGTH_BIAS:
        favoured = "long" if (length.value or 0.0) > 0 else "short"
        yield (
            f"{name}: the judge's errors follow output length (Spearman {length.value:+.2f}). It "
            f"favours {favoured} outputs more than the raters do."
        )
    needless = calibration.scored_not_applicable
    if needless > 0.05 * (calibration.n + needless):
        yield (
            f"{name}: the judge scored {counted(needless, 'item')} that the raters "
            "marked n/a. With `optional`, say in the question when it does not apply; or set `when`."
        )
    for baseline in calibration.baselines:
        if baseline.difference.high is not None and baseline.difference.high < 0:
            yield f"{name}: {baseline.name} alone is nearer to the labels than the judge."


def _lost_floors(rubric: Rubric, alignment: Alignment) -> Iterator[str]:
    for criterion in rubric.criteria:
        curve, scale = alignment.criteria.get(criterion.name), criterion.scale
        if curve is None:
            continue
        raw, aligned = (scale.worst, curve.level(0, scale)) if scale else (0.0, curve.value(0))
        if under_floor(criterion, raw) and not under_floor(criterion, aligned):
            yield (
                f"{criterion.name}: once aligned, even the judge's worst score meets the floor, so the floor "
                "fails no item. Label more bad items, or sharpen the lowest anchors."
            )


def _unseen_floors(rubric: Rubric, criteria: Mapping[str, CriterionCalibration]) -> Iterator[str]:
    for criterion in rubric.criteria:
        fit, scale = criteria[criterion.name].fit, criterion.scale
        if fit is None or fit.lowest is None:
            continue
        worst, lowest = (scale.worst, scale.levels[int(fit.lowest)]) if scale else (0.0, fit.lowest)
        if under_floor(criterion, worst) and not under_floor(criterion, lowest):
            yield (
                f"{criterion.name}: no labelled item is under the floor, so the head has never seen one "
                "that is, and may pass them all. Label more bad items."
            )


def _skewed(verdict: VerdictCalibration, *, alignable: bool) -> Iterator[str]:
    """A gap can be within what is allowed, and still move every pass rate."""
    gap = verdict.figures["gap"]
    if verdict.diagnosis or gap.value is None or gap.low is None or gap.high is None:
        return
    if abs(gap.value) > _MISLEADING_GAP and not gap.low <= 0 <= gap.high:
        mend = "--align or `calibrant estimate`" if alignable else "`calibrant estimate`"
        yield (
            f"The judge passes {verdict.judge_pass_rate:.0%} of these items and the labels "
            f"{verdict.pass_rate:.0%}, so its pass rates will mislead. Correct them with {mend}."
        )
