"""A profile of a set of outputs, which holds their form and none of their words, and the test for a shift."""

import heapq
import itertools
import math
import re
import unicodedata
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calibrant._data.fields import steps_of
from calibrant._data.item import JUDGED_FIELDS, Item, as_text, images_of
from calibrant._json import Model, Omittable
from calibrant._results.table import text_hash, with_copies_joined
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._stats.design import Floats, Ints
from calibrant._stats.shift import outliers, separation

# Were half of the outputs just as before, and half plainly new, no classifier could do better than this.
_MOVED_AUC = 0.75
_PLAINLY_NEW_AUC = 0.98
_MANY_NEW = 0.25  # of the outputs. So many that are like none of the known ones are a move too.
_STANDARD_ERRORS = 3.0  # by which either must also pass what chance gives, which matters in a small set
_NEARLY_ALL = 0.75

MOST_OUTPUTS = 300
_UNITS = 4096  # few enough that a unit's number does not give away its group's name
_MOST_CHARACTERS = 4_000
_MOST_SOURCE_CHARACTERS = 20_000
_LONGEST_COURTESY = 80  # in bytes, which say about as much in any script
_LONGEST_LABEL = 30
_PADDING = 40  # characters that are added to each text, so that a short one is not all noise
_MOST_CHANGES = 3


class _Feature(NamedTuple):
    blur: float  # a difference that another topic or a small edit of the prompt may well make
    less: str
    more: str


# Records store these by name. To measure one in another way, give it another name.
_FEATURES = {
    "length": _Feature(0.15, "are shorter", "are longer"),
    "sentence_length": _Feature(0.15, "have shorter sentences", "have longer sentences"),
    "word_length": _Feature(0.4, "use shorter words", "use longer words"),
    "copied_words": _Feature(0.1, "use more words of their own", "use fewer words of their own"),
    "copied_pairs": _Feature(0.05, "copy less from their input", "copy more from their input"),
    "copied_phrases": _Feature(0.04, "copy less from their input", "copy more from their input"),
    "copied_passages": _Feature(0.04, "copy less from their input", "copy more from their input"),
    "copied_from": _Feature(0.04, "draw on earlier parts of the input", "draw on later parts of the input"),
    "repeats": _Feature(0.02, "repeat themselves less", "repeat themselves more"),
    "capitals": _Feature(0.04, "have fewer capitals", "have more capitals"),
    "digits": _Feature(0.04, "have fewer numbers", "have more numbers"),
    "punctuation": _Feature(0.015, "have less punctuation", "have more punctuation"),
    "markup": _Feature(0.02, "have less markup or code", "have more markup or code"),
    "lines": _Feature(0.5, "have fewer lines", "have more lines"),
    "questions": _Feature(0.2, "ask fewer questions", "ask more questions"),
    "unfinished": _Feature(0.5, "end in mid-sentence less often", "end in mid-sentence more often"),
    "english": _Feature(0.05, "have fewer common English words", "have more common English words"),
    "script": _Feature(0.3, "are in another script", "are in another script"),
    "steps": _Feature(0.2, "take fewer steps", "take more steps"),
    "tool_calls": _Feature(0.2, "call fewer tools", "call more tools"),
}
_BLURS = np.array([feature.blur for feature in _FEATURES.values()])

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han put no spaces between words, so a character counts as one.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff"  # `\w` lacks vowel signs
WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]+|[{_MARKS}]+)+")
_SENTENCE_END = re.compile(r"(?<=[.!?:؟।])(?![.!?0-9A-Za-z/])|(?<=[。\n])")
_ENGLISH = {"the", "and", "of", "to", "is", "was", "are", "that", "it", "for", "with", "you", "have", "this"}
_MARKUP = "#*_`|<>{}[]=\\"


@dataclass(frozen=True)
class Profile(Model):
    """A row of numbers for each of some outputs: its unit, and then its `features` in hundredths."""

    features: tuple[str, ...]
    rows: tuple[str, ...]

    def __post_init__(self) -> None:
        is_row = re.compile(rf"\d{{1,9}}( -?\d{{1,9}}){{{len(self.features)}}}").fullmatch
        if not (self.rows and all(map(is_row, self.rows)) and set(self.features) >= _FEATURES.keys()):
            raise ValueError("the profile is damaged")

    def arrays(self) -> tuple[Floats, Ints]:
        """The features, as multiples of their blurs, and the units."""
        numbers = np.array([row.split() for row in self.rows], dtype=np.intp)
        columns = [1 + self.features.index(name) for name in _FEATURES]
        return numbers[:, columns] / 100 / _BLURS, numbers[:, 0]


