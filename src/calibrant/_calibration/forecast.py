"""How many more labels would settle an open decision, as a range.

The true figure is taken to lie about the present one as its interval says, and the interval to narrow with
the root of the sample's size. That gives, for each larger sample, the chance that it decides.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from calibrant._acceptance.decision import MIN_EFFECTIVE_GROUPS, MIN_GROUPS, Check, Part, Ruling
from calibrant._calibration.selection import Sampling
from calibrant._json import Model
from calibrant._scale import TOLERANCE
from calibrant._stats.design import Floats
from calibrant._stats.figure import Tails

AFFORDABLE = 400  # further labels; beyond it, or beyond as many again, a better judge is the cheaper way

_NOT_FOR_WANT_OF_LABELS = ("partly_labelled", "marked_na", "unlabelled", "unscored", "constant", "undefined")
_LEAST_GROWTH = 0.25  # with no plan, a look after every few labels would give a weak judge many chances
_MOST_GROWTH = 200
_QUANTILES = (0.2, 0.5, 0.8)
_POINTS = 400


@dataclass(frozen=True)
class LabelForecast(Model):
    """Further labelled items. In about 3 of 5 cases a decision comes between `low` and `high`."""

    low: int | None  # None is more than can be had
    likely: int | None
    high: int | None
    most: int  # that can be had
    chance: float  # that those bring a decision


class _Margin(NamedTuple):
    """How far a figure is on the good side of its limit, and how far its bounds are from it."""

    lead: float
    to_accept: float
    to_reject: float


def forecast(
    parts: Mapping[str, Part], rulings: Mapping[str, Ruling], sampling: Sampling, labelled: int
) -> LabelForecast | None:
    """The labels that would settle these rulings together. None where they are settled, or none can help."""
    findings = [finding for ruling in rulings.values() for finding in ruling.findings]
    if not findings or sampling.left == 0:
        return None
    if any(finding.effect == "fail" or finding.code in _NOT_FOR_WANT_OF_LABELS for finding in findings):
        return None
    tails, step = sampling.tails, sampling.round_size
    growth = max(_growth(parts[name], ruling, tails) for name, ruling in rulings.items() if ruling.findings)
    if sampling.plan is None and growth == 0:
        growth = _LEAST_GROWTH
    fewest = math.ceil(labelled * growth - TOLERANCE)
    most = max(AFFORDABLE, labelled) if sampling.left is None else sampling.left
    if fewest > most and (sampling.plan or any(finding.code == "too_few_failures" for finding in findings)):
        return LabelForecast(None, None, None, most, 0.0)

    margins: list[_Margin] = []
    for name, ruling in rulings.items():
        # With very few groups the interval is mostly Student's widening, which soon falls away.
        if parts[name].effective_groups >= 5:
            margins += [margin for check in ruling.checks.values() for margin in _margins(check)]
    first = max(1, math.ceil(fewest / step))
    last = max(first, min(most, _MOST_GROWTH * labelled) // step)
    more = np.unique(np.geomspace(first, last, _POINTS).round()) * step
    chances = np.maximum.accumulate(_chance_of_decision(margins, tails, labelled / (labelled + more)))
    low, likely, high = (_first_reaching(more, chances, quantile) for quantile in _QUANTILES)
    return LabelForecast(low, likely, high, int(more[-1]), round(float(chances[-1]), 2))


def _growth(part: Part, ruling: Ruling, tails: Tails) -> float:
    """By what share the sample must grow before any figure can decide."""
    needed = [1.0, ruling.min_items / max(1, part.items)]
    if part.groups:
        needed += [MIN_GROUPS / part.groups, MIN_EFFECTIVE_GROUPS / part.effective_groups]
    if (tnr := ruling.checks.get("tnr")) and tnr.limit < 1:
        # Even a judge that catches every failure needs this many. Where none was seen, half of one is.
        needed.append(math.ceil(math.log(tails.accept, tnr.limit)) / max(0.5, part.failures))
    return max(needed) - 1


def _margins(check: Check) -> Iterator[_Margin]:
    if check.figure.value is None or check.figure.bounds is None:
        return
    value, (low, high) = check.figure.value, check.figure.bounds
    if check.statistic == "gap":
        yield _Margin(check.limit - value, high - value, value - low)
        yield _Margin(check.limit + value, value - low, high - value)
    else:
        yield _Margin(value - check.limit, value - low, high - value)


def _chance_of_decision(margins: Sequence[_Margin], tails: Tails, known: Floats) -> Floats:
    """`known` is the share of each larger sample that has been labelled already."""
    all_accepted, none_rejected = np.ones(len(known)), np.ones(len(known))
    for margin in margins:
        error = (margin.to_accept / -ndtri(tails.accept) + margin.to_reject / -ndtri(tails.reject)) / 2
        drift = max(error, 1e-9) * np.sqrt(1 - known)
        all_accepted *= ndtr((margin.lead - margin.to_accept * np.sqrt(known)) / drift)
        none_rejected *= ndtr((margin.lead + margin.to_reject * np.sqrt(known)) / drift)
    return np.minimum(1, all_accepted + 1 - none_rejected)


def _first_reaching(more: Floats, chances: Floats, wanted: float) -> int | None:
    reached = more[chances >= wanted]
    return int(reached[0]) if len(reached) else None


def too_close(forecast: LabelForecast, sampling: Sampling) -> bool:
    """Whether the labels that can be had would probably not settle it."""
    if sampling.plan is None:
        return forecast.likely is None
    # After a round or two, any figure is uncertain enough to look close.
    return forecast.low is None or (forecast.likely is None and 2 * sampling.round >= sampling.rounds)


def label_range(forecast: LabelForecast) -> str:
    """`about 50`, `about 25 to 75`, `about 50 to over 175`, or `at least 75`."""
    low = forecast.low or forecast.most
    if forecast.high is None and low >= forecast.most:
        return f"at least {forecast.most:,}"
    if forecast.high is None:
        return f"about {_rough(low)} to over {forecast.most:,}"
    if _rough(low) == _rough(forecast.high):
        return f"about {_rough(low)}"
    return f"about {_rough(low)} to {_rough(forecast.high)}"


def _rough(count: int) -> str:
    return f"{count if count % 5 == 0 else round_up(count):,}"


def round_up(count: float) -> int:
    """To two figures, since it is a guess."""
    step = 10 ** max(0, len(str(math.ceil(count))) - 2)
    return int(math.ceil(count / step - TOLERANCE) * step)
