import pytest

from harness.core.run import EpochResult, RunResult
from harness.search.pruning import SuccessiveHalvingPruner

RISING_CURVE = [epoch / 100 for epoch in range(1, 31)]


def build_pruner(*learning_curves, state="complete"):
    """Return a pruner that has recorded a run for each list of per-epoch scores."""
    pruner = SuccessiveHalvingPruner()
    for scores in learning_curves:
        epochs = [EpochResult(loss=1, score=score, macro_f1=0, seconds=1) for score in scores]
        pruner.record_run(RunResult.from_best_epoch(state, epochs))
    return pruner


def find_pruned_epoch(rule, scores):
    numbers = range(1, len(scores) + 1)
    return next((number for number in numbers if rule.should_prune(scores[:number])), None)


@pytest.mark.parametrize("run_count", [0, 1, 2])
def test_nothing_is_pruned_before_three_runs_have_finished(run_count):
    rule = build_pruner(*[[0.5] * 30] * run_count).build_rule(30)
    assert find_pruned_epoch(rule, [0.1] * 30) is None


@pytest.mark.parametrize(
    ("scores", "expected"), [([0.9, 0.1, 0.2], 0.2), ([0.9, 0.1, 0.2, 0.4], 0.3)]
)
def test_threshold_is_the_median_score_at_the_rung(scores, expected):
    pruner = build_pruner(*([score] * 3 for score in scores))
    assert pruner.build_rule(10).thresholds[3] == pytest.approx(expected)


def test_run_counts_with_its_best_score_up_to_the_rung():
    assert build_pruner(*[[0.2, 0.6, 0.4, 0.9]] * 3).build_rule(10).thresholds[3] == 0.6


def test_only_epochs_at_a_rung_have_a_threshold():
    thresholds = build_pruner(*[RISING_CURVE] * 3).build_rule(30).thresholds
    assert thresholds == {3: 0.03, 6: 0.06, 12: 0.12, 24: 0.24}


@pytest.mark.parametrize(("best_epoch", "first_rung"), [(1, 1), (2, 1), (3, 2), (4, 2), (5, 3)])
def test_first_rung_follows_the_best_epoch_of_the_best_runs(best_epoch, first_rung):
    best_curves = [[*RISING_CURVE[:best_epoch], 0, 0]] * 3
    rule = build_pruner(*best_curves, *[[0] * 3] * 4).build_rule(10)
    assert min(rule.thresholds) == first_rung


def test_run_counts_only_at_the_rungs_that_it_reached():
    pruner = build_pruner([0.5] * 6, [0.6] * 6, [0.7] * 6, [0.1] * 5, [0.2] * 3, [0.9] * 2)
    assert pruner.build_rule(10).thresholds == pytest.approx({1: 0.55, 2: 0.55, 3: 0.5, 6: 0.6})


def test_pruned_runs_count_towards_the_threshold():
    assert build_pruner(*[[0.4] * 3] * 3, state="pruned").build_rule(10).thresholds[3] == 0.4


@pytest.mark.parametrize(
    ("scores", "expected_epoch"),
    [
        ([0.1, 0.2, 0.3, 0.4, 0.4], 5),
        ([0.1, 0.2, 0.3, 0.4, 0.45], None),
        ([0.1, 0.2, 0.3, 0.8, 0.4], None),
        ([0.3, 0.2, 0.1, 0.4, 0.45], None),
    ],
    ids=["plateau", "improving", "in the best quarter", "during the warm-up"],
)
def test_run_that_stops_improving_is_pruned_unless_it_is_among_the_best(scores, expected_epoch):
    pruner = build_pruner(*([0] * 7 + [best] for best in (0.5, 0.6, 0.7, 0.8, 0.9)))
    assert find_pruned_epoch(pruner.build_rule(10), scores) == expected_epoch


@pytest.mark.parametrize(("max_epochs", "expected_epoch"), [(3, None), (4, 3)])
def test_last_epoch_is_not_pruned(max_epochs, expected_epoch):
    rule = build_pruner(*[RISING_CURVE[:6]] * 3).build_rule(max_epochs)
    assert find_pruned_epoch(rule, [0] * max_epochs) == expected_epoch
