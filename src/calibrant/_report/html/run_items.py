"""A run's items as the data that the report's script lists, filters and searches, with quotes marked."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import repeat
from typing import Any, NamedTuple

from calibrant._data.images import images_in
from calibrant._data.item import Item
from calibrant._judge.evidence import locate
from calibrant._report.html.blocks import Block, Part, blocks_of, fields_shown
from calibrant._report.html.images import embedded
from calibrant._results.judgment import SKIPPED, Judgment, Result, item_of
from calibrant._results.run import Run, heading_of
from calibrant._results.shortcomings import headline
from calibrant._results.table import judgment_of, slice_of
from calibrant._results.verdicts import breaks_floor, outcome
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import View, partial_view_of, steps_in_view

# Of a simulated conversation. An error says for itself whose it was.
_ENDINGS = {
    "done": "The simulated user ended the conversation.",
    "turn_limit": "The turns ran out before the simulated user was done.",
}


class ItemEntries:
    """Items refer to blocks by number, so that a source which many of them share is held once."""

    def __init__(self) -> None:
        self._block_numbers: dict[Block, int] = {}
        self._blocks: list[Block] = []
        self._not_passed: list[Block] = []

    def entry(self, run: Run, result: Result) -> dict[str, Any]:
        rubric, signed_fields = run.rubric, heading_of(run).signature.judgment.fields
        item = item_of(result)
        fields = ["scenario"] if "messages" in item.fields else []  # what a simulated user set out to do
        for criterion in rubric.criteria:
            fields += fields_shown(criterion, item)
            if not criterion.judged and not criterion.each:
                fields += signed_fields.get(criterion.name, ())  # only the signature knows what a metric read
        blocks = [block for block in blocks_of(item, fields) if block.kind != "missing"]
        for block in blocks:
            if self._block_numbers.setdefault(block, len(self._blocks)) == len(self._blocks):
                self._blocks.append(block)
        self._not_passed += [] if result else blocks
        judgments = [_judgment_data(own, judgment_of(result, own), blocks, item) for own in rubric.criteria]
        entry = {
            "verdict": result.verdict,
            "overall": result.overall,
            "highest": outcome(rubric, result.criteria).highest if result.overall is None else None,
            "why": headline(rubric, result) if result.verdict != "pass" else None,
            "ending": _ENDINGS.get(str(item.get("conversation_end"))),
            "judgments": judgments,
        }
        return {**_lean(entry), "blocks": [self._block_numbers[block] for block in blocks]}

    def texts(self, entry: Mapping[str, Any]) -> dict[str, str]:
        """Each field of an entry, with a line's end between its parts."""
        blocks = (self._blocks[number] for number in entry["blocks"])
        return {block.field: "\n".join(part.text for part in block.parts) for block in blocks}

    def data(self) -> dict[str, Any]:
        """If not every image fits, those of the items that did not pass come first."""
        parts = (part for block in dict.fromkeys((*self._not_passed, *self._blocks)) for part in block.parts)
        images = embedded(images_in("".join(part.text for part in parts)))
        return {"blocks": [asdict(block, dict_factory=_lean) for block in self._blocks], "images": images}


def items_data(run: Run, by: Sequence[str]) -> dict[str, Any]:
    entries = ItemEntries()
    items = [
        {"id": one.id, "slices": [slice_of(one, name) for name in by], **entries.entry(run, one)}
        for one in run
    ]
    return {"criteria": criteria_data(run.rubric), "by": by, **entries.data(), "items": items}


def criteria_data(rubric: Rubric) -> list[dict[str, Any]]:
    entries = []
    for criterion in rubric.criteria:
        anchors = [[str(level), criterion.anchors[level]] for level in criterion.scale.levels]
        entries.append({"name": criterion.name, "anchors": anchors, "ordered": criterion.scale.ordinal})
    return entries


def _judgment_data(
    criterion: Criterion, judgment: Judgment, blocks: Sequence[Block], item: Item, step: int | None = None
) -> dict[str, Any]:
    """`item` is what was judged: the whole item, or its `step`."""
    marks = None
    if found_quotes := [quote.text for quote in judgment.evidence if quote.found]:
        marks = marks_in(blocks, found_quotes, partial_view_of(item, criterion), step)
    # Only a quote needs a step as the judge saw it.
    step_items = steps_in_view(item) if any(own.evidence for own in judgment.steps) else repeat(item)
    steps = []
    for number, (own, step_item) in enumerate(zip(judgment.steps, step_items, strict=False), 1):
        steps.append(_judgment_data(criterion, own, blocks, step_item, number))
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
        "asides": _asides(criterion, judgment),
        "quotes": [asdict(quote) for quote in judgment.evidence],
        "marks": marks,
        "claims": [_lean(asdict(claim)) for claim in judgment.claims],
        "checklist": [_lean(asdict(entry)) for entry in judgment.checklist],
        "steps": steps,
    }
    return _lean(entry)


