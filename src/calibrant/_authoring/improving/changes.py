"""All that `improve` may change in a criterion: its anchors, its evaluation steps and its examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from calibrant._rubric.criterion import Example
from calibrant._rubric.label_hashes import anchors_hash, equivalent_hashes
from calibrant._rubric.schema import Criterion
from calibrant._scale import Level


@dataclass(frozen=True)
class RubricChange:
    """`old` is None for what was added, and `new` for what was removed. An example's `new` is its reason."""

    kind: Literal["anchor", "evaluation_step", "example"]
    level: Level | None = None
    old: str | None = None
    new: str | None = None
    id: str | None = None  # an example's item

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "level": self.level, "old": self.old, "new": self.new, "id": self.id}


def reworded(criterion: Criterion, anchors: Mapping[Level, str], steps: Sequence[str]) -> Criterion:
    """The labels of the old anchors stay good for the new."""
    key = "classes" if criterion.classes else "levels"
    new = criterion.model_copy(update={key: dict(anchors), "evaluation_steps": tuple(steps)})
    if anchors_hash(new) == anchors_hash(criterion):
        return new
    wordings = tuple(sorted({*equivalent_hashes(criterion), anchors_hash(new)}))
    return new.model_copy(update={"wordings": wordings})


def with_examples(criterion: Criterion, examples: Sequence[Example]) -> Criterion:
    return criterion.model_copy(update={"examples": (*criterion.examples, *examples)})


def changes_between(old: Criterion, new: Criterion) -> tuple[RubricChange, ...]:
    changes = []
    for level, anchor in old.anchors.items():
        if new.anchors[level] != anchor:
            changes.append(RubricChange("anchor", level, anchor, new.anchors[level]))
    removed = [step for step in old.evaluation_steps if step not in new.evaluation_steps]
    added = [step for step in new.evaluation_steps if step not in old.evaluation_steps]
    if not removed and not added and old.evaluation_steps != new.evaluation_steps:
        removed, added = list(old.evaluation_steps), list(new.evaluation_steps)  # in another order
    changes += [RubricChange("evaluation_step", old=step) for step in removed]
    changes += [RubricChange("evaluation_step", new=step) for step in added]
    for example in new.examples[len(old.examples) :]:
        changes.append(RubricChange("example", example.score, new=example.reason, id=example.id))
    return tuple(changes)
