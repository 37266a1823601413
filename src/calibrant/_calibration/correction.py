"""Choosing and learning each criterion's correction, and judging each labelled item by one that never saw it.

A correction is a curve to the raters' scale: from the judge's own score (aligned), or from a head's
prediction (fitted). Each fold repeats every choice on its own training rows, so the figures are those of the
whole procedure, and choosing is no further look at the labels.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from calibrant._acceptance.alignment import Alignment, Curve, Head, can_align, standardised
from calibrant._acceptance.decision import acceptance_rules, allowed_gap
from calibrant._answer import warn
from calibrant._calibration.consensus import LabelledRow, at_step, rows_of, value_of
from calibrant._calibration.rated import Rated, Unit, judged_texts, merged_units, reported
from calibrant._calibration.scores import States
from calibrant._commands import option
from calibrant._digest import digest
from calibrant._errors import CalibrantError, listed
from calibrant._json import Model
from calibrant._results.judgment import Judgment
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.verdict import under_floor
from calibrant._scale import TOLERANCE
from calibrant._scoring import heads as head_inputs
from calibrant._scoring.combining import combine
from calibrant._scoring.heads import LENGTH, Features
from calibrant._stats.design import Floats, Ints, Mask
from calibrant._stats.resampling import tidy
from calibrant._stats.ridge import Ridge, mid_ranks, rank_correlation

Kind = Literal["none", "aligned", "fitted"]
_Mapping = Head | Curve

_FOLDS = 10
_BLOCKS = 20  # of whole groups, left out in turn within a fold
_FEWEST_TO_ALIGN = 10  # rows, on request
_FEWEST_ROWS = 20  # for a head, and for any correction that was not asked for
_FEWEST_GROUPS = 4  # for a head

# These are divided by the root of the number of rows.
_TIE = 0.15  # a correction that gains less in merit is no better than a plainer one
_TIE_WITH_LENGTH = 0.5  # likewise, for a head that padding could move
_CHANCE_GAP = 0.5  # a pass rate that is no further from the raters' costs no merit
_TO_BOUND, _TO_GAP_BOUND = 3.0, 1.0  # an agreement and a gap this far inside their limits will do

_LEAST_SPEARMAN = 0.2  # unasked, a correction sharpens a judge, and never stands in for one that is blind
_POOR = 0.5  # a merit at which a judge is seldom accepted as it is
_SLACK = 0.02  # by which a correction may seem to miss more than a judge that does without it

_MOST_STATES = 4  # for one head: its own and the next criteria's. It bounds the size of the file.
_FEATURE_PENALTIES = (10, 30, 100, 300, 1_000, 100_000)
_STATE_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1, 3, 10)  # for each input
_USUAL_LAYER = "middle"  # the model can stop there, which halves its work
_LEAST_SPREAD = 0.05  # of the typical input's, so that one which barely varied cannot swamp the others
_CURVE_PLACES = 6  # so that the record reads well, and is the same on every machine
_HEAD_PLACES = 9


@dataclass(frozen=True)
class Fit(Model):
    """What the labels made of one criterion."""

    method: Literal["head", "aligned", "none"]
    layer: str | None = None  # where the head reads a hidden state
    why: str | None = None  # there is no head
    reads_length: bool = False
    folds: int = 0
    folds_with_head: int = 0  # each fold chooses for itself
    widening: float = 1.0  # of the intervals, since folds learn from one another's labels


@dataclass(frozen=True)
class Correction:
    """A correction, and each labelled item's judgments by a version of it that never saw the item's group."""

    alignment: Alignment | None
    judgments: Sequence[Mapping[str, Judgment]]
    # By corrected criterion: the same judgments, on a scale of ranks that all folds share.
    rankings: Mapping[str, Sequence[Judgment]]
    fits: Mapping[str, Fit]


def cross_fit(
    rubric: Rubric,
    sample: Sequence[Rated],
    weights: Mapping[str, float],
    states: States | None,
    forced: Kind | None = None,
) -> Correction:
    """`weights` are the sampling design's, by id. Unless a kind is `forced`, each criterion chooses one."""
    asked = option("fit" if forced == "fitted" else "align")
    criteria = [criterion for criterion in rubric.criteria if can_align(criterion)]
    if forced and (with_classes := listed(rubric.unordered)):
        why = f"{asked} needs a scale, and the classes of {with_classes} have none"
        if not criteria:
            raise CalibrantError(f"{why}. Revise them, or correct the pass rate with `estimate`.")
        warn("classes_not_aligned", f"{why}, so they are left as they are.")

    features = {rated.id: _features(rubric, rated, states) for rated in sample}
    judgments = [reported(rubric, rated) for rated in sample]
    finals, fits, rankings = {}, {}, {}
    for criterion in criteria:
        name, training = criterion.name, training_of(criterion, sample, weights)
        fitter = _Fitter(rubric, criterion, sample, training, bool(forced))
        if len(training.rows) < (_FEWEST_TO_ALIGN if forced else _FEWEST_ROWS) or fitter.groups < 2:
            fits[name] = Fit("none", why="it has too few labels")
            continue
        inputs: _Inputs | None = None
        if forced == "aligned":
            why = "that was asked for"
        elif len(training.rows) < _FEWEST_ROWS or fitter.groups < _FEWEST_GROUPS:
            why = f"a head needs {_FEWEST_ROWS} labels from {_FEWEST_GROUPS} groups"
        elif states and criterion.scale.ordinal:
            inputs, why = _FromStates(rubric, criterion, training, states), "a head was no better"
        else:
            inputs, why = _FromFeatures(criterion, training, features), "a head was no better"
        final, fits[name], by_fold = fitter.fit(inputs, why)
        if final is None:
            continue
        finals[name], ranked = final, []
        for rated, own, fold in zip(sample, judgments, fitter.folds, strict=True):
            mapping, as_ranks = by_fold[fold]
            own[name] = _corrected(criterion, rated, mapping, features[rated.id], states)
            ranked.append(_corrected(criterion, rated, as_ranks, features[rated.id], states))
        rankings[name] = ranked
    if forced and not rankings:
        raise CalibrantError(
            f"{asked} needs a judged criterion with {_FEWEST_TO_ALIGN} or more items that have a label "
            "and a score, in more than one group. Label more items, or leave it out."
        )
    curves = {name: final for name, final in finals.items() if isinstance(final, Curve)}
    heads = {name: final for name, final in finals.items() if isinstance(final, Head)}
    return Correction(Alignment(curves, heads) if rankings else None, judgments, rankings, fits)


