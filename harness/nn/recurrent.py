"""LSTM and GRU layers: numba kernels on a CPU, and torch's layers (cuDNN) on a GPU."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from harness.nn.kernels import recurrence
from harness.nn.kernels.simd import supports_kernels
from harness.nn.sequences import Sequences


class Recurrent(nn.Module):
    """The base class of `LSTM` and `GRU`."""

    layer_class: ClassVar[type[nn.LSTM | nn.GRU]]

    def __init__(self, width: int, units: int, bidirectional: bool = True) -> None:
        super().__init__()
        self.width = units * (2 if bidirectional else 1)
        self.layer = self.layer_class(width, units, bidirectional=bidirectional)
        for input_weight, weight, input_bias, bias in self._get_direction_weights():
            nn.init.xavier_uniform_(input_weight)
            nn.init.orthogonal_(weight)
            nn.init.zeros_(input_bias)
            nn.init.zeros_(bias)
            if self.layer_class is nn.LSTM:
                nn.init.ones_(input_bias[units : 2 * units])  # The forget gate's bias.

    def forward(self, words: Sequences) -> Sequences:
        """Compute the hidden state at every token.

        Args:
            words: The input batch.

        Returns:
            A batch with the same lengths, and vectors of dimension `width`.
        """
        if supports_kernels(words.rows):
            return Sequences.from_tokens(self._run_kernels(words, every_step=True), words.lengths)
        steps, _ = self._run_torch_layer(words)
        return Sequences.from_padded(pad_packed_sequence(steps, batch_first=True)[0], words.lengths)

    def final(self, words: Sequences) -> Tensor:
        """Compute the final hidden state of each direction.

        Args:
            words: The input batch.

        Returns:
            Shape (n_texts, width).
        """
        if supports_kernels(words.rows):
            return self._run_kernels(words, every_step=False)
        _, state = self._run_torch_layer(words)
        hidden = state[0] if self.layer_class is nn.LSTM else state
        return hidden.transpose(0, 1).flatten(1)

    def _get_direction_weights(self) -> Any:
        return self.layer.all_weights

    def _run_kernels(self, words: Sequences, every_step: bool) -> Tensor:
        # The kernels do not check bounds.
        if (width := words.rows.shape[1]) != (expected := self.layer.input_size):
            raise ValueError(f"Expected `words` of dimension {expected}, got {width}.")
        weights = [weight for direction in self._get_direction_weights() for weight in direction]
        return _RecurrentFunction.apply(
            words, every_step, torch.is_grad_enabled(), words.rows, *weights
        )

    def _run_torch_layer(self, words: Sequences) -> Any:
        lengths = torch.from_numpy(words.lengths)
        return self.layer(
            pack_padded_sequence(words.padded(), lengths, batch_first=True, enforce_sorted=False)
        )


class LSTM(Recurrent):
    """An LSTM layer.

    Args:
        width: The input dimension.
        units: The hidden size of each direction.
        bidirectional: Whether to add a right-to-left direction.

    Attributes:
        width: The output dimension: `units` times the number of directions.
    """

    layer_class = nn.LSTM


class GRU(Recurrent):
    """A GRU layer.

    Args:
        width: The input dimension.
        units: The hidden size of each direction.
        bidirectional: Whether to add a right-to-left direction.

    Attributes:
        width: The output dimension: `units` times the number of directions.
    """

    layer_class = nn.GRU


class _RecurrentFunction(torch.autograd.Function):
    """A whole layer as a single autograd node. NumPy's BLAS computes the weights' gradients."""

    @staticmethod
    def forward(
        ctx: Any, words: Sequences, every_step: bool, save_activations: bool, *tensors: Tensor
    ) -> Tensor:
        ctx.save_for_backward(*tensors)
        rows, *weights = (tensor.contiguous().numpy() for tensor in tensors)
        directions = [tuple(weights[start : start + 4]) for start in range(0, len(weights), 4)]
        units = directions[0][1].shape[1]
        output_count = len(words.index if every_step else words.lengths)
        out = np.empty((output_count, len(directions), units), np.float32)
        ctx.rows = rows
        ctx.text_count = len(words.lengths)
        ctx.passes = []
        for direction, direction_weights in enumerate(directions):
            schedule = recurrence.build_schedule(
                words.index, words.lengths, direction == 1, every_step
            )
            previous, saved = recurrence.forward(
                schedule, rows, direction_weights, out, direction, save_activations
            )
            if save_activations:
                ctx.passes.append((schedule, direction_weights, previous[:, :units], saved))
        return torch.from_numpy(out.reshape(output_count, -1))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        _ = ctx.saved_tensors  # Raises if one was modified in place since the forward pass.
        rows = ctx.rows
        text_count = ctx.text_count
        d_out = gradient.contiguous().numpy().reshape(len(gradient), len(ctx.passes), -1)
        needs_d_rows = ctx.needs_input_grad[3]
        d_rows = np.zeros((len(rows) if needs_d_rows else 0, rows.shape[1]), np.float32)
        d_weights = []
        for direction, (schedule, weights, previous, saved) in enumerate(ctx.passes):
            d_projected, d_product, *d_biases = recurrence.backward(
                schedule, len(rows), weights, saved, d_out, direction, d_rows
            )
            d_weight = d_product[text_count:].T @ previous[text_count:]  # Initial states are zero.
            d_weights += [d_projected.T @ rows, d_weight, *d_biases]
        d_input = torch.from_numpy(d_rows) if needs_d_rows else None
        return None, None, None, d_input, *map(torch.from_numpy, d_weights)
