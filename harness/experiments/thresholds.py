"""Tunes decision thresholds, as a factor on each label's odds."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harness.core import metrics
from harness.core.metrics import Array
from harness.core.scoring import ScoredExamples
from harness.core.targets import MultiLabel, SoftLabel, TargetType

_LOG_SCALES = np.linspace(-4, 4, 161)
_SCALES = np.exp(_LOG_SCALES)
"""The candidate factors of a label."""
_SMOOTHING_STEPS = 5


def get_tuning_metric(target_type: TargetType, metric: str) -> str:
    """Return `metric`, or the type's default if it is a scorer: too slow for thousands of calls."""
    return target_type.default_metric if metrics.is_scorer(metric) else metric


class ThresholdTuner:
    """`probabilities` have shape (n_examples, n_labels), and `targets` the task type's form.

    The step for one label reads its column and running totals of the other columns.
    """

    def __init__(self, target_type: TargetType, metric: str) -> None:
        self._target_type = target_type
        self._metric = get_tuning_metric(target_type, metric)

    def tune_scales(self, probabilities: Array, targets: Array) -> Array:
        """Return the factors that optimize the metric, by coordinate ascent over the labels."""
        columns = probabilities.astype(float, order="F")
        return self._select_method()(columns, np.asfortranarray(targets))

    def cross_fit_probabilities(self, probabilities: Array, targets: Array, folds: Array) -> Array:
        """Rescale each example by factors tuned without its fold. `folds` is (n_examples,)."""
        rescaled = np.empty(probabilities.shape)
        for fold in np.unique(folds):
            is_held_out = folds == fold
            scales = self.tune_scales(probabilities[~is_held_out], targets[~is_held_out])
            rescaled[is_held_out] = self._target_type.rescale(probabilities[is_held_out], scales)
        return rescaled

    def _select_method(self) -> Callable[[Array, Array], Array]:
        is_probability_metric = self._metric in metrics.PROBABILITY_METRICS
        if isinstance(self._target_type, MultiLabel):
            return self._tune_columns if is_probability_metric else self._tune_indicators
        if self._metric == "cross_entropy":
            return self._tune_cross_entropy
        return self._tune_distributions if is_probability_metric else self._tune_classes

    def _list_label_indices(self) -> list[int]:
        """Return the labels to tune, in order. Classes compete, so they get a second pass."""
        labels = self._target_type.labels
        indices = list(range(len(labels)))
        if not isinstance(self._target_type, MultiLabel):
            return [1] if len(labels) == 2 else [*indices, *indices]
        if metrics.is_per_class(self._metric):
            return [labels.index(self._metric.partition(":")[2])]
        return indices

    def _tune_classes(self, probabilities: Array, targets: Array) -> Array:
        """An example is predicted either as the tuned label or as the best of the other classes."""
        target_type = self._target_type
        gold, predicted = target_type.to_decisions(targets), target_type.decode(probabilities)
        rows, label_count = np.arange(len(gold)), probabilities.shape[1]
        scales = np.ones(label_count)
        for label in self._list_label_indices():
            is_label = predicted == label
            others = probabilities[is_label] * scales
            others[:, label] = -1
            predicted[is_label] = others.argmax(axis=1)
            best_other = probabilities[rows, predicted] * scales[predicted]
            starts = _find_first_scales(probabilities[:, label], best_other)

            counts = np.tile(target_type.count_classes(gold, predicted), (len(_SCALES), 1, 1))
            for row, weights in ((0, gold == predicted), (2, np.ones(len(gold)))):
                counts[:, row] -= _accumulate_class_weights(starts, weights, predicted, label_count)
            counts[:, 0, label] = _accumulate_weights(starts, gold == label)
            counts[:, 2, label] = _accumulate_weights(starts, np.ones(len(gold)))
            index = self._find_best_index(target_type.compute_count_metric(self._metric, counts))
            scales[label] = _SCALES[index]
            predicted[starts <= index] = label
        return scales

    def _tune_indicators(self, probabilities: Array, gold: Array) -> Array:
        """Tune a metric of multi-label decisions."""
        predicted = self._target_type.decode(probabilities)
        example_counts = metrics.stack_indicators(gold, predicted).sum(axis=2)
        scales = np.ones(probabilities.shape[1])
        for label in self._list_label_indices():
            column, gold_column = probabilities[:, label], gold[:, label]
            example_counts -= metrics.stack_indicators(gold_column, predicted[:, label])
            starts = _find_first_scales(column, 1 - column)
            scores = self._score_indicators(label, starts, gold_column, example_counts)
            index = self._find_best_index(scores)
            scales[label] = _SCALES[index]
            example_counts += metrics.stack_indicators(gold_column, starts <= index)
        return scales

    def _score_indicators(
        self, label: int, starts: Array, gold: Array, other_counts: Array
    ) -> Array:
        """`other_counts` are each example's counts over the other labels, (3, n_examples)."""
        negative = metrics.stack_indicators(gold, np.zeros_like(gold))
        positive = metrics.stack_indicators(gold, np.ones_like(gold))
        if function := metrics.PER_EXAMPLE_METRICS.get(self._metric):
            gains = function(other_counts + positive) - function(other_counts + negative)
            return _accumulate_weights(starts, gains) / len(gold)
        # The other labels are pooled into one. That leaves a micro average unchanged, and only
        # adds a constant to an average over labels.
        counts = np.empty((len(_SCALES), 3, 2))
        gains = np.column_stack([_accumulate_weights(starts, row) for row in positive - negative])
        counts[..., 0] = negative.sum(axis=1) + gains
        counts[..., 1] = other_counts.sum(axis=1)
        pooled_type = replace(self._target_type, labels=(self._target_type.labels[label], ""))
        return pooled_type.compute_count_metric(self._metric, counts)

    def _tune_columns(self, probabilities: Array, gold: Array) -> Array:
        """Tune a multi-label loss, which is a mean over independent labels."""
        return np.array(
            [
                self._find_best_scale(self._target_type, probabilities[:, [i]], gold[:, [i]], 0)
                for i in self._list_label_indices()
            ]
        )

    def _tune_cross_entropy(self, probabilities: Array, targets: Array) -> Array:
        """Pooling the other classes into one only adds a constant to the cross-entropy."""
        if targets.ndim == 1:
            targets = self._target_type.to_probabilities(targets)
        targets = targets * (probabilities > 0)  # The loss of a zero is clipped to a constant.
        target_totals, totals = targets.sum(axis=1), probabilities.sum(axis=1)
        scales = np.ones(probabilities.shape[1])
        for label in self._list_label_indices():
            column, target = probabilities[:, label], targets[:, label]
            others = np.maximum(totals - column * scales[label], 0)
            scales[label] = self._find_best_scale(
                SoftLabel(("label", "others")),
                np.stack([column, others]).T,
                np.stack([target, target_totals - target]).T,
                label=0,
            )
            totals = others + column * scales[label]
        return scales

    def _tune_distributions(self, probabilities: Array, targets: Array) -> Array:
        """Tune a distance between distributions, for which every step needs every column."""
        scales = np.ones(probabilities.shape[1])
        for label in self._list_label_indices():
            scales[label] = 1
            rescaled = self._target_type.rescale(probabilities, scales)
            scales[label] = self._find_best_scale(self._target_type, rescaled, targets, label)
        return scales

    def _find_best_scale(
        self, target_type: TargetType, probabilities: Array, targets: Array, label: int
    ) -> float:
        """Return the best factor of `label`, by rescaling and scoring once for each candidate."""
        is_label = np.arange(probabilities.shape[1]) == label
        scores = []
        for scale in _SCALES:
            rescaled = target_type.rescale(probabilities, np.where(is_label, scale, 1))
            examples = ScoredExamples.from_probabilities(target_type, targets, rescaled)
            scores.append(examples.compute_metric(self._metric))
        return float(_SCALES[self._find_best_index(np.array(scores))])

    def _find_best_index(self, scores: Array) -> int:
        """Return the index of the best of `_SCALES` and, among equals, of the one nearest to 1.

        The scores are smoothed first, as their highest peak is mostly noise.
        """
        from scipy.ndimage import gaussian_filter1d  # slow to import

        smoothed = gaussian_filter1d(metrics.get_sign(self._metric) * scores, _SMOOTHING_STEPS)
        indices = np.flatnonzero(smoothed >= smoothed.max() - 1e-9)
        return int(indices[np.abs(_LOG_SCALES[indices]).argmin()])


def _find_first_scales(probabilities: Array, thresholds: Array) -> Array:
    """Return the index of the first of `_SCALES` that lifts each probability above its threshold.

    It is `len(_SCALES)` if none does.
    """
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        return _SCALES.searchsorted(thresholds / probabilities, side="right")


def _accumulate_weights(starts: Array, weights: Array) -> Array:
    """Return for each of `_SCALES` the sum of the `weights` whose start is at most its index."""
    return np.bincount(starts, weights, len(_SCALES) + 1)[:-1].cumsum()


def _accumulate_class_weights(
    starts: Array, weights: Array, classes: Array, class_count: int
) -> Array:
    """As `_accumulate_weights`, for each class separately: shape (n_scales, class_count)."""
    shape = (len(_SCALES) + 1, class_count + 1)  # Column 0 takes NO_PREDICTION.
    sums = np.bincount(np.ravel_multi_index((starts, classes + 1), shape), weights, np.prod(shape))
    return sums.reshape(shape)[:-1, 1:].cumsum(axis=0)