def as_recorded(
    rubric: Rubric, sample: Sequence[Rated], alignment: Alignment, states: States | None
) -> Correction:
    """A record's correction, on items that it never saw. With no `states`, heads on those were applied."""
    judgments = [reported(rubric, rated, alignment) for rated in sample]
    for rated, own in zip(sample, judgments, strict=True):
        features = _features(rubric, rated, None)
        for criterion in rubric.criteria:
            if (head := alignment.heads.get(criterion.name)) and (states or not head.layer):
                own[criterion.name] = _corrected(criterion, rated, head, features, states)
    return Correction(alignment, judgments, {}, {})


def _corrected(
    criterion: Criterion, rated: Rated, mapping: _Mapping | None, features: Features, states: States | None
) -> Judgment:
    """As `score` would give it."""
    members = rated.judgments[criterion.name]
    if not isinstance(mapping, Head):
        return combine(criterion, members, Alignment({criterion.name: mapping}) if mapping else None)
    if not (states and mapping.layer):
        return head_inputs.by_features(criterion, features, mapping)
    names, layer = (criterion.name, *mapping.features), mapping.layer

    def inputs(members: Sequence[Judgment], step: int | None) -> Floats:
        return head_inputs.joined_states(states.readings[rated.id, step], names, layer)

    return head_inputs.by_head(criterion, members, mapping, inputs)


def _features(rubric: Rubric, rated: Rated, states: States | None) -> Features:
    members = dict(rated.judgments)
    for criterion in rubric.criteria:
        # Once heads read hidden states, the model gives no raw levels for other heads to read.
        if states and criterion.scale.ordinal:
            del members[criterion.name]
    return Features(rubric, members, partial(head_inputs.texts_of, rubric, rated.item))


# The labels to learn from.


