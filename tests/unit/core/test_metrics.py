import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cityblock, jensenshannon
from scipy.stats import entropy, wasserstein_distance
from sklearn import metrics as reference

from harness.core.metrics import MASKED, NO_PREDICTION
from harness.core.scoring import ScoredExamples, evaluate_probabilities
from harness.core.targets import MultiLabel, SingleLabel, SoftLabel


@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(1, 60))
@pytest.mark.filterwarnings("ignore")
def test_metrics_agree_with_scikit_learn(seed, class_count, example_count):
    generator = np.random.default_rng(seed)
    gold = generator.integers(class_count, size=example_count)
    weights = generator.integers(
        1, 4, size=(example_count, class_count)
    )  # few values, so ties are common
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    predicted = probabilities.argmax(axis=1)
    targets = list(range(class_count))
    labels = [f"class:{target}" for target in targets]

    target_type = SingleLabel(tuple(labels))
    scores = evaluate_probabilities(target_type, gold, probabilities).compute_all_metrics(labels)

    expected = {
        "macro_f1": reference.f1_score(gold, predicted, average="macro"),
        "micro_f1": reference.f1_score(gold, predicted, average="micro"),
        "mcc": reference.matthews_corrcoef(gold, predicted),
        "cross_entropy": reference.log_loss(gold, probabilities, labels=targets),
        "weighted_f1": reference.f1_score(gold, predicted, average="weighted"),
        "accuracy": reference.accuracy_score(gold, predicted),
        "macro_precision": reference.precision_score(gold, predicted, average="macro"),
        "balanced_accuracy": reference.balanced_accuracy_score(gold, predicted),
        "kappa": np.nan_to_num(reference.cohen_kappa_score(gold, predicted), nan=1),
    }
    per_class_scores = reference.precision_recall_fscore_support(gold, predicted, labels=targets)
    for kind, values in zip(("precision", "recall", "f1"), per_class_scores, strict=False):
        expected |= {f"{kind}:{label}": value for label, value in zip(labels, values, strict=True)}
    if len(set(gold)) == class_count:
        class_scores = probabilities[:, 1] if class_count == 2 else probabilities
        expected["auc"] = reference.roc_auc_score(gold, class_scores, multi_class="ovr")
    assert scores == pytest.approx(expected)


@pytest.mark.parametrize(
    ("counts", "expected"), [((620, 240), 0.4189), ((213, 27), 0.4702), ((100, 78, 35), 0.2130)]
)
def test_the_majority_class_gets_its_published_olid_score(counts, expected):
    gold = np.repeat(range(len(counts)), counts)
    always_first = np.eye(len(counts))[np.zeros_like(gold)]
    labels = tuple("abc"[: len(counts)])
    evaluation = evaluate_probabilities(SingleLabel(labels), gold, always_first)
    assert round(evaluation.compute_metric("macro_f1", labels), 4) == expected


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(2, 40))
@pytest.mark.filterwarnings("ignore")
def test_multi_label_metrics_agree_with_scikit_learn(seed, label_count, example_count):
    generator = np.random.default_rng(seed)
    gold = generator.random((example_count, label_count)) < generator.random()
    probabilities = generator.choice([0, 0.2, 0.4, 0.7, 1], size=gold.shape)
    predicted = probabilities > 0.5
    labels = tuple("abcde"[:label_count])

    evaluation = evaluate_probabilities(MultiLabel(labels), gold, probabilities)

    averages = ("macro", "micro", "weighted", "samples")
    expected = {
        f"{name}_f1": reference.f1_score(gold, predicted, average=name) for name in averages
    }
    expected |= {
        "macro_precision": reference.precision_score(gold, predicted, average="macro"),
        "macro_recall": reference.recall_score(gold, predicted, average="macro"),
        "jaccard": reference.jaccard_score(gold, predicted, average="samples"),
        "accuracy": reference.accuracy_score(gold, predicted),
        "cross_entropy": reference.log_loss(gold.ravel(), probabilities.ravel(), labels=[0, 1]),
    }
    per_label_scores = reference.precision_recall_fscore_support(gold, predicted)
    for kind, values in zip(("precision", "recall", "f1"), per_label_scores, strict=False):
        expected |= {f"{kind}:{label}": value for label, value in zip(labels, values, strict=True)}
    if gold.any(axis=0).all() and not gold.all(axis=0).any():
        expected["auc"] = reference.roc_auc_score(gold, probabilities)
    assert evaluation.compute_all_metrics(labels) == pytest.approx(expected)


