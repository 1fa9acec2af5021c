import numpy as np
import pytest
from scipy import stats

from harness.core.contract import Data, Examples
from harness.core.evaluation import Evaluation
from harness.execution.epoch_selection import CrossFittedEpochSelection
from harness.results.comparisons import pair_by_embeddings
from harness.results.leaderboard import Leaderboard
from harness.results.records import ResultRecord, TaskMetadata
from harness.results.statistics import Estimate, compute_cross_validation_estimate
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


def make_record(system, validation=50, cross_fitted=None, folds=()):
    arch, _, embeddings = system.partition("/")
    vectors = {"title": "glove", "checksum": "", "width": 50, "coverage": 1, "argument": ""}
    seed = {"seed": 1, "best_epoch": 1, "seconds": 1, "validation": evaluate(validation)}
    result = {"fold_count": len(folds), "evaluations": list(map(evaluate, folds))}
    return ResultRecord(
        system=system,
        arch=arch,
        embeddings=embeddings or None,
        vectors=vectors if embeddings == "glove" else None,
        data="data",
        seeds=[seed | {"cross_fitted": cross_fitted and evaluate(cross_fitted)}],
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


@pytest.mark.parametrize(
    ("selected", "other"),
    [
        ({"validation": 60, "folds": (70, 72)}, {"validation": 80, "folds": (68, 70)}),
        ({"validation": 70}, {"validation": 73, "cross_fitted": 68, "folds": (90, 90)}),
        ({"validation": 70, "folds": (50, 50)}, {"validation": 73, "cross_fitted": 68}),
        ({"validation": 70}, {"validation": 73, "cross_fitted": 68}),
    ],
)
def test_selection_uses_comparable_scores(selected, other):
    records = [make_record("a", **other), make_record("b", **selected)]
    assert Leaderboard(TASK, records).selected_row.name == "b"


def test_results_with_another_fold_count_are_not_compared():
    records = [make_record(name, folds=(60, 60)) for name in "ab"]
    leaderboard = Leaderboard(TASK, [*records, make_record("c", folds=(90, 90, 90))])
    assert {row.name: bool(row.cv) for row in leaderboard.rows} == {
        "a": True,
        "b": True,
        "c": False,
    }


def test_pooled_effect_averages_architectures_within_each_fold():
    folds = {"x/glove": (64, 70), "x/learnt": (60, 70), "y/glove": (50, 54), "y/learnt": (50, 50)}
    records = [make_record(name, folds=scores) for name, scores in folds.items()]
    [effect] = Leaderboard(TASK, records).pooled_effects
    assert (effect.estimate.low, effect.estimate.high) == pytest.approx((0.02, 0.02))


def test_cross_fitting_removes_the_benefit_of_choosing_among_random_epochs():
    generator = np.random.default_rng(0)
    examples = Examples([""] * 200, np.arange(200) % 2)
    data = Data(("a", "b"), "accuracy", examples, examples)
    best_scores, cross_fitted_scores = [], []
    for _ in range(40):
        selection, epochs = CrossFittedEpochSelection(data), generator.random((10, 200, 2))
        for probabilities in epochs:
            selection.add_epoch(probabilities)
        best_scores.append(max(map(data.score, epochs)))
        cross_fitted_scores.append(selection.evaluate_predictions().compute_metric("accuracy", ()))
    assert np.mean(best_scores) > 0.54
    assert np.mean(cross_fitted_scores) == pytest.approx(0.5, abs=0.02)


def make_variant_record(system, folds):
    fields = {"system": f"{system}/v", "variant": Variant(name="v")}
    return make_record(system, folds=folds).model_copy(update=fields)


def test_embeddings_are_contrasted_within_a_variant_and_pooled_without_it():
    plain = [make_record("x/glove", folds=(62, 72)), make_record("x/learnt", folds=(60, 70))]
    variants = [make_variant_record("x/glove", (90, 90)), make_variant_record("x/learnt", (50, 50))]
    leaderboard = Leaderboard(TASK, [*plain, *variants])
    pairs = [(item.pretrained.name, item.learnt.name) for item in leaderboard.contrasts]
    assert pairs == [("x/glove", "x/learnt"), ("x/glove/v", "x/learnt/v")]
    assert leaderboard.pooled_effects[0].estimate.value == pytest.approx(0.02)
    assert len(pair_by_embeddings(leaderboard.rows, "glove", "learnt")) == 1


def test_verdict_on_a_variant_is_corrected_for_the_other_variants():
    def list_verdicts(systems):
        records = [make_record(system, folds=(60, 60, 60)) for system in systems]
        records += [make_variant_record(system, (64, 65, 66)) for system in systems]
        return {item.verdict for item in Leaderboard(TASK, records).variant_contrasts.values()}

    assert list_verdicts("a") == {"better"}
    assert list_verdicts("abc") == {"undecided"}


def test_record_without_folds_must_beat_every_cross_validated_one_on_validation():
    records = [
        make_record("linear", validation=55, folds=(60, 60)),
        make_record("network", validation=62, folds=(58, 58)),
        make_record("encoder", validation=56),
    ]
    order = Leaderboard(TASK, records).selection_order
    assert [row.name for row in order] == ["linear", "network", "encoder"]


def test_ensemble_without_folds_loses_the_bias_of_its_members():
    network = make_record("network", validation=73, cross_fitted=68)
    network = network.model_copy(update={"finalist": "network"})
    members = {"members": {"network": network.model_key}}
    ensemble = make_record("ensemble", validation=74).model_copy(update=members)
    order = Leaderboard(TASK, [network, ensemble, make_record("linear", 70)]).selection_order
    assert [row.name for row in order] == ["linear", "ensemble", "network"]
