"""What `improve` found."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calibrant._authoring.improving.changes import RubricChange
from calibrant._results.usage import Usage
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._stats.figure import Figure


@dataclass(frozen=True, kw_only=True)
class CriterionImprovement:
    """The figures are of the one change that was checked, kept or not, on items that did not choose it."""

    statistic: str
    before: Figure
    after: Figure
    gain: Figure
    n: int
    unscored: int
    tried: Criterion
    p_value: float | None = None
    changes: tuple[RubricChange, ...] = ()  # those that were kept
    reason: str | None = None  # why none was

    @property
    def kept(self) -> bool:
        return bool(self.changes)

    def to_dict(self) -> dict[str, Any]:
        return {
            "statistic": self.statistic,
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
            "gain": self.gain.to_dict(),
            "p_value": self.p_value,
            "n": self.n,
            "unscored": self.unscored,
            "kept": self.kept,
            "reason": self.reason,
            "changes": [change.to_dict() for change in self.changes],
        }


@dataclass(frozen=True, kw_only=True)
class Improvement:
    rubric: Rubric  # the new one, or the old where nothing was kept
    out: Path | None  # None where nothing was kept
    criteria: Mapping[str, CriterionImprovement]
    left_out: Mapping[str, str]  # criterion -> why
    choosing: int
    checking: int
    untouched: int  # labelled items that can still count toward acceptance
    model_labelled: bool
    usage: Usage
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `calibrant improve --json` prints."""
        return {
            "rubric": self.rubric.name,
            "out": str(self.out) if self.out else None,
            "criteria": {name: part.to_dict() for name, part in self.criteria.items()},
            "left_out": dict(self.left_out),
            "items": {"choosing": self.choosing, "checking": self.checking, "untouched": self.untouched},
            "tuned_on": list(self.rubric.tuned_on),
            "model_labelled": self.model_labelled,
            "cost": self.usage.cost,
            "usage": self.usage.to_dict(),
            "warnings": list(self.warnings),
        }
