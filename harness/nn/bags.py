"""The sum or the maximum of each *bag* of a matrix's rows.

Lookups, convolutions and pooling all use this operation. It equals torch's `embedding_bag`, whose
backward pass is slow on a CPU.
"""

from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable

from harness.nn.kernels.arithmetic import FloatArray, IndexArray, add_row
from harness.nn.kernels.simd import kernel, supports_kernels


def reduce_bags(
    matrix: Tensor, members: IndexArray, sizes: IndexArray, mode: Literal["sum", "max"] = "sum"
) -> Tensor:
    """Reduce bags of rows.

    Args:
        matrix: Shape (n_rows, width).
        members: The row indices of all bags, concatenated.
        sizes: The number of rows in each bag, at least 1 if `mode` is "max".
        mode: The reduction.

    Returns:
        Shape (n_bags, width). An empty bag gives zeros.
    """
    if supports_kernels(matrix):
        return _ReduceBags.apply(matrix, members, sizes, mode)
    starts = sizes.cumsum() - sizes
    if mode == "max":
        # On a GPU, `embedding_bag` ignores NaN in this mode, and its gradient is nondeterministic.
        # Each bag is padded by repeating its last member.
        positions = starts[:, None] + np.minimum(np.arange(sizes.max()), sizes[:, None] - 1)
        return matrix[members[positions]].max(dim=1).values
    rows = torch.as_tensor(members, device=matrix.device)
    offsets = torch.as_tensor(starts, device=matrix.device)
    return torch.nn.functional.embedding_bag(rows, matrix, offsets, mode="sum")


class _ReduceBags(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, matrix: Tensor, members: IndexArray, sizes: IndexArray, mode: str
    ) -> Tensor:
        values = matrix.detach().contiguous().numpy()
        out = np.zeros((len(sizes), values.shape[1]), np.float32)
        if mode == "sum":
            bags = np.repeat(np.arange(len(sizes)), sizes)
            _add_rows(values, members, out, bags)
            ctx.accumulate_gradient = lambda d_out, d_matrix: _add_rows(
                d_out, bags, d_matrix, members
            )
        else:
            argmax_rows = _compute_maxima(values, members, sizes, out)
            ctx.accumulate_gradient = lambda d_out, d_matrix: _scatter_gradient(
                d_out, argmax_rows, d_matrix
            )
        ctx.shape = values.shape
        return torch.from_numpy(out)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        d_matrix = np.zeros(ctx.shape, np.float32)
        ctx.accumulate_gradient(gradient.contiguous().numpy(), d_matrix)
        return torch.from_numpy(d_matrix), None, None, None


@kernel
def _add_rows(
    source: FloatArray, source_rows: IndexArray, target: FloatArray, target_rows: IndexArray
) -> None:
    for pair in range(len(source_rows)):
        add_row(target, target_rows[pair], source, source_rows[pair])


@kernel
def _compute_maxima(
    matrix: FloatArray, members: IndexArray, sizes: IndexArray, out: FloatArray
) -> Any:
    """Fill `out`, and return the row that each of its values came from, or -1."""
    argmax_rows = np.full(out.shape, -1, np.int32)
    offset = 0
    for bag, size in enumerate(sizes):
        for member in range(size):
            row = members[offset + member]
            for j in range(matrix.shape[1]):
                value = matrix[row, j]
                is_maximum = (member == 0) | (value > out[bag, j]) | np.isnan(value)
                out[bag, j] = value if is_maximum else out[bag, j]
                argmax_rows[bag, j] = row if is_maximum else argmax_rows[bag, j]
        offset += size
    return argmax_rows


@kernel
def _scatter_gradient(
    d_out: FloatArray, argmax_rows: NDArray[np.int32], d_matrix: FloatArray
) -> None:
    for bag in range(len(argmax_rows)):
        for j in range(argmax_rows.shape[1]):
            if argmax_rows[bag, j] >= 0:
                d_matrix[argmax_rows[bag, j], j] += d_out[bag, j]
