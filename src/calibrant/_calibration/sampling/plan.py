"""The sampling plan: how each round was drawn. It is kept beside the labels."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from calibrant._calibration.rated import Rated, has_text
from calibrant._calibration.selection import Draw, Sampling
from calibrant._data.item import Item
from calibrant._data.labels.ids import spell_ids
from calibrant._data.labels.label import Labels
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, first_problem, listed
from calibrant._files import check_format, write_text
from calibrant._rubric.label_hashes import item_hash
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.steps import subjects_of
from calibrant._scoring.kinds import acceptance_rules, kind_of
from calibrant._stats.looks import look_tails
from calibrant._stats.strata import active_weights, stratified_weights

FORMAT = 1
MOST_ROUNDS = 8
ROUND_SIZE = 25

Count = Annotated[int, Field(ge=1)]
DesignName = Literal["stratified", "active"]


@dataclass(frozen=True)
class Drawn:
    id: str
    stratum: int = 0
    chance: Annotated[float, Field(gt=0, le=1)] = 1.0  # in its round, given the earlier ones
    text: str | None = None  # the hash of the item as it was drawn

    def to_dict(self) -> dict[str, Any]:
        return {"id": self.id, "stratum": self.stratum, "chance": self.chance, "text": self.text}


@dataclass(frozen=True, kw_only=True)
class SamplingPlan:
    design: DesignName
    seed: int
    looks: Annotated[int, Field(ge=1, le=MOST_ROUNDS)]  # the most rounds
    pool: str  # a hash of its ids
    strata: tuple[Count, ...]  # their sizes; an active design has one
    effective_pool: Annotated[float, Field(gt=0)]
    rounds: tuple[tuple[Drawn, ...], ...] = ()
    # The rest of a stratified draw. It is made at the start, so that later rounds need not the same scores.
    queue: tuple[tuple[str, int], ...] = ()  # id and stratum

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


def plan_path(labels: Path) -> Path:
    return labels.with_name(f"{labels.stem}.plan.json")


def find_plan(source: object, labels: Labels) -> Path | None:
    """The plan beside a labels file, or else the one that its rows name."""
    folder = Path()
    if isinstance(source, str | os.PathLike):
        folder = Path(source).parent
        if plan_path(Path(source)).is_file():
            return plan_path(Path(source))
    if not labels.plans:
        return None
    named = folder / Path(labels.plans[0]).name
    if len(labels.plans) > 1 or not named.is_file():
        raise CalibrantError(
            f"The items of {labels.name} were drawn by {listed(labels.plans)}, and "
            "are no random sample. Keep "
            f"one plan's labels in a file, and that plan at {named}."
        )
    return named


def load_plan(path: Path) -> SamplingPlan:
    mend = "Restore it: without it, its labels cannot be weighted."
    try:
        stored = json.loads(path.read_bytes())
    except OSError as error:
        raise CalibrantError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise CalibrantError(f"{path} is not a sampling plan: {error}. {mend}") from None
    check_format(stored.get("format") if isinstance(stored, dict) else None, FORMAT, path)
    try:
        plan = TypeAdapter(SamplingPlan).validate_python(stored)
    except ValidationError as invalid:
        key, why = first_problem(invalid)
        raise CalibrantError(f"{path} is not a sampling plan: `{key}`: {why}. {mend}") from None
    if not plan.rounds or stored.get("hash") != digest(_contents(plan)):
        raise CalibrantError(f"{path} has been edited, or badly merged. {mend}")
    return plan


def save_plan(path: Path, plan: SamplingPlan) -> None:
    contents = _contents(plan)
    write_text(path, "".join(_lines({"format": FORMAT, "hash": digest(contents), **contents})))


def _contents(plan: SamplingPlan) -> dict[str, Any]:
    return {
        "design": plan.design,
        "seed": plan.seed,
        "looks": plan.looks,
        "pool": plan.pool,
        "strata": list(plan.strata),
        "effective_pool": plan.effective_pool,
        "queue": [list(entry) for entry in plan.queue],
        "rounds": [[item.to_dict() for item in items] for items in plan.rounds],
    }


def _lines(stored: dict[str, Any]) -> Iterator[str]:
    """JSON with a line for each drawn item, so that a new round makes a short diff."""
    yield "{\n"
    for key, value in stored.items():
        if key != "rounds":
            yield f'  "{key}": {json.dumps(value)},\n'
    blocks = []
    for items in stored["rounds"]:
        rows = ",\n".join(f"      {json.dumps(item)}" for item in items)
        blocks.append(f"    [\n{rows}\n    ]")
    yield '  "rounds": [\n' + ",\n".join(blocks) + "\n  ]\n}\n"


def criteria_to_ask(rubric: Rubric) -> list[Criterion]:
    """The judged ones, and any metric that is held to the labels."""
    gated = acceptance_rules(rubric)
    return [criterion for criterion in rubric.criteria if criterion.judged or criterion.name in gated]


def steps_to_label(criterion: Criterion, item: Item | None) -> list[int | None]:
    """None stands for the whole item. With no item to hold a `when` against, nothing is surely asked."""
    if item is None or not has_text(item):
        return [] if criterion.when else [None]
    steps = []
    for subject in subjects_of(item, [criterion]):
        if (
            subject.criteria
            and not subject.problem
            and kind_of(criterion).rater_question(criterion, subject.item)
        ):
            steps.append(subject.step)
    return steps


def unfinished(rubric: Rubric, plan: SamplingPlan, items: Mapping[str, Rated]) -> list[list[str]]:
    """For each round, the ids that lack a label. `items` holds the drawn ones that are known, by id."""
    # A criterion that nobody has begun, such as a new one, leaves the decision open and the rounds whole.
    begun = {name for rated in items.values() for name in rated.labels}
    needed = [c for c in criteria_to_ask(rubric) if c.moves_verdict]
    started = [criterion for criterion in needed if criterion.name in begun]
    waiting = []
    for drawn in plan.rounds:
        waiting.append([one.id for one in drawn if not _is_done(items.get(one.id), needed, started)])
    return waiting


def whole_rounds(waiting: Sequence[Sequence[str]]) -> int:
    """How many rounds from the first have nothing waiting."""
    for number, ids in enumerate(waiting):
        if ids:
            return number
    return len(waiting)


def how_to_finish(rubric: Rubric, only_verdicts: bool) -> str:
    if only_verdicts or not criteria_to_ask(rubric):
        return "Give each a `verdict` of pass or fail."
    return "Label them, with n/a for what cannot be judged."


def _is_done(rated: Rated | None, needed: Sequence[Criterion], started: Iterable[Criterion]) -> bool:
    if rated is None:
        return False
    if not rated.labelled:
        if not needed:  # so it is the verdict that is asked for
            return False
        return has_text(rated.item) and not any(steps_to_label(c, rated.item) for c in needed)
    for criterion in started:
        labelled = rated.labels.get(criterion.name, {})
        if None not in labelled and not set(steps_to_label(criterion, rated.item)) <= set(labelled):
            return False
    return True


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
