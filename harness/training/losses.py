"""The losses that a target type can name, each with its output activation."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from harness.core.metrics import MASKED
from harness.core.targets import LossName


@dataclass(frozen=True)
class Loss:
    """A loss and its activation.

    `logits` are (n_examples, n_outputs). `targets` are class indices, or floats of shape
    (n_examples, n_labels). `weights` are as `rebalance` returns them.
    """

    compute_mean: Callable[[Tensor, Tensor, Tensor], Tensor]
    """Maps (logits, targets, weights) to the mean of the weighted losses."""
    to_probabilities: Callable[[Tensor], Tensor]
    """Maps logits to probabilities of shape (n_examples, n_labels)."""


def _compute_binary_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    positives = targets[:, 1] if targets.ndim == 2 else targets.float()
    return functional.binary_cross_entropy_with_logits(logits.squeeze(1), positives, weights)


def _compute_multi_label_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    label_weights = weights.reshape(len(logits), -1) * (targets != MASKED)
    return functional.binary_cross_entropy_with_logits(logits, targets.clamp(min=0), label_weights)


def _compute_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    # torch normalizes by the sum of its class weights, which cancels them in a single-class batch.
    return (functional.cross_entropy(logits, targets, reduction="none") * weights).mean()


def _apply_softmax(logits: Tensor) -> Tensor:
    return logits.softmax(dim=1)


def _apply_binary_sigmoid(logits: Tensor) -> Tensor:
    """Return (1 - sigmoid(x), sigmoid(x)), which is the softmax of (0, x)."""
    return _apply_softmax(functional.pad(logits, (1, 0)))


LOSSES: dict[LossName, Loss] = {
    "binary_cross_entropy": Loss(_compute_binary_cross_entropy, _apply_binary_sigmoid),
    "cross_entropy": Loss(_compute_cross_entropy, _apply_softmax),
    "multi_label_cross_entropy": Loss(_compute_multi_label_cross_entropy, Tensor.sigmoid),
}
