"""Loading a model once in a process, and reading the probability of each answer from one pass."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from huggingface_hub import utils as hub_utils
from transformers.utils import logging

from calibrant._errors import CalibrantError, excerpt
from calibrant._models.local import networks, t5_int8
from calibrant._models.local.ask import Ask, Probabilities, Weights
from calibrant._models.local.source import fingerprint, is_x86
from calibrant._models.local.tokens import Tokens

# T5 has relative positions and Flan trained it on inputs of this length, whatever its tokenizer says.
_T5_TOKENS = 2048
# Under this, the model meant to say something else, and the answers' odds against each other are noise.
_LEAST_PROBABILITY = 0.01

# A worker may have several threads, but the model is loaded once and a pass uses every core.
_TURN = threading.Lock()


def read_batch(weights: Weights, groups: Sequence[Sequence[Ask]]) -> list[list[Probabilities]]:
    with _TURN, _quiet(), torch.inference_mode():
        try:
            return _loaded(weights).read(groups)
        except torch.OutOfMemoryError as error:
            raise CalibrantError(
                f"{weights.source} does not fit the GPU's memory. Name a smaller model, "
                "or hide the GPU with CUDA_VISIBLE_DEVICES=-1."
            ) from error


class _Prepared(NamedTuple):
    ask: Ask
    ids: list[int]
    reading: Probabilities  # what is known before the pass, or the error that keeps the prompt out of it


class _Model:
    def __init__(self, weights: Weights) -> None:
        options: dict[str, Any] = {"trust_remote_code": False}
        if not weights.folder:
            options["revision"] = weights.revision
        config = transformers.AutoConfig.from_pretrained(weights.source, **options)
        int8 = weights.dtype == "int8"
        if int8 and not (t5_int8.supports(config) and is_x86()):
            raise ValueError("int8 is for Flan-T5 and its kin on x86 processors; use --param dtype=float32")
        if int8 and not t5_int8.works_here():
            raise ValueError("this build of torch cannot multiply in int8; use --param dtype=float32")
        self._causal = not config.is_encoder_decoder
        self._tokens = Tokens(
            transformers.AutoTokenizer.from_pretrained(weights.source, **options), causal=self._causal
        )
        self._limit = _limit(config)
        kind = transformers.AutoModelForCausalLM if self._causal else transformers.AutoModelForSeq2SeqLM
        dtype = torch.float32 if int8 else getattr(torch, weights.dtype)
        model, report = kind.from_pretrained(weights.source, dtype=dtype, output_loading_info=True, **options)
        # transformers fills a missing layer with random numbers, which would come out as plausible scores.
        if report["missing_keys"]:
            raise ValueError(f"it is not a whole language model (it lacks {min(report['missing_keys'])})")
        if self._causal and any(name.endswith("ForMaskedLM") for name in config.architectures or ()):
            raise ValueError("it is a masked language model, and cannot answer a question")
        self._int8 = t5_int8.Int8T5(model) if int8 else None
        self._model = model if int8 else model.to(_device())

    def read(self, groups: Sequence[Sequence[Ask]]) -> list[list[Probabilities]]:
        prepared_groups, prompts = [], []
        for group in groups:
            prepared = [self._prepare(ask) for ask in group]
            prepared_groups.append(prepared)
            prompts.append([ids for _, ids, reading in prepared if reading.error is None])
        rows: Iterator[Any] = iter(())
        if any(prompts):
            rows = iter(self._logits(prompts).float().softmax(-1).cpu())

        answers = []
        for prepared in prepared_groups:
            readings = []
            for ask, _, reading in prepared:
                if reading.error:
                    readings.append(reading)
                else:
                    readings.append(self._answered(ask, reading, next(rows)))
            answers.append(readings)
        return answers

    def _prepare(self, ask: Ask) -> _Prepared:
        ids = self._tokens.of_prompt(ask.prompt)
        lost, error = self._tokens.loss(ask.texts, ask.wording)
        if len(ids) > self._limit:
            error = (
                f"the prompt has {len(ids):,} tokens and the model reads {self._limit:,}; "
                "show it fewer fields with `uses`, or name a judge that reads more"
            )
        for word in ask.answers:
            if not self._tokens.of_answer(word):
                error = f"the model has no single token for the answer `{word}`"
                break
        if error:
            return _Prepared(ask, ids, Probabilities(error=error))
        return _Prepared(ask, ids, Probabilities(tokens=len(ids), lost=lost))

    def _logits(self, groups: Sequence[networks.TokenBatch]) -> Any:
        if self._causal:
            return networks.causal_logits(self._model, groups)
        prompts = list(chain.from_iterable(groups))
        if self._int8:
            return self._int8(prompts)
        return networks.encoder_decoder_logits(self._model, prompts)

    def _answered(self, ask: Ask, reading: Probabilities, vocabulary: Any) -> Probabilities:
        masses = [float(vocabulary[self._tokens.of_answer(word)].sum()) for word in ask.answers]
        total = sum(masses)
        if not math.isfinite(total):
            return replace(reading, error="the model's numbers overflowed; try --param dtype=float32")
        if total < _LEAST_PROBABILITY:
            return replace(
                reading, error=f"the model gave all the answers together a probability of {total:.2%}"
            )
        return replace(reading, probabilities=[mass / total for mass in masses])


# Two, so that a panel of two local judges does not reload them batch after batch.
@lru_cache(maxsize=2)
def _loaded(weights: Weights) -> _Model:
    try:
        if weights.folder and fingerprint(Path(weights.source)) != weights.revision:
            raise ValueError("its files here are not those that the run started with")
        return _Model(weights)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # transformers, safetensors and the hub each have errors of their own
        cause = "it needs its own code, which is never run" if "trust_remote_code" in str(error) else error
        raise CalibrantError(f"Cannot load the model {weights.source}: {excerpt(cause, 300)}") from error


def _limit(config: Any) -> int:
    if not config.is_encoder_decoder:
        config = config.get_text_config()
    return int(getattr(config, "max_position_embeddings", None) or _T5_TOKENS)


def _device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    if torch.backends.mps.is_available():
        return "mps"
    return "cpu"


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence transformers for the length of a batch, leaving a calling program's settings as they were."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    own_bars = logging.is_progress_bar_enabled()
    download_bars = not hub_utils.are_progress_bars_disabled()
    if own_bars:
        logging.disable_progress_bar()
        # transformers switches the hub's bars with its own, and a long download should still show.
        _show_download_bars(download_bars)
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if own_bars:
            logging.enable_progress_bar()
            _show_download_bars(download_bars)


def _show_download_bars(shown: bool) -> None:
    if shown:
        hub_utils.enable_progress_bars()
    else:
        hub_utils.disable_progress_bars()
