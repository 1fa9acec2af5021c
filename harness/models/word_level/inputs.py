"""What a network reads: single texts, or pairs and the relation between their two texts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from harness.core.contract import Config
from harness.nn import Dense, Sequences
from harness.nn.bags import reduce_bags
from harness.nn.kernels.arithmetic import IndexArray
from harness.nn.sequences import find_unique_indices
from harness.training.encoding import EncodedTexts

NetworkFactory = Callable[[Config, int, int], nn.Module]
"""Builds an untrained network from (config, input dimension, output count)."""

_TEXT_DIMENSION = 64
_HIDDEN_UNITS = 128


@dataclass(frozen=True, eq=False)
class EncodedInputs:
    """Examples that are each one of `texts` or, if `is_pair`, two consecutive ones."""

    texts: EncodedTexts
    is_pair: bool

    @property
    def lengths(self) -> IndexArray:
        lengths = self.texts.lengths
        return lengths.reshape(-1, 2).sum(axis=1) if self.is_pair else lengths

    def embed_batch(
        self, example_indices: IndexArray, lookup_rows: Callable[[IndexArray], Tensor]
    ) -> Sequences:
        if not self.is_pair:
            return self.texts.embed_batch(example_indices, lookup_rows)
        text_indices = np.column_stack([2 * example_indices, 2 * example_indices + 1]).ravel()
        return _append_match_channel(self.texts.embed_batch(text_indices, lookup_rows))


def _append_match_channel(words: Sequences) -> Sequences:
    """Add a channel that is 1 if the other text of the pair has the word, and otherwise -1."""
    row_count = len(words.rows)
    text_indices = np.repeat(np.arange(len(words.lengths)), words.lengths)
    is_match = np.isin(
        (text_indices ^ 1) * row_count + words.index, text_indices * row_count + words.index
    )
    variants, index = find_unique_indices(2 * words.index + is_match, 2 * row_count)
    rows = reduce_bags(words.rows, variants // 2, np.ones_like(variants))
    channel = rows.new_tensor(2 * (variants % 2) - 1)[:, None]
    return Sequences(torch.cat([rows, channel], dim=1), index, words.lengths)


class SiameseNetwork(nn.Module):
    """One network encodes both texts, and a hidden layer compares them (Conneau et al. 2017)."""

    def __init__(self, encoder: nn.Module, output_count: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.hidden = Dense(4 * _TEXT_DIMENSION, _HIDDEN_UNITS)
        self.output = Dense(_HIDDEN_UNITS, output_count)

    def forward(self, words: Sequences) -> Tensor:
        first, second = self.encoder(words).reshape(-1, 2, _TEXT_DIMENSION).unbind(dim=1)
        relation = torch.cat([first, second, (first - second).abs(), first * second], dim=1)
        return self.output(self.hidden(relation).relu())


def create_network(
    build_network: NetworkFactory, config: Config, width: int, output_count: int, is_pair: bool
) -> nn.Module:
    """Return the architecture's network or, for pairs, a `SiameseNetwork` around it."""
    if not is_pair:
        return build_network(config, width, output_count)
    return SiameseNetwork(build_network(config, width + 1, _TEXT_DIMENSION), output_count)
