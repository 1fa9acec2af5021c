"""Target types: what a task's labels are, and so how outputs are trained, decoded and scored."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar, Literal

import numpy as np

from harness.core import metrics
from harness.core.evaluation import Evaluation
from harness.core.metrics import MASKED, NO_PREDICTION, Array, CountMetric
from harness.core.scorer import Scorer

TaskType = Literal["single_label", "multi_label", "soft_label"]

LossName = Literal["binary_cross_entropy", "cross_entropy", "multi_label_cross_entropy"]
"""`training.losses` implements each, with the activation that turns logits into probabilities."""


@dataclass(frozen=True)
class TargetType(ABC):
    """All that depends on the form of a task's targets.

    `probabilities` have shape (..., n_examples, n_labels). `decode` turns them into `decisions`,
    which have one item for each example.
    """

    labels: tuple[str, ...]
    scorer: Scorer | None = None

    name: ClassVar[TaskType]
    dtype: ClassVar[type]
    """The type of an array of targets."""
    default_metric: ClassVar[str] = "macro_f1"
    count_metrics: ClassVar[dict[str, CountMetric]]
    """The overall metrics that are functions of class counts."""
    example_metrics: ClassVar[tuple[str, ...]]
    """The metrics that are means of `score_examples`."""

    @property
    @abstractmethod
    def loss(self) -> LossName:
        """The loss that a network minimizes."""

    @property
    def output_count(self) -> int:
        """The number of logits that a network outputs."""
        return len(self.labels)

    @property
    def probability_columns(self) -> list[str]:
        """The names of the probabilities in a table of predictions."""
        return [f"p_{label}" for label in self.labels]

    @abstractmethod
    def decode(self, probabilities: Array) -> Array:
        """Return the decision for each example."""

    @abstractmethod
    def to_probabilities(self, decisions: Array) -> Array:
        """Return the probabilities, all 0 or 1, of a model that is certain of its decisions."""

    @abstractmethod
    def to_labels(self, decisions: Array) -> list[Any]:
        """Return each decision as a label, or as a list of labels."""

    @abstractmethod
    def rescale(self, probabilities: Array, scales: Array) -> Array:
        """Multiply each label's odds by its factor in `scales`."""

    @abstractmethod
    def count_classes(self, gold: Array, predicted: Array) -> Array:
        """Return the class counts of two arrays of decisions."""

    @abstractmethod
    def summarize_decisions(self, gold: Array, predicted: Array) -> Evaluation:
        """Return the counts to store."""

    @abstractmethod
    def score_examples(
        self, metric: str, targets: Array, predicted: Array, probabilities: Array
    ) -> Array:
        """Return each example's value of one of `example_metrics`."""

    @abstractmethod
    def compute_likelihood(self, decisions: Array, probabilities: Array) -> Array:
        """Return the probability of each example's decision."""

    @classmethod
    def to_targets(cls, values: Any) -> Array:
        """Return nested lists, or an array of any type, as an array of targets."""
        return np.array(values, cls.dtype)

    def to_decisions(self, targets: Array) -> Array:
        """Return the decisions that are correct for `targets`."""
        return targets

    def compute_label_frequencies(self, targets: Array) -> Array:
        """Return the number of examples of each label, shape (n_labels,)."""
        return targets.sum(axis=0)

    def compute_auc(self, gold: Array, probabilities: Array) -> float | None:
        """One-vs-rest ROC AUC, macro-averaged. `gold` are decisions."""
        return metrics.compute_auc(gold, probabilities)

    def format_decisions(self, decisions: Array) -> list[str]:
        """Return each decision as the cell of a table."""
        return self.to_labels(decisions)

    def format_targets(self, targets: Array) -> list[str]:
        return self.format_decisions(self.to_decisions(targets))

    def list_metrics(self) -> list[str]:
        """Return every metric that a task of this type can be ranked by."""
        kinds = metrics.PER_CLASS_METRICS
        per_class = (f"{kind}:{label}" for kind in kinds for label in self.labels)
        scorers = [self.scorer.metric] if self.scorer else []
        return [*scorers, *self.count_metrics, *self.example_metrics, *per_class]

    def compute_count_metric(
        self, metric: str, counts: Array, masked_labels: Sequence[int] = ()
    ) -> Array:
        overall_metrics = self.count_metrics
        return metrics.compute_count_metric(
            metric, counts, self.labels, overall_metrics, masked_labels
        )


