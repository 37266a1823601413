"""The report of a comparison."""

from collections.abc import Iterator, Sequence
from typing import Any

from calibrant._release.comparison import Comparison
from calibrant._release.pairing import Pairing, as_compared
from calibrant._report.html.comparison_words import changes_of, comparison_answer, same_mix_changes
from calibrant._report.html.measures import change_rows
from calibrant._report.html.page import LIST_SCRIPTS, render_page
from calibrant._report.html.run_items import ItemEntries, criteria_data
from calibrant._results.judgment import Judgment, Result
from calibrant._results.run import Run, heading_of
from calibrant._results.table import slice_of
from calibrant._scale import TOLERANCE

_LEAST_MOVE = 0.05  # of a criterion's range: a probability-weighted score never repeats exactly


def comparison_page(comparison: Comparison, base: Run, new: Run) -> str:
    pairing, by = comparison.sources.pairing, list(comparison.slices)
    data = _changed_items(base, new, pairing, by) if pairing else None
    lists_items = bool(data and data["items"])
    changes = changes_of(comparison, new.rubric)
    same_mix = same_mix_changes(comparison, new.rubric)
    in_slices = []
    for change in changes:
        if change.slice and (change.ends is None or change.difference.finding):
            in_slices.append(change)
    in_slices.sort(key=lambda change: change.finding in (None, "improvement"))
    return render_page(
        "comparison",
        [*LIST_SCRIPTS, "comparison.js"] if lists_items else [],
        data if lists_items else None,
        rubric=new.rubric,
        runs={"Base": (heading_of(base), len(base)), "New": (heading_of(new), len(new))},
        answer=comparison_answer(comparison, changes, same_mix, lists_items=lists_items),
        whole=change_rows([change for change in changes if change.slice is None], comparison.tolerance),
        sliced=change_rows(in_slices, comparison.tolerance),
        same_mix=change_rows(same_mix, comparison.tolerance),
        mixes=comparison.mixes,
        tolerance=comparison.tolerance,
        by=by,
        pairs=len(pairing.pairs) if pairing else None,
        listed=len(data["items"]) if data else 0,
        verdicts_changed=len(comparison.changed),
        least_move=_LEAST_MOVE,
    )


def _changed_items(base: Run, new: Run, pairing: Pairing, by: Sequence[str]) -> dict[str, Any]:
    base_rubric = pairing.base_rubric or base.rubric
    entries = ItemEntries()
    base_fields, new_fields = (heading_of(run).signature.judgment.fields for run in (base, new))
    items = []
    for before, after in _pairs(base, new, pairing):
        moves = dict(_moves(pairing, before, after))
        if not moves and before.verdict == after.verdict:
            continue
        items.append(
            {
                "id": after.id,
                "slices": [slice_of(after, column) for column in by],
                "moves": list(moves.items()),
                "base": entries.entry(base_rubric, before, base_fields),
                "new": entries.entry(new.rubric, after, new_fields),
            }
        )
    return {
        "criteria": {"base": criteria_data(base_rubric), "new": criteria_data(new.rubric)},
        "by": by,
        "blocks": entries.blocks_data(),
        "items": items,
    }


def _pairs(base: Run, new: Run, pairing: Pairing) -> Iterator[tuple[Result, Result]]:
    """As the comparison saw them, which may be under another threshold or without their alignment."""
    earlier = {result.id: result for result in base if result.id in pairing.pairs}
    for result in new:
        if result.id in earlier:
            before = as_compared(pairing.base_rubric or base.rubric, earlier[result.id], pairing.raw)
            yield before, as_compared(new.rubric, result, pairing.raw)


def _moves(pairing: Pairing, before: Result, after: Result) -> Iterator[tuple[str, str]]:
    for criterion in pairing.criteria:
        if move := _move(before.criteria[criterion.name], after.criteria[criterion.name]):
            yield criterion.name, move


def _move(before: Judgment, after: Judgment) -> str | None:
    """`worse`, `better`, or `changed` where neither can be said."""
    gain = 0.0
    if before.value is not None and after.value is not None:
        gain = after.value - before.value
    same_answer = (before.status, before.level) == (after.status, after.level)
    if same_answer and abs(gain) < _LEAST_MOVE - TOLERANCE:
        return None
    if abs(gain) <= TOLERANCE:
        return "changed"
    return "better" if gain > 0 else "worse"
