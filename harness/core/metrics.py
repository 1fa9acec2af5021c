"""Metrics, equal to scikit-learn's or SciPy's with their default arguments.

Most are functions of counts, shape (..., 3, n): the true positives, gold labels and predictions of
each of n classes or, for multi-label targets, of each of n examples.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
CountMetric = Callable[[Array], Array]

NO_PREDICTION = -1
"""The class index of an example that a submission does not label. It counts as wrong."""

MASKED = -1
"""The multi-label target of a label that an example is not annotated for. No loss or metric counts
it. Targets that have one are `int8`, and others are booleans."""

_EPSILON = np.finfo(np.float64).eps


def count_classes(
    gold: Array, predicted: Array, class_count: int, weights: Array | None = None
) -> Array:
    """Return the counts of class indices, shape (3, class_count). `weights` repeats each."""
    weights = np.ones(len(gold)) if weights is None else weights
    columns = ((gold, weights * (gold == predicted)), (gold, weights), (predicted, weights))
    # Bin 0 takes NO_PREDICTION.
    return np.stack([np.bincount(x + 1, w, minlength=class_count + 1)[1:] for x, w in columns])


def stack_indicators(gold: Array, predicted: Array) -> Array:
    """Return the counts of each cell of multi-label targets and decisions, along a new axis."""
    gold, predicted = gold > 0, predicted & (gold != MASKED)
    return np.stack([gold & predicted, gold, predicted]).astype(float)


def list_masked_labels(targets: Array) -> list[int]:
    """Return the indices of the labels that are masked in every one of `targets`."""
    return np.flatnonzero((targets == MASKED).all(axis=0)).tolist() if targets.ndim == 2 else []


def _unpack_counts(counts: Array) -> tuple[Array, Array, Array]:
    return counts[..., 0, :], counts[..., 1, :], counts[..., 2, :]


def _compute_ratio(numerator: Array, denominator: Array, default: float = 0) -> Array:
    output = np.full(np.shape(numerator), float(default))
    return np.divide(numerator, denominator, out=output, where=denominator != 0)


def compute_precision(counts: Array) -> Array:
    correct, _, predicted = _unpack_counts(counts)
    return _compute_ratio(correct, predicted)


def compute_recall(counts: Array) -> Array:
    correct, gold, _ = _unpack_counts(counts)
    return _compute_ratio(correct, gold)


def compute_f1(counts: Array) -> Array:
    correct, gold, predicted = _unpack_counts(counts)
    return _compute_ratio(2 * correct, gold + predicted)


def compute_jaccard(counts: Array) -> Array:
    correct, gold, predicted = _unpack_counts(counts)
    return _compute_ratio(correct, gold + predicted - correct)


def compute_exact_match(counts: Array) -> Array:
    correct, gold, predicted = _unpack_counts(counts)
    return (2 * correct == gold + predicted).astype(float)


def compute_accuracy(counts: Array) -> Array:
    correct, gold, _ = _unpack_counts(counts)
    return correct.sum(-1) / gold.sum(-1)


def compute_micro_f1(counts: Array) -> Array:
    return compute_f1(counts.sum(-1, keepdims=True))[..., 0]


def compute_macro_f1(counts: Array) -> Array:
    """Averages over the classes that occur in the gold labels or the predictions."""
    return compute_f1(counts).sum(-1) / counts.any(-2).sum(-1)


def compute_macro_precision(counts: Array) -> Array:
    return compute_precision(counts).sum(-1) / counts.any(-2).sum(-1)


def compute_weighted_f1(counts: Array) -> Array:
    _, gold, _ = _unpack_counts(counts)
    return _compute_ratio((compute_f1(counts) * gold).sum(-1), gold.sum(-1))


def compute_balanced_accuracy(counts: Array) -> Array:
    """Averages over the classes that occur in the gold labels."""
    _, gold, _ = _unpack_counts(counts)
    return compute_recall(counts).sum(-1) / np.count_nonzero(gold, axis=-1)


def compute_kappa(counts: Array) -> Array:
    """Perfect agreement on a single class, which scikit-learn leaves undefined, is 1."""
    _, gold, predicted = _unpack_counts(counts)
    chance = (gold * predicted).sum(-1) / gold.sum(-1) ** 2
    return _compute_ratio(compute_accuracy(counts) - chance, 1 - chance, default=1)


def compute_mcc(counts: Array) -> Array:
    """The Matthews correlation coefficient. Examples with no prediction form one more class."""
    correct, gold, predicted = _unpack_counts(counts)
    total = gold.sum(-1)
    covariance = correct.sum(-1) * total - (gold * predicted).sum(-1)
    gold_variance = total**2 - (gold**2).sum(-1)
    predicted_variance = total**2 - (predicted**2).sum(-1) - (total - predicted.sum(-1)) ** 2
    return _compute_ratio(covariance, np.sqrt(gold_variance * predicted_variance))


def compute_log_loss(probabilities: Array) -> Array:
    """Return the negative logarithm of each probability, clipped so that it is finite."""
    return -np.log(np.clip(probabilities.astype(float), _EPSILON, 1 - _EPSILON))


def compute_js_distance(first: Array, second: Array) -> Array:
    """Return the Jensen-Shannon distance between each pair of rows, with natural logarithms."""
    mean = (first + second) / 2
    divergences = [
        (side * np.log(_compute_ratio(side, mean * (side > 0), default=1))).sum(-1)
        for side in (first, second)
    ]
    return np.sqrt(np.maximum(np.mean(divergences, axis=0), 0))


def compute_manhattan_distance(first: Array, second: Array) -> Array:
    return np.abs(first - second).sum(-1)


def compute_wasserstein_distance(first: Array, second: Array) -> Array:
    """Return the earth mover's distance between each pair of rows. Neighbors are 1 apart."""
    return np.abs((first - second).cumsum(-1))[..., :-1].sum(-1)


