"""`pairwise`: two outputs for each item, judged against each other."""

import json
from collections.abc import Mapping
from typing import Unpack

from calibrant._data.item import Item
from calibrant._data.items import Items, read_items
from calibrant._data.labels.ids import spell_ids
from calibrant._data.labels.reading import read_winners
from calibrant._data.labels.values import Winner
from calibrant._data.names import fold
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, listed
from calibrant._files import StrPath, check_destination, write_text
from calibrant._judge.settings import Judge
from calibrant._notices import warn
from calibrant._pairwise.choosing import SIDES, choose, one_side
from calibrant._pairwise.result import FORMAT, Pair, PairFigures, Pairwise
from calibrant._rubric.schema import Rubric, RubricSource, locate, origin
from calibrant._runtime.loop import wait_for
from calibrant._scoring.execution import Execution, as_judges, cache_path
from calibrant._scoring.fields import no_row_has
from calibrant._scoring.session import open_session


def pairwise(
    rubric: RubricSource,
    data: Source,
    *,
    judge: Judge | str | None = None,
    labels: Source | None = None,
    out: StrPath | None = None,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    format: str | None = None,
    unwrap: bool = True,
    **options: Unpack[Execution],
) -> Pairwise:
    """Judge `output_a` against `output_b` in both orders. Where the orders disagree, it is a tie.

    `labels` has a `winner` for each id; by default it is that column of `data`, if there is one. The other
    arguments are those of `score`.
    """
    rubric = Rubric.load(rubric)
    if out is not None:
        inputs = [
            data,
            labels,
            origin(rubric).path,
            origin(rubric).template,
            cache_path(options, origin(rubric)),
        ]
        check_destination(out, inputs)
    for criterion in rubric.criteria:
        if criterion.each:
            where = locate(rubric, criterion, "each")
            raise CalibrantError(f"{where}: a pair has no steps. Score both runs and use `compare`.")
    judges = as_judges(judge)
    if len(judges) > 1 or judges[0].samples or judges[0].method in ("samples", "logprobs"):
        raise CalibrantError(
            "A pair is decided by one judge's written choice: no panel, samples or logprobs."
        )
    items = read_items(data, map=map, sheet=sheet, format=format, unwrap=unwrap)
    for side in SIDES:
        if side not in items.counts:
            raise no_row_has(side, rubric.criteria[0], items)
    if labels is None and _has_winners(items, map):
        labels = data
    winners = {}
    if labels is not None:
        winners = _winners(read_winners(labels, map=map, sheet=sheet, items=items), items)
    judged = wait_for(_judge_pairs(rubric, items, winners, judges, options))
    if out is not None:
        _write_pairs(out, judged)
    return judged


def _has_winners(items: Items, map: Mapping[str, str] | None) -> bool:
    if map and "winner" in map:
        return True
    return any(fold(column) == "winner" for column in items.columns)


def _winners(labels: Mapping[str, Winner], items: Items) -> dict[str, Winner]:
    """The labels by the items' own spelling of their ids."""
    item_ids = spell_ids(labels, (item.id for item in items))
    winners = {}
    unmatched = []
    for label_id, winner in labels.items():
        if label_id in item_ids:
            winners[item_ids[label_id]] = winner
        else:
            unmatched.append(label_id)
    if unmatched:
        message = f"{counted(len(unmatched), 'labelled id')} not among the items: {listed(unmatched, 5)}."
        if not item_ids:
            raise CalibrantError(f"{message} Check that the files belong together.")
        warn(message)
    return winners


def _write_pairs(out: StrPath, pairs: Pairwise) -> None:
    lines = []
    for pair in pairs:
        row = {**pair.to_dict(), "format": FORMAT}
        lines.append(json.dumps(row, ensure_ascii=False) + "\n")
    write_text(out, "".join(lines))


async def _judge_pairs(
    rubric: Rubric, items: Items, winners: Mapping[str, Winner], judges: list[Judge], execution: Execution
) -> Pairwise:
    pairs: list[Pair] = []
    async with open_session(rubric, judges, execution) as session:
        session.plan.fields([one_side(item, SIDES[0]) for item in items])
        judge = session.judges[0] if session.judges else None
        if rubric.prompt:
            warn("The rubric's `prompt` asks for a score, so pairs are judged with the built-in prompt.")

        async def judge_pair(item: Item) -> Pair:
            choices = await choose(session.plan, item, judge)
            return Pair(item.id, choices, winners.get(item.id), item.group)

        await session.each(items, len(items), judge_pair, pairs.append)
        for sentence in session.drift():
            warn(sentence)
        model = judge.identity().model if judge else None
        usage = session.usage()
    figures = {criterion.name: PairFigures.of(criterion.name, pairs) for criterion in rubric.criteria}
    return Pairwise(rubric.name, model, figures, usage, tuple(pairs))
