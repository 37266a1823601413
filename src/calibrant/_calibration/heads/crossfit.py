"""Fitting every criterion, and judging each labelled item by a fit that never saw its group.

A fold repeats every choice on its own training rows: the penalty, the layer, the curve, and whether to have
a head at all. So the figures are those of the whole procedure, and of no lucky part of it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from calibrant._acceptance.alignment import Alignment, Curve, Head
from calibrant._calibration.curves import aligning_curve, open_curve, pooled_values
from calibrant._calibration.fitting import (
    Training,
    alignable,
    folds_of,
    is_enough,
    too_few_labels,
    training_of,
)
from calibrant._calibration.heads.inputs import FromFeatures, FromStates, HeadInputs
from calibrant._calibration.heads.learning import Learnt, finished
from calibrant._calibration.heads.states import States
from calibrant._calibration.rated import Rated, Unit, judged_texts, merged_units, reported
from calibrant._calibration.result import Fit
from calibrant._results.judgment import Judgment
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._scoring.combining import combine
from calibrant._scoring.heads import Features, texts_of
from calibrant._stats.design import Floats, Ints
from calibrant._stats.ridge import mid_ranks, rank_correlation

_FEWEST_ROWS = 20  # for a head; fewer could not set its 5% limit
_FEWEST_FOLDS = 4
_BLOCKS = 20  # of whole groups, left out in turn within a fold
_TOO_FEW = f"a head needs {_FEWEST_ROWS} labels from {_FEWEST_FOLDS} groups"
_NO_BETTER = "a head was no better"


class CrossFit(NamedTuple):
    alignment: Alignment  # learnt from every label
    judgments: list[dict[str, Judgment]]  # of each item, out of fold
    rankings: dict[str, list[Judgment]]  # by criterion: the same, on a scale that all folds share
    fits: dict[str, Fit]


def cross_fit(
    rubric: Rubric, sample: Sequence[Rated], weights: Mapping[str, float], states: States | None
) -> CrossFit:
    """`weights` are the sampling design's, by id."""
    features = {}
    for rated in sample:
        # Once heads read hidden states, the model gives no raw levels for other heads to read.
        members = dict(rated.judgments)
        for criterion in rubric.criteria:
            if states and criterion.scale:
                del members[criterion.name]
        features[rated.id] = Features(rubric, members, partial(texts_of, rubric, rated.item))

    judgments = [reported(rubric, rated) for rated in sample]
    curves, heads, fits = {}, {}, {}
    rankings: dict[str, list[Judgment]] = {}
    for criterion in alignable(rubric, "--fit"):
        name = criterion.name
        fitter = _Fitter(criterion, sample, training_of(criterion, sample, weights))
        if not is_enough(fitter.fold.tolist()):
            fits[name] = Fit("none", why="it has too few labels")
            continue
        fitter.read(rubric, features, states)
        final, fits[name] = fitter.final()
        if isinstance(final, Head):
            heads[name] = final
        else:
            curves[name] = final
        rankings[name] = []
        for rated, own in zip(sample, judgments, strict=True):
            own[name], ranking = fitter.held_out(rated)
            rankings[name].append(ranking)
    if not rankings:
        raise too_few_labels("--fit")
    return CrossFit(Alignment(curves, heads), judgments, rankings, fits)


@dataclass(frozen=True)
class _Choice:
    """What one set of training rows chose."""

    mapping: Head | Curve
    # The same order and ties, as ranks. Each fold's curve has an offset and a stretch of its own, so
    # pooling the mapped scores would reorder items between folds.
    ranking: Head | Curve
    learnt: Learnt | None = None


