"""`pairwise`: two outputs for each item, judged against each other in both orders."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal, Unpack, cast

from pydantic import computed_field

from calibrant._answer import Answer, Finding, collecting, step, warn
from calibrant._commands import Command
from calibrant._data.cells import as_id, fold, without
from calibrant._data.item import Item, images_of
from calibrant._data.items import Items, read_items
from calibrant._data.labels.reading import read_votes, spell_ids, winners_of
from calibrant._data.labels.values import Winner
from calibrant._data.reading import Reading
from calibrant._data.tables.table import Source
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, excerpt, listed
from calibrant._files import FileKind, StrPath, check_destination, write_text
from calibrant._json import Answered, Hidden, Model, Omittable
from calibrant._judge.backend import Backend
from calibrant._judge.settings import Judge, judge_options
from calibrant._models.usage import Usage
from calibrant._results.judgment import Judgment
from calibrant._rubric.schema import Criterion, Rubric, RubricSource, locate, origin
from calibrant._rubric.views import UnusableItemError, applies, required, view_of
from calibrant._runtime.loop import gather, wait_for
from calibrant._scale import TOLERANCE
from calibrant._scoring.fields import check_images, no_row_has
from calibrant._scoring.kinds import question_of
from calibrant._scoring.plan import Plan, units_of
from calibrant._scoring.session import Execution, RunOptions, as_judges, cache_path, open_session
from calibrant._stats.figure import Figure
from calibrant._stats.intervals import mean_bounds

if TYPE_CHECKING:
    import pandas as pd

_FORMAT = 1
_CHOICES_FILE = FileKind.starting(
    "a file of choices that `pairwise` wrote", rb'\{"id": "[^\n]*", "label": (null|"\w+"), "criteria": \{'
)
_SIDES = ("output_a", "output_b")
_SWAPPED: dict[Winner, Winner] = {"A": "B", "B": "A", "tie": "tie"}
POINTS_FOR_A: dict[Winner | None, float] = {"A": 1.0, "tie": 0.5, "B": 0.0}


@dataclass(frozen=True)
class Choice:
    """One criterion on one pair. `A` is always `output_a`, in whichever place it was shown."""

    status: Literal["ok", "not_applicable", "error"]
    orders: tuple[Winner, ...] = ()  # with A shown first, then with B; one entry where no order is involved
    reasons: tuple[str | None, ...] = ()
    error: str | None = None

    @property
    def orders_disagree(self) -> bool:
        return len(set(self.orders)) > 1

    @computed_field
    @property
    def winner(self) -> Winner | None:
        if not self.orders:
            return None
        return "tie" if self.orders_disagree else self.orders[0]


@dataclass(frozen=True)
class Pair(Model):
    id: str
    label: Winner | None
    criteria: Mapping[str, Choice]
    unit: Hidden[int]  # shared by the pairs of a group, and by copies
    # For `rank`: the systems, where the item names them, and its group, or a hash of an input that may recur.
    model_a: Omittable[str | None] = None
    model_b: Omittable[str | None] = None
    group: Omittable[str | None] = None


@dataclass(frozen=True)
class PairFigures(Model):
    """One criterion over all the pairs."""

    a: int
    b: int
    tie: int
    order_ties: int  # of the ties, those where the two orders disagreed
    errors: int
    not_applicable: int
    labelled: int
    win_rate: Figure  # of A, a tie counting half
    order_agreement: Figure
    accuracy: Figure  # of each order's choice, averaged over the two, as LLMBar reports it
    winner_accuracy: Figure  # of the winner that both orders give together


@dataclass(frozen=True, repr=False)
class Pairwise(Answered):
    """What `pairwise` found. Iterate over it for each pair's choices. It is false if any is in error."""

    rubric: str
    judge: str | None
    items: int
    criteria: Mapping[str, PairFigures]
    usage: Hidden[Usage]
    pairs: Hidden[tuple[Pair, ...]]
    answer: Hidden[Answer]

    def __len__(self) -> int:
        return len(self.pairs)

    def __iter__(self) -> Iterator[Pair]:
        return iter(self.pairs)

    def __repr__(self) -> str:
        wins = (f"{name}: A {one.a}, B {one.b}, tie {one.tie}" for name, one in self.criteria.items())
        return f"<Pairwise {self.rubric}, {counted(len(self), 'pair')}; {'; '.join(wins)}>"

    def to_dict(self) -> dict[str, Any]:
        return self.usage.to_dict() | super().to_dict()  # at the top, as `score` has it

    def to_frame(self) -> "pd.DataFrame":
        """One row for each pair: `id`, `label`, and each criterion's winner under its own name, with
        `NAME.status`, `NAME.orders`, `NAME.reasons` and `NAME.error`."""
        import pandas as pd

        rows = []
        for pair in self:
            row: dict[str, object] = {"id": pair.id, "label": pair.label}
            for name, choice in pair.criteria.items():
                row[name] = choice.winner
                row |= {f"{name}.{key}": value for key, value in vars(choice).items()}
            rows.append(row)
        return pd.DataFrame(rows)


