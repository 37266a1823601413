"""One head from arrays. Each choice is made on predictions for groups that were left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from calibrant._acceptance.alignment import REACH, Curve, Head, distance, standardised
from calibrant._calibration.curves import Targets, quantile_curve, regression_curve
from calibrant._stats.design import Floats, Ints
from calibrant._stats.ridge import Ridge, mid_ranks, rank_correlation

FALSE_ALARMS = 0.05  # the share of items like the labelled ones that a head calls unlike them

_FEATURE_PENALTIES = (10, 30, 100, 300, 1_000, 100_000)
_STATE_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1, 3, 10)  # for each input
_USUAL_LAYER = "middle"  # the model can stop there, which halves its work
_TIES_MAY_COST = 0.01  # of Spearman
_LEAST_SPREAD = 0.05  # of the typical input's, so that one which barely varied cannot swamp the others
_PLACES = 9


@dataclass(frozen=True)
class Learnt:
    head: Head
    inputs: Floats
    predictions: Floats  # of each training row, with its block left out
    tied: bool  # whether its curve gives the labels' own values
    spearman: float  # of those predictions, once on the curve
    noise_share: float


def on_features(
    own: Floats,
    features: Floats,
    names: Sequence[str],
    panel: tuple[float, ...],
    targets: Targets,
    block: Ints,
) -> Learnt:
    """The judge's `own` value is unpenalised, so that a head which finds nothing keeps the judge's order.

    Its weight is never negative: a judge that is wrong is ignored, and not inverted.
    """
    inputs = np.column_stack([own, features])
    centre, spread, standard = _standardise(inputs, targets.weight)
    ranks = mid_ranks(targets.mean, targets.weight)
    for free in (1, 0) if np.ptp(own) else (0,):
        ridge = Ridge(standard[:, 1:], standard[:, :free], ranks, targets.weight, _FEATURE_PENALTIES)
        shares = ridge.posterior()
        (offset, *slope), penalised = ridge.coefficients(shares)
        if sum(slope) >= 0:
            break
    predictions = shares @ ridge.held_out(block)
    curve, tied, spearman = _best_curve(predictions, targets, panel)
    weights = _stored(np.append(sum(slope), penalised))
    head = Head(None, tuple(names), _stored(centre), _stored(spread), weights, round(offset, _PLACES), curve)
    return Learnt(head, inputs, predictions, tied, spearman, ridge.noise_share(shares, predictions))


def on_states(layers: Mapping[str, Floats], others: Sequence[str], targets: Targets, block: Ints) -> Learnt:
    """On the usual layer, unless another leads it by about two standard errors of their difference."""
    learnt = {layer: _on_layer(layer, states, others, targets, block) for layer, states in layers.items()}
    best = max(learnt.values(), key=lambda one: one.spearman)
    usual = learnt.get(_USUAL_LAYER, best)
    if best.spearman - usual.spearman > 1 / np.sqrt(len(block)):
        return best
    return usual


def finished(learnt: Learnt, weight: Floats, block: Ints, texts: Sequence[str]) -> Head:
    """The head to keep: with its limit, and with what it predicted for the `texts` while they were left out.

    The limit is the conformal quantile of each row's distance from the rows of the other blocks.
    """
    distances = np.empty(len(block))
    for number in np.unique(block):
        inside = block == number
        centre, spread, _ = _standardise(learnt.inputs[~inside], weight[~inside])
        distances[inside] = distance(standardised(learnt.inputs[inside], centre, spread))
    share = min(1.0, (1 - FALSE_ALARMS) * (len(block) + 1) / len(block))
    limit = float(np.quantile(distances, share, weights=weight, method="inverted_cdf"))
    held_out = dict(sorted(zip(texts, learnt.predictions.round(6).tolist(), strict=False)))
    # Raised a little, so that rounding the centre makes no outlier of a row that is tied with the limit.
    return replace(learnt.head, limit=round(1.001 * limit + 1e-5, 6), held_out=held_out)


def _on_layer(layer: str, states: Floats, others: Sequence[str], targets: Targets, block: Ints) -> Learnt:
    """Before the labels are seen, the criterion's own state counts as much as all the others together."""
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
    return Learnt(head, states, predictions, tied, spearman, ridge.noise_share(shares, predictions))


def _best_curve(predictions: Floats, targets: Targets, panel: tuple[float, ...]) -> tuple[Curve, bool, float]:
    """The labels' quantiles, unless they have so few values that their ties would cost too much order."""
    curve = quantile_curve(predictions, targets, panel)
    with_ties = np.interp(predictions.round(6), curve.raw, curve.aligned)
    tied = rank_correlation(with_ties, targets.mean, targets.weight)
    untied = rank_correlation(predictions.round(6), targets.mean, targets.weight)
    if untied > tied + _TIES_MAY_COST:
        return regression_curve(predictions, targets, panel), False, untied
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
