"""The floating-point operations of an epoch, and the rate at which BLAS performs them."""

from unittest.mock import patch

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.common import measure_seconds
from harness import Config, Data, Network
from harness.nn import Sequences
from harness.nn.recurrent import Recurrent

_SGEMM_SIZE = 1024
_SGEMM_REPEAT_COUNT = 31


def measure_sgemm_rate() -> float:
    """Return the operations per second of a large float32 matrix product, on one thread."""
    left, right, out = np.random.default_rng(0).random((3, _SGEMM_SIZE, _SGEMM_SIZE), np.float32)
    with threadpool_limits(1):
        seconds = measure_seconds(lambda: np.matmul(left, right, out=out), _SGEMM_REPEAT_COUNT)
    return 2 * _SGEMM_SIZE**3 / seconds


def count_epoch_operations(architecture: type[Network], config: Config, data: Data) -> int:
    """Train and validate for an epoch, and count the operations of its matrix products.

    A row that several tokens share counts once. Padding to a tile's size, activations and the
    optimizer do not count.
    """
    recurrent_counts = []
    run_kernels = Recurrent._run_kernels

    def run_and_count(layer: Recurrent, words: Sequences, every_step: bool) -> Tensor:
        recurrent_counts.append(_count_recurrent_operations(layer, words))
        return run_kernels(layer, words, every_step)

    with (
        patch.object(Recurrent, "_run_kernels", run_and_count),
        FlopCounterMode(display=False) as torch_counter,
    ):
        architecture.fit({**config, "epochs": 1}, data, 0, lambda *_: None)
    return sum(recurrent_counts) + torch_counter.get_total_flops()


def _count_recurrent_operations(layer: Recurrent, words: Sequences) -> int:
    """Count the forward products and, in training, those of the weights' and inputs' gradients."""
    row_count, token_count = len(words.rows), len(words.index)
    projected_rows, recurrent_rows = row_count, token_count
    if torch.is_grad_enabled():
        projected_rows += 2 * row_count if words.rows.requires_grad else row_count
        recurrent_rows += 2 * (token_count - len(words.lengths))  # A text's first step has none.
    return sum(
        2 * (projected_rows * input_weight.numel() + recurrent_rows * weight.numel())
        for input_weight, weight, _, _ in layer._get_direction_weights()
    )
