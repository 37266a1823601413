"""Starting a plan on a pool, and drawing its next round."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from calibrant._calibration.sampling.plan import (
    MOST_ROUNDS,
    ROUND_SIZE,
    DesignName,
    Drawn,
    SamplingPlan,
    pool_hash,
)
from calibrant._calibration.sampling.pool import Pool
from calibrant._digest import digest
from calibrant._stats.active import active_round
from calibrant._stats.design import Ints
from calibrant._stats.strata import drawing_order, drawing_rates, effective_pool, stratify

_QUEUE = 2 * MOST_ROUNDS  # in rounds of the first one's size, so that later ones can be larger
_DIGITS = 6


def new_plan(pool: Pool, design: DesignName, size: int, seed: int) -> SamplingPlan:
    """With no round yet. `size` is that of the first."""
    items = len(pool.ids)
    plan = SamplingPlan(
        design=design,
        seed=seed,
        looks=min(MOST_ROUNDS, math.ceil(items / size)),
        pool=pool_hash(pool.ids),
        strata=(items,),
        effective_pool=float(items),
    )
    if design == "active":
        return plan
    rates = drawing_rates(pool.levels)
    overall, verdict = pool.predictors.features()[:, :2].T
    stratum = stratify(pool.levels, verdict == 1, overall, rates, size)
    rows = drawing_order(stratum, rates, _shuffled(pool.ids, seed), _QUEUE * max(size, ROUND_SIZE))
    return replace(
        plan,
        strata=tuple(np.bincount(stratum).tolist()),
        effective_pool=round(effective_pool(stratum, pool.unit), 1),
        queue=tuple((pool.ids[row], int(stratum[row])) for row in rows),
    )


def with_stratified_round(plan: SamplingPlan, size: int) -> SamplingPlan:
    taken = plan.queue[:size]
    earlier = Counter(one.stratum for one in plan.drawn)
    now = Counter(stratum for _, stratum in taken)
    drawn = []
    for id, stratum in taken:
        drawn.append(Drawn(id, stratum, _rounded(now[stratum] / (plan.strata[stratum] - earlier[stratum]))))
    return _with_round(replace(plan, queue=plan.queue[size:]), drawn)


def with_active_round(
    plan: SamplingPlan, pool: Pool, verdicts: Mapping[str, bool], size: int
) -> SamplingPlan:
    """`verdicts` are the raters', for the drawn items whose labels settle one."""
    taken = {one.id for one in plan.drawn}
    shuffled = _shuffled(pool.ids, plan.seed).tolist()
    left = np.array([row for row in shuffled if pool.ids[row] not in taken], dtype=np.intp)
    labelled = np.array([row for row in shuffled if pool.ids[row] in verdicts], dtype=np.intp)
    passed = np.array([verdicts[pool.ids[row]] for row in labelled], dtype=float)
    start = int(digest([plan.seed, "start", len(plan.rounds)], 8), 16) / 16**8
    rows, chances = active_round(
        pool.predictors.features(), labelled, passed, left, min(size, len(left)), start
    )
    drawn = [Drawn(pool.ids[row], 0, _rounded(chance)) for row, chance in zip(rows, chances, strict=True)]
    return _with_round(plan, drawn)


def _with_round(plan: SamplingPlan, drawn: Sequence[Drawn]) -> SamplingPlan:
    """In an order that tells a rater nothing of the scores."""
    mixed = sorted(drawn, key=lambda one: digest([plan.seed, "order", one.id]))
    return replace(plan, rounds=(*plan.rounds, tuple(mixed)))


def _shuffled(ids: Sequence[str], seed: int) -> Ints:
    """An item's place depends on its id and the seed alone, and not on the order of the file."""
    return np.argsort([digest([seed, id]) for id in ids])


def _rounded(chance: float) -> float:
    return float(f"{chance:.{_DIGITS}g}")
