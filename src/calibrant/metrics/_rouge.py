"""ROUGE (Lin, 2004), by rouge-score, with a tokenizer that reads any script."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from statistics import fmean
from typing import ClassVar, Literal

from calibrant._data.item import Item
from calibrant.metrics._check import Measurement, ReferenceCheck, UnmeasurableError
from calibrant.metrics._fields import references_of, text_of
from calibrant.metrics._words import words

Measure = Literal["f", "precision", "recall"]
References = Literal["best", "mean", "first"]

# rouge-score holds the whole table of the longest common subsequence in memory.
MOST_WORD_PAIRS = 50_000_000


@cache
def _stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer

    return lru_cache(maxsize=100_000)(PorterStemmer().stem)


@dataclass(frozen=True)
class _Tokenizer:
    stem: bool

    def tokenize(self, text: str) -> list[str]:
        if not self.stem:
            return words(text)
        stem = _stemmer()
        tokens = []
        for word in words(text):
            if len(word) > 3 and word.isascii():
                tokens.append(stem(word))
            else:
                tokens.append(word)
        return tokens


class _Rouge(ReferenceCheck):
    kind: ClassVar[str]

    measure: Measure = "f"
    stem: bool = True
    references: References = "best"

    def run(self, item: Item) -> Measurement:
        from rouge_score.rouge_scorer import RougeScorer

        output = text_of(item, self.field)
        references = references_of(item, self.against)
        if self.references == "first":
            references = references[:1]
        self.check_size(output, references)
        scorer = RougeScorer([self.kind], tokenizer=_Tokenizer(self.stem))
        scores = [scorer.score(reference, output)[self.kind] for reference in references]
        if self.references == "best":
            scores = [max(scores, key=lambda score: score.fmeasure)]
        means = {
            "precision": fmean(score.precision for score in scores),
            "recall": fmean(score.recall for score in scores),
            "f": fmean(score.fmeasure for score in scores),
        }
        reason = ", ".join(f"{name} {mean:.3f}" for name, mean in means.items())
        return Measurement(means[self.measure], reason)

    def check_size(self, output: str, references: list[str]) -> None:
        """Counting n-grams takes linear time, so any size will do."""


class Rouge1(_Rouge):
    name = "rouge_1"
    description = "Words shared with the reference (ROUGE-1)."
    kind = "rouge1"


class Rouge2(_Rouge):
    name = "rouge_2"
    description = "Word pairs shared with the reference (ROUGE-2)."
    kind = "rouge2"


class RougeL(_Rouge):
    name = "rouge_l"
    description = "Longest run of words, gaps allowed, shared with the reference (ROUGE-L)."
    kind = "rougeL"

    def check_size(self, output: str, references: list[str]) -> None:
        if len(output) * max(map(len, references)) <= MOST_WORD_PAIRS:
            return
        output_words = len(words(output))
        reference_words = max(len(words(reference)) for reference in references)
        if output_words * reference_words > MOST_WORD_PAIRS:
            raise UnmeasurableError(
                f"{output_words:,} words against {reference_words:,} is past rouge_l's limit of "
                f"{MOST_WORD_PAIRS:,} word pairs; rouge_1 and rouge_2 have no limit"
            )
