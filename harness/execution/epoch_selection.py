"""Removes from a validation result the benefit of choosing the epoch on the same texts."""

from itertools import combinations

import numpy as np

from harness.core.contract import Data
from harness.core.evaluation import Evaluation
from harness.core.metrics import Array, get_sign
from harness.core.run import DivisionScores
from harness.core.strata import assign_stratified_folds


class CrossFittedEpochSelection:
    """Predicts each fifth of the validation split with the epoch that is best on the other four.

    Attributes:
        divisions: The scores for each way to choose an epoch on three fifths. A choice among trials
            is averaged over these ten, as with five its noise would exceed the standard error.
    """

    def __init__(self, data: Data) -> None:
        self._data = data
        folds = assign_stratified_folds(data.validation.targets)
        self._masks = [folds == fold for fold in np.unique(folds)]
        self._best_scores = np.full(len(self._masks), -np.inf)
        self._probabilities = np.zeros((len(folds), len(data.labels)))
        subsets = combinations(range(len(self._masks)), 3 * len(self._masks) // 5)
        self._choosing_parts = [list(subset) for subset in subsets if subset]
        initial_scores = DivisionScores(choosing=-np.inf, held_out=-np.inf)
        self.divisions = [initial_scores] * len(self._choosing_parts)

    def add_epoch(self, probabilities: Array, score: float) -> None:
        """`score` is that of `probabilities` on the whole split, negated if lower is better."""
        metric, examples = self._data.metric, self._data.score_examples(probabilities)
        scores = np.empty(len(self._masks))
        for index, mask in enumerate(self._masks):
            others = ~mask if len(self._masks) > 1 else mask
            scores[index] = get_sign(metric) * examples.compute_metric(metric, others.astype(int))
            if scores[index] > self._best_scores[index]:
                self._best_scores[index] = scores[index]
                self._probabilities[mask] = probabilities[mask]
        # Jackknife pseudo-values, since a fifth can be too small to score alone.
        self._update_divisions(score + (len(scores) - 1) * (scores.mean() - scores))

    def evaluate_predictions(self) -> Evaluation:
        return self._data.score_examples(self._probabilities).evaluate()

    def _update_divisions(self, part_scores: Array) -> None:
        for index, parts in enumerate(self._choosing_parts):
            if (choosing := part_scores[parts].mean()) > self.divisions[index].choosing:
                held_out = np.delete(part_scores, parts).mean()
                self.divisions[index] = DivisionScores(choosing=choosing, held_out=held_out)
