"""Subsamples the training split of a task, for learning curves."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from harness.core.strata import assign_strata
from harness.datasets.splits import VALIDATION_FRACTION, select_held_out_rows
from harness.datasets.task import Task
from harness.utils.errors import HarnessError


def subsample_task(task: Task, size: int, seed: int) -> Task:
    """A stratified sample of the training rows, a fifth of which replaces the validation split.

    For one seed, a smaller sample is a subset of a larger one.
    """
    train = task.train
    min_size = 2 * len(task.labels)
    if not min_size <= size <= len(train.texts):
        raise HarnessError(
            f"Task {task.name} allows sizes from {min_size} to {len(train.texts):,}, not {size:,}."
        )
    classes = assign_strata(train.targets)
    indices = _order_rows_stratified(classes, seed)[:size]
    sample = train.select_rows(indices.tolist())
    strata = [(str(stratum),) for stratum in classes[indices]]
    is_held_out = np.array(
        select_held_out_rows(
            sample.texts, strata, VALIDATION_FRACTION, task.spec.split_version, sample.groups
        )
    )
    train_subset = train.select_rows(indices[~is_held_out].tolist())
    validation = train.select_rows(indices[is_held_out].tolist())
    return replace(task, train=train_subset, validation=validation)


def _order_rows_stratified(targets: NDArray[np.int64], seed: int) -> NDArray[np.intp]:
    """Order the rows so that two of each class come first, and every prefix is stratified."""
    generator = np.random.RandomState(seed)
    quantiles = np.empty(len(targets))
    for target in np.unique(targets):
        rows = generator.permutation(np.flatnonzero(targets == target))
        quantiles[rows] = (np.arange(len(rows)) + 0.5) / len(rows)
        quantiles[rows[:2]] = 0
    return quantiles.argsort(kind="stable")