@dataclass(frozen=True)
class Shift(Model):
    """How far outputs are from those that they were tested against."""

    moved: bool
    auc: float  # how well the two sets can be told apart, from 0.5 (not at all) to 1
    changes: tuple[str, ...] = ()  # where they have moved, the clearest first
    share: Omittable[float | None] = None  # of the outputs, where only a part of them has moved

    @property
    def account(self) -> str:
        """`they are about 2.1 times as long, and copy more from their input`."""
        *others, last = self.changes or ("differ in several small ways",)
        they = f"{self.share:.0%} of them" if self.share else "they"
        return f"{they} {', '.join(others)}, and {last}" if others else f"{they} {last}"


def profile_of(rubric: Rubric, items: Iterable[Item]) -> Profile | None:
    """None where the items have no outputs, or the rubric has only metrics.

    Of many items it takes some by a hash, so that they are the same in any order and in two runs of one set.
    """
    judged = [criterion for criterion in rubric.criteria if criterion.judged]
    values, groups, texts = [], [], []
    for item in heapq.nsmallest(MOST_OUTPUTS, items if judged else (), key=lambda one: text_hash(one.id)):
        if outputs := _outputs(item, judged):
            source = _source(item)
            features = _features(outputs, source, len(item.fields.get("tool_calls", ())))
            values.append([round(100 * features[name]) for name in _FEATURES])
            groups.append(text_hash(item.group or item.id))
            texts.append(text_hash(source or item.id, *outputs, *images_of(item)))
    if not values:
        return None
    units = with_copies_joined(np.array(groups), np.array(texts)) % _UNITS
    rows = sorted([int(unit), *row] for unit, row in zip(units, values, strict=True))
    return Profile(tuple(_FEATURES), tuple(" ".join(map(str, row)) for row in rows))


def _outputs(item: Item, judged: Sequence[Criterion]) -> list[str]:
    """What the app wrote: each step where steps are judged, else the output, else the columns in `uses`."""
    has_steps = "steps" in item.fields and "output" not in item.fields
    if (has_steps or any(criterion.each for criterion in judged)) and (steps := steps_of(item)):
        return [step.fields.get("output", "") for step in steps]
    if "output" in item.fields:
        return [item.fields["output"]]
    names = sorted({name for criterion in judged for name in criterion.uses or ()} - set(JUDGED_FIELDS))
    return [as_text(value) for value in map(item.get, names) if value is not None]


def _source(item: Item) -> str:
    """What the app was given."""
    given = [item.fields.get("input", ""), *item.fields.get("context", ())]
    given += [turn.text for turn in item.fields.get("messages", ()) if turn.role in ("user", "tool")]
    return "\n".join(given)[:_MOST_SOURCE_CHARACTERS]


def _features(outputs: Sequence[str], source: str, tool_calls: int) -> dict[str, float]:
    """Counts are logarithms. Shares are damped in a short text, where one character would swing them."""
    whole = "\n".join(outputs).strip()
    if len(whole.encode(errors="replace")) <= _LONGEST_LABEL:
        whole = whole[:1]  # the mix of classes or short answers goes by the day, so only the script counts
    start = unicodedata.normalize("NFKC", whole[:_MOST_CHARACTERS]).replace("\r\n", "\n")
    sentences = _without_courtesies(_SENTENCE_END.split(start))
    text = "".join(sentences).strip()
    words = WORD.findall(text.casefold())
    given = WORD.findall(unicodedata.normalize("NFKC", source).casefold())
    characters, some_words = len(text) + _PADDING, len(words) + 8
    sentence_count = sum(bool(WORD.search(sentence)) for sentence in sentences) or 1

    def copied(size: int) -> float:
        own = Counter(_runs(words, size))
        return sum(own[run] for run in own.keys() & _runs(given, size)) / some_words

    place_of = dict(zip(_runs(given, 2), itertools.count()))
    places = [place_of[pair] / len(given) for pair in _runs(words, 2) if pair in place_of]
    kinds = Counter("markup" if one in _MARKUP else unicodedata.category(one) for one in text)
    letters = [math.log2(ord(character)) for character in text if character.isalpha()]
    return {
        "length": math.log(characters + len(whole[_MOST_CHARACTERS:])),
        "sentence_length": math.log(len(words) / sentence_count + 8),
        "word_length": (sum(min(len(word), 15) for word in words) + 4 * 8) / some_words,
        "copied_words": copied(1),
        "copied_pairs": len(places) / some_words,
        "copied_phrases": copied(4),
        "copied_passages": copied(16),
        "copied_from": (sum(places) + 4) / (len(places) + 8),
        "repeats": (len(words[1:]) - len(set(_runs(words, 2)))) / some_words,
        "capitals": kinds["Lu"] / characters,
        "digits": kinds["Nd"] / characters,
        "punctuation": sum(count for kind, count in kinds.items() if kind[0] == "P") / characters,
        "markup": (kinds["markup"] + kinds["So"]) / characters,
        "lines": math.log(1 + sum(bool(line.strip()) for line in text.splitlines())),
        "questions": (text.count("?") + text.count("؟")) / (sentence_count + 1),
        "unfinished": text[-1:].isalnum() * len(words) / some_words,
        "english": sum(word in _ENGLISH for word in words) / some_words,
        "script": sum(letters) / len(letters) if letters else math.log2(ord("m")),
        "steps": math.log(1 + len(outputs)),
        "tool_calls": math.log(1 + tool_calls),
    }


