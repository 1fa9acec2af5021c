"""Compares systems on cross-validation, validation or test, by any metric."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from harness.artifacts.saved_models import read_validation_probabilities
from harness.core.metrics import get_sign
from harness.core.scoring import ScoredExamples
from harness.core.targets import TARGET_TYPES
from harness.datasets.task import load_task
from harness.datasets.task_file import TaskFile
from harness.experiments.model_selection import load_training_task
from harness.experiments.test_evaluation import TestEvaluator
from harness.results.comparisons import RowPair, collect_fold_scores
from harness.results.finalists import has_models, list_model_directories
from harness.results.predictions import Predictions
from harness.results.rows import LeaderboardRow
from harness.results.statistics import (
    Estimate,
    ScoreSample,
    average_samples,
    compute_bootstrap_scores,
    compute_cross_validation_estimate,
    compute_paired_difference,
)
from harness.storage.workspace import Workspace
from harness.utils.errors import HarnessError, format_unknown_name

Split = Literal["cv", "validation", "test"]


@dataclass(frozen=True)
class Comparison:
    scores: tuple[float, float]
    """The mean score of the pairs' first rows, and of their second rows."""
    estimate: Estimate
    problem: str | None = None
    """Why the estimate supports no verdict, if it does not."""


def choose_split(rows: Sequence[LeaderboardRow], prefers_test: bool) -> Split:
    has_test = all(row.test for row in rows)
    if all(row.cv for row in rows) and not (has_test and prefers_test):
        return "cv"
    return "test" if has_test or not all(row.validation for row in rows) else "validation"


def compare_pairs(
    pairs: Sequence[RowPair], split: Split, metric: str, workspace: Workspace
) -> Comparison:
    """Estimate the mean over `pairs` of the first row's score minus the second's."""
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
        return _compare_folds(pairs, metric)
    get_sample = _get_test_sample if split == "test" else _get_validation_sample
    first, second = (
        average_samples([get_sample(row, metric, workspace) for row in side])
        for side in zip(*pairs, strict=True)
    )
    problem = _find_test_problem(rows) if split == "test" else _find_validation_problem(rows)
    estimate = replace(compute_paired_difference(first, second), sign=get_sign(metric))
    return Comparison((first.mean, second.mean), estimate, problem)


def _compare_folds(pairs: Sequence[RowPair], metric: str) -> Comparison:
    for row in (row for pair in pairs for row in pair if not row.cv):
        if row.record.kind == "imported":
            raise HarnessError(f"{row.name} has no cross-validation. Import it with --train.")
        raise HarnessError(
            f"{row.name} has no cross-validation with the leaderboard's folds. For a trained "
            f"system, run: harness cross-validate --task {row.task.name} {row.name}"
        )
    first, second = collect_fold_scores(pairs, metric)
    estimate = compute_cross_validation_estimate(first - second, pairs[0][0].fold_count or 0)
    scores = float(first.mean()), float(second.mean())
    return Comparison(scores, replace(estimate, sign=get_sign(metric)))


def _find_test_problem(rows: Sequence[LeaderboardRow]) -> str | None:
    return None if all(row.is_testable for row in rows) else "one seed"


def _find_validation_problem(rows: Sequence[LeaderboardRow]) -> str | None:
    if any(row.has_seeds and len(row.record.seeds) < 2 for row in rows):
        return "one seed"
    if len(set(map(_has_selected_epoch, rows))) > 1:
        return "only one system chose its epoch on these texts"
    return None


def _has_selected_epoch(row: LeaderboardRow) -> bool:
    """Format 1 did not record this, so there any model of several epochs counts."""
    record = row.record
    if record.kind == "ensemble":
        return not row.member_rows or any(map(_has_selected_epoch, row.member_rows))
    is_format_1 = record.tokenizer_version == 1
    return any(seed.cross_fitted or (is_format_1 and seed.best_epoch > 1) for seed in record.seeds)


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
    if not has_models(row.record, row.task.name, workspace):
        raise HarnessError(f"{row.name} has no validation predictions in this workspace.")
    task = load_training_task(row, workspace)
    directories = list_model_directories(row.record, task.name, workspace)
    examples = [
        ScoredExamples.from_probabilities(task.target_type, task.validation.targets, probabilities)
        for probabilities in map(read_validation_probabilities, directories)
    ]
    resamples = compute_bootstrap_scores(examples, metric, seed=0)
    seeds = [seed.validation.compute_metric(metric, task.labels) for seed in row.record.seeds]
    return ScoreSample(seeds, np.array(resamples, float))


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
