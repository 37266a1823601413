"""Aligning or fitting every criterion, and judging each labelled item by a fit that never saw its group.

A fold repeats every choice on its own training rows: the penalty, the layer, the curve, and whether to have
a head at all. So the figures are those of the whole procedure, and of no lucky part of it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Literal

import numpy as np

from calibrant._acceptance.alignment import REACH, Alignment, Curve, Head, can_align, distance, standardised
from calibrant._answer import warn
from calibrant._calibration import aligning
from calibrant._calibration.aligning import Targets, Training
from calibrant._calibration.consensus import LabelledRow
from calibrant._calibration.rated import Rated, Unit, judged_texts, merged_units, reported
from calibrant._calibration.scores import States
from calibrant._commands import option
from calibrant._digest import digest
from calibrant._errors import CalibrantError, listed
from calibrant._json import Model
from calibrant._results.judgment import Judgment
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._scoring.combining import combine
from calibrant._scoring.heads import Features, by_features, by_head, joined_states, text_hash, texts_of
from calibrant._stats.design import Floats, Ints
from calibrant._stats.ridge import Ridge, mid_ranks, rank_correlation

_FOLDS = 10
_FEWEST_TO_ALIGN = 10  # with fewer rows, a criterion is left as it is
_FEWEST_ROWS = 20  # for a head; fewer could not set its 5% limit
_FEWEST_FOLDS = 4
_BLOCKS = 20  # of whole groups, left out in turn within a fold
_TOO_FEW = f"a head needs {_FEWEST_ROWS} labels from {_FEWEST_FOLDS} groups"
_NO_BETTER = "a head was no better"
_MOST_STATES = 4  # for one head: its own and the next criteria's. It bounds the size of the file.
_FALSE_ALARMS = 0.05  # the share of items like the labelled ones that a head calls outliers
_FEATURE_PENALTIES = (10, 30, 100, 300, 1_000, 100_000)
_STATE_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1, 3, 10)  # for each input
_USUAL_LAYER = "middle"  # the model can stop there, which halves its work
_TIES_MAY_COST = 0.01  # of Spearman
_LEAST_SPREAD = 0.05  # of the typical input's, so that one which barely varied cannot swamp the others
_PLACES = 9


@dataclass(frozen=True)
class Fit(Model):
    """What fitting made of one criterion."""

    method: Literal["head", "aligned", "none"]
    layer: str | None = None  # where the head reads a hidden state
    why: str | None = None  # there is no head
    folds: int = 0
    folds_with_head: int = 0  # each fold chooses for itself
    widening: float = 1.0  # of the intervals, since folds learn from one another's labels

    @property
    def words(self) -> str:
        if self.method == "head":
            return f"head on the {self.layer} layer" if self.layer else "head on features"
        outcome = "fell back to alignment" if self.method == "aligned" else "left as it is"
        if not self.folds_with_head:
            return f"{outcome}: {self.why}"
        folds = f"{self.folds_with_head} of the {self.folds} folds behind its figures chose one"
        return f"{outcome}: {self.why}, though {folds}"


@dataclass(frozen=True)
class Correction:
    """What was learnt from every label, and each item's judgments by a version that never saw its group."""

    alignment: Alignment
    judgments: Sequence[Mapping[str, Judgment]]
    # By fitted criterion: the same judgments, on a scale of ranks that all folds share.
    rankings: Mapping[str, Sequence[Judgment]]
    fits: Mapping[str, Fit]


def cross_fit(
    rubric: Rubric,
    sample: Sequence[Rated],
    weights: Mapping[str, float],
    states: States | None,
    *,
    fit: bool = True,
) -> Correction:
    """`weights` are the sampling design's, by id. Without `fit` it tries no head, and only aligns."""
    asked = option("fit" if fit else "align")
    criteria = [criterion for criterion in rubric.criteria if can_align(criterion)]
    if with_classes := listed(rubric.unordered):
        why = f"{asked} needs a scale, and the classes of {with_classes} have none"
        if not criteria:
            raise CalibrantError(f"{why}. Revise them, or correct the pass rate with `estimate`.")
        warn("classes_not_aligned", f"{why}, so they are left as they are.")

    features = {}
    for rated in sample:
        # Once heads read hidden states, the model gives no raw levels for other heads to read.
        members = dict(rated.judgments)
        for criterion in rubric.criteria:
            if states and criterion.scale.ordinal:
                del members[criterion.name]
        features[rated.id] = Features(rubric, members, partial(texts_of, rubric, rated.item))

    judgments = [reported(rubric, rated) for rated in sample]
    curves, heads, fits = {}, {}, {}
    rankings: dict[str, list[Judgment]] = {}
    for criterion in criteria:
        name = criterion.name
        training = aligning.training_of(criterion, sample, weights)
        fitter = _Fitter(criterion, sample, training)
        if len(fitter.fold) < _FEWEST_TO_ALIGN or len(set(fitter.fold)) < 2:
            fits[name] = Fit("none", why="it has too few labels")
            continue
        # Whether a head is tried depends on the whole count, and on no label.
        inputs: _FromFeatures | _FromStates | None = None
        if fit and len(fitter.fold) >= _FEWEST_ROWS and len(set(fitter.fold)) >= _FEWEST_FOLDS:
            if states and criterion.scale.ordinal:
                inputs = _FromStates(rubric, criterion, training, states)
            else:
                inputs = _FromFeatures(criterion, training, features)
        final, fits[name] = fitter.fit(inputs)
        if isinstance(final, Head):
            heads[name] = final
        else:
            curves[name] = final
        for rated, own in zip(sample, judgments, strict=True):
            own[name] = fitter.held_out(rated)
        if fit:
            rankings[name] = [fitter.held_out(rated, ranked=True) for rated in sample]
    if not (curves or heads):
        raise CalibrantError(
            f"{asked} needs a judged criterion with {_FEWEST_TO_ALIGN} or more items that have a label "
            "and a score, in more than one group. Label more items, or leave it out."
        )
    return Correction(Alignment(curves, heads), judgments, rankings, fits if fit else {})


