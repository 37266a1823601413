"""Metrics that ask a model how near an output's meaning is to its reference's.

Two compare vectors. BLEURT (Sellam et al., 2020) and COMET (Rei et al., 2020) learnt from people's ratings.
"""

import csv
import logging
import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field

from calibrant._data.item import Item
from calibrant._digest import digest
from calibrant._errors import CalibrantError
from calibrant._extras import require_extra
from calibrant._models.hosted.limits import Budget, Throttle
from calibrant._models.local.source import Weights, file_hash, hub_file, loading, model_folder
from calibrant._models.usage import Usage
from calibrant._results.judgment import Judgment
from calibrant._runtime.loop import wait_for
from calibrant.metrics._fields import UnmeasurableError, references_of, text_of
from calibrant.metrics._hosted import HostedEmbeddings
from calibrant.metrics._metric import Comparison, Measure, Measurement, OptionText, row_error

DEFAULT_EMBEDDINGS = "local/sentence-transformers/all-MiniLM-L6-v2"
_EMPTY_OUTPUT = Measurement(0.0, "the output is empty")


class _ModelBacked(Comparison):
    costly = True

    model: OptionText
    truncate: bool = False

    _weights: Weights = Weights("", "")

    @property
    def variant(self) -> str:
        return f"weights {self._weights.revision[:12]}" if self._weights.revision else ""

    def locate(self, name: str, base: Path, marker: str = "config.json") -> None:
        """`marker` is a small file that every such model has. Nothing larger is downloaded yet."""
        name = name.removeprefix("local/")
        folder = model_folder(name, base, marker)
        if folder is None:
            self._weights = Weights(name, hub_file(name, marker).parent.name)
            return
        files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}
        # Hidden files and folders at the top, such as `.git`, are no part of the model.
        hashes = {name: file_hash(file) for name, file in files.items() if not name.startswith(".")}
        self._weights = Weights(str(folder), digest(hashes, 12), folder=True)

    def compare(self, output: str, references: list[str]) -> Measurement:
        return _clipped(self.best(output, references)) if output.strip() else _EMPTY_OUTPUT

    def best(self, output: str, references: list[str]) -> float:
        """The model's own figure, against the closest reference."""
        raise NotImplementedError

    def check_fits(self, tokenizer: Any, limit: int, texts: Sequence[str], pair: str | None = None) -> None:
        """The packages cut a long text in silence, and then score only its opening."""
        longest = max(len(tokenizer(text, pair, verbose=False)["input_ids"]) for text in texts)
        if longest > limit and not self.truncate:
            raise UnmeasurableError(
                f"the text has {longest:,} tokens and the model reads {limit:,}; choose a model that reads "
                "more, or set `truncate: true` to score only the opening"
            )


def _clipped(raw: float) -> Measurement:
    """A model's own figure can lie outside 0 to 1. It is kept beside the score."""
    if not math.isfinite(raw):
        raise UnmeasurableError(f"the model gave {raw}")
    score = min(1.0, max(0.0, raw))
    reason = f"the model gave {raw:.3f}" if abs(score - raw) >= 1e-5 else None
    return Measurement(score, reason, {"raw": raw})


def _device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def _cosine(first: Sequence[float], second: Sequence[float]) -> float:
    norms = math.hypot(*first) * math.hypot(*second)
    if len(first) != len(second) or not 0 < norms < math.inf:
        raise UnmeasurableError("the model returned a vector that is empty, not finite or of another length")
    return math.fsum(a * b for a, b in zip(first, second, strict=True)) / norms


def _closest(vectors: Sequence[Sequence[float]]) -> float:
    """The highest cosine between the first vector and another."""
    return max(_cosine(vectors[0], other) for other in vectors[1:])


@lru_cache(maxsize=2)
def _sentence_model(weights: Weights) -> Any:
    from sentence_transformers import SentenceTransformer

    with loading(weights.source):
        return SentenceTransformer(weights.source, **weights.options)


@lru_cache(maxsize=1024)
def _embedded(weights: Weights, text: str) -> Any:
    """One text at a time, so that a vector does not depend on what it was padded beside."""
    return _sentence_model(weights).encode(text, show_progress_bar=False).tolist()