@collecting()
def pairwise(
    rubric: RubricSource,
    data: Source,
    *,
    judge: Judge | str | None = None,
    labels: Source | None = None,
    out: StrPath | None = None,
    **options: Unpack[RunOptions],
) -> Pairwise:
    """Judge `output_a` against `output_b` in both orders. Where the orders disagree, it is a tie.

    `labels` has a `winner` for each id; by default it is that column of `data`, if there is one. The other
    arguments are those of `score`.
    """
    reading, execution = Reading.split(options)
    judges = as_judges(judge)
    given = {"rubric": rubric, "data": data, "labels": labels, "out": out, **judge_options(judges)}
    asked = Command("pairwise", {**given, **options, "progress": None})
    rubric = Rubric.load(rubric)
    if out is not None:
        source = origin(rubric)
        inputs = [data, labels, source.path, source.template, cache_path(options, source)]
        check_destination(out, inputs, _CHOICES_FILE)
    _check_suits_pairs(rubric, judges)
    items = read_items(data, reading)
    for side in _SIDES:
        if side not in items.counts:
            raise no_row_has(side, rubric.criteria[0], items)
    if labels is None and ("winner" in (reading.map or ()) or "winner" in map(fold, items.columns)):
        labels = data
    winners = {} if labels is None else winners_of(read_votes(labels, reading, items=items))
    winners = by_own_id(winners, (item.id for item in items))

    pairs, model, usage = wait_for(_judge_pairs(rubric, items, winners, judges, cast(Execution, execution)))
    if out is not None:
        lines = (json.dumps({**pair.to_dict(), "format": _FORMAT}, ensure_ascii=False) for pair in pairs)
        write_text(out, "".join(f"{line}\n" for line in lines))
    figures = {criterion.name: _figures(criterion.name, pairs) for criterion in rubric.criteria}
    by = f", judged in both orders by {model}" if model else ""
    headline = f"{rubric.name}: {counted(len(pairs), 'pair')}{by}."
    if out is not None:
        headline += f" Wrote {out}."
    answer = Answer.of(_errors(rubric, pairs), headline=headline, asked=asked)
    return Pairwise(rubric.name, model, len(pairs), figures, usage, tuple(pairs), answer)


def _check_suits_pairs(rubric: Rubric, judges: Sequence[Judge]) -> None:
    for criterion in rubric.criteria:
        if criterion.each:
            where = locate(rubric, criterion, "each")
            raise CalibrantError(f"{where}: a pair has no steps. Score both runs and use `compare`.")
    if len(judges) > 1 or judges[0].samples or judges[0].method in ("samples", "logprobs"):
        raise CalibrantError(
            "A pair is decided by one judge's written choice: no panel, samples or logprobs."
        )


