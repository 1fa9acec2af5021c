import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit, softmax

from harness.core.metrics import get_sign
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


def sample_task(target_type, example_count):
    """Return (probabilities, targets) of a model with a different bias for each label."""
    generator = np.random.default_rng(0)
    label_count = len(target_type.labels)
    logits = 2 * generator.normal(size=(example_count, label_count))
    biased = logits + generator.normal(size=label_count)
    if isinstance(target_type, MultiLabel):
        return expit(biased), generator.random(logits.shape) < expit(logits)
    noisy = logits + generator.gumbel(size=logits.shape)
    targets = softmax(noisy, axis=1) if isinstance(target_type, SoftLabel) else noisy.argmax(axis=1)
    return softmax(biased, axis=1), targets


def tune_by_brute_force(target_type, metric, probabilities, targets):
    """Coordinate ascent that rescales and scores the whole matrix for every candidate."""
    candidates = np.linspace(-4, 4, 161)
    log_scales = np.zeros(len(target_type.labels))
    pass_count = 1 if isinstance(target_type, MultiLabel) else 2
    for label in [*range(len(log_scales))] * pass_count:
        scores = []
        for candidate in candidates:
            log_scales[label] = candidate
            rescaled = target_type.rescale(probabilities, np.exp(log_scales))
            examples = ScoredExamples.from_probabilities(target_type, targets, rescaled)
            scores.append(get_sign(metric) * examples.compute_metric(metric))
        smoothed = gaussian_filter1d(np.array(scores), 5)
        log_scales[label] = min(candidates[smoothed >= smoothed.max() - 1e-9], key=abs)
    return np.exp(log_scales)


@pytest.mark.parametrize(
    ("target_type", "metric"),
    [
        pytest.param(target_type, metric, id=f"{target_type.name}-{metric}")
        for target_type in (cls(tuple("abcd")) for cls in (SingleLabel, MultiLabel, SoftLabel))
        for metric in target_type.list_metrics()
        if not metric.endswith((":a", ":c", ":d"))
    ],
)
def test_scales_equal_those_of_a_brute_force_search(target_type, metric):
    probabilities, targets = sample_task(target_type, 120)
    probabilities[:3] = 0  # imported predictions may be missing, or certain
    probabilities[3:7] = np.eye(4)
    expected = tune_by_brute_force(target_type, metric, probabilities, targets)
    actual = ThresholdTuner(target_type, metric).tune_scales(probabilities, targets)
    np.testing.assert_allclose(actual, expected)


class CountingArray(np.ndarray):
    """Counts the elements that ufuncs read from it and from the arrays computed from it."""

    read_count = 0

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        CountingArray.read_count += sum(map(np.size, inputs))
        inputs = [np.asarray(x) if isinstance(x, CountingArray) else x for x in inputs]
        if "out" in options:
            options["out"] = tuple(map(np.asarray, options["out"]))
        output = getattr(ufunc, method)(*inputs, **options)
        return output.view(CountingArray) if isinstance(output, np.ndarray) else output


@pytest.mark.parametrize(
    ("target_class", "metric"),
    [
        *((MultiLabel, metric) for metric in ("macro_f1", "samples_f1", "cross_entropy")),
        *((SingleLabel, metric) for metric in ("macro_f1", "cross_entropy")),
    ],
)
def test_the_probabilities_that_are_read_grow_linearly_with_the_labels(target_class, metric):
    read_counts = []
    for label_count in (3, 12):
        target_type = target_class(tuple(map(str, range(label_count))))
        probabilities, targets = sample_task(target_type, 100)
        CountingArray.read_count = 0
        ThresholdTuner(target_type, metric).tune_scales(probabilities.view(CountingArray), targets)
        read_counts.append(CountingArray.read_count)
    assert 3 < read_counts[1] / read_counts[0] < 5
