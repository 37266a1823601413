"""How much of a judge's figure for a run may come from its leniency.

A judge's bias is not constant. It overrates poor outputs, so it overrates a run the more, the more of those
the run holds. So the labelled rows are put in bands by people's scores, each with its own bias. A run is
taken to be a mixture of a low band and a high one, and it must pass under every such pair, since a new run
may have any mix. For verdicts this is the correction of Rogan and Gladen (1978), with no false alarms. The
errors of the run's figure and of the two biases are joined by the method of Zou and Donner (2008).

Every score here is a value from 0 at the worst to 1 at the best.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from calibrant._json import Model
from calibrant._stats.design import Design, Floats, Mask
from calibrant._stats.figure import Figure
from calibrant._stats.intervals import bisect, mean_bounds

# In a band. With fewer, a bias is too uncertain to leave a gate any power. With more, the few poor rows of a
# good calibration set are lost among the rest, and their bias with them.
_FEWEST_ROWS = 10
_MOST_BANDS = 5
_FEWEST_BORDERLINE = 3  # with more, plain failures dilute the few that a round or two has
_ROUNDING = 1e-12  # so that a tie shows nothing, as from a judge that passes everything


@dataclass(frozen=True)
class Band(Model):
    """Labelled rows to which the raters gave much the same score."""

    mean: float  # the raters'
    bias: Figure  # the judge minus the raters


@dataclass(frozen=True)
class Split(Model):
    low: Band
    high: Band

    @classmethod
    def of_verdicts(cls, tnr: Figure, borderline: float | None = None) -> "Split":
        """A run's failures may all be borderline, so the judge's `borderline` miss rate counts if higher.

        Its margin is that of all the failures, since the borderline ones are too few to leave a gate any
        power. False alarms offset nothing: they fall on items that only just pass, and a run may have none.
        """
        caught, at_least = tnr.value or 0.0, tnr.low or 0.0
        rate = max(1 - caught, borderline or 0.0)
        missed = Figure(rate, None, min(1.0, rate + caught - at_least))
        return cls(Band(0.0, missed), Band(1.0, Figure(0.0, None, 0.0)))

    @classmethod
    def constant(cls, bias: Figure, span: float) -> "Split":
        """From the bias over all rows, on a scale whose best score is `span` above its worst, or below it."""
        value, *ends = ((end or 0.0) / span for end in (bias.value, bias.low, bias.high))
        band = Band(0.0, Figure(value, min(ends), max(ends)))
        return cls(band, band)

    def bias_at(self, mean: float) -> tuple[float, float]:
        """The bias on a run to which people would give this mean, and how much higher it may be by chance.

        A bias that grows towards the low band is taken to grow on, for a run that is poorer still.
        """
        low, high = self.low.bias.value or 0.0, self.high.bias.value or 0.0
        share_high = 1.0
        if self.high.mean > self.low.mean:
            share_high = min(1.0, (mean - self.low.mean) / (self.high.mean - self.low.mean))
        if low <= high:
            share_high = max(0.0, share_high)
        bias = (1 - share_high) * low + share_high * high
        low_margin, high_margin = (self.low.bias.high or 0.0) - low, (self.high.bias.high or 0.0) - high
        return bias, math.hypot((1 - share_high) * low_margin, share_high * high_margin)


def borderline_misses(failed: Mask, judged: Floats, overall: Floats, design: Design) -> float | None:
    """The share that the judge passes, of the third of the raters' failures with the best `overall`."""
    if not failed.any():
        return None
    # By weight, since a plan draws more of the plain failures, which would otherwise fill that third.
    best_first = (-overall[failed]).argsort(kind="stable")
    scores, weights = overall[failed][best_first], design.weight[failed][best_first]
    third = int((weights.cumsum() <= weights.sum() / 3 + _ROUNDING).sum())
    rows = failed & (overall >= scores[: max(_FEWEST_BORDERLINE, third)][-1])
    return _with_unseen(design[rows].mean(judged[rows] != 0), 1.0, rows, design)