@dataclass(frozen=True)
class Training:
    """The rows of one criterion that the raters and every judge scored. Index it for some of them."""

    rows: NDArray[np.object_]  # each a `LabelledRow`
    values: Floats  # a column for each judge
    mean: Floats  # the raters', as a value
    median: Floats  # as a position on the scale
    weight: Floats  # by the sampling design
    levels: int  # of the scale; 0 where there is none

    def __getitem__(self, some: Ints) -> "Training":
        columns = self.values[some], self.mean[some], self.median[some], self.weight[some]
        return Training(self.rows[some], *columns, self.levels)


def training_of(criterion: Criterion, sample: Sequence[Rated], weights: Mapping[str, float]) -> Training:
    levels = criterion.scale.levels
    rows, values, means, medians, weight = [], [], [], [], []
    for row in rows_of(criterion, sample, (rated.judgments[criterion.name][0] for rated in sample)):
        own = [at_step(member, row.step).value for member in row.rated.judgments[criterion.name]]
        if row.said and None not in own:
            rows.append(row)
            values.append(own)
            means.append(value_of(criterion, row.said.mean))
            medians.append(levels.index(row.said.median) if levels else 0)
            weight.append(weights.get(row.rated.id, 1.0))
    return Training(np.array(rows), tidy(values), tidy(means), tidy(medians), tidy(weight), len(levels))


# The choice.


@dataclass(frozen=True)
class _Candidate:
    """A way to read the judge, learnt from some training rows."""

    kind: Kind
    curve: Curve
    scores: Floats  # what the curve maps, for each row. A head's are with the row's block left out.
    agreement: float  # the mean of Spearman and weighted kappa
    merit: float  # that, less twice the gap to the raters' pass rate
    will_do: bool  # whether it looks set to be accepted
    # The share of the raters' failures that it passes, and of the points that they take off that it gives.
    misses: Floats
    tied: bool = False  # whether the curve gives the labels' own values
    head: Head | None = None
    noise_share: float = 0.0

    @property
    def mapping(self) -> _Mapping | None:
        if self.head:
            return replace(self.head, curve=self.curve)
        return self.curve if self.kind == "aligned" else None


