"""The layers of a causal model with Llama's layout, in steps that a pass over a tree can call.

They are written out here for what transformers' own cannot do: integer matrix products, and loading only the
layers that are reached, one at a time.
"""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from safetensors import safe_open
from scipy.linalg import hadamard
from torch import Tensor
from torch.nn import functional

from calibrant._models.local.source import Weights, is_x86

_EMBEDDING = "model.embed_tokens.weight"
_HEAD = "lm_head.weight"
_INT8_BLOCK = 32

_SINGLE = "model.safetensors"
_INDEX = "model.safetensors.index.json"

# Without VNNI, pairs of products are summed in 16 bits. 2 x 255 x 63 fits; 2 x 255 x 127 would saturate.
_TOP_WEIGHT = 63
_TOP_INPUT = 127
_ZERO = 128
# Weights are rounded a few rows at a time, which stay in the processor's cache.
_ROWS_AT_ONCE = 128
# oneDNN compiles and keeps a kernel for each number of rows, which over a long run comes to a gigabyte.
_ROW_MULTIPLE = 16


class Decoder:
    def __init__(self, weights: Weights, config: Any) -> None:
        self.config = config
        self.int8 = weights.dtype == "int8"
        if self.int8:
            _check_int8()
        self.device = "cpu"
        if not self.int8 and (torch.cuda.is_available() or torch.backends.mps.is_available()):
            self.device = "cuda" if torch.cuda.is_available() else "mps"
        self.dtype = torch.float32 if self.int8 else getattr(torch, weights.dtype)

        with torch.device("meta"):
            outline = transformers.AutoModelForCausalLM.from_config(config)
        self._rotary = type(outline.model.rotary_emb)(config).to(self.device)
        if self._rotary.rope_type in ("dynamic", "longrope"):
            raise ValueError("its positions change with a prompt's length, so no start can be shared")
        shapes = {name: parameter.shape for name, parameter in outline.named_parameters()}
        self._head_width = outline.model.layers[0].self_attn.head_dim
        self._names = {*shapes, _HEAD}
        self.checkpoint = TensorFiles(weights, shapes)

        self._embedding = self.tensor(_EMBEDDING)
        self._head = self.tensor(_HEAD) if _HEAD in self.checkpoint.paths else self._embedding
        self._norm = self.tensor("model.norm.weight")
        self._layers: list[Layer] = []
        # The longest prompt. Within a sliding window, attention is the same as without one.
        self.limit = min(config.max_position_embeddings, getattr(config, "sliding_window", None) or math.inf)

    def layers(self, count: int) -> Sequence["Layer"]:
        while len(self._layers) < count:
            self._layers.append(Layer(self, len(self._layers)))
        return self._layers[:count]

    def tensor(self, name: str) -> Any:
        """None where this model has no such parameter."""
        return self.checkpoint[name].to(self.device, self.dtype, copy=True) if name in self._names else None

    def embed(self, tokens: Sequence[int]) -> Tensor:
        rows = self._embedding[torch.tensor(tokens, device=self.device)]
        return rows * getattr(self.config, "embedding_multiplier", 1.0)

    def angles(self, positions: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The cosines and sines that turn queries and keys, as token x 1 x head width."""
        cosines, sines = self._rotary(self._norm, torch.tensor([positions], device=self.device))
        return cosines[0, :, None], sines[0, :, None]

    def empty_memory(self, layers: int, tokens: int) -> Tensor:
        """Room for some tokens' keys and values."""
        shape = (layers, 2, self.config.num_key_value_heads, tokens, self._head_width)
        return torch.empty(shape, dtype=self.dtype, device=self.device)

    def logits(self, hidden: Tensor) -> Tensor:
        normed = _normed(hidden, self._norm, self.config.rms_norm_eps)
        return functional.linear(normed, self._head).float() / getattr(self.config, "logits_scaling", 1.0)


class _Linear:
    """Linear layers that share an input, as one."""

    def __init__(self, decoder: Decoder, *names: str) -> None:
        stored = [decoder.checkpoint[f"{name}.weight"] for name in names]
        weight = stored[0] if len(stored) == 1 else torch.cat(stored)
        biases = [decoder.tensor(f"{name}.bias") for name in names]
        self._bias = None if biases[0] is None else torch.cat(biases)
        if decoder.int8:
            self._product: Any = _Int8Linear(weight, math.gcd(_INT8_BLOCK, weight.shape[1]))
        else:
            weight = weight.to(decoder.device, decoder.dtype, copy=True)
            self._product = lambda rows: functional.linear(rows, weight)

    def __call__(self, rows: Tensor) -> Tensor:
        product = self._product(rows)
        return product if self._bias is None else product.add_(self._bias)


class Layer:
    def __init__(self, decoder: Decoder, index: int) -> None:
        config = decoder.config
        layer = f"model.layers.{index}"
        attention, dense = f"{layer}.self_attn", f"{layer}.mlp"
        self._heads = [config.num_attention_heads, config.num_key_value_heads, config.num_key_value_heads]
        self._epsilon = config.rms_norm_eps
        self._residual_scale = getattr(config, "residual_multiplier", 1.0)
        self._attention_scale = getattr(config, "attention_multiplier", None)
        # SmolLM3 leaves positions out of some layers, and marks those with 0.
        self._has_positions = config.model_type != "smollm3" or config.no_rope_layers[index]

        self._attention_norm = decoder.tensor(f"{layer}.input_layernorm.weight")
        self._query_norm = decoder.tensor(f"{attention}.q_norm.weight")
        self._key_norm = decoder.tensor(f"{attention}.k_norm.weight")
        self._qkv = _Linear(decoder, f"{attention}.q_proj", f"{attention}.k_proj", f"{attention}.v_proj")
        self._mix = _Linear(decoder, f"{attention}.o_proj")
        self._dense_norm = decoder.tensor(f"{layer}.post_attention_layernorm.weight")
        self._gate = _Linear(decoder, f"{dense}.gate_proj")
        self._up = _Linear(decoder, f"{dense}.up_proj")
        self._down = _Linear(decoder, f"{dense}.down_proj")

    def project(self, hidden: Tensor, cosines: Tensor, sines: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values, each as token x head x head width."""
        projected = self._qkv(_normed(hidden, self._attention_norm, self._epsilon))
        queries, keys, values = projected.unflatten(1, (sum(self._heads), -1)).split(self._heads, dim=1)
        if self._query_norm is not None:
            queries = _normed(queries, self._query_norm, self._epsilon)
            keys = _normed(keys, self._key_norm, self._epsilon)
        if self._has_positions:
            queries, keys = _turned(queries, cosines, sines), _turned(keys, cosines, sines)
        return queries, keys, values

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """For the last tokens of a prompt, given the keys and values of all of it as head x token x width."""
        count, length = len(queries), keys.shape[1]
        # The query heads that share a key head are laid end to end, so that its keys are read once.
        grouped = queries.transpose(0, 1).reshape(len(keys), -1, queries.shape[-1])
        mask = queries.new_zeros(grouped.shape[1] // count, count, length)
        mask[:, :, -count:] = queries.new_full((count, count), -math.inf).triu(1)
        attended = functional.scaled_dot_product_attention(
            grouped[None], keys[None], values[None], attn_mask=mask.flatten(0, 1), scale=self._attention_scale
        )
        return attended.reshape(queries.shape[1], count, -1).transpose(0, 1).flatten(1)

    def finish(self, hidden: Tensor, attended: Tensor) -> Tensor:
        hidden = self._mix(attended).mul_(self._residual_scale).add_(hidden)
        normed = _normed(hidden, self._dense_norm, self._epsilon)
        gated = functional.silu(self._gate(normed), inplace=True).mul_(self._up(normed))
        return self._down(gated).mul_(self._residual_scale).add_(hidden)


def _normed(rows: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    exact = rows.float()
    scales = exact.square().mean(-1, keepdim=True).add_(epsilon).rsqrt_()
    return (exact * scales).to(rows.dtype).mul_(weight)


def _turned(heads: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    first, second = heads.chunk(2, dim=-1)
    return torch.cat([-second, first], dim=-1).mul_(sines).add_(heads * cosines)


class TensorFiles:
    """Gives one tensor at a time, so that the whole model is never in memory unquantized."""

    def __init__(self, weights: Weights, shapes: Mapping[str, Sequence[int]]) -> None:
        self.paths: dict[str, Path] = {}
        for path in _shards(weights):
            with safe_open(path, "pt") as file:
                for name in file.keys():  # noqa: SIM118 (it is no mapping)
                    self.paths[name] = path
                    if name in shapes and file.get_slice(name).get_shape() != list(shapes[name]):
                        raise ValueError(f"its {name} has not the shape that its config.json gives")
        if lacking := shapes.keys() - self.paths.keys():
            raise ValueError(f"it is not a whole language model (it lacks {min(lacking)})")

    def __getitem__(self, name: str) -> Tensor:
        # Opened anew each time: the pages of a file count as the process's memory while it stays mapped.
        with safe_open(self.paths[name], "pt") as file:
            return file.get_tensor(name)


def _shards(weights: Weights) -> list[Path]:
    def file(name: str, on_this_machine: bool = False) -> Path:
        if weights.folder:
            return (Path(weights.source) / name).resolve(strict=True)
        source, revision = weights.source, weights.revision
        return Path(hf_hub_download(source, name, revision=revision, local_files_only=on_this_machine))

    # The single file comes first, as in transformers, unless only the index is on this machine.
    for on_this_machine in (True, False):
        with suppress(EntryNotFoundError, FileNotFoundError):
            return [file(_SINGLE, on_this_machine)]
        with suppress(EntryNotFoundError, FileNotFoundError):
            names = json.loads(file(_INDEX, on_this_machine).read_bytes())["weight_map"].values()
            return [file(name) for name in sorted(set(names))]
    raise ValueError("its weights were not found in the safetensors format; check the model and the network")


@cache
def _hadamard(size: int) -> Tensor:
    return torch.tensor(hadamard(size), dtype=torch.float32) / size**0.5


def _rotated(rows: Tensor, block: int) -> Tensor:
    """Spread each outlier over its neighbours. Done to inputs and weights alike, it changes no product.

    Some activations are so large that the rest of their row would round to zero. The remedy is that of
    QuaRot (Ashkboos et al., 2024).
    """
    return (rows.reshape(-1, block) @ _hadamard(block)).view(rows.shape)


def _steps(rows: Tensor, top: int) -> Tensor:
    """For each row, the size of step that puts its largest magnitude at `top`."""
    largest = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    return largest.clamp_min(1e-12) / top


class _Int8Linear:
    """A linear layer in 8-bit integers for x86. Each token has its own scale, so no prompt affects another.

    It calls the oneDNN operators that torch registers but does not document. torch's documented dynamic
    quantisation is deprecated, and gives a whole batch one scale, so a score would depend on its neighbours.

    `block` is how many neighbours share an outlier: a power of two that divides the input's width.
    """

    def __init__(self, weight: Tensor, block: int) -> None:
        self._block = block
        whole = torch.empty(weight.shape, dtype=torch.int8)
        self._scales = torch.empty(len(weight))
        for start in range(0, len(weight), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            rows = _rotated(weight[some].float(), block)
            steps = _steps(rows, _TOP_WEIGHT)
            whole[some] = rows.div_(steps).round_()
            self._scales[some] = steps.flatten()
        self._packed = torch.ops.onednn.qlinear_prepack(whole, None)
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, rows: Tensor) -> Tensor:
        rows = _rotated(rows, self._block)
        steps = _steps(rows, _TOP_INPUT)
        count, width = rows.shape
        whole = torch.zeros(count + -count % _ROW_MULTIPLE, width, dtype=torch.uint8)
        whole[:count] = rows.div_(steps).add_(_ZERO + 0.5)
        inputs = whole, 1.0, _ZERO  # with a scale of 1, since each row's own is applied to the product
        weights = self._packed, self._scales, self._zero_points, None  # and no bias
        output = 1.0, 0, torch.float32  # its scale, zero point and type
        no_activation: tuple[Any, ...] = "none", [], ""
        product = torch.ops.onednn.qlinear_pointwise(*inputs, *weights, *output, *no_activation)
        return product[:count].mul_(steps)


def _check_int8() -> None:
    """Raise unless torch's integer product is right here: it is no public API, and varies by processor."""
    # Constant rows reach the ends of both ranges, where a sum would saturate.
    weight = _rotated(torch.ones(16, 64), 16)
    rows = torch.cat([weight, -weight])
    try:
        works = is_x86() and torch.allclose(_Int8Linear(weight, 16)(rows), rows @ weight.T, rtol=0.02)
    except (AttributeError, RuntimeError):
        works = False
    if not works:
        raise ValueError("int8 needs an x86 processor and torch's build for it. Set `dtype` to float32.")
