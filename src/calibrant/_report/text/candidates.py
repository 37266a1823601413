"""Judges side by side, for the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from calibrant._calibration.candidates import Candidate, Candidates
from calibrant._errors import counted, excerpt
from calibrant._report.figures import dollars, with_interval
from calibrant._report.text.terminal import plain, status, table, wrapped

_HEADERS = ("judge", "decision", "per 1,000", "criterion", "agreement", "minus the strongest")


def candidates_text(found: Candidates) -> Iterator[RenderableType]:
    first = found.candidates[0].calibration
    caveat = " (on model-labelled items)" if first.model_labelled else ""
    yield plain(f"{first.rubric.name}: {_answer(found)}{caveat}", "bold")
    yield ""
    rows: list[tuple[object, ...]] = []
    for candidate in found.candidates:
        rows += _rows(candidate)
    yield table(_HEADERS, rows, left=4)
    yield ""
    for candidate in found.candidates:
        if candidate.decision != "accepted":
            yield wrapped(f"{candidate.judge}: {candidate.calibration.reasons[0]}.", "", "  ")
    yield wrapped(
        f"{counted(first.labels.items, 'labelled item')}. Agreement is Spearman, or kappa for classes, and "
        f"differences are paired and of the raw scores. With {len(found.candidates)} "
        "judges tried, each is held "
        f"to one-sided bounds at {first.sampling.tails.accept:.2%}. No record is written."
    )


def _answer(found: Candidates) -> str:
    if found.choice is None:
        return f"no judge is accepted. The strongest is {found.strongest.judge}"
    if found.choice.cost_per_1000 is None:
        return f"use {found.choice.judge}, the strongest that is accepted; its cost is unknown"
    return f"use {found.choice.judge}, the cheapest that is accepted"


def _rows(candidate: Candidate) -> Iterator[tuple[object, ...]]:
    calibration = candidate.calibration
    name = candidate.judge if len(candidate.judge) <= 32 else f"…{candidate.judge[-31:]}"
    opening: tuple[object, ...] = (name, status(candidate.decision), dollars(candidate.cost_per_1000))
    parts = {name: part for name, part in calibration.parts.items() if part.minimums}
    by_kappa = {
        "verdict",
        *(criterion.name for criterion in calibration.rubric.criteria if criterion.classes),
    }
    for name, part in parts.items():
        figure = part.figures["kappa" if name in by_kappa else "spearman"]
        difference = candidate.differences.get(name)
        behind = with_interval(difference, "+.2f") if difference else ""
        yield (*opening, excerpt(name, 20), with_interval(figure), behind)
        opening = ("", "", "")