def _folds_of(units: Sequence[Unit], count: int) -> dict[Unit, int]:
    return {unit: position % count for position, unit in enumerate(sorted(set(units), key=digest))}


@dataclass(frozen=True)
class _Learnt:
    head: Head
    inputs: Floats
    predictions: Floats  # of each training row, with its block left out
    tied: bool  # whether its curve gives the labels' own values
    spearman: float  # of those predictions, once on the curve
    noise_share: float


@dataclass(frozen=True)
class _Choice:
    """What one set of training rows chose."""

    mapping: Head | Curve
    # The same order and ties, as ranks. Each fold's curve has an offset and a stretch of its own, so
    # pooling the mapped scores would reorder items between folds.
    ranking: Head | Curve
    learnt: _Learnt | None = None


class _Fitter:
    def __init__(self, criterion: Criterion, sample: Sequence[Rated], training: Training) -> None:
        self._criterion, self._training = criterion, training
        # Items that this criterion cannot tell apart have one hidden state, and so share a fold.
        units = merged_units(sample, judged_texts(sample, [criterion]))
        self._unit: dict[str, Unit] = {rated.id: unit for rated, unit in zip(sample, units, strict=True)}
        self._folds = _folds_of(units, _FOLDS)
        self._row_units = [self._unit[row.rated.id] for row in training.rows]
        self.fold = np.array([self._folds[unit] for unit in self._row_units])
        self._inputs: _FromFeatures | _FromStates | None = None
        self._choices: dict[int, _Choice] = {}

    def held_out(self, rated: Rated, *, ranked: bool = False) -> Judgment:
        """By its fold's choice. Where `ranked`, on the scale of ranks that all folds share."""
        name, choice = self._criterion.name, self._choices[self._folds[self._unit[rated.id]]]
        mapping = choice.ranking if ranked else choice.mapping
        if isinstance(mapping, Curve):
            return combine(self._criterion, rated.judgments[name], Alignment({name: mapping}))
        assert self._inputs is not None
        return self._inputs.judgment(rated, mapping)

    def fit(self, inputs: "_FromFeatures | _FromStates | None") -> tuple[Head | Curve, Fit]:
        """Make each fold's choice, and then the final one on every row. With no `inputs` it only aligns."""
        self._inputs = inputs
        for fold in set(self._folds.values()):
            self._choices[fold] = self._choose(np.flatnonzero(self.fold != fold))
        rows, targets = np.arange(len(self.fold)), self._training.targets
        noise = [choice.learnt.noise_share for choice in self._choices.values() if choice.learnt]
        widening = math.sqrt(1 + sum(noise) / len(self._choices))
        fit = Fit("aligned", folds=len(self._choices), folds_with_head=len(noise), widening=widening)
        choice = self._choose(rows)
        if inputs is None or choice.learnt is None:
            return choice.mapping, replace(fit, why=_NO_BETTER if inputs else _TOO_FEW)
        head = _finished(choice.learnt, targets.weight, self._blocks(rows), inputs.texts)
        return head, replace(fit, method="head", layer=head.layer)

    def _choose(self, rows: Ints) -> _Choice:
        targets, values = self._training.targets[rows], self._training.values
        aligned = aligning.aligning_curve(values[rows], targets)
        raw = aligning.pooled_values(values, aligned.weights)
        if self._inputs is not None:
            learnt = self._inputs.learn(rows, self._blocks(rows), aligned)
            if learnt.spearman > max(0.0, rank_correlation(raw[rows], targets.mean, targets.weight)) + 1e-9:
                ranking = replace(learnt.head, curve=self._ranking_curve(learnt, targets.weight))
                return _Choice(learnt.head, ranking, learnt)
        return _Choice(aligned, _to_ranks(raw, self._training.targets.weight, aligned))

    def _ranking_curve(self, learnt: _Learnt, weight: Floats) -> Curve:
        curve, every = learnt.head.curve, self._training.targets
        if not learnt.tied:
            return _to_ranks(learnt.predictions, weight, curve)
        # One relabelling serves all folds, so it changes no order among them, and keeps their ties.
        to_ranks = _to_ranks(every.mean, every.weight, curve)
        return replace(curve, aligned=tuple(map(to_ranks.value, curve.aligned)))

    def _blocks(self, rows: Ints) -> Ints:
        units = [self._row_units[row] for row in rows.tolist()]
        blocks = _folds_of(units, _BLOCKS)
        return np.array([blocks[unit] for unit in units], dtype=np.intp)


