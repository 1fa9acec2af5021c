"""A baseline that gives every text the labels' frequencies in the training data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from harness import Architecture, Config, Data, OnEpoch, State, Vectors


@dataclass(frozen=True)
class Majority(Architecture):
    class_frequencies: np.ndarray

    task_types = ("single_label", "multi_label", "soft_label")
    reads_texts = False
    checkpoint_policy = "last"

    @classmethod
    def fit(cls, config: Config, data: Data, seed: int, on_epoch: OnEpoch) -> Self:
        targets = data.train.targets
        model = cls(data.target_type.compute_label_frequencies(targets) / len(targets))
        loss = data.compute_loss(model.probabilities(data.train.texts))
        on_epoch(loss, model.probabilities(data.validation.texts))
        return model

    def probabilities(self, texts: Sequence[str]) -> np.ndarray:
        return np.tile(self.class_frequencies, (len(texts), 1))

    def state(self) -> State:
        return State(arrays={"shares": self.class_frequencies})

    @classmethod
    def restore(cls, state: State, vectors: Vectors | None) -> Self:
        return cls(state.arrays["shares"])
