"""The report of a calibration."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePath

from markupsafe import Markup

from calibrant._calibration.result import Calibration, CriterionCalibration, Gated, VerdictCalibration
from calibrant._errors import listed
from calibrant._report.html.charts import Interval, axis_for, heat_map, intervals
from calibrant._report.html.page import render_page
from calibrant._report.html.standing import bound_words, gap_sentence, in_points, tone_of

_NAMES = {
    "spearman": "Spearman",
    "kendall": "Kendall",
    "pearson": "Pearson",
    "kappa": "Kappa",
    "weighted_kappa": "Weighted kappa",
    "exact": "Exact agreement",
    "adjacent": "Within one level",
    "mae": "Mean absolute error",
    "bias": "Bias, judge minus raters",
    "tpr": "True-pass rate",
    "tnr": "True-fail rate",
    "gap": "Pass-rate gap, in points",
    "rouge_1": "ROUGE-1",
    "rouge_2": "ROUGE-2",
    "rouge_l": "ROUGE-L",
    "bleu": "BLEU",
    "chrf": "chrF",
    "length": "Length",
}
_MOST_NAMED = 6  # in one sentence


@dataclass(frozen=True)
class _Charts:
    agreement: Markup | None
    gap: Markup | None
    confusion: Markup | None
    baselines: Markup | None


def calibration_page(calibration: Calibration) -> str:
    parts = calibration.parts
    bounds = {}
    for name, part in parts.items():
        bounds[name] = {statistic: bound_words(part, statistic) for statistic in part.deciding}
    return render_page(
        "calibration",
        calibration=calibration,
        rubric=calibration.rubric,
        decision=_decision(calibration, parts),
        reasons=_by_subject(calibration, lambda part: part.reasons, calibration.general_reasons),
        advice=_by_subject(calibration, lambda part: part.advice, calibration.general_advice),
        bounds=bounds,
        gap_sentence=gap_sentence(calibration.verdict),
        in_points=in_points,
        judges=_judge_names(calibration),
        charts=_charts(calibration, parts),
        names=_NAMES,
    )


def _judge_names(calibration: Calibration) -> list[str]:
    if calibration.signature:
        return list(calibration.judges)
    # A report is passed around, and the folders of its author are of no use to its readers.
    return [PurePath(name).name for name in calibration.judges]


def _charts(calibration: Calibration, parts: Mapping[str, Gated]) -> dict[str, _Charts]:
    agreement = {name: list(_agreement(part, calibration.model_labelled)) for name, part in parts.items()}
    baselines = {name: list(_baselines(part)) for name, part in parts.items()}
    criteria_axis = axis_for(chain.from_iterable(agreement[name] for name in calibration.criteria))
    verdict_axis = axis_for(agreement["verdict"])
    baseline_axis = axis_for(chain.from_iterable(baselines.values()))

    charts = {}
    for name, part in parts.items():
        agreement_chart = confusion_chart = baseline_chart = None
        if agreement[name]:
            axis = verdict_axis if name == "verdict" else criteria_axis
            agreement_chart = intervals(name, agreement[name], axis)
        if part.confusion and part.n:
            confusion_chart = heat_map(name, part.confusion, "Raters")
        if baselines[name]:
            baseline_chart = intervals(f"Spearman on {name}", baselines[name], baseline_axis)
        gap_chart = _gap_chart(part) if isinstance(part, VerdictCalibration) else None
        charts[name] = _Charts(agreement_chart, gap_chart, confusion_chart, baseline_chart)
    return charts


def _gap_chart(verdict: VerdictCalibration) -> Markup | None:
    """On an axis of its own, with 0 in the middle."""
    gap = in_points(verdict.figures["gap"])
    if gap.value is None or gap.low is None or gap.high is None:
        return None
    allowed = 100 * (verdict.allowed_gap or 0.0)
    limits = (-allowed, allowed) if allowed else ()
    reach = 10 * (math.floor(max(allowed, -gap.low, gap.high) / 10) + 1)
    row = Interval("Pass-rate gap, points", gap, tone_of(verdict, "gap"), limits)
    return intervals("The judge's pass rate minus the raters'", [row], (-reach, reach), "+.0f")


def _decision(calibration: Calibration, parts: Mapping[str, Gated]) -> str:
    raters = "a model's labels" if calibration.model_labelled else "the raters"
    names = []
    for name, part in parts.items():
        if part.decision == calibration.decision:
            names.append("the verdict" if name == "verdict" else name)
    if calibration.decision == "accepted":
        return f"The judge agrees with {raters} well enough on {_and(names)}."
    if calibration.decision == "rejected":
        return f"The judge does not agree with {raters} well enough on {_and(names)}."
    where = f" on {_and(names)}" if names else ""
    return f"It is not yet shown whether the judge agrees with {raters} well enough{where}."


def _by_subject(
    calibration: Calibration, lines_of: Callable[[Gated], Sequence[str]], general: Sequence[str]
) -> list[tuple[str, str]]:
    """Subjects and texts: first the parts that decided, with what holds for several said once."""
    subjects: dict[str, list[str]] = {}
    parts = calibration.parts
    for name in sorted(parts, key=lambda name: parts[name].decision != calibration.decision):
        for text in lines_of(parts[name]):
            subjects.setdefault(text, []).append(name)
    for text in general:
        subjects.setdefault(text, [])
    return [(", ".join(subject_names), text) for text, subject_names in subjects.items()]


def _and(names: Sequence[str]) -> str:
    if 1 < len(names) <= _MOST_NAMED:
        return f"{', '.join(names[:-1])} and {names[-1]}"
    return listed(names, _MOST_NAMED)


def _agreement(part: Gated, by_model: bool) -> Iterator[Interval]:
    if not part.n:
        return
    for name in _charted_figures(part):
        figure = part.figures.get(name)
        limits = (part.minimums[name],) if name in part.minimums else ()
        if figure and (limits or figure.value is not None):
            yield Interval(_NAMES[name], figure, tone_of(part, name), limits)
    if isinstance(part, CriterionCalibration) and part.humans and part.humans.spearman.value is not None:
        yield Interval("Raters' ceiling" if by_model else "Human ceiling", part.humans.spearman, "human")
        yield Interval("Judge, same test", part.humans.judge_spearman)


def _charted_figures(part: Gated) -> list[str]:
    """Those that have a minimum, or else the usual ones."""
    if part.minimums:
        return list(part.minimums)
    if isinstance(part, CriterionCalibration):
        return ["kappa", "exact"] if part.classes else ["spearman", "weighted_kappa"]
    return ["tpr", "tnr", "kappa"]


def _baselines(part: Gated) -> Iterator[Interval]:
    if not isinstance(part, CriterionCalibration) or not part.baselines:
        return
    yield Interval("Judge", part.figures["spearman"])
    for baseline in part.baselines:
        title = _NAMES.get(baseline.name, baseline.name)
        if baseline.reversed:
            title += " (reversed)"
        yield Interval(title, baseline.spearman, "soft")
