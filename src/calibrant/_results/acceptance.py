"""A run's standing against the acceptance record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from calibrant._json import Hidden, Model, Omittable
from calibrant._stats.figure import Figure


@dataclass(frozen=True)
class Allowances:
    """What calibration found of this judge that a release gate must allow for."""

    # The judge minus the raters, where it is clearly the more lenient: in pass rate, and in each mean score.
    gap: Figure | None = None
    biases: Mapping[str, Figure] = field(default_factory=dict)
    coverage: Mapping[str, float] = field(default_factory=dict)  # criterion -> share of items it applied to


@dataclass(frozen=True)
class Acceptance(Model):
    status: Literal["accepted", "rejected", "inconclusive", "stale", "none"] = "none"
    changes: tuple[str, ...] = ()  # what makes the record stale
    warnings: tuple[str, ...] = ()  # such as another endpoint, or labels that a model wrote
    record: Omittable[str | None] = None  # its path
    # How the record corrects this model's scores. A run whose signature has no alignment went without it.
    correction: Omittable[Literal["aligned", "fitted"] | None] = None
    allowances: Hidden[Allowances | None] = None  # BRIDGE
