"""Where a figure's deciding bounds stand against its limit, as a colour and in words."""

from calibrant._calibration.result import Gated, VerdictCalibration
from calibrant._report.figures import in_points
from calibrant._report.html.answer import beside
from calibrant._report.html.charts import Tone
from calibrant._scale import TOLERANCE

_WORDS = {"good": "met", "bad": "missed", "warn": "open"}


def tone_of(part: Gated, statistic: str) -> Tone:
    bounds = part.figures[statistic].bounds
    if statistic not in part.deciding or bounds is None:
        return "accent"
    if isinstance(part, VerdictCalibration) and statistic == "gap":
        allowed = (part.allowed_gap or 0.0) + TOLERANCE
        met = max(-bounds.low, bounds.high) <= allowed
        # A gap's bounds are at the accepting tail, and a sampling plan rejects sooner than they show.
        alone = all(tone_of(part, other) != "bad" for other in part.minimums)
        missed = part.decision == "rejected" and (alone or max(bounds.low, -bounds.high) > allowed)
    else:
        least = part.minimums[statistic] - TOLERANCE
        met, missed = bounds.low >= least, bounds.high < least
    if met:
        return "good"
    return "bad" if missed else "warn"


def bound_words(part: Gated, statistic: str) -> str:
    """`met: at least 0.55`."""
    bounds = part.figures[statistic].bounds
    if bounds is None:
        return ""
    tone = tone_of(part, statistic)
    if isinstance(part, VerdictCalibration) and statistic == "gap":
        allowed = 100 * (part.allowed_gap or 0.0)
        bound = f"within {beside(100 * max(-bounds.low, bounds.high), allowed, places=1)}"
        if tone == "bad":
            bound = f"at least {max(100 * bounds.low, -100 * bounds.high, allowed):.1f}"
    elif tone == "bad":
        bound = f"at most {beside(bounds.high, part.minimums[statistic])}"
    else:
        bound = f"at least {beside(bounds.low, part.minimums[statistic])}"
    return f"{_WORDS[tone]}: {bound}"


def gap_sentence(verdict: VerdictCalibration) -> str | None:
    points = in_points(verdict.figures["gap"]).value
    if points is None:
        return None
    found = "The judge's pass rate is the same as the raters'"
    if round(points, 1):
        side = "above" if points > 0 else "below"
        found = f"The judge's pass rate is {abs(points):.1f} percentage points {side} the raters'"
    if verdict.unscored:
        found += ", where both gave a verdict"
    if verdict.allowed_gap is None:
        return f"{found}. This gap is not checked."
    return f"{found}. It must be shown to be within {100 * verdict.allowed_gap:g} points."
