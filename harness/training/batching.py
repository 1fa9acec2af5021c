"""Groups examples of similar length into batches, to minimize padding."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from harness.nn.kernels.arithmetic import IndexArray


def count_batches(example_count: int, batch_size: int) -> int:
    return math.ceil(example_count / batch_size)


def make_sorted_batches(lengths: ArrayLike, batch_size: int) -> list[IndexArray]:
    """Return batches of example indices, in ascending order of `lengths`."""
    order = np.argsort(lengths, kind="stable")
    return [order[start : start + batch_size] for start in range(0, len(order), batch_size)]


def make_bucketed_batches(lengths: Sequence[int], batch_size: int, jitter: float) -> list[Tensor]:
    """Return shuffled batches of example indices.

    Examples are sorted by length times a random factor between 1 and 1 + `jitter`.
    """
    order = (torch.tensor(lengths) * (1 + jitter * torch.rand(len(lengths)))).argsort()
    batches = order.tensor_split(count_batches(len(order), batch_size))
    return [batches[index] for index in torch.randperm(len(batches))]