class _Fitter:
    def __init__(
        self, rubric: Rubric, criterion: Criterion, sample: Sequence[Rated], training: Training, forced: bool
    ) -> None:
        self._rubric, self._criterion, self._training, self._forced = rubric, criterion, training, forced
        rule = acceptance_rules(rubric).get(criterion.name)
        self._minimums = rule.minimums if rule else {}
        # Items that this criterion cannot tell apart have one hidden state, and so share a fold.
        units = merged_units(sample, judged_texts(sample, [criterion]))
        unit_of = {rated.id: unit for rated, unit in zip(sample, units, strict=True)}
        fold_of = _folds_of(units, _FOLDS)
        self.folds = [fold_of[unit] for unit in units]  # of each item
        self._row_units = [unit_of[row.rated.id] for row in training.rows]
        self._row_folds = np.array([fold_of[unit] for unit in self._row_units])
        self.groups = len(set(self._row_folds))  # counted up to the number of folds

    def fit(
        self, inputs: "_Inputs | None", why_no_head: str
    ) -> tuple[_Mapping | None, Fit, dict[int, tuple[_Mapping | None, _Mapping]]]:
        """The choice on every row, and then each fold's, as it is and as ranks. With no `inputs`, no head.

        No fold goes beyond the final kind, so that a plain judge never has a fitted one's figures.
        """
        final = self._choose(np.arange(len(self._row_folds)), inputs)
        if final.kind == "none":
            return None, Fit("none", why="no correction was clearly better"), {}
        rows = {fold: np.flatnonzero(self._row_folds != fold) for fold in sorted(set(self.folds))}
        choices = {fold: self._choose(own, inputs if final.head else None) for fold, own in rows.items()}
        any_tied = any(chosen.tied for chosen in choices.values())
        by_fold = {n: (one.mapping, self._as_ranks(one, rows[n], any_tied)) for n, one in choices.items()}
        noise = [chosen.noise_share for chosen in choices.values() if chosen.head]
        widening = math.sqrt(1 + sum(noise) / len(rows))
        fit = Fit("aligned", folds=len(rows), folds_with_head=len(noise), widening=widening)
        if not (inputs and (head := final.head)):
            return final.curve, replace(fit, why=why_no_head), by_fold
        remembered = dict(sorted(zip(inputs.texts, final.scores.round(6).tolist(), strict=False)))
        fit = replace(fit, method="head", layer=head.layer, reads_length=LENGTH in head.features)
        return replace(head, curve=final.curve, held_out=remembered), fit, by_fold

    def _choose(self, rows: Ints, inputs: "_Inputs | None") -> _Candidate:
        """The plainest candidate that no other clearly beats."""
        candidates = self._candidates(rows, inputs)
        best = plain = next(candidates)
        for other in candidates:
            gain, tie = other.merit - best.merit, _TIE
            if other.head:
                # By splitting the judge's ties at random, any head can match the raters' pass rate.
                gain = min(gain, other.agreement - best.agreement)
                tie = _TIE_WITH_LENGTH if LENGTH in other.head.features else _TIE
            if self._forced:
                best = other if gain > TOLERANCE else best
            elif gain > tie / math.sqrt(len(rows)) and self._is_safe(other, plain, rows):
                best = other
        return best

    def _candidates(self, rows: Ints, inputs: "_Inputs | None") -> Iterator[_Candidate]:
        """The plainest first."""
        targets = self._training[rows]
        panel = _panel_weights(targets)
        own = _pooled(targets.values, panel)
        if not self._forced:
            equal, levels = (1.0,) * len(panel), targets.levels
            halfway = (np.arange(levels - 1) + 0.5) / max(1, levels - 1)
            unchanged = Curve(equal, (0.0, 1.0), (0.0, 1.0), tuple(halfway))
            yield self._candidate("none", unchanged, _pooled(targets.values, equal), targets)
        sees = self._forced or rank_correlation(own, targets.mean, targets.weight) >= _LEAST_SPEARMAN
        if sees:
            yield self._on_best_curve("aligned", own, targets, panel)
        if inputs and (sees or isinstance(inputs, _FromStates)):
            units = [self._row_units[row] for row in rows.tolist()]
            blocks = _folds_of(units, _BLOCKS)
            block = np.array([blocks[unit] for unit in units], dtype=np.intp)
            for head, predictions, noise_share in inputs.learn(rows, block, own):
                if rank_correlation(predictions, targets.mean, targets.weight) > 0:
                    candidate = self._on_best_curve("fitted", predictions, targets, panel)
                    yield replace(candidate, head=head, noise_share=noise_share)

    def _on_best_curve(
        self, kind: Kind, scores: Floats, targets: Training, panel: tuple[float, ...]
    ) -> _Candidate:
        """The labels' quantiles, unless they have so few values that their ties would cost too much order."""
        scores = scores.round(_CURVE_PLACES)
        cuts = _level_cuts(scores, targets)
        tied, smooth = (
            self._candidate(kind, _curve(*points(scores, targets), panel, cuts), scores, targets)
            for points in (_quantiles, _centred_isotonic)
        )
        is_smooth_better = smooth.merit > tied.merit + _TIE / math.sqrt(len(scores))
        return smooth if is_smooth_better else replace(tied, tied=True)

    def _candidate(self, kind: Kind, curve: Curve, scores: Floats, targets: Training) -> _Candidate:
        """With what acceptance asks for. An item passes here if it would with every criterion like this."""
        values, root = tidy(np.interp(scores, curve.raw, curve.aligned)), math.sqrt(len(scores))
        judged, said, weight = values, targets.mean, targets.weight / targets.weight.sum()
        if targets.levels:
            judged, said = tidy(np.searchsorted(curve.cuts, scores - TOLERANCE)), targets.median
        figures = {
            "spearman": rank_correlation(values, targets.mean, weight),
            "weighted_kappa": _concordance(judged, said, weight),
        }
        passed, passes = self._passes(values, judged), self._passes(targets.mean, said)
        agreement, gap = fmean(figures.values()), abs(float(weight @ passed - weight @ passes))
        merit = agreement - 2 * max(0.0, gap - _CHANCE_GAP / root)
        will_do = gap + _TO_GAP_BOUND / root < allowed_gap(self._rubric) and all(
            figures.get(name, 0.0) - _TO_BOUND / root > least for name, least in self._minimums.items()
        )
        missed = np.array([passed & ~passes, np.maximum(values - targets.mean, 0)]) @ weight
        to_miss = np.array([~passes, 1 - targets.mean]) @ weight
        return _Candidate(kind, curve, scores, agreement, merit, will_do, missed / (to_miss + TOLERANCE))

    def _passes(self, values: Floats, heights: Floats) -> Mask:
        floor = self._criterion.floor
        least = -math.inf if floor is None else self._criterion.scale.height(floor)
        return (values >= self._rubric.threshold - TOLERANCE) & (heights >= least - TOLERANCE)

    def _is_safe(self, candidate: _Candidate, plain: _Candidate, rows: Ints) -> bool:
        """A judge that will do as it is must not be made more lenient, since strictness lets no bad output
        through. And one that may do must still be able to break a floor."""
        if plain.will_do and (candidate.misses > plain.misses + _SLACK).any():
            return False
        criterion = self._criterion
        if criterion.floor is None or plain.merit < _POOR:
            return True
        if candidate.head is None:
            return reaches_floor(criterion, candidate.curve)
        said = (row.said for row in self._training.rows[rows])
        return any(one and under_floor(criterion, one.floored(criterion.scale)) for one in said)

    def _as_ranks(self, chosen: _Candidate, rows: Ints, any_tied: bool) -> _Mapping:
        """The same order and ties. Each fold's curve has an offset and a stretch of its own, so pooling the
        mapped scores would reorder items between folds."""
        curve, every = chosen.curve, self._training
        if chosen.tied:
            # One relabelling serves all folds, so it changes no order among them, and keeps their ties.
            to_ranks = _to_ranks(every.mean, every.weight, curve)
            curve = replace(curve, aligned=tuple(map(to_ranks.value, curve.aligned)))
        elif chosen.kind == "none" and any_tied:  # its levels must tie with those of the other folds
            curve = _to_ranks(every.mean, every.weight, curve)
        elif chosen.head:
            curve = _to_ranks(chosen.scores, every.weight[rows], curve)
        else:
            curve = _to_ranks(_pooled(every.values, curve.weights), every.weight, curve)
        return replace(chosen.head, curve=curve) if chosen.head else curve


