"""A run's items as the data that the report's script lists, filters and searches."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import chain
from typing import Any

from calibrant._data.items import restore_item
from calibrant._report.html.blocks import Block, blocks_of, fields_shown
from calibrant._report.html.highlights import marks_in
from calibrant._report.text.verdict import headline
from calibrant._results.judgment import SKIPPED, Judgment, Result
from calibrant._results.run import Run, heading_of
from calibrant._results.summary import slice_of
from calibrant._results.verdicts import breaks_floor
from calibrant._rubric.schema import Criterion


def items_data(run: Run, by: Sequence[str]) -> dict[str, Any]:
    """Items refer to blocks by number, so that a source which many of them share is held once."""
    numbers: dict[Block, int] = {}
    seen = heading_of(run).signature.judgment.fields
    items = []
    for result in run:
        item = restore_item(result.id, result.item, result.columns, result.group)
        fields = {c.name: _fields(c, fields_shown(c, item), seen) for c in run.rubric.criteria}
        blocks = [block for block in blocks_of(item, chain(*fields.values())) if block.kind != "missing"]
        entry = {
            "id": result.id,
            "verdict": result.verdict,
            "overall": result.overall,
            "why": headline(run.rubric, result) if result.verdict != "pass" else None,
            "slices": [slice_of(result, column) for column in by],
            "blocks": [numbers.setdefault(block, len(numbers)) for block in blocks],
            "judgments": [
                _judgment(c, _judgment_of(result, c), blocks, fields[c.name]) for c in run.rubric.criteria
            ],
        }
        items.append(_lean(entry))
    criteria = [
        {
            "name": c.name,
            "anchors": [[str(level), c.anchors[level]] for level in c.scale.levels] if c.scale else [],
        }
        for c in run.rubric.criteria
    ]
    return {"criteria": criteria, "by": by, "blocks": [block_data(b) for b in numbers], "items": items}


def block_data(block: Block) -> dict[str, Any]:
    return _lean({**asdict(block), "parts": None}) | {"parts": [_lean(asdict(part)) for part in block.parts]}


def _fields(criterion: Criterion, shown: Sequence[str], seen: Mapping[str, Sequence[str]]) -> Sequence[str]:
    """Only the signature knows which fields a metric read."""
    return (*shown, *seen.get(criterion.name, ())) if not criterion.judged and not criterion.each else shown


def _judgment_of(result: Result, criterion: Criterion) -> Judgment:
    return result.criteria.get(criterion.name) or Judgment.failed("not in the results")


def _judgment(
    criterion: Criterion,
    judgment: Judgment,
    blocks: Sequence[Block],
    fields: Sequence[str],
    step: int | None = None,
) -> dict[str, Any]:
    found = [quote.text for quote in judgment.evidence if quote.found]
    skipped = "Its `when` does not hold for this item." if judgment.method == SKIPPED else None
    entry = {
        "status": judgment.status,
        "level": None if judgment.level is None else str(judgment.level),
        "shown": _shown(criterion, judgment),
        "value": judgment.value,
        "floored": breaks_floor(criterion, judgment) or None,
        "reason": judgment.reason or skipped,
        "error": judgment.error,
        "reply": judgment.reply,
        "asides": list(_asides(criterion, judgment)),
        "quotes": [asdict(quote) for quote in judgment.evidence],
        "marks": marks_in(blocks, found, fields, step) if found else None,
        "claims": [_lean(asdict(claim)) for claim in judgment.claims],
        "checklist": [_lean(asdict(entry)) for entry in judgment.checklist],
        "steps": [_judgment(criterion, own, blocks, fields, n) for n, own in enumerate(judgment.steps, 1)],
    }
    return _lean(entry)


def _shown(criterion: Criterion, judgment: Judgment) -> str:
    """The level, with the score where that lies between levels."""
    if judgment.status != "ok" or judgment.score is None:
        return "error" if judgment.status == "error" else "n/a"
    if judgment.level is None or criterion.scale is None:
        return f"{judgment.score:.2f}"
    between = abs(criterion.scale.score(judgment.level) - judgment.score) >= 0.005
    return f"{judgment.level} ({judgment.score:.2f})" if between else str(judgment.level)


def _asides(criterion: Criterion, judgment: Judgment) -> list[str]:
    asides = []
    if judgment.steps and judgment.status == "ok":
        level = "" if judgment.level is None else "; the level is the worst step's"
        asides.append(f"The score is the steps' {criterion.aggregate}{level}.")
    if judgment.first_under_floor:
        asides.append(f"First under the floor: step {judgment.first_under_floor}.")
    if judgment.trend is not None:
        asides.append(f"Trend: {judgment.trend:+.2f} a step.")
    if judgment.raw_score is not None:
        asides.append(f"Before alignment: {judgment.raw_score:.2f}.")
    if judgment.panel:
        asides.append(f"The panel's judges: {', '.join(_shown(criterion, own) for own in judgment.panel)}.")
    return asides


def _lean(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Without what is absent, which would be most of a large report."""
    return {key: value for key, value in entry.items() if value is not None and value != []}