def _shown(criterion: Criterion, judgment: Judgment) -> str:
    """The level, with the score where that lies between levels."""
    if judgment.status == "error":
        return "error"
    if judgment.status != "ok" or judgment.score is None:
        return "n/a"
    return criterion.scale.show(judgment.level, judgment.score)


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
        asides.append(f"Trend: {judgment.trend:+z.2f} a step.")
    if judgment.raw_score is not None:
        asides.append(f"Before alignment: {judgment.raw_score:.2f}.")
    if judgment.judge:
        why = ", since the first judge was unsure" if judgment.first else ""
        asides.append(f"Judged by {judgment.judge}{why}.")
    if judgment.panel:
        scores = ", ".join(_shown(criterion, member) for member in judgment.panel)
        asides.append(f"The panel's judges: {scores}.")
    return asides


def _lean(entry: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Without what is absent, which would be most of a large report."""
    return {key: value for key, value in dict(entry).items() if value is not None and value != []}


# A quote is located in the very text that the judge was shown, as the evidence check did it. That text joins
# passages, turns and steps, so the span is then shared out among the parts that the page draws.

CharRange = tuple[int, int]
Marks = dict[str, dict[int, list[CharRange]]]  # field -> the part's index -> spans


class _Place(NamedTuple):
    field: str
    part_index: int
    part: Part


def marks_in(blocks: Sequence[Block], quotes: Iterable[str], view: View, step: int | None = None) -> Marks:
    """`view` is that of the item, or of its `step`."""
    places = [_Place(block.field, index, part) for block in blocks for index, part in enumerate(block.parts)]
    marks: Marks = {}
    for quote in quotes:
        location = locate(quote, view)
        if location is None:
            continue
        sources = _sources(location.field, step, places)
        for place, span in _shared_out(view[location.field], (location.start, location.end), sources):
            marks.setdefault(place.field, {}).setdefault(place.part_index, []).append(span)
    return marks


def _sources(field: str, step: int | None, places: Sequence[_Place]) -> list[_Place]:
    """The parts from which a field of the view was joined, in their order there."""
    own = [place for place in places if place.field == field]
    # A conversation's last reply is drawn as the output.
    output = [place for place in places if place.field == "output"]
    if step is None:
        if field == "steps":
            return [place for place in own if _is_in_transcript(place)]
        return own + output if field == "messages" else own
    if field == "task":
        system = [place for place in places if place.part.tag == "system"]
        return system + [place for place in places if place.field == "input"]

    of_steps = [place for place in places if place.field == "steps"]
    of_steps = of_steps or [place for place in places if place.part.step]
    if field == "earlier_steps":
        return [place for place in of_steps if (place.part.step or 0) < step and _is_in_transcript(place)]
    return [place for place in of_steps if place.part.step == step and _holds_field(place, field)] or own


def _is_in_transcript(place: _Place) -> bool:
    return place.field == "messages" or place.part.tag in ("input", "output")


def _holds_field(place: _Place, field: str) -> bool:
    """A conversation's step has the assistant's turn as its output, and the turns before it as its input."""
    if place.field == "steps":
        return place.part.tag == field
    if place.part.tag == "assistant" or place.field == "output":
        return field in ("output", "tool_calls")
    return field == "input"


def _shared_out(seen: str, span: CharRange, sources: Sequence[_Place]) -> Iterator[tuple[_Place, CharRange]]:
    if len(sources) == 1 and sources[0].part.text not in seen:
        if moved := _in_other_layout(seen, span, sources[0].part.text):
            yield sources[0], moved
        return
    lines, cursor = f"{seen}\n", 0
    for place in sources:
        text = place.part.text
        offset = lines.find(f"{text}\n", cursor)  # with its line's end, or `1` would be found in `[1]`
        if offset < 0:
            continue
        cursor = offset + len(text) + 1
        start, end = max(span[0] - offset, 0), min(span[1] - offset, len(text))
        if start < end:
            yield place, (start, end)


def _in_other_layout(seen: str, span: CharRange, drawn: str) -> CharRange | None:
    """The page indents JSON, and draws a turn's tool calls after its words. So spaces are left out."""
    before, within, whole = ("".join(text.split()) for text in (seen[: span[0]], seen[slice(*span)], seen))
    offset = "".join(drawn.split()).rfind(whole)
    if offset < 0:
        return None
    positions = [index for index, letter in enumerate(drawn) if not letter.isspace()]
    first = offset + len(before)
    return positions[first], positions[first + len(within) - 1] + 1
