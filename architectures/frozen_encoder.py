"""A baseline: logistic regression on the mean-pooled states of a frozen encoder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from harness import (
    IMBALANCE_OR_SMOTE,
    Architecture,
    Config,
    Data,
    FrozenEncoder,
    LinearHead,
    OnEpoch,
    Parameter,
    Range,
    State,
    Vectors,
)


@dataclass(frozen=True)
class FrozenEncoderClassifier(Architecture):
    encoder: FrozenEncoder
    head: LinearHead
    saved_state: State

    task_types = ("single_label", "multi_label", "soft_label")
    checkpoint_policy = "last"
    uses_encoder = True
    in_default_sweep = False
    gigabytes = 3
    supports_gpu = True
    prefers_gpu = True
    gpu_gigabytes = 3
    is_multithreaded = True
    space = {
        "C": Parameter(3.0, search=Range(0.3, 100, log=True), allowed=Range(1e-6)),
        "skipped_layers": Parameter(3, allowed=Range(0)),
        "max_tokens": Parameter(128, allowed=Range(8)),
        "imbalance": replace(IMBALANCE_OR_SMOTE, default="sqrt"),
    }

    @classmethod
    def uses_seed(cls, config: Config) -> bool:
        return LinearHead.uses_seed(config["imbalance"])

    @classmethod
    def fit(cls, config: Config, data: Data, seed: int, on_epoch: OnEpoch) -> Self:
        assert data.language_model
        options = {name: config[name] for name in ("skipped_layers", "max_tokens")}
        options["is_pair"] = data.is_pair
        encoder = FrozenEncoder(data.language_model, **options)
        train = encoder.encode(data.train.texts)
        # Standardized rows have a norm near 1, so `C` means the same for every encoder.
        mean, scale = train.mean(axis=0), (train.std(axis=0) + 1e-6) * train.shape[1] ** 0.5
        head = LinearHead.fit((train - mean) / scale, data, config["C"], config["imbalance"], seed)
        weights = head.weights.astype(np.float64) / scale[:, None]
        arrays = {"weights": weights, "bias": head.bias - mean @ weights}
        settings = {"encoder": options, "is_multi_label": head.is_multi_label}
        model = cls.restore(State(settings, arrays, data.language_model), None)
        loss = data.compute_loss(model.head.classify(train))
        on_epoch(loss, model.probabilities(data.validation.texts))
        return model

    def probabilities(self, texts: Sequence[str]) -> np.ndarray:
        return self.head.classify(self.encoder.encode(texts))

    def state(self) -> State:
        return self.saved_state

    @classmethod
    def restore(cls, state: State, vectors: Vectors | None) -> Self:
        assert state.encoder
        settings, arrays = state.settings, state.arrays
        head = LinearHead(arrays["weights"], arrays["bias"], settings["is_multi_label"])
        return cls(FrozenEncoder(state.encoder, **settings["encoder"]), head, state)
