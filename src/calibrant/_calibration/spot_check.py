"""A spot check: whether an accepted judge, as it is used, errs on fresh labels as it did in calibration.

A few dozen labels cannot show again that a judge ranks items well. They can show that it has not become more
lenient, which is what would let a bad release through. That is a test of non-inferiority on each criterion:
a check holds where every bound rules out the margin and nothing else looks wrong, fails where some figure is
shown to be past its limit, and is open otherwise. Since all must pass, the criteria need not share the risk.
The bounds allow for one unseen disagreement, which at this size also covers a second and a third look.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from calibrant._acceptance.decision import VERDICT, Ruling, allowed_gap
from calibrant._acceptance.record import Record, RecordedPart, Rows
from calibrant._answer import Finding
from calibrant._calibration.rated import Rated, judged_texts, labels_hash
from calibrant._calibration.result import Calibration, PartCalibration
from calibrant._digest import digest
from calibrant._errors import counted
from calibrant._results.run import Run, heading_of, lacks_raw_scores
from calibrant._results.signature import JudgmentPart, judgment_changes, verdict_changes, verdict_part
from calibrant._rubric.schema import Rubric
from calibrant._scale import TOLERANCE, Scale
from calibrant._stats.figure import Figure

FEWEST_ITEMS = 15

# As shares of a criterion's scale.
_MARGIN = 1 / 12  # of leniency that must be ruled out: on five levels, a third of one
_ROOM = 1 / 8  # by which any other figure may seem to have moved. It is also the margin of a coarse scale.
_FINE_LEVELS = 4  # on fewer, ruling out `_MARGIN` would take more labels than a calibration
_FEWER_PASSES = 0.2  # of the raters' passes, that the judge may lose
_FEW_ITEMS = 0.05  # the share of all items whose verdicts may seem to be wrong, beyond the record's rates
_BY_CHANCE = 0.001  # agreement that is less likely than this is taken for a copy
# A calibration's holds that are about missing scores or labels, and not about how many there are.
_GAPS = ("unscored", "unlabelled", "partly_labelled", "marked_na")


def rows_of(rubric: Rubric, sample: Sequence[Rated]) -> list[str]:
    """By which a record knows a labelled text again, under any id."""
    return [digest(text, 6) for text in judged_texts(sample, rubric.criteria)]


def fresh_among(rubric: Rubric, sample: Sequence[Rated], record: Record) -> list[Rated]:
    """The items on which to check the record. There are none where the labels are meant to
    calibrate it: where they add to its own, or to those of a check that it failed."""
    rows, labels = rows_of(rubric, sample), labels_hash(sample)
    known = set(record.rows.split())
    if labels == record.labels.hash or 2 * len(known.intersection(rows)) > len(known):
        return []
    if not known and len(sample) >= record.labels.items:  # an older record knows only their number
        return []
    if are_same(record.rows, rows):
        return list(sample)  # one kind among those that were calibrated on, which must not replace them all
    fresh = [rated for rated, row in zip(sample, rows, strict=True) if row not in known]
    failed = [check for check in record.checks if not check.holds and are_same(check.rows, rows)]
    return [] if any(len(fresh) > check.labels.items for check in failed) else fresh


def is_of(rubric: Rubric, judge: JudgmentPart | None, record: Record) -> bool:
    """Whether the record is of this very judge at this endpoint, under the rubric as it is now."""
    was = record.signature
    if judge is None or judgment_changes(was.judgment, judge) or record.rule_changes(rubric):
        return False
    is_elsewhere = [one.endpoint for one in judge.judges] != [one.endpoint for one in was.judgment.judges]
    return not (is_elsewhere or verdict_changes(was.verdict, verdict_part(rubric, was.verdict.alignment)))


def is_as_used(rubric: Rubric, run: Run | None, record: Record) -> bool:
    """Whether the run has all that the record's correction needs. Only the model has hidden states."""
    if run is None or not is_of(rubric, heading_of(run).signature.judgment, record):
        return False
    if any(head.layer for head in record.heads.values()):
        return heading_of(run).signature.verdict.alignment == record.signature.verdict.alignment
    return not lacks_raw_scores(run)


def are_same(known: Rows, rows: Collection[str]) -> bool:
    """Whether most of either set is in the other, as when labels were added or left out."""
    old, new = set(known.split()), set(rows)
    return 2 * len(old & new) > min(len(old), len(new))


@dataclass(frozen=True)
class _Limit:
    """The most that a figure times `sign` may be. `wrong` and `how` say what it means to be over it."""

    figure: Figure
    sign: float
    most: float
    wrong: str
    how: str
    must_be_shown: bool = False  # else it is enough that the estimate is under it
    slack: float = 0.0  # by which the estimate may be over it, unless that is shown


def _gravest(name: str, limits: Sequence[_Limit]) -> Iterator[Finding]:
    """A part's limits tend to be passed together, so one finding speaks for all."""
    shown, seen, possible = [], [], []
    for limit in limits:
        low, high = sorted(limit.sign * end for end in limit.figure.bounds or (-math.inf, math.inf))
        most, values = limit.most + TOLERANCE, {"value": limit.figure.value, "limit": limit.sign * limit.most}
        if low > most:
            message = f"The judge {limit.wrong}: {limit.how}."
            shown.append(Finding("judge_biased", message, "fail", name, values))
        elif limit.sign * (limit.figure.value or 0.0) > most + limit.slack:
            message = f"So far, the judge {limit.wrong}: {limit.how}."
            seen.append(Finding("check_open", message, "hold", name, values))
        elif high > most and limit.must_be_shown:
            message = f"The labels do not yet rule out that the judge {limit.wrong}."
            possible.append(Finding("check_open", message, "hold", name, values))
    yield from [*shown, *seen, *possible][:1]


