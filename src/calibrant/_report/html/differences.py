"""What differs between two texts, as spans of each."""

import re
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

Spans = dict[str, list[tuple[int, int]]]  # of `base` and of `new`
_Change = tuple[slice, slice]  # of the two sequences

_LEAST_SHARED = 0.3  # of the shorter text. With less, marks would cover nearly all of both.
_LEAST_BETWEEN = 4  # letters. What is no longer than "the" does not part two changes.
_WINDOW = 600  # sentences or words that difflib gets at once, since its time can grow with their cube

# Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese have no spaces, so each letter is a word.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
_WORD = re.compile(
    rf"""\[image\xa0[\w.-]+\]
    | [^\s!-/:-@\[-`{{-~\u2010-\u205e{_UNSPACED}]+  # up to a space or a mark of punctuation
    | \S(?:(?!\w)[\u0e00-\u17ff\u3099\u309a])*  # one sign, with its vowel marks
    | (?<=\n)[ \t]+  # indentation""",
    re.VERBOSE,
)
_SENTENCE_ENDS = frozenset(".!?。！？।؟")


def differences(base: str, new: str) -> Spans | None:
    """By words, whatever the spacing between them. None where the two share too little to tell."""
    found = [list(_WORD.finditer(text)) for text in (base, new)]
    before, after = ([word[0] for word in words] for words in found)
    changes: list[_Change] = []
    for was, now in _changed_words(before, after):
        if changes and _letters(before[changes[-1][0].stop : was.start]) < _LEAST_BETWEEN:
            last_was, last_now = changes.pop()
            was, now = slice(last_was.start, was.stop), slice(last_now.start, now.stop)
        changes.append((was, now))
    shared = _letters(before) - sum(_letters(before[was]) for was, _ in changes)
    if shared <= _LEAST_SHARED * min(_letters(before), _letters(after)):
        return None
    spans: Spans = {}
    for side, name in enumerate(("base", "new")):
        stretches = (found[side][change[side]] for change in changes)
        spans[name] = [(words[0].start(), words[-1].end()) for words in stretches if words]
    return spans


def _letters(words: Sequence[str]) -> int:
    return sum(map(len, words))


def _changed_words(before: Sequence[str], after: Sequence[str]) -> Iterator[_Change]:
    """Whole sentences are matched first, and then the words of those that are left."""
    base_cuts, new_cuts = (
        sorted({0, len(words), *(at for at, word in enumerate(words, 1) if word in _SENTENCE_ENDS)})
        for words in (before, after)
    )
    base = [tuple(before[start:end]) for start, end in pairwise(base_cuts)]
    new = [tuple(after[start:end]) for start, end in pairwise(new_cuts)]
    for was, now in _unmatched(base, new):
        i, j = base_cuts[was.start], new_cuts[now.start]
        yield from _unmatched(before[i : base_cuts[was.stop]], after[j : new_cuts[now.stop]], i, j)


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
