"""The layers on CUDA, against the CPU kernels."""

from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from harness.nn import (
    GRU,
    LSTM,
    Conv1d,
    Sequences,
    drop_channels,
    drop_words,
    flatten,
    global_max,
    global_mean,
    max_pool,
)
from harness.training import runtime
from harness.training.devices import use_device

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("error::UserWarning")]

WIDTH = 19
LENGTHS = np.array([3, 1, 90, 4, 33, 2, 8] * 10)


def make_batch():
    torch.manual_seed(0)
    index = np.random.default_rng(0).integers(50, size=LENGTHS.sum())
    return Sequences(torch.randn(50, WIDTH), index, LENGTHS)


def compute_output_and_gradients(function, device, parameters=()):
    words = make_batch()
    words = replace(words, rows=words.rows.to(device).requires_grad_())
    with use_device(device), runtime.use_deterministic_settings():
        output = function(words)
        output = output.to_tokens() if isinstance(output, Sequences) else output
        assert output.device.type == device
        upstream = torch.randn(output.shape).to(device)
        gradients = torch.autograd.grad(output, [words.rows, *parameters], upstream)
    return [tensor.cpu() for tensor in (output, *gradients)]


@pytest.mark.parametrize(
    ("build_layer", "method"),
    [
        *(
            (partial(layer_class, WIDTH, 37, bidirectional), method)
            for layer_class in (LSTM, GRU)
            for bidirectional in (True, False)
            for method in ("forward", "final")
        ),
        *((partial(Conv1d, WIDTH, 5, kernel), "forward") for kernel in (1, 4)),
    ],
)
def test_a_layer_matches_the_cpu_kernels(build_layer, method):
    torch.manual_seed(0)
    layer = build_layer()
    for weight in layer.parameters():
        nn.init.normal_(weight, std=0.1)
    actual, expected = (
        compute_output_and_gradients(getattr(module, method), device, module.parameters())
        for device, module in {"cuda": deepcopy(layer).cuda(), "cpu": layer}.items()
    )
    torch.testing.assert_close(actual, expected, atol=5e-4, rtol=1e-4)


FUNCTIONS = {
    "global_max": global_max,
    "global_mean": global_mean,
    "max_pool": partial(max_pool, size=4),
    "flatten": partial(flatten, positions=5),
    "padded": Sequences.padded,
    "drop_words": partial(drop_words, rate=0.3),
    "drop_channels": partial(drop_channels, rate=0.3),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_matches_the_cpu_kernels(name):
    actual, expected = (
        compute_output_and_gradients(FUNCTIONS[name], device) for device in ("cuda", "cpu")
    )
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_gradient_of_shared_rows_is_deterministic(name):
    first, *repeats = (compute_output_and_gradients(FUNCTIONS[name], "cuda") for _ in range(5))
    torch.testing.assert_close(repeats, [first] * 4, atol=0, rtol=0)


@pytest.mark.parametrize("index", range(3))
def test_max_pooling_propagates_nan(index):
    rows = torch.ones(3, 1, device="cuda")
    rows[index] = torch.nan
    assert global_max(Sequences.from_tokens(rows, np.array([3]))).isnan().all()
