"""Dense and convolutional layers, with the Keras initializers of Cambray and Podsadowski 2019."""

import numpy as np
from torch import nn

from harness.nn.bags import reduce_bags
from harness.nn.sequences import Sequences, concatenate_ranges


class Dense(nn.Linear):
    """A linear layer with Glorot-uniform weights and a zero bias.

    Args:
        width: The input dimension.
        outputs: The output dimension.
    """

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__(width, outputs)
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)


class Conv1d(nn.Module):
    """A convolution along each text, with He-uniform weights.

    A text of n tokens gives n - kernel + 1 vectors. A text shorter than `kernel` is zero-padded,
    and gives a single vector.

    Args:
        width: The input dimension.
        filters: The number of filters.
        kernel: The kernel size, in tokens.

    Attributes:
        width: The output dimension, equal to `filters`.
    """

    def __init__(self, width: int, filters: int, kernel: int) -> None:
        super().__init__()
        self.width = filters
        self.kernel = kernel
        limit = (6 / (width * kernel)) ** 0.5
        self.taps = nn.Linear(width, kernel * filters, bias=False)
        nn.init.uniform_(self.taps.weight, -limit, limit)
        self.bias = nn.Parameter(self.taps.weight.new_zeros(filters))

    def forward(self, words: Sequences) -> Sequences:
        # Multiply each unique row by each kernel tap once, then sum the products of each window.
        products = self.taps(words.rows).view(-1, self.width)
        lengths = np.maximum(words.lengths - self.kernel + 1, 1)
        sizes = np.repeat(np.minimum(words.lengths, self.kernel), lengths)
        taps = concatenate_ranges(0, sizes)
        tokens = np.repeat(concatenate_ranges(words.starts, lengths), sizes) + taps
        windows = reduce_bags(products, words.index[tokens] * self.kernel + taps, sizes)
        return Sequences.from_tokens(windows + self.bias, lengths)
