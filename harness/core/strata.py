"""Reduces targets of any type to one class for each example, to stratify and to resample by."""

import numpy as np

from harness.core.metrics import Array


def assign_strata(targets: Array) -> Array:
    """Return each example's class, its most probable class, or the rarest of its labels.

    The multi-label examples that have no label get the index after the last label's.
    """
    if targets.ndim == 1:
        return targets
    if targets.dtype.kind == "f":
        return targets.argmax(axis=1)
    targets = targets > 0
    by_frequency = targets.sum(axis=0).argsort(kind="stable")
    rarest = by_frequency[targets[:, by_frequency].argmax(axis=1)]
    return np.where(targets.any(axis=1), rarest, targets.shape[1])


def assign_stratified_folds(targets: Array, fold_count: int = 5) -> Array:
    """Return a fold index for each example, for cross-fitting a choice within one split."""
    folds = np.empty(len(targets), np.int64)
    folds[assign_strata(targets).argsort(kind="stable")] = np.arange(len(targets)) % fold_count
    return folds
