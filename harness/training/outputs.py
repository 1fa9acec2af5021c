"""The layout of a network's logits: a block of columns for each level of a hierarchy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from harness.core.contract import Data
from harness.core.targets import LossName
from harness.training.losses import LOSSES


@dataclass(frozen=True)
class OutputLayout:
    """The number of logits and the loss of each level."""

    output_counts: list[int]
    losses: list[LossName]
    level: int = 0
    """The index of the level that the model predicts."""

    @classmethod
    def from_data(cls, data: Data) -> Self:
        target_types = [level.target_type for level in data.levels]
        output_counts = [target_type.output_count for target_type in target_types]
        return cls(output_counts, [target_type.loss for target_type in target_types], data.level)

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Invert `to_settings`. Models of format 1 are single-label, and store no `losses`."""
        output_counts = settings["outputs"]
        single_label_losses = [
            "binary_cross_entropy" if count == 1 else "cross_entropy" for count in output_counts
        ]
        return cls(output_counts, settings.get("losses", single_label_losses), settings["level"])

    def to_settings(self) -> dict[str, Any]:
        """Return the entries to store in `State.settings`."""
        return {"outputs": self.output_counts, "losses": self.losses, "level": self.level}

    @property
    def total_output_count(self) -> int:
        return sum(self.output_counts)

    def compute_loss(
        self, logits: Tensor, targets: Sequence[Tensor], weights: Sequence[Tensor]
    ) -> Tensor:
        """Return the sum of the levels' losses. `targets` and `weights` have a tensor per level."""
        if len(self.losses) == 1:  # Splitting and stacking measurably slow a small network's step.
            return LOSSES[self.losses[0]].compute_mean(logits, targets[0], weights[0])
        blocks = logits.split(self.output_counts, dim=1)
        levels = zip(self.losses, blocks, targets, weights, strict=True)
        return torch.stack([LOSSES[loss].compute_mean(*tensors) for loss, *tensors in levels]).sum()

    def to_probabilities(self, logits: Tensor) -> Tensor:
        """Return the (n_examples, n_labels) probabilities of `level`, from all levels' logits."""
        block = logits.split(self.output_counts, dim=1)[self.level]
        return LOSSES[self.losses[self.level]].to_probabilities(block)
