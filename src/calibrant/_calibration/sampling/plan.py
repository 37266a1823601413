"""The sampling plan: how each round was drawn, how far it is labelled, and what each label then weighs.

The plan is kept beside the labels. Only whole rounds count, since what is skipped may be the hard items.
"""

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from calibrant._acceptance.decision import MIN_GROUPS, acceptance_rules
from calibrant._answer import warn
from calibrant._calibration.rated import OTHER_TEXT_DRAWN, Rated, has_text
from calibrant._calibration.selection import Draw, Sampling
from calibrant._data.item import WHOLE_ITEM, Item
from calibrant._data.labels.reading import Labels, spell_ids
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, listed
from calibrant._files import read_stored, write_text
from calibrant._json import Model, Omittable, validated
from calibrant._rubric.label_hashes import item_hash
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import HISTORY_FIELDS, Subject, has_field, shown_fields, subjects_of
from calibrant._scoring.kinds import RaterQuestion, kind_of
from calibrant._stats.looks import look_tails
from calibrant._stats.strata import active_weights, stratified_weights

FORMAT = 2  # which adds `early` and `sheet`
MOST_ROUNDS = 8
ROUND_SIZE = 40

Count = Annotated[int, Field(ge=1)]
DesignName = Literal["stratified", "active", "compare", "rank"]


@dataclass(frozen=True)
class Drawn:
    id: str
    stratum: int = 0
    chance: Annotated[float, Field(gt=0, le=1)] = 1.0  # in its round, where no strata give its weight
    text: str | None = None  # the hash of the item as it was drawn


@dataclass(frozen=True)
class SamplingPlan(Model):
    design: DesignName
    seed: int
    looks: Annotated[int, Field(ge=1, le=MOST_ROUNDS)]  # the most rounds
    pool: str  # a hash of its ids
    strata: tuple[Count, ...]  # their sizes; an active design has one
    effective_pool: Annotated[float, Field(gt=0)]
    rounds: tuple[tuple[Drawn, ...], ...] = ()
    # The rest of a stratified draw. It is made at the start, so that later rounds need not the same scores.
    queue: tuple[tuple[str, int], ...] = ()  # id and stratum
    # The items that were brought forward to reach their group, each with the draw that it was due by.
    early: Omittable[Mapping[str, float]] = field(default_factory=dict)
    sheet: Omittable[str | None] = None  # that the user named, from the plan's folder

    @classmethod
    def begin(cls, design: DesignName, seed: int, pool: str, total: int, size: int) -> "SamplingPlan":
        """With one stratum and no round yet, for rounds of `size` from a pool of `total`."""
        looks = min(MOST_ROUNDS, math.ceil(total / size))
        return cls(design, seed, looks, pool, strata=(total,), effective_pool=float(total))

    @property
    def pool_size(self) -> int:
        return sum(self.strata)

    @property
    def drawn(self) -> list[Drawn]:
        return [item for items in self.rounds for item in items]

    def left(self, rounds: int) -> int:
        """How many more items can follow the first `rounds`, if the rounds to come are like the last."""
        later = sum(map(len, self.rounds[rounds:]))
        undrawn = len(self.queue) if self.design == "stratified" else self.pool_size - len(self.drawn)
        return later + min(undrawn, (self.looks - len(self.rounds)) * len(self.rounds[-1]))


def pool_hash(ids: Iterable[str]) -> str:
    return digest(sorted(ids))


def text_hash(rated: Rated) -> str | None:
    return item_hash(rated.item) if rated.item and has_text(rated.item) else None


def plan_path(labels: Path) -> Path:
    return labels.with_name(f"{labels.stem}.plan.json")


def find_plan(source: object, labels: Labels | None) -> Path | None:
    """The plan beside a labels file, or else the one that its rows name."""
    folder = Path()
    if isinstance(source, str | os.PathLike):
        folder = Path(source).parent
        if plan_path(Path(source)).is_file():
            return plan_path(Path(source))
    if labels is None or not labels.plans:
        return None
    named = folder / Path(labels.plans[0]).name
    if len(labels.plans) > 1 or not named.is_file():
        raise CalibrantError(
            f"The items of {labels.name} were drawn by {listed(labels.plans)}, and are no random sample. "
            f"Keep one plan's labels in a file, and that plan at {named}."
        )
    return named


