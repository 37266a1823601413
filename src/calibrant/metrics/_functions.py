"""The public functions. Each takes the same path as the criterion of its name, so the two cannot differ."""

from collections.abc import Sequence
from typing import Any

from calibrant._data.item import Item
from calibrant.metrics import _answers, _rouge, _translation
from calibrant.metrics._check import Check, UnmeasurableError

Reference = str | Sequence[str]


def _maybe(check: type[Check], options: dict[str, Any], **fields: object) -> float | None:
    # A DataFrame read from Parquet holds its lists as arrays.
    plain = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in fields.items()}
    return check.of(options).run(Item("", plain)).score


def _score(check: type[Check], output: object, reference: object = None, /, **options: Any) -> float:
    score = _maybe(check, options, output=output, reference=reference)
    if score is None:
        raise UnmeasurableError(f"`{check.name}` does not apply to these arguments.")
    return score


def exact_match(output: str, reference: Reference, *, normalise: bool = False) -> float:
    """1 if the output equals a reference, else 0. `normalise` ignores case and white space."""
    return _score(_answers.ExactMatch, output, reference, normalise=normalise)


def contains(
    output: str, text: Reference, *, match: _answers.Match = "all", ignore_case: bool = True
) -> float:
    """1 if the output holds all, any or none of the phrases as whole tokens: 429 is not in 4290."""
    return _score(_answers.Contains, output, text=text, match=match, ignore_case=ignore_case)


def regex(
    output: str, pattern: str, *, full: bool = False, ignore_case: bool = False, absent: bool = False
) -> float:
    """1 if the pattern is found (matches the whole output, with `full`). `absent` turns the score round."""
    return _score(_answers.Regex, output, pattern=pattern, full=full, ignore_case=ignore_case, absent=absent)


def length(
    output: str, *, min: int | None = None, max: int | None = None, unit: _answers.Unit = "words"
) -> float:
    """1 if the length is from `min` to `max`, both included, else 0."""
    return _score(_answers.Length, output, min=min, max=max, unit=unit)


def token_f1(output: str, reference: Reference) -> float:
    """SQuAD's F1 of shared words, at its best over the references."""
    return _score(_answers.TokenF1, output, reference)


def rouge_1(
    output: str,
    reference: Reference,
    *,
    measure: _rouge.Part = "f",
    stem: bool = True,
    references: _rouge.References = "best",
) -> float:
    """ROUGE-1 by rouge-score, in any script. The best reference is the one with the highest F."""
    return _score(_rouge.Rouge1, output, reference, measure=measure, stem=stem, references=references)


def rouge_2(
    output: str,
    reference: Reference,
    *,
    measure: _rouge.Part = "f",
    stem: bool = True,
    references: _rouge.References = "best",
) -> float:
    """ROUGE-2 by rouge-score, in any script. The best reference is the one with the highest F."""
    return _score(_rouge.Rouge2, output, reference, measure=measure, stem=stem, references=references)


def rouge_l(
    output: str,
    reference: Reference,
    *,
    measure: _rouge.Part = "f",
    stem: bool = True,
    references: _rouge.References = "best",
) -> float:
    """ROUGE-L by rouge-score, in any script. The best reference is the one with the highest F."""
    return _score(_rouge.RougeL, output, reference, measure=measure, stem=stem, references=references)


def bleu(
    output: str,
    reference: Reference,
    *,
    tokenize: _translation.Tokenize = "auto",
    lowercase: bool = False,
    implementation: _translation.Implementation = "sacrebleu",
    smoothing: int | None = None,
) -> float:
    """Sentence BLEU from 0 to 1, by sacrebleu, or by nltk with its smoothing method 1 to 4 (default 1)."""
    options = {"tokenize": tokenize, "lowercase": lowercase, "implementation": implementation}
    return _score(_translation.Bleu, output, reference, **options, smoothing=smoothing)


def chrf(output: str, reference: Reference, *, word_order: int = 0, lowercase: bool = False) -> float:
    """Sentence chrF from 0 to 1, by sacrebleu. `word_order=2` gives chrF++."""
    return _score(_translation.Chrf, output, reference, word_order=word_order, lowercase=lowercase)


def meteor(
    output: str,
    reference: Reference,
    *,
    wordnet: bool | None = None,
    tokenize: _translation.Tokenize = "auto",
) -> float:
    """METEOR by nltk. Synonyms count where WordNet is installed, unless `wordnet` settles it either way."""
    return _score(_translation.Meteor, output, reference, wordnet=wordnet, tokenize=tokenize)
