"""A masked label is neither a positive nor a negative example."""

import numpy as np
import pytest
import torch

from harness import LinearHead, rebalance
from harness.core.contract import Data, Examples
from harness.core.metrics import MASKED
from harness.training.losses import LOSSES

TARGETS = np.array([[1, 1], [0, 0], [1, MASKED], [0, MASKED]] * 5, np.int8)


@pytest.mark.parametrize("imbalance", ["none", "weights", "oversample"])
def test_masked_label_has_no_gradient(imbalance):
    rows, weights = rebalance(TARGETS, imbalance, seed=0)
    logits = torch.ones(len(rows), 2, requires_grad=True)
    targets = torch.tensor(TARGETS[rows], dtype=torch.float32)
    loss = LOSSES["multi_label_cross_entropy"]
    loss.compute_mean(logits, targets, torch.tensor(weights, dtype=torch.float32)).backward()
    assert torch.equal(logits.grad == 0, targets == MASKED)


def test_linear_head_ignores_the_features_of_masked_rows():
    examples = Examples([""] * len(TARGETS), TARGETS)
    data = Data(("a", "b"), "macro_f1", examples, examples, task_type="multi_label")
    features = np.tile(np.eye(4), (5, 1))
    weights = LinearHead.fit(features, data, c=1, imbalance="weights", seed=0).weights
    assert np.sign(weights.T).tolist() == [[1, -1, 1, -1], [1, -1, 0, 0]]
