"""The report of a calibration."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePath

from markupsafe import Markup

from calibrant._calibration.result import Calibration, CriterionCalibration, Gated, VerdictCalibration
from calibrant._report.figures import in_points
from calibrant._report.html.calibration_words import calibration_answer, fit_sentence, part_findings
from calibrant._report.html.charts import Interval, axis_for, heat_map, intervals
from calibrant._report.html.page import glossary, render_page
from calibrant._report.html.standing import bound_words, gap_sentence, tone_of

# In a chart, what a statistic measures comes before its name.
_CHART_TITLES = {
    "spearman": "Order (Spearman)",
    "kendall": "Order (Kendall)",
    "pearson": "Scores (Pearson)",
    "kappa": "Same answer (kappa)",
    "weighted_kappa": "Levels (weighted kappa)",
}
# Each baseline's title, and its term.
_BASELINES = {
    "rouge_1": ("ROUGE-1", "rouge"),
    "rouge_2": ("ROUGE-2", "rouge"),
    "rouge_l": ("ROUGE-L", "rouge"),
    "bleu": ("BLEU", "bleu"),
    "chrf": ("chrF", "chrf"),
    "length": ("Length", "--baselines"),
}


@dataclass(frozen=True)
class _Charts:
    agreement: Markup | None
    gap: Markup | None
    confusion: Markup | None
    baselines: Markup | None
    fit: Markup | None


def calibration_page(calibration: Calibration) -> str:
    parts = calibration.parts
    bounds = {}
    for name, part in parts.items():
        bounds[name] = {statistic: bound_words(part, statistic) for statistic in part.deciding}
    return render_page(
        "calibration",
        calibration=calibration,
        rubric=calibration.rubric,
        answer=calibration_answer(calibration),
        part_findings={name: part_findings(calibration, name) for name in parts},
        charted=_summarised_figures(calibration),
        worst_part=_worst_part(calibration),
        bounds=bounds,
        gap_sentence=gap_sentence(calibration.verdict),
        in_points=in_points,
        fit_sentence=fit_sentence,
        judges=_judge_names(calibration),
        charts=_charts(calibration, parts),
        baseline_names=_BASELINES,
    )


def _judge_names(calibration: Calibration) -> list[str]:
    if calibration.signature:
        return list(calibration.judges)
    # A report is passed around, and the folders of its author are of no use to its readers.
    return [PurePath(name).name for name in calibration.judges]


def _charts(calibration: Calibration, parts: Mapping[str, Gated]) -> dict[str, _Charts]:
    agreement = {name: list(_agreement(part)) for name, part in parts.items()}
    baselines = {name: list(_baselines(part)) for name, part in parts.items()}
    fits = {name: list(_fitted(part)) for name, part in parts.items()}
    fit_axis = axis_for(chain.from_iterable(fits.values()))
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
        fit_chart = intervals(f"Fitting {name}", fits[name], fit_axis) if fits[name] else None
        gap_chart = _gap_chart(part) if isinstance(part, VerdictCalibration) else None
        charts[name] = _Charts(agreement_chart, gap_chart, confusion_chart, baseline_chart, fit_chart)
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


def _summarised_figures(calibration: Calibration) -> list[str]:
    """Those in the cards at the top, where the verdict has only what decides."""
    names: list[str] = []
    for part in calibration.criteria.values():
        if part.n:
            names += _charted_figures(part)
    return list(dict.fromkeys([*names, *calibration.verdict.minimums]))


def _worst_part(calibration: Calibration) -> str | None:
    """The one whose disagreements the next step leads to."""
    differing = {name: part for name, part in calibration.parts.items() if part.disagreements}
    return min(differing, key=lambda name: differing[name].decision != calibration.decision, default=None)


def _agreement(part: Gated) -> Iterator[Interval]:
    if not part.n:
        return
    for name in _charted_figures(part):
        figure = part.figures.get(name)
        limits = (part.minimums[name],) if name in part.minimums else ()
        if figure and (limits or figure.value is not None):
            yield Interval(
                _CHART_TITLES.get(name, glossary()[name].title), figure, tone_of(part, name), limits
            )
    if isinstance(part, CriterionCalibration) and part.humans and part.humans.spearman.value is not None:
        yield Interval("Rater vs. other raters", part.humans.spearman, "human")
        yield Interval("Judge vs. those raters", part.humans.judge_spearman)


def _charted_figures(part: Gated) -> list[str]:
    """Those that have a minimum, or else the usual ones."""
    if part.minimums:
        return list(part.minimums)
    if isinstance(part, CriterionCalibration):
        return ["kappa", "exact"] if part.classes else ["spearman", "weighted_kappa"]
    return ["tpr", "tnr", "kappa"]


def _fitted(part: Gated) -> Iterator[Interval]:
    if not isinstance(part, CriterionCalibration):
        return
    for name, before in part.unfitted.items():
        if part.figures[name].value is None:
            continue
        limits = (part.minimums[name],) if name in part.minimums else ()
        yield Interval(f"{glossary()[name].title}, unfitted", before, "soft", limits)
        yield Interval(f"{glossary()[name].title}, fitted", part.figures[name], tone_of(part, name), limits)


def _baselines(part: Gated) -> Iterator[Interval]:
    if not isinstance(part, CriterionCalibration) or not part.baselines:
        return
    yield Interval("Judge", part.figures["spearman"])
    for baseline in part.baselines:
        title, _ = _BASELINES[baseline.name]
        if baseline.reversed:
            title += " (reversed)"
        yield Interval(title, baseline.spearman, "soft")