def _with_unseen(mean: float, worst: float, rows: Mask, design: Design) -> float:
    """The `mean` of some rows, with a third of one more that is at its `worst`, if a plan drew them.

    A plan draws few of the items that the judge passes, and each stands for many. So a small band often
    holds none of those that the judge overrates, however many the pool does. The third is from simulation.
    """
    if not design.weighted:
        return mean
    unseen = design.weight.max() / 3
    return float(mean + (worst - mean) * unseen / (unseen + design.weight[rows].sum()))


def splits_by_score(judged: Floats, labelled: Floats, design: Design) -> tuple[Split, ...]:
    """Every pair of a few bands, since a run may be poor in more than one way."""

    def band(rows: Mask) -> Band:
        part, differences = design[rows], (judged - labelled)[rows]
        # The judge could have given any of these rows either end of the scale.
        least = min(-labelled[rows].max(), differences.min())
        most = max(1 - labelled[rows].min(), differences.max())
        ends = mean_bounds(differences, groups=part.unit, weights=part.weight, bounds=(least, most))
        bias = part.mean(differences)
        low, high = (float(bias + design.widening * (end - bias)) for end in ends)
        high = _with_unseen(high, most, rows, design)
        return Band(part.mean(labelled[rows]), Figure(bias, low, high))

    if not len(labelled):
        return ()
    scores, counts = np.unique(labelled, return_counts=True)
    if len(scores) == 1:
        # Nothing shows that the judge would score the worst outputs any lower than these.
        unseen = Band(0.0, Figure(design.mean(judged), 0.0, 1.0))
        return (Split(unseen, band(labelled == scores[0])),)
    tops: list[float] = []  # the highest score of each band but the last
    below = 0
    for score, at_or_below in zip(scores, np.cumsum(counts), strict=True):
        # The poor rows are few, so the first two bands are no larger than they must be.
        fewest = _FEWEST_ROWS if len(tops) < 2 else max(_FEWEST_ROWS, len(labelled) // (_MOST_BANDS - 1))
        if at_or_below - below >= fewest and len(labelled) - at_or_below >= _FEWEST_ROWS:
            tops.append(score)
            below = at_or_below
    if not tops:
        tops = [scores[np.abs(np.cumsum(counts)[:-1] - len(labelled) / 2).argmin()]]
    numbers = np.searchsorted(tops, labelled)
    bands = [band(numbers == number) for number in range(len(tops) + 1)]
    return tuple(Split(low, high) for low, high in combinations(bands, 2))


def splits_by_level(
    values: Sequence[float], counts: Sequence[Sequence[int]], groups: int | None = None
) -> tuple[Split, ...]:
    """From each level's value and a confusion matrix, with the raters' levels down.

    The matrix does not say which rows share one of the `groups`, so rows that are alike are taken to.
    """
    judged, labelled = (np.repeat(grid.ravel(), np.ravel(counts)) for grid in np.meshgrid(values, values))
    rows = len(judged)
    return splits_by_score(judged, labelled, Design.random(np.arange(rows) * (groups or rows) // rows))


def least_by_people(observed: float, low: float | None, splits: Sequence[Split]) -> float:
    """The least that people may give a run to which the judge gave `observed`, under every split.

    `low` is the lower end of the judge's interval. With None, no allowance is made for chance.
    """
    means = [band.mean for split in splits if split.low != split.high for band in (split.low, split.high)]

    def is_enough(mean: float) -> bool:
        """Whether a run to which people would give `mean` could have had the judge's figure."""
        nearest = min(max(mean, min(means, default=0.0)), max(means, default=1.0))
        for split in splits:
            if split.low != split.high and not split.low.mean <= nearest <= split.high.mean:
                continue  # no mixture of these two bands has this mean
            bias, margin = split.bias_at(mean)
            chance = 0.0 if low is None else math.hypot(observed - low, margin)
            if observed - chance <= mean + bias + _ROUNDING:
                return True
        return False

    return 0.0 if is_enough(0.0) else float(bisect(is_enough, 0.0, 1.0)[0])