def reaches_floor(criterion: Criterion, curve: Curve) -> bool:
    """Whether the judge's worst score is still under the criterion's floor, once it is aligned."""
    scale = criterion.scale
    return under_floor(criterion, curve.level(0, scale) if scale.ordinal else curve.value(0))


def _folds_of(units: Sequence[Unit], count: int) -> dict[Unit, int]:
    return {unit: position % count for position, unit in enumerate(sorted(set(units), key=digest))}


def _concordance(one: Floats, other: Floats, weight: Floats) -> float:
    """Lin's (1989) coefficient, which on levels is weighted kappa. It is 0 where neither side varies."""
    x, y, squares, apart = np.average([one, other, one**2 + other**2, (one - other) ** 2], 1, weight)
    by_chance = squares - 2 * x * y
    return float(1 - apart / by_chance) if by_chance > TOLERANCE else 0.0


# Curves.


def _pooled(values: Floats, panel: tuple[float, ...]) -> Floats:
    return tidy(np.average(values, axis=1, weights=panel))


def _panel_weights(targets: Training) -> tuple[float, ...]:
    """Least squares with no weight under 0, so that a judge who is wrong is ignored and never inverted.

    The weights only order the items, and the curve then sets the scale, so the target is the labels' ranks.
    """
    from scipy.optimize import nnls  # it is slow to import

    ranks, root = mid_ranks(targets.mean, targets.weight), np.sqrt(targets.weight)
    centred = targets.values - np.average(targets.values, axis=0, weights=targets.weight)
    weights, _ = nnls(centred * root[:, None], (ranks - 0.5) * root)
    if weights.sum() <= 1e-9:
        weights = np.ones(len(weights))
    return _rounded(weights / weights.sum())


