"""Layers for architectures. They operate on `Sequences`, a batch of texts without padding."""

from harness.nn.dropout import drop_channels, drop_words
from harness.nn.layers import Conv1d, Dense
from harness.nn.pooling import flatten, global_max, global_mean, max_pool
from harness.nn.recurrent import GRU, LSTM
from harness.nn.sequences import Sequences

__all__ = [
    "GRU",
    "LSTM",
    "Conv1d",
    "Dense",
    "Sequences",
    "drop_channels",
    "drop_words",
    "flatten",
    "global_max",
    "global_mean",
    "max_pool",
]
