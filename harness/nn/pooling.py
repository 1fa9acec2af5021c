"""Pooling along the tokens of each text."""

import numpy as np
from torch import Tensor

from harness.nn.bags import reduce_bags
from harness.nn.sequences import Sequences, concatenate_ranges


def max_pool(words: Sequences, size: int) -> Sequences:
    """Apply max pooling to non-overlapping windows.

    Args:
        words: The input batch.
        size: The window size, in tokens. A text's last window may be shorter.

    Returns:
        A batch with a vector per window.
    """
    lengths = -(-words.lengths // size)
    sizes = np.minimum(
        np.repeat(words.lengths, lengths) - size * concatenate_ranges(0, lengths), size
    )
    return Sequences.from_tokens(reduce_bags(words.rows, words.index, sizes, "max"), lengths)


def global_max(words: Sequences) -> Tensor:
    """Apply max pooling over all tokens of each text.

    Args:
        words: The input batch.

    Returns:
        Shape (n_texts, width).
    """
    return reduce_bags(words.rows, words.index, words.lengths, "max")


def global_mean(words: Sequences) -> Tensor:
    """Apply mean pooling over all tokens of each text.

    Args:
        words: The input batch.

    Returns:
        Shape (n_texts, width).
    """
    sums = reduce_bags(words.rows, words.index, words.lengths)
    return sums / sums.new_tensor(words.lengths[:, None])


def flatten(words: Sequences, positions: int) -> Tensor:
    """Concatenate the first vectors of each text.

    Args:
        words: The input batch.
        positions: The length to which each text is truncated or zero-padded.

    Returns:
        Shape (n_texts, positions * width).
    """
    return words.padded(positions).flatten(1)