class EmbeddingCosine(_ModelBacked, name="embedding_cosine"):
    """Cosine between the embeddings of the output and the closest reference."""

    model: OptionText = DEFAULT_EMBEDDINGS

    _hosted: HostedEmbeddings | None = None

    def prepare(self, folder: Path) -> None:
        model = DEFAULT_EMBEDDINGS if self.model == "local" else self.model
        if not model.startswith(("local/", "sentence-transformers/")):
            self._hosted = HostedEmbeddings(model)
            return
        require_extra("embeddings", "`embedding_cosine` with a local model", "sentence_transformers")
        self.locate(model, folder)

    @property
    def local(self) -> bool:
        return self._hosted is not None  # the run's limits are kept in this process

    def keep_to(self, throttle: Throttle, budget: Budget) -> None:
        if self._hosted:
            self._hosted.throttle, self._hosted.budget = throttle, budget

    def usage(self) -> Usage:
        return self._hosted.usage if self._hosted else Usage()

    def best(self, output: str, references: list[str]) -> float:
        texts = [output, *references]
        if self._hosted:
            return _closest(wait_for(self._hosted.embed(texts)))
        model = _sentence_model(self._weights)
        self.check_fits(model.tokenizer, model.max_seq_length, texts)
        return _closest([_embedded(self._weights, text) for text in texts])

    async def ameasure(self, item: Item) -> Judgment:
        assert self._hosted
        try:
            texts = [text_of(item, self.field), *references_of(item, self.against)]
            if not texts[0].strip():
                return _EMPTY_OUTPUT.judgment()
            return _clipped(_closest(await self._hosted.embed(texts))).judgment()
        except Exception as error:
            return row_error(error)


@lru_cache(maxsize=2)
def _encoder(weights: Weights, layer: int) -> tuple[Any, Any]:
    """Loaded here and not by bert-score, which leaves remote code to a prompt, and whose way of asking for
    RoBERTa's leading space is ignored by transformers 5, so that its scores leave the published ones.
    """
    import torch
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    where = weights.options
    with loading(weights.source):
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
    return model.eval().to(_device()), tokenizer


class BertScore(_ModelBacked, name="bertscore"):
    """Tokens matched with the reference's by their contextual embeddings (BERTScore).

    Zhang et al. (2020), by bert-score, with no idf weights: a row's score depends on that row alone.
    """

    model: OptionText = "FacebookAI/roberta-large"
    layer: int | None = Field(None, ge=1)  # by default, the one that the authors tuned for the model
    figure: Measure = Field("f", alias="measure")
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
            table = resources.files("bert_score") / f"rescale_baseline/en/{known}.tsv"
            rows = csv.DictReader(table.read_text().splitlines()) if table.is_file() else ()
            baselines = {int(row["LAYER"]): float(row[self.figure[0].upper()]) for row in rows}
            if self._layer not in baselines:
                raise CalibrantError(f"{known} has no English baseline at this layer. Remove `rescale`.")
            self._baseline = baselines[self._layer]
        self.locate(model, folder)

    def best(self, output: str, references: list[str]) -> float:
        from bert_score.utils import bert_cos_score_idf

        model, tokenizer = _encoder(self._weights, self._layer)
        self.check_fits(tokenizer, tokenizer.model_max_length, [output, *references])
        token_weights = defaultdict(lambda: 1.0, {tokenizer.cls_token_id: 0.0, tokenizer.sep_token_id: 0.0})
        outputs = [output] * len(references)
        scores = bert_cos_score_idf(model, references, outputs, tokenizer, token_weights, device=model.device)
        column = ("precision", "recall", "f").index(self.figure)
        best = float(scores[:, column].max())
        return (best - self._baseline) / (1 - self._baseline)


@lru_cache(maxsize=1)
def _bleurt(weights: Weights) -> tuple[Any, Any]:
    with loading(weights.source):
        from bleurt_pytorch import BleurtForSequenceClassification, BleurtTokenizer

        model, report = BleurtForSequenceClassification.from_pretrained(
            weights.source, revision=weights.commit, output_loading_info=True
        )
        if report["missing_keys"] or model.config.num_labels != 1:
            raise ValueError("it is not a BLEURT checkpoint, and part of the network would be random.")
        tokenizer = BleurtTokenizer.from_pretrained(weights.source, revision=weights.commit)
    return model.eval().to(_device()), tokenizer


