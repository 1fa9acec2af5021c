"""A BiLSTM and a BiGRU in parallel, each with a convolution and global pooling."""

from torch import Tensor, cat, relu

from harness import Config, Network
from harness.nn import GRU, LSTM, Conv1d, Dense, Sequences, global_max, global_mean

FILTERS = 32


class BiLSTMBiGRUCNN(Network):
    def __init__(self, config: Config, width: int, outputs: int) -> None:
        super().__init__()
        self.lstm = LSTM(width, config["units"], config["bidirectional"])
        self.lstm_conv = Conv1d(self.lstm.width, FILTERS, kernel=4)
        self.gru = GRU(width, config["units"], config["bidirectional"])
        self.gru_conv = Conv1d(self.gru.width, FILTERS, kernel=4)
        self.dense = Dense(4 * FILTERS, outputs)

    def forward(self, words: Sequences) -> Tensor:
        lstm_features = self.lstm_conv(self.lstm(words)).map(relu)
        gru_features = self.gru_conv(self.gru(words)).map(relu)
        pooled = [
            global_max(lstm_features),
            global_mean(lstm_features),
            global_max(gru_features),
            global_mean(gru_features),
        ]
        return self.dense(cat(pooled, dim=1))
