"""A run's summary in the terminal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import RenderableType

from calibrant._errors import counted, excerpt, listed
from calibrant._report.figures import usage_line, with_interval
from calibrant._report.text.terminal import plain, status, table
from calibrant._results.acceptance import Acceptance
from calibrant._results.run import Run, heading_of, summary_of
from calibrant._results.summary import CriterionSummary, Summary
from calibrant._rubric.schema import Criterion
from calibrant._stats.figure import Figure

_MOST_SLICES = 40
_MOST_MEANS_BESIDE_SLICES = 3


def run_parts(run: Run, by: Sequence[str] = ()) -> Iterator[RenderableType]:
    heading, whole = heading_of(run), summary_of(run, by)
    judges = heading.signature.judgment.judges
    judged_by = (
        f", judged by {listed(f'{judge.model} ({judge.method})' for judge in judges)}" if judges else ""
    )
    yield plain(run.rubric.name, "bold").append(
        plain(f": {counted(whole.items, 'item')}{judged_by}", "not bold")
    )
    yield ""
    headers = ("criterion", "scale", "weight", "mean [95% interval]", "under floor", "errors", "n/a")
    yield table(headers, (_criterion_row(c, whole.criteria[c.name]) for c in run.rubric.criteria), left=2)
    yield ""
    verdicts = f"{whole.passed:,} pass, {whole.failed:,} fail, {whole.undetermined:,} undetermined"
    yield plain(f"Pass rate {with_interval(whole.pass_rate, '.1%')}", "bold").append(
        f": {verdicts}", "not bold"
    )
    for column, slices in whole.slices.items():
        yield ""
        yield from _slices(column, slices)
    notes = [
        *_notes(run, whole),
        *(line for name, own in heading.corpus.items() for line in _corpus(name, own)),
    ]
    yield from ["", *notes] if notes else []
    yield ""
    if judges:
        yield usage_line(heading.usage)
    yield from acceptance_parts(
        heading.acceptance, judged=bool(judges), aligned=bool(heading.signature.verdict.alignment)
    )


def acceptance_parts(acceptance: Acceptance, *, judged: bool, aligned: bool) -> Iterator[RenderableType]:
    unchecked = "This judge has not been checked against labels: run `calibrant calibrate`."
    said = {
        "none": unchecked if judged else "Metrics need none.",
        "stale": f"Changed since calibration: {'; '.join(acceptance.changes)}.",
        "accepted": "",
    }.get(acceptance.status, "Do not rest a release on these numbers.")
    said += " Scores are aligned by the record." if aligned else ""
    yield plain("Acceptance: ").append(status(acceptance.status)).append(plain(f". {said.strip()}".rstrip()))


def _criterion_row(criterion: Criterion, figures: CriterionSummary) -> list[object]:
    scale = criterion.scale
    if scale is None:
        levels = "0 to 1"
    elif scale.numbered:
        levels = str(scale) + (f", {scale.best} best" if scale.scores[0] > scale.scores[-1] else "")
    else:
        levels = f"{scale.worst} (0) to {scale.best} ({len(scale.levels) - 1})"
    under = "" if criterion.floor is None else f"{figures.under_floor:,}"
    errors = plain(f"{figures.errors:,}", "bold red" if figures.errors else "")
    return [
        criterion.name,
        levels,
        f"{criterion.weight:g}",
        with_interval(figures.mean),
        under,
        errors,
        f"{figures.not_applicable:,}",
    ]


def _slices(column: str, slices: Mapping[str, Summary]) -> Iterator[RenderableType]:
    shown = dict(list(slices.items())[:_MOST_SLICES])
    names = list(next(iter(shown.values())).criteria)
    rows = [
        (
            excerpt(value, 40),
            f"{part.items:,}",
            with_interval(part.pass_rate, ".1%"),
            f"{part.undetermined:,}",
        )
        for value, part in shown.items()
    ]
    yield table((column, "items", "pass rate", "undetermined"), rows)
    for start in range(0, len(names), _MOST_MEANS_BESIDE_SLICES):
        some = names[start : start + _MOST_MEANS_BESIDE_SLICES]
        means = (
            [excerpt(value, 40), *(_mean(part.criteria[name]) for name in some)]
            for value, part in shown.items()
        )
        yield ""
        yield table((column, *some), means)
    if len(slices) > len(shown):
        yield f"and {len(slices) - len(shown):,} more; --json has them all."


def _mean(figures: CriterionSummary) -> str:
    left_out = [counted(figures.errors, "error")] * bool(figures.errors)
    left_out += [f"{figures.not_applicable:,} n/a"] * bool(figures.not_applicable)
    return ", ".join([with_interval(figures.mean), *left_out])


def _notes(run: Run, whole: Summary) -> Iterator[str]:
    weighted = any(judge.method == "logprobs" for judge in heading_of(run).signature.judgment.judges)
    for criterion in run.rubric.criteria:
        figures = whole.criteria[criterion.name]
        for cause, count in figures.causes.items():
            yield f"{criterion.name}, {counted(count, 'error')}: {excerpt(cause, 200)}"
        if weighted and criterion.scale and (written := figures.methods.get("direct")):
            yield f"{criterion.name}: {counted(written, 'judgment')} fell back to the written level."
        if figures.unfound_quotes:
            yield f"{criterion.name}: {counted(figures.unfound_quotes, 'quote')} not found in the item."


def _corpus(name: str, figures: Mapping[str, Any], label: str = "") -> Iterator[str]:
    own = {key: _figure(value) for key, value in figures.items() if _figure(value) is not None}
    if own:
        yield f"{name}{label or ', whole run'}: " + ", ".join(
            f"{key.replace('_', ' ')} {text}" for key, text in own.items()
        )
    for key, value in list(figures.items())[:_MOST_SLICES]:
        if key not in own and isinstance(value, Mapping):
            yield from _corpus(name, value, f"{label}, {key}")


def _figure(value: Any) -> str | None:
    if isinstance(value, Mapping):
        is_figure = {"value", "low", "high"} <= value.keys()
        return with_interval(Figure(value["value"], value["low"], value["high"])) if is_figure else None
    return f"{value:.2f}" if isinstance(value, float) else str(value)
