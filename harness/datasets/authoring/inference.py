"""Pure functions from a task's rows to the settings that its arguments leave open."""

from collections.abc import Sequence

import numpy as np

from harness.core.metrics import Array
from harness.core.scoring import ScoredExamples
from harness.datasets.folds import DEFAULT_FOLD_COUNT, make_folds
from harness.datasets.labels.formats import LABEL_FORMATS
from harness.datasets.labels.inference import LabelRequest, choose_label_format, find_fitting_format
from harness.datasets.labels.names import index_labels, normalize_label
from harness.datasets.labels.targets import infer_labels, resolve_label_format
from harness.datasets.rows import DatasetRow, merge_repeated_rows
from harness.datasets.task import Task, list_label_sources
from harness.datasets.task_file import LATEST_SPLIT_VERSION, TaskSpec
from harness.tables.layout import Column
from harness.utils.errors import HarnessError

MIN_PLACEHOLDER_ROWS = 20
"""From this size, a test set is not expected to have only one of the task's labels."""
MIN_ROWS_PER_STRATUM = 25


def infer_label_format(
    rows: Sequence[DatasetRow], spec: TaskSpec, request: LabelRequest
) -> TaskSpec:
    """Return `spec` with the label format of the training `rows`, its type and its separator.

    A stored format is kept if it fits, except for `class`, which fits any cell.
    """
    rows = [row for row in rows if row.source == "train" and row.is_selected]
    stored_request = request._replace(formats=[str(spec.label_format)])
    is_stored = spec.label_format in LABEL_FORMATS and spec.label_format != "class"
    if is_stored and find_fitting_format(rows, stored_request):
        request = stored_request
    label_format, separator = choose_label_format(rows, request)
    is_default = label_format.name == "class" or (separator == "," and not request.separator)
    return spec.update_fields(
        label_format=label_format.name,
        task_type=label_format.task_type,
        label_separator=None if is_default else separator,
    )


def infer_task_labels(
    rows: Sequence[DatasetRow], spec: TaskSpec, stored_labels: Sequence[str]
) -> TaskSpec:
    """Return `spec` with the labels of `rows`. Unless they are new, they keep the stored order."""
    resolved = resolve_label_format(rows, spec.model_copy(update={"labels": stored_labels}))
    rows = list_label_sources(merge_repeated_rows(rows) if spec.merges_rows else rows, spec)
    rows.sort(key=lambda row: row.label)
    labels = infer_labels(rows, resolved.model_copy(update={"labels": ()}))
    return spec.update_fields(labels=stored_labels if set(labels) == set(stored_labels) else labels)


def find_test_placeholder(rows: Sequence[DatasetRow]) -> str | None:
    """Return the label that all rows of the test files have, unless it is a plausible gold one."""
    test_labels = [row.label for row in rows if row.source == "test"]
    if len(set(test_labels)) != 1 or not test_labels[0]:
        return None
    labels = index_labels(row.label for row in rows if row.source != "test")
    is_plausible = normalize_label(test_labels[0]) in labels
    return None if is_plausible and len(test_labels) < MIN_PLACEHOLDER_ROWS else test_labels[0]


def list_finest_columns(spec: TaskSpec) -> tuple[Column, ...]:
    """Return the columns of the filters and the label."""
    return tuple(dict.fromkeys([*spec.where, *spec.where_not, spec.label_columns[0]]))


def infer_split(rows: Sequence[DatasetRow], spec: TaskSpec, sibling: TaskSpec | None) -> TaskSpec:
    """Return a new task's `spec` with its `split_version` and, unless the default, `stratify`.

    Args:
        rows: Their strata are the values of `list_finest_columns`.
        spec: The task.
        sibling: A task whose validation split is drawn from the same rows, if there is one.
    """
    spec = spec.update_fields(split_version=LATEST_SPLIT_VERSION)
    if any(row.split == "validation" for row in rows):
        return spec
    if sibling:
        stratify = sibling.stratify or sibling.label_columns
        return spec.update_fields(split_version=sibling.split_version, stratify=stratify)
    rows = [row for row in rows if row.source == "train"]
    strata = {(row.stratum, normalize_label(row.label)) for row in rows}
    columns = list_finest_columns(spec)
    # A filter on a column of many values, such as the author, would leave strata too small.
    is_useful = len(columns) > 1 and len(rows) >= MIN_ROWS_PER_STRATUM * len(strata)
    if is_useful and spec.has_class_cells and not spec.stratify:
        return spec.update_fields(stratify=columns)
    return spec


def is_lower_better(task: Task) -> bool:
    """Return whether the task's scorer gives correct predictions less than shuffled ones.

    Raises:
        HarnessError: The scorer fails on one of the task's splits, or cannot tell the two apart.
    """
    target_type = task.target_type
    assert target_type.scorer
    metric = target_type.scorer.metric

    def compute_score(targets: Array, shuffles: bool) -> float:
        correct = targets if targets.ndim == 2 else target_type.to_probabilities(targets)
        outputs = np.random.default_rng(0).permutation(correct) if shuffles else correct
        examples = ScoredExamples.from_probabilities(target_type, targets, outputs.astype(float))
        return examples.compute_metric(metric)

    held_out = [
        task.train.targets[fold.rows] for fold in make_folds(task.train, DEFAULT_FOLD_COUNT)
    ]
    for targets in filter(len, [task.validation.targets, task.test.targets, *held_out]):
        compute_score(targets, shuffles=True)
    correct_score = compute_score(task.train.targets, shuffles=False)
    shuffled_score = compute_score(task.train.targets, shuffles=True)
    if correct_score == shuffled_score:
        raise HarnessError(
            f"The scorer {target_type.scorer.function} gives {correct_score:g} both to correct and "
            f"to shuffled predictions. Check that it expects the labels {list(task.labels)[:5]}."
        )
    return correct_score < shuffled_score
