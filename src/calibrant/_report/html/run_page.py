"""The report of a run, and of its gate."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

from calibrant._answer import RELEASE, Finding
from calibrant._errors import counted
from calibrant._release.gate import Gate
from calibrant._release.requirements import Requirement
from calibrant._report.figures import stored_figure, with_interval
from calibrant._report.html.charts import (
    Bar,
    Interval,
    Measure,
    Measures,
    Tone,
    distribution,
    rate_strip,
    strip,
)
from calibrant._report.html.page import LIST_SCRIPTS, Link, items_link, render_page
from calibrant._report.html.run_items import items_data
from calibrant._results.run import Run, heading_of, summary_of
from calibrant._results.summary import CriterionSummary, Summary
from calibrant._results.verdicts import breaks_floor
from calibrant._rubric.schema import Criterion
from calibrant._rubric.verdict import under_floor
from calibrant._scale import TOLERANCE, Level
from calibrant._scoring.kinds import kind_of
from calibrant._stats.figure import Figure

_MOST_BARS = 11
_BINS = 5
_MOST_CHARTED_SLICES = 16
_MOST_CHARTED_MINIMUMS = 12
_MOST_ROWS = 200

_STATUSES = {
    "accepted": "This judge was shown to agree with the labels on this rubric.",
    "rejected": "This judge was shown not to agree with the labels. Do not rely on its figures.",
    "inconclusive": "The labels did not settle whether this judge agrees with them.",
    "stale": "The judge or the rubric has changed since it was calibrated.",
    "none": "No calibration of this judge on this rubric was found.",
}
_DECISIONS: dict[str, tuple[str, Tone]] = {
    "pass": ("met", "good"),
    "fail": ("missed", "bad"),
    "inconclusive": ("still open", "warn"),
    "not_applicable": ("n/a", "soft"),
}


def run_page(gate: Gate) -> str:
    run, heading = gate.run, heading_of(gate.run)
    summary = summary_of(run, gate.by)
    descriptions = {}
    charts = {}
    for criterion in run.rubric.criteria:
        descriptions[criterion.name] = kind_of(criterion).describe(criterion)
        charts[criterion.name] = _distribution(criterion, summary.criteria[criterion.name], run)

    slices = {}
    strips = {}
    for column, parts in summary.slices.items():
        ranked = _worst_first(parts)
        slices[column] = ranked[:_MOST_ROWS]
        strips[column] = [rate_strip(part.pass_rate) for _, part in ranked[:_MOST_CHARTED_SLICES]]

    return render_page(
        "run",
        [*LIST_SCRIPTS, "run.js"],
        items_data(run, gate.by),
        rubric=run.rubric,
        heading=heading,
        summary=summary,
        judges=heading.signature.judgment.judges,
        gate=gate,
        gated=gate.answer.words == RELEASE,
        link_of=_link_of,
        requirements=_requirement_rows(gate),
        acceptance=_STATUSES[run.acceptance],
        descriptions=descriptions,
        charts=charts,
        slices=slices,
        strips=strips,
        corpus={name: _whole_run(figures) for name, figures in heading.corpus.items()},
    )


def _link_of(finding: Finding) -> Link | None:
    """To the items behind a finding."""
    if finding.code in ("undetermined", "errors_could_decide"):
        return items_link("Show the items", {"verdict": "undetermined"})
    if finding.code != "minimum_missed":
        return None
    filters = (
        {"verdict": "fail"} if finding.values["criterion"] is None else {"order": f"worst:{finding.subject}"}
    )
    if where := finding.values["slice"]:
        filters[f"by.{where['column']}"] = where["value"]
    return items_link("Show the items", filters)


def _requirement_rows(gate: Gate) -> Measures:
    shown = enumerate(gate.unmet_first[:_MOST_ROWS])
    rows = [_requirement_row(one, charted=position < _MOST_CHARTED_MINIMUMS) for position, one in shown]
    return Measures(rows, len(gate.requirements))


def _requirement_row(held: Requirement, *, charted: bool) -> Measure:
    counts = [counted(held.items, "item")]
    if held.errors:
        counts.append(f"{held.errors:,} {'in error' if held.criterion else 'undetermined'}")
    if held.not_applicable:
        counts.append(f"{held.not_applicable:,} n/a")
    aside = f"{', '.join(counts)}. {held.note or ''}"
    word, tone = _DECISIONS[held.decision]
    spec, chart = held.number_format, None
    if charted:
        title = f"{with_interval(held.figure, spec)} against {held.minimum:{spec}}"
        chart = strip(title, Interval("", held.figure, tone, (held.minimum,)), held.ends)
    ends = (f"{held.ends[0]:g} worst", f"{held.ends[1]:g} best") if held.criterion else ("0%", "100%")
    return Measure(held.name, aside, held.decision, word, held.figure, spec, "", chart, ends)


def _distribution(criterion: Criterion, figures: CriterionSummary, run: Run) -> Markup:
    scale = criterion.scale
    if not scale.ordered:
        bars = _class_bars(criterion, figures)
    elif 0 < len(scale.levels) <= _MOST_BARS:
        bars = [_level_bar(criterion, level, figures) for level in scale.shown_levels]
    else:
        bars = _binned(criterion, run)
    if figures.not_applicable:
        bars.append(Bar("n/a", figures.not_applicable, "soft"))
    if figures.errors:
        bars.append(Bar("error", figures.errors, "warn"))
    return distribution(criterion.name, bars)


def _class_bars(criterion: Criterion, figures: CriterionSummary) -> list[Bar]:
    """The commonest first. With `expect` a class is good for some items only, and so has no colour."""
    bars = []
    for name, count in Counter(figures.levels).most_common():
        tone: Tone = "accent"
        if criterion.good:
            tone = "good" if name in criterion.good else "bad"
        bars.append(Bar(name, count, tone))
    if len(bars) <= _MOST_BARS:
        return bars
    shown, rest = bars[: _MOST_BARS - 1], bars[_MOST_BARS - 1 :]
    return [*shown, Bar(f"{len(rest)} others", sum(bar.count for bar in rest), "soft")]


def _level_bar(criterion: Criterion, level: Level, figures: CriterionSummary) -> Bar:
    count = figures.levels.get(str(level), 0)
    return Bar(str(level), count, "bad" if under_floor(criterion, level) else "accent")


def _binned(criterion: Criterion, run: Run) -> list[Bar]:
    """Fifths of the scale, the best on top. One is red only if every item in it broke the floor."""
    counts = Counter[int]()
    floored = Counter[int]()
    values = set()
    for result in run:
        judgment = result.criteria.get(criterion.name)
        if judgment is None or judgment.value is None:
            continue
        values.add(judgment.value)
        fifth = min(_BINS - 1, int(judgment.value * _BINS + TOLERANCE))
        counts[fifth] += 1
        if breaks_floor(criterion, judgment):
            floored[fifth] += 1
    bars = []
    for fifth, name in _bin_names(criterion, only_ends=values <= {0, 1}).items():
        all_floored = floored[fifth] == counts[fifth]
        bars.append(Bar(name, counts[fifth], "bad" if all_floored else "accent"))
    return bars


def _bin_names(criterion: Criterion, *, only_ends: bool) -> dict[int, str]:
    """The fifths to draw, the best first."""
    edges = [f"{criterion.scale.score_at(fifth / _BINS):g}" for fifth in range(_BINS + 1)]
    if only_ends:
        return {_BINS - 1: edges[-1], 0: edges[0]}
    return {fifth: f"{edges[fifth]}–{edges[fifth + 1]}" for fifth in reversed(range(_BINS))}


def _worst_first(parts: Mapping[str, Summary]) -> list[tuple[str, Summary]]:
    return sorted(parts.items(), key=lambda part: part[1].pass_rate.value or 0)


def _whole_run(figures: Mapping[str, Any]) -> dict[str, Figure]:
    found = {name.replace("_", " "): stored_figure(entry) for name, entry in figures.items()}
    return {name: figure for name, figure in found.items() if figure}
