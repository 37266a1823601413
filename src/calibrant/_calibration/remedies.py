"""The remedy that fits the cause of a rejection, or of an open decision."""

from calibrant._acceptance.alignment import can_align
from calibrant._calibration.advice import too_close
from calibrant._calibration.doubts import LOW_ALPHA
from calibrant._calibration.result import Calibration, CriterionCalibration, Remedy
from calibrant._calibration.selection import was_improved
from calibrant._judge.registry import backend_for

_FIT_REACH = 0.1  # about the most that a head on scores and text features adds to a correlation


def remedy_for(found: Calibration) -> Remedy | None:
    if found.decision == "accepted":
        return None
    unmet = {name: part for name, part in found.criteria.items() if part.decision not in (None, "accepted")}
    if _is_blocked(found) or any(map(_labels_at_fault, unmet.values())):
        return "inspect"
    scaled = {criterion.name for criterion in found.rubric.criteria if can_align(criterion)}
    learns = bool(scaled) and found.basis == "criteria" and not found.fitted
    if learns and _has_hidden_states(found) and (scaled & unmet.keys() or found.verdict.diagnosis):
        return "fit"
    faults = {part.diagnosis for part in unmet.values()} | {found.verdict.diagnosis}
    misorders = "misorders" in faults or any(
        part.decision == "rejected" for name, part in unmet.items() if name not in scaled
    )
    if learns and found.alignment is None and not misorders and faults != {None}:
        return "align"
    if found.forecast and not too_close(found.forecast, found.sampling):
        return "label"
    if learns and unmet and unmet.keys() <= scaled and all(map(_within_reach, unmet.values())):
        return "fit"
    if (
        found.signature is None
        or was_improved(found.rubric)
        or found.basis == "verdict"
        or _cannot_be_taught(found)
    ):
        return "stronger_judge"
    return "improve"


def _is_blocked(found: Calibration) -> bool:
    """By something that neither labels nor a better judge would mend, such as errors."""
    return found.decision == "inconclusive" and found.forecast is None and found.sampling.left != 0


def _labels_at_fault(part: CriterionCalibration) -> bool:
    """They run backwards, or the raters disagree too much for any judge to match them."""
    if (part.figures["spearman"].high or 0.0) < 0:
        return True
    alpha = part.humans.alpha.value if part.humans else None
    return part.diagnosis == "misorders" and alpha is not None and alpha < LOW_ALPHA


def _within_reach(part: CriterionCalibration) -> bool:
    spearman = part.figures["spearman"].value
    return spearman is not None and spearman + _FIT_REACH >= part.minimums.get("spearman", 0.0)


def _has_hidden_states(found: Calibration) -> bool:
    judges = found.signature.judgment.judges if found.signature else ()
    return len(judges) == 1 and bool(backend_for(judges[0].model, judges[0].calls).hidden_layers)


def _cannot_be_taught(found: Calibration) -> bool:
    """`improve` takes one judge, and an embedded one gains little from examples."""
    judges = found.signature.judgment.judges if found.signature else ()
    return len(judges) != 1 or not backend_for(judges[0].model, judges[0].calls).writes_text
