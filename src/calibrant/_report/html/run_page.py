"""The report of a run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from calibrant._report.html.charts import Bar, distribution, rate_strip
from calibrant._report.html.page import render_page
from calibrant._report.html.run_items import items_data
from calibrant._results.run import Run, heading_of, summary_of
from calibrant._results.signature import drift_notes
from calibrant._results.summary import CriterionSummary, Summary
from calibrant._results.verdicts import breaks_floor
from calibrant._rubric.schema import Criterion
from calibrant._rubric.verdict import under_floor
from calibrant._scale import TOLERANCE
from calibrant._scoring.kinds import kind_of
from calibrant._stats.figure import Figure

_MOST_BARS = 11
_BINS = 5
_MOST_CHARTED_SLICES = 16
_MOST_SLICES = 200

_ACCEPTANCE = {
    "accepted": "This judge was shown to agree with the labels on this rubric.",
    "rejected": "This judge was shown not to agree with the labels. Do not rely on these figures.",
    "inconclusive": "The labels did not settle whether this judge agrees with them.",
    "stale": "The judge or the rubric has changed since it was calibrated.",
    "none": "This judge has not been calibrated on this rubric.",
}


def run_page(run: Run, by: Sequence[str]) -> str:
    heading, summary = heading_of(run), summary_of(run, by)
    judges = heading.signature.judgment.judges
    no_judge = not judges and heading.acceptance.status == "none"
    slices = {column: _worst_first(parts) for column, parts in summary.slices.items()}
    return render_page(
        "run",
        ["item.js", "run.js"],
        items_data(run, by),
        rubric=run.rubric,
        heading=heading,
        summary=summary,
        judges=judges,
        warnings=drift_notes(heading.signature),
        acceptance="No judge was called." if no_judge else _ACCEPTANCE[heading.acceptance.status],
        descriptions={c.name: kind_of(c).describe(c) for c in run.rubric.criteria},
        charts={c.name: _distribution(c, summary.criteria[c.name], run) for c in run.rubric.criteria},
        slices={column: parts[:_MOST_SLICES] for column, parts in slices.items()},
        strips={
            column: [rate_strip(part.pass_rate) for _, part in parts[:_MOST_CHARTED_SLICES]]
            for column, parts in slices.items()
        },
        corpus={name: _whole_run(figures) for name, figures in heading.corpus.items()},
    )


def _distribution(criterion: Criterion, figures: CriterionSummary, run: Run) -> Markup:
    scale = criterion.scale
    if scale and len(scale.levels) <= _MOST_BARS:
        bars = [
            Bar(
                str(level),
                figures.levels.get(str(level), 0),
                "bad" if under_floor(criterion, level) else "accent",
            )
            for level in reversed(scale.levels)
        ]
    else:
        bars = _binned(criterion, run)
    bars += [Bar("n/a", figures.not_applicable, "soft")] if figures.not_applicable else []
    bars += [Bar("error", figures.errors, "warn")] if figures.errors else []
    return distribution(criterion.name, bars)


def _binned(criterion: Criterion, run: Run) -> list[Bar]:
    """Fifths of the scale, the best on top. One is red only if every item in it broke the floor."""
    counts, floored = Counter[int](), Counter[int]()
    values = set()
    for result in run:
        if (judgment := result.criteria.get(criterion.name)) and judgment.value is not None:
            fifth = min(_BINS - 1, int(judgment.value * _BINS + TOLERANCE))
            counts[fifth] += 1
            floored[fifth] += breaks_floor(criterion, judgment)
            values.add(judgment.value)
    worst, best = (criterion.scale.scores[0], criterion.scale.scores[-1]) if criterion.scale else (0, 1)
    edges = [f"{worst + (best - worst) * fifth / _BINS:g}" for fifth in range(_BINS + 1)]
    names = {fifth: f"{edges[fifth]}–{edges[fifth + 1]}" for fifth in reversed(range(_BINS))}
    if values <= {0, 1}:
        names = {_BINS - 1: edges[-1], 0: edges[0]}
    return [Bar(name, counts[i], "bad" if floored[i] == counts[i] else "accent") for i, name in names.items()]


def _worst_first(parts: Mapping[str, Summary]) -> list[tuple[str, Summary]]:
    return sorted(parts.items(), key=lambda part: part[1].pass_rate.value or 0)


def _whole_run(figures: Mapping[str, Any]) -> dict[str, Figure]:
    """A metric's figures that are no mean over items, such as corpus BLEU."""
    return {
        name.replace("_", " "): Figure(own["value"], own["low"], own["high"])
        for name, own in figures.items()
        if isinstance(own, Mapping) and {"value", "low", "high"} <= own.keys()
    }