def load_plan(path: Path) -> SamplingPlan:
    mend = "Restore it: without it, its labels cannot be weighted."
    invalid = f"{path} is not a sampling plan"
    stored = read_stored(path, FORMAT, invalid, mend)
    plan = validated(SamplingPlan, stored, invalid, mend)
    if not plan.rounds or stored.get("hash") != digest(plan.to_dict()):
        raise CalibrantError(f"{path} has been edited, or badly merged. {mend}")
    return plan


def save_plan(path: Path, plan: SamplingPlan) -> None:
    """As JSON with a line for each key."""
    stored = {"format": FORMAT, "hash": digest(plan.to_dict()), **plan.to_dict()}
    lines = ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in stored.items())
    write_text(path, "{\n" + lines + "\n}\n")


def criteria_to_ask(rubric: Rubric) -> list[Criterion]:
    """The judged ones, and any metric that is held to the labels."""
    gated = acceptance_rules(rubric)
    return [criterion for criterion in rubric.criteria if criterion.judged or criterion.name in gated]


def unfinished(rubric: Rubric, plan: SamplingPlan, items: Mapping[str, Rated]) -> list[list[str]]:
    """For each round, the ids that lack a label. `items` holds the drawn ones that are known, by id."""
    open_ids = set(lacking(rubric, list(items.values())))
    done = {id for id, rated in items.items() if rated.id not in open_ids}
    return [[one.id for one in drawn if one.id not in done] for drawn in plan.rounds]


def lacking(rubric: Rubric, items: Sequence[Rated], *, in_full: bool = False) -> list[str]:
    """The ids of those that lack a label. `in_full` asks even for judged criteria that nobody has begun."""
    # Otherwise such a criterion, which may be a new one, leaves the decision open and the rounds whole.
    begun = {name for rated in items for name in rated.labels}
    needed = [criterion for criterion in criteria_to_ask(rubric) if criterion.moves_verdict]
    started = [criterion for criterion in needed if criterion.name in begun or (in_full and criterion.judged)]
    return [rated.id for rated in items if not (broke_off(rated.item) or _is_done(rated, needed, started))]


def broke_off(item: Item | None) -> bool:
    """As a simulated conversation may, through no fault of the app's. No rater is asked about it."""
    return item is not None and has_text(item) and WHOLE_ITEM in item.problems


def _is_done(rated: Rated, needed: Sequence[Criterion], started: Iterable[Criterion]) -> bool:
    if not rated.labelled:
        if not needed:  # so it is the verdict that is asked for
            return False
        return has_text(rated.item) and not any(_steps_to_label(c, rated.item) for c in needed)
    for criterion in started:
        labelled = rated.labels.get(criterion.name, {})
        if None not in labelled and not set(_steps_to_label(criterion, rated.item)) <= set(labelled):
            return False
    return True


def _steps_to_label(criterion: Criterion, item: Item | None) -> list[int | None]:
    """None stands for the whole item. With no item to hold a `when` against, nothing is surely asked."""
    if item is None or not has_text(item):
        return [] if criterion.when else [None]
    return [step for _, step, _ in asked_of(item, [criterion])]


def asked_of(
    item: Item, criteria: Sequence[Criterion]
) -> Iterator[tuple[Criterion, int | None, RaterQuestion]]:
    """What a rater is asked: step by step first, as a trajectory is read, and then of the whole item."""
    whole, *steps = subjects_of(item, criteria)
    for subject in (*steps, whole):
        for criterion in () if subject.problem else readable(subject):
            if question := kind_of(criterion).rater_question(criterion, subject.item):
                yield criterion, subject.step, question


def readable(subject: Subject) -> list[Criterion]:
    """Its criteria, but for those that show what could not be read, such as a broken image."""
    item = subject.item
    if not item.problems or not has_text(item):
        return subject.criteria
    return [
        criterion
        for criterion in subject.criteria
        if item.problems.keys().isdisjoint((*HISTORY_FIELDS, *shown_fields(criterion, has_field(item))))
    ]


def how_to_finish(rubric: Rubric, only_verdicts: bool) -> str:
    if only_verdicts or not criteria_to_ask(rubric):
        return "Give each a `verdict` of pass or fail."
    return "Label them, with n/a for what cannot be judged."


