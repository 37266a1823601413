"""A run's items as the data that the report's script lists, filters and searches."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import chain
from typing import Any

from calibrant._data.item import Item
from calibrant._data.items import restore_item
from calibrant._report.html.blocks import Block, blocks_of, fields_shown
from calibrant._report.html.highlights import marks_in
from calibrant._report.text.verdict import headline
from calibrant._results.judgment import SKIPPED, Judgment, Result
from calibrant._results.run import Run, heading_of
from calibrant._results.summary import slice_of
from calibrant._results.verdicts import breaks_floor
from calibrant._rubric.schema import Criterion, Rubric


def items_data(run: Run, by: Sequence[str]) -> dict[str, Any]:
    """Items refer to blocks by number, so that a source which many of them share is held once."""
    block_numbers: dict[Block, int] = {}
    signed_fields = heading_of(run).signature.judgment.fields
    items = []
    for result in run:
        item = restore_item(result.id, result.item, result.columns, result.group)
        fields = _fields_by_criterion(run.rubric, item, signed_fields)
        blocks = blocks_of(item, chain.from_iterable(fields.values()))
        blocks = [block for block in blocks if block.kind != "missing"]
        for block in blocks:
            block_numbers.setdefault(block, len(block_numbers))
        judgments = []
        for criterion in run.rubric.criteria:
            judgment = _judgment_of(result, criterion)
            judgments.append(_judgment_data(criterion, judgment, blocks, fields[criterion.name]))
        entry = {
            "id": result.id,
            "verdict": result.verdict,
            "overall": result.overall,
            "why": headline(run.rubric, result) if result.verdict != "pass" else None,
            "slices": [slice_of(result, column) for column in by],
            "blocks": [block_numbers[block] for block in blocks],
            "judgments": judgments,
        }
        items.append(_lean(entry))
    return {
        "criteria": [_criterion_data(criterion) for criterion in run.rubric.criteria],
        "by": by,
        "blocks": [_block_data(block) for block in block_numbers],
        "items": items,
    }


def _criterion_data(criterion: Criterion) -> dict[str, Any]:
    anchors = []
    if criterion.choices:
        anchors = [[str(level), criterion.anchors[level]] for level in criterion.choices.levels]
    return {"name": criterion.name, "anchors": anchors, "ordered": criterion.scale is not None}


def _block_data(block: Block) -> dict[str, Any]:
    data = _lean({"field": block.field, "kind": block.kind, "problem": block.problem})
    data["parts"] = [_lean(asdict(part)) for part in block.parts]
    return data


def _fields_by_criterion(
    rubric: Rubric, item: Item, signed_fields: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    fields = {}
    for criterion in rubric.criteria:
        names = list(fields_shown(criterion, item))
        if not criterion.judged and not criterion.each:
            # Only the signature knows which fields a metric read.
            names.extend(signed_fields.get(criterion.name, ()))
        fields[criterion.name] = names
    return fields


def _judgment_of(result: Result, criterion: Criterion) -> Judgment:
    return result.criteria.get(criterion.name) or Judgment.failed("not in the results")


def _judgment_data(
    criterion: Criterion,
    judgment: Judgment,
    blocks: Sequence[Block],
    fields: Sequence[str],
    step: int | None = None,
) -> dict[str, Any]:
    found_quotes = [quote.text for quote in judgment.evidence if quote.found]
    steps = []
    for number, step_judgment in enumerate(judgment.steps, 1):
        steps.append(_judgment_data(criterion, step_judgment, blocks, fields, number))
    entry = {
        "status": judgment.status,
        "level": None if judgment.level is None else str(judgment.level),
        "shown": _shown(criterion, judgment),
        "value": judgment.value,
        "floored": breaks_floor(criterion, judgment) or None,
        "reason": _reason(judgment),
        "error": judgment.error,
        "reply": judgment.reply,
        "asides": _asides(criterion, judgment),
        "quotes": [asdict(quote) for quote in judgment.evidence],
        "marks": marks_in(blocks, found_quotes, fields, step) if found_quotes else None,
        "claims": [_lean(asdict(claim)) for claim in judgment.claims],
        "checklist": [_lean(asdict(entry)) for entry in judgment.checklist],
        "steps": steps,
    }
    return _lean(entry)


def _reason(judgment: Judgment) -> str | None:
    if judgment.reason:
        return judgment.reason
    if judgment.method == SKIPPED:
        return "Its `when` does not hold for this item."
    return None


def _shown(criterion: Criterion, judgment: Judgment) -> str:
    """The level, with the score where that lies between levels."""
    if judgment.status == "error":
        return "error"
    if judgment.status != "ok" or judgment.score is None:
        return "n/a"
    if criterion.classes:
        return f"{judgment.level} ({judgment.score:.2f})" if judgment.steps else str(judgment.level)
    if judgment.level is None or criterion.scale is None:
        return f"{judgment.score:.2f}"
    between = abs(criterion.scale.score(judgment.level) - judgment.score) >= 0.005
    return f"{judgment.level} ({judgment.score:.2f})" if between else str(judgment.level)


def _asides(criterion: Criterion, judgment: Judgment) -> list[str]:
    asides = []
    if judgment.expected is not None:
        asides.append(f"Expected: {judgment.expected}.")
    if judgment.steps and judgment.status == "ok":
        level = "" if judgment.level is None else "; the level is the worst step's"
        asides.append(f"The score is the steps' {criterion.aggregate}{level}.")
    if judgment.first_under_floor:
        asides.append(f"First under the floor: step {judgment.first_under_floor}.")
    if judgment.trend is not None:
        asides.append(f"Trend: {judgment.trend:+.2f} a step.")
    if judgment.raw_score is not None:
        asides.append(f"Before alignment: {judgment.raw_score:.2f}.")
    if judgment.unlike:
        asides.append("This is unlike the items that the head was fitted on.")
    if judgment.panel:
        scores = ", ".join(_shown(criterion, member) for member in judgment.panel)
        asides.append(f"The panel's judges: {scores}.")
    return asides


def _lean(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Without what is absent, which would be most of a large report."""
    return {key: value for key, value in entry.items() if value is not None and value != []}
