"""Out-of-fold probabilities, one private file for each fold of each finalist."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from harness.artifacts.saved_models import serialize_arrays
from harness.core.metrics import Array
from harness.core.scoring import evaluate_probabilities
from harness.datasets.folds import Fold, make_folds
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
        return CrossValidationResult(fold_count=self.folds[0].fold_count, evaluations=evaluations)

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
        self._directory = workspace.get_model_directory(task.name, str(record.finalist)) / "folds"

    def read_fold(self, fold: Fold) -> Array | None:
        """Return None if the fold's file is missing or damaged."""
        try:
            return load_file(self._get_path(fold))["probabilities"]
        except (OSError, SafetensorError):
            return None

    def save_fold(self, fold: Fold, probabilities: Array) -> None:
        with write_atomically(self._get_path(fold)) as temporary_path:
            temporary_path.write_bytes(serialize_arrays({"probabilities": probabilities}))

    def read_folds(self, folds: Sequence[Fold]) -> OutOfFoldPredictions | None:
        """Return None unless every one of `folds` is stored."""
        stored = [item for item in map(self.read_fold, folds) if item is not None]
        is_complete = folds and len(stored) == len(folds)
        return OutOfFoldPredictions(self._task, folds, stored) if is_complete else None

    def read_recorded_folds(self, fold_count: int | None) -> OutOfFoldPredictions | None:
        """Return the record's repeats of `fold_count` folds, as far as this workspace has them."""
        result = self._record.get_cross_validation(fold_count)
        if result is None:
            return None
        folds = make_folds(self._task.train, result.fold_count, result.repeat_count)
        while folds and not (predictions := self.read_folds(folds)):
            folds = folds[: -result.fold_count]
        return predictions if folds else None

    def _get_path(self, fold: Fold) -> Path:
        return self._directory / f"{fold.name}.safetensors"
