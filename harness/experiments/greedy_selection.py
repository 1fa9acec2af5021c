"""Greedy ensemble selection with replacement (Caruana et al. 2004)."""

import numpy as np

from harness.core import metrics
from harness.core.metrics import Array
from harness.core.scoring import ScoredExamples
from harness.core.targets import TargetType
from harness.experiments.thresholds import get_tuning_metric

ROUND_COUNT = 10


class GreedySelector:
    """`probabilities` have shape (n_members, n_examples, n_labels)."""

    def __init__(self, target_type: TargetType, metric: str) -> None:
        self._target_type = target_type
        self._metric = get_tuning_metric(target_type, metric)

    def fit_weights(self, probabilities: Array, targets: Array) -> Array:
        """Add the member that helps most in each round, and return the best round's weights."""
        counts, total = np.zeros(len(probabilities)), np.zeros(probabilities.shape[1:])
        rounds = []
        for size in range(1, ROUND_COUNT + 1):
            scores = [self._compute_score((total + item) / size, targets) for item in probabilities]
            index = int(np.argmax(scores))
            counts[index] += 1
            total += probabilities[index]
            rounds.append((scores[index], counts / size))
        return max(rounds, key=lambda item: item[0])[1]

    def cross_fit_probabilities(self, probabilities: Array, targets: Array, folds: Array) -> Array:
        """Combine each example with weights fitted without its fold. `folds` is (n_examples,)."""
        combined = np.empty(probabilities.shape[1:])
        for fold in np.unique(folds):
            is_held_out = folds == fold
            weights = self.fit_weights(probabilities[:, ~is_held_out], targets[~is_held_out])
            combined[is_held_out] = np.average(probabilities[:, is_held_out], 0, weights)
        return combined

    def _compute_score(self, probabilities: Array, targets: Array) -> float:
        examples = ScoredExamples.from_probabilities(self._target_type, targets, probabilities)
        return metrics.get_sign(self._metric) * examples.compute_metric(self._metric)
