"""A BiLSTM whose final states feed a dense layer."""

from torch import Tensor

from harness import Config, Network
from harness.nn import LSTM, Dense, Sequences


class BiLSTM(Network):
    def __init__(self, config: Config, width: int, outputs: int) -> None:
        super().__init__()
        self.lstm = LSTM(width, config["units"], config["bidirectional"])
        self.dense = Dense(self.lstm.width, outputs)

    def forward(self, words: Sequences) -> Tensor:
        return self.dense(self.lstm.final(words))