def _to_ranks(values: Floats, weight: Floats, like: Curve) -> Curve:
    """A curve from each of these values to its rank, with the judges' weights and the levels of `like`."""
    rounded = values.round(6)
    knots, first = np.unique(rounded, return_index=True)
    return aligning.open_curve(knots, mid_ranks(rounded, weight)[first], like.weights, like.cuts)


# One head, on features or on hidden states. Each choice is made on predictions for groups that were left out.


class _FromFeatures:
    texts: Sequence[str] = ()  # a hash for each training row, where a head could learn it by heart

    def __init__(self, criterion: Criterion, training: Training, features: Mapping[str, Features]) -> None:
        """`features` are by id."""
        self._criterion, self._training, self._features = criterion, training, features
        known = [features[row.rated.id].at(criterion, _step_of(criterion, row)) for row in training.rows]
        self._names = sorted(set[str]().union(*known))
        self._table = np.empty((len(known), len(self._names)))
        for row, values in enumerate(known):
            self._table[row] = [values.get(name, np.nan) for name in self._names]

    def learn(self, rows: Ints, block: Ints, aligned: Curve) -> _Learnt:
        """A head from these training rows. `aligned` is what alignment makes of them.

        The judge's own value is unpenalised, so that a head which finds nothing keeps the judge's order.
        Its weight is never negative: a judge that is wrong is ignored, and not inverted.
        """
        own = aligning.pooled_values(self._training.values[rows], aligned.weights)
        inputs, targets = np.column_stack([own, self._table[rows]]), self._training.targets[rows]
        centre, spread, standard = _standardise(inputs, targets.weight)
        ranks = mid_ranks(targets.mean, targets.weight)
        for free in (1, 0) if np.ptp(own) else (0,):
            ridge = Ridge(standard[:, 1:], standard[:, :free], ranks, targets.weight, _FEATURE_PENALTIES)
            shares = ridge.posterior()
            (offset, *slope), penalised = ridge.coefficients(shares)
            if sum(slope) >= 0:
                break
        predictions = shares @ ridge.held_out(block)
        curve, tied, spearman = _best_curve(predictions, targets, aligned.weights)
        numbers = _stored(centre), _stored(spread), _stored(np.append(sum(slope), penalised))
        head = Head(None, tuple(self._names), *numbers, round(offset, _PLACES), curve)
        return _Learnt(head, inputs, predictions, tied, spearman, ridge.noise_share(shares, predictions))

    def judgment(self, rated: Rated, head: Head) -> Judgment:
        """As `score` would give it."""
        return by_features(self._criterion, self._features[rated.id], head)


