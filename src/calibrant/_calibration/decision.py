"""The decision: one-sided bounds against minimums, on enough evidence."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from calibrant._acceptance.decision import MOST_UNSCORED, AcceptanceRule, Decision, together
from calibrant._calibration.selection import Sampling
from calibrant._errors import counted
from calibrant._scale import TOLERANCE
from calibrant._stats.agreement import PassRateGap
from calibrant._stats.figure import Figure
from calibrant._stats.forecast import LabelForecast, Margin, forecast_labels

MIN_GROUPS = 20
AFFORDABLE = 400  # further labels; beyond it, or beyond as many again, a better judge is the cheaper way

_MIN_EFFECTIVE_GROUPS = 10
_LEAST_GROWTH = 0.25  # with no plan, a look after every few labels would give a weak judge many chances


@dataclass(frozen=True)
class Evidence:
    """What the figures rest on."""

    items: int  # with distinct texts
    rows: int  # more than `items` where steps are labelled, or items are copies
    copies: int = 0
    unscored: int = 0
    unscored_share: float = 0.0  # of the pool
    groups: int | None = None
    effective_groups: float = math.inf
    constant: str | None = None  # why agreement would mean nothing, such as labels that are all the same
    unsettled: int = 0  # items whose labels are too few to give the raters' verdict
    waived_share: float = 0.0  # of a plan's pool: the raters said n/a, and the judge gave a score
    labelled: int = 0  # items, in both halves and with or without a label for this criterion
    halved: bool = False  # under a split, half of any new labels fall on the other side
    sampling: Sampling = field(default_factory=Sampling)
    fitted: bool = False  # whether `--fit` was tried

    @property
    def abstains(self) -> bool:
        return self.unscored_share > MOST_UNSCORED + TOLERANCE

    @property
    def waived(self) -> bool:
        """Marking what is left n/a closes a round, and it may be just what the judge gets wrong."""
        return self.waived_share > MOST_UNSCORED + TOLERANCE

    @property
    def partly_labelled(self) -> bool:
        """Partial labels settle only the clear cases, on which any judge looks good."""
        return self.unsettled > MOST_UNSCORED * (self.rows + self.unscored + self.unsettled) + TOLERANCE

    @property
    def dominated(self) -> bool:
        """Whether a few large groups, or many copies of a few texts, are most of it."""
        return self.effective_groups < min(_MIN_EFFECTIVE_GROUPS, self.groups or self.items)


@dataclass(frozen=True)
class Ruling:
    decision: Decision
    reasons: tuple[str, ...] = ()
    margins: tuple[Margin, ...] = ()
    blocked: bool = False  # more labels would not settle it
    shortfalls: tuple[str, ...] = ()  # those of the reasons that concern the evidence, and no one figure

    def __and__(self, other: "Ruling") -> "Ruling":
        return Ruling(
            together([self.decision, other.decision]),
            tuple(dict.fromkeys([*self.reasons, *other.reasons])),
            self.margins + other.margins,
            self.blocked or other.blocked,
            tuple(dict.fromkeys([*self.shortfalls, *other.shortfalls])),
        )


def rule(figures: Mapping[str, Figure], gate: AcceptanceRule, evidence: Evidence) -> Ruling:
    thin = list(_shortfalls(gate.min_items, evidence))
    constant = [evidence.constant] if evidence.constant else []
    failed, unsettled, undefined, margins = [], [], [], []
    for name, least in gate.minimums.items():
        figure = figures[name]
        if figure.value is None or figure.bounds is None:
            if evidence.rows and not constant:
                undefined.append(f"{name} is undefined: {figure.note}")
            continue
        low, high = figure.bounds
        margins.append(Margin(figure.value - least, figure.value - low, high - figure.value))
        if high < least - TOLERANCE:
            failed.append(f"{name} is at most {apart(high, least)}, under the minimum of {least:g}")
        elif low < least - TOLERANCE:
            span = f"{apart(low, least)} to {apart(high, least)}"
            unsettled.append(f"{name} may be anywhere from {span}, and the minimum is {least:g}")
    if failed and not thin:
        return Ruling("rejected", (*constant, *failed), shortfalls=tuple(constant))
    reasons = (*thin, *constant, *undefined, *failed, *unsettled)
    if not reasons:
        return Ruling("accepted", margins=tuple(margins))
    blocked = bool(
        constant
        or undefined
        or evidence.abstains
        or evidence.waived
        or evidence.partly_labelled
        or not evidence.rows
    )
    return Ruling("inconclusive", reasons, tuple(margins), blocked, (*thin, *constant))


def rule_on_gap(gap: PassRateGap, allowed: float, min_items: int, evidence: Evidence) -> Ruling:
    """The judge's pass rate must be within `allowed` of the raters', on either side."""
    figure = gap.figure()
    assert figure.bounds is not None
    low, high = figure.bounds
    surely_over, surely_under = gap.ends(evidence.sampling.tails.reject)
    value = figure.value or 0.0
    above = Margin(allowed - value, high - value, value - surely_over)
    below = Margin(allowed + value, value - low, surely_under - value)
    limit = f"and at most {allowed * 100:g} are allowed"
    if max(-low, high) <= allowed + TOLERANCE:
        return Ruling("accepted", margins=(above, below))
    least = max(surely_over, -surely_under)
    if least > allowed + TOLERANCE and not list(_shortfalls(min_items, evidence)):
        side = "above" if value > 0 else "below"
        points = apart(least * 100, allowed * 100, places=0)
        return Ruling(
            "rejected", (f"the judge's pass rate is {points} points or more {side} the labels', {limit}",)
        )
    if evidence.partly_labelled or evidence.abstains:
        gaps = tuple(_gaps_in(evidence))
        return Ruling("inconclusive", gaps, blocked=True, shortfalls=gaps)
    side = "above" if high >= -low else "below"
    points = apart(max(-low, high) * 100, allowed * 100, places=0)
    reason = f"the judge's pass rate may be up to {points} points {side} the labels', {limit}"
    return Ruling("inconclusive", (reason,), (above, below))


def forecast(rulings: Sequence[tuple[Ruling, Evidence]], min_items: int) -> LabelForecast | None:
    """The labels that would settle these together. None where they are settled, or labels cannot help."""
    unsettled = [evidence for ruling, evidence in rulings if ruling.decision == "inconclusive"]
    if not unsettled or any(ruling.blocked or ruling.decision == "rejected" for ruling, _ in rulings):
        return None
    sampling, items = unsettled[0].sampling, unsettled[0].labelled
    if sampling.left == 0:
        return None
    growth = max(_growth_for_evidence(evidence, min_items) for evidence in unsettled)
    if sampling.plan is None and growth == 0:
        growth = _LEAST_GROWTH
    margins: list[Margin] = []
    for ruling, evidence in rulings:
        # With very few groups the interval is mostly Student's widening, which soon falls away.
        if evidence.effective_groups >= 5:
            margins += ruling.margins
    fewest = math.ceil(items * growth - TOLERANCE)
    most = max(AFFORDABLE, items) if sampling.left is None else sampling.left
    if sampling.left is not None and fewest > most:
        return LabelForecast(None, None, None, most, 0.0)
    return forecast_labels(
        margins, sampling.tails, items=items, fewest=fewest, most=most, step=sampling.round_size
    )


def round_up(count: float) -> int:
    """To two figures, since it is a guess."""
    step = 10 ** max(0, len(str(math.ceil(count))) - 2)
    return int(math.ceil(count / step - TOLERANCE) * step)


def _growth_for_evidence(evidence: Evidence, min_items: int) -> float:
    """By what share the sample must grow before any figure can decide."""
    needed = [1.0, min_items / max(1, evidence.items)]
    if evidence.groups:
        needed.append(MIN_GROUPS / evidence.groups)
        needed.append(_MIN_EFFECTIVE_GROUPS / evidence.effective_groups)
    return max(needed) - 1


def _gaps_in(evidence: Evidence) -> Iterator[str]:
    """Where the labels or the judge left too much out."""
    labelled = evidence.rows + evidence.unscored
    if evidence.partly_labelled:
        yield f"the labels do not settle the verdict of {counted(evidence.unsettled, 'item')}"
    elif not labelled:
        yield "no item is labelled"
    if labelled and evidence.abstains:
        yield (
            f"the judge gave no score for {evidence.unscored:,} of the {labelled:,} labelled "
            f"({evidence.unscored_share:.1%}; at most {MOST_UNSCORED:.0%} may lack one)"
        )


def _shortfalls(min_items: int, evidence: Evidence) -> Iterator[str]:
    yield from _gaps_in(evidence)
    if evidence.waived:
        yield (
            f"the raters gave n/a for {evidence.waived_share:.0%} of the pool, and at most "
            f"{MOST_UNSCORED:.0%} may be left out so"
        )
    if not evidence.rows + evidence.unscored:
        return
    copies = f" ({counted(evidence.copies, 'copy', 'copies')} of them not counted)" if evidence.copies else ""
    if evidence.items < min_items:
        yield (
            f"{counted(evidence.items, 'item')} with a label and a score{copies}, and {min_items} are needed"
        )
    if not evidence.rows:
        return
    if evidence.groups is not None and evidence.groups < MIN_GROUPS:
        joined = " (those that share a text are one)" if evidence.copies else ""
        yield f"the items come from {counted(evidence.groups, 'group')}{joined}, and {MIN_GROUPS} are needed"
    elif evidence.groups is not None and evidence.dominated:
        yield (
            f"a few large groups hold most of the items, so the {evidence.groups:,} groups are worth "
            f"{evidence.effective_groups:.1f} of equal size, and {_MIN_EFFECTIVE_GROUPS} are needed"
        )
    elif evidence.copies and evidence.dominated and evidence.items >= min_items:
        yield (
            f"many items are copies of a few texts, so all of them are worth {evidence.effective_groups:.1f} "
            f"distinct ones, and {_MIN_EFFECTIVE_GROUPS} are needed"
        )


def apart(bound: float, limit: float, places: int = 2) -> str:
    """A bound with enough decimals to tell it from the limit."""
    for decimals in range(places, places + 3):
        if abs(round(bound, decimals) - limit) > TOLERANCE:
            return f"{bound:.{decimals}f}"
    return f"{bound:.6f}"
