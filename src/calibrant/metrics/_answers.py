"""Metrics for closed answers and for the form of a text."""

import string
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Literal

import regex
from pydantic import Field

from calibrant._data.item import Item
from calibrant._errors import CalibrantError, excerpt, listed
from calibrant.metrics._check import Check, Measurement, OptionText, OptionTexts, ReferenceCheck
from calibrant.metrics._fields import references_of, text_of
from calibrant.metrics._patterns import compiled, find
from calibrant.metrics._words import UNSPACED, fold, normalised

MatchMode = Literal["all", "any", "none"]
LengthUnit = Literal["words", "characters", "lines"]

_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}_]--[{UNSPACED}]]"
# A number keeps its sign, points and commas, so that 429 is not found in -429, 429.5 or 1,429; and "can" is
# not found in "can't".
_TOKEN = regex.compile(
    rf"(?:(?<![\w.)-])-?\.?(?=\d))?{_LETTER}++"
    rf"(?:(?:(?<=\d)[.,](?=\d)|(?<=[nN])'(?=[tT]\b)){_LETTER}++)*+|\S\p{{M}}*",
    regex.V1,
)
_UNSPACED = regex.compile(rf"[{UNSPACED}]\p{{M}}*")
_COUNTED_WORD = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^\s{UNSPACED}]+")
_PUNCTUATION = regex.compile(rf"[\p{{P}}{regex.escape(string.punctuation)}]")
_ARTICLE = regex.compile(r"\b(?:a|an|the)\b")


class ExactMatch(ReferenceCheck):
    name = "exact_match"
    description = "The output equals a reference, strictly or apart from case and space."

    normalise: bool = False

    def run(self, item: Item) -> Measurement:
        output = text_of(item, self.field)
        references = references_of(item, self.against, allow_blank=True)
        if output in references:
            return Measurement(1.0)
        if normalised(output) in map(normalised, references):
            return Measurement(float(self.normalise), "differs only in case or space")
        return Measurement(0.0, f"expected {excerpt(references[0])!r}")


class Contains(ReferenceCheck):
    name = "contains"
    description = "The output holds given words, or a reference, as whole tokens."

    text: OptionTexts | None = None
    match: MatchMode | None = None  # by default all of `text`, or any of the references
    ignore_case: bool = True

    def prepare(self, folder: Path) -> None:
        if self.text and "against" in self.model_fields_set:
            raise CalibrantError("`contains` takes `text` or `against`, not both. Remove one.")
        if not all(phrase.strip() for phrase in self.text or ()):
            raise CalibrantError("`contains`: a `text` is blank. Give the words to look for.")

    @property
    def needs(self) -> tuple[str, ...]:
        if self.text:
            return (self.field,)
        return super().needs

    def run(self, item: Item) -> Measurement:
        output = self._spaced(text_of(item, self.field))
        phrases = self.text or references_of(item, self.against)
        found = [phrase for phrase in phrases if self._spaced(phrase) in output]
        missing = [phrase for phrase in phrases if phrase not in found]
        default_match = "all" if self.text else "any"
        match = self.match or default_match
        holds = {"all": not missing, "any": bool(found), "none": not found}[match]
        if not found or (match == "all" and missing):
            reason = f"missing: {listed(map(excerpt, missing), 5)}"
        else:
            reason = f"found: {listed(map(excerpt, found), 5)}"
        return Measurement(float(holds), reason)

    def _spaced(self, text: str) -> str:
        text = fold(text) if self.ignore_case else unicodedata.normalize("NFC", text)
        # Models write the typographic apostrophe and minus where people type the plain ones.
        tokens = _TOKEN.findall(text.replace("’", "'").replace("−", "-"))
        return f" {' '.join(tokens)} "


class Regex(Check):
    name = "regex"
    description = "The output matches a regular expression."

    pattern: OptionText
    full: bool = False
    ignore_case: bool = False
    absent: bool = False

    def prepare(self, folder: Path) -> None:
        compiled(self.pattern)

    def run(self, item: Item) -> Measurement:
        flags = regex.IGNORECASE if self.ignore_case else 0
        match = find(self.pattern, text_of(item, self.field), flags=flags, full=self.full)
        if match is None:
            return Measurement(float(self.absent), "no match")
        return Measurement(float(not self.absent), f"matched {excerpt(match)!r}")


def count(text: str, unit: LengthUnit) -> int:
    """Words are what stands between spaces and holds a letter or digit. Blank lines are not lines."""
    if unit == "characters":
        return len(unicodedata.normalize("NFC", text))
    if unit == "lines":
        return sum(bool(line.strip()) for line in text.splitlines())
    return sum(any(map(str.isalnum, word)) for word in _COUNTED_WORD.findall(text))


class Length(Check):
    name = "length"
    description = "The output's length in words, characters or lines is within limits."

    min: int | None = Field(None, ge=0)
    max: int | None = Field(None, ge=0)
    unit: LengthUnit = "words"

    def prepare(self, folder: Path) -> None:
        if self.min is None and self.max is None:
            raise CalibrantError("`length` needs `min`, `max` or both, such as `with: {max: 120}`.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise CalibrantError(f"`length`: `min` ({self.min}) is above `max` ({self.max}). Swap them.")

    def run(self, item: Item) -> Measurement:
        length = count(text_of(item, self.field), self.unit)
        within = length >= (self.min or 0) and (self.max is None or length <= self.max)
        return Measurement(float(within), f"{self.unit}: {length:,}")


def _answer_tokens(text: str) -> Counter[str]:
    bare = _ARTICLE.sub(" ", _PUNCTUATION.sub("", fold(text)))
    return Counter(_UNSPACED.sub(r" \g<0> ", bare).split())


class TokenF1(ReferenceCheck):
    """SQuAD's F1 (Rajpurkar et al., 2016), reading punctuation and words in any script.

    SQuAD scores two answers that normalise to nothing as equal, so the options "A" and "The" would match
    each other and the empty string. Here such answers must be the same text.
    """

    name = "token_f1"
    description = "F1 of the words shared with the best reference, as in SQuAD."

    def run(self, item: Item) -> Measurement:
        output = text_of(item, self.field)
        references = references_of(item, self.against, allow_blank=True)
        output_tokens = _answer_tokens(output)

        def f1(reference: str) -> float:
            reference_tokens = _answer_tokens(reference)
            if not output_tokens and not reference_tokens:
                return float(_bare(output) == _bare(reference))
            shared = output_tokens & reference_tokens
            return 2 * shared.total() / (output_tokens.total() + reference_tokens.total())

        return Measurement(max(map(f1, references)))


def _bare(text: str) -> str:
    return normalised(_PUNCTUATION.sub("", text)) or text.strip()
