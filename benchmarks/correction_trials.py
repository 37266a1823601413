"""What the benchmarks of corrections share: labelled pools, a decision on a sample, and the truth."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from calibrant import Rubric
from calibrant._acceptance.decision import VERDICT, acceptance_rules, allowed_gap, decide
from calibrant._calibration.consensus import matches_of, pairs_of, rows_of
from calibrant._calibration.correction import cross_fit, training_of
from calibrant._calibration.measuring import Observations, measure_criterion, measure_verdict
from calibrant._calibration.rated import Rated, join_labels, with_judgments
from calibrant._calibration.scores import States, read_scores, with_raw_scores
from calibrant._calibration.selection import Draw, DrawDesign
from calibrant._data.items import read_items
from calibrant._data.labels.reading import read_labels
from calibrant._results.signature import verdict_part
from calibrant._scoring.heads import Features, joined_states, texts_of
from calibrant._stats.design import Design
from calibrant._stats.resampling import Crosstab, observed, tidy, varies, weighted_kappa
from calibrant._stats.ridge import rank_correlation

FLAGS = {"--raw": "none", "--align": "aligned", "--fit": "fitted", "no flag": None}


class Outcome(NamedTuple):
    spearman: float
    weighted_kappa: float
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
        """As `calibrate` reads them. An embedded judge's states come from the `cache`."""
        rubric = Rubric.load(rubric)
        sources = [read_scores(scores, rubric)]
        items = data and read_items(data)
        every = join_labels(rubric, read_labels(labels, rubric.scales), items, sources)
        sample = [rated for rated in every if rated.labelled and not rated.absent]
        source = with_raw_scores(sources[0], rubric, [rated.id for rated in sample], {"cache": cache}, True)
        return cls(rubric, with_judgments(rubric, sample, [source]), source.states)

    def only(self, criterion):
        """With a rubric of this one criterion."""
        name = criterion.name
        items = [
            replace(one, labels={name: one.labels[name]}, judgments={name: one.judgments[name]})
            for one in self.items
            if name in one.labels
        ]
        return Pool(self.rubric.model_copy(update={"criteria": (criterion,)}), items, self.states)

    def accepted(self, draw: Draw, forced=None):
        """Whether `calibrate` accepts the judge, by its own steps, and the correction that it learns."""
        rubric, sample, correction = self.rubric, draw.items, None
        if forced != "none":
            correction = cross_fit(rubric, sample, draw.weights, self.states, forced)
        alignment = correction and correction.alignment
        seen = Observations(rubric, draw, sample, correction, show_rows=False)
        if any(_falls_short(one, seen) for one in rubric.criteria if one.moves_verdict):
            return False, alignment
        parts = {one.name: measure_criterion(one, seen) for one in rubric.criteria}
        parts[VERDICT] = measure_verdict(seen)
        rulings = decide(parts, acceptance_rules(rubric), allowed_gap(rubric), verdict_part(rubric))
        return not any(ruling.findings for ruling in rulings.values()), alignment

    def outcome(self, criterion, items, alignment):
        """On these items, under the alignment's head or curve. With neither, of the raw scores."""
        labelled, ids = self._labelled[criterion.name], {rated.id for rated in items}
        rows = np.flatnonzero([row.rated.id in ids for row in labelled.rows])
        targets, score = labelled[rows], labelled.values[rows, 0]
        level = np.ceil(score * (targets.levels - 1) - 0.5)
        curve = alignment.criteria.get(criterion.name) if alignment else None
        if alignment and (head := alignment.heads.get(criterion.name)):
            score, curve = head.predict(self._inputs_of(criterion, head)[rows]), head.curve
        if curve:
            level, score = np.searchsorted(curve.cuts, score), np.interp(score, curve.raw, curve.aligned)
        levels = Crosstab(tidy(level), targets.median, Design.random(rows))
        return Outcome(
            spearman(score, targets.mean),
            observed(levels, weighted_kappa),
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


def _falls_short(criterion, seen):
    """A short cut, since bounds are slow: none is nearer to its figure than half a standard error."""
    name, drawn = criterion.name, DrawDesign(seen.draw, [criterion])
    judgments, least = [own[name] for own in seen.judgments], acceptance_rules(seen.rubric)[name].minimums
    if "weighted_kappa" not in least and seen.correction:
        judgments = seen.correction.rankings.get(name, judgments)
    pairs = pairs_of(criterion, matches_of(criterion, rows_of(criterion, seen.sample, judgments)), drawn)
    margin = 0.5 / np.sqrt(len(pairs.score))
    if "weighted_kappa" not in least:
        return rank_correlation(pairs.score, pairs.mean, pairs.design.weight) < least["spearman"] + margin
    kappa = observed(Crosstab(pairs.level, pairs.median, pairs.design), weighted_kappa)
    return not varies(pairs.median) or kappa < least["weighted_kappa"] + margin


def spearman(one, other):
    """0 where either side is constant."""
    return rank_correlation(tidy(one), tidy(other), np.ones(len(one)))
