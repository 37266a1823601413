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

# Prompts are encoded end to end in runs of about this many tokens, so that activations stay in cache.
_RUN_TOKENS = 512
# Without VNNI, pairs of products are summed in 16 bits. 2 x 255 x 63 fits; 2 x 255 x 127 would saturate.
_TOP_WEIGHT = 63
_TOP_INPUT = 127
_ZERO = 128


def _hadamard(doublings: int) -> Tensor:
    matrix = torch.ones(1, 1)
    for _ in range(doublings):
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix / len(matrix) ** 0.5


_ROTATION = _hadamard(4)


def _rotated(rows: Tensor) -> Tensor:
    """Spread each outlier over its neighbours. Done to inputs and weights alike, it changes no product.

    T5 has activations so large that the rest of their row would round to zero. The remedy is that of
    QuaRot (Ashkboos et al., 2024).
    """
    return (rows.reshape(-1, len(_ROTATION)) @ _ROTATION).view(rows.shape)


def _steps(rows: Tensor, top: int) -> Tensor:
    """For each row, the size of step that puts its largest magnitude at `top`."""
    largest = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    return largest.clamp_min(1e-12) / top


class _Int8Linear:
    """Linear layers that share an input. Each token has its own scale, so no prompt affects another."""

    def __init__(self, *layers: Any) -> None:
        weight = _rotated(torch.cat([layer.weight for layer in layers]))
        steps = _steps(weight, _TOP_WEIGHT)
        self._packed = torch.ops.onednn.qlinear_prepack(weight.div_(steps).round_().to(torch.int8), None)
        self._scales = steps.flatten()
        self._zero_points = torch.zeros(len(steps), dtype=torch.long)

    def __call__(self, rows: Tensor) -> Tensor:
        rows = _rotated(rows)
        steps = _steps(rows, _TOP_INPUT)
        whole = rows.div_(steps).add_(_ZERO + 0.5).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            whole,
            1.0,  # the input's scale: each row's own is applied to the product
            _ZERO,
            self._packed,
            self._scales,
            self._zero_points,
            None,  # no bias
            1.0,  # the output's scale
            0,  # and its zero point
            torch.float32,
            "none",  # no fused activation, and so no arguments or algorithm for one
            [],
            "",
        )
        return product.mul_(steps)


class _EncoderBlock:
    def __init__(self, block: Any, heads: int) -> None:
        first, second = block.layer
        attention, dense = first.SelfAttention, second.DenseReluDense
        self._heads = heads
        self._attention_norm = first.layer_norm
        self._dense_norm = second.layer_norm
        self._qkv = _Int8Linear(attention.q, attention.k, attention.v)
        self._mix = _Int8Linear(attention.o)
        self._up = _Int8Linear(dense.wi_0, dense.wi_1)
        self._down = _Int8Linear(dense.wo)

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


def works_here() -> bool:
    """Whether torch's integer product is there and right: it is no public API, and varies by processor."""
    layer = torch.nn.Linear(64, 16, bias=False, device="meta")
    # Constant rows reach the ends of both ranges, where a sum would saturate.
    weight = _rotated(torch.ones(16, 64))
    layer.weight = torch.nn.Parameter(weight, requires_grad=False)
    rows = torch.cat([weight, -weight])
    try:
        return bool(torch.allclose(_Int8Linear(layer)(rows), rows @ weight.T, rtol=0.02))
    except (AttributeError, RuntimeError):
        return False


def supports(config: Any) -> bool:
    """Whether a model has the layout of T5 1.1, as Flan-T5 has."""
    if config.model_type != "t5" or config.feed_forward_proj != "gated-gelu":
        return False
    return all(width % len(_ROTATION) == 0 for width in (config.d_model, config.d_kv, config.d_ff))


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
