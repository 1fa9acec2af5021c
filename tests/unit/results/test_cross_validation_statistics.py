import numpy as np
import pytest
from scipy import stats

from harness.core.contract import Data, Examples
from harness.core.evaluation import Evaluation
from harness.core.run import RunResult
from harness.execution.epoch_selection import CrossFittedEpochSelection
from harness.results.contrasts import pair_by_embeddings
from harness.results.leaderboard import Leaderboard
from harness.results.records import ResultRecord, TaskMetadata
from harness.results.statistics import Estimate, compute_cross_validation_estimate
from harness.search.cross_fitting import compute_cross_fitted_score
from harness.systems.variants import Variant

TASK = TaskMetadata(
    name="T",
    title="",
    note="",
    credit="",
    labels=("a", "b"),
    metric="accuracy",
    rows={},
    overlaps={},
    data="data",
    test=None,
    published=None,
)


def evaluate(percent):
    return Evaluation(class_count=2, cells=[(0, 0, percent), (0, 1, 100 - percent)])


def make_record(system, folds=()):
    arch, _, embeddings = system.partition("/")
    vectors = {"title": "glove", "checksum": "", "width": 50, "coverage": 1, "argument": ""}
    seed = {"seed": 1, "best_epoch": 1, "seconds": 1, "validation": evaluate(50)}
    result = {"fold_count": len(folds), "evaluations": list(map(evaluate, folds))}
    return ResultRecord(
        system=system,
        arch=arch,
        embeddings=embeddings or None,
        vectors=vectors if embeddings == "glove" else None,
        data="data",
        seeds=[seed],
        cross_validations=[result] if folds else [],
    )


def test_corrected_t_follows_nadeau_and_bengio():
    differences = np.random.default_rng(0).normal(0.01, 0.02, 15)
    estimate = compute_cross_validation_estimate(differences, fold_count=5)
    error = differences.std(ddof=1) * (1 / 15 + 1 / 4) ** 0.5
    expected = stats.t.interval(0.95, 14, differences.mean(), error)
    assert (estimate.low, estimate.high) == pytest.approx(expected)


def test_detectable_difference_has_80_percent_power():
    shift = Estimate(0, 1, 14).detectable_difference
    assert stats.nct.sf(stats.t.ppf(0.975, 14), 14, shift) == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize(
    ("value", "error", "verdict"),
    [
        (0.05, 0.01, "better"),
        (-0.05, 0.01, "worse"),
        (0.001, 0.005, "equivalent"),
        (0.002, 0.005, "undecided"),
        (0.0, 0.05, "undecided"),
    ],
)
def test_verdicts(value, error, verdict):
    assert Estimate(value, error, 14).get_verdict(margin=0.01) == verdict


def test_rows_on_other_folds_are_not_paired():
    other_scheme = make_record("x/glove", folds=(90, 92))
    result = other_scheme.cross_validations[0].model_copy(update={"scheme": "pairs"})
    other_scheme = other_scheme.model_copy(update={"cross_validations": [result]})
    baseline = make_record("x/learnt", folds=(60, 60))
    assert Leaderboard(TASK, [make_record("x/glove", folds=(90, 92)), baseline]).contrasts
    for record in (other_scheme, make_record("x/glove", folds=(90, 92, 94))):
        leaderboard = Leaderboard(TASK, [record, baseline])
        assert all(row.cv for row in leaderboard.rows)
        assert not leaderboard.contrasts and not leaderboard.pooled_effects


def test_pooled_effect_averages_architectures_within_each_fold():
    folds = {"x/glove": (64, 70), "x/learnt": (60, 70), "y/glove": (50, 54), "y/learnt": (50, 50)}
    records = [make_record(name, folds=scores) for name, scores in folds.items()]
    [effect] = Leaderboard(TASK, records).pooled_effects.values()
    assert (effect.estimate.low, effect.estimate.high) == pytest.approx((0.02, 0.02))


def test_cross_fitting_removes_the_benefit_of_choosing_among_random_epochs():
    generator = np.random.default_rng(0)
    examples = Examples([""] * 200, np.arange(200) % 2)
    data = Data(("a", "b"), "accuracy", examples, examples)
    best_scores, cross_fitted_scores = [], []
    for _ in range(40):
        selection, epochs = CrossFittedEpochSelection(data), generator.random((10, 200, 2))
        for probabilities in epochs:
            selection.add_epoch(probabilities, data.score(probabilities))
        best_scores.append(max(map(data.score, epochs)))
        cross_fitted_scores.append(selection.evaluate_predictions().compute_metric("accuracy", ()))
    assert np.mean(best_scores) > 0.54
    assert np.mean(cross_fitted_scores) == pytest.approx(0.5, abs=0.02)


def test_cross_fitting_removes_the_benefit_of_choosing_among_random_trials():
    generator = np.random.default_rng(0)
    examples = Examples([""] * 200, np.arange(200) % 2)
    data = Data(("a", "b"), "macro_f1", examples, examples)

    def run_trial(probabilities):
        selection, score = CrossFittedEpochSelection(data), data.score(probabilities)
        selection.add_epoch(probabilities, score)
        return RunResult(state="complete", score=score, divisions=selection.divisions)

    searches = [list(map(run_trial, generator.random((10, 200, 2)))) for _ in range(60)]
    assert np.mean([max(run.score for run in runs) for runs in searches]) > 0.54
    scores = list(map(compute_cross_fitted_score, searches))
    assert np.mean(scores) == pytest.approx(0.5, abs=0.015)
    assert np.std(scores) < 1.2 * (0.25 / 200) ** 0.5, "about one score's standard error"


def make_variant_record(system, folds):
    fields = {"system": f"{system}/v", "variant": Variant(name="v")}
    return make_record(system, folds=folds).model_copy(update=fields)


def test_embeddings_are_contrasted_within_a_variant_and_pooled_without_it():
    plain = [make_record("x/glove", folds=(62, 72)), make_record("x/learnt", folds=(60, 70))]
    variants = [make_variant_record("x/glove", (90, 90)), make_variant_record("x/learnt", (50, 50))]
    leaderboard = Leaderboard(TASK, [*plain, *variants])
    pairs = [(item.row.name, item.baseline.name) for item in leaderboard.contrasts]
    assert pairs == [("x/glove", "x/learnt"), ("x/glove/v", "x/learnt/v")]
    assert leaderboard.pooled_effects["glove"].estimate.value == pytest.approx(0.02)
    assert len(pair_by_embeddings(leaderboard.rows, "glove", "learnt")) == 1


def test_verdict_on_a_variant_is_corrected_for_the_other_variants():
    def list_verdicts(systems):
        records = [make_record(system, folds=(60, 60, 60)) for system in systems]
        records += [make_variant_record(system, (64, 65, 66)) for system in systems]
        contrasts = Leaderboard(TASK, records).variant_contrasts.values()
        return {contrast.get_verdict() for contrast in contrasts}

    assert list_verdicts("a") == {"better"}
    assert list_verdicts("abc") == {"undecided"}
