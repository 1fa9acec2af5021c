"""Adam over a network's parameters and an embedding table."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harness.nn.kernels.arithmetic import FloatArray, IndexArray
from harness.nn.kernels.simd import kernel, supports_kernels
from harness.training.schedules import Schedule, create_scheduler

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7  # Keras's defaults.
_MOMENTUM_HORIZON = 128  # The number of steps in which momentum decays to about 1e-6.
_FIRST_ROW = np.zeros(1, np.int64)


class _AdamState(NamedTuple):
    """A weight matrix, with the moving averages of its gradient and of its squared gradient."""

    weights: FloatArray
    means: FloatArray
    squares: FloatArray


def _create_state(matrix: Tensor) -> _AdamState:
    # Zero pages are allocated on first write, so the moments of a frozen table use no memory.
    weights = matrix.detach().numpy()
    return _AdamState(
        weights, np.zeros(weights.shape, np.float32), np.zeros(weights.shape, np.float32)
    )


class TorchAdam:
    """torch's dense Adam, which is fast enough over the whole table on a GPU."""

    def __init__(self, parameters: Iterable[Tensor], table: Tensor, schedule: Schedule) -> None:
        self._table = table
        self._adam = torch.optim.Adam([*parameters, table], betas=(BETA_1, BETA_2), eps=EPSILON)
        self._scheduler = create_scheduler(self._adam, [schedule])

    def lookup_rows(self, row_indices: IndexArray) -> Tensor:
        """Return the table's rows at unique `row_indices`, which the next `step` updates."""
        return self._table[row_indices]

    def step(self) -> None:
        """Apply the gradients, clear them, and advance the schedule."""
        self._adam.step()
        self._adam.zero_grad()
        self._scheduler.step()

    def flush_updates(self) -> None:
        """Apply all deferred updates to the table."""


class DeferredAdam:
    """The steps of `TorchAdam` on a CPU, accessing only the table rows that a batch uses.

    Dense Adam keeps updating a row by momentum after its last gradient. Sparse Adam omits those
    updates, and so trains rare words up to ten times more slowly. This class applies their sum
    when the row is next read.
    """

    def __init__(self, parameters: Iterable[Tensor], table: Tensor, schedule: Schedule) -> None:
        self._dense = [(tensor, _create_state(tensor.view(1, -1))) for tensor in parameters]
        self._table = _create_state(table)
        self._trains_table = table.requires_grad
        self._schedule = schedule
        self._last_steps = np.zeros(len(table), np.int64)  # The last step applied to each row.
        # At index `s`: the total step size since step `s` of a row whose gradient has been zero.
        self._deferred_sizes = np.zeros(1024)
        self._step_count = 0

    def lookup_rows(self, row_indices: IndexArray) -> Tensor:
        self._flush_rows(row_indices)
        self._row_indices = row_indices
        rows = torch.from_numpy(self._table.weights.take(row_indices, axis=0))
        self._rows = rows.requires_grad_(self._trains_table)
        return self._rows

    def step(self) -> None:
        if self._step_count == len(self._deferred_sizes):
            self._deferred_sizes = np.pad(self._deferred_sizes, (0, self._step_count))
        lr = self._schedule(self._step_count)
        step = self._step_count = self._step_count + 1
        step_size = lr * _compute_bias_correction(step) / (1 - BETA_1**step)
        for parameter, state in self._dense:
            if (gradient := parameter.grad) is not None:
                _update_rows(state, _FIRST_ROW, gradient.numpy().reshape(1, -1), step_size, step)
                parameter.grad = None
        _add_deferred_step(self._deferred_sizes, step_size, step)
        if (gradient := self._rows.grad) is not None:
            _update_rows(self._table, self._row_indices, gradient.numpy(), step_size, step)
            self._last_steps[self._row_indices] = step

    def flush_updates(self) -> None:
        self._flush_rows(np.arange(len(self._last_steps)))

    def _flush_rows(self, row_indices: IndexArray) -> None:
        if self._trains_table:
            deferred_sizes = self._deferred_sizes[: self._step_count]
            _apply_skipped_steps(self._table, row_indices, self._last_steps, deferred_sizes)


Adam = TorchAdam | DeferredAdam


def create_optimizer(parameters: Iterable[Tensor], table: Tensor, schedule: Schedule) -> Adam:
    """Return the faster Adam for the device of `table`, which is trained if it `requires_grad`."""
    return (DeferredAdam if supports_kernels(table) else TorchAdam)(parameters, table, schedule)


@kernel
def _compute_bias_correction(step: int) -> float:
    return math.sqrt(1 - BETA_2**step)


@kernel
def _update_rows(
    state: _AdamState, rows: IndexArray, gradients: FloatArray, step_size: float, step: int
) -> None:
    weights, means, squares = state
    size = np.float32(step_size)
    epsilon = np.float32(EPSILON * _compute_bias_correction(step))
    for index, row in enumerate(rows):
        for j in range(weights.shape[1]):
            gradient = gradients[index, j]
            mean = means[row, j] + np.float32(1 - BETA_1) * (gradient - means[row, j])
            square = squares[row, j] + np.float32(1 - BETA_2) * (gradient**2 - squares[row, j])
            weights[row, j] -= size * mean / (np.sqrt(square) + epsilon)
            means[row, j], squares[row, j] = mean, square


@kernel
def _add_deferred_step(deferred_sizes: NDArray[np.float64], step_size: float, step: int) -> None:
    """Add `step_size` to the total since each earlier step, decayed as Adam's update would be."""
    for last_step in range(step - 1, max(step - 1 - _MOMENTUM_HORIZON, 0), -1):
        step_size *= BETA_1 / math.sqrt(BETA_2)
        deferred_sizes[last_step] += step_size


@kernel
def _apply_skipped_steps(
    state: _AdamState, rows: IndexArray, last_steps: IndexArray, deferred_sizes: NDArray[np.float64]
) -> None:
    """Apply the steps since `last_steps` to `rows`, whose gradient was zero in all of them.

    The skipped updates of a row have the same direction and decay geometrically. The sum is exact
    except for epsilon, which is assumed to decay with the square root that it is added to.
    """
    weights, means, squares = state
    for row in rows:
        last_step = last_steps[row]
        skipped_count = len(deferred_sizes) - last_step
        if skipped_count and last_step:
            size = np.float32(deferred_sizes[last_step])
            epsilon = np.float32(EPSILON * _compute_bias_correction(last_step))
            mean_decay = np.float32(BETA_1**skipped_count)
            square_decay = np.float32(BETA_2**skipped_count)
            for j in range(weights.shape[1]):
                weights[row, j] -= size * means[row, j] / (np.sqrt(squares[row, j]) + epsilon)
                means[row, j] *= mean_decay
                squares[row, j] *= square_decay
            last_steps[row] = len(deferred_sizes)
