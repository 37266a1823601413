"""T5's first decoding step with the encoder in 8-bit integers, for x86 processors.

The weights are those that transformers loaded. The pass is written out here for three savings that the
library's own cannot make: integer matrix products, no padding, and no keys or values for cross-attention.
"""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from calibrant._models.local.int8 import Int8Linear

# Prompts are encoded end to end in runs of about this many tokens, so that activations stay in cache.
_RUN_TOKENS = 512
_BLOCK = 16


def _joined(*layers: Any) -> Int8Linear:
    """Linear layers that share an input, as one."""
    return Int8Linear(torch.cat([layer.weight for layer in layers]), _BLOCK)


class _EncoderBlock:
    def __init__(self, block: Any, heads: int) -> None:
        first, second = block.layer
        attention, dense = first.SelfAttention, second.DenseReluDense
        self._heads = heads
        self._attention_norm = first.layer_norm
        self._dense_norm = second.layer_norm
        self._qkv = _joined(attention.q, attention.k, attention.v)
        self._mix = _joined(attention.o)
        self._up = _joined(dense.wi_0, dense.wi_1)
        self._down = _joined(dense.wo)

    def __call__(self, hidden: Tensor, biases: Sequence[Tensor]) -> Tensor:
        lengths = [bias.shape[-1] for bias in biases]
        prompts = self._qkv(self._attention_norm(hidden)).split(lengths)
        attended = torch.cat([self._attend(qkv, bias) for qkv, bias in zip(prompts, biases, strict=True)])
        hidden = self._mix(attended).add_(hidden)
        gate, value = self._up(self._dense_norm(hidden)).chunk(2, dim=1)
        gated = functional.gelu(gate.contiguous(), approximate="tanh").mul_(value)
        return self._down(gated).add_(hidden)

    def _attend(self, qkv: Tensor, bias: Tensor) -> Tensor:
        query, key, value = qkv.view(1, len(qkv), 3, self._heads, -1).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, attn_mask=bias, scale=1.0)
        return mixed.transpose(1, 2).reshape(len(qkv), -1)


def supports(config: Any) -> bool:
    """Whether a model has the layout of T5 1.1, as Flan-T5 has."""
    if config.model_type != "t5" or config.feed_forward_proj != "gated-gelu":
        return False
    return all(width % _BLOCK == 0 for width in (config.d_model, config.d_kv, config.d_ff))


class Int8T5:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._heads = model.config.num_heads
        self._blocks = [_EncoderBlock(block, self._heads) for block in model.encoder.block]

    def __call__(self, prompts: Sequence[list[int]]) -> Tensor:
        """The logits of the first token of the answer, a row for each prompt."""
        runs: dict[int, list[list[int]]] = {}
        for prompt, end in zip(prompts, accumulate(map(len, prompts)), strict=True):
            runs.setdefault((end - 1) // _RUN_TOKENS, []).append(prompt)
        encoded: list[Tensor] = []
        for run in runs.values():
            encoded += self._encode(run)
        return self._decode(encoded)

    def _encode(self, prompts: Sequence[list[int]]) -> Sequence[Tensor]:
        encoder = self._model.encoder
        lengths = [len(prompt) for prompt in prompts]
        positions = encoder.block[0].layer[0].SelfAttention
        biases = [positions.compute_bias(length, length).contiguous() for length in lengths]
        hidden = encoder.embed_tokens(torch.tensor(list(chain.from_iterable(prompts))))
        for block in self._blocks:
            hidden = block(hidden, biases)
        return list(encoder.final_layer_norm(hidden).split(lengths))

    def _decode(self, encoded: Sequence[Tensor]) -> Tensor:
        decoder, config = self._model.decoder, self._model.config
        hidden = decoder.embed_tokens(torch.full((len(encoded),), config.decoder_start_token_id))
        for block in decoder.block:
            first, cross, dense = block.layer
            # A lone token attends only to itself.
            hidden = hidden + first.SelfAttention.o(first.SelfAttention.v(first.layer_norm(hidden)))
            hidden = hidden + self._cross_attend(cross.EncDecAttention, cross.layer_norm(hidden), encoded)
            hidden = dense(hidden)
        hidden = decoder.final_layer_norm(hidden)
        if getattr(config, "scale_decoder_outputs", config.tie_word_embeddings):
            hidden = hidden * config.d_model**-0.5
        return self._model.lm_head(hidden)

    def _cross_attend(self, attention: Any, hidden: Tensor, encoded: Sequence[Tensor]) -> Tensor:
        """Cross-attention that applies the key and value weights to the one query, not to every token."""
        by_head = (self._heads, -1)
        keys = attention.k.weight.unflatten(0, by_head)
        values = attention.v.weight.unflatten(0, by_head)
        queries = torch.einsum("bhd,hdm->bhm", attention.q(hidden).unflatten(1, by_head), keys)
        attended = []
        for query, states in zip(queries, encoded, strict=True):
            attended.append((query @ states.T).softmax(1) @ states)
        return attention.o(torch.einsum("bhm,hdm->bhd", torch.stack(attended), values).flatten(1))
