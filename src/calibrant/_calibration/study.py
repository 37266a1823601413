"""A whole calibration, from labelled items and their raw judgments."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from calibrant._acceptance.alignment import Alignment
from calibrant._acceptance.minimums import VERDICT
from calibrant._acceptance.record import MODEL_LABELLED, LabelSet
from calibrant._calibration.baselines import Baselines
from calibrant._calibration.criteria import Study, calibrate_criterion
from calibrant._calibration.decision import together
from calibrant._calibration.rated import Rated, labels_hash, models_among, raters_of, reported
from calibrant._calibration.result import Calibration, CriterionCalibration, Gated, VerdictCalibration
from calibrant._calibration.verdicts import calibrate_verdict
from calibrant._data.items import steps_of
from calibrant._errors import counted, listed
from calibrant._rubric.schema import Rubric
from calibrant._rubric.verdict import under_floor
from calibrant._scoring.kinds import acceptance_rules

_LOW_ALPHA = 0.4
_LENGTH_BIAS = 0.2
_PASS_RATE_GAP = 0.1


def study(
    rubric: Rubric,
    sample: Sequence[Rated],
    *,
    judges: Sequence[str],
    examples: Sequence[Rated] = (),
    split: str | None = None,
    align: bool = False,
    baselines: bool = False,
    epsilon: float = 0.2,
    progress: Callable[[int, int], None] | None = None,
) -> Calibration:
    """`sample` holds only the items of the split. The `examples` that were left out of it count towards
    the labels' hash, so that adding one to the rubric is a revision on the same labels."""
    sample = sorted(sample, key=lambda rated: rated.id)
    judgments, unaligned, alignment = [reported(rubric, rated) for rated in sample], None, None
    if align:
        from calibrant._calibration import fitting  # scipy.optimize is slow to import

        unaligned = judgments
        alignment, judgments = fitting.align(rubric, sample)
    items = [rated.item for rated in sample if rated.item]
    if any(step is not None for rated in sample for steps in rated.labels.values() for step in steps):
        items = [step for item in items for step in steps_of(item)]
    plan = Study(
        sample,
        judgments,
        unaligned,
        panel=len(judges) > 1,
        epsilon=epsilon,
        baselines=Baselines(items, progress) if baselines else None,
        split=split,
    )
    verdicts_only = not any(rated.labels for rated in sample)
    asked = acceptance_rules(rubric, verdicts_only=verdicts_only)
    criteria = {c.name: calibrate_criterion(c, asked.get(c.name), plan) for c in rubric.criteria}
    verdict = calibrate_verdict(rubric, asked.get(VERDICT), plan)
    parts: dict[str, Gated] = {**criteria, VERDICT: verdict}
    decision = together(part.decision for part in parts.values() if part.decision)
    # What decided comes first.
    ordered = sorted(parts.items(), key=lambda entry: entry[1].decision != decision)
    reasons = [f"{name}: {reason}" for name, part in ordered for reason in part.reasons]
    advice = [f"{name}: {words}" for name, part in ordered for words in part.advice]
    if not asked:
        reasons = ["nothing is gated: no criterion that can move the verdict has a minimum"]
        advice = ["To hold a metric or the verdict to the labels, give it an `accept` block."]
    elif decision == "accepted":
        reasons = ["every lower bound reaches its minimum"]
    if verdicts_only:
        reasons.append(
            "the labels are only verdicts, so the decision rests on the verdict and on no criterion"
        )
    raters = raters_of(sample)
    return Calibration(
        rubric=rubric,
        decision=decision,
        reasons=tuple(reasons),
        advice=tuple(advice),
        warnings=(
            *_by_models(raters),
            *_warnings(criteria),
            *_lost_floors(rubric, alignment),
            *_skewed(verdict, aligned=align),
        ),
        criteria=criteria,
        verdict=verdict,
        labels=LabelSet(labels_hash([*sample, *examples]), len(sample), raters, bool(models_among(raters))),
        judges=tuple(judges),
        basis="verdict" if verdicts_only else "criteria",
        split=split,
        alignment=alignment,
    )


def _by_models(raters: Sequence[str]) -> Iterator[str]:
    if models := models_among(raters):
        mixed = f" To use people's labels alone, remove the rows of {listed(models)}."
        yield MODEL_LABELLED + mixed * (len(models) < len(raters))


def _warnings(criteria: Mapping[str, CriterionCalibration]) -> Iterator[str]:
    for name, found in criteria.items():
        if found.humans and (alpha := found.humans.alpha.value) is not None and alpha < _LOW_ALPHA:
            yield (
                f"{name}: the raters disagree too much for the anchors to be of use (alpha {alpha:.3f}, "
                f"under {_LOW_ALPHA}). Go through the items that they split on, and rewrite the anchors."
            )
        length = found.length_bias
        if length and max(length.low or 0.0, -(length.high or 0.0)) > _LENGTH_BIAS:
            yield (
                f"{name}: the judge's errors follow output length (Spearman {length.value:+.2f}). It "
                f"favours {'long' if (length.value or 0.0) > 0 else 'short'} outputs more than the raters do."
            )
        if found.scored_not_applicable > 0.05 * (found.n + found.scored_not_applicable):
            yield (
                f"{name}: the judge scored {counted(found.scored_not_applicable, 'item')} that the raters "
                "marked n/a. With `optional`, say in the question when it does not apply; or set `when`."
            )
        for baseline in found.baselines:
            if baseline.difference.high is not None and baseline.difference.high < 0:
                yield f"{name}: {baseline.name} alone is nearer to the labels than the judge."


def _lost_floors(rubric: Rubric, alignment: Alignment | None) -> Iterator[str]:
    for criterion in rubric.criteria:
        if not alignment or (curve := alignment.criteria.get(criterion.name)) is None:
            continue
        scale = criterion.scale
        raw, aligned = (scale.worst, curve.level(0, scale)) if scale else (0.0, curve.value(0))
        if under_floor(criterion, raw) and not under_floor(criterion, aligned):
            yield (
                f"{criterion.name}: once aligned, even the judge's worst score meets the floor, so the floor "
                "fails no item. Label more bad items, or sharpen the lowest anchors."
            )


def _skewed(verdict: VerdictCalibration, *, aligned: bool) -> Iterator[str]:
    """A judge can meet the criteria's minimums and be a level too strict, which moves every pass rate."""
    if verdict.confusion is None or verdict.pass_rate is None:
        return
    (_, wrongly_passed), (wrongly_failed, _) = verdict.confusion.counts
    by_chance = 3 * math.sqrt(wrongly_passed + wrongly_failed)  # McNemar's standard error
    if abs(wrongly_passed - wrongly_failed) > max(by_chance, _PASS_RATE_GAP * verdict.n):
        yield (
            f"The judge passes {verdict.judge_pass_rate:.0%} of these items and the labels "
            f"{verdict.pass_rate:.0%}, so its pass rates will mislead. Correct them with "
            f"{'' if aligned else '--align or '}`calibrant estimate`."
        )
