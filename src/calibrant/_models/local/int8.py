"""A linear layer in 8-bit integers, for x86 processors.

It calls the oneDNN operators that torch registers but does not document. torch's documented dynamic
quantisation is deprecated, and gives a whole batch one scale, so a score would depend on its neighbours.
A self-check guards against a torch in which these operators differ.
"""

from functools import cache

import torch
from torch import Tensor

from calibrant._models.local.source import is_x86

# Without VNNI, pairs of products are summed in 16 bits. 2 x 255 x 63 fits; 2 x 255 x 127 would saturate.
_TOP_WEIGHT = 63
_TOP_INPUT = 127
_ZERO = 128
# Weights are rounded a few rows at a time, which stay in the processor's cache.
_ROWS_AT_ONCE = 128
# oneDNN compiles and keeps a kernel for each number of rows, which over a long run comes to a gigabyte.
_ROW_MULTIPLE = 16


@cache
def _hadamard(size: int) -> Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix / len(matrix) ** 0.5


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


class Int8Linear:
    """Each token has its own scale, so no prompt affects another.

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
        return product[:count].mul_(steps)


def check_int8() -> None:
    """Raise unless torch's integer product is right here: it is no public API, and varies by processor."""
    # Constant rows reach the ends of both ranges, where a sum would saturate.
    weight = _rotated(torch.ones(16, 64), 16)
    rows = torch.cat([weight, -weight])
    try:
        works = is_x86() and torch.allclose(Int8Linear(weight, 16)(rows), rows @ weight.T, rtol=0.02)
    except (AttributeError, RuntimeError):
        works = False
    if not works:
        raise ValueError(
            "int8 needs an x86 processor, and a build of torch that can use it. Set the parameter `dtype` to "
            "float32."
        )
