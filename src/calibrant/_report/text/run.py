"""The details of a run and of its gate, which the terminal prints under the answer."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from calibrant._errors import counted, excerpt, listed
from calibrant._release.gate import Gate
from calibrant._report.figures import class_mean, stored_figure, usage_line, with_interval
from calibrant._report.text.terminal import plain, status, table, wrapped
from calibrant._results.run import Run, heading_of, summary_of
from calibrant._results.summary import Summary, slice_label

# The Markdown summary has these tables too.
REQUIREMENT_HEADERS = ("minimum", "decision", "found", "items", "errors", "n/a")
CRITERION_HEADERS = ("criterion", "scale", "weight", "mean [95% interval]", "under floor", "errors", "n/a")
SLICE_HEADERS = ("items", "pass rate", "undetermined")  # after the column's name

_MOST_SLICES = 40
_FEW_ROWS = 10
_MOST_NOTES = 4
_MOST_CLASSES = 12


def run_parts(gate: Gate, *, verbose: bool = False) -> Iterator[RenderableType]:
    run = gate.run
    heading, whole = heading_of(run), summary_of(run, gate.by)
    if len(gate.requirements) > 1:  # the answer has said all about a single one
        every = requirement_rows(gate)
        shown = every if verbose else every[:_FEW_ROWS]
        yield table(REQUIREMENT_HEADERS, ((name, status(word), *rest) for name, word, *rest in shown), left=2)
        yield from _rest(len(every) - len(shown))
        yield ""
    yield extent(gate)
    yield ""
    yield table(CRITERION_HEADERS, criterion_rows(run), left=2)
    if verbose or not any(requirement.slice for requirement in gate.requirements):
        yield from _slice_parts(whole, verbose=verbose)
    yield ""
    yield from (wrapped(line, "", "  ") for line in class_lines(run))
    notes = list(_notes(run, whole))
    for name, figures in heading.corpus.items():
        notes += _corpus(f"{name}, whole run", figures)
    yield from notes if verbose else [*notes[:_MOST_NOTES], *_rest(len(notes) - _MOST_NOTES)]
    callers = []
    if judges := heading.signature.judgment.judges:
        callers.append(f"Judged by {listed(f'{judge.model} ({judge.method})' for judge in judges)}")
    if user := heading.signature.user:
        callers.append(f"The user was played by {user['model']}, for up to {counted(user['turns'], 'turn')}")
    if callers:
        yield f"{'. '.join(callers)}: {usage_line(heading.usage)}"
    yield _acceptance_line(run)


def requirement_rows(gate: Gate) -> list[tuple[str, ...]]:
    rows = []
    for one in gate.unmet_first:
        decision = "n/a" if one.decision == "not_applicable" else one.decision
        counts = [f"{count:,}" for count in (one.items, one.errors, one.not_applicable)]
        rows.append((one.name, decision, with_interval(one.figure, one.number_format), *counts))
    return rows


def criterion_rows(run: Run) -> list[list[object]]:
    rows: list[list[object]] = []
    for criterion in run.rubric.criteria:
        own = summary_of(run).criteria[criterion.name]
        under = "" if criterion.floor is None else f"{own.under_floor:,}"
        errors = plain(f"{own.errors:,}", "bold red" if own.errors else "")
        figures = [with_interval(own.mean), under, errors, f"{own.not_applicable:,}"]
        rows.append([criterion.name, criterion.scale.summary, f"{criterion.weight:g}", *figures])
    return rows


def slice_rows(slices: Mapping[str, Summary]) -> list[tuple[str, str, str, str]]:
    rows = []
    for value, part in slices.items():
        rate = with_interval(part.pass_rate, ".1%")
        rows.append((slice_label(value, 40), f"{part.items:,}", rate, f"{part.undetermined:,}"))
    return rows


def class_lines(run: Run) -> Iterator[str]:
    """For each criterion with classes, their counts, the commonest first."""
    for criterion in run.rubric.criteria:
        if not criterion.scale.ordered:
            counts = Counter(summary_of(run).criteria[criterion.name].levels).most_common()
            shown = listed((f"{count:,} {name}" for name, count in counts), _MOST_CLASSES)
            yield f"{criterion.name}: {shown}. {class_mean(criterion)}"


def _rest(count: int) -> list[str]:
    return [f"and {count:,} more; --verbose shows all."] if count > 0 else []


def extent(gate: Gate) -> str:
    """What was scored, with the pass rate unless the answer has opened with that."""
    run = gate.run
    items = counted(len(run), "item")
    if sample := heading_of(run).sample:
        items += f", drawn at random from {sample.of:,} (seed {sample.seed})"
    rate = "" if gate.answer.headline == run.answer.headline else f" {run.answer.headline}"
    return f"{run.rubric.name}: {items}.{rate}"


def _slice_parts(whole: Summary, *, verbose: bool) -> Iterator[RenderableType]:
    """Where they do not all fit, the slices with the lowest pass rates are the ones shown."""
    most = _MOST_SLICES if verbose else _FEW_ROWS
    for column, slices in whole.slices.items():
        lowest = sorted(slices, key=lambda value: slices[value].pass_rate.value or 0.0)[:most]
        shown = {value: part for value, part in slices.items() if value in lowest}
        yield ""
        yield table((column, *SLICE_HEADERS), slice_rows(shown))
        if verbose:
            yield ""
            yield table((column, "criterion", "mean", "errors", "n/a"), _mean_rows(shown), left=2)
        if len(shown) < len(slices):
            yield f"and {len(slices) - len(shown):,} more with no lower a pass rate; --json has them all."


def _acceptance_line(run: Run) -> Text:
    heading = heading_of(run)
    rest = f", by {heading.acceptance.record}." if heading.acceptance.record else "."
    if run.acceptance == "none" and not heading.signature.judgment.judges:
        rest += " Metrics need none."
    if heading.signature.verdict.alignment:
        is_fitted = heading.acceptance.correction == "fitted"
        rest += (
            " Scores are by the record's fitted heads." if is_fitted else " Scores are aligned by the record."
        )
    return Text.assemble("Acceptance: ", status(run.acceptance), plain(rest))


def _mean_rows(slices: Mapping[str, Summary]) -> Iterator[tuple[object, ...]]:
    for value, part in slices.items():
        for name, own in part.criteria.items():
            yield slice_label(value, 40), name, with_interval(own.mean), own.errors, own.not_applicable


def _notes(run: Run, whole: Summary) -> Iterator[str]:
    judges = heading_of(run).signature.judgment.judges
    weighted = any(judge.method == "logprobs" and not judge.members for judge in judges)
    for criterion in run.rubric.criteria:
        figures = whole.criteria[criterion.name]
        for cause, count in figures.causes.items():
            yield f"{criterion.name}, {counted(count, 'error')}: {excerpt(cause, 600)}"
        if weighted and criterion.scale.levels and (written := figures.methods.get("direct")):
            yield f"{criterion.name}: {counted(written, 'judgment')} fell back to the written level."
        if figures.unfound_quotes:
            yield f"{criterion.name}: {counted(figures.unfound_quotes, 'quote')} not found in the item."


def _corpus(title: str, figures: Mapping[str, Any]) -> list[str]:
    """A line of a metric's figures for the whole run, and then one for each of their parts, as a class."""
    own, parts = [], []
    for key, entry in islice(figures.items(), _MOST_SLICES):
        if figure := stored_figure(entry):
            own.append(f"{key.replace('_', ' ')} {with_interval(figure)}")
        elif isinstance(entry, Mapping):
            parts += _corpus(f"{title}, {key}", entry)
        else:
            own.append(f"{key.replace('_', ' ')} {round(entry, 2) if isinstance(entry, float) else entry}")
    return [f"{title}: {', '.join(own)}", *parts] if own else parts