class Bleurt(_ModelBacked, name="bleurt"):
    """A model's estimate of how people would rate the output against the reference (BLEURT)."""

    model: OptionText = "lucadiliello/BLEURT-20"

    def prepare(self, folder: Path) -> None:
        require_extra("learned", "`bleurt`", "bleurt_pytorch")
        self.locate(self.model, folder)

    def best(self, output: str, references: list[str]) -> float:
        import torch

        model, tokenizer = _bleurt(self._weights)
        limit = min(tokenizer.model_max_length, model.config.max_position_embeddings)
        self.check_fits(tokenizer, limit, references, pair=output)
        outputs = [output] * len(references)
        pairs = tokenizer(
            references, outputs, padding=True, truncation=True, max_length=limit, return_tensors="pt"
        )
        with torch.inference_mode():
            return float(model(**pairs.to(model.device)).logits.max())


def _vetted_weight_names(folder: Path) -> set[str]:
    """Lightning runs what a checkpoint tells it to, and a rubric may name anyone's checkpoint."""
    import torch
    import yaml

    yaml.safe_load((folder / "hparams.yaml").read_bytes())
    checkpoint = torch.load(folder / "checkpoints/model.ckpt", map_location="meta", weights_only=True)
    if any(str(key).startswith("_") for key in checkpoint.get("hyper_parameters", ())):
        raise ValueError("its checkpoint names code to run while it loads.")
    return set(checkpoint["state_dict"])


@lru_cache(maxsize=2)
def _comet(weights: Weights) -> Any:
    from huggingface_hub import snapshot_download

    # comet sets up the root logger as it is imported, unless that has a handler already.
    placeholder = logging.NullHandler()
    logging.root.addHandler(placeholder)
    try:
        with loading(weights.source), warnings.catch_warnings(action="ignore"):
            from comet import load_from_checkpoint

            folder = Path(weights.source)
            if weights.commit:
                folder = Path(snapshot_download(weights.source, revision=weights.commit))
            names = _vetted_weight_names(folder)
            model = load_from_checkpoint(str(folder / "checkpoints/model.ckpt"))
            if any(name not in names for name, _ in model.named_parameters()):
                raise ValueError("its checkpoint lacks weights, and part of the network would be random.")
    finally:
        logging.root.removeHandler(placeholder)
    return model.eval().to(_device())


class Comet(_ModelBacked, name="comet"):
    """A model's estimate of a translation's quality, from its source and a reference (COMET)."""

    positional: ClassVar[tuple[str, ...]] = ("output", "reference", "source")

    model: OptionText = "Unbabel/wmt22-comet-da"
    source: OptionText = "input"

    def prepare(self, folder: Path) -> None:
        require_extra("learned", f"`{self.name}`", "comet", "pytorch_lightning")
        self.locate(self.model, folder, marker="hparams.yaml")

    def run(self, item: Item) -> Measurement:
        import torch
        from pytorch_lightning.utilities import move_data_to_device

        pair = {"src": text_of(item, self.source), "mt": text_of(item, self.field)}
        samples = [pair]
        if self.against:
            samples = [{**pair, "ref": reference} for reference in references_of(item, self.against)]
        if not pair["mt"].strip():
            return _EMPTY_OUTPUT
        model = _comet(self._weights)
        if model.requires_references() and "ref" not in samples[0]:
            raise CalibrantError(f"{self.model} needs a reference. Use it with `comet`.")
        tokenizer, limit = model.encoder.tokenizer, model.encoder.max_positions - 2
        # A unified model reads its segments as one sequence, and the others read each alone.
        segment_keys = model.hparams.get("input_segments") or ()
        for sample in samples:
            segments = [sample[key] for key in segment_keys if key in sample]
            joined = f" {tokenizer.sep_token * 2} ".join(segments)
            self.check_fits(tokenizer, limit, [joined, *sample.values()])
        # These are the steps of `predict`, which would build a Lightning trainer for every row.
        with torch.inference_mode():
            batch = move_data_to_device(model.prepare_for_inference(samples), model.device)
            return _clipped(float(model.predict_step(batch).scores.max()))


class CometKiwi(Comet, name="comet_kiwi"):
    """A model's estimate of a translation's quality, from its source alone (CometKiwi)."""

    positional = ("output", "source")

    model: OptionText = "Unbabel/wmt22-cometkiwi-da"
    against: Literal[""] = ""  # it takes no reference
