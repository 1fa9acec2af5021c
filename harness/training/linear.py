"""Logistic regression on fixed features, for every type of target."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import diags
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from harness.core.contract import Data
from harness.core.metrics import MASKED
from harness.training.imbalance import rebalance, smote


@dataclass(frozen=True)
class LinearHead:
    """A linear layer with a softmax, or with a sigmoid for each label.

    Args:
        weights: Shape (n_features, n_labels).
        bias: Shape (n_labels,).
        is_multi_label: Whether the labels are independent.
    """

    weights: NDArray[np.floating]
    bias: NDArray[np.floating]
    is_multi_label: bool

    @classmethod
    def fit(cls, features: Any, data: Data, c: float, imbalance: str, seed: int) -> Self:
        """Fit an L2-regularized logistic regression.

        Args:
            features: A dense or sparse matrix with a row for each of `data.train.texts`.
            data: Provides the labels and the targets.
            c: The inverse of the regularization strength.
            imbalance: A strategy of `rebalance`.
            seed: The seed of the resampling.
        """
        indices, sample_weights = rebalance(data.train.targets, imbalance, seed)
        rows, targets = features[indices], data.train.targets[indices]
        if imbalance == "smote":
            neighbors, fractions = smote(features, indices, targets, seed)
            rows = diags(1 - fractions) @ rows + diags(fractions) @ features[neighbors]
        is_multi_label = data.task_type == "multi_label"
        fit_weights = _fit_sigmoids if is_multi_label else _fit_softmax
        weights, bias = fit_weights(rows, targets, sample_weights, c, len(data.labels))
        return cls(weights, bias, is_multi_label)

    @staticmethod
    def uses_seed(imbalance: str) -> bool:
        """Return whether `fit` depends on its seed.

        Args:
            imbalance: As for `fit`.
        """
        return imbalance not in ("weights", "sqrt", "none")

    def classify(self, features: Any) -> NDArray[np.floating]:
        """Return probabilities of shape (n_rows, n_labels).

        Args:
            features: Shape (n_rows, n_features).
        """
        logits = features @ self.weights + self.bias
        return expit(logits) if self.is_multi_label else softmax(logits, 1)


def _fit_softmax(
    features: Any, targets: Any, sample_weights: Any, c: float, label_count: int
) -> Any:
    """Return the weights and the bias. A soft target is a weighted example of each class."""
    if targets.ndim == 2:
        rows, classes = targets.nonzero()
        features, sample_weights = features[rows], sample_weights[rows] * targets[rows, classes]
        targets = classes
    regression = LogisticRegression(C=c, solver="newton-cg").fit(features, targets, sample_weights)
    # A label with no example is never predicted. With two classes, the first has logit 0.
    weights = np.zeros((features.shape[1], label_count), np.float32)
    bias = np.where(np.bincount(targets, minlength=label_count), 0, -np.inf)
    fitted_classes = regression.classes_[-len(regression.coef_) :]
    weights[:, fitted_classes], bias[fitted_classes] = regression.coef_.T, regression.intercept_
    return weights, bias


def _fit_sigmoids(
    features: Any, targets: Any, sample_weights: Any, c: float, label_count: int
) -> Any:
    """Return the weights and the bias of an independent regression for each label."""
    label_weights = np.broadcast_to(sample_weights.reshape(len(targets), -1), targets.shape)
    weights = np.zeros((features.shape[1], label_count), np.float32)
    has_positives, has_negatives = (targets > 0).any(axis=0), (targets == 0).any(axis=0)
    bias = np.where(has_positives, np.inf, -np.inf)  # kept for a label that all or no examples have
    # The dual solver needs few passes, which counts with dozens of labels.
    options = {"solver": "liblinear", "dual": True, "tol": 0.1, "max_iter": 1000, "random_state": 0}
    regression = LogisticRegression(C=c, **options)
    features = features.astype(np.float64)
    for label in np.flatnonzero(has_positives & has_negatives):
        rows = np.flatnonzero(targets[:, label] != MASKED)
        known_features = features if len(rows) == len(targets) else features[rows]
        regression.fit(known_features, targets[rows, label], label_weights[rows, label])
        weights[:, label], bias[label] = regression.coef_[0], regression.intercept_[0]
    return weights, bias
