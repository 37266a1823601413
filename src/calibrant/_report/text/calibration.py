"""A calibration for the terminal: the decision, why, and what to do next."""

import math

from rich.text import Text

from calibrant._acceptance.record import heads_path
from calibrant._calibration.advice import more_labels
from calibrant._calibration.result import Calibration, Gated, VerdictCalibration
from calibrant._errors import counted, listed
from calibrant._report.figures import usage_line, with_interval
from calibrant._report.text.calibration_detail import (
    Renderables,
    baselines_section,
    calibration_detail,
    change,
    revision_section,
)
from calibrant._report.text.terminal import plain, status, table, wrapped
from calibrant._stats.figure import Figure

_MOST_REASONS = 4
_MOST_CLASSES = 5
_HEADERS = ("", "decision", "statistic", "n", "value [95% interval]", "deciding bound", "needs")


def calibration_text(found: Calibration, *, verbose: bool = False) -> Renderables:
    yield _headline(found)
    yield from _every_reason(found) if verbose else _main_reasons(found)
    yield from _gate(found, verbose)
    yield from _fitted(found)
    yield from _classes_found(found)
    yield wrapped(_scope(found))
    if verbose:
        yield from calibration_detail(found)
        yield ""
        yield _headline(found)  # a long output leaves only its end on the screen
    elif asked_for := [*baselines_section(found), *revision_section(found)]:
        yield from [*asked_for, ""]
    if found.usage and found.usage.calls + found.usage.cached:
        yield usage_line(found.usage)
    yield from _record(found)


def _headline(found: Calibration) -> Text:
    headline = plain(f"{found.rubric.name}: ", "bold").append(status(found.decision))
    if found.model_labelled:
        headline.append(" (on model-labelled items)")
    if found.split == "dev":
        headline.append(" on the dev half")
    return headline


def _general_reasons(found: Calibration) -> Renderables:
    for reason in found.general_reasons:
        yield wrapped(f"{reason[0].upper()}{reason[1:]}.", "  ", "  ")
    yield from map(_advice, found.general_advice)


def _every_reason(found: Calibration) -> Renderables:
    yield from _general_reasons(found)
    for name, part in sorted(found.parts.items(), key=lambda entry: entry[1].decision != found.decision):
        if part.reasons:
            yield wrapped(f"{name}: {'; '.join(part.reasons)}.", "  ", "    ")
        if part.advice:
            yield _advice(" ".join(part.advice))


def _main_reasons(found: Calibration) -> Renderables:
    """The first reason of each part that decided, with what several share said once."""
    yield from _general_reasons(found)
    deciding = {name: part for name, part in found.parts.items() if part.decision == found.decision}
    sharing: dict[str, list[str]] = {}
    for name, part in deciding.items():
        if part.reasons:
            sharing.setdefault(part.reasons[0], []).append(name)
    for reason, names in list(sharing.items())[:_MOST_REASONS]:
        yield wrapped(f"{listed(names, 4)}: {reason}.", "  ", "    ")
    if len(sharing) > _MOST_REASONS:
        yield f"  And {len(sharing) - _MOST_REASONS} more."
    if sharing:
        yield _advice(_main_advice(found, deciding))


def _main_advice(found: Calibration, deciding: dict[str, Gated]) -> str:
    if found.verdict.diagnosis and list(deciding) == ["verdict"]:
        return " ".join(found.verdict.advice)
    forecast = found.forecast
    needs_groups = found.sampling.plan is None and any(part.groups for part in deciding.values())
    if forecast and len(deciding) > 1 and not needs_groups:
        return more_labels(forecast, found.sampling, fitted=found.fitted)
    # What needs the most labels, or cannot be settled by any, holds up the rest.
    name, part = max(deciding.items(), key=lambda entry: entry[1].more_labels or float("inf"))
    subject = f"{name}: " if len(deciding) > 1 else ""
    return subject + " ".join(part.advice)


def _advice(words: str) -> Text:
    return plain(wrapped(words, "  -> ", "     "), "cyan")


def _gate(found: Calibration, verbose: bool) -> Renderables:
    rows = []
    for name, part in found.parts.items():
        statistics = part.deciding
        if statistics and not verbose:
            statistics = [min(statistics, key=lambda statistic: _room(part, statistic))]
        for index, statistic in enumerate(statistics):
            first = (name, status(part.decision or "")) if index == 0 else ("", "")
            rows.append((*first, *_cells(part, statistic)))
    yield ""
    if rows:
        yield table(_HEADERS, rows, left=3)
        yield ""


