"""Markdown summaries for pull requests. Users' text is never read as markup, a link or a mention."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from calibrant._answer import Answer
from calibrant._data.tables.writing import MOST_WORKSHEET_ROWS, write_table, xml_safe
from calibrant._errors import CalibrantError, counted, excerpt
from calibrant._files import FileKind, StrPath
from calibrant._release.gate import Gate
from calibrant._report.figures import class_counts, usage_line, with_interval
from calibrant._report.text import gate as gate_text
from calibrant._report.text.terminal import inert
from calibrant._report.text.verdict import headline, shortcomings
from calibrant._results.run import Run, flat_row, heading_of, summary_of
from calibrant._results.signature import drift_notes
from calibrant._results.summary import Summary

# These keep a summary within the 65,536 characters of a GitHub comment.
_MOST_ROWS = 50
_MOST_ITEMS = 10
_MOST_FINDINGS = 20

_MARKUP = re.compile(r"[\\`*<>|~&$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])")
# A backslash does not stop GitHub from linking these, and an invisible word joiner does.
_LINKED = re.compile(r"(?<=[@#])(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)

_ACCEPTED = "the judge is accepted"
_TAGS = {"fail": "failure", "undetermined": "error", "inconclusive": "error", "not_applicable": "skipped"}


_MARKER = "<!-- calibrant -->"
# The first releases wrote no marker, so their summaries are known by their first lines.
MARKDOWN = FileKind.starting(
    "a summary that Calibrant wrote",
    _MARKER.encode()
    + rb"|## [^\n]+\n\n\*\*Pass rate |## (Comparison:|[^\n]+: gate) (pass|fail|inconclusive)\n\n",
)
JUNIT = FileKind.starting(
    "a JUnit file that Calibrant wrote", rb'<\?xml[^>]*>\s*<testsuites name="calibrant"'
)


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
    blocks = [
        f"{_MARKER}\n## {escaped(title)}" + ("" if answer.decision == "done" else f": {answer.decision}")
    ]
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
            blocks.append(
                textwrap.indent(inert(answer.next.command), "    ")
            )  # a code block that no text can end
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


def junit_xml(run: Run, gate: Gate) -> str:
    root = Element("testsuites", name="calibrant")
    if gate_text.is_shown(gate):
        _add_gate(SubElement(root, "testsuite", name=f"{run.rubric.name}.gate"), gate)
    items = SubElement(root, "testsuite", name=run.rubric.name)
    for result in run:
        if result.verdict == "pass":
            _add_case(items, result.id, "pass")
        else:
            detail = "\n".join(shortcomings(run.rubric, result))
            _add_case(items, result.id, result.verdict, headline(run.rubric, result), detail)
    if warnings := heading_of(run).acceptance.warnings:
        SubElement(root[0], "system-err").text = xml_safe("\n".join(warnings))
    return _document(root)


def refusal_xml(rubric: str, why: str) -> str:
    """For a run that `--require-accepted` stopped."""
    root = Element("testsuites", name="calibrant")
    _add_case(SubElement(root, "testsuite", name=f"{rubric}.gate"), _ACCEPTED, "fail", why)
    return _document(root)


def _document(root: Element) -> str:
    for element in (root, *root):
        counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        for key, tag in counted.items():
            element.set(key, str(sum(1 for _ in element.iter(tag))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_gate(suite: Element, gate: Gate) -> None:
    for requirement in gate.requirements:
        message = f"found {gate_text.found(requirement)}"
        if requirement.note:
            message += f"; {requirement.note}"
        _add_case(suite, gate_text.requirement_name(requirement), requirement.decision, message)
    if gate.partial:
        _add_case(suite, "the run is whole", "inconclusive", gate.partial)
    if gate.unlike:
        _add_case(suite, "the items are like the labelled ones", "inconclusive", gate.unlike)
    if gate.acceptance_required:
        outcome = "fail" if gate.unaccepted else "pass"
        _add_case(suite, _ACCEPTED, outcome, f"acceptance: {gate.unaccepted}")


def _add_case(suite: Element, name: str, outcome: str, message: str = "", detail: str = "") -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=xml_safe(name))
    if outcome in _TAGS:
        SubElement(case, _TAGS[outcome], message=xml_safe(message)).text = xml_safe(detail or message)


def check_export(path: StrPath) -> None:
    if Path(path).suffix.lower() not in (".csv", ".xlsx"):
        raise CalibrantError(f"Cannot export to {path}. Name a .csv or .xlsx file.")


def export(run: Run, path: StrPath) -> None:
    """One row for each item: the columns of `Run.to_frame`, then the item's own as `item.NAME`."""
    check_export(path)
    if Path(path).suffix.lower() == ".xlsx" and len(run) >= MOST_WORKSHEET_ROWS:
        raise CalibrantError(f"A worksheet cannot hold {len(run):,} items. Export to a .csv file.")
    result_columns, item_columns = _columns(run)
    header = result_columns + [f"item.{column}" for column in item_columns]
    write_table(path, header, _rows(run, result_columns, item_columns), sheet="results")


def _columns(run: Run) -> tuple[list[str], list[str]]:
    """The columns of the results and those of the items, each in the order in which they first appear."""
    result_columns: dict[str, None] = {}
    item_columns: dict[str, None] = {}
    for result in run:
        result_columns.update(dict.fromkeys(flat_row(result)))
        item_columns.update(dict.fromkeys(result.item))
    return list(result_columns), list(item_columns)


def _rows(run: Run, result_columns: Sequence[str], item_columns: Sequence[str]) -> Iterator[list[Any]]:
    for result in run:
        yield _cells(flat_row(result), result_columns) + _cells(result.item, item_columns)


def _cells(row: Mapping[str, Any], columns: Iterable[str]) -> list[Any]:
    return [row.get(column) for column in columns]
