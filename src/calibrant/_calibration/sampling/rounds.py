"""A plan at work on a pool: the round that is being labelled, or else the next one."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from calibrant._calibration.consensus import raters_verdict
from calibrant._calibration.rated import Rated, has_text, with_labels
from calibrant._calibration.sampling.plan import (
    MOST_ROUNDS,
    ROUND_SIZE,
    DesignName,
    Drawn,
    SamplingPlan,
    drawn_items,
    load_plan,
    plan_path,
    pool_hash,
    unfinished,
)
from calibrant._calibration.sampling.pool import Pool
from calibrant._calibration.scores import scales_of
from calibrant._data.labels.label import Labels
from calibrant._data.labels.reading import read_labels
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, listed
from calibrant._notices import warn
from calibrant._rubric.label_hashes import item_hash
from calibrant._rubric.schema import Rubric
from calibrant._stats.design import Ints
from calibrant._stats.strata import active_round, drawing_order, drawing_rates, effective_pool, stratify

PURPOSES: dict[str, DesignName] = {"accept": "stratified", "estimate": "active"}
MOST_IN_A_ROUND = 10_000

_QUEUE = 2 * MOST_ROUNDS  # in rounds of the first one's size, so that later ones can be larger
_DIGITS = 6


def labels_so_far(
    rubric: Rubric,
    path: Path,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    *,
    set_aside_off_scale: bool = False,
) -> Labels | None:
    """None where the file has not been begun."""
    if not path.exists() or not path.stat().st_size:
        return None
    return read_labels(path, scales_of(rubric), map=map, sheet=sheet, set_aside_off_scale=set_aside_off_scale)


def check_round_size(size: int | None) -> None:
    if size is not None and not (isinstance(size, int) and 1 <= size <= MOST_IN_A_ROUND):
        raise CalibrantError(f"A round has 1 to {MOST_IN_A_ROUND:,} items, not {size}.")


class Rounds:
    """It saves nothing. `plan` is None until the first round is drawn."""

    def __init__(self, rubric: Rubric, pool: Pool, labels: Path) -> None:
        self.path = plan_path(labels)
        self.plan: SamplingPlan | None = None
        self._rubric, self._pool = rubric, pool
        self._rows = {id: row for row, id in enumerate(pool.ids)}
        self.reload()

    def reload(self) -> SamplingPlan | None:
        """Take up any rounds that another program has saved."""
        self.plan = load_plan(self.path) if self.path.exists() else None
        return self.plan

    def waiting(self, labels: Labels | None) -> tuple[int, list[str]] | None:
        """The first round that lacks labels, from 1, and its ids that do."""
        if self.plan is None:
            return None
        for number, ids in enumerate(
            unfinished(self._rubric, self.plan, self._labelled(self.plan, labels)), 1
        ):
            if ids:
                return number, ids
        return None

    def draw(
        self, labels: Labels | None, *, size: int | None, seed: int | None, purpose: str | None
    ) -> SamplingPlan:
        """Add a round. What is None is as in the earlier rounds."""
        plan = self.plan
        if plan is None:
            _check_earlier_labels(labels)
            size = size or ROUND_SIZE
            if seed is None:
                # The seed that drew the items of `tuned_on` would draw them again, and they would not count.
                seed = len(self._rubric.tuned_on)
            plan = new_plan(self._pool, PURPOSES[purpose or "accept"], size, seed)
        else:
            size = size or len(plan.rounds[-1])
            self._check_next(plan, seed, purpose)
        if plan.design == "stratified":
            plan = with_stratified_round(plan, size)
        else:
            plan = with_active_round(plan, self._pool, self._verdicts(plan, labels), size)
        self.plan = self._with_texts(plan)
        return self.plan

    def items(self, ids: Collection[str]) -> list[Rated]:
        """In the order of `ids`, with their texts where the pool has them."""
        if lacking := [id for id in ids if id not in self._rows]:
            raise CalibrantError(
                f"{self.path} draws {counted(len(lacking), 'item')} that these scores "
                f"lack: {listed(lacking, 5)}. "
                "Give the scores of the pool that it was made for, or name a new labels file."
            )
        fetched = {rated.id: rated for rated in self._pool.fetch([self._rows[id] for id in ids])}
        return [fetched[id] for id in ids]

    def _labelled(self, plan: SamplingPlan, labels: Labels | None) -> dict[str, Rated]:
        items = self.items([one.id for one in plan.drawn])
        if labels is not None:
            items = with_labels(self._rubric, items, labels)
        return drawn_items(plan, self.path, items)

    def _verdicts(self, plan: SamplingPlan, labels: Labels | None) -> dict[str, bool]:
        verdicts = {}
        for id, rated in self._labelled(plan, labels).items():
            if (verdict := raters_verdict(self._rubric, rated)) != "undetermined":
                verdicts[id] = verdict == "pass"
        return verdicts

    def _with_texts(self, plan: SamplingPlan) -> SamplingPlan:
        *earlier, latest = plan.rounds
        hashed = []
        for one, rated in zip(latest, self.items([one.id for one in latest]), strict=True):
            hashed.append(
                replace(one, text=item_hash(rated.item)) if rated.item and has_text(rated.item) else one
            )
        return replace(plan, rounds=(*earlier, tuple(hashed)))

    def _check_next(self, plan: SamplingPlan, seed: int | None, purpose: str | None) -> None:
        if purpose is not None and PURPOSES[purpose] != plan.design:
            raise CalibrantError(
                f"{self.path} was not made --for {purpose}. Leave --for out to go on with "
                "it, since `calibrate` and "
                "`estimate` take either kind; or name a new labels file."
            )
        if len(plan.drawn) == plan.pool_size:
            raise CalibrantError(
                f"{self.path} has drawn its whole pool of {counted(plan.pool_size, 'item')}. For more "
                "labels, score a larger pool and name a new labels file."
            )
        if not plan.left(len(plan.rounds)) and plan.design == "active":
            raise CalibrantError(
                f"Round {len(plan.rounds)} was the last of {self.path}. For a narrower interval, start a new "
                "labels file with a larger --n."
            )
        if not plan.left(len(plan.rounds)):
            raise CalibrantError(
                f"Round {len(plan.rounds)} was the last of {self.path}: a further look "
                "would raise the chance of "
                "a wrong acceptance. If it is still inconclusive, improve the judge and "
                "test it on these labels, "
                "or start a new labels file with a larger --n."
            )
        if seed not in (None, plan.seed):
            warn(f"{self.path} keeps its seed of {plan.seed}.")
        if pool_hash(self._pool.ids) == plan.pool:
            return
        changed = f"{self.path} was drawn from another pool, of {counted(plan.pool_size, 'item')}."
        if plan.design == "active":
            raise CalibrantError(f"{changed} Give the scores of that pool, or name a new labels file.")
        warn(f"{changed} Its rounds still come from that pool, and the figures describe it.")


def _check_earlier_labels(given: Labels | None) -> None:
    if given is None or not (given.labels or given.verdicts):
        return
    if given.plans:
        raise CalibrantError(
            f"The items of {given.name} were drawn by {given.plans[0]}, which is not its own plan. Add its "
            "rows to that plan's labels file, and give that as --labels; or restore the plan beside it."
        )
    warn(
        f"{given.name} already holds labels. With a plan beside it, each counts only once a round draws its "
        "item. To keep them as a random sample, delete the plan and name a new labels file."
    )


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
