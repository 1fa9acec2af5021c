"""Compares predictions with targets, by any metric and on any resample of the examples."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from harness.core.evaluation import Evaluation
from harness.core.metrics import MASKED, PROBABILITY_METRICS, Array, is_scorer, list_masked_labels
from harness.core.targets import MultiLabel, SoftLabel, TargetType


@dataclass(frozen=True, eq=False)
class ScoredExamples:
    """One model's outputs beside the targets."""

    target_type: TargetType
    targets: Array
    predicted: Array
    """The model's decisions."""
    probabilities: Array | None = None
    """None for a submission of labels, which is then taken to be certain of them."""
    _example_scores: dict[str, Array] = field(default_factory=dict, init=False)

    @classmethod
    def from_probabilities(
        cls, target_type: TargetType, targets: Array, probabilities: Array
    ) -> Self:
        return cls(target_type, targets, target_type.decode(probabilities), probabilities)

    @cached_property
    def gold(self) -> Array:
        """The correct decisions. Multi-label ones keep their masks."""
        is_multi_label = isinstance(self.target_type, MultiLabel)
        return self.targets if is_multi_label else self.target_type.to_decisions(self.targets)

    @property
    def is_wrong(self) -> Array:
        gold, predicted = self._unmasked_decisions
        return (gold != predicted).reshape(len(self.gold), -1).any(axis=1)

    def select_rows(self, rows: Array | list[int]) -> "ScoredExamples":
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        targets, predicted = self.targets[rows], self.predicted[rows]
        return ScoredExamples(self.target_type, targets, predicted, probabilities)

    def has_same_outputs(self, other: "ScoredExamples") -> bool:
        return np.array_equal(self.predicted, other.predicted) and np.array_equal(
            self._get_probabilities(), other._get_probabilities()
        )

    def compute_metric(self, metric: str, weights: Array | None = None) -> float:
        """`weights` has the number of times that each example counts."""
        if is_scorer(metric):
            rows = np.repeat(np.arange(len(self.targets)), 1 if weights is None else weights)
            return self._call_scorer(rows)
        if weights is not None:
            return float(self.compute_resampled_metric(metric, weights[None])[0])
        if metric in self.target_type.example_metrics:
            return float(self._get_example_scores(metric).mean())
        counts = self.target_type.count_classes(self.gold, self.predicted)
        return float(self.target_type.compute_count_metric(metric, counts, self._masked_labels))

    def compute_resampled_metric(self, metric: str, weights: Array) -> Array:
        """Return a built-in metric for each row of `weights`, shape (n_resamples, n_examples)."""
        if metric in self.target_type.example_metrics:
            return (weights * self._get_example_scores(metric)).sum(axis=1) / weights.sum(axis=1)
        counts = np.ascontiguousarray((self._count_matrix @ weights.T).T)
        counts = counts.reshape(len(weights), 3, -1)
        return self.target_type.compute_count_metric(metric, counts, self._masked_labels)

    def evaluate(self, task_metric: str | None = None) -> Evaluation:
        """Return the result to store.

        Without `probabilities`, it has no metric of probabilities other than `task_metric`.
        """
        target_type, probabilities = self.target_type, self.probabilities
        names = [
            name
            for name in target_type.example_metrics
            if probabilities is not None or name not in PROBABILITY_METRICS or name == task_metric
        ]
        if target_type.scorer:
            names.append(target_type.scorer.metric)
        auc = None if probabilities is None else target_type.compute_auc(self.gold, probabilities)
        scores = {name: self.compute_metric(name) for name in names}
        evaluation = target_type.summarize_decisions(self.gold, self.predicted)
        return evaluation.model_copy(update={"auc": auc, "scores": scores})

    def _get_probabilities(self) -> Array:
        if self.probabilities is None:
            return self.target_type.to_probabilities(self.predicted)
        return self.probabilities

    def _get_example_scores(self, metric: str) -> Array:
        if metric not in self._example_scores:
            self._example_scores[metric] = self.target_type.score_examples(
                metric, self.targets, self.predicted, self._get_probabilities()
            )
        return self._example_scores[metric]

    @cached_property
    def _masked_labels(self) -> list[int]:
        return list_masked_labels(self.targets)

    @cached_property
    def _unmasked_decisions(self) -> tuple[Array, Array]:
        """The correct and the predicted decisions, both false where a label is masked."""
        if not isinstance(self.target_type, MultiLabel):
            return self.gold, self.predicted
        return self.targets > 0, self.predicted & (self.targets != MASKED)

    @cached_property
    def _count_matrix(self) -> Any:
        """Sparse, shape (3 * n_labels, n_examples): each example's term of the class counts."""
        from scipy.sparse import csc_array  # slow to import

        gold, predicted = (
            self.target_type.to_probabilities(x) > 0 for x in self._unmasked_decisions
        )
        return csc_array(np.hstack([gold & predicted, gold, predicted]).T, dtype=float)

    @cached_property
    def _scorer_arrays(self) -> tuple[Array, Array]:
        """The arrays that scikit-learn's metrics take: labels, indicators or distributions."""
        target_type = self.target_type
        if isinstance(target_type, SoftLabel):
            return self.targets, self._get_probabilities().astype(float)
        if isinstance(target_type, MultiLabel):
            gold, predicted = self._unmasked_decisions
            return gold.astype(int), predicted.astype(int)
        gold_labels, labels = map(target_type.to_labels, (self.gold, self.predicted))
        return np.array(gold_labels), np.array(labels)

    def _call_scorer(self, rows: Array) -> float:
        assert self.target_type.scorer, "the task names a scorer"
        gold, predicted = self._scorer_arrays
        return self.target_type.scorer.compute_score(
            gold[rows],
            predicted[rows],
            probabilities=lambda: self._get_probabilities()[rows].astype(float),
            labels=lambda: list(self.target_type.labels),
        )


def evaluate_probabilities(
    target_type: TargetType, targets: Array, probabilities: Array
) -> Evaluation:
    return ScoredExamples.from_probabilities(target_type, targets, probabilities).evaluate()
