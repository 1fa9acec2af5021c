import numpy as np
import pytest
from scipy.special import expit, softmax

from harness.core.scoring import ScoredExamples
from harness.core.strata import assign_stratified_folds
from harness.core.targets import MultiLabel, SingleLabel, SoftLabel
from harness.experiments.thresholds import ThresholdTuner

THREE_CLASSES = SingleLabel(tuple("abc"))


def sample_predictions(generator, example_count, class_count, margin, bias):
    """Return (probabilities, gold) of a model whose logit for class 0 is offset by `bias`."""
    gold = generator.integers(class_count, size=example_count)
    logits = margin * np.eye(class_count)[gold] + generator.normal(
        size=(example_count, class_count)
    )
    logits[:, 0] += bias
    return softmax(logits, axis=1), gold


def compute_macro_f1(probabilities, gold):
    examples = ScoredExamples.from_probabilities(THREE_CLASSES, gold, probabilities)
    return examples.compute_metric("macro_f1")


@pytest.mark.parametrize("class_count", [2, 3])
def test_tuning_corrects_a_class_bias(class_count):
    probabilities, gold = sample_predictions(
        np.random.default_rng(0), 5000, class_count, margin=1.5, bias=2
    )
    scales = np.log(
        ThresholdTuner(SingleLabel(tuple("abc"[:class_count])), "macro_f1").tune_scales(
            probabilities, gold
        )
    )
    assert scales[1:] - scales[0] == pytest.approx([2] * (class_count - 1), abs=0.4)


def test_perfect_model_gets_unit_scales():
    gold = np.array([0, 1, 2] * 5)
    scales = ThresholdTuner(SingleLabel(tuple("abc")), "macro_f1").tune_scales(
        np.eye(3)[gold], gold
    )
    assert scales.tolist() == pytest.approx([1, 1, 1])


def test_cross_fitted_score_is_unbiased_and_in_sample_score_is_biased_upward():
    generator = np.random.default_rng(0)
    biases = []
    for _ in range(60):
        probabilities, gold = sample_predictions(generator, 45, 3, margin=0.7, bias=0.5)
        test_probabilities, test_gold = sample_predictions(generator, 3000, 3, margin=0.7, bias=0.5)
        scales = ThresholdTuner(SingleLabel(tuple("abc")), "macro_f1").tune_scales(
            probabilities, gold
        )
        cross_fitted = ThresholdTuner(
            SingleLabel(tuple("abc")), "macro_f1"
        ).cross_fit_probabilities(probabilities, gold, assign_stratified_folds(gold))
        reported = [
            compute_macro_f1(cross_fitted, gold),
            compute_macro_f1(THREE_CLASSES.rescale(probabilities, scales), gold),
        ]
        biases.append(
            np.array(reported)
            - compute_macro_f1(THREE_CLASSES.rescale(test_probabilities, scales), test_gold)
        )
    cross_fitted_bias, in_sample_bias = np.mean(biases, axis=0)
    assert -0.03 < cross_fitted_bias < 0.015
    assert in_sample_bias > 0.03


@pytest.mark.parametrize("metric", ["macro_f1", "micro_f1", "accuracy", "cross_entropy"])
def test_each_label_of_a_multi_label_task_gets_its_own_threshold(metric):
    generator = np.random.default_rng(0)
    logits = 3 * generator.normal(size=(8000, 3))
    gold = generator.random(logits.shape) < expit(logits)
    biases = np.array([-2, 0, 1.5])
    tuner = ThresholdTuner(MultiLabel(tuple("abc")), metric)
    scales = tuner.tune_scales(expit(logits + biases), gold)
    assert np.log(scales) == pytest.approx(-biases, abs=0.6)


def test_tuning_for_cross_entropy_recovers_a_distribution():
    distributions = softmax(np.random.default_rng(0).normal(size=(200, 2)), axis=1)
    target_type = SoftLabel(("a", "b"))
    biased = target_type.rescale(distributions, np.exp([0, 1]))
    scales = ThresholdTuner(target_type, "cross_entropy").tune_scales(biased, distributions)
    assert np.log(scales) == pytest.approx([0, -1], abs=0.06)
