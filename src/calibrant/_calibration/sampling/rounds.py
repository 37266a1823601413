"""A plan at work on a pool: the round that is being labelled, drawing the next, and what to run after it."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from calibrant._acceptance.decision import MIN_GROUPS, MOST_UNSCORED, VERDICT, acceptance_rules
from calibrant._answer import Step, step, warn
from calibrant._calibration.consensus import AS_NUMBER, raters_verdict
from calibrant._calibration.rated import Rated, judged_texts, merged_units, with_labels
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
    text_hash,
    unfinished,
)
from calibrant._calibration.sampling.pool import Pool
from calibrant._commands import option
from calibrant._data.labels.reading import Labels, read_labels
from calibrant._data.reading import DEFAULT_READING, Reading
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, excerpt, listed
from calibrant._files import has_content
from calibrant._rubric.schema import Rubric
from calibrant._stats.design import Ints, number_units
from calibrant._stats.strata import (
    active_round,
    drawing_order,
    drawing_rates,
    effective_pool,
    first_of_each,
    stratify,
)

PURPOSES: dict[str, DesignName] = {"accept": "stratified", "estimate": "active"}
MOST_IN_A_ROUND = 10_000

_QUEUE = 2 * MOST_ROUNDS  # in rounds of the first one's size, so that later ones can be larger


def labels_so_far(
    rubric: Rubric, path: Path, reading: Reading = DEFAULT_READING, *, set_aside_off_scale: bool = False
) -> Labels | None:
    """None where the file has not been begun."""
    if not has_content(path):
        return None
    return read_labels(path, rubric.scales, reading, set_aside_off_scale=set_aside_off_scale)


def check_round_size(n: int | None) -> None:
    if n is not None and not (isinstance(n, int) and 1 <= n <= MOST_IN_A_ROUND):
        raise CalibrantError(f"A round has 1 to {MOST_IN_A_ROUND:,} items, not {n}.")


def after_round(plan: SamplingPlan, **correction: bool) -> Step:
    if plan.design == "active":
        return step("Once the round is labelled, estimate the pass rate.", "estimate")
    return step("Once the round is labelled, see whether it decides on the judge.", "calibrate", **correction)


class Rounds:
    """`plan` is None until the first round is drawn. The other settings are None for "as before"."""

    def __init__(
        self, rubric: Rubric, pool: Pool, labels: Path, n: int | None, seed: int | None, purpose: str | None
    ) -> None:
        check_round_size(n)
        self.path = plan_path(labels)
        self.plan: SamplingPlan | None = None
        self._rubric, self._pool = rubric, pool
        self._size, self._seed, self._purpose = n, seed, purpose
        self._items = {rated.id: rated for rated in pool.items}

    def reload(self) -> SamplingPlan | None:
        """Take up any rounds that another program has saved."""
        self.plan = load_plan(self.path) if self.path.exists() else None
        return self.plan

    def waiting(self, labels: Labels | None) -> tuple[int, list[str]] | None:
        """The first round that lacks labels, from 1, and its ids that do."""
        if self.plan is None:
            return None
        lacking = unfinished(self._rubric, self.plan, self._labelled(self.plan, labels))
        return next(((number, ids) for number, ids in enumerate(lacking, 1) if ids), None)

    def draw(self, labels: Labels | None) -> SamplingPlan:
        """The plan with one more round, for the caller to save."""
        if self.plan is None:
            _check_earlier_labels(labels)
            # The seed that drew the items of `tuned_on` would draw them again, and they would not count.
            seed = len(self._rubric.tuned_on) if self._seed is None else self._seed
            design = PURPOSES[self._purpose or "accept"]
            plan, size = _new_plan(self._rubric, self._pool, design, self._size, seed)
        else:
            plan, size = self.plan, self._size or len(self.plan.rounds[-1])
            self._check_next(plan)
        if plan.design == "stratified":
            drawn = [Drawn(id, stratum) for id, stratum in plan.queue[:size]]
        else:
            drawn = self._active_round(plan, labels, size)
        drawn.sort(key=lambda one: digest([plan.seed, "order", one.id]))  # so that it hides the scores
        texts = {rated.id: text_hash(rated) for rated in self.items(self.asked(drawn))}
        new_round = tuple(replace(one, text=texts[one.id]) for one in drawn)
        return replace(plan, rounds=(*plan.rounds, new_round), queue=plan.queue[size:])

    def asked(self, drawn: Iterable[Drawn]) -> list[str]:
        return [one.id for one in drawn]

    def items(self, ids: Collection[str]) -> list[Rated]:
        """In the order of `ids`, with their texts where the pool has them."""
        if lacking := [id for id in ids if id not in self._items]:
            raise CalibrantError(
                f"{self.path} draws {counted(len(lacking), 'item')} that these scores lack: "
                f"{listed(lacking, 5)}. Give the scores of its own pool, or name a new labels file."
            )
        return [self._items[id] for id in ids]

    def _labelled(self, plan: SamplingPlan, labels: Labels | None) -> dict[str, Rated]:
        items = self.items(self.asked(plan.drawn))
        if labels is not None:
            items = with_labels(self._rubric, items, labels)
        return drawn_items(plan, self.path, items)

    def _active_round(self, plan: SamplingPlan, labels: Labels | None, size: int) -> list[Drawn]:
        """It goes mostly where the raters' verdict is hardest to foretell from the labels so far."""
        ids, taken = self._pool.ids, self._labelled(plan, labels)
        verdicts = {id: AS_NUMBER[raters_verdict(self._rubric, rated)] for id, rated in taken.items()}
        rows = np.argsort([digest([plan.seed, id]) for id in ids])  # whatever the order of the file
        said = np.array([verdicts.get(ids[row], np.nan) for row in rows])
        settled, left = ~np.isnan(said), rows[[ids[row] not in taken for row in rows]]
        start = int(digest([plan.seed, "start", len(plan.rounds)], 8), 16) / 16**8
        features, size = self._pool.features(), min(size, len(left))
        picked, chances = active_round(features, rows[settled], said[settled], left, size, start)
        return [
            Drawn(ids[row], 0, float(f"{chance:.6g}")) for row, chance in zip(picked, chances, strict=True)
        ]

    def _check_next(self, plan: SamplingPlan) -> None:
        if self._purpose is not None and PURPOSES[self._purpose] != plan.design:
            raise CalibrantError(
                f"{self.path} was not made with {option('for_', self._purpose)}. Leave that out to go on "
                "with it, since `calibrate` and `estimate` take either kind; or name a new labels file."
            )
        if len(plan.drawn) == plan.pool_size:
            raise CalibrantError(
                f"{self.path} has drawn its whole pool of {counted(plan.pool_size, 'item')}. For more "
                "labels, score a larger pool and name a new labels file."
            )
        if not plan.left(len(plan.rounds)):
            raise CalibrantError(
                f"Round {len(plan.rounds)} was the last of {self.path}: a further look would raise the "
                f"chance of a wrong decision. For more labels, name a new file and a larger {option('n')}. "
                "A better judge can be tested on these."
            )
        if self._seed not in (None, plan.seed):
            warn("seed_kept", f"{self.path} keeps its seed of {plan.seed}.", self.path)
        if pool_hash(self._pool.ids) == plan.pool:
            return
        changed = f"{self.path} was drawn from another pool, of {counted(plan.pool_size, 'item')}."
        if plan.design == "active":
            raise CalibrantError(f"{changed} Give the scores of that pool, or name a new labels file.")
        warn("pool_changed", f"{changed} Its rounds and figures are still of that pool.", self.path)


