"""Finding a judge's quotes in what it was shown, for the evidence check and for the report's highlights."""

import unicodedata
from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from calibrant._results.judgment import Quote
from calibrant._rubric.views import HISTORY_FIELDS, View

_PLAIN_MARKS = str.maketrans("‘’‚‛“”„‟«»‐–—−", '\'\'\'\'""""""----')

# Most text is taken a run at a time, since each of these letters folds to exactly one.
_LETTERS = r"(?P<ascii>(?:[!-)+-Z^a-}]+(?: (?=[A-Za-z]))?)+(?!\p{M}))|\s+|\X"
_AS_WRITTEN = regex.compile(_LETTERS)
_WITHOUT_MARKDOWN = regex.compile(
    r"""
      (?P<markup> (?<=^[ \t>]{0,20}) (?:[-*+•>]|\#{1,6}) (?=[ \t]) )    # a bullet, quotation or heading
    | (?P<ascii> (?<=[A-Za-z0-9)]) [*_]++ (?=[A-Za-z0-9(]) )            # 2*3 and snake_case
    | (?P<ascii> (?<=\s) [*_]++ (?=\s) )                                # 2 * 3
    | (?P<markup> [*_`]+ | ~~ )                                         # emphasis and code
    | (?P<markup> \[ (?=[^\[\]\n]{1,300}\]\() | \]\( [^()\s]{0,2000} \) )  # around a link's words
    """
    f"|(?-x:{_LETTERS})",
    regex.VERBOSE | regex.MULTILINE,
)

# What a judge puts before the words that it quotes. The point of `.5` is not among it.
_OPENING = regex.compile(r"""^(?:["' ]|\.{2,}|\.(?!\d))+""")

# A line break stands for the quote's edge. Scripts that join their words or particles have no such edges.
_SPACED = r"[\p{Latin}\p{Greek}\p{Cyrillic}0-9]"
_CUTS_A_WORD = regex.compile(rf"{_SPACED}\n{_SPACED}|\d(?:\.\n|\n\.)\d| \.\n\d|\d(?:,\n|\n,)\d\d\d|n\n't\b")


class Location(NamedTuple):
    """Where a quote is: `view[field][start:end]`."""

    field: str
    start: int
    end: int


class _Folded(NamedTuple):
    """A text in the form that is compared, and for each of its characters the span that it came from."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]


def checked_quotes(quotes: Iterable[str], view: View) -> tuple[Quote, ...]:
    return tuple(Quote(quote, found=locate(quote, view) is not None) for quote in dict.fromkeys(quotes))


def locate(quote: str, view: View) -> Location | None:
    """Where one field holds the quote as whole words, apart from case, spacing, Unicode's variant forms,
    the shape of quotation marks and dashes, and Markdown. The output comes first, since it was judged."""
    fields = sorted(view, key=lambda field: (field != "output", field in HISTORY_FIELDS))
    for field in fields:
        for pieces in (_AS_WRITTEN, _WITHOUT_MARKDOWN):
            words = _OPENING.sub("", _folded(quote, pieces).text).rstrip("\"'. ")
            folded = _folded(view[field], pieces)
            start = _whole_words_at(folded.text, words)
            if start is not None:
                return Location(field, folded.starts[start], folded.ends[start + len(words) - 1])
    return None


def _whole_words_at(text: str, words: str) -> int | None:
    if not words:
        return None
    start = text.find(words)
    while start >= 0:
        if not _cuts_a_word(text, start) and not _cuts_a_word(text, start + len(words)):
            return start
        start = text.find(words, start + 1)
    return None


def _cuts_a_word(text: str, edge: int) -> bool:
    around = f"{text[max(0, edge - 2) : edge]}\n{text[edge : edge + 4]}"
    return _CUTS_A_WORD.search(around) is not None


@lru_cache(maxsize=16)  # an item's quotes are all sought in the same few fields
def _folded(text: str, pieces: "regex.Pattern[str]") -> _Folded:
    letters: list[str] = []
    starts, ends = array("L"), array("L")  # cached lists would take five times the memory
    for piece in pieces.finditer(text):
        start, end = piece.span()
        if piece.lastgroup == "markup":
            continue
        if piece.lastgroup == "ascii":
            letters.append(piece[0].lower())
            starts.extend(range(start, end))
            ends.extend(range(start + 1, end + 1))
            continue
        letter = _folded_letter(piece[0])
        is_second_space = letter == " " and bool(letters) and letters[-1].endswith(" ")
        if letter and not is_second_space:
            letters.append(letter)
            starts.extend([start] * len(letter))
            ends.extend([end] * len(letter))
    return _Folded("".join(letters), starts, ends)


@lru_cache(maxsize=8192)
def _folded_letter(written: str) -> str:
    """A letter with its accents, or a run of spaces. What is invisible, such as a soft hyphen, is dropped."""
    if written.isspace():
        return " "
    letter = unicodedata.normalize("NFKC", written).translate(_PLAIN_MARKS).casefold()
    return "".join(char for char in letter if unicodedata.category(char) != "Cf")
