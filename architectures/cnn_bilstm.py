"""A convolution and max pooling, followed by a BiLSTM."""

from torch import Tensor, relu

from harness import Config, Network
from harness.nn import LSTM, Conv1d, Dense, Sequences, max_pool


class CNNBiLSTM(Network):
    def __init__(self, config: Config, width: int, outputs: int) -> None:
        super().__init__()
        self.conv = Conv1d(width, filters=64, kernel=4)
        self.lstm = LSTM(self.conv.width, config["units"], config["bidirectional"])
        self.dense = Dense(self.lstm.width, outputs)

    def forward(self, words: Sequences) -> Tensor:
        pooled = max_pool(self.conv(words).map(relu), size=4)
        return self.dense(self.lstm.final(pooled))
