"""The public functions. Each takes the same path as the criterion of its name, so the two cannot differ."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from calibrant._data.item import Item
from calibrant._files import StrPath
from calibrant.metrics import (
    _answers,
    _classification,
    _json,
    _learned,
    _meaning,
    _retrieval,
    _rouge,
    _sets,
    _sql,
    _tools,
    _translation,
)
from calibrant.metrics._check import Check

Reference = str | Sequence[str]
Members = str | Collection[object]
Ranking = Sequence[str | int]
Relevant = Collection[str | int] | Mapping[Any, float]  # ids, or each id's grade


def _maybe(check: type[Check], options: dict[str, Any], **fields: object) -> float | None:
    for name, value in fields.items():
        if hasattr(value, "tolist"):  # a DataFrame read from Parquet holds its lists as arrays
            fields[name] = value.tolist()
    return check.of(options).run(Item("", fields)).score


def _defined(score: float | None) -> float:
    assert score is not None, "this metric applies to every item"
    return score


def _score(check: type[Check], output: object, reference: object = None, /, **options: Any) -> float:
    return _defined(_maybe(check, options, output=output, reference=reference))


def exact_match(output: str, reference: Reference, *, normalise: bool = False) -> float:
    """1 if the output equals a reference, else 0. `normalise` ignores case and white space."""
    return _score(_answers.ExactMatch, output, reference, normalise=normalise)


def contains(
    output: str, text: Reference, *, match: _answers.MatchMode = "all", ignore_case: bool = True
) -> float:
    """1 if the output holds all, any or none of the phrases as whole tokens: 429 is not in 4290."""
    return _score(_answers.Contains, output, text=text, match=match, ignore_case=ignore_case)


def regex(
    output: str, pattern: str, *, full: bool = False, ignore_case: bool = False, absent: bool = False
) -> float:
    """1 if the pattern is found (matches the whole output, with `full`). `absent` turns the score round."""
    return _score(_answers.Regex, output, pattern=pattern, full=full, ignore_case=ignore_case, absent=absent)


def length(
    output: str, *, min: int | None = None, max: int | None = None, unit: _answers.LengthUnit = "words"
) -> float:
    """1 if the length is from `min` to `max`, both included, else 0."""
    return _score(_answers.Length, output, min=min, max=max, unit=unit)


def json_valid(output: str, *, fenced: bool = False) -> float:
    """1 if the output is one JSON value, else 0. `fenced` allows a Markdown code block around it."""
    return _score(_json.JsonValid, output, fenced=fenced)


def json_schema(output: str, schema: Mapping[str, Any] | StrPath, *, fenced: bool = False) -> float:
    """1 if the output is JSON that fits the schema, given as a mapping or as its file, else 0."""
    return _score(_json.JsonSchema, output, schema=schema, fenced=fenced)


def sql_match(
    output: str, reference: Reference, database: StrPath, *, ordered: bool | None = None, timeout: float = 5.0
) -> float:
    """1 if both queries return the same rows. By default order counts where the reference has ORDER BY."""
    return _score(_sql.SqlMatch, output, reference, database=database, ordered=ordered, timeout=timeout)


def token_f1(output: str, reference: Reference) -> float:
    """SQuAD's F1 of shared words, at its best over the references."""
    return _score(_answers.TokenF1, output, reference)


def set_precision(
    output: Members, reference: Members, *, normalise: bool = True, separator: str | None = None
) -> float:
    """Share of the output's members that the reference has. An empty output is right only if that is too."""
    return _score(_sets.SetPrecision, output, reference, normalise=normalise, separator=separator)


def set_recall(
    output: Members, reference: Members, *, normalise: bool = True, separator: str | None = None
) -> float | None:
    """Share of the reference's members that the output has; None where the reference has none."""
    options = {"normalise": normalise, "separator": separator}
    return _maybe(_sets.SetRecall, options, output=output, reference=reference)


def set_f(
    output: Members,
    reference: Members,
    *,
    beta: float = 1.0,
    normalise: bool = True,
    separator: str | None = None,
) -> float:
    """The F-score of two sets, with recall `beta` times as important as precision."""
    return _score(_sets.SetF, output, reference, beta=beta, normalise=normalise, separator=separator)


def classification(
    output: str, reference: str, *, classes: Sequence[str] | None = None, normalise: bool = True
) -> float:
    """1 if the output names the reference's class, else 0. A run's summary has the figures by class."""
    return _score(_classification.Classification, output, reference, classes=classes, normalise=normalise)


def rouge_1(
    output: str,
    reference: Reference,
    *,
    measure: _rouge.Measure = "f",
    stem: bool = True,
    references: _rouge.References = "best",
) -> float:
    """ROUGE-1 by rouge-score, in any script. The best reference is the one with the highest F."""
    return _score(_rouge.Rouge1, output, reference, measure=measure, stem=stem, references=references)


