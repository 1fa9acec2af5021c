"""Compares systems on cross-validation, validation or test, by any metric."""

from collections.abc import Sequence
from functools import partial

from harness.core.targets import TARGET_TYPES
from harness.datasets.task import load_task
from harness.datasets.task_file import TaskFile
from harness.experiments.model_selection import load_training_task
from harness.experiments.test_evaluation import TestEvaluator
from harness.results.adjusted_validation import compute_validation_bootstrap
from harness.results.comparisons import (
    Comparison,
    RowPair,
    Split,
    compare_on_folds,
    compare_samples,
    find_shared_partition,
)
from harness.results.finalists import has_models
from harness.results.predictions import Predictions
from harness.results.rows import LeaderboardRow
from harness.results.statistics import ScoreSample
from harness.storage.workspace import Workspace
from harness.utils.errors import HarnessError, format_truncated_list, format_unknown_name


def choose_split(rows: Sequence[LeaderboardRow], prefers_test: bool) -> Split:
    has_test = all(row.test for row in rows)
    if find_shared_partition(rows) and not (has_test and prefers_test):
        return "cv"
    return "test" if has_test or not all(row.validation for row in rows) else "validation"


def compare_pairs(
    pairs: Sequence[RowPair], split: Split, metric: str, workspace: Workspace
) -> Comparison:
    """Compare on `split`, with the workspace's predictions where the records do not suffice."""
    task = pairs[0][0].task
    rows = [row for pair in pairs for row in pair]
    known_metrics = [task.metric, *TARGET_TYPES[task.task_type](task.labels).list_metrics()]
    if metric not in known_metrics:
        raise HarnessError(format_unknown_name("metric", metric, dict.fromkeys(known_metrics)))
    for row in rows:
        if not (
            row.record.has_metric(metric) and all(e.has_metric(metric) for e in row.evaluations)
        ):
            raise HarnessError(f"{row.name} has no {metric}, which needs its probabilities.")
    if split == "cv":
        comparison = compare_on_folds(pairs, metric)
    else:
        get_sample = _get_test_sample if split == "test" else _get_validation_sample
        get_row_sample = partial(get_sample, metric=metric, workspace=workspace)
        comparison = compare_samples(pairs, split, metric, get_row_sample)
    if comparison is None:
        raise HarnessError(_explain_missing_folds(rows))
    return comparison


def _explain_missing_folds(rows: Sequence[LeaderboardRow]) -> str:
    command = f"harness cross-validate --task {rows[0].task.name}"
    row = next((row for row in rows if not row.cv), None)
    if row is None:
        names = [row.name for row in rows]
        return (
            f"{format_truncated_list(names)} were cross-validated on different folds. "
            f"For trained systems, run: {command} {' '.join(names)}"
        )
    if row.record.kind == "imported":
        return f"{row.name} has no cross-validation. Import it with --train."
    if row.record.kind == "ensemble":
        return f"{row.name} has no cross-validation. Give its members folds, and make it again."
    return f"{row.name} has no cross-validation. For a trained system, run: {command} {row.name}"


def _get_test_sample(row: LeaderboardRow, metric: str, workspace: Workspace) -> ScoreSample:
    """A record has resamples of the task's metric. Any other needs the predictions and labels."""
    if not row.test:
        raise HarnessError(f"There is no test score for {row.name}. {_explain_missing_test(row)}")
    if metric == row.task.metric:
        return row.sample
    task = load_task(TaskFile.from_name(row.task.name, workspace))
    evaluator = TestEvaluator(task, workspace, keep_systems=True)
    predictions = Predictions.load(evaluator.store.get_predictions_path(row.record))
    predictions = predictions and predictions.align_to(task)
    if predictions is None and has_models(row.record, task.name, workspace):
        predictions = evaluator.predict_test(row.record)
    if predictions is None or evaluator.gold is None:
        raise HarnessError(
            f"Comparing by {metric} needs the test predictions of {row.name}, which are not in "
            "this workspace. Repeat the command that made it."
        )
    return row.build_sample(metric, evaluator.gold.compute_bootstrap_scores(predictions, metric))


def _get_validation_sample(row: LeaderboardRow, metric: str, workspace: Workspace) -> ScoreSample:
    if metric == row.task.metric and row.validation_sample:
        return row.validation_sample
    if not has_models(row.record, row.task.name, workspace):
        raise HarnessError(f"{row.name} has no validation predictions in this workspace.")
    task = load_training_task(row, workspace)
    resamples = compute_validation_bootstrap(row.record, task, metric, workspace)
    return row.build_validation_sample(metric, resamples)


def _explain_missing_test(row: LeaderboardRow) -> str:
    if row.task.test_leakage:
        return row.task.test_leakage
    if row.task.test is None:
        command = f"harness task add {row.task.name} --update --test-labels FILE"
        return f"Attach the test labels with: {command}"
    if row.record.is_imported:
        return "Import the predictions again, with --test."
    change = "without --no-test" if row.record.test_withheld else "with --replace"
    return f"Run the command that made it again, {change}."
