"""Strategies for class imbalance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.core.metrics import MASKED
from harness.core.space import Parameter
from harness.core.strata import assign_strata

_STRATEGIES = ("weights", "sqrt", "none", "downsample", "oversample")
IMBALANCE = Parameter("weights", allowed=_STRATEGIES)
IMBALANCE_OR_SMOTE = Parameter("weights", allowed=(*_STRATEGIES, "smote"))
"""For an architecture that calls `smote`."""
SMOTE_NEIGHBOR_COUNT = 5


def rebalance(
    targets: NDArray[Any], strategy: str, seed: int
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Resample or weight training examples to balance their classes.

    Args:
        targets: As in `data.train`. Resampling uses a soft target's most probable class, and a
            multi-label target's rarest label.
        strategy: "weights", "sqrt", "none", "downsample", "oversample" or "smote". "sqrt" takes
            the square root of each class's weight. "smote" returns the same as "oversample", to
            be passed to `smote`.
        seed: The seed of the resampling.

    Returns:
        The indices of the examples to train on, and their weights, whose mean is 1. With
        "weights" or "sqrt", multi-label targets get a weight for each example and label.
    """
    if strategy == "none":
        return np.arange(len(targets)), np.ones(len(targets))
    if strategy == "weights":
        return np.arange(len(targets)), _compute_weights(targets)
    if strategy == "sqrt":
        weights = _compute_weights(targets) ** 0.5
        return np.arange(len(targets)), weights / weights.mean(axis=0)
    targets = assign_strata(targets)
    counts = np.bincount(targets)
    classes = np.flatnonzero(counts)
    class_size = counts[classes].min() if strategy == "downsample" else counts.max()
    generator = np.random.default_rng(seed)
    # Cycling through a shuffled class repeats no example before all have been taken.
    samples = [
        np.resize(generator.permutation(np.flatnonzero(targets == c)), class_size) for c in classes
    ]
    return np.sort(np.concatenate(samples)), np.ones(class_size * len(classes))


def _compute_weights(targets: NDArray[Any]) -> NDArray[np.float64]:
    if targets.ndim == 1:
        counts = np.bincount(targets)
        return len(targets) / (np.count_nonzero(counts) * counts[targets])
    if targets.dtype.kind == "f":
        frequencies = targets.mean(axis=0)
        weights = targets[:, frequencies > 0] @ (1 / frequencies[frequencies > 0])
        return weights / weights.mean(axis=0)
    is_known = targets != MASKED
    frequencies = (targets > 0).sum(axis=0) / is_known.sum(axis=0).clip(min=1)
    # Inverse frequencies would make a label with 1% of the examples be predicted far too often.
    weights = np.where(is_known, np.where(targets > 0, frequencies, 1 - frequencies), 1) ** -0.5
    return weights / weights.mean(axis=0)


def smote(
    features: Any, examples: NDArray[np.int64], targets: NDArray[Any], seed: int
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Turn the repeats from oversampling into synthetic examples (Chawla et al. 2002).

    Args:
        features: A dense or sparse matrix with a row per original example.
        examples: Row indices of `features`, as `rebalance` returns them.
        targets: The target of each item of `examples`.
        seed: The seed of the neighbors and the fractions.

    Returns:
        For each item of `examples`, the row index of a random near neighbor in its class (by
        cosine distance), and the fraction by which to interpolate towards that neighbor. The
        fraction is 0 for the first occurrence of an example.
    """
    from sklearn.neighbors import NearestNeighbors  # Slow to import.

    targets = assign_strata(targets)
    generator = np.random.default_rng(seed)
    neighbors = examples.copy()
    is_repeat = np.ones(len(examples), bool)
    is_repeat[np.unique(examples, return_index=True)[1]] = False
    for target in np.unique(targets[is_repeat]):
        members = np.unique(examples[targets == target])
        repeats = is_repeat & (targets == target)
        if neighbor_count := min(SMOTE_NEIGHBOR_COUNT, len(members) - 1):
            search = NearestNeighbors(n_neighbors=neighbor_count, metric="cosine").fit(
                features[members]
            )
            nearest = search.kneighbors(return_distance=False)  # Excludes the point itself.
            member_indices = members.searchsorted(examples[repeats])
            neighbors[repeats] = members[
                nearest[
                    member_indices,
                    generator.integers(neighbor_count, size=len(member_indices)),
                ]
            ]
    return neighbors, generator.random(len(examples), np.float32) * is_repeat