def planned_draw(rubric: Rubric, path: Path, every: Sequence[Rated], *, whole_pool: bool) -> Draw:
    """The whole rounds, weighted. With `whole_pool`, the items must be the very pool that was drawn from."""
    plan = load_plan(path)
    items = drawn_items(plan, path, every)
    ids = [rated.id for rated in every if not rated.absent]
    if pool_hash(ids) != plan.pool:
        changed = f"{path} was drawn from another pool, of {plan.pool_size:,}; this one has {len(ids):,}."
        if whole_pool:
            raise CalibrantError(
                f"{changed} Give the scores of that pool and no other items, or sample this one into a new "
                "labels file."
            )
        if len(ids) > len(items):  # a new judge is often run on the drawn items alone
            warn("pool_changed", f"{changed} The figures describe the plan's pool.", path)

    waiting = unfinished(rubric, plan, items)
    rounds = next((number for number, ids in enumerate(waiting) if ids), len(waiting))
    if rounds < len(waiting):
        mend = how_to_finish(rubric, only_verdicts=not any(rated.labels for rated in every))
        problem = (
            f"Round {rounds + 1} of {path} lacks labels for {counted(len(waiting[rounds]), 'item')}: "
            f"{listed(waiting[rounds], 5)}. Only whole rounds count"
        )
        if not rounds:
            raise CalibrantError(f"{problem}. {mend}")
        warn("round_unfinished", f"{problem}, so this rests on round {rounds}. {mend}", path)
    planned = {rated.id for rated in items.values()}
    if outside := [rated.id for rated in every if rated.labelled and rated.id not in planned]:
        message = (
            f"Left out {counted(len(outside), 'labelled item')} that {path} has not drawn, since nothing "
            f"says how they were chosen: {listed(outside, 5)}."
        )
        warn("labels_outside_plan", message, path, items=len(outside))

    units = {rated.unit for rated in every}
    sampling = Sampling(
        design=plan.design,
        round=rounds,
        rounds=plan.looks,
        tails=look_tails([len(drawn) for drawn in plan.rounds[:rounds]], plan.looks),
        plan=path,
        pool=plan.pool_size,
        round_size=len(plan.rounds[-1]),
        left=plan.left(rounds),
        sheet=path.parent / plan.sheet if plan.sheet else None,
        lacks_groups=len(ids) >= plan.pool_size > len(units) and len(units) < MIN_GROUPS,
        unfinished=sum(map(len, waiting)),
    )
    return _weighted(plan, sampling, items)


def _weighted(plan: SamplingPlan, sampling: Sampling, items: Mapping[str, Rated]) -> Draw:
    whole_rounds = plan.rounds[: sampling.round]
    sample = [items[one.id] for one in chain(*whole_rounds)]
    strata = {items[one.id].id: one.stratum for one in chain(*whole_rounds)}
    if plan.design == "active":
        weights = active_weights([np.array([one.chance for one in drawn]) for drawn in whole_rounds])
        return Draw(sample, sampling, dict(zip(strata, weights.tolist(), strict=True)))
    sizes = np.array(plan.strata, dtype=float)
    due = np.array([plan.early.get(one.id, 1.0) for one in chain(*whole_rounds)])
    weights = stratified_weights(sizes, np.array(list(strata.values())), due)
    by_id = dict(zip(strata, weights.tolist(), strict=True))
    return Draw(sample, sampling, by_id, strata, (sizes / sizes.sum()).tolist(), plan.effective_pool)


def drawn_items(plan: SamplingPlan, path: Path, every: Sequence[Rated]) -> dict[str, Rated]:
    """Those that are known, by the plan's ids. Raises where one is no longer the text that was drawn."""
    by_id = {rated.id: rated for rated in every}
    spelling = spell_ids([one.id for one in plan.drawn], by_id)
    items = {id: by_id[spelled] for id, spelled in spelling.items()}
    now = {id: text_hash(rated) for id, rated in items.items()}
    if changed := [one.id for one in plan.drawn if one.text and now.get(one.id) not in (None, one.text)]:
        raise CalibrantError(
            f"The text of {counted(len(changed), 'item')} has changed since {path} drew it: "
            f"{listed(changed, 5)}. {OTHER_TEXT_DRAWN}"
        )
    return items
