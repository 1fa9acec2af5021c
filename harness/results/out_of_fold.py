"""Out-of-fold probabilities, one private file for each fold of each finalist."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from harness.artifacts.saved_models import get_fold_directory, is_readable, serialize_arrays
from harness.core.metrics import Array
from harness.core.scoring import evaluate_probabilities
from harness.datasets.folds import Fold, Partition, restore_folds
from harness.datasets.task import Task
from harness.results.records import CrossValidationResult, ResultRecord
from harness.storage.workspace import Workspace
from harness.utils.files import write_atomically


@dataclass(frozen=True, eq=False)
class OutOfFoldPredictions:
    """Each training example's probabilities, from the models that were not trained on it."""

    task: Task
    folds: Sequence[Fold]
    probabilities: Sequence[Array]
    """For each fold, shape (len(fold.rows), n_labels)."""

    def evaluate_folds(self) -> CrossValidationResult:
        target_type, targets = self.task.target_type, self.task.train.targets
        evaluations = [
            evaluate_probabilities(target_type, targets[fold.rows], probabilities)
            for fold, probabilities in zip(self.folds, self.probabilities, strict=True)
        ]
        fold_count, scheme = self.folds[0].partition
        return CrossValidationResult(fold_count=fold_count, scheme=scheme, evaluations=evaluations)

    def stack_repeats(self) -> Array:
        """Return shape (n_repeats, n_training_examples, n_labels)."""
        shape = (self.folds[-1].repeat + 1, len(self.task.train.texts), len(self.task.labels))
        stacked = np.empty(shape)
        for fold, probabilities in zip(self.folds, self.probabilities, strict=True):
            stacked[fold.repeat, fold.rows] = probabilities
        return stacked


class OutOfFoldStore:
    """The folds of one record's finalist. They are deleted with its saved models."""

    def __init__(self, record: ResultRecord, task: Task, workspace: Workspace) -> None:
        self._record = record
        self._task = task
        self._workspace = workspace

    def read_fold(self, fold: Fold) -> Array | None:
        """Return None if the fold's file is missing or damaged."""
        try:
            return load_file(self._get_path(fold))["probabilities"]
        except (OSError, SafetensorError):
            return None

    def has_fold(self, fold: Fold) -> bool:
        """Whether the fold's probabilities, and its model if it keeps one, are intact."""
        has_model = not fold.keeps_model or is_readable(self.get_model_directory(fold))
        return has_model and self.read_fold(fold) is not None

    def save_fold(self, fold: Fold, probabilities: Array) -> None:
        with write_atomically(self._get_path(fold)) as temporary_path:
            temporary_path.write_bytes(serialize_arrays({"probabilities": probabilities}))

    def read_folds(self, folds: Sequence[Fold]) -> OutOfFoldPredictions | None:
        """Return None unless every one of `folds` is stored."""
        stored = [item for item in map(self.read_fold, folds) if item is not None]
        is_complete = folds and len(stored) == len(folds)
        return OutOfFoldPredictions(self._task, folds, stored) if is_complete else None

    def read_recorded_folds(self, partition: Partition) -> OutOfFoldPredictions | None:
        """Return the record's repeats of `partition`, as far as this workspace has them."""
        result = self._record.get_cross_validation(partition)
        if result is None:
            return None
        folds = restore_folds(self._task, partition, result.repeat_count, self._workspace)
        while folds and not (predictions := self.read_folds(folds)):
            folds = folds[: -result.fold_count]
        return predictions if folds else None

    def get_model_directory(self, fold: Fold) -> Path:
        finalist = str(self._record.finalist)
        return get_fold_directory(self._workspace, self._task.name, finalist, fold.name)

    def _get_path(self, fold: Fold) -> Path:
        return self.get_model_directory(fold).with_suffix(".safetensors")
