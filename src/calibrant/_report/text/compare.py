"""A comparison's figures, for the terminal and for a pull request."""

from collections.abc import Iterator

from rich.console import RenderableType

from calibrant._errors import counted, excerpt, listed
from calibrant._release.compare import Comparison
from calibrant._release.comparison import Row
from calibrant._report.ci_files import answer_blocks, escaped, grid
from calibrant._report.figures import with_interval
from calibrant._report.text.terminal import table
from calibrant._results.summary import slice_label
from calibrant._results.table import PASS_RATE, level_spec, spoken

FINDING_WORDS = {
    "regression": "worse",
    "past_max_drop": "past the limit",
    "open": "errors may hide a drop",
    "too_few": "too few to tell",
    "large_drop": "large drop",
    "not_ruled_out": "drop not ruled out",
    "tolerated": "tolerated drop",
    "possible": "possibly worse",
    "improvement": "better",
}


def comparison_details(comparison: Comparison) -> list[RenderableType]:
    changes = list(_changes(comparison))
    figures = table(_headers(comparison), _cells(comparison), left=2)
    return [_caption(comparison), "", figures, *(["", *changes] if changes else [])]


def comparison_markdown(comparison: Comparison) -> str:
    blocks = [
        *answer_blocks(comparison.answer, "Comparison"),
        f"{_caption(comparison)}:",
        grid(_headers(comparison), list(_cells(comparison)), left=2),
        *(escaped(line, 2000) for line in _changes(comparison)),
    ]
    return "\n\n".join(blocks) + "\n"


def shown_rows(comparison: Comparison) -> list[Row]:
    """Every figure of the whole run. For a slice or a mix, the pass rate and whatever has a finding."""
    rows = sorted(comparison.rows(), key=lambda row: row.standing)
    return [row for row in rows if not row.column or row.figure == PASS_RATE or row.difference.finding]


def labelled_pairs(comparison: Comparison) -> str:
    labels = comparison.labels
    assert labels is not None
    return f"the labels of {labels.pairs:,} of the {counted(labels.differing, 'pair')} that differ"


def _caption(comparison: Comparison) -> str:
    extent = counted(comparison.pass_rate.pairs, "pair")
    if comparison.judge:
        extent = labelled_pairs(comparison)
    elif comparison.labels:
        extent = f"the judge's scores of {extent}"
    elif items := comparison.pass_rate.items:
        extent = f"{items['base']:,} base and {counted(items['new'], 'new item')}, unpaired"
    return f"New minus base on {extent}, with 95% intervals"


def _headers(comparison: Comparison) -> tuple[str, ...]:
    units = "items" if comparison.unpaired else "pairs"
    counts = ("by the judge", "unknown") if comparison.judge else (units, "errors", "n/a")
    return ("figure", "finding", "base", "new", "difference", *counts)


def _cells(comparison: Comparison) -> Iterator[tuple[object, ...]]:
    judged = comparison.judge.figures if comparison.judge else {}
    for figure, difference, column, value in shown_rows(comparison):
        name, spec = spoken(figure), level_spec(figure)
        if column:
            place = f"same mix of {column}" if value is None else f"{column}={slice_label(value, 40)}"
            name = f"{place}: {name}"
        finding = FINDING_WORDS.get(difference.finding or "", "")
        if not difference.gated:
            finding = f"{finding} (not gated)".strip()
        means = ["-" if mean is None else format(mean, spec) for mean in (difference.base, difference.new)]
        counts = [f"{count:,}" for count in (difference.pairs, difference.errors, difference.not_applicable)]
        if difference.items:
            counts[0] = " / ".join(f"{count:,}" for count in difference.items.values())
        if judged:
            counts = ["" if column else with_interval(judged[figure], f"+{spec}"), counts[1]]
        yield (name, finding, *means, with_interval(difference, f"+{spec}"), *counts)


def _changes(comparison: Comparison) -> Iterator[str]:
    moves: dict[tuple[str, str], list[str]] = {}
    for change in comparison.changed:
        moves.setdefault((change.base, change.new), []).append(excerpt(change.id, 40))
    for (base, new), ids in sorted(moves.items(), key=lambda move: move[0][0] != "pass"):
        items = counted(len(ids), "labelled item" if comparison.judge else "item")
        yield f"{items} went from {base} to {new}: {listed(ids, 10)}"
