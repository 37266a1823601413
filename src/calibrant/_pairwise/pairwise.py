"""`pairwise`: two outputs for each item, judged against each other."""

import json
from collections.abc import Mapping
from typing import Unpack

from calibrant._data.item import Item
from calibrant._data.items import Items, read_items
from calibrant._data.labels.reading import read_winners, spell_ids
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
    **options: Unpack[Execution],
) -> Pairwise:
    """Judge `output_a` against `output_b` in both orders. Where the orders disagree, it is a tie.

    `labels` has a `winner` for each id; by default it is that column of `data`, if there is one. The other
    arguments are those of `score`.
    """
    rubric = Rubric.load(rubric)
    if out is not None:
        check_destination(
            out, [data, labels, origin(rubric).path, origin(rubric).template, cache_path(options)]
        )
    if stepwise := [criterion for criterion in rubric.criteria if criterion.each]:
        raise CalibrantError(
            f"{locate(rubric, stepwise[0], 'each')}: a pair has no steps. Score both runs and use `compare`."
        )
    judges = as_judges(judge)
    if len(judges) > 1 or judges[0].samples or judges[0].method in ("samples", "logprobs"):
        raise CalibrantError(
            "A pair is decided by one judge's written choice: no panel, samples or logprobs."
        )
    items = read_items(data, map=map, sheet=sheet)
    if lacking := [side for side in SIDES if side not in items.counts]:
        raise no_row_has(lacking[0], rubric.criteria[0], items)
    if labels is None and (
        "winner" in (map or {}) or any(fold(column) == "winner" for column in items.columns)
    ):
        labels = data
    winners = {} if labels is None else _winners(read_winners(labels, map=map, sheet=sheet), items)
    judged = wait_for(_judge_pairs(rubric, items, winners, judges, options))
    if out is not None:
        lines = (
            json.dumps({**pair.to_dict(), "format": FORMAT}, ensure_ascii=False) + "\n" for pair in judged
        )
        write_text(out, "".join(lines))
    return judged


def _winners(given: Mapping[str, Winner], items: Items) -> dict[str, Winner]:
    own = spell_ids(given, (item.id for item in items))
    if unmatched := [id for id in given if id not in own]:
        said = f"{counted(len(unmatched), 'labelled id')} not among the items: {listed(unmatched, 5)}."
        if not own:
            raise CalibrantError(f"{said} Check that the files belong together.")
        warn(said)
    return {own[id]: winner for id, winner in given.items() if id in own}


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
            return Pair(item.id, await choose(session.plan, item, judge), winners.get(item.id), item.group)

        await session.each(items, len(items), judge_pair, pairs.append)
        for sentence in session.drift():
            warn(sentence)
        model, usage = judge.identity().model if judge else None, session.usage()
    figures = {criterion.name: PairFigures.of(criterion.name, pairs) for criterion in rubric.criteria}
    return Pairwise(rubric.name, model, figures, usage, tuple(pairs))
