"""Metrics trained on people's ratings: BLEURT (Sellam et al., 2020) and COMET (Rei et al., 2020)."""

import logging
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

from calibrant._data.item import Item
from calibrant._errors import CalibrantError
from calibrant._extras import require_extra
from calibrant._models.embeddings import Checkpoint
from calibrant.metrics._check import Measurement, OptionText
from calibrant.metrics._fields import references_of, text_of
from calibrant.metrics._meaning import EMPTY_OUTPUT, ModelBacked, clipped

DEFAULT_BLEURT = "lucadiliello/BLEURT-20"
DEFAULT_COMET = "Unbabel/wmt22-comet-da"
DEFAULT_KIWI = "Unbabel/wmt22-cometkiwi-da"


def _device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


@lru_cache(maxsize=1)
def _bleurt(weights: Checkpoint) -> tuple[Any, Any]:
    with weights.loading():
        from bleurt_pytorch import BleurtForSequenceClassification, BleurtTokenizer

        model, report = BleurtForSequenceClassification.from_pretrained(
            weights.source, revision=weights.revision, output_loading_info=True
        )
        if report["missing_keys"] or model.config.num_labels != 1:
            raise ValueError("it is not a BLEURT checkpoint, and part of the network would be random.")
        tokenizer = BleurtTokenizer.from_pretrained(weights.source, revision=weights.revision)
    return model.eval().to(_device()), tokenizer


class Bleurt(ModelBacked):
    name = "bleurt"
    description = "A model's estimate of how people would rate the output against the reference (BLEURT)."

    model: OptionText = DEFAULT_BLEURT

    def prepare(self, folder: Path) -> None:
        require_extra("learned", "`bleurt`", "bleurt_pytorch")
        self._weights = Checkpoint.locate(self.model.removeprefix("local/"), folder)

    def run(self, item: Item) -> Measurement:
        import torch

        output = text_of(item, self.field)
        references = references_of(item, self.against)
        if not output.strip():
            return EMPTY_OUTPUT
        model, tokenizer = _bleurt(self._weights)
        limit = min(tokenizer.model_max_length, model.config.max_position_embeddings)
        self.check_fits(tokenizer, limit, references, pair=output)
        outputs = [output] * len(references)
        pairs = tokenizer(
            references, outputs, padding=True, truncation=True, max_length=limit, return_tensors="pt"
        )
        with torch.inference_mode():
            return clipped(float(model(**pairs.to(model.device)).logits.max()))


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
def _comet(weights: Checkpoint) -> Any:
    from huggingface_hub import snapshot_download

    # comet sets up the root logger as it is imported, unless that has a handler already.
    placeholder = logging.NullHandler()
    logging.root.addHandler(placeholder)
    try:
        with weights.loading(), warnings.catch_warnings(action="ignore"):
            from comet import load_from_checkpoint

            if weights.revision is None:
                folder = Path(weights.source)
            else:
                folder = Path(snapshot_download(weights.source, revision=weights.revision))
            names = _vetted_weight_names(folder)
            model = load_from_checkpoint(str(folder / "checkpoints/model.ckpt"))
            if any(name not in names for name, _ in model.named_parameters()):
                raise ValueError("its checkpoint lacks weights, and part of the network would be random.")
    finally:
        logging.root.removeHandler(placeholder)
    return model.eval().to(_device())


class Comet(ModelBacked):
    name = "comet"
    description = "A model's estimate of a translation's quality, from its source and a reference (COMET)."

    model: OptionText = DEFAULT_COMET
    source: OptionText = "input"

    def prepare(self, folder: Path) -> None:
        require_extra("learned", f"`{self.name}`", "comet", "pytorch_lightning")
        self._weights = Checkpoint.locate(self.model.removeprefix("local/"), folder, marker="hparams.yaml")

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.field, self.source, self.against)

    def run(self, item: Item) -> Measurement:
        pair = {"src": text_of(item, self.source), "mt": text_of(item, self.field)}
        return self._best([{**pair, "ref": reference} for reference in references_of(item, self.against)])

    def _best(self, samples: list[dict[str, str]]) -> Measurement:
        import torch
        from pytorch_lightning.utilities import move_data_to_device

        if not samples[0]["mt"].strip():
            return EMPTY_OUTPUT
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
            return clipped(float(model.predict_step(batch).scores.max()))


class CometKiwi(Comet):
    name = "comet_kiwi"
    description = "A model's estimate of a translation's quality, from its source alone (CometKiwi)."

    model: OptionText = DEFAULT_KIWI

    def prepare(self, folder: Path) -> None:
        if "against" in self.model_fields_set:
            raise CalibrantError("`comet_kiwi` uses no reference. Name the source's column with `source`.")
        super().prepare(folder)

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.field, self.source)

    def run(self, item: Item) -> Measurement:
        return self._best([{"src": text_of(item, self.source), "mt": text_of(item, self.field)}])
