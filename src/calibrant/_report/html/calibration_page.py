"""The report of a calibration."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import quote

from calibrant._answer import Finding
from calibrant._calibration.diagnostics import commonest_differences
from calibrant._calibration.result import Calibration, CriterionCalibration, PartCalibration
from calibrant._data.images import MARKER, images_in
from calibrant._report.figures import in_points
from calibrant._report.html.charts import Interval, Tone, strip
from calibrant._report.html.images import embedded
from calibrant._report.html.page import Link, glossary, render_page
from calibrant._report.text.calibration import bound_words, corrections, scope
from calibrant._scale import TOLERANCE

# In a chart, what a statistic measures comes before its name.
_CHART_TITLES = {
    "spearman": "Order (Spearman)",
    "kendall": "Order (Kendall)",
    "pearson": "Scores (Pearson)",
    "kappa": "Same answer (kappa)",
    "weighted_kappa": "Levels (weighted kappa)",
}
_SEEN_IN_ITEMS = ("low_agreement", "misses_failures", "pass_rate_gap")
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


class Chart(NamedTuple):
    rows: Sequence[tuple[str, Interval]]  # each with the term that explains it
    ticks: Sequence[float]
    spec: str = ".2f"


def calibration_page(calibration: Calibration) -> str:
    parts = calibration.parts
    differing = [name for name, part in parts.items() if part.disagreements]
    # The part whose disagreements the page leads to.
    worst_part = min(differing, key=lambda name: parts[name].decision != calibration.decision, default=None)
    texts = [text for part in parts.values() for row in part.disagreements for text in row.texts.values()]
    images = embedded([image for text in texts for image in images_in(text)])

    def link_of(finding: Finding) -> Link | None:
        if finding.subject in differing and finding.code in _SEEN_IN_ITEMS:
            return Link("Show the items", f"#disagreements-{quote(str(finding.subject))}")
        return None

    judges = calibration.judges
    if calibration.signature is None:  # a report is passed around, and its author's folders help no reader
        judges = tuple(PurePath(name).name for name in judges)
    return render_page(
        "calibration",
        calibration=calibration,
        rubric=calibration.rubric,
        link_of=link_of,
        worst_part=worst_part,
        corrections=list(corrections(calibration, verbose=True)),
        bound_words=bound_words,
        in_points=in_points,
        judges=judges,
        scope=scope(calibration, judges),
        strip=strip,
        marker=MARKER,
        images=images,
        commonest_differences=commonest_differences,
        agreement=_agreement_charts(parts),
        gap=_gap_chart(calibration.verdict),
        baseline_names=_BASELINES,
    )


def _agreement_charts(parts: Mapping[str, PartCalibration]) -> dict[str, Chart]:
    """On one axis: from 0 to 1, or from lower where a figure or a minimum does."""
    rows = {name: list(_agreement(part)) for name, part in parts.items() if part.n}
    ends = [end for own in rows.values() for _, row in own for end in (row.figure.low or 0.0, *row.limits)]
    ticks = [quarter / 4 for quarter in range(math.floor(4 * min([0.0, *ends]) + TOLERANCE), 5)]
    return {name: Chart(own, ticks) for name, own in rows.items() if own}


def _gap_chart(verdict: PartCalibration) -> Chart | None:
    gap, check = in_points(verdict.figures["gap"]), verdict.checks.get("gap")
    if gap.value is None or gap.low is None or gap.high is None:
        return None
    limits = (-100 * check.limit, 100 * check.limit) if check else ()
    step = 10 * (math.floor(max(-gap.low, gap.high, *limits) / 20) + 1)
    row = Interval("Pass-rate gap, points", gap, _TONES[check.outcome] if check else "accent", limits)
    return Chart([("gap", row)], range(-2 * step, 3 * step, step), "+.1f")


def _agreement(part: PartCalibration) -> Iterator[tuple[str, Interval]]:
    """The figures that have a minimum, or else the usual ones."""
    usual = ["tpr", "tnr", "kappa"]
    if isinstance(part, CriterionCalibration):
        usual = ["spearman", "weighted_kappa"] if part.ordered else ["kappa", "exact"]
    for name in part.minimums or usual:
        title, figure = _CHART_TITLES.get(name, glossary()[name].title), part.figures[name]
        if check := part.checks.get(name):
            yield name, Interval(title, figure, _TONES[check.outcome], (check.limit,))
        elif figure.value is not None:
            yield name, Interval(title, figure)
    if isinstance(part, CriterionCalibration) and part.humans and part.humans.spearman.value is not None:
        yield "humans", Interval("Rater vs. other raters", part.humans.spearman, "human")
        yield "humans", Interval("Judge vs. those raters", part.humans.judge_spearman)
