"""Fits a scikit-learn estimator to any type of target, and reads its output as probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import has_fit_parameter

from harness.core.contract import Data
from harness.core.metrics import MASKED, Array
from harness.core.targets import TASK_TYPES, TaskType
from harness.text.pairs import flatten_pairs
from harness.training.pair_features import compare_pairs
from harness.utils.errors import HarnessError


@dataclass(frozen=True)
class PipelineClassifier:
    features: Any
    """The pipeline's steps before the last. None if `estimator` reads the texts itself."""
    estimator: Any
    label_count: int
    is_multi_label: bool
    splits_pairs: bool

    @classmethod
    def fit(cls, pipeline: Any, data: Data, seed: int, splits_pairs: bool) -> tuple[Self, Array]:
        """Return the fitted classifier, and its probabilities for the training texts."""
        features, estimator = _split_pipeline(_seed_estimator(clone(pipeline), seed))
        is_multi_label = data.task_type == "multi_label"
        if is_multi_label and not _accepts_multiple_labels(estimator):
            estimator = OneVsRestClassifier(estimator)
        model = cls(features, estimator, len(data.labels), is_multi_label, splits_pairs)
        targets = data.train.targets
        if (targets == MASKED).any():
            raise HarnessError("A scikit-learn pipeline cannot train on masked labels. Use tfidf.")
        decisions = data.target_type.to_decisions(targets).astype(int)
        inputs = model._transform_texts(data.train.texts, decisions)
        if data.task_type == "soft_label":  # a weighted example of each class
            rows, classes = targets.nonzero()
            weights = targets[rows, classes]
            estimator.fit(_safe_indexing(inputs, rows), classes, sample_weight=weights)
        else:
            estimator.fit(inputs, decisions)
        return model, model._classify_inputs(inputs)

    def probabilities(self, texts: Sequence[str]) -> Array:
        if not len(texts):  # scikit-learn rejects an empty list
            return np.empty((0, self.label_count))
        return self._classify_inputs(self._transform_texts(texts))

    def _transform_texts(self, texts: Sequence[str], decisions: Array | None = None) -> Any:
        """With `decisions`, the feature steps are fitted first."""
        if self.features is None:
            return list(texts)
        parts = flatten_pairs(texts) if self.splits_pairs else list(texts)
        if decisions is None:
            inputs = self.features.transform(parts)
        else:
            part_decisions = decisions.repeat(len(parts) // len(texts), axis=0)
            inputs = self.features.fit_transform(parts, part_decisions)
        return compare_pairs(inputs) if self.splits_pairs else inputs

    def _classify_inputs(self, inputs: Any) -> Array:
        if self.is_multi_label:
            return _predict_labels(self.estimator, inputs)
        outputs = _predict_classes(self.estimator, inputs)
        probabilities = np.zeros((len(outputs), self.label_count))
        probabilities[:, self.estimator.classes_] = outputs  # a class may have no training example
        return probabilities


def list_task_types(pipeline: Any) -> tuple[TaskType, ...]:
    """Return the types of target that the last step of `pipeline` can be fitted to."""
    _, estimator = _split_pipeline(clone(pipeline))
    if not get_tags(estimator).target_tags.single_output:
        return ("multi_label",)
    is_weighted = has_fit_parameter(estimator, "sample_weight")
    return tuple(name for name in TASK_TYPES if is_weighted or name != "soft_label")


def _accepts_multiple_labels(estimator: Any) -> bool:
    tags = get_tags(estimator)
    is_multi_label = bool(tags.classifier_tags and tags.classifier_tags.multi_label)
    return is_multi_label or tags.target_tags.multi_output or type(estimator) is OneVsRestClassifier


def _split_pipeline(pipeline: Any) -> tuple[Any, Any]:
    if not isinstance(pipeline, Pipeline):
        return None, pipeline
    return pipeline[:-1] if len(pipeline) > 1 else None, pipeline[-1]


def _seed_estimator(estimator: Any, seed: int) -> Any:
    """Replace every `random_state`, since a fixed one would make a system's seeds identical."""
    names = [name for name in estimator.get_params() if name.split("__")[-1] == "random_state"]
    return estimator.set_params(**dict.fromkeys(names, seed))


def _predict_classes(estimator: Any, inputs: Any) -> Array:
    """Return shape (n_texts, n_classes), for the classes that `estimator` was fitted to."""
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(inputs)
    if hasattr(estimator, "decision_function"):
        scores = estimator.decision_function(inputs)
        return expit(np.column_stack([-scores, scores])) if scores.ndim == 1 else softmax(scores, 1)
    return estimator.predict(inputs)[:, None] == estimator.classes_


def _predict_labels(estimator: Any, inputs: Any) -> Array:
    """Return each label's independent probability, shape (n_texts, n_labels)."""
    if isinstance(estimator, OneVsRestClassifier):
        outputs = [_predict_classes(item, inputs)[:, 1] for item in estimator.estimators_]
        return np.column_stack(outputs).astype(float)
    if hasattr(estimator, "predict_proba"):
        outputs = estimator.predict_proba(inputs)
        if isinstance(outputs, list):  # a distribution for each label
            pairs = zip(outputs, estimator.classes_, strict=True)
            return np.column_stack([output @ classes for output, classes in pairs])
        return outputs
    if hasattr(estimator, "decision_function"):
        return expit(estimator.decision_function(inputs))
    return estimator.predict(inputs).astype(float)