class _Fitter:
    def __init__(self, criterion: Criterion, sample: Sequence[Rated], training: Training) -> None:
        self._criterion, self._training = criterion, training
        # Items that this criterion cannot tell apart have one hidden state, and so share a fold.
        units = merged_units(sample, judged_texts(sample, [criterion]))
        self._unit: dict[str, Unit] = {rated.id: unit for rated, unit in zip(sample, units, strict=True)}
        self._folds = folds_of(units)
        self._row_units = [self._unit[row.rated.id] for row in training.rows]
        self.fold = np.array([self._folds[unit] for unit in self._row_units])
        self._inputs: HeadInputs | None = None
        self._choices: dict[int, _Choice] = {}

    def read(self, rubric: Rubric, features: Mapping[str, Features], states: States | None) -> None:
        """Make each fold's choice. Whether a head is tried depends on the whole count, and on no label."""
        if len(self.fold) >= _FEWEST_ROWS and len(set(self.fold)) >= _FEWEST_FOLDS:
            if states and self._criterion.scale:
                self._inputs = FromStates(rubric, self._criterion, self._training, states)
            else:
                self._inputs = FromFeatures(self._criterion, self._training, features)
        for fold in set(self._folds.values()):
            self._choices[fold] = self._choose(np.flatnonzero(self.fold != fold))

    def held_out(self, rated: Rated) -> tuple[Judgment, Judgment]:
        """Its judgment by its fold's choice, and its ranking."""
        choice = self._choices[self._folds[self._unit[rated.id]]]
        return self._judgment(rated, choice.mapping), self._judgment(rated, choice.ranking)

    def final(self) -> tuple[Head | Curve, Fit]:
        rows, targets = np.arange(len(self.fold)), self._training.targets
        noise = [choice.learnt.noise_share for choice in self._choices.values() if choice.learnt]
        widening = math.sqrt(1 + sum(noise) / len(self._choices))
        fit = Fit("aligned", folds=len(self._choices), folds_with_head=len(noise), widening=widening)
        choice = self._choose(rows)
        if self._inputs is None:
            return choice.mapping, replace(fit, why=_TOO_FEW)
        if choice.learnt is None:
            return choice.mapping, replace(fit, why=_NO_BETTER)
        head = finished(choice.learnt, targets.weight, self._blocks(rows), self._inputs.texts)
        lowest = (targets.median if targets.levels else targets.mean).min()
        return head, replace(fit, method="head", layer=head.layer, lowest=float(lowest))

    def _choose(self, rows: Ints) -> _Choice:
        targets, values = self._training.targets[rows], self._training.values
        aligned = aligning_curve(values[rows], targets)
        raw = pooled_values(values, aligned.weights)
        if self._inputs is not None:
            learnt = self._inputs.learn(rows, self._blocks(rows), aligned)
            if learnt.spearman > max(0.0, rank_correlation(raw[rows], targets.mean, targets.weight)) + 1e-9:
                ranking = replace(learnt.head, curve=self._ranking_curve(learnt, targets.weight))
                return _Choice(learnt.head, ranking, learnt)
        return _Choice(aligned, _to_ranks(raw, self._training.targets.weight, aligned))

    def _ranking_curve(self, learnt: Learnt, weight: Floats) -> Curve:
        curve, every = learnt.head.curve, self._training.targets
        if not learnt.tied:
            return _to_ranks(learnt.predictions, weight, curve)
        # One relabelling serves all folds, so it changes no order among them, and keeps their ties.
        to_ranks = _to_ranks(every.mean, every.weight, curve)
        return replace(curve, aligned=tuple(map(to_ranks.value, curve.aligned)))

    def _blocks(self, rows: Ints) -> Ints:
        units = [self._row_units[row] for row in rows.tolist()]
        blocks = folds_of(units, _BLOCKS)
        return np.array([blocks[unit] for unit in units], dtype=np.intp)

    def _judgment(self, rated: Rated, mapping: Head | Curve) -> Judgment:
        name = self._criterion.name
        if isinstance(mapping, Curve):
            return combine(self._criterion, rated.judgments[name], Alignment({name: mapping}))
        assert self._inputs is not None
        return self._inputs.judgment(rated, mapping)


def _to_ranks(values: Floats, weight: Floats, like: Curve) -> Curve:
    """A curve from each of these values to its rank, with the judges' weights and the levels of `like`."""
    rounded = values.round(6)
    knots, first = np.unique(rounded, return_index=True)
    return open_curve(knots, mid_ranks(rounded, weight)[first], like.weights, like.cuts)
