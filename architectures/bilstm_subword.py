"""A BiLSTM over word and character n-gram embeddings, max-pooled over time."""

from dataclasses import replace

from torch import Tensor

from harness import Config, Network
from harness.nn import LSTM, Dense, Sequences, global_max


class BiLSTMSubword(Network):
    in_default_sweep = False
    space = {
        **Network.space,
        "dropout": replace(Network.space["dropout"], default=0.3, grid=(0.3, 0.5)),
        "subword_dim": replace(Network.space["subword_dim"], default=32),
    }

    def __init__(self, config: Config, width: int, outputs: int) -> None:
        super().__init__()
        self.lstm = LSTM(width, config["units"], config["bidirectional"])
        self.dense = Dense(self.lstm.width, outputs)

    def forward(self, words: Sequences) -> Tensor:
        return self.dense(global_max(self.lstm(words)))
