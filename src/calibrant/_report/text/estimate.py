"""A corrected pass rate, for the terminal."""

from collections.abc import Iterator
from itertools import starmap

from rich.console import RenderableType

from calibrant._calibration.estimate import Estimate, PassRate
from calibrant._errors import counted
from calibrant._report.figures import with_interval
from calibrant._report.text.terminal import table, wrapped
from calibrant._results.summary import slice_label

_METHODS = {
    "ppi": "prediction-powered inference, on every criterion",
    "rogan-gladen": "the Rogan-Gladen correction",
}


def estimate_text(found: Estimate) -> Iterator[RenderableType]:
    scored = counted(found.items, "item")
    if found.undetermined:
        scored += f", {found.undetermined:,} undetermined"
    labelled = f"{found.labelled:,} {'model-labelled' if found.model_labelled else 'labelled'}"
    rows = [("judge alone", scored, found.judge_only)]
    if found.labels_only.value is not None:
        rows.append(("labels alone", labelled, found.labels_only))
    if found:
        worth = "" if found.labels_worth is None else f", worth {found.labels_worth:,.0f}"
        rows.append(("corrected", f"both: {labelled}{worth}", found.pass_rate))
    cells = [(name, basis, with_interval(figure, ".1%")) for name, basis, figure in rows]
    yield table(("", "rests on", "pass rate [95%]"), cells, left=2)
    if not found:
        return
    for column, slices in found.slices.items():
        yield ""
        yield table((column, "items", "labelled", "judge alone", "corrected"), starmap(_row, slices.items()))
    judge = "Without its alignment or heads, the judge" if found.aligned else "The judge"
    yield ""
    yield wrapped(
        f"{judge} passes {with_interval(found.tpr, '.0%')} of what the labels pass, and fails "
        f"{with_interval(found.tnr, '.0%')} of what they fail."
    )
    yield f"Method: {_METHODS[found.method]}."
    yield wrapped(f"Assumption: {found.assumption}")


def _row(name: str, own: PassRate) -> tuple[str, ...]:
    rates = (with_interval(figure, ".1%") for figure in (own.judge_only, own.pass_rate))
    return slice_label(name, 40), f"{own.items:,}", f"{own.labelled:,}", *rates
