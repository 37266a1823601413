"""Metrics for closed answers: a text, a set of things, or one class out of several."""

import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import regex
from pydantic import Field

from calibrant._data.item import Item, as_text
from calibrant._errors import CalibrantError, excerpt, listed
from calibrant._stats.figure import Figure
from calibrant.metrics import _fields as fields
from calibrant.metrics._fields import UNSPACED, UnmeasurableError, fold, normalised
from calibrant.metrics._metric import (
    Comparison,
    Details,
    Groups,
    Measurement,
    OptionText,
    OptionTexts,
    corpus_figures,
)

_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}_]--[{UNSPACED}]]"
# A number keeps its sign, points and commas, so that 429 is not found in -429, 429.5 or 1,429; and "can" is
# not found in "can't".
_TOKEN = regex.compile(
    rf"(?:(?<![\w.)-])-?\.?(?=\d))?{_LETTER}++"
    rf"(?:(?:(?<=\d)[.,](?=\d)|(?<=[nN])'(?=[tT]\b)){_LETTER}++)*+|\S\p{{M}}*",
    regex.V1,
)
# What Korean attaches to the end of a word: particles, the copula, and the verbs that a noun makes.
_PARTICLES = """은 는 이 가 을 를 의 에 에서 에게 한테 께 께서 로 으로 로서 으로서 로써 으로써 와 과 랑 이랑
    도 부터 까지 보다 처럼 만큼 마다 밖에 조차 마저 뿐 쯤 씩 들 님 나 이나 든지 이든지 라도 이라도
    란 이란 라고 이라고 라는 이라는 요 야 다"""
_ENDINGS = """입니 이다 이며 이고 이었 이에 이야 이라 이지 이죠 이므 인데 인가 인지 일까 였 예요
    합니 했 해요 해서 하[는다고여] 됩니 됐 되[는고었어] 돼"""
_SUFFIX = (
    rf"(?:{'|'.join(_PARTICLES.split())}|(?<!\d)만){{0,3}}(?:(?:{'|'.join(_ENDINGS.split())})\p{{Hangul}}*)?"
)
# What Arabic and Hebrew attach to its start: "and", prepositions and the article.
_PREFIX = r"(?:[وف]?(?:لل|[بكل]?(?:ال)?)(?=\p{Arabic}{3})|ו?ש?[בכלמ]?ה?(?=\p{Hebrew}{3}))?"
_UNSPACED = regex.compile(rf"[{UNSPACED}]\p{{M}}*")
_PUNCTUATION = regex.compile(rf"[\p{{P}}{regex.escape(string.punctuation)}]")
_ARTICLE = regex.compile(r"\b(?:a|an|the)\b")
_MOST_CLASSES_LISTED = 200


def _some(texts: Sequence[str]) -> str:
    return listed(map(excerpt, texts), 5)


class ExactMatch(Comparison, name="exact_match"):
    """The output equals a reference, strictly or apart from case and space."""

    allows_blank = True

    normalise: bool = False

    def compare(self, output: str, references: list[str]) -> Measurement:
        if output in references:
            return Measurement(1.0)
        if normalised(output) in map(normalised, references):
            return Measurement(float(self.normalise), "differs only in case or space")
        return Measurement(0.0, f"expected {excerpt(references[0])!r}")