class _FromStates:
    """The model reads the other criteria anyway, and their states show it the item from other sides."""

    def __init__(self, rubric: Rubric, criterion: Criterion, training: Training, states: States) -> None:
        self._criterion, self._targets, self._readings = criterion, training.targets, states.readings
        alike = [
            other.name for other in rubric.criteria if other.scale.ordinal and other.each == criterion.each
        ]
        own = alike.index(criterion.name)
        self._names = (alike[own:] + alike[:own])[:_MOST_STATES]
        rows = [states.readings[row.rated.id, _step_of(criterion, row)] for row in training.rows]
        self.texts = [text_hash(readings, self._names) for readings in rows]
        self._layers = {}
        for layer in states.layers:
            self._layers[layer] = np.array([joined_states(readings, self._names, layer) for readings in rows])

    def learn(self, rows: Ints, block: Ints, aligned: Curve) -> _Learnt:
        """On the usual layer, unless another leads it by about two standard errors of their difference."""
        learnt = {layer: self._on_layer(layer, rows, block) for layer in self._layers}
        best = max(learnt.values(), key=lambda one: one.spearman)
        usual = learnt.get(_USUAL_LAYER, best)
        return best if best.spearman - usual.spearman > 1 / np.sqrt(len(block)) else usual

    def _on_layer(self, layer: str, rows: Ints, block: Ints) -> _Learnt:
        """Before the labels are seen, the criterion's own state counts as much as all the others together."""
        states, targets, others = self._layers[layer][rows], self._targets[rows], self._names[1:]
        centre, spread, standard = _standardise(states, targets.weight)
        width = states.shape[1] // (1 + len(others))
        emphasis = np.ones(states.shape[1])
        emphasis[width:] /= np.sqrt(max(1, len(others)))
        ranks = mid_ranks(targets.mean, targets.weight)
        penalties = [penalty * float(emphasis @ emphasis) for penalty in _STATE_PENALTIES]
        ridge = Ridge(standard * emphasis, standard[:, :0], ranks, targets.weight, penalties)
        held_out = ridge.held_out(block)
        best = int(np.argmin((held_out - ranks) ** 2 @ targets.weight))
        shares, predictions = np.eye(len(penalties))[best], held_out[best]
        (offset,), coefficients = ridge.coefficients(shares)
        curve, tied, spearman = _best_curve(predictions, targets, (1.0,))
        numbers = _stored(centre), _stored(spread), _stored(coefficients * emphasis)
        head = Head(layer, tuple(others), *numbers, round(offset, _PLACES), curve)
        return _Learnt(head, states, predictions, tied, spearman, ridge.noise_share(shares, predictions))

    def judgment(self, rated: Rated, head: Head) -> Judgment:
        def inputs(members: Sequence[Judgment], step: int | None) -> Floats:
            return joined_states(self._readings[rated.id, step], self._names, str(head.layer))

        return by_head(self._criterion, rated.judgments[self._criterion.name], head, inputs)


def _step_of(criterion: Criterion, row: LabelledRow) -> int | None:
    """A label of a whole trajectory is of its worst step."""
    if row.step is not None:
        return row.step
    values: dict[int, list[float]] = {}
    for member in row.rated.judgments[criterion.name]:
        for number, step in enumerate(member.steps, 1):
            if step.value is not None:
                values.setdefault(number, []).append(step.value)
    return min(values, key=lambda number: fmean(values[number]), default=None)


def _finished(learnt: _Learnt, weight: Floats, block: Ints, texts: Sequence[str]) -> Head:
    """The head to keep: with its limit, and with what it predicted for the `texts` while they were left out.

    The limit is the conformal quantile of each row's distance from the rows of the other blocks.
    """
    distances = np.empty(len(block))
    for number in np.unique(block):
        inside = block == number
        centre, spread, _ = _standardise(learnt.inputs[~inside], weight[~inside])
        distances[inside] = distance(standardised(learnt.inputs[inside], centre, spread))
    share = min(1.0, (1 - _FALSE_ALARMS) * (len(block) + 1) / len(block))
    limit = float(np.quantile(distances, share, weights=weight, method="inverted_cdf"))
    held_out = dict(sorted(zip(texts, learnt.predictions.round(6).tolist(), strict=False)))
    # Raised a little, so that rounding the centre makes no outlier of a row that is tied with the limit.
    return replace(learnt.head, limit=round(1.001 * limit + 1e-5, 6), held_out=held_out)


def _best_curve(predictions: Floats, targets: Targets, panel: tuple[float, ...]) -> tuple[Curve, bool, float]:
    """The labels' quantiles, unless they have so few values that their ties would cost too much order."""
    curve = aligning.quantile_curve(predictions, targets, panel)
    with_ties = np.interp(predictions.round(6), curve.raw, curve.aligned)
    tied = rank_correlation(with_ties, targets.mean, targets.weight)
    untied = rank_correlation(predictions.round(6), targets.mean, targets.weight)
    if untied > tied + _TIES_MAY_COST:
        return aligning.regression_curve(predictions, targets, panel), False, untied
    return curve, True, tied


def _standardise(inputs: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """The centre and the spread of the values that are known, and the inputs as a head reads them."""
    missing = np.isnan(inputs)
    totals = np.maximum(weight @ ~missing, 1e-12)
    deviations = np.where(missing, 0.0, inputs)
    centre = weight @ deviations / totals
    deviations -= centre
    deviations[missing] = 0.0
    spread = np.sqrt(weight @ deviations**2 / totals)
    varying = spread[spread > 1e-6]
    spread = np.maximum(spread, _LEAST_SPREAD * np.median(varying) if len(varying) else 1.0)
    return centre, spread, (deviations / spread).clip(-REACH, REACH)


def _stored(values: Floats) -> tuple[float, ...]:
    """To six figures of the median size, which keeps the file short."""
    sizes = np.abs(values[values != 0])
    places = 5 - int(np.floor(np.log10(np.median(sizes)))) if len(sizes) else 0
    return tuple(np.round(values, min(places, _PLACES)).tolist())