def _without_courtesies(sentences: list[str]) -> list[str]:
    """Less the short ones at either end, while half is left. A greeting or sign-off makes no new kind."""
    kept = deque(sentences)
    spare = sum(map(len, sentences)) / 2
    for end in (-1, 0):
        while len(kept[end].encode(errors="replace")) <= _LONGEST_COURTESY and len(kept[end]) < spare:
            spare -= len(kept[end])
            del kept[end]
    return list(kept)


def _runs(words: Sequence[str], size: int) -> Iterable[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(size)), strict=False)


def shift_from(known: Iterable[Profile | None], profile: Profile | None, share: float = 1.0) -> Shift | None:
    """The shift from the `known` profiles. None where there is nothing to compare.

    A slice is meant to stand out from the rest. So, given its `share` of the run, it has moved only where
    it is less than half as common among the known outputs.
    """
    if profile is None:
        return None
    new, new_units = profile.arrays()
    olds = [one.arrays() for one in known if one]
    tests = [(found, old) for old, units in olds if (found := separation(old, new, units, new_units))]
    if not tests:
        return None
    found, nearest = min(tests, key=lambda test: test[0].auc)
    auc, by_chance = round(max(found.auc, 0.5), 3), _STANDARD_ERRORS * found.chance
    most = min(1 - (1 - _MOVED_AUC) * share, _PLAINLY_NEW_AUC)
    all_moved = auc > max(most, 0.5 + by_chance)

    is_new = np.all([outliers(old, new, units, new_units, share) for old, units in olds], axis=0)
    part = round(float(is_new.mean()), 2)
    part_moved = part > max(_MANY_NEW, by_chance)
    if not (all_moved or part_moved):
        return Shift(False, auc)
    # That part alone gives an AUC of a half plus half its share. With well over that, the rest has moved too.
    if part_moved and part < _NEARLY_ALL and auc < 0.6 + part / 2:
        return Shift(True, auc, _changes(nearest, new[is_new]), part)
    return Shift(True, auc, _changes(nearest, new))


def _changes(old: Floats, new: Floats) -> tuple[str, ...]:
    """In words, for the features whose means are furthest apart."""
    spreads = np.sqrt(1 + (old.var(axis=0) + new.var(axis=0)) / 2)
    gaps = dict(zip(_FEATURES, (new.mean(axis=0) - old.mean(axis=0)) / spreads, strict=True))
    length = list(_FEATURES).index("length")
    before, after = (np.exp(_BLURS[length] * rows[:, length].mean()) - _PADDING for rows in (old, new))
    # Either of these changes all else.
    if abs(gaps["script"]) > 2:
        return (_FEATURES["script"].more,)
    if after < 2 and before > _LONGEST_LABEL:
        return ("are far shorter, with a few words or none",)

    least = max(0.4, max(map(abs, gaps.values())) / 3)
    phrases = {}
    for name in sorted(gaps, key=lambda name: -abs(gaps[name])):
        if abs(gaps[name]) >= least:
            phrases[name] = _FEATURES[name].more if gaps[name] > 0 else _FEATURES[name].less
    if "length" in phrases and min(before, after) > _LONGEST_LABEL:
        times = after / before
        how = f"{times:.1f} times as long" if times > 1 else f"{1 - times:.0%} shorter"
        phrases["length"] = f"are about {how}"
    return tuple(dict.fromkeys(phrases.values()))[:_MOST_CHANGES]