def compute_auc(indicators: Array, probabilities: Array) -> float | None:
    """ROC AUC, averaged over the columns. None if a column lacks positives or negatives."""
    areas = []
    for gold, column in zip(indicators.T, probabilities.T, strict=True):
        if (gold == MASKED).all():
            continue
        positives, negatives = column[gold == 1], np.sort(column[gold == 0])
        if not (len(positives) and len(negatives)):
            return None
        # A tie is counted by one search and not by the other, so it counts half.
        ranks = sum(negatives.searchsorted(positives, side) for side in ("left", "right"))
        areas.append(np.mean(ranks) / (2 * len(negatives)))
    return float(np.mean(areas))


SINGLE_LABEL_METRICS: dict[str, CountMetric] = {
    "macro_f1": compute_macro_f1,
    "micro_f1": compute_micro_f1,
    "weighted_f1": compute_weighted_f1,
    "accuracy": compute_accuracy,
    "macro_precision": compute_macro_precision,
    "balanced_accuracy": compute_balanced_accuracy,
    "kappa": compute_kappa,
    "mcc": compute_mcc,
}
MULTI_LABEL_METRICS: dict[str, CountMetric] = {
    "macro_f1": lambda counts: compute_f1(counts).mean(-1),
    "micro_f1": compute_micro_f1,
    "weighted_f1": compute_weighted_f1,
    "macro_precision": lambda counts: compute_precision(counts).mean(-1),
    "macro_recall": lambda counts: compute_recall(counts).mean(-1),
}
"""Their macro averages include the labels that occur nowhere."""
PER_CLASS_METRICS: dict[str, CountMetric] = {
    "f1": compute_f1,
    "precision": compute_precision,
    "recall": compute_recall,
}
"""One class's metric is named like `f1:LABEL`."""
PER_EXAMPLE_METRICS: dict[str, CountMetric] = {
    "samples_f1": compute_f1,
    "jaccard": compute_jaccard,
    "accuracy": compute_exact_match,
}
"""For multi-label targets: functions of each example's counts, which are then averaged."""
DISTANCE_METRICS: dict[str, Callable[[Array, Array], Array]] = {
    "js_distance": compute_js_distance,
    "manhattan_distance": compute_manhattan_distance,
    "wasserstein_distance": compute_wasserstein_distance,
}
"""For soft labels: functions of each example's two distributions, which are then averaged."""
PROBABILITY_METRICS = ("cross_entropy", *DISTANCE_METRICS)

SCORER_PREFIX, LOSS_PREFIX = "scorer:", "loss:"
"""They start the metric name of a task's own scorer, if higher or if lower is better."""


def compute_count_metric(
    metric: str,
    counts: Array,
    labels: tuple[str, ...],
    overall_metrics: dict[str, CountMetric],
    masked_labels: Sequence[int] = (),
) -> Array:
    """Return one of `overall_metrics` or a per-class metric, for each of the stacked `counts`.

    An overall metric omits `masked_labels`: the indices of those that every example has masked.
    """
    if metric in overall_metrics:
        return overall_metrics[metric](
            np.delete(counts, masked_labels, -1) if masked_labels else counts
        )
    kind, label = metric.split(":", 1)
    return PER_CLASS_METRICS[kind](counts)[..., labels.index(label)]


def is_per_class(metric: str) -> bool:
    return metric.partition(":")[0] in PER_CLASS_METRICS


def is_scorer(metric: str) -> bool:
    return metric.startswith((SCORER_PREFIX, LOSS_PREFIX))


def get_sign(metric: str) -> int:
    """Return -1 if lower values of `metric` are better, and otherwise 1."""
    return -1 if metric in PROBABILITY_METRICS or metric.startswith(LOSS_PREFIX) else 1


def get_bounds(metric: str) -> tuple[float, float]:
    if is_scorer(metric):
        return -math.inf, math.inf
    maxima = {"cross_entropy": math.inf, "wasserstein_distance": math.inf, "manhattan_distance": 2}
    return -1 if metric in ("kappa", "mcc") else 0, maxima.get(metric, 1)
