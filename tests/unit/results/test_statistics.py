import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.core.scorer import Scorer
from harness.core.scoring import ScoredExamples
from harness.core.targets import MultiLabel, SingleLabel
from harness.results import statistics
from harness.results.statistics import ALPHA, ScoreSample

SCORES = st.floats(0, 1).map(lambda score: round(score, 4))
SAMPLES = st.builds(
    ScoreSample,
    st.lists(SCORES, min_size=1, max_size=6),
    st.lists(SCORES, min_size=9, max_size=9).map(np.array),
)


@given(SAMPLES, SAMPLES)
def test_a_difference_is_antisymmetric_and_its_interval_agrees_with_its_p(first, second):
    forward = statistics.compute_paired_difference(first, second)
    backward = statistics.compute_paired_difference(second, first)
    assert (forward.low, forward.high, forward.p) == pytest.approx(
        (-backward.high, -backward.low, backward.p)
    )
    assert (forward.p < ALPHA) == (forward.low > 1e-9 or forward.high < -1e-9)
    assert statistics.compute_paired_difference(first, first).p == pytest.approx(1)


def test_with_no_item_noise_the_interval_is_student_s():
    estimate = statistics.compute_confidence_interval(
        ScoreSample([0.60, 0.62, 0.64, 0.66, 0.68], np.full(9, 0.64))
    )
    assert estimate.high - estimate.value == pytest.approx(2.776 * 0.031623 / 5**0.5, abs=1e-4)


def test_holm_s_correction():
    assert statistics.adjust_p_values_holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx(
        [0.09, 0.04, 0.09, 0.6]
    )


def generate_seeds(target_type, seed_count):
    generator = np.random.default_rng(0)
    distributions, *outputs = generator.dirichlet(np.ones(3), (1 + seed_count, 31))
    targets = target_type.decode(distributions)
    return [ScoredExamples.from_probabilities(target_type, targets, item) for item in outputs]


@pytest.mark.parametrize("metric", ["macro_f1", "accuracy", "cross_entropy"])
@pytest.mark.parametrize("target_type", [SingleLabel, MultiLabel])
def test_blocks_of_resamples_equal_the_resamples_drawn_one_by_one(target_type, metric, monkeypatch):
    monkeypatch.setattr(statistics, "_MAX_BLOCK_CELLS", 100)
    seeds = generate_seeds(target_type(tuple("abc")), 2)
    generator = np.random.RandomState(7)
    resamples = [generator.randint(31, size=31, dtype=np.int64) for _ in range(20)]
    expected = [
        np.mean([item.select_rows(rows).compute_metric(metric) for item in seeds])
        for rows in resamples
    ]
    actual = statistics.compute_bootstrap_scores(seeds, metric, 7, resample_count=20)
    assert actual == pytest.approx(expected, abs=6e-5)


def test_identical_seeds_share_a_scorer_call_and_keep_their_weight(capsys):
    source = "def score(gold, predicted):\n    print('call')\n    return (gold == predicted).mean()"
    scorer = Scorer(file_name="scorer.py", source=source, function="score", lower_is_better=False)
    first, second = generate_seeds(SingleLabel(tuple("abc"), scorer), 2)
    seeds = [first, second, first.select_rows(np.arange(31))]
    expected = statistics.compute_bootstrap_scores(seeds, "accuracy", 0, 20)
    assert statistics.compute_bootstrap_scores(seeds, scorer.metric, 0, 20) == expected
    assert capsys.readouterr().out.count("call") == 2 * 20
