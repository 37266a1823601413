"""How much of a judge's figure for a run may come from its leniency.

A judge's bias is not constant. It overrates poor outputs, so it overrates a run the more, the more of those
the run holds. So the labelled rows are split into those that people scored low and those that they scored
high, each with its own bias, and a run is taken to be a mixture of the two. For verdicts the two biases are
the miss rate and the false-alarm rate, and this is the correction of Rogan and Gladen (1978). The errors of
the run's figure and of the two biases are joined by the method of Zou and Donner (2008).

Every score here is a value from 0 at the worst to 1 at the best.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from calibrant._json import Model
from calibrant._stats.figure import Figure
from calibrant._stats.intervals import mean_bounds

if TYPE_CHECKING:
    from calibrant._stats.design import Design, Floats

# On each side of a split. With fewer, a bias is too uncertain to leave a gate any power. With more, the
# few poor rows of a good calibration set are lost among the rest, and their bias with them.
_FEWEST_ROWS = 10
_MOST_SPLITS = 4
_BISECTIONS = 40
_ROUNDING = 1e-12  # so that a tie shows nothing, as from a judge that passes everything


@dataclass(frozen=True)
class Band(Model):
    """The labelled rows on one side of a split."""

    mean: float  # the raters'
    bias: Figure  # the judge minus the raters


@dataclass(frozen=True)
class Split(Model):
    low: Band
    high: Band

    @classmethod
    def of_verdicts(cls, tpr: Figure, tnr: Figure, unscored: float = 0.0) -> "Split":
        """Whatever the labels could not measure is taken at its most lenient.

        `unscored` is the share of the raters' passes on which the judge gave no verdict. `tpr` counts them
        against the judge, and here they must not offset the failures that it misses.
        """
        missed = Figure(1 - (tnr.value or 0.0), None, 1 - (tnr.low or 0.0))
        false_alarms = Figure(0.0, None, 0.0)
        if tpr.value is not None and tpr.high is not None:
            false_alarms = Figure(min(tpr.value + unscored, tpr.high) - 1, None, tpr.high - 1)
        return cls(Band(0.0, missed), Band(1.0, false_alarms))

    @classmethod
    def constant(cls, bias: Figure, span: float) -> "Split":
        """From the bias over all rows, on a scale whose best score is `span` above its worst, or below it."""
        value, *ends = ((end or 0.0) / span for end in (bias.value, bias.low, bias.high))
        band = Band(0.0, Figure(value, min(ends), max(ends)))
        return cls(band, band)

    def bias_at(self, mean: float, *, extrapolate: bool) -> tuple[float, float]:
        """The bias on a run to which people would give this mean, and how much higher it may be by chance.

        With `extrapolate`, a bias that grows towards the low rows grows on for a run that is poorer still.
        """
        low, high = self.low.bias.value or 0.0, self.high.bias.value or 0.0
        share_high = 1.0
        if self.high.mean > self.low.mean:
            share_high = min(1.0, (mean - self.low.mean) / (self.high.mean - self.low.mean))
        if low <= high or not extrapolate:
            share_high = max(0.0, share_high)
        bias = (1 - share_high) * low + share_high * high
        low_margin, high_margin = (self.low.bias.high or 0.0) - low, (self.high.bias.high or 0.0) - high
        return bias, math.hypot((1 - share_high) * low_margin, share_high * high_margin)


def splits_by_score(judged: "Floats", labelled: "Floats", design: "Design") -> tuple[Split, ...]:
    """Split the rows at a few of the raters' scores, since a run may be poor in more than one way."""
    import numpy as np

    def band(rows: "np.ndarray") -> Band:
        part, differences = design[rows], (judged - labelled)[rows]
        # The judge could have given any of these rows either end of the scale.
        bounds = (
            min(-labelled[rows].max(), differences.min()),
            max(1 - labelled[rows].min(), differences.max()),
        )
        ends = mean_bounds(
            differences.tolist(), groups=part.unit.tolist(), weights=part.weight.tolist(), bounds=bounds
        )
        bias = part.mean(differences)
        low, high = (float(bias + design.widening * (end - bias)) for end in ends)
        return Band(part.mean(labelled[rows]), Figure(bias, low, high))

    if not len(labelled):
        return ()
    scores, counts = np.unique(labelled, return_counts=True)
    if len(scores) == 1:
        # Nothing shows that the judge would score the worst outputs any lower than these.
        unseen = Band(0.0, Figure(design.mean(judged), 0.0, 1.0))
        return (Split(unseen, band(labelled == scores[0])),)
    at_or_below = np.cumsum(counts)[:-1]
    smaller_side = np.minimum(at_or_below, len(labelled) - at_or_below)
    cuts = scores[:-1][smaller_side >= min(_FEWEST_ROWS, smaller_side.max())]
    spread = np.unique(np.linspace(0, len(cuts) - 1, _MOST_SPLITS).round().astype(int))
    return tuple(Split(band(labelled <= cut), band(labelled > cut)) for cut in cuts[spread])


def splits_by_level(
    values: Sequence[float], counts: Sequence[Sequence[int]], groups: int | None = None
) -> tuple[Split, ...]:
    """From each level's value and a confusion matrix, with the raters' levels down.

    The matrix does not say which rows share one of the `groups`, so rows that are alike are taken to.
    """
    import numpy as np

    from calibrant._stats.design import Design

    judged, labelled = (np.repeat(grid.ravel(), np.ravel(counts)) for grid in np.meshgrid(values, values))
    rows = len(judged)
    return splits_by_score(judged, labelled, Design.random(np.arange(rows) * (groups or rows) // rows))


def least_by_people(observed: float, low: float | None, splits: Sequence[Split]) -> float:
    """The least that people may give a run to which the judge gave `observed`, under every split.

    `low` is the lower end of the judge's interval. With None, no allowance is made for chance. The first
    split is the lowest, and so the one that speaks for runs which are poorer than any labelled band.
    """

    def exceeds(mean: float) -> bool:
        """Whether the judge's figure is too high for a run to which people would give `mean`."""
        for split in splits:
            bias, margin = split.bias_at(mean, extrapolate=split is splits[0])
            chance = 0.0 if low is None else math.hypot(observed - low, margin)
            if observed - chance <= mean + bias + _ROUNDING:
                return False
        return True

    if not exceeds(0.0):
        return 0.0
    shown, not_shown = 0.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (shown + not_shown) / 2
        if exceeds(middle):
            shown = middle
        else:
            not_shown = middle
    return shown