def checked(found: Calibration, record: Record) -> Calibration:
    """With a spot check's ruling on each part. Most of what rejects a judge in a calibration still does."""
    parts: dict[str, Any] = dict(found.parts)
    by_verdict = not any(part.ruling and record.criteria[name].n for name, part in found.criteria.items())
    for name, part in found.parts.items():
        if part.ruling is None:
            continue
        findings = [one for one in part.ruling.findings if one.effect == "fail" or one.code in _GAPS]
        if name != VERDICT and not _errs_more(part, record.criteria[name]):
            # Outputs of one kind differ little, and that alone lowers any correlation or kappa.
            findings = [one for one in findings if one.code != "low_agreement"]
        if not findings and part.items < FEWEST_ITEMS:
            message = f"A check needs {FEWEST_ITEMS} fresh items, and this has {counted(part.items, 'item')}."
            findings.append(Finding("too_few_items", message, "hold", name))
        if not findings and _is_too_good(part, record.parts[name]):
            message = "The labels equal the judge's answer on every item, far more often than in calibration."
            findings.append(Finding("labels_copied", message, "hold", name))
        if not findings:
            if name == VERDICT:
                limits = _on_verdict(part, record.verdict, allowed_gap(found.rubric), by_verdict)
            else:
                limits = _on_criterion(part, record.criteria[name], found.rubric.scales[name])
            findings += _gravest(name, list(limits))
        ruling = Ruling(FEWEST_ITEMS, findings=tuple(findings))
        recorded = {key: figure.value for key, figure in record.parts[name].figures.items()}
        parts[name] = replace(part, ruling=ruling, forecast=None, diagnosis=None, recorded=recorded)
    verdict = parts.pop(VERDICT)
    return replace(found, criteria=parts, verdict=verdict, forecast=None, spot_check=True)


def _errs_more(part: PartCalibration, recorded: RecordedPart) -> bool:
    """Whether it is shown to be further from the raters than in calibration."""
    statistic = "mae" if part.ordered else "exact"
    bounds, was = part.figures[statistic].bounds, recorded.figures[statistic].value
    if bounds is None or was is None:
        return True
    return bounds.low > was if part.ordered else bounds.high < was


def _is_too_good(part: PartCalibration, recorded: RecordedPart) -> bool:
    """A copy of whole levels looks like a perfect judge, which the record shows that this one is not."""
    now, was = part.figures.get("exact"), recorded.figures.get("exact")
    if not (now and was and was.high) or part.constant:
        return False
    return now.value == 1 and was.high**part.items < _BY_CHANCE


def _on_criterion(part: PartCalibration, recorded: RecordedPart, scale: Scale) -> Iterator[_Limit]:
    worst, best = scale.ends
    span, kinder = abs(best - worst), math.copysign(1.0, best - worst)
    is_coarse = not scale.ordered or (part.confusion and len(part.confusion.levels) < _FINE_LEVELS)
    room, margin = span * _ROOM, span * (_ROOM if is_coarse else _MARGIN)
    bias, was = part.figures["bias"], recorded.figures["bias"].value
    if bias.value is not None and was is not None:
        how = f"its score minus the raters' is {bias.value:+z.2f}, against {was:+z.2f} in calibration"
        yield _Limit(bias, kinder, kinder * was + margin, "is more lenient here", how, must_be_shown=True)
        yield _Limit(bias, -kinder, -kinder * was + room, "is stricter here", how)
    statistic, sign = ("mae", 1.0) if scale.ordered else ("exact", -1.0)
    error, was = part.figures[statistic], recorded.figures[statistic].value
    if error.value is not None and was is not None:
        how = f"it is off by {error.value:.2f} on average, against {was:.2f} in calibration"
        if not scale.ordered:
            how = f"it gives their class for {error.value:.0%}, against {was:.0%} in calibration"
        yield _Limit(error, sign, sign * was + room, "is further from the raters here", how)


def _on_verdict(part: PartCalibration, recorded: RecordedPart, gap: float, alone: bool) -> Iterator[_Limit]:
    """Verdicts are coarse, so they must show the judge's leniency only where they `alone` are checked."""
    if (difference := part.figures["gap"]).value is not None:
        how = f"its pass rate minus the raters' is {100 * difference.value:+z.0f} points"
        most = min(gap, max(0.0, recorded.figures["gap"].value or 0.0) + _ROOM)
        yield _Limit(difference, 1.0, most, "passes too much here", how, must_be_shown=alone)
        yield _Limit(difference, -1.0, gap, "fails too much here", how)
    # The gate allows for no more missed failures than these, even in a run where all are borderline.
    least_caught = min(recorded.figures["tnr"].low or 0.0, 1 - (recorded.borderline_misses or 0.0))
    least_kept = (recorded.figures["tpr"].low or 0.0) - _FEWER_PASSES
    failing = part.failures / max(1, part.n)
    for statistic, least, verb in (("tnr", least_caught, "fail"), ("tpr", least_kept, "pass")):
        share, was = part.figures[statistic], recorded.figures[statistic].value
        if share.value is not None and was is not None:
            how = f"it agrees on {share.value:.0%} of them, against {was:.0%} in calibration"
            slack = _FEW_ITEMS / max(TOLERANCE, failing if verb == "fail" else 1 - failing)
            wrong = f"misses more of the items that the raters {verb}"
            yield _Limit(share, -1.0, -least, wrong, how, slack=slack)
