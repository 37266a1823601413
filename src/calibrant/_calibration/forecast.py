"""How many labels a decision will take: a range of further ones while it is open, and a guess before any.

For an open decision, the true figure is taken to lie about the present one as its interval says. That gives,
for each larger sample, the chance that it decides.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import field_serializer
from scipy.special import ndtr, ndtri

from calibrant._acceptance import decision
from calibrant._acceptance.decision import VERDICT, Check, Part, Ruling
from calibrant._calibration.sampling.plan import MOST_ROUNDS, ROUND_SIZE
from calibrant._calibration.selection import Sampling
from calibrant._json import Model
from calibrant._rubric.schema import Rubric
from calibrant._scale import TOLERANCE
from calibrant._stats.design import Floats
from calibrant._stats.figure import Tails
from calibrant._stats.looks import look_tails

AFFORDABLE = 400  # further labels; beyond it, or beyond as many again, a better judge is the cheaper way

_NOT_FOR_WANT_OF_LABELS = ("partly_labelled", "marked_na", "unlabelled", "unscored", "constant", "undefined")
_LEAST_GROWTH = 0.25  # with no plan, a look after every few labels would give a weak judge many chances
_MOST_GROWTH = 200
# The low end is far out, since the chances of several criteria multiply to too little for a good judge.
_QUANTILES = (0.03, 0.5, 0.9)
# Both are from simulation. A bound also allows for an imagined item and for few groups, which are no part of
# the figure's error, and which fall away faster than the root of the sample's size.
_ERROR = 0.8
_NARROWING = 0.7
_NEAR = 1 / 3  # of the way from a limit to a perfect figure
_POINTS = 400
_IMAGINED = 25  # the items that it takes to outweigh the interval's imagined disagreement


@dataclass(frozen=True)
class LabelForecast(Model):
    """Further labelled items. In at least 4 of 5 cases a decision comes between `low` and `high`."""

    low: int | None  # None is more than can be had
    likely: int | None
    high: int | None
    most: int  # that can be had
    chance: float  # that those bring a decision
    # It is cheaper to mend the judge than to go on. Wide intervals alone never show that.
    too_close: bool = False


class _Margin(NamedTuple):
    """How far a figure is on the good side of its limit, and how far its bounds are from it."""

    lead: float
    to_accept: float
    to_reject: float
    room: float  # the lead of a perfect judge

    @property
    def near(self) -> bool:
        """Whether it is open, and shown to be at best a little beyond its limit."""
        return self.lead < self.to_accept and self.lead + self.to_reject < _NEAR * self.room


def forecast(
    parts: Mapping[str, Part], rulings: Mapping[str, Ruling], sampling: Sampling, labelled: int
) -> LabelForecast | None:
    """The labels that would settle these rulings together. None where they are settled, or none can help."""
    findings = [finding for ruling in rulings.values() for finding in ruling.findings]
    if not findings or sampling.left == 0 or sampling.lacks_groups:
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
        return LabelForecast(None, None, None, most, 0.0, too_close=True)

    margins: list[_Margin] = []
    for name, ruling in rulings.items():
        # With very few groups the interval is mostly Student's widening, which soon falls away.
        if parts[name].effective_groups >= 5:
            margins += [margin for check in ruling.checks.values() for margin in _margins(check)]
    first = max(1, math.ceil(fewest / step))
    last = max(first, min(most, _MOST_GROWTH * labelled) // step)
    more = np.unique(np.geomspace(first, last, _POINTS).round()) * step
    chances = np.maximum.accumulate(_chance_of_decision(margins, tails, labelled / (labelled + more)))
    low, likely, high = (min(map(int, more[chances >= wanted]), default=None) for wanted in _QUANTILES)
    too_close = likely is None and any(margin.near for margin in margins)
    return LabelForecast(low, likely, high, int(more[-1]), round(float(chances[-1]), 2), too_close)


def _growth(part: Part, ruling: Ruling, tails: Tails) -> float:
    """By what share the sample must grow before any figure can decide."""
    needed = [1.0, ruling.min_items / max(1, part.items)]
    if part.groups:
        needed += [decision.MIN_GROUPS / part.groups, decision.MIN_EFFECTIVE_GROUPS / part.effective_groups]
    if (tnr := ruling.checks.get("tnr")) and tnr.limit < 1:
        # Even a judge that catches every failure needs this many. Where none was seen, half of one is.
        needed.append(math.ceil(math.log(tails.accept, tnr.limit)) / max(0.5, part.failures))
    return max(needed) - 1


def _margins(check: Check) -> Iterator[_Margin]:
    if check.figure.value is None or check.figure.bounds is None:
        return
    value, (low, high) = check.figure.value, check.figure.bounds
    if check.statistic == "gap":
        yield _Margin(check.limit - value, high - value, value - low, check.limit)
        yield _Margin(check.limit + value, value - low, high - value, check.limit)
    else:
        yield _Margin(value - check.limit, value - low, high - value, 1 - check.limit)


def _chance_of_decision(margins: Sequence[_Margin], tails: Tails, known: Floats) -> Floats:
    """`known` is the share of each larger sample that has been labelled already."""
    all_accepted, none_rejected = np.ones(len(known)), np.ones(len(known))
    for margin in margins:
        error = (margin.to_accept / -ndtri(tails.accept) + margin.to_reject / -ndtri(tails.reject)) / 2
        drift = max(_ERROR * error, 1e-9) * np.sqrt(1 - known)
        all_accepted *= ndtr((margin.lead - margin.to_accept * known**_NARROWING) / drift)
        none_rejected *= ndtr((margin.lead + margin.to_reject * np.sqrt(known)) / drift)
    return np.minimum(1, all_accepted + 1 - none_rejected)


def label_range(forecast: LabelForecast) -> str:
    """`about 50`, `about 25 to 75`, `about 50 to over 175`, or `at least 75`."""
    low = forecast.low or forecast.most
    if forecast.high is None and low >= forecast.most:
        return f"at least {forecast.most:,}"
    if forecast.high is None:
        return f"about {_rough(low)} to over {forecast.most:,}"
    ends = dict.fromkeys(map(_rough, (low, forecast.high)))
    return f"about {' to '.join(ends)}"


def _rough(count: int) -> str:
    return f"{count if count % 5 == 0 else round_up(count):,}"


def round_up(count: float) -> int:
    """To two figures, since it is a guess."""
    step = 10 ** max(0, len(str(math.ceil(count))) - 2)
    return int(math.ceil(count / step - TOLERANCE) * step)


# Before any labels.


@dataclass(frozen=True)
class LabelsNeeded(Model):
    # For a strong judge, and for a fair one. None where nothing is gated, or no number would do.
    in_rounds: tuple[int, int] | None
    assumption: str = "Few groups, or labels that are mostly at one level, can take twice as many."

    @property
    def round_size(self) -> int:
        """With which the rounds reach the top of the range."""
        most = self.in_rounds[1] if self.in_rounds else 0
        return max(ROUND_SIZE, round_up(most / MOST_ROUNDS))

    @field_serializer("in_rounds")
    def _as_range(self, in_rounds: tuple[int, int] | None) -> dict[str, int] | None:
        return {"low": in_rounds[0], "high": in_rounds[1]} if in_rounds else None


def labels_needed(rubric: Rubric) -> LabelsNeeded:
    rules = decision.acceptance_rules(rubric)
    if not rules or any(1 in rule.minimums.values() for rule in rules.values()):
        return LabelsNeeded(None)
    levels = {name: len(scale.levels) or 5 for name, scale in rubric.scales.items()} | {VERDICT: 2}
    tail = look_tails([ROUND_SIZE], MOST_ROUNDS).accept

    def to_accept(margin: float, share: float, power: float) -> int:
        """A judge that is `margin` above each minimum, or `share` of the way from it to 1 if that is less."""
        z = ndtri(1 - tail) + ndtri(power ** (1 / len(rules)))  # every rule must be met at once
        needed = [float(rule.min_items) for rule in rules.values()]
        for name, rule in rules.items():
            for statistic, least in rule.minimums.items():
                lead = min(margin, share * (1 - least))
                variance = _variance(statistic, least + 2 / 3 * lead, levels[name])
                needed.append(z**2 * variance / lead**2 + _IMAGINED)
        return math.ceil(max(needed) / ROUND_SIZE) * ROUND_SIZE

    return LabelsNeeded((to_accept(0.35, 0.75, power=0.5), to_accept(0.2, 0.5, power=0.8)))


def _variance(name: str, value: float, levels: int) -> float:
    """The large-sample variance of a statistic, times the number of items."""
    if name in ("exact", "adjacent"):
        return value * (1 - value)
    if name in ("tpr", "tnr"):
        return 2 * value * (1 - value)  # each is measured on half of the items
    if name == "kappa" or levels == 2:  # on two levels, every correlation is close to kappa
        chance = 1 / levels
        agreed = chance + value * (1 - chance)
        return agreed * (1 - agreed) / (1 - chance) ** 2
    return (0.65 if name == "kendall" else 1.0) * (1 - value**2) ** 2
