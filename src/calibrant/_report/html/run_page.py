"""The report of a run, and of its gate."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from calibrant._release.gate import Gate
from calibrant._report.html.charts import Bar, Tone, distribution, rate_strip
from calibrant._report.html.gate_words import STANDINGS, refusal_answer, run_answer
from calibrant._report.html.measures import requirement_rows
from calibrant._report.html.page import LIST_SCRIPTS, render_page
from calibrant._report.html.run_items import items_data
from calibrant._results.acceptance import Acceptance
from calibrant._results.run import Run, heading_of, summary_of
from calibrant._results.summary import CriterionSummary, Summary
from calibrant._results.verdicts import breaks_floor
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.verdict import under_floor
from calibrant._scale import TOLERANCE, Level
from calibrant._scoring.kinds import kind_of
from calibrant._stats.figure import Figure

_MOST_BARS = 11
_BINS = 5
_MOST_CHARTED_SLICES = 16
_MOST_SLICES = 200


def run_page(run: Run, by: Sequence[str], gate: Gate | None = None) -> str:
    heading = heading_of(run)
    summary = summary_of(run, by)
    judges = heading.signature.judgment.judges
    acceptance = STANDINGS[heading.acceptance.status]
    if not judges and heading.acceptance.status == "none":
        acceptance = "No judge was called."
    elif gate is not None and gate.accepted_since:
        acceptance += " It has been accepted since this run was scored."

    descriptions = {}
    charts = {}
    for criterion in run.rubric.criteria:
        descriptions[criterion.name] = kind_of(criterion).describe(criterion)
        charts[criterion.name] = _distribution(criterion, summary.criteria[criterion.name], run)

    slices = {}
    strips = {}
    for column, parts in summary.slices.items():
        ranked = _worst_first(parts)
        slices[column] = ranked[:_MOST_SLICES]
        strips[column] = [rate_strip(part.pass_rate) for _, part in ranked[:_MOST_CHARTED_SLICES]]

    return render_page(
        "run",
        [*LIST_SCRIPTS, "run.js"],
        items_data(run, by),
        rubric=run.rubric,
        heading=heading,
        summary=summary,
        judges=judges,
        gate=gate,
        answer=run_answer(run, summary, gate),
        requirements=None if gate is None else requirement_rows(gate, run.rubric),
        acceptance=acceptance,
        descriptions=descriptions,
        charts=charts,
        slices=slices,
        strips=strips,
        corpus={name: _whole_run(figures) for name, figures in heading.corpus.items()},
    )


def refusal_page(rubric: Rubric, acceptance: Acceptance) -> str:
    """For a run that `--require-accepted` stopped, so that an earlier page does not stand for it."""
    return render_page("refusal", rubric=rubric, answer=refusal_answer(acceptance))


def _distribution(criterion: Criterion, figures: CriterionSummary, run: Run) -> Markup:
    scale = criterion.scale
    if criterion.classes:
        bars = _class_bars(criterion, figures)
    elif scale and len(scale.levels) <= _MOST_BARS:
        bars = [_level_bar(criterion, level, figures) for level in reversed(scale.levels)]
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
    scores = criterion.scale.scores if criterion.scale else (0, 1)
    worst, best = scores[0], scores[-1]
    edges = [f"{worst + (best - worst) * fifth / _BINS:g}" for fifth in range(_BINS + 1)]
    if only_ends:
        return {_BINS - 1: edges[-1], 0: edges[0]}
    return {fifth: f"{edges[fifth]}–{edges[fifth + 1]}" for fifth in reversed(range(_BINS))}


def _worst_first(parts: Mapping[str, Summary]) -> list[tuple[str, Summary]]:
    return sorted(parts.items(), key=lambda part: part[1].pass_rate.value or 0)


def _whole_run(figures: Mapping[str, Any]) -> dict[str, Figure]:
    """A metric's figures that are no mean over items, such as corpus BLEU."""
    with_intervals = {}
    for name, entry in figures.items():
        if isinstance(entry, Mapping) and {"value", "low", "high"} <= entry.keys():
            with_intervals[name.replace("_", " ")] = Figure(entry["value"], entry["low"], entry["high"])
    return with_intervals
