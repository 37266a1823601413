"""A comparison in words, for the terminal and for a pull request."""

from collections.abc import Iterator

from rich.console import RenderableType

from calibrant._errors import counted, excerpt, listed
from calibrant._release.comparison import Comparison, Difference, DropFinding
from calibrant._release.wholeness import with_remedy
from calibrant._report.ci.markdown import escaped, grid
from calibrant._report.figures import with_interval
from calibrant._report.text.terminal import plain, status, table

_HEADERS = ("figure", "finding", "base", "new", "difference", "pairs", "errors", "n/a")
_WORDS = {"past_max_drop": "past --max-drop", "too_few": "too few pairs", "possible": "possible drop"}
_SENTENCES: dict[DropFinding, str] = {
    "regression": "Worse than noise explains: {}.",
    "past_max_drop": "Fell by more than --max-drop: {}.",
    "open": "Errors could hide a regression in {}. Score again to retry them.",
    "too_few": "Too few pairs or groups to tell the drop in {} from noise. Add items, or --max-drop.",
    "possible": "Lower, but within what chance gives among this many figures: {}.",
}


def comparison_parts(comparison: Comparison) -> list[RenderableType]:
    title = plain("Comparison: ").append(status(comparison.decision))
    changes = list(_changes(comparison))
    return [
        f"New minus base on {counted(comparison.pass_rate.pairs, 'pair')}, with 95% intervals",
        "",
        table(_HEADERS, _rows(comparison), left=2),
        *(["", *changes] if changes else []),
        "",
        title,
        *_sentences(comparison),
    ]


def comparison_markdown(comparison: Comparison) -> str:
    blocks = [
        f"## Comparison: {comparison.decision}",
        *(escaped(line, 2000) for line in _sentences(comparison)),
        grid(_HEADERS, list(_rows(comparison)), left=2),
        *(escaped(line, 2000) for line in (*_changes(comparison), *comparison.notes)),
        "Differences are new minus base, and brackets hold 95% intervals.",
    ]
    return "\n\n".join(blocks) + "\n"


def _rows(comparison: Comparison) -> Iterator[tuple[object, ...]]:
    """Every figure of the whole run. For a slice, the pass rate and whatever has a finding."""
    for name, difference in comparison.named():
        yield _row("", name, difference)
    for column, parts in comparison.slices.items():
        for value, part in parts.items():
            for name, difference in part.named():
                if name == "pass_rate" or difference.finding:
                    yield _row(f"{column}={excerpt(value, 40)}: ", name, difference)


def _row(where: str, name: str, difference: Difference) -> tuple[object, ...]:
    spec = ".1%" if name == "pass_rate" else ".2f"
    finding: str = difference.finding or ""
    finding = _WORDS.get(finding, finding)
    if not difference.gated:
        finding = f"{finding} (not gated)".strip()
    means = ["-" if mean is None else format(mean, spec) for mean in (difference.base, difference.new)]
    counts = [f"{count:,}" for count in (difference.pairs, difference.errors, difference.not_applicable)]
    return (where + _spoken(name), finding, *means, with_interval(difference.figure, f"+z{spec}"), *counts)


def _spoken(name: str) -> str:
    if "criteria." in name:
        return name.replace("criteria.", "", 1)
    return name.replace("pass_rate", "pass rate")


def _changes(comparison: Comparison) -> Iterator[str]:
    moves: dict[tuple[str, str], list[str]] = {}
    for change in comparison.changed:
        moves.setdefault((change.base, change.new), []).append(excerpt(change.id, 40))
    for (base, new), ids in sorted(moves.items(), key=lambda move: move[0][0] != "pass"):
        yield f"{counted(len(ids), 'item')} went from {base} to {new}: {listed(ids, 10)}"


def _sentences(comparison: Comparison) -> Iterator[str]:
    low = comparison.pass_rate.figure.low
    if comparison and low is not None and low < 0:
        yield f"No regression is shown. The pass rate may still have fallen by up to {-low * 100:.1f} points."
    elif comparison:
        yield "No regression is shown."
    if comparison.partial:
        yield f"The runs are not whole: {with_remedy('; '.join(comparison.partial))}."
    for finding, sentence in _SENTENCES.items():
        if names := comparison.found(finding):
            yield sentence.format(listed(map(_spoken, names), 10))
