"""Metrics that compare meaning through a model's vectors."""

import csv
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import Field

from calibrant._data.item import Item
from calibrant._errors import CalibrantError
from calibrant._extras import require_extra
from calibrant._models import embeddings
from calibrant._models.embeddings import Checkpoint
from calibrant.metrics._check import Measurement, OptionText, ReferenceCheck, UnmeasurableError
from calibrant.metrics._fields import references_of, text_of
from calibrant.metrics._rouge import Measure

DEFAULT_EMBEDDINGS = "local/sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_ENCODER = "FacebookAI/roberta-large"


class ModelBacked(ReferenceCheck):
    costly = True

    model: OptionText
    truncate: bool = False

    _weights: Checkpoint = Checkpoint("", None, "")

    @property
    def variant(self) -> str:
        if not self._weights.version:
            return ""
        return f"weights {self._weights.version}"

    def check_fits(self, tokenizer: Any, limit: int, texts: Sequence[str], pair: str | None = None) -> None:
        """The packages cut a long text in silence, and then score only its opening."""
        longest = max(len(tokenizer(text, pair, verbose=False)["input_ids"]) for text in texts)
        if longest > limit and not self.truncate:
            raise UnmeasurableError(
                f"the text has {longest:,} tokens and the model reads {limit:,}; choose a model that reads "
                "more, or set `truncate: true` to score only the opening"
            )


def clipped(raw: float) -> Measurement:
    """A model's own figure can lie outside 0 to 1. It is kept beside the score."""
    if not math.isfinite(raw):
        raise UnmeasurableError(f"the model gave {raw}")
    score = min(1.0, max(0.0, raw))
    reason = None
    if abs(score - raw) >= 1e-5:
        reason = f"the model gave {raw:.3f}"
    return Measurement(score, reason, {"raw": raw})


EMPTY_OUTPUT = Measurement(0.0, "the output is empty")


def _cosine(first: Sequence[float], second: Sequence[float]) -> float:
    norms = math.hypot(*first) * math.hypot(*second)
    if len(first) != len(second) or not 0 < norms < math.inf:
        raise UnmeasurableError("the model returned a vector that is empty, not finite or of another length")
    return math.fsum(a * b for a, b in zip(first, second, strict=True)) / norms


class EmbeddingCosine(ModelBacked):
    name = "embedding_cosine"
    description = "Cosine between the embeddings of the output and the closest reference."

    model: OptionText = DEFAULT_EMBEDDINGS

    def prepare(self, folder: Path) -> None:
        model = DEFAULT_EMBEDDINGS if self.model == "local" else self.model
        if not model.startswith(("local/", "sentence-transformers/")):
            embeddings.check_hosted(model)
            return
        require_extra("embeddings", "`embedding_cosine` with a local model", "sentence_transformers")
        self._weights = Checkpoint.locate(model.removeprefix("local/"), folder)

    def run(self, item: Item) -> Measurement:
        output = text_of(item, self.field)
        references = references_of(item, self.against)
        if not output.strip():
            return EMPTY_OUTPUT
        output_vector, *reference_vectors = self._embed([output, *references])
        return clipped(max(_cosine(output_vector, vector) for vector in reference_vectors))

    def _embed(self, texts: list[str]) -> list[list[float]]:
        if not self._weights.source:
            try:
                return embeddings.embed_hosted(self.model, texts)
            except embeddings.EmbeddingError as error:
                raise UnmeasurableError(str(error)) from None
        model = embeddings.sentence_model(self._weights)
        self.check_fits(model.tokenizer, model.max_seq_length, texts)
        return [embeddings.embed_locally(self._weights, text) for text in texts]


@lru_cache(maxsize=2)
def _encoder(weights: Checkpoint, layer: int) -> tuple[Any, Any]:
    """Loaded here and not by bert-score, which leaves remote code to a prompt, and whose way of asking for
    RoBERTa's leading space is ignored by transformers 5, so that its scores leave the published ones.
    """
    import torch
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    where = {"revision": weights.revision, "trust_remote_code": False}
    with weights.loading():
        config = AutoConfig.from_pretrained(weights.source, **where)
        if config.is_encoder_decoder:
            raise ValueError("bertscore takes an encoder such as BERT, RoBERTa or DeBERTa.")
        if layer > config.num_hidden_layers:
            raise ValueError(f"`layer` is {layer}, and it has {config.num_hidden_layers}.")
        config.num_hidden_layers = layer
        model = AutoModel.from_pretrained(weights.source, config=config, dtype=torch.float32, **where)
        spaced = {"add_prefix_space": True} if config.model_type in ("roberta", "deberta") else {}
        tokenizer = AutoTokenizer.from_pretrained(weights.source, **where, **spaced)
    # Some tokenizers leave their limit unset, which transformers writes as 1e30.
    if tokenizer.model_max_length > config.max_position_embeddings:
        tokenizer.model_max_length = config.max_position_embeddings - 2
    return model.eval().to("cuda" if torch.cuda.is_available() else "cpu"), tokenizer


class BertScore(ModelBacked):
    """Zhang et al. (2020), by bert-score, with no idf weights: a row's score depends on that row alone."""

    name = "bertscore"
    description = "Tokens matched with the reference's by their contextual embeddings (BERTScore)."

    model: OptionText = DEFAULT_ENCODER
    layer: int | None = Field(None, ge=1)  # by default, the one that the authors tuned for the model
    measure: Measure = "f"
    rescale: bool = False

    _layer: int = 0
    _baseline: float = 0.0

    def prepare(self, folder: Path) -> None:
        require_extra("embeddings", "`bertscore`", "bert_score")
        from bert_score.utils import model2layers

        model = self.model.removeprefix("local/")
        # bert-score knows the oldest models by the names that they had before they got an owner.
        known = model if model in model2layers else Path(model).name
        self._layer = self.layer or model2layers.get(known, 0)
        if not self._layer:
            raise CalibrantError(f"bert-score has no tuned layer for {model}. Choose one with `layer`.")
        if self.rescale:
            self._baseline = self._english_baseline(known)
        self._weights = Checkpoint.locate(model, folder)

    def _english_baseline(self, model: str) -> float:
        table = files("bert_score") / f"rescale_baseline/en/{model}.tsv"
        if table.is_file():
            for row in csv.DictReader(table.read_text().splitlines()):
                if int(row["LAYER"]) == self._layer:
                    return float(row[self.measure[0].upper()])
        raise CalibrantError(
            f"bert-score has no English baseline for {model} at this layer. Remove `rescale`."
        )

    def run(self, item: Item) -> Measurement:
        from bert_score.utils import bert_cos_score_idf

        output = text_of(item, self.field)
        references = references_of(item, self.against)
        if not output.strip():
            return EMPTY_OUTPUT
        model, tokenizer = _encoder(self._weights, self._layer)
        self.check_fits(tokenizer, tokenizer.model_max_length, [output, *references])
        token_weights = defaultdict(lambda: 1.0, {tokenizer.cls_token_id: 0.0, tokenizer.sep_token_id: 0.0})
        outputs = [output] * len(references)
        scores = bert_cos_score_idf(model, references, outputs, tokenizer, token_weights, device=model.device)
        column = ("precision", "recall", "f").index(self.measure)
        best = float(scores[:, column].max())
        return clipped((best - self._baseline) / (1 - self._baseline))
