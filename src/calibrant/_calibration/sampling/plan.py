"""The sampling plan: how each round was drawn. It is kept beside the labels."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from calibrant._data.labels.label import Labels
from calibrant._digest import digest
from calibrant._errors import CalibrantError, first_problem, listed
from calibrant._files import check_format, write_text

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
