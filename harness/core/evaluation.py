"""One model's result on one split, in a form that holds no text and no gold label."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from harness.core import metrics
from harness.core.metrics import NO_PREDICTION, Array, CountMetric
from harness.utils.serialization import StrictModel

MULTI_LABEL_OUTCOMES = ("true positives", "false negatives", "false positives")


class MultiLabelCounts(StrictModel, frozen=True):
    example_count: int
    counts: list[list[int]]
    """Shape (3, n_labels): true positives, gold labels and predictions."""
    masked_labels: list[int] = Field(default=[], exclude_if=lambda indices: not indices)
    """The indices of the labels that no example is annotated for."""


class Evaluation(StrictModel, frozen=True):
    class_count: int
    cells: list[tuple[int, int, int]] = []
    """The confusion matrix's non-zero cells, as (gold, predicted, count) in ascending order."""
    multi_label: MultiLabelCounts | None = None
    """It replaces `cells` in a multi-label task."""
    auc: float | None = None
    scores: dict[str, float] = {}
    """The metrics that cannot be computed from the counts."""

    @model_validator(mode="before")
    @classmethod
    def _migrate_format_1(cls, fields: Any) -> Any:
        """Format 1 stores the dense matrix."""
        if not isinstance(fields, dict) or "confusion" not in fields:
            return fields
        matrix = np.array(fields["confusion"])
        cells = np.column_stack([*matrix.nonzero(), matrix[matrix != 0]]).tolist()
        return {"class_count": len(matrix), "cells": cells, "auc": fields.get("auc")}

    @classmethod
    def from_classes(cls, gold: Array, predicted: Array, class_count: int) -> Self:
        shape = (class_count, class_count + 1)  # column 0 takes NO_PREDICTION
        codes, counts = np.unique(
            np.ravel_multi_index((gold, predicted + 1), shape), return_counts=True
        )
        rows, columns = np.unravel_index(codes, shape)
        cells = np.column_stack([rows, columns - 1, counts]).tolist()
        return cls(class_count=class_count, cells=cells)

    @classmethod
    def from_indicators(cls, gold: Array, predicted: Array) -> Self:
        counts = metrics.stack_indicators(gold, predicted).sum(axis=1).astype(int).tolist()
        multi_label = MultiLabelCounts(
            example_count=len(gold), counts=counts, masked_labels=metrics.list_masked_labels(gold)
        )
        return cls(class_count=gold.shape[1], multi_label=multi_label)

    @property
    def identity(self) -> str:
        """Tells models apart. It omits `scores`, which depend on the task's scorer."""
        return self.model_dump_json(exclude={"scores"})

    @property
    def example_count(self) -> int:
        if self.multi_label:
            return self.multi_label.example_count
        return sum(count for *_, count in self.cells)

    @property
    def confusion(self) -> list[list[int]]:
        """A row for each gold label. Columns are predictions, or `MULTI_LABEL_OUTCOMES`."""
        if self.multi_label:
            by_label = zip(*self.multi_label.counts, strict=True)
            return [[correct, gold - correct, total - correct] for correct, gold, total in by_label]
        matrix = [[0] * self.class_count for _ in range(self.class_count)]
        for gold, predicted, count in self.cells:
            if predicted != NO_PREDICTION:
                matrix[gold][predicted] = count
        return matrix

    def with_scores(self, other: "Evaluation") -> Self:
        """Return a copy that also has the `scores` of another evaluation of the same outputs."""
        return self.model_copy(update={"scores": self.scores | other.scores})

    def has_metric(self, metric: str) -> bool:
        return metric in (*self.scores, *self._overall_metrics) or metrics.is_per_class(metric)

    def compute_metric(self, metric: str, labels: Sequence[str]) -> float:
        if metric in self.scores:
            return self.scores[metric]
        return self._compute_count_metric(metric, self._count_classes(), labels)

    def compute_all_metrics(self, labels: Sequence[str]) -> dict[str, float]:
        """Return the overall metrics, and then the per-class metrics."""
        counts = self._count_classes()
        scores = {x: self._compute_count_metric(x, counts, labels) for x in self._overall_metrics}
        scores |= self.scores if self.auc is None else self.scores | {"auc": self.auc}
        for kind, metric in metrics.PER_CLASS_METRICS.items():
            names = (f"{kind}:{label}" for label in labels)
            scores |= zip(names, metric(counts).tolist(), strict=True)
        return scores

    @property
    def _overall_metrics(self) -> dict[str, CountMetric]:
        return metrics.MULTI_LABEL_METRICS if self.multi_label else metrics.SINGLE_LABEL_METRICS

    def _compute_count_metric(self, metric: str, counts: Array, labels: Sequence[str]) -> float:
        masked_labels = self.multi_label.masked_labels if self.multi_label else []
        arguments = (tuple(labels), self._overall_metrics, masked_labels)
        return float(metrics.compute_count_metric(metric, counts, *arguments))

    def _count_classes(self) -> Array:
        if self.multi_label:
            return np.array(self.multi_label.counts, float)
        gold, predicted, counts = np.transpose(self.cells)
        return metrics.count_classes(gold, predicted, self.class_count, counts)


def compute_mean_metrics(
    evaluations: Sequence[Evaluation], labels: Sequence[str]
) -> dict[str, float]:
    """Return the mean of each metric that all of `evaluations` have."""
    if not evaluations:
        return {}
    scores = [evaluation.compute_all_metrics(labels) for evaluation in evaluations]
    names = [name for name in scores[0] if all(name in item for item in scores)]
    return {name: float(np.mean([seed[name] for seed in scores])) for name in names}
