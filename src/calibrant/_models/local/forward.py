"""Loading a model once in a process, and reading the probability of each answer from one pass."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import torch
import transformers

from calibrant._models.local import networks, t5_int8
from calibrant._models.local.ask import Ask, Probabilities, Weights
from calibrant._models.local.int8 import check_int8
from calibrant._models.local.running import answered, best_device, load_options, loading, running
from calibrant._models.local.source import is_x86
from calibrant._models.local.tokens import Tokens

# T5 has relative positions and Flan trained it on inputs of this length, whatever its tokenizer says.
_T5_TOKENS = 2048


def read_batch(weights: Weights, groups: Sequence[Sequence[Ask]]) -> list[list[Probabilities]]:
    with running(weights):
        return _loaded(weights).read(groups)


class _Prepared(NamedTuple):
    ask: Ask
    ids: list[int]
    reading: Probabilities  # what is known before the pass, or the error that keeps the prompt out of it


class _Model:
    def __init__(self, weights: Weights) -> None:
        options = load_options(weights)
        config = transformers.AutoConfig.from_pretrained(weights.source, **options)
        int8 = weights.dtype == "int8"
        if int8 and not (t5_int8.supports(config) and is_x86()):
            raise ValueError("int8 is for Flan-T5 and its kin on x86 processors; use --param dtype=float32")
        if int8:
            check_int8()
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
        self._model = model if int8 else model.to(best_device())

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
                    readings.append(answered(reading, next(rows), self._tokens, ask.answers))
            answers.append(readings)
        return answers

    def _prepare(self, ask: Ask) -> _Prepared:
        ids = self._tokens.of_prompt(ask.prompt)
        lost, error = self._tokens.loss(ask.texts, ask.wording)
        error = self._tokens.obstacle(len(ids), self._limit, ask.answers) or error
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


# Two, so that a panel of two local judges does not reload them batch after batch.
@lru_cache(maxsize=2)
def _loaded(weights: Weights) -> _Model:
    with loading(weights):
        return _Model(weights)


def _limit(config: Any) -> int:
    if not config.is_encoder_decoder:
        config = config.get_text_config()
    return int(getattr(config, "max_position_embeddings", None) or _T5_TOKENS)
