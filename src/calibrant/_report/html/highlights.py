"""Where a judge's quotes lie in an item's blocks."""

import re
from collections.abc import Iterable, Sequence

from calibrant._report.html.blocks import Block

CharRange = tuple[int, int]
Marks = dict[str, dict[int, list[CharRange]]]  # field -> the part's index -> spans, in order

# The judge reads passages, turns and steps as one text with these between them, and may quote across one.
_JOINS = re.compile(r"(?:^|\s)(?:\[\d+\]|(?:system|user|assistant|tool|input|output):)\s")


def marks_in(
    blocks: Sequence[Block], quotes: Iterable[str], fields: Sequence[str], step: int | None
) -> Marks:
    """Each quote's first place in the fields that its criterion saw: in its own step or the output if it is
    there, since that is what was judged. Spans count UTF-16 units, as a browser does."""
    places = [
        (block, index) for block in blocks if block.field in fields for index in range(len(block.parts))
    ]
    places.sort(key=lambda place: (place[0].parts[place[1]].step != step, place[0].field != "output"))
    marks: Marks = {}

    def mark(quote: str) -> bool:
        for block, index in places:
            if span := _find(quote, block.parts[index].text):
                marks.setdefault(block.field, {}).setdefault(index, []).append(span)
                return True
        return False

    for quote in quotes:
        if not mark(quote):
            for piece in filter(str.strip, _JOINS.split(quote)):
                mark(piece)
    return marks


def _find(quote: str, text: str) -> CharRange | None:
    """As written, or else with other case, spacing and punctuation."""
    words = re.findall(r"\w+", quote)
    found = re.search(_whole_words(re.escape(quote.strip())), text)
    if found is None and words:
        found = re.search(_whole_words(r"\W*".join(words)), text, re.IGNORECASE)
    if found is None:
        return None
    start, end = (len(text[:at].encode("utf-16-le", "surrogatepass")) // 2 for at in found.span())
    return start, end


def _whole_words(pattern: str) -> str:
    """Neither end may cut a word. Scripts without spaces have no word edges, so only ASCII is held to it."""
    uncut = "(?!(?<=[A-Za-z0-9])[A-Za-z0-9])"
    return uncut + pattern + uncut
