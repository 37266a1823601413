"""JUnit XML: a test case for each of the gate's requirements, and one for each item."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from calibrant._data.tables.writing import xml_safe
from calibrant._release.gate import Gate
from calibrant._report.text import gate as gate_text
from calibrant._report.text.verdict import headline, shortcomings
from calibrant._results.run import Run, heading_of

_ACCEPTED = "the judge is accepted"
_TAGS = {"fail": "failure", "undetermined": "error", "inconclusive": "error", "not_applicable": "skipped"}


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
