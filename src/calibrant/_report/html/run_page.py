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
from calibrant._report.html.charts import Bar, Interval, Measure, Tone, distribution, strip
from calibrant._report.html.page import LIST_SCRIPTS, Link, items_link, render_page
from calibrant._report.html.run_items import items_data
from calibrant._results.run import Run, heading_of, summary_of, unaccepted
from calibrant._results.summary import CriterionSummary
from calibrant._results.table import judgment_of
from calibrant._results.verdicts import breaks_floor
from calibrant._rubric.schema import Criterion
from calibrant._rubric.verdict import under_floor
from calibrant._scale import TOLERANCE
from calibrant._scoring.kinds import kind_of
from calibrant._stats.figure import Figure

_MOST_BARS = 11
_BINS = 5

_ACCEPTED = "This judge was shown to agree with the labels on this rubric."
_DECISIONS: dict[str, tuple[str, Tone]] = {
    "pass": ("met", "good"),
    "fail": ("missed", "bad"),
    "inconclusive": ("still open", "warn"),
    "not_applicable": ("n/a", "soft"),
}


def run_page(gate: Gate) -> str:
    run, heading = gate.run, heading_of(gate.run)
    summary = summary_of(run, gate.by)
    criteria = run.rubric.criteria
    slices = {
        column: sorted(parts.items(), key=lambda part: part[1].pass_rate.value or 0)
        for column, parts in summary.slices.items()
    }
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
        requirements=[_requirement_row(one) for one in gate.unmet_first],
        acceptance=_ACCEPTED if run.acceptance == "accepted" else unaccepted(heading.acceptance).message,
        descriptions={own.name: kind_of(own).describe(own) for own in criteria},
        charts={own.name: _distribution(own, summary.criteria[own.name], run) for own in criteria},
        slices=slices,
        rate_strip=lambda rate: strip(with_interval(rate, ".0%"), Interval("", rate), (0, 1)),
        corpus={name: _whole_run(figures) for name, figures in heading.corpus.items()},
    )


def _link_of(finding: Finding) -> Link | None:
    """To the items behind a finding."""
    is_missed, criterion = finding.code == "minimum_missed", finding.values.get("criterion")
    if not is_missed and finding.code not in ("undetermined", "errors_could_decide"):
        return None
    filters = {"verdict": "fail" if is_missed else "undetermined"}
    if criterion:
        filters = {"order": f"worst:{criterion}"} if is_missed else {"outcome": f"{criterion}:error"}
    if where := finding.values.get("slice"):
        filters[f"by.{where['column']}"] = where["value"]
    return items_link("Show the items", filters)


def _requirement_row(held: Requirement) -> Measure:
    counts = [counted(held.items, "item")]
    if held.errors:
        counts.append(f"{held.errors:,} {'in error' if held.criterion else 'undetermined'}")
    if held.not_applicable:
        counts.append(f"{held.not_applicable:,} n/a")
    aside = f"{', '.join(counts)}. {held.note or ''}"
    word, tone = _DECISIONS[held.decision]
    spec = held.number_format
    title = f"{with_interval(held.figure, spec)} against {held.minimum:{spec}}"
    chart = strip(title, Interval("", held.figure, tone, (held.minimum,)), held.ends)
    ends = (f"{held.ends[0]:g} worst", f"{held.ends[1]:g} best") if held.criterion else ("0%", "100%")
    return Measure(held.name, aside, held.decision, word, held.figure, spec, "", chart, ends)


def _distribution(criterion: Criterion, figures: CriterionSummary, run: Run) -> Markup:
    scale = criterion.scale
    if not scale.ordered:
        bars = _class_bars(criterion, figures)
    elif 0 < len(scale.levels) <= _MOST_BARS:
        bars = [
            Bar(str(level), figures.levels[str(level)], "bad" if under_floor(criterion, level) else "accent")
            for level in scale.shown_levels
        ]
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


def _binned(criterion: Criterion, run: Run) -> list[Bar]:
    """Fifths of the scale, the best on top. One is red only if every item in it broke the floor."""
    floored: dict[int, list[bool]] = {fifth: [] for fifth in range(_BINS)}  # an entry for each item
    only_ends = True
    for judgment in (judgment_of(result, criterion) for result in run):
        if judgment.value is not None:
            fifth = min(_BINS - 1, int(judgment.value * _BINS + TOLERANCE))
            floored[fifth].append(breaks_floor(criterion, judgment))
            only_ends = only_ends and judgment.value in (0, 1)
    edges = [f"{criterion.scale.score_at(fifth / _BINS):g}" for fifth in range(_BINS + 1)]
    names = {fifth: f"{edges[fifth]}–{edges[fifth + 1]}" for fifth in reversed(range(_BINS))}
    if only_ends:
        names = {_BINS - 1: edges[-1], 0: edges[0]}
    return [Bar(names[at], len(floored[at]), "bad" if all(floored[at]) else "accent") for at in names]


def _whole_run(figures: Mapping[str, Any]) -> dict[str, Figure]:
    found = {name.replace("_", " "): stored_figure(entry) for name, entry in figures.items()}
    return {name: figure for name, figure in found.items() if figure}
