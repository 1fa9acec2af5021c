"""The AWD-LSTM (Merity et al. 2018), which the language model and the classifier share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.func import functional_call

EMBEDDING_DROPOUT = 0.05
INPUT_DROPOUT = 0.4
HIDDEN_DROPOUT = 0.3
WEIGHT_DROPOUT = 0.5
OUTPUT_DROPOUT = 0.4

RecurrentState = list[tuple[Tensor, Tensor]]
"""Each layer's hidden state and cell state."""


def create_random_embeddings(word_count: int, dimension: int) -> Tensor:
    return torch.empty(word_count, dimension).uniform_(-0.1, 0.1)


class AWDLSTMEncoder(nn.Module):
    """LSTM layers with the AWD-LSTM's dropouts, each at `dropout` times its standard rate."""

    def __init__(self, embedding: int, layers: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.layers = nn.ModuleList(nn.LSTM(*pair) for pair in pairwise([embedding, *layers]))

    def forward(
        self, table: Tensor, token_ids: Tensor, recurrent_state: RecurrentState | None = None
    ) -> tuple[Tensor, RecurrentState]:
        """Return the top layer's outputs, (n_steps, n_texts, hidden_size), and the final state.

        `token_ids` has shape (n_steps, n_texts), and indexes the rows of `table`.
        """
        states = nn.functional.embedding(token_ids, table)
        if self.training:  # Embedding dropout removes all occurrences of a word.
            states = states * self._sample_mask(table[:, :1], EMBEDDING_DROPOUT)[token_ids]
        final_state = []
        for depth, layer in enumerate(self.layers):
            states = self.apply_variational_dropout(
                states, HIDDEN_DROPOUT if depth else INPUT_DROPOUT
            )
            weights = {"weight_hh_l0": self._drop_weights(layer.get_parameter("weight_hh_l0"))}
            initial_state = recurrent_state[depth] if recurrent_state else None
            states, (hidden, cell) = functional_call(layer, weights, (states, initial_state))
            final_state.append((hidden.detach(), cell.detach()))
        return states, final_state

    def apply_variational_dropout(self, states: Tensor, rate: float) -> Tensor:
        """Drop the same channels of a text at every step."""
        return states * self._sample_mask(states[0], rate) if self.training else states

    def _drop_weights(self, weights: Tensor) -> Tensor:
        return weights * self._sample_mask(weights, WEIGHT_DROPOUT) if self.training else weights

    def _sample_mask(self, like: Tensor, rate: float) -> Tensor:
        # On a CPU this is three times as fast as torch's dropout.
        keep_probability = 1 - rate * self.dropout
        return torch.rand_like(like).lt_(keep_probability).div_(keep_probability)