def _quantiles(scores: Floats, targets: Training) -> tuple[Floats, Floats]:
    """Each score takes the label at its own quantile, so that as many items pass as with the raters."""
    knots, first = np.unique(scores, return_index=True)
    labels, which = np.unique(targets.mean, return_inverse=True)
    reached = np.cumsum(np.bincount(which, targets.weight)) / targets.weight.sum()
    aligned = labels[np.searchsorted(reached[:-1], mid_ranks(scores, targets.weight)[first])]
    changes = np.diff(aligned) > 0
    corners = np.append(True, changes) | np.append(changes, True)
    return knots[corners], aligned[corners]


def _centred_isotonic(scores: Floats, targets: Training) -> tuple[Floats, Floats]:
    """Each score takes the mean label of those like it, with no flat steps (Oron and Flournoy, 2017)."""
    from scipy.optimize import isotonic_regression

    seen, which = np.unique(scores, return_inverse=True)
    counts = np.bincount(which, targets.weight)
    fit = isotonic_regression(np.bincount(which, targets.mean * targets.weight) / counts, weights=counts)
    starts = fit.blocks[:-1]
    centres, means = np.add.reduceat(seen * counts, starts) / fit.weights, fit.x[starts].round(_CURVE_PLACES)
    return np.concatenate((seen[:1], centres, seen[-1:])), np.concatenate((means[:1], means, means[-1:]))


def _curve(knots: Floats, aligned: Floats, panel: tuple[float, ...], cuts: tuple[float, ...]) -> Curve:
    """Beyond the scores that were seen it moves as far as they do, so that an item which is far worse than
    any labelled one is not raised to the worst of those."""
    # Labels are not rounded, since an item that is exactly at the threshold must stay there.
    aligned = aligned.clip(0, 1)
    raw = np.concatenate(([knots[0] - aligned[0]], knots, [knots[-1] + 1 - aligned[-1]]))
    distinct, first = np.unique(raw.round(_CURVE_PLACES), return_index=True)
    return Curve(panel, _rounded(distinct), tuple(np.concatenate(([0], aligned, [1]))[first].tolist()), cuts)


def _to_ranks(values: Floats, weight: Floats, like: Curve) -> Curve:
    """A curve from each of these values to its rank, with the judges' weights and the levels of `like`."""
    rounded = values.round(_CURVE_PLACES)
    knots, first = np.unique(rounded, return_index=True)
    return _curve(knots, mid_ranks(rounded, weight)[first], like.weights, like.cuts)


def _level_cuts(raw: Floats, targets: Training) -> tuple[float, ...]:
    """Matching quantiles: the judge comes to give each level about as often as the raters do.

    Rounding the regression would pull every level towards the middle, and floors would seldom be broken.
    """
    if not (levels := targets.levels):
        return ()
    seen, which = np.unique(raw, return_inverse=True)
    counts = np.bincount(which, targets.weight)
    step = 1 / (levels - 1)
    wanted = np.cumsum(np.bincount(targets.median.astype(np.intp), targets.weight, minlength=levels))[:-1]
    below = np.append(0, np.cumsum(counts))
    chosen = np.abs(below - wanted[:, None]).argmin(axis=1)
    cuts = np.empty(levels - 1)
    for gap, count in zip(*np.unique(chosen, return_counts=True), strict=True):
        # Levels that share a gap between the values seen divide it, and those beyond all stay a step apart.
        low = seen[gap - 1] if gap else seen[0] - step * count
        high = seen[gap] if gap < len(seen) else seen[-1] + step * count
        cuts[chosen == gap] = low + (high - low) * (np.arange(count) + 0.5) / count
    return _rounded(cuts)


def _rounded(values: Floats) -> tuple[float, ...]:
    return tuple(np.round(values, _CURVE_PLACES).tolist())


# Heads, on features or on hidden states. Each is judged by its predictions for groups that were left out.

# A head that still lacks its curve, those predictions, and how much of them is noise.
_Learnt = tuple[Head, Floats, float]
_NO_CURVE = Curve((1.0,), (0.0, 1.0), (0.0, 1.0))