def by_own_id(winners: Mapping[str, Winner], ids: Iterable[str]) -> dict[str, Winner]:
    """Each labelled winner, by the items' own spelling of its id."""
    item_ids = spell_ids(winners, ids)
    if unmatched := [id for id in winners if id not in item_ids]:
        message = f"The items lack {counted(len(unmatched), 'labelled id')}: {listed(unmatched, 5)}."
        if not item_ids:
            raise CalibrantError(f"{message} Check that the files belong together.")
        warn("labels_without_items", message, ids=unmatched)
    return {item_ids[id]: winner for id, winner in winners.items() if id in item_ids}


def _errors(rubric: Rubric, pairs: Sequence[Pair]) -> Iterator[Finding]:
    again = step("Mend the cause and run it again. The cache answers the calls that worked.", "pairwise")
    for name in (criterion.name for criterion in rubric.criteria):
        causes = Counter(pair.criteria[name].error for pair in pairs if pair.criteria[name].status == "error")
        if causes:
            [(commonest, _)] = causes.most_common(1)
            message = (
                f"{name} could not be decided for {counted(causes.total(), 'pair')}. The commonest cause: "
                f"{excerpt(commonest, 200).rstrip('.')}."
            )
            yield Finding("errors", message, "hold", name, {"errors": causes.total()}, again)


# Choosing between the two outputs


async def _judge_pairs(
    rubric: Rubric, items: Items, winners: Mapping[str, Winner], judges: list[Judge], execution: Execution
) -> tuple[list[Pair], str | None, Usage]:
    """The pairs, with the judge's name and what was asked of it."""
    pairs: list[Pair] = []
    inputs = Counter(digest(_asked(item)) for item in items)
    async with open_session(rubric, judges, execution) as session:
        fields = session.plan.fields([_one_side(item, _SIDES[0]) for item in items])
        sides = (_one_side(item, side) for item in items for side in _SIDES)
        await check_images(rubric, sides, session.judges)
        judge = session.judges[0] if session.judges else None
        if rubric.prompt:
            message = "The rubric's `prompt` asks for a score, so pairs are judged with the built-in prompt."
            warn("prompt_not_used", message)

        async def judge_pair(numbered: tuple[Item, int]) -> Pair:
            item, unit = numbered
            choices = await _choose(session.plan, item, judge)
            a, b = as_id(item.get("model_a")), as_id(item.get("model_b"))
            asked = _asked(item)
            group = item.group or (digest(asked) if asked and (a or inputs[digest(asked)] > 1) else None)
            return Pair(item.id, winners.get(item.id), choices, unit, a, b, group)

        await session.each(
            zip(items, units_of(items, fields), strict=True), len(items), judge_pair, pairs.append
        )
        for sentence in session.drift():
            warn("judge_changed", sentence)
        return pairs, judge.identity().model if judge else None, session.usage()


def _asked(item: Item) -> object:
    return [item.get("input"), *images_of(item)] if images_of(item) else item.get("input")


def _one_side(item: Item, side: str) -> Item:
    """The item with one of its two outputs as its `output`."""

    def as_output(by_field: Mapping[str, Any]) -> dict[str, Any]:
        return without(by_field, "output") | ({"output": by_field[side]} if side in by_field else {})

    return replace(item, fields=as_output(item.fields), problems=as_output(item.problems))


async def _choose(plan: Plan, item: Item, judge: Backend | None) -> dict[str, Choice]:
    """Criteria with levels are put to the judge as a pair. The other kinds score each output alone."""
    criteria = plan.rubric.criteria
    try:
        for side in _SIDES:
            required(item, side)
    except UnusableItemError as problem:
        return {criterion.name: Choice("error", error=str(problem)) for criterion in criteria}
    levelled = [criterion for criterion in criteria if criterion.kind == "levels"]
    others = [criterion for criterion in criteria if criterion.kind != "levels"]
    a, b = await gather(plan.judgments_of(_one_side(item, side), others, judge) for side in _SIDES)
    choices = {name: _higher(a[name], b[name]) for name in a}
    preferred = await gather(_both_orders(item, criterion, judge) for criterion in levelled)
    choices |= {criterion.name: choice for criterion, choice in zip(levelled, preferred, strict=True)}
    return {criterion.name: choices[criterion.name] for criterion in criteria}


