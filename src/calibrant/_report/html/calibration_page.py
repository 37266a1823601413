"""The report of a calibration."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePath

from markupsafe import Markup

from calibrant._calibration.result import Calibration, CriterionCalibration, Gated
from calibrant._errors import listed
from calibrant._report.html.charts import Interval, axis_for, heat_map, intervals
from calibrant._report.html.page import render_page
from calibrant._report.html.svg import Tone
from calibrant._scale import TOLERANCE
from calibrant._stats.figure import Figure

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
    "rouge_1": "ROUGE-1",
    "rouge_2": "ROUGE-2",
    "rouge_l": "ROUGE-L",
    "bleu": "BLEU",
    "chrf": "chrF",
    "length": "Length",
}


@dataclass(frozen=True)
class _Charts:
    agreement: Markup | None
    confusion: Markup | None
    baselines: Markup | None


def calibration_page(calibration: Calibration) -> str:
    parts: dict[str, Gated] = {**calibration.criteria, "verdict": calibration.verdict}
    rows = {
        name: list(_agreement(part, calibration.model_labelled)) for name, part in parts.items() if part.n
    }
    baselines = {name: list(_baselines(part)) for name, part in parts.items()}
    shared = axis_for(row for name in calibration.criteria for row in rows.get(name, ()))
    axes = {**dict.fromkeys(calibration.criteria, shared), "verdict": axis_for(rows.get("verdict", ()))}
    baseline_axis = axis_for(chain(*baselines.values()))
    charts = {
        name: _Charts(
            intervals(name, rows[name], axes[name]) if rows.get(name) else None,
            heat_map(name, part.confusion, "Raters") if part.confusion and part.n else None,
            intervals(f"Spearman on {name}", baselines[name], baseline_axis) if baselines[name] else None,
        )
        for name, part in parts.items()
    }
    return render_page(
        "calibration",
        calibration=calibration,
        rubric=calibration.rubric,
        decision=_decision(calibration, parts),
        reasons=_by_subject(calibration.reasons, parts),
        advice=_by_subject(calibration.advice, parts),
        # A report is passed around, and the folders of its author are of no use to its readers.
        judges=[name if calibration.signature else PurePath(name).name for name in calibration.judges],
        charts=charts,
        names=_NAMES,
    )


def _decision(calibration: Calibration, parts: Mapping[str, Gated]) -> str:
    raters = "a model's labels" if calibration.model_labelled else "the raters"
    named = {
        decision: _and(
            [n if n != "verdict" else "the verdict" for n, p in parts.items() if p.decision == decision]
        )
        for decision in ("accepted", "rejected", "inconclusive")
    }
    if calibration.decision == "accepted":
        return f"The judge agrees with {raters} well enough on {named['accepted']}."
    if calibration.decision == "rejected":
        return f"The judge does not agree with {raters} well enough on {named['rejected']}."
    where = f" on {named['inconclusive']}" if named["inconclusive"] else ""
    return f"It is not yet shown whether the judge agrees with {raters} well enough{where}."


def _by_subject(lines: Iterable[str], names: Container[str]) -> list[tuple[str, str]]:
    """Lines such as `tone: Label more` as subject and text, with what holds for several said once."""
    subjects: dict[str, list[str]] = {}
    for line in lines:
        name, _, text = line.partition(": ")
        if name in names:
            subjects.setdefault(text, []).append(name)
        else:
            subjects.setdefault(line, [])
    return [(", ".join(own), text) for text, own in subjects.items()]


def _and(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if 1 < len(names) <= 6 else listed(names, 6)


def _agreement(part: Gated, by_model: bool) -> Iterator[Interval]:
    usual = (
        ("spearman", "weighted_kappa") if isinstance(part, CriterionCalibration) else ("tpr", "tnr", "kappa")
    )
    for name in part.minimums or usual:
        figure, minimum = part.figures.get(name), part.minimums.get(name)
        if figure and (minimum is not None or figure.value is not None):
            yield Interval(_NAMES[name], figure, _tone(figure, minimum), minimum)
    if isinstance(part, CriterionCalibration) and part.humans and part.humans.spearman.value is not None:
        yield Interval("Raters' ceiling" if by_model else "Human ceiling", part.humans.spearman, "human")
        yield Interval("Judge, same test", part.humans.judge_spearman)


def _tone(figure: Figure, minimum: float | None) -> Tone:
    if minimum is None or figure.low is None or figure.high is None:
        return "accent"
    return (
        "good"
        if figure.low >= minimum - TOLERANCE
        else "bad"
        if figure.high < minimum - TOLERANCE
        else "warn"
    )


def _baselines(part: Gated) -> Iterator[Interval]:
    if isinstance(part, CriterionCalibration) and part.baselines:
        yield Interval("Judge", part.figures["spearman"])
        for baseline in part.baselines:
            title = _NAMES.get(baseline.name, baseline.name) + " (reversed)" * baseline.reversed
            yield Interval(title, baseline.spearman, "soft")
