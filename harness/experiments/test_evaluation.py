"""Keeps a task's records scored on its current test set."""

from harness.artifacts.leakage import check_no_leakage
from harness.artifacts.loading import load_model
from harness.artifacts.saved_models import read_validation_probabilities
from harness.core.scoring import evaluate_probabilities
from harness.datasets.overlap import count_overlaps
from harness.datasets.task import Task
from harness.results.finalists import has_models, list_model_directories
from harness.results.gold import GoldStandard
from harness.results.out_of_fold import OutOfFoldStore
from harness.results.precedence import makes_redundant
from harness.results.predictions import Predictions
from harness.results.records import ResultRecord, TaskMetadata
from harness.results.store import ResultStore
from harness.storage.workspace import Workspace
from harness.utils.console import print_message, print_warning
from harness.utils.errors import HarnessError, format_truncated_list


class TestEvaluator:
    """Scores a task's records on test, and saves them with their predictions.

    Args:
        task: The task, as its files are now.
        workspace: Where its results are.
        keep_systems: Keep the leaderboard's systems even if the training data has changed since
            they were trained. For commands that train nothing.
    """

    def __init__(self, task: Task, workspace: Workspace, keep_systems: bool = False) -> None:
        self.task, self._workspace = task, workspace
        self.store = ResultStore(workspace, task.name)
        stored = self.store.read_task_metadata()
        records = self.store.read_records()
        self.gold = None
        if task.test.is_labelled:
            self.gold = GoldStandard.from_task(task, stored, records, workspace)
        keep_systems = keep_systems and all(record.data != task.fingerprint for record in records)
        self.metadata = _build_task_metadata(task, self.gold, stored, keep_systems)

    def can_test(self, record: ResultRecord) -> bool:
        is_leaked = record.kind != "entry" and self.metadata.test_leakage
        return self.gold is not None and not record.test_withheld and not is_leaked

    def is_tested(self, record: ResultRecord) -> bool:
        return record.is_tested_on(self.metadata.test)

    def find_equivalent_record(self, record: ResultRecord) -> ResultRecord | None:
        """Return a stored record that has all that `record` would have once it was scored."""
        test = self.metadata.test if self.can_test(record) else None
        stored = (item for item in self.store.read_records() if makes_redundant(item, record, test))
        return next(stored, None)

    def save_record(
        self, record: ResultRecord, predictions: Predictions | None, replace: bool = False
    ) -> ResultRecord:
        """Save and return a record, with the score of its test predictions if there are any."""
        if predictions and self.gold:
            predictions.save(self.store.get_predictions_path(record))
            record = record.with_test(self.gold.evaluate(predictions))
        self.store.save_record(record, replace)
        return record

    def predict_test(self, record: ResultRecord, known: Predictions | None = None) -> Predictions:
        """Return the saved models' predictions, and refuse a model that saw a held-out text.

        The models are run unless their predictions are `known`.
        """
        directories = list_model_directories(record, self.task.name, self._workspace)
        check_no_leakage(directories[0], self.task, self._workspace)
        print_message(f"Scoring {record.system} on the test set.")
        if known:
            return known
        models = (load_model(directory, self._workspace) for directory in directories)
        probabilities = [model.probabilities(self.task.test.texts) for model in models]
        return Predictions.from_probabilities(self.task, probabilities)

    def update_records(self) -> None:
        """Save the task's metadata, and rescore whatever was scored on another test set."""
        stored, unscored = self.store.read_task_metadata(), []
        self.store.save_task_metadata(self.metadata)
        for record in self.store.read_records():
            is_current = record.kind == "entry" or record.data in self.metadata.data_fingerprints
            if is_current and not record.has_metric(self.task.metric):
                record = self._add_metric(record)
            if is_current and self.can_test(record) and not self.is_tested(record):
                unscored += [] if self._rescore_record(record) else [record.system]
        if unscored and stored and stored.test != self.metadata.test:
            print_warning(
                f"Task {self.task.name}'s test set has changed, and this workspace has no "
                f"predictions on it for {format_truncated_list(dict.fromkeys(unscored))}. Earlier "
                "scores are kept. To get new ones, repeat the command that made each."
            )

    def _add_metric(self, record: ResultRecord) -> ResultRecord:
        """Score a record's validation and folds again, if their probabilities are still here."""
        task, workspace = self.task, self._workspace
        if not (
            has_models(record, task.name, workspace) and is_trained_on(record, task, self.metadata)
        ):
            return record
        store = OutOfFoldStore(record, task, workspace)
        folds = [store.read_recorded_folds(item.partition) for item in record.cross_validations]
        directories = list_model_directories(record, task.name, workspace)
        seeds = []
        for seed, directory in zip(record.seeds, directories, strict=True):
            probabilities = read_validation_probabilities(directory)
            evaluation = evaluate_probabilities(
                task.target_type, task.validation.targets, probabilities
            )
            validation = seed.validation.with_scores(evaluation)
            seeds.append(seed.model_copy(update={"validation": validation}))
        cross_validations = [
            stored.with_scores(predictions.evaluate_folds()) if predictions else stored
            for stored, predictions in zip(record.cross_validations, folds, strict=True)
        ]
        record = record.model_copy(update={"seeds": seeds, "cross_validations": cross_validations})
        self.store.save_record(record)
        return record

    def _rescore_record(self, record: ResultRecord) -> bool:
        stored = Predictions.load(self.store.get_predictions_path(record))
        if self.gold and (predictions := stored and stored.align_to(self.task)):
            self.store.save_record(record.with_test(self.gold.evaluate(predictions)))
            return True
        for test in record.earlier_tests:
            has_all_seeds = len(test.evaluations) >= len(record.seeds)
            if test.fingerprint == self.metadata.test and has_all_seeds:
                self.store.save_record(record.with_test(test))
                return True
        try:
            if has_models(record, self.task.name, self._workspace):
                self.save_record(record, self.predict_test(record))
                return True
        except HarnessError as error:
            print_warning(f"A finalist of {record.system} gets no test score. {error}")
        return False


def _build_task_metadata(
    task: Task, gold: GoldStandard | None, stored: TaskMetadata | None, keep_systems: bool
) -> TaskMetadata:
    splits = {"training": task.train, "validation": task.validation, "test": task.test}
    row_counts = {name: len(split.texts) for name, split in splits.items()}
    fingerprints = {}
    if stored and stored.labels == task.labels:
        fingerprints = stored.earlier_metrics | {stored.metric: stored.data}
        is_changed = task.compute_fingerprint(stored.metric) != stored.data
        if is_changed and keep_systems:
            row_counts = stored.rows | {"test": row_counts["test"]}
            fingerprints.setdefault(task.metric, stored.data)
        elif is_changed:
            fingerprints = {}
    return TaskMetadata(
        name=task.name,
        labels=task.labels,
        rows=row_counts,
        overlaps=count_overlaps(task),
        data=fingerprints.pop(task.metric, task.fingerprint),
        earlier_metrics=fingerprints,
        test=gold.fingerprint if gold else None,
        metric=task.metric,
        **task.spec.model_dump(include={"title", "note", "credit", "task_type", "published"}),
    )


def is_trained_on(record: ResultRecord, task: Task, metadata: TaskMetadata) -> bool:
    """Whether the task's files still hold the training and validation data that `record` had."""
    return record.data in {
        task.compute_fingerprint(m) for m in {metadata.metric, *metadata.earlier_metrics}
    }
