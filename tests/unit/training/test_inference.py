import threading

import numpy as np
import pytest
import torch
from torch import nn

from harness.nn import LSTM, Sequences
from harness.training import runtime
from harness.training.encoding import encode_texts
from harness.training.inference import predict_in_batches
from harness.training.outputs import OutputLayout

TEXTS = [" ".join("abcdefg"[: 1 + index % 7]) + " z" * (index % 5) for index in range(40)]


class StatefulNetwork(nn.Module):
    """Keeps an intermediate result in an attribute while `synchronize` lets other threads run."""

    def __init__(self, synchronize):
        super().__init__()
        self.lstm = LSTM(4, 3, bidirectional=False)
        self.synchronize = lambda: synchronize()  # `deepcopy` does not copy a function

    def forward(self, words: Sequences):
        self.state = self.lstm.final(words)
        self.synchronize()
        return self.state


def predict_texts(synchronize, thread_count):
    texts = encode_texts(TEXTS)
    with runtime.use_seed(0), runtime.use_deterministic_settings():
        network, table = StatefulNetwork(synchronize), torch.randn(len(texts.words), 4)
        return predict_in_batches(
            network,
            lambda batch: texts.embed_batch(batch, table.__getitem__),
            texts.lengths,
            5,
            OutputLayout([3], ["cross_entropy"]),
            thread_count,
        )


def test_concurrent_batches_give_the_probabilities_of_one_thread():
    barrier = threading.Barrier(2, timeout=60)
    assert np.array_equal(predict_texts(barrier.wait, 2), predict_texts(lambda: None, 1))


def test_an_error_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        predict_texts(lambda: 1 / 0, 2)