def _fitted(found: Calibration) -> Renderables:
    """Each criterion before and after, and where it got no head."""
    rows = []
    without_head: dict[str, list[str]] = {}
    for name, part in found.criteria.items():
        if part.fit is None:
            continue
        if part.fit.method != "head":
            without_head.setdefault(part.fit.words, []).append(name)
        if part.fit.method != "none":
            before = {statistic: figure.value for statistic, figure in part.unfitted.items()}
            changes = [change(before, part, statistic) for statistic in before]
            rows.append((name, part.fit.words if part.fit.method == "head" else "no head", *changes))
    if rows:
        yield table(("unfitted -> fitted", "", "spearman", "weighted_kappa"), rows, left=2)
        for words, names in without_head.items():
            yield wrapped(f"{listed(names, 4)} {words}.", "", "  ")
        yield ""


def _classes_found(found: Calibration) -> Renderables:
    """A line for each criterion with classes, the class that is missed most coming first."""
    for name, part in found.criteria.items():
        labelled = [entry for entry in part.classes.items() if entry[1].labelled]
        labelled.sort(key=lambda entry: entry[1].recall.value or 0.0)
        counts = [f"{own.found:,} of {own.labelled:,} {class_name}" for class_name, own in labelled]
        if counts:
            yield wrapped(f"{name}: the judge found {listed(counts, _MOST_CLASSES)}.", "", "  ")


def _room(part: Gated, statistic: str) -> float:
    """How far its bound is on the good side of its limit."""
    bounds = part.figures[statistic].bounds
    if bounds is None:
        return -float("inf")
    if isinstance(part, VerdictCalibration) and statistic == "gap":
        return (part.allowed_gap or 0.0) - max(-bounds.low, bounds.high)
    return bounds.low - part.minimums[statistic]


def _cells(part: Gated, statistic: str) -> tuple[str, ...]:
    figure, count = part.figures[statistic], f"{part.n:,}"
    if isinstance(part, VerdictCalibration) and statistic == "gap":
        bound = _gap_bound(figure, part.allowed_gap or 0.0)
        return "pass-rate gap", count, with_interval(figure, "+.1%"), bound, f"{part.allowed_gap:.0%}"
    least = part.minimums[statistic]
    bound = ""
    if figure.bounds and figure.bounds.high < least:
        bound = f"at most {_beside(figure.bounds.high, least)}"
    elif figure.bounds:
        bound = f"at least {_beside(figure.bounds.low, least)}"
    return statistic, count, with_interval(figure), bound, f"{least:g}"


def _beside(bound: float, least: float) -> str:
    """A bound that misses its minimum is never rounded up to it."""
    if bound < least <= round(bound, 2):
        return f"{math.floor(bound * 1000) / 1000:z.3f}"
    return f"{bound:z.2f}"


def _gap_bound(gap: Figure, allowed: float) -> str:
    if gap.bounds is None:
        return ""
    low, high = gap.bounds
    if max(low, -high) > allowed:
        return f"at least {max(low, -high):.1%}"
    return f"within {max(-low, high):.1%}"


def _scope(found: Calibration) -> str:
    judge = f"{'Judge' if len(found.judges) == 1 else 'Panel'}: {listed(found.judges)}"
    if found.alignment:
        judge += f", {'fitted' if found.fitted else 'aligned'}, with figures out of fold"
    items = counted(found.labels.items, "model-labelled item" if found.model_labelled else "labelled item")
    if found.split:
        items += f" of the {found.split} half"
    if groups := max(part.groups or 0 for part in found.parts.values()):
        items += f" in {counted(groups, 'group')}"
    sampling = found.sampling
    bounds = "The one-sided 5% bounds decide."
    if sampling.plan:
        bounds = (
            f"Round {sampling.round} of at most {sampling.rounds}, weighted to the "
            f"pool of {sampling.pool:,}. "
            f"The one-sided bounds decide, at {sampling.tails.accept:.1%} now for 5% over all rounds."
        )
    return f"{judge}. {items}, {counted(len(found.labels.raters), 'rater')}. {bounds}"


def _record(found: Calibration) -> Renderables:
    if found.record and found.decision == "accepted":
        heads = f" and {heads_path(found.record).name}" if found.alignment and found.alignment.heads else ""
        yield f"Record: {found.record}. Commit it{heads} with the rubric."
    elif found.record:
        yield f"Record: {found.record}"
    elif found.split == "dev":
        yield f"No record: revision {found.revisions} on the dev half. Decide once, with --split test."
    elif found.signature is None:
        yield "No record: a table of scores does not name its judge. Use --judge or a results file."
