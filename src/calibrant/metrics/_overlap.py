"""Metrics that count the words or characters which an output shares with its references.

ROUGE (Lin, 2004) is rouge-score's, with a tokenizer that reads any script. BLEU (Papineni et al., 2002) is
sacrebleu's, chrF (Popović, 2015) is made from sacrebleu's n-grams, and METEOR is nltk's.
"""

import string
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import cache, lru_cache
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import Any, Literal

import regex
from pydantic import Field

from calibrant._errors import CalibrantError
from calibrant.metrics._fields import UNSPACED, UnmeasurableError, words
from calibrant.metrics._metric import Comparison, Details, Groups, Measure, Measurement, corpus_figures

# rouge-score holds the whole table of the longest common subsequence in memory.
MOST_WORD_PAIRS = 50_000_000

# sacrebleu's other tokenizers download a model or need a native dictionary.
Tokenize = Literal["auto", "13a", "intl", "zh", "char", "none"]

_CHRF_CHARACTER_ORDER = 6
_CHRF_BETA = 2

_LETTER = regex.compile(r"\p{L}")
_HAN = regex.compile(r"\p{Han}")
_UNSPACED = regex.compile(f"[{UNSPACED}]")


# ROUGE


@cache
def _stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer

    return lru_cache(maxsize=100_000)(PorterStemmer().stem)


def _stems(text: str) -> list[str]:
    stem = _stemmer()
    return [stem(word) if len(word) > 3 and word.isascii() else word for word in words(text)]


def _check_size(output: str, references: list[str]) -> None:
    if len(output) * max(map(len, references)) <= MOST_WORD_PAIRS:
        return  # without the cost of finding the words
    output_words, reference_words = len(words(output)), max(len(words(one)) for one in references)
    if output_words * reference_words > MOST_WORD_PAIRS:
        raise UnmeasurableError(
            f"{output_words:,} words against {reference_words:,} is past rouge_l's limit of "
            f"{MOST_WORD_PAIRS:,} word pairs; rouge_1 and rouge_2 have no limit"
        )


class _Rouge(Comparison):
    figure: Measure = Field("f", alias="measure")
    stem: bool = True
    references: Literal["best", "mean", "first"] = "best"

    def compare(self, output: str, references: list[str]) -> Measurement:
        from rouge_score.rouge_scorer import RougeScorer

        if self.references == "first":
            references = references[:1]
        kind = {"rouge_1": "rouge1", "rouge_2": "rouge2", "rouge_l": "rougeL"}[self.name]
        if kind == "rougeL":
            _check_size(output, references)
        scorer = RougeScorer([kind], tokenizer=SimpleNamespace(tokenize=_stems if self.stem else words))
        scores = [scorer.score(reference, output)[kind] for reference in references]
        if self.references == "best":
            scores = [max(scores, key=lambda score: score.fmeasure)]
        means = {
            "precision": fmean(score.precision for score in scores),
            "recall": fmean(score.recall for score in scores),
            "f": fmean(score.fmeasure for score in scores),
        }
        reason = ", ".join(f"{name} {mean:.3f}" for name, mean in means.items())
        return Measurement(means[self.figure], reason)


class Rouge1(_Rouge, name="rouge_1"):
    """Words shared with the reference (ROUGE-1)."""


class Rouge2(_Rouge, name="rouge_2"):
    """Word pairs shared with the reference (ROUGE-2)."""


class RougeL(_Rouge, name="rouge_l"):
    """Longest run of words, gaps allowed, shared with the reference (ROUGE-L)."""


# The metrics of translation: BLEU, chrF and METEOR


def _tokenizer_for(choice: Tokenize, references: Sequence[str]) -> str:
    """`13a` sees a Chinese, Japanese or Thai sentence as one word, so `auto` looks at the script."""
    if choice != "auto":
        return choice
    text = " ".join(references)
    unspaced = len(_UNSPACED.findall(text))
    if unspaced * 5 <= len(_LETTER.findall(text)):
        return "13a"
    if len(_HAN.findall(text)) >= 0.9 * unspaced:
        return "zh"
    return "char"


@cache
def _bleu(tokenize: str, lowercase: bool = False) -> Any:
    from sacrebleu.metrics.bleu import BLEU

    return BLEU(tokenize=tokenize, lowercase=lowercase, effective_order=True)


def _tokens(text: str, tokenize: str, lowercase: bool) -> list[str]:
    return str(_bleu(tokenize).tokenizer(text.lower() if lowercase else text)).split()


def _share(percent: float) -> float:
    # A perfect BLEU comes out of exp(log) a hair over 100.
    return min(1.0, percent / 100)


def _counts(details: Details) -> Any:
    import numpy as np

    return np.array([detail["counts"] for detail in details], dtype=float)