def _check_earlier_labels(given: Labels | None) -> None:
    if given is None or not (given.labels or given.verdicts):
        return
    if given.plans:
        raise CalibrantError(
            f"The items of {given.name} were drawn by {given.plans[0]}, which is not its own plan. Add its "
            "rows to that plan's labels file, and name that one; or restore the plan beside it."
        )
    message = (
        f"{given.name} already holds labels. With a plan beside it, each counts only once a round draws its "
        "item. To keep them as a random sample, delete the plan and name a new labels file."
    )
    warn("earlier_labels", message, given.name)


def _new_plan(
    rubric: Rubric, pool: Pool, design: DesignName, n: int | None, seed: int
) -> tuple[SamplingPlan, int]:
    """With no round yet, and the size of the first."""
    size, ids = n or ROUND_SIZE, pool.ids
    if design == "active":
        return SamplingPlan.begin(design, seed, pool_hash(ids), len(ids), size), size
    _check_scored(rubric, pool)
    levels = pool.levels([criterion.name for criterion in rubric.criteria if criterion.moves_verdict])
    overall, verdict = pool.features()[:, :2].T
    texts = judged_texts(pool.items, rubric.criteria)
    unit, rates = number_units(merged_units(pool.items, texts)), drawing_rates(levels)
    stratum = stratify(levels, verdict == 1, overall, rates, size)
    # An item's luck depends on its id and the seed alone, and not on the order of the file.
    random = np.array([divmod(int(digest([seed, id]), 16), 2**32) for id in ids]) / 2**32
    rows, due = drawing_order(stratum, rates, unit, random, size, MIN_GROUPS)
    needed = _first_look(rubric, pool, rows, number_units(texts), unit)
    size = n or max(size, needed)
    plan = replace(
        SamplingPlan.begin(design, seed, pool_hash(ids), len(ids), size),
        strata=tuple(np.bincount(stratum).tolist()),
        effective_pool=round(effective_pool(stratum, unit), 1),
        queue=tuple((ids[row], int(stratum[row])) for row in rows[: _QUEUE * max(size, ROUND_SIZE)]),
        early={ids[row]: float(by) for row, by in zip(rows, due, strict=True) if by > 1},
    )
    return plan, size


