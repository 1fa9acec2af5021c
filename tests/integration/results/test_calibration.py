"""Simulations of the paired test's type I error rate and power."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from harness.core import metrics
from harness.core.scoring import ScoredExamples
from harness.core.targets import SingleLabel
from harness.results import statistics
from harness.results.comparisons import Ranking
from harness.results.statistics import ALPHA, ScoreSample

LABELS = ("TIN", "UNT")


def simulate_predictions(generator, gold, difficulty, skill, seed_std):
    """Simulate five seeds, with noise per system and item, per seed, and per seed and item."""
    item_noise = generator.normal(size=len(gold))
    predictions = []
    for seed_skill in skill + seed_std * generator.normal(size=5):
        is_correct = (
            seed_skill - difficulty + 0.7 * item_noise + 0.5 * generator.normal(size=len(gold)) > 0
        )
        predictions.append(np.where(is_correct, gold, 1 - gold))
    return predictions


def compute_seed_scores(gold, predictions):
    counts = (metrics.count_classes(gold, predicted, 2) for predicted in predictions)
    return [float(metrics.compute_macro_f1(matrix)) for matrix in counts]


def build_system_sample(gold, predictions):
    seeds = [ScoredExamples(SingleLabel(LABELS), gold, predicted) for predicted in predictions]
    resamples = statistics.compute_bootstrap_scores(seeds, "macro_f1", 0, resample_count=100)
    return ScoreSample(compute_seed_scores(gold, predictions), np.array(resamples))


def build_ensemble_sample(gold, predictions):
    vote = build_system_sample(gold, [np.median(predictions, axis=0).astype(int)])
    return ScoreSample(vote.seeds, vote.resamples, [compute_seed_scores(gold, predictions)])


def estimate_rejection_rate(
    true_difference, seed_std, repeat_count, build_sample=build_system_sample
):
    generator = np.random.default_rng(0)
    rejection_count = 0
    for _ in range(repeat_count):
        # The size and balance of task B's test set.
        gold = (generator.random(240) < 27 / 240).astype(int)
        difficulty = generator.normal(size=240)
        systems = (
            simulate_predictions(generator, gold, difficulty, 1 + offset, seed_std)
            for offset in (true_difference, 0)
        )
        pair = (build_sample(gold, predictions) for predictions in systems)
        rejection_count += statistics.compute_paired_difference(*pair).p < ALPHA
    return rejection_count / repeat_count


@pytest.mark.parametrize("seed_std", [0.0, 0.2, 0.6])
def test_equal_systems_are_seldom_declared_different(seed_std):
    assert estimate_rejection_rate(0, seed_std, repeat_count=300) <= 0.06


def test_a_large_true_difference_is_detected():
    assert estimate_rejection_rate(1, seed_std=0.2, repeat_count=50) >= 0.9


@pytest.mark.parametrize("seed_std", [0.0, 0.6])
def test_equal_ensembles_are_seldom_declared_different(seed_std):
    assert (
        estimate_rejection_rate(0, seed_std, repeat_count=300, build_sample=build_ensemble_sample)
        <= 0.06
    )


@dataclass(frozen=True, eq=False)
class SimulatedRow:
    sample: ScoreSample
    task = SimpleNamespace(metric="macro_f1")
    test = True
    has_seeds = False


@pytest.mark.parametrize("system_count", [10, 20])
def test_each_of_many_equal_systems_keeps_its_tie_mark_as_the_legend_states(system_count):
    generator = np.random.default_rng(0)
    lost_marks = []
    for _ in range(60):
        gold = (generator.random(240) < 27 / 240).astype(int)
        difficulty = generator.normal(size=240)
        systems = (
            simulate_predictions(generator, gold, difficulty, 1, 0) for _ in range(system_count)
        )
        rows = [SimulatedRow(build_system_sample(gold, seeds[:1])) for seeds in systems]
        ties = Ranking(sorted(rows, key=lambda row: -row.sample.mean)).ties_with_best
        lost_marks += [not ties.get(row, True) for row in rows]
    assert 0 < np.mean(lost_marks) <= ALPHA