class Contains(Comparison, name="contains"):
    """The output holds given words, or a reference, as whole tokens."""

    positional = ("output", "text")

    text: OptionTexts | None = None
    match: Literal["all", "any", "none"] | None = None  # by default all of `text`, or any of the references
    ignore_case: bool = True

    def prepare(self, folder: Path) -> None:
        if self.text and "against" in self.model_fields_set:
            raise CalibrantError("`contains` takes `text` or `against`, not both. Remove one.")
        if not all(phrase.strip() for phrase in self.text or ()):
            raise CalibrantError("`contains`: a `text` is blank. Give the words to look for.")

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.field,) if self.text else super().needs

    def run(self, item: Item) -> Measurement:
        output = self._spaced(fields.text_of(item, self.field))
        phrases = self.text or fields.references_of(item, self.against)
        found = [phrase for phrase in phrases if _holds(output, self._spaced(phrase))]
        missing = [phrase for phrase in phrases if phrase not in found]
        match = self.match or ("all" if self.text else "any")
        holds = {"all": not missing, "any": bool(found), "none": not found}[match]
        if not found or (match == "all" and missing):
            return Measurement(float(holds), f"missing: {_some(missing)}")
        return Measurement(float(holds), f"found: {_some(found)}")

    def _spaced(self, text: str) -> str:
        text = fold(text) if self.ignore_case else unicodedata.normalize("NFC", text)
        # Models write the typographic apostrophe and minus where people type the plain ones.
        tokens = _TOKEN.findall(text.replace("’", "'").replace("−", "-"))
        return f" {' '.join(tokens)} "


def _holds(output: str, phrase: str) -> bool:
    """Both have a space around each token. Some languages write a particle as part of its word."""
    if phrase in output or output.isascii():
        return phrase in output
    return regex.search(f" {_PREFIX}{regex.escape(phrase.strip())}{_SUFFIX} ", output) is not None


def _bare(text: str) -> str:
    return normalised(_PUNCTUATION.sub("", text)) or text.strip()


def _answer_tokens(text: str) -> Counter[str]:
    bare = _ARTICLE.sub(" ", _PUNCTUATION.sub("", fold(text)))
    return Counter(_UNSPACED.sub(r" \g<0> ", bare).split())


class TokenF1(Comparison, name="token_f1"):
    """F1 of the words shared with the best reference, as in SQuAD.

    Unlike Rajpurkar et al. (2016), it reads any script, and two answers that normalise to nothing must be the
    same text. Otherwise the options "A" and "The" would match each other and the empty string.
    """

    allows_blank = True

    def compare(self, output: str, references: list[str]) -> Measurement:
        output_tokens = _answer_tokens(output)

        def f1(reference: str) -> float:
            reference_tokens = _answer_tokens(reference)
            if not output_tokens and not reference_tokens:
                return float(_bare(output) == _bare(reference))
            shared = output_tokens & reference_tokens
            return 2 * shared.total() / (output_tokens.total() + reference_tokens.total())

        return Measurement(max(map(f1, references)))


# Sets


class _Sets(Comparison):
    normalise: bool = True
    separator: OptionText | None = None  # for text that is not a list

    def run(self, item: Item) -> Measurement:
        given = self._members(item, self.field)
        expected = self._members(item, self.against)
        score = self.share(len(given & expected), len(given), len(expected))
        if score is None:
            return Measurement(None, f"`{self.against}` is empty")
        faults = {"missing": sorted(expected - given), "extra": sorted(given - expected)}
        reason = "; ".join(f"{fault}: {_some(members)}" for fault, members in faults.items() if members)
        return Measurement(score, reason or None)

    def _members(self, item: Item, name: str) -> set[str]:
        members = {as_text(member) for member in fields.list_of(item, name, self.separator)}
        return set(map(normalised, members)) if self.normalise else members

    def share(self, shared: int, given: int, expected: int) -> float | None:
        raise NotImplementedError


class SetPrecision(_Sets, name="set_precision"):
    """Share of the things listed in the output that are in the reference."""

    def share(self, shared: int, given: int, expected: int) -> float:
        return shared / given if given else float(not expected)


class SetRecall(_Sets, name="set_recall"):
    """Share of the things listed in the reference that are in the output."""

    def share(self, shared: int, given: int, expected: int) -> float | None:
        return shared / expected if expected else None


class SetF(_Sets, name="set_f"):
    """F-score of set precision and recall; `beta` above 1 favours recall."""

    beta: float = Field(1.0, gt=0, le=1000)

    def share(self, shared: int, given: int, expected: int) -> float:
        if shared == given == expected:
            return 1.0
        return (1 + self.beta**2) * shared / (self.beta**2 * expected + given)


# Classes


