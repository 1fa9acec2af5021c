"""Word dropout and channel dropout, to be applied in training only.

Both use torch's random generator, and scale their output by 1 / (1 - rate).
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable

from harness.nn.bags import reduce_bags
from harness.nn.kernels.arithmetic import FloatArray, IndexArray, add_vector
from harness.nn.kernels.simd import LANES, kernel, load_vector, store_vector, supports_kernels
from harness.nn.sequences import Sequences, find_unique_indices


def drop_words(words: Sequences, rate: float) -> Sequences:
    """Set random tokens to zero.

    Args:
        words: The input batch.
        rate: The probability of dropping a token, less than 1.

    Returns:
        A batch of the same shape, in which all dropped tokens refer to a single zero row.
    """
    row_count, width = words.rows.shape
    is_kept = torch.rand(len(words.index)).numpy() >= rate
    row_indices, index = find_unique_indices(
        np.where(is_kept, words.index, row_count), row_count + 1
    )
    masks = np.ones((1, width), bool)
    rows = _mask_rows(words.rows, row_indices, masks, np.zeros(len(row_indices), np.int64), rate)
    return Sequences(rows, index, words.lengths)


def drop_channels(words: Sequences, rate: float) -> Sequences:
    """Set random channels to zero, with the same mask for all tokens of a text.

    Args:
        words: The input batch.
        rate: The probability of dropping a channel, less than 1.

    Returns:
        A batch of the same shape.
    """
    row_count, width = words.rows.shape
    masks = torch.rand(len(words.lengths), width).numpy() >= rate
    # A word repeated within a text still shares its row.
    row_indices, text_indices, index = _find_rows_by_text(words.index, words.lengths, row_count)
    rows = _mask_rows(words.rows, row_indices, masks, text_indices, rate)
    return Sequences(rows, index, words.lengths)


def _mask_rows(
    rows: Tensor,
    row_indices: IndexArray,
    masks: NDArray[np.bool_],
    mask_indices: IndexArray,
    rate: float,
) -> Tensor:
    """Return rows[row_indices] * masks[mask_indices] / (1 - rate). Row `len(rows)` is zero."""
    if supports_kernels(rows):
        scales = masks * np.float32(1 / (1 - rate))
        return _ScaleRows.apply(rows, row_indices, scales, mask_indices)
    is_row = row_indices < len(rows)
    selected = reduce_bags(rows, row_indices[is_row], is_row.astype(np.int64))
    return selected * rows.new_tensor(masks)[mask_indices] / (1 - rate)


class _ScaleRows(torch.autograd.Function):
    """Selects and scales rows as a single autograd node."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, *selection: Any) -> Tensor:
        ctx.selection = selection
        ctx.row_count = rows.shape[0]
        return torch.from_numpy(_gather_scaled_rows(rows.contiguous().numpy(), *selection))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        d_rows = _scatter_scaled_rows(gradient.contiguous().numpy(), ctx.row_count, *ctx.selection)
        return torch.from_numpy(d_rows), None, None, None


@kernel
def _gather_scaled_rows(
    rows: FloatArray, row_indices: IndexArray, scales: FloatArray, scale_indices: IndexArray
) -> FloatArray:
    out = np.empty((len(row_indices), rows.shape[1]), np.float32)
    for target, row in enumerate(row_indices):
        if row == len(rows):
            out[target] = 0
            continue
        for j in range(0, rows.shape[1], LANES):
            scale = load_vector(scales, (scale_indices[target], j))
            store_vector(out, (target, j), load_vector(rows, (row, j)) * scale)
    return out


@kernel
def _scatter_scaled_rows(
    d_out: FloatArray,
    row_count: int,
    row_indices: IndexArray,
    scales: FloatArray,
    scale_indices: IndexArray,
) -> FloatArray:
    d_rows = np.zeros((row_count, d_out.shape[1]), np.float32)
    for target, row in enumerate(row_indices):
        if row < row_count:
            for j in range(0, d_out.shape[1], LANES):
                scale = load_vector(scales, (scale_indices[target], j))
                add_vector(d_rows, (row, j), load_vector(d_out, (target, j)) * scale)
    return d_rows


@kernel
def _find_rows_by_text(
    index: IndexArray, lengths: IndexArray, row_count: int
) -> tuple[IndexArray, IndexArray, IndexArray]:
    """Return the row and the text of each unique (row, text) pair, and each token's pair."""
    row_indices = np.empty(len(index), np.int64)
    text_indices = np.empty(len(index), np.int64)
    pair_indices = np.empty(len(index), np.int64)
    latest_pairs = np.full(row_count, -1)
    pair_count = 0
    offset = 0
    for text, length in enumerate(lengths):
        first_pair = pair_count
        for token in range(offset, offset + length):
            row = index[token]
            if latest_pairs[row] < first_pair:
                latest_pairs[row] = pair_count
                row_indices[pair_count] = row
                text_indices[pair_count] = text
                pair_count += 1
            pair_indices[token] = latest_pairs[row]
        offset += length
    return row_indices[:pair_count], text_indices[:pair_count], pair_indices