class _FromFeatures:
    texts: Sequence[str] = ()  # a hash for each training row, where a head could learn it by heart

    def __init__(self, criterion: Criterion, training: Training, features: Mapping[str, Features]) -> None:
        """`features` are by id."""
        self._training = training
        known = [features[row.rated.id].at(criterion, _step_of(criterion, row)) for row in training.rows]
        self._names = sorted(set[str]().union(*known))
        self._table = np.array([[values.get(name, np.nan) for name in self._names] for values in known])

    def learn(self, rows: Ints, block: Ints, own: Floats) -> Iterator[_Learnt]:
        """First without the output's length, since a head that reads it can be moved by padding."""
        if others := [name for name in self._names if name != LENGTH]:
            yield self._on_features(others, rows, block, own)
        if LENGTH in self._names:
            yield self._on_features(self._names, rows, block, own)

    def _on_features(self, names: Sequence[str], rows: Ints, block: Ints, own: Floats) -> _Learnt:
        """The judge's `own` value is unpenalised, so that a head which finds nothing keeps the judge's order.

        Its weight is never negative: a judge that is wrong is ignored, and not inverted.
        """
        targets, columns = self._training[rows], [self._names.index(name) for name in names]
        inputs = np.column_stack([own, self._table[rows][:, columns]])
        centre, spread, standard = _standardise(inputs, targets.weight)
        ranks = mid_ranks(targets.mean, targets.weight)
        for free in (1, 0) if np.ptp(own) else (0,):
            ridge = Ridge(standard[:, 1:], standard[:, :free], ranks, targets.weight, _FEATURE_PENALTIES)
            shares = ridge.posterior()
            (offset, *slope), penalised = ridge.coefficients(shares)
            if sum(slope) >= 0:
                break
        predictions = shares @ ridge.held_out(block)
        numbers = _stored(centre), _stored(spread), _stored(np.append(sum(slope), penalised))
        head = Head(None, tuple(names), *numbers, round(offset, _HEAD_PLACES), _NO_CURVE)
        return head, predictions, ridge.noise_share(shares, predictions)


class _FromStates:
    """The model reads the other criteria anyway, and their states show it the item from other sides."""

    def __init__(self, rubric: Rubric, criterion: Criterion, training: Training, states: States) -> None:
        self._training = training
        alike = [one.name for one in rubric.criteria if one.scale.ordinal and one.each == criterion.each]
        own = alike.index(criterion.name)
        self._names = (alike[own:] + alike[:own])[:_MOST_STATES]
        rows = [states.readings[row.rated.id, _step_of(criterion, row)] for row in training.rows]
        self.texts = [head_inputs.text_hash(readings, self._names) for readings in rows]
        self._layers = {}
        for layer in states.layers:
            self._layers[layer] = np.array(
                [head_inputs.joined_states(readings, self._names, layer) for readings in rows]
            )

    def learn(self, rows: Ints, block: Ints, own: Floats) -> Iterator[_Learnt]:
        """On the usual layer, unless another leads it by about two standard errors of their difference."""
        targets = self._training[rows]
        learnt = {layer: self._on_layer(layer, rows, block) for layer in self._layers}
        spearman = {name: rank_correlation(learnt[name][1], targets.mean, targets.weight) for name in learnt}
        best = max(spearman, key=spearman.__getitem__)
        lead = spearman[best] - spearman.get(_USUAL_LAYER, -math.inf)
        yield learnt[best if lead > 1 / math.sqrt(len(rows)) else _USUAL_LAYER]

    def _on_layer(self, layer: str, rows: Ints, block: Ints) -> _Learnt:
        """Before the labels are seen, the criterion's own state counts as much as all the others together."""
        states, targets, others = self._layers[layer][rows], self._training[rows], self._names[1:]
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
        numbers = _stored(centre), _stored(spread), _stored(coefficients * emphasis)
        head = Head(layer, tuple(others), *numbers, round(offset, _HEAD_PLACES), _NO_CURVE)
        return head, predictions, ridge.noise_share(shares, predictions)


_Inputs = _FromFeatures | _FromStates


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
    return centre, spread, standardised(inputs, centre, spread)


def _stored(values: Floats) -> tuple[float, ...]:
    """To six figures of the median size, which keeps the file short."""
    sizes = np.abs(values[values != 0])
    places = 5 - int(np.floor(np.log10(np.median(sizes)))) if len(sizes) else 0
    return tuple(np.round(values, min(places, _HEAD_PLACES)).tolist())
