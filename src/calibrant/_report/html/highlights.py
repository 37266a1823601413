"""Where a judge's quotes lie in an item's blocks."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from calibrant._report.html.blocks import Block, Part

CharRange = tuple[int, int]
Marks = dict[str, dict[int, list[CharRange]]]  # field -> the part's index -> spans, in order

# The judge reads passages, turns and steps as one text with these between them, and may quote across one.
_JOINS = re.compile(r"(?:^|\s)(?:\[\d+\]|(?:system|user|assistant|tool|input|output):)\s")


class _Place(NamedTuple):
    field: str
    part_index: int
    part: Part


def marks_in(
    blocks: Sequence[Block], quotes: Iterable[str], fields: Sequence[str], step: int | None
) -> Marks:
    """Each quote's first place in the fields that its criterion saw: in its own step or the output if it is
    there, since that is what was judged. Spans count UTF-16 units, as a browser does."""
    places = _places(blocks, fields, step)
    marks: Marks = {}

    def mark(quote: str) -> bool:
        for place in places:
            if span := _find(quote, place.part.text):
                marks.setdefault(place.field, {}).setdefault(place.part_index, []).append(span)
                return True
        return False

    for quote in quotes:
        if mark(quote):
            continue
        for piece in _JOINS.split(quote):
            if piece.strip():
                mark(piece)
    return marks


def _places(blocks: Sequence[Block], fields: Sequence[str], step: int | None) -> list[_Place]:
    """The parts in which to look for a quote: those of the step first, and the output before other fields."""
    places = []
    for block in blocks:
        if block.field in fields:
            for index, part in enumerate(block.parts):
                places.append(_Place(block.field, index, part))
    return sorted(places, key=lambda place: (place.part.step != step, place.field != "output"))


def _find(quote: str, text: str) -> CharRange | None:
    """As written, or else with other case, spacing and punctuation."""
    words = re.findall(r"\w+", quote)
    match = re.search(_whole_words(re.escape(quote.strip())), text)
    if match is None and words:
        match = re.search(_whole_words(r"\W*".join(words)), text, re.IGNORECASE)
    if match is None:
        return None
    return _utf16_length(text[: match.start()]), _utf16_length(text[: match.end()])


def _utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _whole_words(pattern: str) -> str:
    """Neither end may cut a word. Scripts without spaces have no word edges, so only ASCII is held to it."""
    uncut = "(?!(?<=[A-Za-z0-9])[A-Za-z0-9])"
    return uncut + pattern + uncut
