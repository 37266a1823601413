"""What the benchmarks of `--fit` share: labelled pools, and how a learnt judge does on other items."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from calibrant._calibration.aligning import training_of

from calibrant import Rubric
from calibrant._calibration.rated import Rated, join_labels, with_judgments
from calibrant._calibration.scores import States, raw_judgments, read_scores
from calibrant._data.items import read_items
from calibrant._data.labels.reading import read_labels
from calibrant._scoring.heads import Features, joined_states, texts_of
from calibrant._stats.design import Design
from calibrant._stats.resampling import Crosstab, observed, tidy, weighted_kappa
from calibrant._stats.ridge import rank_correlation


class Outcome(NamedTuple):
    spearman: float
    weighted_kappa: float
    unlike: float  # the share that the head calls unlike its labelled items
    items: list[Rated]
    score: np.ndarray
    mean: np.ndarray


@dataclass
class Pool:
    """The items of one judge. Their inputs are kept as arrays, so that a trial can score all at once."""

    rubric: Rubric
    items: list[Rated]
    states: States | None = None

    def __post_init__(self):
        self._labelled = {own.name: training_of(own, self.items, {}) for own in self.rubric.criteria}
        self._inputs = {}

    @classmethod
    def read(cls, rubric, scores, labels, data=None, cache=False):
        """As `calibrate --fit` reads them. An embedded judge's states come from the `cache`."""
        rubric = Rubric.load(rubric)
        sources = [read_scores(scores, rubric)]
        items = data and read_items(data)
        every = join_labels(rubric, read_labels(labels, rubric.scales), items, sources)
        sample = [rated for rated in every if rated.labelled and not rated.absent]
        labelled = {rated.id: rated.item for rated in sample}
        sources, states, _ = raw_judgments(rubric, labelled, sources, [], {"cache": cache}, fit=True)
        return cls(rubric, with_judgments(rubric, sample, sources), states)

    def outcome(self, criterion, items, alignment):
        """On these items, under the alignment's head or curve. With no alignment, of the raw scores."""
        labelled, ids = self._labelled[criterion.name], {rated.id for rated in items}
        rows = np.flatnonzero([row.rated.id in ids for row in labelled.rows])
        targets, score, unlike = labelled.targets[rows], labelled.values[rows, 0], False
        level = np.ceil(score * (targets.levels - 1) - 0.5)
        if alignment:
            head = alignment.heads.get(criterion.name)
            if head:
                score, unlike = head.read_rows(self._inputs_of(criterion, head)[rows])
            curve = head.curve if head else alignment.criteria[criterion.name]
            level, score = np.searchsorted(curve.cuts, score), np.interp(score, curve.raw, curve.aligned)
        levels = Crosstab(tidy(level), targets.median, Design.random(rows))
        return Outcome(
            spearman(score, targets.mean),
            observed(levels, weighted_kappa),
            float(np.mean(unlike)),
            [labelled.rows[row].rated for row in rows],
            score,
            targets.mean,
        )

    def _inputs_of(self, criterion, head):
        key = criterion.name, head.layer, head.features
        if key not in self._inputs:
            items = [row.rated for row in self._labelled[criterion.name].rows]
            self._inputs[key] = np.array([self._row(criterion, head, rated) for rated in items])
        return self._inputs[key]

    def _row(self, criterion, head, rated):
        if head.layer:
            return joined_states(
                self.states.readings[rated.id, None], (criterion.name, *head.features), head.layer
            )
        features = Features(self.rubric, rated.judgments, partial(texts_of, self.rubric, rated.item))
        known = features.at(criterion, None)
        own = rated.judgments[criterion.name][0].value
        return [own, *(known.get(name, np.nan) for name in head.features)]


def spearman(one, other):
    """0 where either side is constant."""
    return rank_correlation(tidy(one), tidy(other), np.ones(len(one)))
