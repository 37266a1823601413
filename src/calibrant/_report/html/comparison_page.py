"""The report of a comparison."""

from collections.abc import Container, Iterable, Sequence
from typing import Any

from calibrant._answer import Finding
from calibrant._errors import counted
from calibrant._release.compare import Comparison
from calibrant._release.comparison import FAILING, HOLDING, Difference, Row
from calibrant._report.figures import in_points, scaled, with_interval
from calibrant._report.html.charts import Interval, Measure, Tone, strip
from calibrant._report.html.differences import differences
from calibrant._report.html.page import LIST_SCRIPTS, Link, items_link, render_page
from calibrant._report.html.run_items import ItemEntries, criteria_data
from calibrant._report.text.compare import FINDING_WORDS, labelled_pairs, shown_rows
from calibrant._results.judgment import Judgment, Result
from calibrant._results.run import heading_of
from calibrant._results.table import CRITERIA, OVERALL, PASS_RATE, level_spec, slice_of, spoken
from calibrant._scale import TOLERANCE
from calibrant._stats.figure import Figure

_LEAST_MOVE = 0.05  # of a criterion's range: a probability-weighted score never repeats exactly
_STATUSES = {
    **dict.fromkeys(FAILING, "fail"),
    **dict.fromkeys(HOLDING, "inconclusive"),
    "improvement": "pass",
}
_TONES: dict[str, Tone] = {"pass": "good", "fail": "bad", "inconclusive": "warn", "none": "accent"}


def comparison_page(comparison: Comparison) -> str:
    base, new = comparison.runs
    data = None if comparison.unpaired else _changed_items(comparison)
    items = len(data["items"]) if data else 0
    rows, tolerance = shown_rows(comparison), comparison.tolerance or 0.0
    whole = [row for row in rows if not row.column]
    judged = [Row(*named) for named in comparison.judge.figures.items()] if comparison.judge else []
    wrong = {finding.subject for finding in comparison.findings if finding.code == "judge_wrong"}
    return render_page(
        "comparison",
        [*LIST_SCRIPTS, "comparison.js"] if items else [],
        data if items else None,
        rubric=new.rubric,
        runs={"Base": (heading_of(base), len(base)), "New": (heading_of(new), len(new))},
        link_of=_link_to_items if items else None,
        next_link=_link_to_next(comparison) if items else None,
        whole=_measures(whole, tolerance, beside=judged),
        by_judge=_measures(judged, tolerance, beside=whole, wrong=wrong),
        labelled=comparison.judge and labelled_pairs(comparison),
        sliced=_measures([row for row in rows if row.slice is not None], tolerance),
        same_mix=_measures([row for row in rows if row.column and row.slice is None], tolerance),
        tolerance=tolerance,
        pairs=(comparison.judge or comparison).pass_rate.pairs,
        listed=items,
        comparison=comparison,
        least_move=_LEAST_MOVE,
    )


def _link_to_items(finding: Finding) -> Link | None:
    if finding.code == "judge_wrong":
        return items_link("Show the items", {"judge": str(finding.subject), "order": "apart"})
    if finding.code not in (*FAILING, *HOLDING) or "figure" not in finding.values:
        return None
    figure, column = finding.values["figure"], finding.values["column"]
    move = "unknown" if finding.code == "open" else "worse"
    filters = {"criterion": f"{spoken(figure)}:{move}"} if figure.startswith(CRITERIA) else {"change": move}
    if column:
        filters[f"by.{column}"] = finding.values["slice"]
    return items_link("Show the items", filters)


def _link_to_next(comparison: Comparison) -> Link | None:
    """Where the next step is to read this page's items."""
    answer = comparison.answer
    if answer.decision == "fail" and answer.obstacles[0].code in FAILING:
        return items_link("Show all that got worse", {"change": "worse"})
    wrong = [one for one in answer.findings if one.code == "judge_wrong"]
    return _link_to_items(wrong[0]) if wrong and not any(one.remedy for one in answer.obstacles) else None


def _measures(
    rows: Sequence[Row], tolerance: float, beside: Sequence[Row] = (), wrong: Container[object] | None = None
) -> list[Measure]:
    """The charts share one axis with those `beside` them, in shares of each range, with worse on the left.

    With `wrong`, the rows are a judge's that decide nothing, and those are the figures that it got wrong.
    """
    shares = [_share_of_range(row.difference) for row in (*rows, *beside)]
    reach = max(0.05, 1.2 * tolerance, *(abs(end or 0.0) for own in shares for end in (own.low, own.high)))
    return [_measure(row, reach, tolerance, wrong) for row in rows]