def rouge_2(
    output: str,
    reference: Reference,
    *,
    measure: _rouge.Measure = "f",
    stem: bool = True,
    references: _rouge.References = "best",
) -> float:
    """ROUGE-2 by rouge-score, in any script. The best reference is the one with the highest F."""
    return _score(_rouge.Rouge2, output, reference, measure=measure, stem=stem, references=references)


def rouge_l(
    output: str,
    reference: Reference,
    *,
    measure: _rouge.Measure = "f",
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


def embedding_cosine(
    output: str, reference: Reference, *, model: str = _meaning.DEFAULT_EMBEDDINGS, truncate: bool = False
) -> float:
    """Cosine with the closest reference, and 0 if negative. `model` is litellm's, or `local/ID_OR_FOLDER`."""
    return _score(_meaning.EmbeddingCosine, output, reference, model=model, truncate=truncate)


def bertscore(
    output: str,
    reference: Reference,
    *,
    model: str = _meaning.DEFAULT_ENCODER,
    layer: int | None = None,
    measure: _rouge.Measure = "f",
    rescale: bool = False,
    truncate: bool = False,
) -> float:
    """BERTScore by bert-score. `rescale` puts unrelated English text near 0."""
    options = {"model": model, "layer": layer, "measure": measure, "rescale": rescale}
    return _score(_meaning.BertScore, output, reference, **options, truncate=truncate)


def bleurt(
    output: str, reference: Reference, *, model: str = _learned.DEFAULT_BLEURT, truncate: bool = False
) -> float:
    """BLEURT by bleurt-pytorch, held to 0 to 1."""
    return _score(_learned.Bleurt, output, reference, model=model, truncate=truncate)


def comet(
    output: str,
    reference: Reference,
    source: str,
    *,
    model: str = _learned.DEFAULT_COMET,
    truncate: bool = False,
) -> float:
    """COMET by unbabel-comet, held to 0 to 1."""
    options = {"model": model, "truncate": truncate}
    return _defined(_maybe(_learned.Comet, options, output=output, reference=reference, input=source))


def comet_kiwi(
    output: str, source: str, *, model: str = _learned.DEFAULT_KIWI, truncate: bool = False
) -> float:
    """CometKiwi, which needs no reference, by unbabel-comet, held to 0 to 1."""
    options = {"model": model, "truncate": truncate}
    return _defined(_maybe(_learned.CometKiwi, options, output=output, input=source))


def recall_at_k(retrieved_ids: Ranking, relevant_ids: Relevant, k: int | None = None) -> float | None:
    """Share of the relevant documents that are in the top `k`; None where none is relevant."""
    return _maybe(_retrieval.RecallAtK, {"k": k}, retrieved_ids=retrieved_ids, relevant_ids=relevant_ids)


def hit_at_k(retrieved_ids: Ranking, relevant_ids: Relevant, k: int | None = None) -> float | None:
    """1 if any relevant document is in the top `k`, else 0; None where none is relevant."""
    return _maybe(_retrieval.HitAtK, {"k": k}, retrieved_ids=retrieved_ids, relevant_ids=relevant_ids)


def precision_at_k(retrieved_ids: Ranking, relevant_ids: Relevant, k: int | None = None) -> float | None:
    """Relevant documents in the top `k`, over `k`; None where none is relevant."""
    return _maybe(_retrieval.PrecisionAtK, {"k": k}, retrieved_ids=retrieved_ids, relevant_ids=relevant_ids)


def mrr(retrieved_ids: Ranking, relevant_ids: Relevant, k: int | None = None) -> float | None:
    """One over the rank of the first relevant document in the top `k`; None where none is relevant."""
    return _maybe(_retrieval.Mrr, {"k": k}, retrieved_ids=retrieved_ids, relevant_ids=relevant_ids)


def ndcg(retrieved_ids: Ranking, relevant_ids: Relevant, k: int | None = None) -> float | None:
    """nDCG at `k`, with the grade as the gain; None where none is relevant."""
    return _maybe(_retrieval.Ndcg, {"k": k}, retrieved_ids=retrieved_ids, relevant_ids=relevant_ids)


def tool_calls(
    calls: Sequence[str | Mapping[str, Any]],
    required: Sequence[str | Mapping[str, Any]] | None = None,
    *,
    forbidden: Sequence[str] | None = None,
    order: _tools.Order = "any",
    arguments: _tools.Arguments = "subset",
) -> float:
    """Share of the required calls that were made; 0 after a forbidden one. A call is a name or a mapping."""
    options = {"required": required, "forbidden": forbidden or None, "order": order, "arguments": arguments}
    return _defined(_maybe(_tools.ToolCalls, options, tool_calls=calls))
