"""A batch of embedded texts, without padding."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from harness.nn.bags import reduce_bags
from harness.nn.kernels.arithmetic import IndexArray
from harness.nn.kernels.simd import checked_kernel


@dataclass(frozen=True, eq=False)
class Sequences:
    """A batch in which token `t` has the vector `rows[index[t]]`.

    Occurrences of a word can refer to the same row, which a layer then projects only once.

    Raises:
        ValueError: If `rows`, `index` and `lengths` are inconsistent, or a text is empty.
    """

    rows: Tensor
    """(rows, width)"""
    index: IndexArray
    """(tokens,): the first text's tokens, then the second's, and so on."""
    lengths: IndexArray
    """(texts,): each at least 1."""

    def __post_init__(self) -> None:
        # The kernels do not check bounds, so everything that they rely on is checked here.
        _check_layout(self.index, self.lengths, self.rows.shape[0] if self.rows.ndim == 2 else 0)

    @classmethod
    def from_tokens(cls, tokens: Tensor, lengths: IndexArray) -> Self:
        """Build a batch with a row per token.

        Args:
            tokens: The concatenated texts, of shape (n_tokens, width).
            lengths: The token count of each text.
        """
        return cls(tokens, np.arange(len(tokens)), lengths)

    @classmethod
    def from_padded(cls, padded: Tensor, lengths: IndexArray) -> Self:
        """Build a batch from a padded tensor, discarding the padding.

        Args:
            padded: Shape (n_texts, n_positions, width).
            lengths: The token count of each text.
        """
        index = np.flatnonzero(np.arange(padded.shape[1]) < lengths[:, None])
        return cls.from_tokens(cls(padded.flatten(0, 1), index, lengths).to_tokens(), lengths)

    def to_tokens(self) -> Tensor:
        """Return each token's vector, with shape (n_tokens, width)."""
        return reduce_bags(self.rows, self.index, np.ones_like(self.index))

    def padded(self, positions: int | None = None) -> Tensor:
        """Convert to a zero-padded tensor.

        Args:
            positions: The length to pad or truncate to. Defaults to that of the longest text.

        Returns:
            Shape (n_texts, n_positions, width).
        """
        is_token = self._build_token_mask(positions)
        members = self.index[concatenate_ranges(self.starts, is_token.sum(axis=1))]
        return reduce_bags(self.rows, members, is_token.ravel().astype(np.int64)).view(
            *is_token.shape, -1
        )

    def padding(self) -> Tensor:
        """Return a mask of shape (n_texts, n_positions), true where `padded()` holds padding."""
        return torch.as_tensor(~self._build_token_mask(None), device=self.rows.device)

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        """Apply a function to each vector.

        Args:
            function: Transforms each row of a matrix independently, like `torch.relu` or `Dense`.

        Returns:
            A batch with the same lengths.
        """
        return replace(self, rows=function(self.rows))

    @property
    def starts(self) -> IndexArray:
        """(texts,): the offset in `index` of each text's first token."""
        return self.lengths.cumsum() - self.lengths

    def _build_token_mask(self, positions: int | None) -> np.ndarray:
        return np.arange(positions or self.lengths.max()) < self.lengths[:, None]


# A step of training evicts NumPy's code from the CPU's caches, so each distinct NumPy call costs
# tens of microseconds. The index arithmetic of every batch is therefore compiled.


@checked_kernel
def concatenate_ranges(starts: IndexArray | int, sizes: IndexArray) -> IndexArray:
    """Return the concatenation of range(start, start + size) for each start and size."""
    values = np.empty(sizes.sum(), np.int64)
    offset = 0
    for range_index, start in enumerate(starts + np.zeros(len(sizes), np.int64)):
        for step in range(sizes[range_index]):
            values[offset + step] = start + step
        offset += sizes[range_index]
    return values


@checked_kernel
def find_unique_indices(index: IndexArray, limit: int) -> tuple[IndexArray, IndexArray]:
    """`np.unique(index, return_inverse=True)` for values below `limit`, without the sort."""
    is_present = np.zeros(limit, np.bool_)
    for value in index:
        is_present[value] = True
    values = np.empty(len(index), np.int64)
    ranks = np.empty(limit, np.int64)
    count = 0
    for value, is_used in enumerate(is_present):
        if is_used:
            values[count] = value
            ranks[value] = count
            count += 1
    return values[:count], ranks[index]


@checked_kernel
def _check_layout(index: IndexArray, lengths: IndexArray, row_count: int) -> None:
    if not len(lengths) or lengths.min() < 1:
        raise ValueError("`lengths` must be non-empty, with at least 1 token per text.")
    if lengths.sum() != len(index):
        raise ValueError("`lengths` must sum to the token count, `len(index)`.")
    if index.min() < 0 or index.max() >= row_count:
        raise ValueError("`rows` must be 2-D, and each token's `index` must be a row of it.")