class Classification(Comparison, name="classification"):
    """The output is the right class; the summary has precision, recall and F1 by class."""

    classes: OptionTexts | None = None
    normalise: bool = True

    def prepare(self, folder: Path) -> None:
        if self.classes and len(set(map(self._key, self.classes))) < len(self.classes):
            raise CalibrantError(f"`classes` names one class twice: {listed(self.classes)}.")

    def _key(self, text: str) -> str:
        return normalised(text) if self.normalise else text

    def compare(self, output: str, references: list[str]) -> Measurement:
        if len(references) > 1:
            raise UnmeasurableError(f"`{self.against}` holds several classes, so use set_f")
        given, expected = self._key(output), self._key(references[0])
        names = {self._key(name): name for name in self.classes or ()}
        if names and expected not in names:
            raise UnmeasurableError(f"the {self.against} {excerpt(references[0])!r} is not in `classes`")
        # A wrong answer may be a whole paragraph, and its start is enough to tell it from every class.
        predicted = names.get(given) if names else given[: max(200, len(expected) + 1)] or None
        detail = {"predicted": predicted, "expected": names.get(expected, expected)}
        if given == expected:
            return Measurement(1.0, detail=detail)
        return Measurement(0.0, f"expected {excerpt(references[0])!r}", detail)

    @classmethod
    def summarise(cls, details: Details, groups: Groups) -> dict[str, Any]:
        """As scikit-learn's, with 0 for an undefined ratio, over the classes that were expected or given."""
        from calibrant._stats.intervals import mean_bounds

        expected, given = ([detail[key] for detail in details] for key in ("expected", "predicted"))
        classes = sorted({*expected, *given} - {None})
        right = [float(one == other) for one, other in zip(expected, given, strict=True)]

        def share_right(rows: Sequence[int], undefined: str = "") -> dict[str, Any]:
            if not rows:
                return Figure.undefined(undefined).to_dict()
            values = [right[row] for row in rows]
            bounds = mean_bounds(values, groups=groups and [groups[row] for row in rows])
            return Figure(fmean(values), *bounds).to_dict()

        by_class = {}
        for name in classes if len(classes) <= _MOST_CLASSES_LISTED else ():
            said, due = ([row for row, one in enumerate(side) if one == name] for side in (given, expected))
            jaccard = share_right(sorted({*said, *due}))  # F1 is 2J / (1 + J)
            by_class[name] = {
                "precision": share_right(said, "the class was never given"),
                "recall": share_right(due, "the class was never expected"),
                "f1": {key: 2 * share / (1 + share) for key, share in jaccard.items()},
                "support": len(due),
            }
        macro = corpus_figures(_class_counts(expected, given, classes), groups, _macro_figures)
        return {"accuracy": share_right(range(len(right))), **macro, "classes": by_class}


def _class_counts(expected: Sequence[str], given: Sequence[str | None], classes: Sequence[str]) -> Any:
    """A row for each answer, and three columns for each class: it was expected, given, and given rightly."""
    import numpy as np
    from scipy.sparse import coo_array

    first_column = {name: 3 * number for number, name in enumerate(classes)}
    cells = []
    for row, (wanted, answer) in enumerate(zip(expected, given, strict=True)):
        for offset, name in enumerate((wanted, answer, wanted if answer == wanted else None)):
            if name is not None:
                cells.append((row, first_column[name] + offset))
    return coo_array((np.ones(len(cells)), np.array(cells).T), shape=(len(given), 3 * len(classes))).tocsr()


def _macro_figures(sums: Sequence[float]) -> dict[str, float]:
    """From the column sums of `_class_counts`."""
    import numpy as np

    expected, given, right = np.reshape(sums, (-1, 3)).T
    ratios = {
        "precision": right / np.maximum(given, 1),
        "recall": right / np.maximum(expected, 1),
        "f1": 2 * right / np.maximum(expected + given, 1),
    }
    seen = expected + given > 0
    return {f"macro_{name}": fmean(ratio[seen].tolist()) for name, ratio in ratios.items()}