async def _both_orders(item: Item, criterion: Criterion, judge: Backend | None) -> Choice:
    assert judge is not None
    subject = _one_side(item, _SIDES[0])
    if not applies(criterion, subject.get):
        return Choice("not_applicable")
    try:
        view = view_of(subject, criterion)
    except UnusableItemError as problem:
        return Choice("error", error=str(problem))
    a, b = (_side_as_shown(item, side, criterion) for side in _SIDES)
    if a == b:
        return Choice("ok", ("tie",), ("The outputs are the same.",))
    shared = {name: text for name, text in view.items() if name not in ("output", *_SIDES)}
    a_first = {**shared, "output_a": a, "output_b": b}
    b_first = {**shared, "output_a": b, "output_b": a}
    question = question_of(criterion)
    straight, swapped = await gather([judge.prefer(a_first, question), judge.prefer(b_first, question)])
    if straight.winner is None or swapped.winner is None:
        return Choice("error", error=straight.error or swapped.error)
    return Choice("ok", (straight.winner, _SWAPPED[swapped.winner]), (straight.reason, swapped.reason))


def _side_as_shown(item: Item, side: str, criterion: Criterion) -> str:
    """An output, after the tool calls that led to it, unless the criterion lists its fields."""
    log = item.get(f"{side}_tool_log") if criterion.uses is None else None
    return f"{log}\nassistant: {item.fields[side]}" if log else str(item.fields[side])


def _higher(a: Judgment, b: Judgment) -> Choice:
    if error := a.error or b.error:
        return Choice("error", error=error)
    if a.value is None or b.value is None:
        return Choice("not_applicable")
    winner: Winner = "A" if a.value > b.value else "B"
    if abs(a.value - b.value) <= TOLERANCE:
        winner = "tie"
    return Choice("ok", (winner,), (f"A scores {a.value:.3g} and B {b.value:.3g}.",))


# The figures


def _figures(name: str, pairs: Sequence[Pair]) -> PairFigures:
    applicable = [pair for pair in pairs if pair.criteria[name].status != "not_applicable"]
    choices = [pair.criteria[name] for pair in applicable]
    winners = Counter(choice.winner for choice in choices)
    labelled = [pair for pair in applicable if pair.label]
    in_two_orders = []
    if any(len(choice.orders) == 2 for choice in choices):
        # A pair in error has no orders, and may have been meant for two.
        in_two_orders = [pair for pair in applicable if len(pair.criteria[name].orders) != 1]

    def mean(over: Sequence[Pair], measure: Callable[[Choice, Any], float], if_empty: str) -> Figure:
        """Of a measure of each pair's choice and label. A pair in error could have any value."""
        if not over:
            return Figure.undefined(if_empty)
        known = {p.id: measure(p.criteria[name], p.label) for p in over if p.criteria[name].winner}
        lowest, highest = ([known.get(pair.id, end) for pair in over] for end in (0.0, 1.0))
        low, high = mean_bounds(lowest, highest, groups=[pair.unit for pair in over])
        if not known:
            return Figure(None, low, high, "Every pair is in error.")
        return Figure(fmean(known.values()), low, high)

    no_label, one_order = "No pair has a `winner` label.", "No pair was judged in two orders."
    return PairFigures(
        a=winners["A"],
        b=winners["B"],
        tie=winners["tie"],
        order_ties=sum(choice.orders_disagree for choice in choices),
        errors=winners[None],
        not_applicable=len(pairs) - len(applicable),
        labelled=len(labelled),
        win_rate=mean(applicable, lambda choice, _: POINTS_FOR_A[choice.winner], "No pair applies."),
        order_agreement=mean(in_two_orders, lambda choice, _: not choice.orders_disagree, one_order),
        accuracy=mean(labelled, lambda one, label: one.orders.count(label) / len(one.orders), no_label),
        winner_accuracy=mean(labelled, lambda choice, label: choice.winner == label, no_label),
    )
