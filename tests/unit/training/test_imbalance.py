import numpy as np
import pytest

from harness import IMBALANCE, rebalance, smote

TARGETS = np.array([0] * 7 + [2] * 3)  # class 1 has no example


@pytest.mark.parametrize(
    ("strategy", "counts", "totals"),
    [
        ("none", [7, 0, 3], [7, 0, 3]),
        ("weights", [7, 0, 3], [5, 0, 5]),
        ("downsample", [3, 0, 3], [3, 0, 3]),
        ("oversample", [7, 0, 7], [7, 0, 7]),
    ],
)
def test_each_strategy_gives_the_expected_class_counts_and_weights(strategy, counts, totals):
    indices, weights = rebalance(TARGETS, IMBALANCE.parse_value("imbalance", strategy), seed=0)
    assert np.bincount(TARGETS[indices]).tolist() == counts
    assert np.bincount(TARGETS[indices], weights) == pytest.approx(totals)


def test_oversampling_loses_no_example_and_downsampling_repeats_none():
    assert len(set(rebalance(TARGETS, "oversample", 0)[0])) == 10
    assert len(set(rebalance(TARGETS, "downsample", 0)[0])) == 6


def test_the_seed_determines_the_sample():
    first, again, other = (rebalance(TARGETS, "downsample", seed)[0].tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_smote_interpolates_only_repeats_towards_near_neighbors_of_the_same_class():
    angles = np.r_[np.linspace(0, 3, 60), np.linspace(0, 0.1, 6), np.linspace(2, 2.1, 6), 1.0]
    features, classes = np.c_[np.cos(angles), np.sin(angles)], np.repeat([0, 1, 2], [60, 12, 1])
    indices, _ = rebalance(classes, "smote", seed=0)
    neighbors, fractions = smote(features, indices, classes[indices], seed=0)
    assert sorted(indices[fractions == 0]) == list(range(73)) and fractions.max() < 1
    assert np.array_equal(classes[neighbors], classes[indices])
    assert np.abs(angles[neighbors] - angles[indices]).max() <= 0.1 + 1e-9
    assert np.array_equal(neighbors != indices, (fractions > 0) & (classes[indices] == 1))
