"""A run's standing against the acceptance record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from calibrant._stats.figure import Figure


@dataclass(frozen=True)
class Allowances:
    """What calibration found of this judge that a release gate must allow for."""

    # The judge minus the raters, where it is clearly the more lenient: in pass rate, and in each mean score.
    gap: Figure | None = None
    biases: Mapping[str, Figure] = field(default_factory=dict)
    coverage: Mapping[str, float] = field(default_factory=dict)  # criterion -> share of items it applied to

    def to_dict(self) -> dict[str, Any]:
        return {
            "gap": self.gap and self.gap.to_dict(),
            "biases": {name: bias.to_dict() for name, bias in self.biases.items()},
            "coverage": dict(self.coverage),
        }


@dataclass(frozen=True)
class Acceptance:
    status: Literal["accepted", "rejected", "inconclusive", "stale", "none"] = "none"
    changes: tuple[str, ...] = ()  # what makes the record stale
    warnings: tuple[str, ...] = ()  # such as another endpoint, or labels that a model wrote
    record: str | None = None  # its path
    allowances: Allowances | None = None

    def to_dict(self) -> dict[str, Any]:
        stored: dict[str, Any] = {
            "status": self.status,
            "changes": list(self.changes),
            "warnings": list(self.warnings),
        }
        if self.record is not None:
            stored["record"] = self.record
        if self.allowances is not None:
            stored["allowances"] = self.allowances.to_dict()
        return stored