class SingleLabel(TargetType):
    """Each example has one class. Targets and decisions are its index in `labels`."""

    name: ClassVar[TaskType] = "single_label"
    dtype: ClassVar[type] = np.int64
    count_metrics = metrics.SINGLE_LABEL_METRICS
    example_metrics: ClassVar[tuple[str, ...]] = ("cross_entropy",)

    @property
    def loss(self) -> LossName:
        return "binary_cross_entropy" if len(self.labels) == 2 else "cross_entropy"

    @property
    def output_count(self) -> int:
        """Two classes share one sigmoid unit."""
        return 1 if len(self.labels) == 2 else len(self.labels)

    def decode(self, probabilities: Array) -> Array:
        """A row of zeros is an imported prediction that is missing."""
        return np.where(probabilities.any(axis=-1), probabilities.argmax(axis=-1), NO_PREDICTION)

    def to_probabilities(self, decisions: Array) -> Array:
        return (decisions[..., None] == np.arange(len(self.labels))).astype(np.float32)

    def to_labels(self, decisions: Array) -> list[str]:
        labels = (*self.labels, "")  # NO_PREDICTION indexes the last
        return [labels[index] for index in np.asarray(decisions).tolist()]

    def rescale(self, probabilities: Array, scales: Array) -> Array:
        scaled = probabilities * scales
        totals = scaled.sum(axis=-1, keepdims=True)
        return scaled / np.where(totals == 0, 1, totals)

    def count_classes(self, gold: Array, predicted: Array) -> Array:
        return metrics.count_classes(gold, predicted, len(self.labels))

    def summarize_decisions(self, gold: Array, predicted: Array) -> Evaluation:
        return Evaluation.from_classes(gold, predicted, len(self.labels))

    def score_examples(
        self, metric: str, targets: Array, predicted: Array, probabilities: Array
    ) -> Array:
        return metrics.compute_log_loss(self.compute_likelihood(targets, probabilities))

    def compute_likelihood(self, decisions: Array, probabilities: Array) -> Array:
        return probabilities[np.arange(len(decisions)), decisions]

    def compute_label_frequencies(self, targets: Array) -> Array:
        return np.bincount(targets, minlength=len(self.labels))

    def compute_auc(self, gold: Array, probabilities: Array) -> float | None:
        """With two classes, the second is the positive one."""
        columns = np.arange(len(self.labels))[-self.output_count :]
        return metrics.compute_auc(gold[:, None] == columns, probabilities[:, columns])


class SoftLabel(SingleLabel):
    """A target is a distribution over the classes. Its decision is the first most probable one."""

    name = "soft_label"
    dtype = np.float64
    default_metric = "cross_entropy"
    example_metrics = metrics.PROBABILITY_METRICS

    def to_decisions(self, targets: Array) -> Array:
        return self.decode(targets)

    def compute_label_frequencies(self, targets: Array) -> Array:
        return targets.sum(axis=0)

    def score_examples(
        self, metric: str, targets: Array, predicted: Array, probabilities: Array
    ) -> Array:
        if compute_distance := metrics.DISTANCE_METRICS.get(metric):
            distances = compute_distance(targets, probabilities.astype(float))
            first, last = np.eye(len(self.labels))[[0, -1]]
            return np.where(predicted == NO_PREDICTION, compute_distance(first, last), distances)
        return (targets * metrics.compute_log_loss(probabilities)).sum(axis=1)


class MultiLabel(TargetType):
    """Each example has any number of labels. Targets and decisions have a boolean for each.

    A target may also be `MASKED`.
    """

    name = "multi_label"
    dtype = bool
    count_metrics = metrics.MULTI_LABEL_METRICS
    example_metrics = (*metrics.PER_EXAMPLE_METRICS, "cross_entropy")

    @property
    def loss(self) -> LossName:
        return "multi_label_cross_entropy"

    @classmethod
    def to_targets(cls, values: Any) -> Array:
        targets = np.array(values, np.int8)
        return targets if (targets == MASKED).any() else targets.astype(bool)

    def decode(self, probabilities: Array) -> Array:
        return probabilities > 0.5

    def to_decisions(self, targets: Array) -> Array:
        return targets > 0

    def compute_label_frequencies(self, targets: Array) -> Array:
        return (targets > 0).sum(axis=0)

    def to_probabilities(self, decisions: Array) -> Array:
        return decisions.astype(np.float32)

    def to_labels(self, decisions: Array) -> list[list[str]]:
        return [list(compress(self.labels, row)) for row in np.asarray(decisions).tolist()]

    def format_decisions(self, decisions: Array) -> list[str]:
        """Join the labels with commas or, if a label has one, write a JSON list."""
        if any("," in label for label in self.labels):
            return [json.dumps(labels, ensure_ascii=False) for labels in self.to_labels(decisions)]
        return list(map(",".join, self.to_labels(decisions)))

    def rescale(self, probabilities: Array, scales: Array) -> Array:
        scaled = probabilities * scales
        return scaled / (scaled + 1 - probabilities)

    def count_classes(self, gold: Array, predicted: Array) -> Array:
        return metrics.stack_indicators(gold, predicted).sum(axis=1)

    def summarize_decisions(self, gold: Array, predicted: Array) -> Evaluation:
        return Evaluation.from_indicators(gold, predicted)

    def score_examples(
        self, metric: str, targets: Array, predicted: Array, probabilities: Array
    ) -> Array:
        if metric == "cross_entropy":
            probabilities = probabilities.astype(float)
            losses = metrics.compute_log_loss(np.where(targets, probabilities, 1 - probabilities))
            is_known = targets != MASKED
            return (losses * is_known).sum(axis=1) / is_known.sum(axis=1).clip(min=1)
        counts = metrics.stack_indicators(targets, predicted).sum(axis=2)
        return metrics.PER_EXAMPLE_METRICS[metric](counts)

    def compute_likelihood(self, decisions: Array, probabilities: Array) -> Array:
        """The labels are taken to be independent."""
        return np.where(decisions, probabilities, 1 - probabilities).prod(axis=1)


TARGET_TYPES: dict[TaskType, type[TargetType]] = {
    "single_label": SingleLabel,
    "multi_label": MultiLabel,
    "soft_label": SoftLabel,
}
TASK_TYPES = tuple(TARGET_TYPES)
