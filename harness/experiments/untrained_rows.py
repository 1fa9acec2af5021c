"""Steps shared by rows that need no training: ensembles, thresholds and imported predictions."""

from harness.artifacts.metadata import EnsembleConfig, ModelMetadata
from harness.core.metrics import Array, get_sign
from harness.core.run import RunResult
from harness.core.scoring import evaluate_probabilities
from harness.datasets.task import Task
from harness.experiments.test_evaluation import TestEvaluator
from harness.results.out_of_fold import OutOfFoldPredictions, OutOfFoldStore
from harness.results.predictions import Predictions
from harness.results.records import ResultRecord
from harness.storage.workspace import Workspace
from harness.utils.errors import HarnessError


def check_replaceable(record: ResultRecord, evaluator: TestEvaluator, replace: bool) -> bool:
    """Return whether a row of this name has other models. Only `replace` may delete its scores.

    An untested row of the same members is renewed without it, as after they were swept again.
    """
    others = [
        other
        for other in evaluator.store.read_records()
        if other.system == record.system
        and other.data in evaluator.metadata.data_fingerprints
        and other.finalist != record.finalist
    ]
    for other in [] if replace else others:
        if other.all_tests or other.members.keys() != record.members.keys():
            source = "models" if record.members else "predictions"
            cause = f"a test score from other {source}" if other.all_tests else "other members"
            raise HarnessError(f"{record.system} has {cause}. To delete that row, pass --replace.")
    return bool(others)


def build_metadata(
    record: ResultRecord,
    validation: Array,
    seed: int,
    task: Task,
    ensemble: EnsembleConfig | None = None,
) -> ModelMetadata:
    evaluation = evaluate_probabilities(task.target_type, task.validation.targets, validation)
    score = get_sign(task.metric) * evaluation.compute_metric(task.metric, task.labels)
    return ModelMetadata(
        task=task.name,
        system=record.system,
        arch=record.arch,
        labels=task.labels,
        task_type=task.spec.task_type,
        is_pair=task.spec.is_pair,
        metric=task.metric,
        seed=seed,
        run=RunResult(state="complete", score=score, evaluation=evaluation),
        blend=ensemble,
        is_imported=record.is_imported,
    )


def save_row(
    record: ResultRecord,
    out_of_fold: OutOfFoldPredictions | None,
    evaluator: TestEvaluator,
    replaces_rows: bool,
    workspace: Workspace,
    test_predictions: Predictions | None = None,
) -> None:
    """Score a record whose models are saved, unless it is stored, and save it with its folds.

    Without `test_predictions`, the models are run.
    """
    predictions = None
    if stored := evaluator.find_equivalent_record(record):
        record = stored.model_copy(update={"adjusted_validation": record.adjusted_validation})
    elif evaluator.can_test(record):
        predictions = evaluator.predict_test(record, test_predictions)
    if out_of_fold:
        store = OutOfFoldStore(record, evaluator.task, workspace)
        for fold, probabilities in zip(out_of_fold.folds, out_of_fold.probabilities, strict=True):
            store.save_fold(fold, probabilities)
        record = record.with_cross_validation(out_of_fold.evaluate_folds())
    evaluator.save_record(record, predictions, replaces_rows)
