"""Why a gate was not met, and what to do about it."""

from collections.abc import Iterator, Mapping

from calibrant._acceptance.minimums import CORRELATIONS, AcceptanceRule
from calibrant._calibration.decision import MIN_GROUPS, Evidence, Ruling, abstains, partly_labelled
from calibrant._errors import counted
from calibrant._rubric.schema import Criterion
from calibrant._stats.agreement import SAME_LABEL, SAME_SCORE
from calibrant._stats.figure import Figure

_ORDERS_WELL = 0.4  # the Spearman that is asked for where the gate names none
_OFFSET = 0.05  # of the scale: a smaller bias explains no rejection
_TOO_MANY = 2000  # labels that few teams would add


def diagnose(criterion: Criterion, figures: Mapping[str, Figure], gate: AcceptanceRule) -> str:
    """`misorders`, or for a judge whose order is good enough `strict`, `lenient` or `scale`."""
    wanted = {name: least for name, least in gate.minimums.items() if name in CORRELATIONS}
    for name, least in (wanted or {"spearman": _ORDERS_WELL}).items():
        if (figures[name].value or 0.0) < least:
            return "misorders"
    bias, scale = figures["bias"], criterion.scale
    offset = (bias.value or 0.0) / (scale.scores[-1] - scale.scores[0] if scale else 1)
    if abs(offset) < _OFFSET or (bias.low or 0.0) <= 0 <= (bias.high or 0.0):
        return "scale"
    return "lenient" if offset > 0 else "strict"


def after_rejection(diagnosis: str, figures: Mapping[str, Figure], *, aligned: bool) -> str:
    order, bias = figures["spearman"].value, abs(figures["bias"].value or 0.0)
    if order is None:
        return "The judge does not tell the items apart. Sharpen the anchors, or try a stronger judge."
    if (figures["spearman"].high or 0.0) < 0:
        return (
            f"The judge misorders the items, and even reverses them (Spearman {order:.2f}). Check that the "
            "labels run in the same direction as the rubric's levels."
        )
    if diagnosis == "misorders":
        return (
            f"The judge misorders the items (Spearman {order:.2f}), which no rescaling mends. Revise the "
            "anchors on --split dev, or try a stronger judge."
        )
    fault = "uses the levels differently" if diagnosis == "scale" else f"is too {diagnosis}, by {bias:.2f}"
    mend = "Alignment was not enough: revise" if aligned else "Run again with --align, or revise"
    return (
        f"The judge orders the items well enough (Spearman {order:.2f}) but {fault}. {mend} the anchors on "
        "--split dev."
    )


def shortcut(criterion: Criterion, figures: Mapping[str, Figure], gate: AcceptanceRule) -> Iterator[str]:
    """Where an offset is what keeps a gate open, removing it is cheaper than more labels."""
    unmet = {name for name, least in gate.minimums.items() if (figures[name].low or 0.0) < least}
    if unmet - set(CORRELATIONS) and (fault := diagnose(criterion, figures, gate)) in ("strict", "lenient"):
        yield f"The judge is too {fault}, by {abs(figures['bias'].value or 0.0):.2f}, so try --align first."


def after_verdict_rejection(figures: Mapping[str, Figure]) -> str:
    passes, fails = figures["tpr"].value or 0.0, figures["tnr"].value or 0.0
    return (
        f"The judge fails {1 - passes:.0%} of the items that the labels pass, and passes {1 - fails:.0%} of "
        "those that they fail. Look at the threshold, weights and floors, and at the criteria's own figures."
    )


def while_open(
    ruling: Ruling, evidence: Evidence, figures: Mapping[str, Figure], gate: AcceptanceRule
) -> Iterator[str]:
    if partly_labelled(evidence):
        yield "Label every criterion of these items, or give them a `verdict` label."
    elif not evidence.rows + evidence.unscored:
        yield "Label it with `calibrant label`, or give it weight 0 and no floor, which needs no gate."
    elif abstains(evidence):
        yield "Mend what keeps the judge from scoring these items. More labels will not help until then."
    elif evidence.constant == SAME_LABEL:
        yield "Label items of other levels too: agreement on one level shows nothing about the rest."
    elif evidence.constant == SAME_SCORE:
        yield "The judge does not tell the items apart. Sharpen the anchors, or try a stronger judge."
    elif any(figures[name].value is None for name in gate.minimums):
        yield "Ask in `accept` only for statistics that this criterion has."
    elif ruling.more_labels is None or ruling.more_labels > max(_TOO_MANY, evidence.items):
        more = ruling.more_labels
        cost = f"it would take about {more:,} more labelled items" if more else "no labels are likely"
        yield (
            f"The judge is so near to the minimum that {cost} to settle it. Improve the anchors or the judge "
            "instead."
        )
    else:
        under = any((figures[name].value or 0.0) < least for name, least in gate.minimums.items())
        where = "" if evidence.groups is None else " from new groups"
        if evidence.groups is not None and evidence.groups < MIN_GROUPS:
            lacking = (MIN_GROUPS - evidence.groups) * (2 if evidence.halved else 1)
            where = f" from at least {counted(lacking, 'new group')}"
        yield (
            f"Label about {counted(ruling.more_labels, 'more item')}{where}. If the figures hold, it will "
            f"then be {'rejected' if under else 'accepted'}."
        )
