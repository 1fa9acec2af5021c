"""A BiLSTM followed by a convolution, whose output is flattened without pooling."""

from torch import Tensor, relu

from harness import Config, Network
from harness.nn import LSTM, Conv1d, Dense, Sequences, flatten

POSITIONS = 50


class BiLSTMCNN(Network):
    def __init__(self, config: Config, width: int, outputs: int) -> None:
        super().__init__()
        self.lstm = LSTM(width, config["units"], config["bidirectional"])
        self.conv = Conv1d(self.lstm.width, filters=64, kernel=2)
        self.dense = Dense(POSITIONS * self.conv.width, outputs)

    def forward(self, words: Sequences) -> Tensor:
        features = self.conv(self.lstm(words)).map(relu)
        return self.dense(flatten(features, POSITIONS))
