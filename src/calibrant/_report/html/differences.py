"""What differs between two texts, as spans of each."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, chain, pairwise

import regex

from calibrant._data.images import MARKER

Spans = dict[str, list[tuple[int, int]]]  # of `base` and of `new`
_Change = tuple[slice, slice]  # of the two sequences
_Words = Sequence["regex.Match[str]"]

# With less in common, marks would cover most of both texts, and of the shorter one too.
_SHARED_OF_BOTH, _SHARED_OF_ONE = 1 / 3, 1 / 2
_LEAST_BETWEEN = 4  # letters. What is no longer than "the" does not part two changes.
_WINDOW = 600  # sentences or words that difflib gets at once, since its time can grow with their cube

# An image, a word, an indentation or a sign. In Chinese, Japanese, Thai and the like, each letter is a word.
_WORD = regex.compile(
    "(?V1)" + MARKER.pattern + r"|[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{lb=SA}]]+|(?<=\n)[ \t]+|(?=\S)\X"
)
_SENTENCE_END = regex.compile(r"(?<=\p{Sentence_Terminal})|\s*\n")


def differences(base: str, new: str) -> Spans | None:
    """None where the two share too little to tell. Case and spacing are marked, but make no two unlike."""
    found = [list(_WORD.finditer(text)) for text in (base, new)]
    before, after = ([word[0].casefold() for word in words] for words in found)
    lengths = _letters(before), _letters(after)
    too_few = min(_SHARED_OF_BOTH * sum(lengths) / 2, _SHARED_OF_ONE * min(lengths))
    if _letters((Counter(before) & Counter(after)).elements()) <= too_few:  # in any order: this is quick
        return None
    changes: list[_Change] = []
    for was, now in _changed_words(*map(_sentences, found)):
        if changes and _letters(before[changes[-1][0].stop : was.start]) < _LEAST_BETWEEN:
            last_was, last_now = changes.pop()
            was, now = slice(last_was.start, was.stop), slice(last_now.start, now.stop)
        changes.append((was, now))
    if lengths[0] - sum(_letters(before[was]) for was, _ in changes) <= too_few:
        return None
    spans: Spans = {}
    for side, name in enumerate(("base", "new")):
        stretches = [found[side][change[side]] for change in changes]
        spans[name] = [(words[0].start(), words[-1].end()) for words in stretches if words]
        for change in reversed(changes):
            del found[side][change[side]]
    for side, own in enumerate(spans.values()):  # the words that are left match, one for one
        own.extend(_respelled(found[side], found[1 - side]))
        own.sort()
    return spans


def _respelled(words: _Words, others: _Words) -> Iterator[tuple[int, int]]:
    """Each word whose match has another case, and each space that the other text lacks."""
    yield from (word.span() for word, other in zip(words, others, strict=True) if word[0] != other[0])
    for (left, right), (other_left, other_right) in zip(pairwise(words), pairwise(others), strict=True):
        if other_left.end() == other_right.start() and left.string[left.end() : right.start()] == " ":
            yield left.end(), right.start()


def _letters(words: Iterable[str]) -> int:
    return sum(map(len, words))


def _sentences(words: _Words) -> list[tuple[str, ...]]:
    ends = [
        at
        for at, word in enumerate(words, 1)
        if at == len(words) or _SENTENCE_END.match(word.string, word.end())
    ]
    return [tuple(word[0].casefold() for word in words[start:end]) for start, end in pairwise([0, *ends])]


def _changed_words(base: Sequence[tuple[str, ...]], new: Sequence[tuple[str, ...]]) -> Iterator[_Change]:
    """Whole sentences are matched first, and then the words of those that are left."""
    base_starts, new_starts = ([0, *accumulate(map(len, sentences))] for sentences in (base, new))
    for was, now in _unmatched(base, new):
        words = [*chain(*base[was])], [*chain(*new[now])]
        yield from _unmatched(*words, base_starts[was.start], new_starts[now.start])


def _unmatched(
    before: Sequence[Hashable], after: Sequence[Hashable], i: int = 0, j: int = 0
) -> Iterator[_Change]:
    """A window at a time. `i` and `j` are the places at which the two sequences start."""
    while before or after:
        steps = SequenceMatcher(None, before[:_WINDOW], after[:_WINDOW]).get_opcodes()
        tag, i1, _, j1, _ = steps[-1]
        if tag != "equal" and max(i1, j1) > _WINDOW // 2:
            steps.pop()  # it may match what follows the window
        for tag, i1, i2, j1, j2 in steps:
            if tag != "equal":
                yield slice(i + i1, i + i2), slice(j + j1, j + j2)
        before, after, i, j = before[i2:], after[j2:], i + i2, j + j2
