"""From a plan and its labels to a weighted sample of the pool."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from calibrant._calibration.copies import has_text
from calibrant._calibration.labelled import Draw
from calibrant._calibration.rated import Rated
from calibrant._calibration.result import Sampling
from calibrant._calibration.sampling.plan import SamplingPlan, load_plan, pool_hash
from calibrant._calibration.sampling.progress import how_to_finish, unfinished, whole_rounds
from calibrant._data.labels.ids import spell_ids
from calibrant._errors import CalibrantError, counted, listed
from calibrant._rubric.label_hashes import item_hash
from calibrant._rubric.schema import Rubric
from calibrant._stats.active import active_weights
from calibrant._stats.looks import look_tails
from calibrant._stats.strata import stratified_weights


def planned_draw(
    rubric: Rubric, path: Path, every: Sequence[Rated], notes: list[str], *, whole_pool: bool
) -> Draw:
    """With `whole_pool`, the items must be the very pool that the plan was drawn from."""
    plan = load_plan(path)
    items = drawn_items(plan, path, every)
    _check_pool(plan, path, every, items, notes, whole_pool)
    waiting = unfinished(rubric, plan, items)
    rounds = whole_rounds(waiting)
    lacking = [id for ids in waiting for id in ids]
    if lacking:
        mend = how_to_finish(rubric, only_verdicts=not any(rated.labels for rated in every))
        problem = (
            f"Round {rounds + 1} of {path} lacks labels for {counted(len(waiting[rounds]), 'item')}: "
            f"{listed(waiting[rounds], 5)}."
        )
        if not rounds:
            raise CalibrantError(f"{problem} Only whole rounds count. {mend}")
        notes.append(f"{problem} Only whole rounds count, so this rests on round {rounds}. {mend}")
    planned = {rated.id for rated in items.values()}
    if outside := [rated.id for rated in every if rated.labelled and rated.id not in planned]:
        notes.append(
            f"Left out {counted(len(outside), 'labelled item')} that {path} has not "
            "drawn, since nothing says how "
            f"they were chosen: {listed(outside, 5)}."
        )
    draw = draw_of(plan, rounds, items)
    return replace(draw, sampling=replace(draw.sampling, plan=path, unfinished=len(lacking)))


def draw_of(plan: SamplingPlan, rounds: int, items: Mapping[str, Rated]) -> Draw:
    """The first `rounds`, weighted. `items` are by the plan's ids."""
    counted_rounds = plan.rounds[:rounds]
    drawn = [one for members in counted_rounds for one in members]
    sample = [items[one.id] for one in drawn]
    ids = [rated.id for rated in sample]
    sampling = Sampling(
        design=plan.design,
        round=rounds,
        rounds=plan.looks,
        tails=look_tails([len(members) for members in counted_rounds], plan.looks),
        pool=plan.pool_size,
        round_size=len(plan.rounds[-1]),
        left=plan.left(rounds),
    )
    if plan.design == "active":
        weights = active_weights([np.array([one.chance for one in members]) for members in counted_rounds])
        return Draw(sample, sampling, dict(zip(ids, weights.tolist(), strict=True)))
    strata, sizes = [one.stratum for one in drawn], np.array(plan.strata, dtype=float)
    weights = stratified_weights(sizes, np.array(strata))
    return Draw(
        sample,
        sampling,
        weights=dict(zip(ids, weights.tolist(), strict=True)),
        strata=dict(zip(ids, strata, strict=True)),
        shares=(sizes / sizes.sum()).tolist(),
        effective_pool=plan.effective_pool,
    )


def drawn_items(plan: SamplingPlan, path: Path, every: Sequence[Rated]) -> dict[str, Rated]:
    """Those that are known, by the plan's ids. Raises where one is no longer the text that was drawn."""
    by_id = {rated.id: rated for rated in every}
    spelling = spell_ids([one.id for one in plan.drawn], by_id)
    items = {id: by_id[spelled] for id, spelled in spelling.items()}
    changed = []
    for one in plan.drawn:
        item = items[one.id].item if one.id in items else None
        if one.text and item is not None and has_text(item) and item_hash(item) != one.text:
            changed.append(one.id)
    if changed:
        raise CalibrantError(
            f"The text of {counted(len(changed), 'item')} has changed since {path} drew "
            f"it: {listed(changed, 5)}. "
            "Its labels are of other outputs. Use the items that were sampled, or sample these into a new "
            "labels file."
        )
    return items


def _check_pool(
    plan: SamplingPlan,
    path: Path,
    every: Sequence[Rated],
    drawn: Mapping[str, Rated],
    notes: list[str],
    whole_pool: bool,
) -> None:
    ids = [rated.id for rated in every if not rated.absent]
    if pool_hash(ids) == plan.pool:
        return
    changed = (
        f"{path} was drawn from another pool, of {counted(plan.pool_size, 'item')}; "
        f"this one has {len(ids):,}."
    )
    if whole_pool:
        raise CalibrantError(
            f"{changed} Give the scores of that pool, with no DATA that has other items, or sample this one "
            "into a new labels file."
        )
    # A new judge is often run on the drawn items alone.
    if len(ids) > len(drawn):
        notes.append(f"{changed} The figures describe the plan's pool.")
