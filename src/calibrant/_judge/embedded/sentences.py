"""Cutting text into sentences, and sources into windows that a small model can read."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from math import fsum
from textwrap import wrap

# Paragraphs and list entries end a sentence with or without a full stop. Any other line break may be a wrap.
_BLOCK = re.compile(r"\n\s*\n|(?:^|\n)[ \t]*(?:[-*•]|#+|\d{1,2}[.)])[ \t]+")
_END = re.compile(
    r"""(?<![.!?…؟।])(?P<stop>[.!?…؟।]+)(?P<closer>["'”’»)\]*]*)(?:\[\d+\])*\s+|[。！？]+[」』”）]*\s*"""
)
_ABBREVIATION = re.compile(
    r"(?<![\w.'’])(?:(?i:mrs?|ms|dr|prof|gov|sen|rev|sgt|lt|capt|st|mt|jr|sr|vs|cf|approx|e\.g|i\.e) ?"
    r"|(?:[A-Z]\.)*[A-Z])$"
)
# These can end a sentence too, so what follows them decides.
_DOUBTFUL = re.compile(
    r"(?i)(?<![\w.])(?:etc|inc|ltd|co|corp|no|fig|vol|p|jan|feb|mar|apr|aug|sept?|oct|nov|dec|(?:[a-z]\.)+[a-z])$"
)


def sentences(text: str) -> list[str]:
    """The sentences of a text, each on one line. Scraps with no letter or digit are not sentences."""
    kept = []
    for block in _BLOCK.split(text):
        for sentence in _cut(block):
            if any(character.isalnum() for character in sentence):
                kept.append(" ".join(sentence.split()))
    return kept


def _cut(block: str) -> Iterator[str]:
    start = 0
    for end in _END.finditer(block):
        before = block[max(start, end.start() - 12) : end.start()]
        following = block[end.end() : end.end() + 1]
        if not _goes_on(before, end, following):
            yield block[start : end.end()]
            start = end.end()
    yield block[start:]


def _goes_on(before: str, end: re.Match[str], following: str) -> bool:
    """Whether a sentence continues past what looks like its end."""
    if end["stop"] == "." and not end["closer"]:
        if _DOUBTFUL.search(before) and not following.isupper():
            return True
        return _ABBREVIATION.search(before) is not None
    if end["closer"] or end["stop"] in {"...", "…"}:
        return following.islower()
    return False


def windows(sources: Sequence[str], size: int) -> list[str]:
    """All of the sources, in runs of at most `size` characters.

    Neighbours overlap by up to a quarter, so that a statement and the sentence it leans on are seen together.
    """
    whole = "\n\n".join(source.strip() for source in sources if source.strip())
    if not whole:
        return []
    if len(whole) <= size:
        return [whole]
    runs: list[list[str]] = [[]]
    for piece in _pieces(whole, size // 4):
        if len(" ".join([*runs[-1], piece])) > size:
            overlap = runs[-1][:]
            while len(" ".join(overlap)) > size // 4:
                del overlap[0]
            runs.append(overlap)
        runs[-1].append(piece)
    return [" ".join(run) for run in runs]


class Finder:
    """Picks out the sentences of some sources that have the most wording in common with a claim."""

    def __init__(self, sources: Sequence[str], size: int) -> None:
        self._size = size
        self._pieces: list[str] = []
        for source in sources:
            self._pieces += _pieces(source, size)
        self._terms = [_terms(piece) for piece in self._pieces]
        self._spread = Counter(chain.from_iterable(self._terms))  # how many pieces hold each term

    def closest(self, claim: str) -> str:
        """At most `size` characters, in the sources' order. Each sentence adds wording of the claim."""
        wanted, room = _terms(claim), self._size
        chosen: list[int] = []
        while gains := self._gains(wanted, room):
            best = max(gains, key=gains.__getitem__)
            chosen.append(best)
            wanted -= self._terms[best]
            room -= len(self._pieces[best]) + 1
        return " ".join(self._pieces[index] for index in sorted(chosen))

    def _gains(self, wanted: set[str], room: int) -> dict[int, float]:
        """What each piece that fits would add of the wanted terms, by index. A rare term counts for more."""
        gains = {}
        for index, terms in enumerate(self._terms):
            if len(self._pieces[index]) > room:
                continue
            if shared := terms & wanted:
                gains[index] = fsum(1 / self._spread[term] for term in shared)
        return gains


def _pieces(text: str, size: int) -> list[str]:
    pieces = []
    for sentence in _cut(text):
        pieces += wrap(sentence.strip(), size, break_on_hyphens=False)
    return pieces


def _terms(text: str) -> set[str]:
    words = re.findall(r"\w+", text.casefold())
    return {*words, *map(" ".join, pairwise(words))}
