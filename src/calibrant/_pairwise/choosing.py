"""Choosing between an item's `output_a` and `output_b`."""

from dataclasses import replace

from calibrant._data.item import Item
from calibrant._data.labels.values import Winner
from calibrant._judge.backend import Backend, Question
from calibrant._pairwise.result import Choice
from calibrant._results.judgment import Judgment
from calibrant._rubric.conditions import applies
from calibrant._rubric.schema import Criterion
from calibrant._rubric.views import UnusableItemError, required, view_of
from calibrant._runtime.concurrency import gather
from calibrant._scale import TOLERANCE
from calibrant._scoring.kinds.levels import question_of
from calibrant._scoring.plan import Plan

SIDES = ("output_a", "output_b")
_SWAPPED: dict[Winner, Winner] = {"A": "B", "B": "A", "tie": "tie"}


def one_side(item: Item, side: str) -> Item:
    """The item with one of its two outputs as its `output`."""
    fields, problems = (
        {name: value for name, value in held.items() if name != "output"}
        | ({"output": held[side]} if side in held else {})
        for held in (item.fields, item.problems)
    )
    return replace(item, fields=fields, problems=problems)


async def choose(plan: Plan, item: Item, judge: Backend | None) -> dict[str, Choice]:
    """Criteria with levels are put to the judge as a pair. The other kinds score each output alone."""
    criteria = plan.rubric.criteria
    try:
        for side in SIDES:
            required(item, side)
    except UnusableItemError as problem:
        return {criterion.name: Choice("error", error=str(problem)) for criterion in criteria}
    levelled = [criterion for criterion in criteria if criterion.kind == "levels"]
    others = [criterion for criterion in criteria if criterion.kind != "levels"]
    a, b = await gather(plan.judgments_of(one_side(item, side), others, judge) for side in SIDES)
    choices = {name: _higher(a[name], b[name]) for name in a}
    preferred = await gather(_both_orders(item, c, question_of(c), judge) for c in levelled)
    choices |= zip((criterion.name for criterion in levelled), preferred, strict=True)
    return {criterion.name: choices[criterion.name] for criterion in criteria}


async def _both_orders(item: Item, criterion: Criterion, question: Question, judge: Backend | None) -> Choice:
    assert judge is not None
    subject = one_side(item, SIDES[0])
    if not applies(criterion, subject.get):
        return Choice("not_applicable")
    try:
        rest = {
            name: text for name, text in view_of(subject, criterion).items() if name not in ("output", *SIDES)
        }
    except UnusableItemError as problem:
        return Choice("error", error=str(problem))
    a, b = (item.fields[side] for side in SIDES)
    if a == b:
        return Choice("ok", ("tie",), ("The outputs are the same.",))
    views = ({**rest, "output_a": first, "output_b": second} for first, second in ((a, b), (b, a)))
    straight, swapped = await gather(judge.prefer(view, question) for view in views)
    if straight.winner is None or swapped.winner is None:
        return Choice("error", error=straight.error or swapped.error)
    return Choice("ok", (straight.winner, _SWAPPED[swapped.winner]), (straight.reason, swapped.reason))


def _higher(a: Judgment, b: Judgment) -> Choice:
    if error := a.error or b.error:
        return Choice("error", error=error)
    if a.value is None or b.value is None:
        return Choice("not_applicable")
    winner: Winner = "tie" if abs(a.value - b.value) <= TOLERANCE else "A" if a.value > b.value else "B"
    return Choice("ok", (winner,), (f"A scores {a.value:.3g} and B {b.value:.3g}.",))
