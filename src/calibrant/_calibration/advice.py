"""Why a gate was not met, and what to do about it."""

from collections.abc import Iterator, Mapping

from calibrant._acceptance.decision import CORRELATIONS, AcceptanceRule
from calibrant._calibration.decision import MIN_GROUPS, Evidence, round_up
from calibrant._calibration.selection import Sampling
from calibrant._errors import counted
from calibrant._rubric.schema import Criterion
from calibrant._stats.agreement import SAME_LABEL, SAME_SCORE
from calibrant._stats.figure import Confusion, Figure
from calibrant._stats.forecast import LabelForecast

_ORDERS_WELL = 0.4  # the Spearman that is asked for where the gate names none
_OFFSET = 0.05  # of the scale: a smaller bias explains no rejection

ALIGN = "Run again with --align."
REVISE_ANCHORS = "Revise the anchors that the threshold falls between."
REVISE_CLASSES = "Revise the descriptions of the classes that it confuses, on --split dev."


def _better_judge(fitted: bool) -> str:
    if fitted:
        return "Try `calibrant improve` or a stronger judge."
    return "Try --fit, `calibrant improve` or a stronger judge."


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


def bias_size(criterion: Criterion, figures: Mapping[str, Figure]) -> str:
    """`1.23 points on its scale of 1 to 5`."""
    bias, scale = abs(figures["bias"].value or 0.0), criterion.scale
    if scale is None:
        return f"{bias:.2f} on its scale of 0 to 1"
    if scale.numbered:
        return f"{bias:.2f} points on its scale of {scale.bounds[0]:g} to {scale.bounds[1]:g}"
    return f"{bias:.2f} of its {len(scale.levels)} levels"


def after_rejection(
    criterion: Criterion, diagnosis: str, figures: Mapping[str, Figure], *, aligned: bool, fitted: bool
) -> str:
    order, bias = figures["spearman"].value, bias_size(criterion, figures)
    if order is None:
        return "The judge does not tell the items apart. Sharpen the anchors, or try a stronger judge."
    if (figures["spearman"].high or 0.0) < 0:
        return (
            f"The judge misorders the items, and even reverses them (Spearman {order:.2f}). Check that the "
            "labels run in the same direction as the rubric's levels."
        )
    if diagnosis == "misorders":
        return (
            f"The judge misorders the items (Spearman {order:.2f}), which no rescaling mends. "
            f"{_better_judge(fitted)}"
        )
    fault = "uses the levels differently" if diagnosis == "scale" else f"is too {diagnosis}, by {bias}"
    mend = "Alignment was not enough: revise" if aligned else "Run again with --align, or revise"
    return (
        f"The judge orders the items well enough (Spearman {order:.2f}) but {fault}. {mend} the anchors on "
        "--split dev."
    )


def after_confusion(confusion: Confusion | None) -> str:
    """For rejected classes: the two that the judge mixes up the most."""
    assert confusion is not None
    mistakes = []
    for row, counts in enumerate(confusion.counts):
        for column, count in enumerate(counts):
            if row != column:
                mistakes.append((count, row, column))
    count, row, column = max(mistakes, key=lambda mistake: mistake[0])
    return (
        f"The judge most often takes {confusion.levels[row]} for {confusion.levels[column]} ({count:,} of "
        f"{sum(confusion.counts[row]):,}). Say in their descriptions what sets them apart, on --split dev, "
        "or try a stronger judge."
    )


def shortcut(criterion: Criterion, figures: Mapping[str, Figure], gate: AcceptanceRule) -> Iterator[str]:
    """Where an offset is what keeps a gate open, removing it is cheaper than more labels."""
    fault = diagnose(criterion, figures, gate)
    if fault not in ("strict", "lenient"):
        return
    for name, least in gate.minimums.items():
        bounds = figures[name].bounds
        if name not in CORRELATIONS and bounds and bounds.low < least:
            yield f"The judge is too {fault}, by {bias_size(criterion, figures)}, so try --align first."
            return


def diagnose_gap(gap: Figure) -> str | None:
    """`lenient` or `strict`, where the gap is clearly no accident of the sample."""
    if gap.low is not None and gap.low > 0:
        return "lenient"
    if gap.high is not None and gap.high < 0:
        return "strict"
    return None


def close_the_gap(diagnosis: str, judge_rate: float, raters_rate: float, mend: str) -> str:
    return (
        f"The judge is too {diagnosis}: it passes {judge_rate:.0%} and the labels {raters_rate:.0%}. {mend}"
    )


def after_verdict_rejection(figures: Mapping[str, Figure]) -> str:
    passes, fails = figures["tpr"].value or 0.0, figures["tnr"].value or 0.0
    return (
        f"The judge fails {1 - passes:.0%} of the items that the labels pass, and passes {1 - fails:.0%} of "
        "those that they fail. Look at the threshold, weights and floors, and at the criteria's own figures."
    )


def while_open(
    evidence: Evidence,
    figures: Mapping[str, Figure],
    gate: AcceptanceRule | None,
    forecast: LabelForecast | None,
) -> str:
    return _obstacle(evidence, figures, gate) or more_labels(
        forecast, evidence.sampling, _from_where(evidence), fitted=evidence.fitted
    )


def _obstacle(evidence: Evidence, figures: Mapping[str, Figure], gate: AcceptanceRule | None) -> str | None:
    """What must be mended before more labels can settle a gate."""
    if evidence.partly_labelled:
        return "Label every criterion of these items, or give them a `verdict` label."
    if not evidence.rows + evidence.unscored:
        return "Label it with `calibrant label`, or give it weight 0 and no floor, which needs no gate."
    if evidence.abstains:
        return "Mend what keeps the judge from scoring these items. More labels will not help until then."
    if evidence.waived:
        return "Give those items a level. If the criterion really does not apply to them, make it `optional`."
    if gate is None:
        return None
    if evidence.constant == SAME_LABEL:
        return "Label items of other levels too: agreement on one level shows nothing about the rest."
    if evidence.constant == SAME_SCORE:
        return "The judge does not tell the items apart. Sharpen the anchors, or try a stronger judge."
    if any(figures[name].value is None for name in gate.minimums):
        return "Ask in `accept` only for statistics that this criterion has."
    return None


def more_labels(forecast: LabelForecast | None, sampling: Sampling, where: str = "", *, fitted: bool) -> str:
    """For a gate that nothing but the sample's size keeps open."""
    if forecast is None:
        return (
            f"Round {sampling.round} was the plan's last, and the judge is too near the minimum to tell. "
            f"{_better_judge(fitted)} The same labels can test it."
        )
    if too_close(forecast, sampling):
        return (
            f"The judge is so near the minimum that {forecast.most:,} more labels "
            "would probably not settle it "
            f"(a chance of {forecast.chance:.0%}). {_better_judge(fitted)}"
        )
    words = f"Label {label_range(forecast)} more items{where}"
    if sampling.plan is None:
        return f"{words}, chosen at random, and calibrate once more."
    return f"{words}, in rounds of {sampling.round_size}."


def too_close(forecast: LabelForecast, sampling: Sampling) -> bool:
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


def _from_where(evidence: Evidence) -> str:
    if evidence.sampling.plan is not None:
        return ""
    if evidence.groups is None:
        return " with texts of their own" if evidence.copies > evidence.items else ""
    if evidence.groups >= MIN_GROUPS:
        return " from new groups"
    lacking = (MIN_GROUPS - evidence.groups) * (2 if evidence.halved else 1)
    return f" from at least {counted(lacking, 'new group')}"
