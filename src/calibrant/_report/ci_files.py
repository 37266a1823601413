"""The files that a CI job takes: a Markdown summary, JUnit XML and a table of the results.

Users' text is never read as markup, a link or a mention.
"""

import csv
import re
import textwrap
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring
from zipfile import BadZipFile

from calibrant._answer import Answer
from calibrant._data.tables.writing import MOST_WORKSHEET_ROWS, write_table, xml_safe
from calibrant._errors import CalibrantError, counted, excerpt
from calibrant._files import FileKind, StrPath, check_destination
from calibrant._release.gate import Gate
from calibrant._release.requirements import Requirement
from calibrant._report.figures import usage_line
from calibrant._report.text import run as tables
from calibrant._report.text.terminal import inert
from calibrant._results.run import Run, flat_row, heading_of, summary_of
from calibrant._results.shortcomings import headline, shortcomings

# Markdown.

_MARKER = "<!-- calibrant -->"
# The first releases wrote no marker, so their summaries are known by their first lines.
_UNMARKED = r"## [^\n]+\n\n\*\*Pass rate |## (Comparison:|[^\n]+: gate) (pass|fail|inconclusive)\n\n"
MARKDOWN = FileKind.starting("a summary that Calibrant wrote", f"{_MARKER}|{_UNMARKED}".encode())

# These keep a summary within the 65,536 characters of a GitHub comment.
_MOST_ROWS = 50
_MOST_COLUMNS = 5
_MOST_ITEMS = 10
_MOST_FINDINGS = 20

_MARKUP = re.compile(r"[\\`*<>|~&$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])")
# A backslash does not stop GitHub from linking these, and an invisible word joiner does.
_LINKED = re.compile(r"(?<=[@#])(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)


def run_markdown(gate: Gate) -> str:
    run, summary = gate.run, summary_of(gate.run, gate.by)
    blocks = answer_blocks(gate.answer, run.rubric.name)
    if gate.requirements:
        blocks.append(grid(tables.REQUIREMENT_HEADERS, tables.requirement_rows(gate), left=2))
    blocks.append(escaped(f"{tables.extent(gate)} Acceptance: {run.acceptance}.", 600))
    blocks.append(grid(tables.CRITERION_HEADERS, tables.criterion_rows(run), left=2))
    for column, slices in islice(summary.slices.items(), _MOST_COLUMNS):
        blocks.append(grid((column, *tables.SLICE_HEADERS), tables.slice_rows(slices)))
    blocks += map(escaped, tables.class_lines(run))
    if unpassed := summary.failed + summary.undetermined:
        blocks += _unpassed(run, unpassed)
    blocks.append(f"Brackets hold 95% intervals. {escaped(usage_line(heading_of(run).usage))}.")
    return "\n\n".join(blocks) + "\n"


def answer_markdown(answer: Answer, title: str) -> str:
    return "\n\n".join(answer_blocks(answer, title)) + "\n"


def answer_blocks(answer: Answer, title: str) -> list[str]:
    """What a summary opens with: the decision, the findings and the next step."""
    decision = "" if answer.decision == "done" else f": {answer.decision}"
    blocks = [f"{_MARKER}\n## {escaped(title)}{decision}"]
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
            blocks.append(textwrap.indent(inert(answer.next.command), "    "))  # no text can end such a block
    return blocks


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


def _unpassed(run: Run, count: int) -> list[str]:
    lines = []
    for result in islice((result for result in run if result.verdict != "pass"), _MOST_ITEMS):
        why = escaped(headline(run.rubric, result))
        lines.append(f"- **{escaped(result.id, 80)}**, {result.verdict}: {why}")
        for line in shortcomings(run.rubric, result)[:9]:
            depth = len(line) - len(line.lstrip()) + 2
            lines.append(f"{' ' * depth}- {escaped(line, 300)}")
    shown = f", the first {_MOST_ITEMS}" if count > _MOST_ITEMS else ""
    title = f"{counted(count, 'item')} that did not pass{shown}"
    return [f"<details><summary>{title}</summary>", "\n".join(lines), "</details>"]


# JUnit.

JUNIT = FileKind.starting(
    "a JUnit file that Calibrant wrote", rb'<\?xml[^>]*>\s*<testsuites name="calibrant"'
)

# The element that a case gets, by its verdict, decision or effect.
_TAGS = {
    "fail": "failure",
    **dict.fromkeys(("undetermined", "inconclusive", "hold"), "error"),
    **dict.fromkeys(("not_applicable", "note"), "skipped"),
}
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit_xml(gate: Gate) -> str:
    """A suite for the answer, where anything was decided, and one with a case for each item."""
    rubric = gate.run.rubric
    items = Element("testsuite", name=rubric.name)
    for result in gate.run:
        if result.verdict == "pass":
            _add_case(items, result.id, "pass")
        else:
            detail = "\n".join(shortcomings(rubric, result))
            _add_case(items, result.id, result.verdict, headline(rubric, result), detail)
    if gate.decision == "done":
        return _document(gate.answer, items)
    return _document(gate.answer, _gate_suite(gate.answer, rubric.name, gate.requirements), items)


def answer_xml(answer: Answer, name: str) -> str:
    return _document(answer, _gate_suite(answer, name))


def _gate_suite(answer: Answer, name: str, requirements: Sequence[Requirement] = ()) -> Element:
    """A case for each minimum, and for whatever else stands in the way. A trusted judge is skipped."""
    suite = Element("testsuite", name=f"{name}.gate")
    properties = SubElement(suite, "properties")
    for key, value in (("decision", answer.decision), ("next", answer.next)):
        if value:
            SubElement(properties, "property", name=key, value=xml_safe(str(value)))
    next_line = f"\nNext: {answer.next}" if answer.next else ""
    for requirement in requirements:
        message = f"{requirement.statement} {requirement.note or ''}".strip()
        _add_case(suite, requirement.name, requirement.decision, message, message + next_line)
    for finding in answer.findings:
        is_of_minimum = "minimum" in finding.values
        if finding.code == "judge_trusted" or (finding in answer.obstacles and not is_of_minimum):
            _add_case(suite, finding.code, finding.effect, finding.message, finding.message + next_line)
    return suite


def _add_case(suite: Element, name: str, outcome: str, message: str = "", detail: str = "") -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=xml_safe(name))
    if outcome in _TAGS:
        SubElement(case, _TAGS[outcome], message=xml_safe(message)).text = xml_safe(detail or message)


