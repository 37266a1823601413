"""The decision: bounds against minimums, and how many more labels would settle an open one."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from calibrant._acceptance.minimums import AcceptanceRule
from calibrant._acceptance.record import Decision
from calibrant._errors import counted
from calibrant._scale import TOLERANCE
from calibrant._stats.figure import Figure

MIN_GROUPS = 20
MOST_UNSCORED = 0.05

_MIN_EFFECTIVE_GROUPS = 10
_LEAST_GROWTH = 1.25  # looking again after every few labels would give a weak judge many chances
_TOO_CLOSE = 0.002  # no sample could tell a figure that is this near to its minimum from it


@dataclass(frozen=True)
class Evidence:
    """What the figures rest on."""

    items: int
    rows: int  # more than `items` where steps are labelled
    unscored: int = 0
    groups: int | None = None
    effective_groups: float = math.inf
    constant: str | None = None  # why agreement would mean nothing, such as labels that are all the same
    unsettled: int = 0  # items whose labels are too few to give the raters' verdict
    halved: bool = False  # under a split, half of any new labels fall on the other side


@dataclass(frozen=True)
class Ruling:
    decision: Decision
    reasons: tuple[str, ...] = ()
    more_labels: int | None = None


def rule(figures: Mapping[str, Figure], gate: AcceptanceRule, evidence: Evidence) -> Ruling:
    thin = tuple(_shortfalls(gate, evidence))
    constant = (evidence.constant,) if evidence.constant else ()
    failed, unsettled, undefined = [], [], []
    for name, least in gate.minimums.items():
        figure = figures[name]
        if figure.value is None or figure.low is None or figure.high is None:
            undefined += [] if constant or not evidence.rows else [f"{name} is undefined: {figure.note}"]
        elif figure.high < least - TOLERANCE:
            failed.append(f"{name} is at most {_apart(figure.high, least)}, under the minimum of {least:g}")
        elif figure.low < least - TOLERANCE:
            span = f"{_apart(figure.low, least)} to {_apart(figure.high, least)}"
            unsettled.append(f"{name} may be anywhere from {span}, and the minimum is {least:g}")
    if failed and not thin:
        return Ruling("rejected", (*constant, *failed))
    if reasons := (*thin, *constant, *undefined, *failed, *unsettled):
        blocked = constant or undefined or abstains(evidence) or partly_labelled(evidence)
        return Ruling("inconclusive", reasons, None if blocked else _more_labels(figures, gate, evidence))
    return Ruling("accepted")


def together(decisions: Iterable[Decision]) -> Decision:
    """A rubric's decision from those of its gates. With none, nothing has been shown."""
    found = set(decisions)
    return "rejected" if "rejected" in found else "accepted" if found == {"accepted"} else "inconclusive"


def abstains(evidence: Evidence) -> bool:
    return evidence.unscored > MOST_UNSCORED * (evidence.rows + evidence.unscored) + TOLERANCE


def partly_labelled(evidence: Evidence) -> bool:
    """Partial labels settle only the clear cases, on which any judge looks good."""
    labelled = evidence.rows + evidence.unscored + evidence.unsettled
    return evidence.unsettled > MOST_UNSCORED * labelled + TOLERANCE


def round_up(count: float) -> int:
    """To two figures, since it is a guess."""
    step = 10 ** max(0, len(str(math.ceil(count))) - 2)
    return int(math.ceil(count / step - TOLERANCE) * step)


def _shortfalls(gate: AcceptanceRule, evidence: Evidence) -> Iterable[str]:
    labelled = evidence.rows + evidence.unscored
    if partly_labelled(evidence):
        yield f"the labels do not settle the verdict of {counted(evidence.unsettled, 'item')}"
    elif not labelled:
        yield "no item is labelled"
    if not labelled:
        return
    if abstains(evidence):
        yield (
            f"the judge gave no score for {evidence.unscored:,} of the {labelled:,} labelled "
            f"({evidence.unscored / labelled:.1%}; at most {MOST_UNSCORED:.0%} may lack one)"
        )
    if evidence.items < gate.min_items:
        yield f"{counted(evidence.items, 'item')} with a label and a score, and {gate.min_items} are needed"
    if evidence.groups is None or not evidence.rows:
        return
    if evidence.groups < MIN_GROUPS:
        yield f"the items come from {counted(evidence.groups, 'group')}, and {MIN_GROUPS} are needed"
    elif evidence.effective_groups < _MIN_EFFECTIVE_GROUPS:
        yield (
            f"a few large groups hold most of the items, so the {evidence.groups:,} groups are worth "
            f"{evidence.effective_groups:.1f} of equal size, and {_MIN_EFFECTIVE_GROUPS} are needed"
        )


def _more_labels(figures: Mapping[str, Figure], gate: AcceptanceRule, evidence: Evidence) -> int | None:
    """If the figures stay where they are and the intervals narrow with the root of the sample's size."""
    to_accept, to_reject = [1.0], list[float]()
    for name, least in gate.minimums.items():
        value, low, high = figures[name].value, figures[name].low, figures[name].high
        if value is None or low is None or high is None:
            return None
        gap = abs(value - least)
        growth = (
            ((value - low if value >= least else high - value) / gap) ** 2 if gap > _TOO_CLOSE else math.inf
        )
        (to_accept if value >= least else to_reject).append(growth)
    growth = min(to_reject) if to_reject else max(to_accept)
    growth = max(growth, _LEAST_GROWTH) if growth > 1 else growth
    if evidence.groups is not None:
        # With few groups the interval is mostly Student's widening, which falls much faster than the root.
        growth = growth if evidence.effective_groups >= 5 else 1.0
        growth = max(growth, MIN_GROUPS / evidence.groups, _MIN_EFFECTIVE_GROUPS / evidence.effective_groups)
    if math.isinf(growth):
        return None
    more = max(evidence.items * growth, gate.min_items, evidence.items + 1) - evidence.items
    return round_up(more * (2 if evidence.halved else 1))


def _apart(bound: float, least: float) -> str:
    """A bound with enough decimals to tell it from the minimum."""
    return next(
        (text for places in (2, 3, 4) if float(text := f"{bound:.{places}f}") != least), f"{bound:.6f}"
    )
