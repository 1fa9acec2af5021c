import numpy as np

from harness.core.targets import TARGET_TYPES
from harness.experiments.greedy_selection import GreedySelector

SELECTOR = GreedySelector(TARGET_TYPES["single_label"](("a", "b")), "accuracy")


def make_probabilities(logits):
    positive = 1 / (1 + np.exp(-logits))
    return np.stack([1 - positive, positive], axis=-1)


def test_members_with_independent_errors_share_the_weight_and_a_wrong_one_gets_none():
    generator = np.random.default_rng(0)
    gold = generator.integers(2, size=5000)
    logits = np.array([[1], [1], [-1]]) * (gold - 0.5) + generator.normal(size=(3, len(gold)))
    weights = SELECTOR.fit_weights(make_probabilities(logits), gold)
    assert weights[2] == 0
    np.testing.assert_allclose(weights[:2], 0.5, atol=0.15)


def test_cross_fitting_removes_the_gain_from_selecting_among_random_members():
    generator = np.random.default_rng(0)
    fitted, cross_fitted = [], []
    for _ in range(20):
        gold, folds = generator.integers(2, size=100), np.arange(100) % 5
        members = make_probabilities(generator.normal(size=(8, 100)))
        combined = np.average(members, 0, SELECTOR.fit_weights(members, gold))
        fitted.append(combined.argmax(axis=1) == gold)
        cross_fitted.append(
            SELECTOR.cross_fit_probabilities(members, gold, folds).argmax(1) == gold
        )
    assert np.mean(fitted) > 0.57
    assert abs(np.mean(cross_fitted) - 0.5) < 0.04
