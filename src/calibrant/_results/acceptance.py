"""A run's standing against the acceptance record."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Acceptance:
    status: Literal["accepted", "rejected", "inconclusive", "stale", "none"] = "none"
    changes: tuple[str, ...] = ()  # what makes the record stale
    warnings: tuple[str, ...] = ()  # such as another endpoint, or labels that a model wrote

    def to_dict(self) -> dict[str, Any]:
        return {"status": self.status, "changes": list(self.changes), "warnings": list(self.warnings)}
