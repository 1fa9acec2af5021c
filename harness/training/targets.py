"""Training examples with a target and a weight at each level of a hierarchy."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harness.core.contract import Data
from harness.training import runtime
from harness.training.imbalance import rebalance


@dataclass(frozen=True, eq=False)
class MultiTaskTargets:
    """A text that several levels label is a single example, so it takes a single forward pass."""

    text_indices: NDArray[np.int64]
    """(n_examples,): indices into `list_training_texts(data)`. Oversampling repeats an index."""
    targets: list[Tensor]
    """For each level, (n_examples, ...): zero where the level has no label."""
    weights: list[Tensor]
    """For each level, (n_examples, ...): zero where the level has no label."""

    @classmethod
    def from_data(cls, data: Data, imbalance: str, seed: int) -> Self:
        """Apply the `imbalance` strategy to `data.level`. Other levels are never resampled."""
        text_indices: list[int] = []
        example_by_occurrence: dict[tuple[str, int], int] = {}
        labelled_examples = []
        text_offset = 0
        for level_index, level in enumerate(data.levels):
            is_applied = level_index == data.level or imbalance in ("none", "sqrt")
            strategy = imbalance if is_applied else "weights"
            rows, weights = rebalance(level.train.targets, strategy, seed)
            occurrence_counts: Counter[str] = Counter()
            text_index_by_row: dict[int, int] = {}
            examples = []
            for row in rows.tolist():
                text = level.train.texts[row]
                occurrence_counts[text] += 1
                occurrence = (text, occurrence_counts[text])
                example = example_by_occurrence.setdefault(occurrence, len(text_indices))
                if example == len(text_indices):
                    text_indices.append(text_index_by_row.get(row, text_offset + row))
                text_index_by_row[row] = text_indices[example]
                examples.append(example)
            targets = level.train.targets[rows]
            targets = targets if targets.ndim == 1 else targets.astype(np.float32)
            labelled_examples.append((examples, targets, weights.astype(np.float32)))
            text_offset += len(level.train.texts)
        count = len(text_indices)
        return cls(
            np.array(text_indices),
            [_scatter_rows(targets, indices, count) for indices, targets, _ in labelled_examples],
            [_scatter_rows(weights, indices, count) for indices, _, weights in labelled_examples],
        )

    def select_batch(self, batch: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Return each level's targets, and each level's weights, at the indices in `batch`."""
        return [level[batch] for level in self.targets], [level[batch] for level in self.weights]


def list_training_texts(data: Data) -> list[str]:
    """Return the concatenation of every level's training texts."""
    return [text for level in data.levels for text in level.train.texts]


def _scatter_rows(values: NDArray[Any], indices: list[int], row_count: int) -> Tensor:
    """Return `row_count` rows that hold `values` at `indices`, and zeros elsewhere."""
    rows = np.zeros((row_count, *values.shape[1:]), values.dtype)
    rows[indices] = values
    return torch.tensor(rows, device=runtime.get_device())