def _document(answer: Answer, *suites: Element) -> str:
    if warnings := answer.warnings:
        SubElement(suites[0], "system-err").text = xml_safe("\n".join(warnings))
    root = Element("testsuites", name="calibrant")
    root.extend(suites)
    for element in (root, *suites):
        for key, tag in _COUNTED.items():
            element.set(key, str(sum(1 for _ in element.iter(tag))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


# The table of results.


def export(run: Run, path: StrPath) -> None:
    """One row for each item, with the columns of `Run.to_frame`."""
    if Path(path).suffix.lower() == ".xlsx" and len(run) >= MOST_WORKSHEET_ROWS:
        raise CalibrantError(f"A worksheet cannot hold {len(run):,} items. Export to a .csv file.")
    header = list({column: None for result in run for column in flat_row(result)})
    rows = ([row.get(column) for column in header] for row in map(flat_row, run))
    write_table(path, header, rows, sheet="results")


def check_export(path: StrPath, inputs: Iterable[object]) -> None:
    if Path(path).suffix.lower() not in (".csv", ".xlsx"):
        raise CalibrantError(f"Cannot export to {path}. Name a .csv or .xlsx file.")
    check_destination(path, inputs, FileKind("a table that Calibrant exported", _is_export))


def _is_export(path: Path) -> bool:
    """Not once somebody has added a column or a worksheet to it, as for their labels."""
    header = _header(path)
    criteria = {column.removesuffix(".status") for column in header if column.endswith(".status")}
    known = {"item", *criteria}
    return (
        header[:3] == ["id", "verdict", "overall"]
        and bool(criteria)
        and all(column in criteria or column.partition(".")[0] in known for column in header[3:])
    )


def _header(path: Path) -> list[str]:
    if path.suffix.lower() == ".csv":
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            return next(csv.reader([file.readline(100_000)]), [])
    from openpyxl import load_workbook

    try:
        with closing(load_workbook(path, read_only=True)) as book:
            [sheet] = book.worksheets
            return [str(cell) for cell in next(sheet.values, ())]
    except (BadZipFile, KeyError, OSError, ValueError):
        return []
