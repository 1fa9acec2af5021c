import numpy as np
import torch

from harness.models.word_level.optimizer import DeferredAdam, TorchAdam
from harness.training.schedules import make_inverse_time_schedule


def run_optimizer(optimizer_class, step_count, trainable=True):
    """Fit a small model in which each of 200 words occurs in 2% of the steps."""
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    table = torch.randn(200, 5).requires_grad_(trainable)
    weights = torch.randn(5, 3, requires_grad=True)
    unused = torch.ones(2, requires_grad=True)
    initial_table = table.detach().clone()
    optimizer = optimizer_class([weights, unused], table, make_inverse_time_schedule(0.003, 0.01))
    for _ in range(step_count):
        rows = optimizer.lookup_rows(random.choice(200, 4, replace=False))
        (rows @ weights - 1).square().sum().backward()
        optimizer.step()
    optimizer.flush_updates()
    return table.detach() - initial_table, weights.detach(), unused.detach()


def test_deferred_adam_takes_the_steps_of_dense_adam():
    deferred, dense = (
        run_optimizer(optimizer_class, step_count=1100)
        for optimizer_class in (DeferredAdam, TorchAdam)
    )
    assert dense[0].abs().mean() > 0.01
    torch.testing.assert_close(deferred, dense, atol=1e-4, rtol=0)


def test_a_frozen_table_is_not_updated():
    deferred, dense = (
        run_optimizer(optimizer_class, step_count=5, trainable=False)
        for optimizer_class in (DeferredAdam, TorchAdam)
    )
    assert not deferred[0].any()
    torch.testing.assert_close(deferred, dense)