@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(1, 40))
def test_soft_label_metrics_agree_with_scipy(seed, class_count, example_count):
    generator = np.random.default_rng(seed)
    gold = generator.multinomial(3, np.ones(class_count) / class_count, example_count) / 3
    probabilities = generator.dirichlet(np.ones(class_count), example_count)
    labels = tuple("abcde"[:class_count])

    scores = evaluate_probabilities(SoftLabel(labels), gold, probabilities).compute_all_metrics(
        labels
    )

    cross_entropies = entropy(gold, axis=1) + entropy(gold, probabilities, axis=1)
    assert scores["cross_entropy"] == pytest.approx(cross_entropies.mean())
    assert scores["js_distance"] == pytest.approx(jensenshannon(gold, probabilities, axis=1).mean())
    assert scores["accuracy"] == pytest.approx((gold.argmax(1) == probabilities.argmax(1)).mean())
    positions, pairs = range(class_count), list(zip(gold, probabilities, strict=True))
    distances = [wasserstein_distance(positions, positions, *pair) for pair in pairs]
    assert scores["wasserstein_distance"] == pytest.approx(np.mean(distances))
    assert scores["manhattan_distance"] == pytest.approx(np.mean([cityblock(*x) for x in pairs]))


def test_masked_labels_count_in_no_metric():
    generator = np.random.default_rng(0)
    targets = generator.integers(MASKED, 2, size=(50, 3)).astype(np.int8)
    targets[:, 2] = MASKED
    probabilities = generator.random((50, 3))
    flipped = np.where(targets == MASKED, 1 - probabilities, probabilities)
    target_type = MultiLabel(tuple("abc"))
    first, second = (
        ScoredExamples.from_probabilities(target_type, targets, outputs)
        for outputs in (probabilities, flipped)
    )
    scores = first.evaluate().compute_all_metrics(target_type.labels)
    assert scores == second.evaluate().compute_all_metrics(target_type.labels)
    assert first.is_wrong.tolist() == second.is_wrong.tolist()
    f1_scores = [
        reference.f1_score(gold[gold != MASKED], column[gold != MASKED] > 0.5)
        for gold, column in zip(targets.T[:2], probabilities.T, strict=False)
    ]
    resampled = first.compute_metric("macro_f1", np.ones(50, int))
    actual = [scores["macro_f1"], first.compute_metric("macro_f1"), resampled]
    assert actual == pytest.approx([np.mean(f1_scores)] * 3)


@pytest.mark.parametrize("target_type", [SingleLabel, MultiLabel, SoftLabel])
def test_weights_give_every_metric_of_the_repeated_examples(target_type):
    generator = np.random.default_rng(0)
    distributions, probabilities = generator.dirichlet(np.ones(3), (2, 30))
    targets = {SingleLabel: distributions.argmax(1), MultiLabel: distributions > 0.3}
    target_type = target_type(tuple("abc"))
    examples = ScoredExamples.from_probabilities(
        target_type, targets.get(type(target_type), distributions), probabilities
    )
    weights = generator.integers(3, size=30)
    repeated = examples.select_rows(np.repeat(range(30), weights)).evaluate()
    for metric in target_type.list_metrics():
        expected = repeated.compute_metric(metric, target_type.labels)
        assert examples.compute_metric(metric, weights) == pytest.approx(expected), metric


def test_a_missing_prediction_is_wrong_for_every_class():
    gold, predicted = np.array([0, 0, 1, 1, 1]), np.array([0, NO_PREDICTION, 1, 0, NO_PREDICTION])
    scores = (
        ScoredExamples(SingleLabel(("a", "b")), gold, predicted)
        .evaluate()
        .compute_all_metrics("ab")
    )
    assert scores["accuracy"] == pytest.approx(0.4)
    assert scores["macro_f1"] == pytest.approx(
        reference.f1_score(gold, predicted, labels=[0, 1], average="macro")
    )
    assert scores["mcc"] == pytest.approx(reference.matthews_corrcoef(gold, predicted))
