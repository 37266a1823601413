"""A run's standing against the acceptance record."""

from dataclasses import dataclass
from typing import Literal

from calibrant._json import Model, Omittable


@dataclass(frozen=True)
class Acceptance(Model):
    status: Literal["accepted", "rejected", "inconclusive", "stale", "none"] = "none"
    changes: tuple[str, ...] = ()  # what makes the record stale
    warnings: tuple[str, ...] = ()  # such as another endpoint, or labels that a model wrote
    record: Omittable[str | None] = None  # its path
    # How the record corrects this model's scores. A run whose signature has no alignment went without it.
    correction: Omittable[Literal["aligned", "fitted"] | None] = None
