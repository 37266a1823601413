"""Whether a record's decision follows from its own figures and minimums. It catches a slip, not a forger."""

from collections.abc import Mapping
from typing import Any

from calibrant._acceptance.minimums import VERDICT, AcceptanceRule, Decision, together
from calibrant._acceptance.record import Record
from calibrant._stats.figure import Bounds

_ROUNDING = 1e-4  # of the figures in a record


def contradiction(record: Record) -> str | None:
    try:
        return _contradiction(record)
    except (AttributeError, KeyError, TypeError):
        return "the figures that decided it are missing or damaged"


def _contradiction(record: Record) -> str | None:
    parts = {**record.figures["criteria"], VERDICT: record.figures[VERDICT]}
    decisions: dict[str, Decision] = {}
    for name, part in parts.items():
        if part.get("decision"):
            decisions[name] = part["decision"]
    for name, rule in record.accept.items():
        if decisions[name] == "accepted" and (why := _unmet(parts[name], rule, record.format)):
            return f"{name} is accepted, but {why}"
    if record.format > 1 and record.decision == "accepted" and (why := _gap_unmet(record)):
        return why
    for name, part in parts.items():
        if part.get("decision") == "accepted" and part.get("reasons"):
            return f"{name} is accepted, but {part['reasons'][0]}"
    if record.decision == "accepted" and any(judge.drifted for judge in record.signature.judgment.judges):
        return "it is accepted, but its judge changed during the calibration"
    implied = together(decisions.values())
    # A judge that changed during the run is inconclusive, whatever its figures.
    if record.decision == implied or (record.decision, implied) == ("inconclusive", "accepted"):
        return None
    differing = [f"{name} is {decision}" for name, decision in decisions.items() if decision == implied]
    return f"its decision is {record.decision}, but {', '.join(differing) or 'nothing is gated'}"


def _unmet(part: Mapping[str, Any], rule: AcceptanceRule, format: int) -> str | None:
    if part["n"] < rule.min_items:
        return f"it has {part['n']} of the {rule.min_items} items needed"
    for statistic, least in rule.minimums.items():
        figure = part[statistic]
        # Format 1 decided on the 95% interval.
        bounds = figure if format == 1 else part["bounds"][statistic]
        low = min(bounds["low"], figure["value"])
        if low < least - _ROUNDING:
            return f"its {statistic} may be {low:g}, and the minimum is {least:g}"
    return None


def _gap_unmet(record: Record) -> str | None:
    if record.pass_rate_gap is None:
        return "it is accepted with no `pass_rate_gap`"
    if record.pass_rate_gap >= 1:
        return None
    low, high = Bounds(**record.figures[VERDICT]["bounds"]["gap"])
    widest = max(-low, high)
    if widest > record.pass_rate_gap + _ROUNDING:
        return f"its pass rates may be {widest:g} apart, and {record.pass_rate_gap:g} is allowed"
    return None
