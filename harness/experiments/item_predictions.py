"""Reads what a leaderboard's rows predict for each item of a split. Nothing is trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from harness.artifacts.leakage import check_no_leakage
from harness.artifacts.loading import load_model
from harness.artifacts.saved_models import read_validation_probabilities
from harness.core.metrics import Array
from harness.core.scoring import ScoredExamples
from harness.datasets.task import Split as DataSplit
from harness.datasets.task import Task
from harness.results.comparisons import Split
from harness.results.finalists import get_best_model_directory, has_models, list_model_directories
from harness.results.out_of_fold import OutOfFoldPredictions, OutOfFoldStore
from harness.results.predictions import Predictions
from harness.results.rows import LeaderboardRow
from harness.results.store import ResultStore
from harness.storage.workspace import Workspace
from harness.utils.errors import HarnessError

DEFAULT_SYSTEM_COUNT = 3


@dataclass(frozen=True, eq=False)
class ItemPredictions:
    """One model's prediction for each item. Averaging seeds or repeats would score an ensemble.

    On validation and test, the model is the seed that `predict` uses. On the training split, it is
    the model of the item's fold in the first repeat.
    """

    row: LeaderboardRow
    predicted: Array
    confidence: Array
    """The probability of the prediction. NaN if there are no `probabilities`."""
    probabilities: Array | None = None

    def score_examples(self, task: Task, split: DataSplit) -> ScoredExamples:
        return ScoredExamples(task.target_type, split.targets, self.predicted, self.probabilities)


@dataclass(frozen=True)
class PredictionReader:
    task: Task
    workspace: Workspace

    def read_named_rows(
        self, rows: Sequence[LeaderboardRow], on: Split | None
    ) -> tuple[Split, list[ItemPredictions]]:
        """Return the predictions of all of `rows`: by default out of fold, else on validation."""
        for split in _list_candidate_splits(on):
            found = {row: item for row in rows if (item := self._read_row(row, split))}
            if len(found) == len(rows):
                return split, list(found.values())
        raise _create_missing_error(next(row for row in rows if row not in found), split)

    def read_best_rows(
        self, rows: Sequence[LeaderboardRow], on: Split | None
    ) -> tuple[Split, list[ItemPredictions]]:
        """Return the first few of `rows` that have predictions. The first decides the split."""
        for index, row in enumerate(rows):
            for split in _list_candidate_splits(on):
                if first := self._read_row(row, split):
                    others = (self._read_row(other, split) for other in rows[index + 1 :])
                    return split, [first, *islice(filter(None, others), DEFAULT_SYSTEM_COUNT - 1)]
        raise _create_missing_error(rows[0], on or "cv")

    def read_folds(self, row: LeaderboardRow) -> OutOfFoldPredictions | None:
        if not row.cross_validation:
            return None
        store = OutOfFoldStore(row.record, self.task, self.workspace)
        return store.read_recorded_folds(row.cross_validation.partition)

    def _read_row(self, row: LeaderboardRow, split: Split) -> ItemPredictions | None:
        if split == "cv":
            folds = self.read_folds(row)
            return self._build_predictions(row, folds.stack_repeats()[0]) if folds else None
        if split == "test" and self.task.test.is_labelled:
            if not row.test:  # withheld by --no-test, or by leakage
                return None
            if stored := self._read_stored_test(row):
                return stored
        if not has_models(row.record, self.task.name, self.workspace):
            return None
        directory = get_best_model_directory(row.record, row.task, self.workspace)
        if split == "validation":
            return self._build_predictions(row, read_validation_probabilities(directory))
        check_no_leakage(directory, self.task, self.workspace)
        model = load_model(directory, self.workspace)
        return self._build_predictions(row, model.probabilities(self.task.test.texts))

    def _read_stored_test(self, row: LeaderboardRow) -> ItemPredictions | None:
        path = ResultStore(self.workspace, self.task.name).get_predictions_path(row.record)
        stored = Predictions.load(path)
        predictions = stored and stored.align_to(self.task)
        if predictions is None:
            return None
        seed_index = 0
        if directories := list_model_directories(row.record, self.task.name, self.workspace):
            best_directory = get_best_model_directory(row.record, row.task, self.workspace)
            seed_index = directories.index(best_directory)
        if (probabilities := predictions.get_probabilities(seed_index)) is not None:
            return self._build_predictions(row, probabilities)
        predicted = predictions.classes[seed_index]
        return ItemPredictions(row, predicted, np.full(len(predicted), np.nan))

    def _build_predictions(self, row: LeaderboardRow, probabilities: Array) -> ItemPredictions:
        predicted = self.task.target_type.decode(probabilities)
        confidence = self.task.target_type.compute_likelihood(predicted, probabilities)
        return ItemPredictions(row, predicted, confidence.astype(float), probabilities)


def _list_candidate_splits(on: Split | None) -> list[Split]:
    return [on] if on else ["cv", "validation"]


def _create_missing_error(row: LeaderboardRow, split: Split) -> HarnessError:
    if row.record.kind == "entry" and split != "test":
        return HarnessError(f"{row.name} is a submission, so it has predictions only on test.")
    if split == "test" and row.task.test and not row.test:
        reason = row.task.test_leakage or "Repeat the command that made it, without --no-test."
        return HarnessError(f"{row.name} has no test score, so it is not listed on test. {reason}")
    advice = "Repeat the command that made it."
    if split == "cv" and row.record.kind == "system":
        advice = f"Run: harness cross-validate --task {row.task.name} {row.name}"
    kind = "out-of-fold" if split == "cv" else split
    return HarnessError(f"{row.name} has no {kind} predictions in this workspace. {advice}")
