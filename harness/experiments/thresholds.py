"""Tunes decision thresholds, as a factor on each label's odds."""

from collections.abc import Iterator

import numpy as np

from harness.core import metrics
from harness.core.metrics import Array
from harness.core.scoring import ScoredExamples
from harness.core.targets import MultiLabel, TargetType

_LOG_SHIFTS = np.linspace(-4, 4, 161)
_SMOOTHING_STEPS = 5


def get_tuning_metric(target_type: TargetType, metric: str) -> str:
    """Return `metric`, or the type's default if it is a scorer: too slow for thousands of calls."""
    return target_type.default_metric if metrics.is_scorer(metric) else metric


class ThresholdTuner:
    """`probabilities` have shape (n_examples, n_labels), and `targets` the task type's form."""

    def __init__(self, target_type: TargetType, metric: str) -> None:
        self._target_type = target_type
        self._metric = get_tuning_metric(target_type, metric)

    def tune_scales(self, probabilities: Array, targets: Array) -> Array:
        """Return the factors that optimize the metric, by coordinate ascent over the labels."""
        labels = list(range(probabilities.shape[1]))
        if not isinstance(self._target_type, MultiLabel):
            labels = [1] if len(labels) == 2 else [*labels, *labels]
        scales = np.ones(probabilities.shape[1])
        for label in labels:
            scales[label] = 1
            rescaled = self._target_type.rescale(probabilities, scales)
            scores = np.fromiter(self._score_shifts(label, rescaled, targets), float)
            scales[label] = np.exp(_find_best_shift(metrics.get_sign(self._metric) * scores))
        return scales

    def cross_fit_probabilities(self, probabilities: Array, targets: Array, folds: Array) -> Array:
        """Rescale each example by factors tuned without its fold. `folds` is (n_examples,)."""
        rescaled = np.empty(probabilities.shape)
        for fold in np.unique(folds):
            is_held_out = folds == fold
            scales = self.tune_scales(probabilities[~is_held_out], targets[~is_held_out])
            rescaled[is_held_out] = self._target_type.rescale(probabilities[is_held_out], scales)
        return rescaled

    def _score_shifts(self, label: int, probabilities: Array, targets: Array) -> Iterator[float]:
        """Yield the metric after adding each of `_LOG_SHIFTS` to the log-odds of `label`."""
        if self._metric in metrics.PROBABILITY_METRICS:
            return self._score_rescaled(label, probabilities, targets)
        if isinstance(self._target_type, MultiLabel):
            return self._score_indicators(label, probabilities, targets)
        return self._score_classes(label, probabilities, targets)

    def _score_rescaled(self, label: int, probabilities: Array, targets: Array) -> Iterator[float]:
        is_label = np.arange(probabilities.shape[1]) == label
        for shift in _LOG_SHIFTS:
            rescaled = self._target_type.rescale(probabilities, np.exp(shift * is_label))
            examples = ScoredExamples.from_probabilities(self._target_type, targets, rescaled)
            yield examples.compute_metric(self._metric)

    def _score_classes(self, label: int, probabilities: Array, targets: Array) -> Iterator[float]:
        """An example is predicted either as `label` or as the best of the other classes."""
        target_type = self._target_type
        gold = target_type.to_decisions(targets)
        others = np.where(np.arange(probabilities.shape[1]) == label, -1, probabilities)
        runner_up, runner_up_probability = others.argmax(axis=1), others.max(axis=1)
        for shift in _LOG_SHIFTS:
            is_predicted = probabilities[:, label] * np.exp(shift) > runner_up_probability
            counts = target_type.count_classes(gold, np.where(is_predicted, label, runner_up))
            yield float(target_type.compute_count_metric(self._metric, counts))

    def _score_indicators(self, label: int, probabilities: Array, gold: Array) -> Iterator[float]:
        """Only the column of `label` is counted again."""
        indicators = metrics.stack_indicators(gold, self._target_type.decode(probabilities))
        indicators[:, :, label] = 0
        class_counts, example_counts = indicators.sum(axis=1), indicators.sum(axis=2)
        gold_column, probability = gold[:, label].copy(), probabilities[:, label].copy()
        for shift in _LOG_SHIFTS:
            column = metrics.stack_indicators(gold_column, probability > 1 / (1 + np.exp(shift)))
            if example_metric := metrics.PER_EXAMPLE_METRICS.get(self._metric):
                yield float(example_metric(example_counts + column).mean())
            else:
                class_counts[:, label] = column.sum(axis=1)
                yield float(self._target_type.compute_count_metric(self._metric, class_counts))


def _find_best_shift(scores: Array) -> float:
    """The scores are smoothed first, as their highest peak is mostly noise."""
    from scipy.ndimage import gaussian_filter1d  # slow to import

    smoothed = gaussian_filter1d(scores, _SMOOTHING_STEPS)
    best_shifts = _LOG_SHIFTS[smoothed >= smoothed.max() - 1e-9]
    return float(best_shifts[np.abs(best_shifts).argmin()])
