"""Markdown summaries for pull requests. Users' text is never read as markup, a link or a mention."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from textwrap import indent

from calibrant._answer import Answer
from calibrant._errors import counted, excerpt
from calibrant._release.gate import Gate
from calibrant._report.figures import class_counts, usage_line, with_interval
from calibrant._report.text import gate as gate_text
from calibrant._report.text.terminal import inert
from calibrant._report.text.verdict import headline, shortcomings
from calibrant._results.run import Run, heading_of, summary_of
from calibrant._results.signature import drift_notes
from calibrant._results.summary import Summary

# These keep a summary within the 65,536 characters of a GitHub comment.
_MOST_ROWS = 50
_MOST_ITEMS = 10
_MOST_FINDINGS = 20

_MARKUP = re.compile(r"[\\`*<>|~&$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])")
# A backslash does not stop GitHub from linking these, and an invisible word joiner does.
_LINKED = re.compile(r"(?<=[@#])(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)


def escaped(text: object, most: int = 400) -> str:
    return _LINKED.sub("\u2060", _MARKUP.sub(r"\\\g<0>", inert(excerpt(text, most))))


def grid(headers: Sequence[str], rows: Sequence[Iterable[object]], left: int = 1) -> str:
    """A table whose first `left` columns are aligned left, cut after a screenful of rows."""
    lines = []
    for row in (headers, *rows[:_MOST_ROWS]):
        cells = [escaped(cell, 100) for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    lines.insert(1, "|" + "---|" * left + "--:|" * (len(headers) - left))
    if len(rows) > _MOST_ROWS:
        lines.append(f"\nAnd {len(rows) - _MOST_ROWS:,} more.")
    return "\n".join(lines)


def answer_blocks(answer: Answer, title: str) -> list[str]:
    """What a summary opens with: the decision, the findings and the next step."""
    blocks = [f"## {escaped(title)}" + ("" if answer.decision == "done" else f": {answer.decision}")]
    if answer.headline:
        blocks.append(f"**{escaped(answer.headline, 2000)}**")
    lines = [f"- {escaped(finding.message, 600)}" for finding in answer.findings[:_MOST_FINDINGS]]
    if len(answer.findings) > _MOST_FINDINGS:
        lines.append(f"- And {len(answer.findings) - _MOST_FINDINGS:,} more.")
    if lines:
        blocks.append("\n".join(lines))
    if answer.next:
        blocks.append(f"Next: {escaped(answer.next.text, 600)}")
        if answer.next.command:
            blocks.append(indent(inert(answer.next.command), "    "))  # a code block that no text can end
    return blocks


def run_markdown(run: Run, gate: Gate, by: Sequence[str] = ()) -> str:
    summary = summary_of(run, by)
    gated = gate_text.is_shown(gate)
    blocks = [
        f"## {escaped(run.rubric.name)}" + (f": gate {gate.decision}" if gated else ""),
        f"**Pass rate {with_interval(summary.pass_rate, '.1%')}** of {counted(summary.items, 'item')}: "
        f"{summary.passed:,} pass, {summary.failed:,} fail, {summary.undetermined:,} undetermined. "
        f"Acceptance: **{run.acceptance}**.",
    ]
    if gate.requirements:
        blocks.append(f"The gate decides {gate_text.basis(gate)}. {escaped(gate_text.coverage(gate), 2000)}")
        blocks.append(grid(gate_text.HEADERS, gate_text.rows(gate), left=2))
    notes = (
        *gate_text.notes(gate),
        *drift_notes(heading_of(run).signature),
        *heading_of(run).acceptance.warnings,
    )
    blocks += [escaped(note) for note in notes]
    blocks += _figures(summary)
    for criterion in run.rubric.criteria:
        if criterion.classes:
            counts = class_counts(summary.criteria[criterion.name].levels)
            blocks.append(escaped(f"{criterion.name}: {counts}."))
    if unpassed := summary.failed + summary.undetermined:
        blocks += _unpassed(run, unpassed)
    blocks.append(f"Brackets hold 95% intervals. {escaped(usage_line(heading_of(run).usage))}.")
    return "\n\n".join(blocks) + "\n"


def refusal_markdown(rubric: str, why: str) -> str:
    """For a run that `--require-accepted` stopped."""
    return f"## {escaped(rubric)}: gate fail\n\n{escaped(why, 2000)}\n"


def _figures(summary: Summary) -> list[str]:
    criteria = []
    for name, scores in summary.criteria.items():
        criteria.append(
            (name, with_interval(scores.mean), scores.under_floor, scores.errors, scores.not_applicable)
        )
    slices = []
    for column, parts in summary.slices.items():
        for value, part in parts.items():
            slices.append(
                (f"{column}={value}", with_interval(part.pass_rate, ".1%"), part.items, part.undetermined)
            )
    tables = [grid(("criterion", "mean", "under floor", "errors", "n/a"), criteria)]
    if slices:
        tables.append(grid(("slice", "pass rate", "items", "undetermined"), slices))
    return tables


def _unpassed(run: Run, count: int) -> list[str]:
    lines = []
    for result in islice((result for result in run if result.verdict != "pass"), _MOST_ITEMS):
        lines.append(
            f"- **{escaped(result.id, 80)}**, {result.verdict}: {escaped(headline(run.rubric, result))}"
        )
        for line in islice(shortcomings(run.rubric, result), 9):
            depth = len(line) - len(line.lstrip()) + 2
            lines.append(f"{' ' * depth}- {escaped(line, 300)}")
    shown = f", the first {_MOST_ITEMS}" if count > _MOST_ITEMS else ""
    title = f"{counted(count, 'item')} that did not pass{shown}"
    return [f"<details><summary>{title}</summary>", "\n".join(lines), "</details>"]
