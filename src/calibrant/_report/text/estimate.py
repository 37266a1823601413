"""A corrected pass rate, for the terminal."""

from collections.abc import Iterator
from textwrap import fill

from rich.console import RenderableType

from calibrant._calibration.estimate import Estimate
from calibrant._errors import counted
from calibrant._report.figures import with_interval
from calibrant._report.text.terminal import plain, table

_WIDTH = 100
_METHODS = {
    "ppi": "prediction-powered inference, on every criterion",
    "rogan-gladen": "the Rogan-Gladen correction",
}


def estimate_text(found: Estimate) -> Iterator[RenderableType]:
    who, kind = ("the labelling model", "model-labelled") if found.model_labelled else ("people", "labelled")
    rate = found.pass_rate
    if rate.value is None:
        yield plain(fill(f"{found.rubric}: no estimate, since {rate.note}.", _WIDTH), "bold")
    else:
        items = counted(found.items, "item")
        yield plain(f"{found.rubric}: {who} would pass {with_interval(rate, '.1%')} of the {items}.", "bold")
        if rate.note:
            yield fill(f"Take care: {rate.note}.", _WIDTH)
    yield ""
    scored = counted(found.items, "item") + (
        f", {found.undetermined:,} undetermined" if found.undetermined else ""
    )
    rows = [("judge alone", scored, found.judge_only)]
    if found.labels_only.value is not None:
        rows.append(("labels alone", f"{found.labelled:,} {kind}", found.labels_only))
    worth = "" if found.labels_worth is None else f", worth {found.labels_worth:,.0f}"
    rows.append(("corrected", f"both: {found.labelled:,} {kind}{worth}", rate))
    cells = [(name, basis, with_interval(figure, ".1%")) for name, basis, figure in rows]
    yield table(("", "rests on", "pass rate [95%]"), cells, left=2)
    yield ""
    if rate.value is None and found.unsettled:
        return  # the settled items are no fair sample of the judge's errors
    judge = "Without its alignment or heads, the judge" if found.aligned else "The judge"
    yield fill(
        f"{judge} passes {with_interval(found.tpr, '.0%')} of what the labels pass, and fails "
        f"{with_interval(found.tnr, '.0%')} of what they fail.",
        _WIDTH,
    )
    yield f"Method: {_METHODS[found.method]}."
    yield fill(f"Assumption: {found.assumption}", _WIDTH)
