"""The language model: an encoder with tied input and output embeddings."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from harness.models.awd_lstm.encoder import (
    OUTPUT_DROPOUT,
    AWDLSTMEncoder,
    RecurrentState,
    create_random_embeddings,
)
from harness.models.awd_lstm.sizes import LanguageModelSize
from harness.nn.kernels.arithmetic import IndexArray

ACTIVATION_PENALTY = 2.0
TEMPORAL_PENALTY = 1.0
_EVALUATION_BATCH_SIZE = 16
_EVALUATION_WINDOW = 16
_IGNORE_INDEX = -100  # The default of `cross_entropy`.


class NegativeSampler:
    """Samples the negatives of the sampled softmax.

    Frequent words are always sampled. A word sampled with probability p has weight 1 / p, which
    makes the estimate of the softmax's denominator unbiased.
    """

    def __init__(self, counts: NDArray[Any], expected_count: int, device: torch.device) -> None:
        weights = (counts + 1.0) ** 0.75
        probabilities = np.zeros(len(counts))
        for _ in range(20):  # Redistributes the probability mass that clipping at 1 removes.
            probabilities = np.minimum(
                1, probabilities + (expected_count - probabilities.sum()) * weights / weights.sum()
            )
        self._probabilities = torch.tensor(probabilities, dtype=torch.float32, device=device)

    def sample_tokens(self) -> tuple[Tensor, Tensor]:
        """Return the sampled token ids, and the log probability of sampling each."""
        token_ids = (torch.rand_like(self._probabilities) < self._probabilities).nonzero()[:, 0]
        return token_ids, self._probabilities[token_ids].log()


class LanguageModel(nn.Module):
    table: Tensor
    """(words, embedding). Not a parameter, as a step trains only the rows that it uses."""

    def __init__(self, size: LanguageModelSize, counts: NDArray[Any]) -> None:
        """Initialize the output bias to the unigram distribution of `counts`."""
        super().__init__()
        self.register_buffer("table", create_random_embeddings(len(counts), size.embedding))
        self.encoder = AWDLSTMEncoder(size.embedding, size.layers, size.dropout)
        hidden_size = size.layers[-1]
        self.projection = (
            nn.Identity()
            if hidden_size == size.embedding
            else nn.Linear(hidden_size, size.embedding)
        )
        self.bias = nn.Parameter(torch.tensor(np.log((counts + 1) / counts.sum())).float())

    def load_previous_stage(self, weights: Mapping[str, NDArray[Any]]) -> None:
        """Load a previous stage's `weights`. New words are initialized to its mean embedding."""
        state = {name: torch.tensor(array) for name, array in weights.items()}
        table = state["table"]
        known_count = len(table)
        state["table"] = torch.cat([table, table.mean(0).expand(len(self.table) - known_count, -1)])
        state["bias"] = torch.cat([state["bias"], self.bias.detach()[known_count:]])
        self.load_state_dict(state)

    def compute_sampled_loss(
        self, window: Tensor, recurrent_state: RecurrentState, sampler: NegativeSampler
    ) -> tuple[Tensor, Tensor, Tensor, RecurrentState]:
        """Return the regularized loss, the unique token ids, their embeddings and the final state.

        `window` has shape (n_steps + 1, batch_size). The returned embeddings are a copy of the
        table's rows, and receive their gradient.
        """
        negatives, log_probabilities = sampler.sample_tokens()
        unique_ids, inverse = torch.cat([window.flatten(), negatives]).unique(return_inverse=True)
        rows = self.table[unique_ids].requires_grad_()
        bias = self.bias.index_select(0, unique_ids)
        token_ids = inverse[: window.numel()].view_as(window)
        negatives = inverse[window.numel() :]

        states, recurrent_state = self.encoder(rows, token_ids[:-1], recurrent_state)
        dropped = self.encoder.apply_variational_dropout(states, OUTPUT_DROPOUT)
        outputs = self.projection(dropped).flatten(0, 1)
        targets = token_ids[1:].flatten()
        target_logits = (outputs * rows.index_select(0, targets)).sum(1) + bias.index_select(
            0, targets
        )
        negative_logits = functional.linear(
            outputs, rows.index_select(0, negatives), bias[negatives] - log_probabilities
        )
        negative_logits = negative_logits.masked_fill_(targets[:, None] == negatives, -math.inf)
        loss = (
            -torch.cat([target_logits[:, None], negative_logits], dim=1).log_softmax(1)[:, 0].mean()
        )

        loss = loss + ACTIVATION_PENALTY * dropped.square().mean()
        return (
            loss + TEMPORAL_PENALTY * states.diff(dim=0).square().mean(),
            unique_ids,
            rows,
            recurrent_state,
        )

    @torch.no_grad()
    def compute_perplexity(self, tokens: IndexArray) -> float:
        """Return the perplexity of `tokens[1:]`, with the full softmax."""
        self.eval()
        stream = torch.tensor(tokens, device=self.table.device)
        inputs = _split_into_columns(stream[:-1], 0).split(_EVALUATION_WINDOW)
        targets = _split_into_columns(stream[1:], _IGNORE_INDEX).split(_EVALUATION_WINDOW)
        total = 0.0
        recurrent_state = None
        for token_ids, next_ids in zip(inputs, targets, strict=True):
            states, recurrent_state = self.encoder(self.table, token_ids, recurrent_state)
            logits = functional.linear(self.projection(states).flatten(0, 1), self.table, self.bias)
            total += functional.cross_entropy(logits, next_ids.flatten(), reduction="sum").item()
        return float(np.exp(total / (len(tokens) - 1)))


def _split_into_columns(stream: Tensor, padding_value: int) -> Tensor:
    return (
        functional.pad(stream, (0, -len(stream) % _EVALUATION_BATCH_SIZE), value=padding_value)
        .view(_EVALUATION_BATCH_SIZE, -1)
        .T
    )