def _measure(row: Row, reach: float, tolerance: float, wrong: Container[object] | None) -> Measure:
    difference = row.difference
    share = _share_of_range(difference)
    # A gain is no finding where the outputs have moved, items are missing, or there are many figures.
    has_risen = not difference.finding and min(share.low or 0.0, share.high or 0.0) > 0
    word = FINDING_WORDS.get(difference.finding or "", "possibly better" if has_risen else "no clear change")
    status = _STATUSES.get(difference.finding or "", "none")
    if not difference.gated:
        word, status = f"{word}, not gated", "none"
    if wrong is not None:
        word, status = ("wrong", "inconclusive") if row.figure in wrong else (word, "none")
    is_rate = row.figure == PASS_RATE
    figure, spec, unit = (in_points(difference), "+.1f", "points") if is_rate else (difference, "+.2f", "")
    interval = Interval("", share, _TONES[status], (-tolerance,))
    chart = strip(with_interval(figure, spec), interval, (-reach, reach))
    name = ("overall score" if row.figure == OVERALL else spoken(row.figure)) + row.place
    return Measure(name, _aside(row), status, word, figure, spec, unit, chart, ("worse", "same", "better"))


def _aside(row: Row) -> str:
    difference, spec, notes = row.difference, level_spec(row.figure), []
    if difference.base is not None and difference.new is not None:
        notes.append(f"{difference.base:{spec}} before, {difference.new:{spec}} now")
    if row.figure != PASS_RATE:
        notes.append("{:g} is worst and {:g} best".format(*difference.ends))
    if difference.items:
        notes.append(f"{counted(difference.items['base'], 'item')} before, {difference.items['new']:,} now")
    elif difference.pairs:
        notes.append(counted(difference.pairs, "item"))
    if difference.errors:
        notes.append(f"{difference.errors:,} with errors")
    if difference.not_applicable:
        notes.append(f"{difference.not_applicable:,} n/a")
    return "; ".join(notes)


def _share_of_range(difference: Difference) -> Figure:
    worst, best = difference.ends
    return scaled(difference, 1 / (best - worst))


def _changed_items(comparison: Comparison) -> dict[str, Any]:
    (base, new), by, entries = comparison.runs, list(comparison.slices), ItemEntries()

    def sides(before: Result, after: Result) -> dict[str, Any]:
        moves = _moves(before, after, comparison.criteria)
        return {"moves": moves, "base": entries.entry(base, before), "new": entries.entry(new, after)}

    def item(before: Result, after: Result) -> dict[str, Any]:
        own = {"id": after.id, "slices": [slice_of(after, column) for column in by], **sides(before, after)}
        if comparison.judge:
            own["judge"] = sides(base[after.id], new[after.id])
        was, now = (entries.texts(own.get("judge", own)[side]) for side in ("base", "new"))
        changed = (name for name in now if name in was and was[name] != now[name])
        return own | {"differences": {name: differences(was[name], now[name]) for name in changed}}

    pairs: Iterable[tuple[Result, ...]]
    if comparison.judge and comparison.labels:
        pairs, why_not = comparison.labels.results.values(), "it is not among the labelled pairs"
    else:
        both = ((base[after.id], after) for after in new if after.id in base)
        pairs = ((a, b) for a, b in both if a.verdict != b.verdict or _moves(a, b, comparison.criteria))
        why_not = "its verdict and its scores did not change"
    items = {after.id: item(before, after) for before, after in pairs}
    unlisted = {f"only the {side} run has it": ids for side, ids in comparison.unmatched.items()}
    wrong = [finding for finding in comparison.findings if finding.code == "judge_wrong"]
    return {
        "criteria": {"base": criteria_data(base.rubric), "new": criteria_data(new.rubric)},
        "by": by,
        **entries.data(),
        "items": list(items.values()),
        "unlisted": {**unlisted, why_not: [id for id in comparison.tables.new.ids if id not in items]},
        "wrong": [[one.subject, spoken(one.values["figure"]), one.values["ids"]] for one in wrong],
    }


def _moves(before: Result, after: Result, criteria: Iterable[str]) -> list[tuple[str, str]]:
    return [(name, move) for name in criteria if (move := _move(before.criteria[name], after.criteria[name]))]


def _move(before: Judgment, after: Judgment) -> str | None:
    """`worse` or `better`; `changed` where it is neither, and `unknown` with an error in either run."""
    if "error" in (before.status, after.status):
        return "unknown"
    gain = 0.0 if before.value is None or after.value is None else after.value - before.value
    same_answer = (before.status, before.level) == (after.status, after.level)
    if same_answer and abs(gain) < _LEAST_MOVE - TOLERANCE:
        return None
    if abs(gain) <= TOLERANCE:
        return "changed"
    return "better" if gain > 0 else "worse"
