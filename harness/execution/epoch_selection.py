"""Removes from a validation result the benefit of choosing the epoch on the same texts."""

import numpy as np

from harness.core.contract import Data
from harness.core.evaluation import Evaluation
from harness.core.metrics import Array, get_sign
from harness.core.strata import assign_stratified_folds


class CrossFittedEpochSelection:
    """Predicts each fold of the validation split with the epoch that is best on the other folds."""

    def __init__(self, data: Data) -> None:
        self._data = data
        folds = assign_stratified_folds(data.validation.targets)
        self._masks = [folds == fold for fold in np.unique(folds)]
        self._best_scores = np.full(len(self._masks), -np.inf)
        self._probabilities = np.zeros((len(folds), len(data.labels)))

    def add_epoch(self, probabilities: Array) -> None:
        metric, examples = self._data.metric, self._data.score_examples(probabilities)
        for index, mask in enumerate(self._masks):
            others = ~mask if len(self._masks) > 1 else mask
            score = get_sign(metric) * examples.compute_metric(metric, others.astype(int))
            if score > self._best_scores[index]:
                self._best_scores[index] = score
                self._probabilities[mask] = probabilities[mask]

    def evaluate_predictions(self) -> Evaluation:
        return self._data.score_examples(self._probabilities).evaluate()
