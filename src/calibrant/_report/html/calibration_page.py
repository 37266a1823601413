"""The report of a calibration."""

import math
from collections.abc import Iterator
from itertools import chain
from pathlib import PurePath

from markupsafe import Markup

from calibrant._acceptance.decision import VERDICT
from calibrant._answer import Finding
from calibrant._calibration.result import Calibration, CriterionCalibration, PartCalibration
from calibrant._report.figures import in_points
from calibrant._report.html.charts import Interval, Tone, axis_for, heat_map, intervals
from calibrant._report.html.page import Link, glossary, render_page
from calibrant._report.text.calibration import bound_words

# In a chart, what a statistic measures comes before its name.
_CHART_TITLES = {
    "spearman": "Order (Spearman)",
    "kendall": "Order (Kendall)",
    "pearson": "Scores (Pearson)",
    "kappa": "Same answer (kappa)",
    "weighted_kappa": "Levels (weighted kappa)",
}
_TONES: dict[str, Tone] = {"met": "good", "open": "warn", "missed": "bad"}
# Each baseline's title, and its term.
_BASELINES = {
    "rouge_1": ("ROUGE-1", "rouge"),
    "rouge_2": ("ROUGE-2", "rouge"),
    "rouge_l": ("ROUGE-L", "rouge"),
    "bleu": ("BLEU", "bleu"),
    "chrf": ("chrF", "chrf"),
    "length": ("Length", "--baselines"),
}


def calibration_page(calibration: Calibration) -> str:
    parts = calibration.parts
    differing = [name for name, part in parts.items() if part.disagreements]
    # The part whose disagreements the page leads to.
    worst_part = min(differing, key=lambda name: parts[name].decision != calibration.decision, default=None)
    # The figures in the cards at the top, where the verdict has only what decides.
    charted = [name for part in calibration.criteria.values() if part.n for name in _charted_figures(part)]

    def link_of(finding: Finding) -> Link | None:
        is_about_it = finding.subject == worst_part and finding.code in ("low_agreement", "misses_failures")
        return Link("Show the items", "#disagreements") if is_about_it else None

    judges = calibration.judges
    if calibration.signature is None:  # a report is passed around, and its author's folders help no reader
        judges = tuple(PurePath(name).name for name in judges)
    return render_page(
        "calibration",
        calibration=calibration,
        rubric=calibration.rubric,
        link_of=link_of,
        charted=list(dict.fromkeys([*charted, *calibration.verdict.minimums])),
        worst_part=worst_part,
        corrected=any(part.unfitted for part in calibration.criteria.values()),
        bound_words=bound_words,
        in_points=in_points,
        judges=judges,
        charts=_charts(calibration),
        baseline_names=_BASELINES,
    )


def _tone(part: PartCalibration, statistic: str) -> Tone:
    return _TONES[part.checks[statistic].outcome] if statistic in part.checks else "accent"


def _charts(calibration: Calibration) -> dict[str, dict[str, Markup | None]]:
    """By part, and then by kind. Charts of one kind share an axis, so that they can be compared."""
    charts: dict[str, dict[str, Markup | None]] = {}
    for name, part in calibration.parts.items():
        charts[name] = dict.fromkeys(("agreement", "baselines", "fit", "gap", "confusion"))
        if part.confusion and part.n:
            charts[name]["confusion"] = heat_map(name, part.confusion, "Raters")
    charts[VERDICT]["gap"] = _gap_chart(calibration.verdict)
    criteria = calibration.criteria
    for kind, title, rows in (
        ("agreement", "{}", {VERDICT: list(_agreement(calibration.verdict))}),
        ("agreement", "{}", {name: list(_agreement(part)) for name, part in criteria.items()}),
        ("baselines", "Spearman on {}", {name: list(_baselines(part)) for name, part in criteria.items()}),
        ("fit", "Correcting {}", {name: list(_fitted(part)) for name, part in criteria.items()}),
    ):
        axis = axis_for(chain.from_iterable(rows.values()))
        for name, own in rows.items():
            charts[name][kind] = intervals(title.format(name), own, axis) if own else None
    return charts


def _gap_chart(verdict: PartCalibration) -> Markup | None:
    """On an axis of its own, with 0 in the middle."""
    gap = in_points(verdict.figures["gap"])
    if gap.value is None or gap.low is None or gap.high is None:
        return None
    allowed = 100 * verdict.checks["gap"].limit if "gap" in verdict.checks else 0.0
    limits = (-allowed, allowed) if allowed else ()
    reach = 10 * (math.floor(max(allowed, -gap.low, gap.high) / 10) + 1)
    row = Interval("Pass-rate gap, points", gap, _tone(verdict, "gap"), limits)
    return intervals("The judge's pass rate minus the raters'", [row], (-reach, reach), "+.0f")


def _row(title: str, part: PartCalibration, statistic: str) -> Interval:
    check = part.checks.get(statistic)
    return Interval(title, part.figures[statistic], _tone(part, statistic), (check.limit,) if check else ())


def _agreement(part: PartCalibration) -> Iterator[Interval]:
    for name in _charted_figures(part) if part.n else ():
        if name in part.minimums or part.figures[name].value is not None:
            yield _row(_CHART_TITLES.get(name, glossary()[name].title), part, name)
    if isinstance(part, CriterionCalibration) and part.humans and part.humans.spearman.value is not None:
        yield Interval("Rater vs. other raters", part.humans.spearman, "human")
        yield Interval("Judge vs. those raters", part.humans.judge_spearman)


def _charted_figures(part: PartCalibration) -> list[str]:
    """Those that have a minimum, or else the usual ones."""
    if part.minimums:
        return list(part.minimums)
    if isinstance(part, CriterionCalibration):
        return ["spearman", "weighted_kappa"] if part.ordered else ["kappa", "exact"]
    return ["tpr", "tnr", "kappa"]


def _fitted(part: CriterionCalibration) -> Iterator[Interval]:
    for name, before in part.unfitted.items():
        if part.figures[name].value is not None:
            after = _row(f"{glossary()[name].title}, {part.correction}", part, name)
            yield Interval(f"{glossary()[name].title}, raw", before, "soft", after.limits)
            yield after


def _baselines(part: CriterionCalibration) -> Iterator[Interval]:
    if part.baselines:
        yield Interval("Judge", part.figures["spearman"])
    for baseline in part.baselines:
        title, _ = _BASELINES[baseline.name]
        yield Interval(f"{title} (reversed)" if baseline.reversed else title, baseline.spearman, "soft")
