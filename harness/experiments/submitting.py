"""Labels a task's test set for a submission, alone or as the last level of a cascade."""

from dataclasses import replace
from statistics import median_low
from typing import Any

import numpy as np

from harness.artifacts.leakage import check_no_leakage
from harness.artifacts.loading import load_model
from harness.core.metrics import Array
from harness.datasets.cascades import UpperLevel, check_held_out, list_upper_levels
from harness.datasets.labels.files import check_distinct_ids
from harness.datasets.submissions.tables import build_submission_table
from harness.datasets.task import Split, Task
from harness.experiments.model_selection import SelectedModel, load_training_task, select_model
from harness.experiments.prediction import describe_model
from harness.experiments.publishing import refresh_results
from harness.experiments.refit import refit_and_predict
from harness.storage.workspace import Workspace
from harness.tables.writer import OutputFormat, OutputTable
from harness.utils.console import print_warning


def build_submission(
    model: SelectedModel, refit: bool, output_format: OutputFormat, workspace: Workspace
) -> tuple[OutputTable, dict[str, Any]]:
    """Return the test set's predictions in the task's format, and a description of their origin."""
    task = load_training_task(model.row, workspace)
    submission, items = task.spec.submission, task.submitted_items
    task.check_has_test_set()
    if not submission.columns or any(column.value == "id" for column in submission.columns):
        check_distinct_ids(items.ids)
    provenance: dict[str, Any] = describe_model(model.directory) | {"rows": len(items.ids)}
    for result in (
        result for result in model.row.record.seeds if result.seed == provenance["seed"]
    ):
        provenance["val_score"] = result.validation.compute_metric(
            model.row.task.metric, task.labels
        )

    is_in_scope = np.ones(len(items.ids), bool)
    if submission.cascade_label:
        provenance["cascade"] = {}
        for level in list_upper_levels(task.name, workspace):
            refresh_results(level.task, workspace)
            upper_model = select_model(level.task, None, workspace)
            is_in_scope &= _predict_scope(level, upper_model, items, refit, workspace)
            provenance["cascade"][level.task] = upper_model.row.name
        provenance["ruled_out"] = int((~is_in_scope).sum())
    probabilities = _predict_items(model, task, items, refit, workspace)
    is_unanswered = is_in_scope & ~probabilities.any(axis=1)
    if task.spec.task_type != "multi_label" and (count := is_unanswered.sum()):
        print_warning(
            f"{model.row.name} has no answer for {count:,} texts. Their labels are blank."
        )

    if refit:
        provenance |= {"refit_epochs": _get_refit_epochs(model) or None, "val_score": None}
    elif not submission.cascade_label:  # recorded scores exclude the upper levels' errors
        provenance |= _get_recorded_scores(model, provenance["seed"], task)
    table = build_submission_table(task, probabilities, is_in_scope, output_format)
    if submission.description:
        splits = "training and validation" if refit else "training"
        description = f"{provenance['description']}, trained on the {splits} data.\n"
        table = replace(table, extra_zip_members={"description.txt": description})
    return table, provenance


def _predict_items(
    model: SelectedModel, task: Task, items: Split, refit: bool, workspace: Workspace
) -> Array:
    if refit or not model.row.evaluations:  # a model scored on this test set has been checked
        check_no_leakage(model.directory, task, workspace)
    if not refit:
        return load_model(model.directory, workspace).probabilities(items.texts)
    task = replace(task, submission_items=items)
    return refit_and_predict(model.directory, task, _get_refit_epochs(model), workspace)


def _predict_scope(
    level: UpperLevel, model: SelectedModel, items: Split, refit: bool, workspace: Workspace
) -> Array:
    """Return whether `model` gives each of `items` one of the labels that `level` keeps."""
    task = load_training_task(model.row, workspace)
    check_held_out(items, task)
    label_indices = level.list_label_indices(task.labels)
    decisions = task.target_type.decode(_predict_items(model, task, items, refit, workspace))
    return task.target_type.to_probabilities(decisions)[:, label_indices].sum(axis=1) > 0


def _get_refit_epochs(model: SelectedModel) -> int:
    return median_low(seed.best_epoch for seed in model.row.record.seeds)


def _get_recorded_scores(model: SelectedModel, seed: int, task: Task) -> dict[str, Any]:
    scores: dict[str, Any] = {}
    for result, evaluation in zip(model.row.record.seeds, model.row.evaluations, strict=False):
        if result.seed == seed:
            scores["test_f1"] = evaluation.compute_metric("macro_f1", task.labels)
            if evaluation.has_metric(task.metric):
                scores["metric"] = task.metric
                scores["test_score"] = evaluation.compute_metric(task.metric, task.labels)
    return scores
