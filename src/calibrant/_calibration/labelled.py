"""The labelled items that a calibration rests on, and how they were sampled."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from calibrant._calibration.copies import judged_texts, merged_units
from calibrant._calibration.rated import Rated
from calibrant._calibration.result import Sampling
from calibrant._rubric.schema import Criterion
from calibrant._stats.design import Design, Strata, number_units


@dataclass(frozen=True)
class Draw:
    """The items whose labels count. With no weights they are a simple random sample."""

    items: Sequence[Rated]  # of both halves, and with any that are the rubric's examples
    sampling: Sampling = field(default_factory=Sampling)
    weights: Mapping[str, float] = field(default_factory=dict)  # id -> the pool items that it stands for
    strata: Mapping[str, int] = field(default_factory=dict)  # id -> its stratum
    shares: Sequence[float] = ()  # of the pool, in each stratum
    effective_pool: float = 0.0
    tuned: frozenset[str] = frozenset()  # ids among `items` whose labels an estimate must not use


class DrawDesign:
    """The design of a draw, as some criteria see it: the items that they cannot tell apart are one unit."""

    def __init__(self, draw: Draw, criteria: Sequence[Criterion]) -> None:
        texts = judged_texts(draw.items, criteria)
        self._texts = {rated.id: text for rated, text in zip(draw.items, texts, strict=True)}
        self._rows = {rated.id: row for row, rated in enumerate(draw.items)}
        design = Design.random(number_units(merged_units(draw.items, texts)))
        design = replace(design, tails=draw.sampling.tails)
        if draw.weights:
            weight = np.array([draw.weights[rated.id] for rated in draw.items])
            design = replace(design, weight=weight / weight.mean())
        if draw.strata:
            stratum = np.array([draw.strata[rated.id] for rated in draw.items], dtype=np.intp)
            strata = Strata(np.array(draw.shares), draw.effective_pool, design.unit, stratum)
            design = replace(design, stratum=stratum, strata=strata)
        self._design = design

    def design(self, rows: Iterable[Rated]) -> Design:
        """An item comes once for each of its rows."""
        positions = np.array([self._rows[rated.id] for rated in rows], dtype=np.intp)
        return self._design[positions].renumbered()

    def distinct(self, items: Iterable[Rated]) -> int:
        return len({self._texts[rated.id] for rated in items})