class Bleu(Comparison, name="bleu"):
    """Precision of 1- to 4-word sequences against the references (BLEU)."""

    tokenize: Tokenize = "auto"
    lowercase: bool = False
    implementation: Literal["sacrebleu", "nltk"] = "sacrebleu"
    # nltk's methods 5 to 7 can exceed 1 or fail on short text.
    smoothing: int | None = Field(None, ge=1, le=4)

    def prepare(self, folder: Path) -> None:
        if self.smoothing is not None and self.implementation != "nltk":
            raise CalibrantError("`smoothing` picks one of nltk's methods. Add `implementation: nltk`.")

    def compare(self, output: str, references: list[str]) -> Measurement:
        tokenize = _tokenizer_for(self.tokenize, references)
        bleu = _bleu(tokenize, self.lowercase).sentence_score(output, references)
        detail = {"counts": [bleu.sys_len, bleu.ref_len, *bleu.counts, *bleu.totals], "tokenize": tokenize}
        if self.implementation == "sacrebleu":
            return Measurement(_share(bleu.score), detail=detail)

        from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

        output_tokens = _tokens(output, tokenize, self.lowercase)
        reference_tokens = [_tokens(reference, tokenize, self.lowercase) for reference in references]
        smooth = getattr(SmoothingFunction(), f"method{self.smoothing or 1}")
        score = sentence_bleu(reference_tokens, output_tokens, smoothing_function=smooth)
        return Measurement(float(score), detail=detail)

    @classmethod
    def summarise(cls, details: Details, groups: Groups) -> dict[str, Any]:
        from sacrebleu.metrics.bleu import BLEU

        def figures(sums: Sequence[float]) -> dict[str, float]:
            length, reference_length, *ngrams = map(round, sums)
            matches, totals = ngrams[:4], ngrams[4:]
            bleu = BLEU.compute_bleu(matches, totals, length, reference_length, smooth_method="exp")
            return {"corpus_bleu": _share(bleu.score)}

        tokenizers = ", ".join(sorted({detail["tokenize"] for detail in details}))
        return {**corpus_figures(_counts(details), groups, figures), "tokenize": tokenizers}


class Chrf(Comparison, name="chrf"):
    """F-score of character sequences shared with the reference (chrF)."""

    word_order: int = Field(0, ge=0, le=6)  # 2 gives chrF++
    lowercase: bool = False

    def compare(self, output: str, references: list[str]) -> Measurement:
        written = self._ngrams(output)
        candidates = [_chrf_counts(written, self._ngrams(reference)) for reference in references]
        counts = max(candidates, key=_chrf)
        return Measurement(_chrf(counts), detail={"counts": counts})

    def _ngrams(self, text: str) -> list[Counter[str]]:
        from sacrebleu.metrics.helpers import extract_all_char_ngrams, extract_word_ngrams

        if self.lowercase:
            text = text.lower()
        ngrams = extract_all_char_ngrams(text, _CHRF_CHARACTER_ORDER)
        for order in range(1, self.word_order + 1):
            ngrams.append(extract_word_ngrams(_chrf_words(text), order))
        return ngrams

    @classmethod
    def summarise(cls, details: Details, groups: Groups) -> dict[str, Any]:
        return corpus_figures(_counts(details), groups, lambda sums: {"corpus_chrf": _chrf(sums)})


def _chrf_words(text: str) -> list[str]:
    """chrF++ parts one punctuation mark from a word: the last character, or else the first."""
    words = []
    for word in text.split():
        if len(word) > 1 and word[-1] in string.punctuation:
            words += [word[:-1], word[-1]]
        elif len(word) > 1 and word[0] in string.punctuation:
            words += [word[0], word[1:]]
        else:
            words.append(word)
    return words


def _chrf_counts(output: Sequence[Counter[str]], reference: Sequence[Counter[str]]) -> list[int]:
    """For each order: the n-grams of the output, of the reference, and of both.

    The corpus figure is made from these, and sacrebleu's public results do not hold them.
    """
    counts = []
    for written, wanted in zip(output, reference, strict=True):
        counts += [written.total() if wanted else 0, wanted.total(), (written & wanted).total()]
    return counts


def _chrf(counts: Sequence[float]) -> float:
    """As in sacrebleu, precision and recall are averaged over the orders that both texts have."""
    orders = [counts[start : start + 3] for start in range(0, len(counts), 3)]
    ratios = [(shared / written, shared / wanted) for written, wanted, shared in orders if written and wanted]
    if not any(precision for precision, _ in ratios):
        return 0.0
    precision, recall = (sum(column) / len(ratios) for column in zip(*ratios, strict=True))
    weight = _CHRF_BETA**2
    return _share(100 * ((1 + weight) * precision * recall / (weight * precision + recall)))


def _wordnet() -> Any:
    """nltk's WordNet, where its data is installed. Nothing is downloaded."""
    from nltk.corpus import wordnet

    try:
        with warnings.catch_warnings(action="ignore"):  # of multilingual data that METEOR does not use
            wordnet.ensure_loaded()
    except LookupError:
        install = "python -m nltk.downloader wordnet omw-1.4"
        raise CalibrantError(f"`meteor` needs WordNet, and nltk cannot find it. Run: {install}") from None
    return wordnet


class Meteor(Comparison, name="meteor"):
    """Words aligned with the reference by form, stem or synonym, in order (METEOR)."""

    wordnet: bool | None = None  # by default, where it is installed
    tokenize: Tokenize = "auto"

    _synonyms: bool = False

    def prepare(self, folder: Path) -> None:
        with nullcontext() if self.wordnet else suppress(CalibrantError):
            self._synonyms = self.wordnet is not False and _wordnet() is not None

    @property
    def variant(self) -> str:
        return "with WordNet" if self._synonyms else "without WordNet"

    def compare(self, output: str, references: list[str]) -> Measurement:
        from nltk.translate.meteor_score import meteor_score

        synonyms = _wordnet() if self._synonyms else SimpleNamespace(synsets=lambda word: ())
        tokenize = _tokenizer_for(self.tokenize, references)
        output_tokens = _tokens(output, tokenize, lowercase=True)
        reference_tokens = [_tokens(reference, tokenize, lowercase=True) for reference in references]
        score = meteor_score(reference_tokens, output_tokens, wordnet=synonyms)
        return Measurement(score, detail={"wordnet": self._synonyms})

    @classmethod
    def summarise(cls, details: Details, groups: Groups) -> dict[str, Any]:
        return {"wordnet": all(detail["wordnet"] for detail in details)}