def _check_scored(rubric: Rubric, pool: Pool) -> None:
    for name in (*acceptance_rules(rubric), VERDICT):
        causes = pool.errors(name)
        if causes.total() > MOST_UNSCORED * len(pool.ids):
            raise CalibrantError(
                f"The judge gave no score for {name} on {causes.total():,} of the {len(pool.ids):,} items, "
                f"and cannot be accepted with over {MOST_UNSCORED:.0%} unscored. Mend the cause and score "
                f"again before anyone labels. The commonest is: {excerpt(causes.most_common(1)[0][0], 300)}"
            )


def _first_look(rubric: Rubric, pool: Pool, rows: Ints, text: Ints, unit: Ints) -> int:
    """How many of `rows` it takes for each gated criterion to have the items and groups that can decide."""
    rules = {name: rule for name, rule in acceptance_rules(rubric).items() if name != VERDICT}
    groups = MIN_GROUPS if any(rated.group is not None for rated in pool.items) else 1
    needed = 0
    for (name, rule), levels in zip(rules.items(), pool.levels(list(rules))[rows].T, strict=True):
        scored = np.flatnonzero(levels >= 0)
        for noun, kind, fewest in (("distinct item", text, rule.min_items), ("group", unit, groups)):
            firsts = scored[first_of_each(kind[rows[scored]])]
            if len(firsts) < fewest:
                message = (
                    f"The pool has scores for {name} in {counted(len(firsts), noun)}, and a decision needs "
                    f"{fewest}. Score a larger pool before you label, and name a new labels file."
                )
                warn("pool_too_small", message, name, found=len(firsts), needed=fewest)
                return needed
            needed = max(needed, min(int(firsts[fewest - 1]) + 1, MOST_ROUNDS * rule.min_items))
    return needed
