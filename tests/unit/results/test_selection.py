"""Model selection, on records whose scores are percentages of 100 validation items."""

from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.core.evaluation import Evaluation
from harness.reporting.exports import to_flat_rows
from harness.reporting.overview_page import render_overview_page
from harness.results.comparisons import compare_on_validation
from harness.results.records import ResultRecord

NOISE = np.random.default_rng(0).normal(size=(20, 200))


def evaluate(percent):
    return Evaluation(class_count=2, cells=[(0, 0, percent), (0, 1, 100 - percent)])


def make_record(system, validation=50, cross_fitted=None, folds=(), noise=None, **fields):
    """With `noise`, the errors of its resampled scores, it has a stored adjusted score."""
    seed = {"seed": 1, "best_epoch": 1, "seconds": 1, "validation": evaluate(validation)}
    seed["cross_fitted"] = cross_fitted and evaluate(cross_fitted)
    defaults = {"arch": system, "data": "data", "finalist": system, "seeds": [seed]}
    if folds:
        result = {"fold_count": len(folds), "evaluations": list(map(evaluate, folds))}
        defaults["cross_validations"] = [result]
    if noise is not None:
        defaults["adjusted_validation"] = {
            "metric": "accuracy",
            "score": (cross_fitted or validation) / 100,
            "bootstrap": list(validation / 100 + noise),
        }
    return ResultRecord(system=system, **defaults | fields)


def make_ensemble(validation, members, **fields):
    keys = {member.system: member.model_key for member in members}
    return make_record("ensemble", validation, members=keys, **fields)


@pytest.fixture
def list_names(build_leaderboard):
    return lambda *records: [row.name for row in build_leaderboard(*records).selection_order]


@pytest.mark.parametrize(
    ("selected", "other"),
    [
        ({"validation": 60, "folds": (70, 72)}, {"validation": 80, "folds": (68, 70)}),
        ({"validation": 70}, {"validation": 73, "cross_fitted": 68, "folds": (90, 90)}),
        ({"validation": 70, "folds": (50, 50)}, {"validation": 73, "cross_fitted": 68}),
        ({"validation": 70}, {"validation": 73, "cross_fitted": 68}),
    ],
)
def test_selection_uses_comparable_scores(list_names, selected, other):
    assert list_names(make_record("a", **other), make_record("b", **selected)) == ["b", "a"]


@pytest.mark.parametrize(("validation", "expected"), [(72, "incumbent"), (74, "challenger")])
def test_row_without_folds_must_win_by_one_paired_standard_error(list_names, validation, expected):
    shared_noise = 0.1 * NOISE[0]  # Pairing cancels it.
    incumbent = make_record("incumbent", 70, folds=(60, 60), noise=shared_noise)
    challenger = make_record("challenger", validation, noise=shared_noise + 0.03 * NOISE[1])
    assert list_names(incumbent, challenger)[0] == expected


@pytest.mark.parametrize(("validation", "expected"), [(72, "incumbent"), (74, "challenger")])
def test_folds_give_the_standard_error_of_records_without_resamples(
    list_names, validation, expected
):
    incumbent = make_record("incumbent", 70, folds=(57, 60, 63))
    assert list_names(incumbent, make_record("challenger", validation))[0] == expected


def test_equal_predictions_do_not_replace_a_searched_incumbent(build_leaderboard):
    adjusted = {"metric": "accuracy", "score": 0.69, "trial_benefit": 0.01}
    adjusted["bootstrap"] = list(0.7 + 0.03 * NOISE[0])
    incumbent = make_record("searched", 70, folds=(60, 60), adjusted_validation=adjusted)
    order = build_leaderboard(
        incumbent, make_record("copy", 70, noise=0.03 * NOISE[0])
    ).selection_order
    assert [row.name for row in order] == ["searched", "copy"]
    assert compare_on_validation([tuple(order)]).get_verdict() == "undecided"


def test_incumbent_whose_member_was_deleted_can_be_replaced(list_names):
    ensemble = make_ensemble(70, [make_record("deleted")], folds=(62, 63))
    assert list_names(ensemble, make_record("encoder", 90))[0] == "encoder"


@pytest.mark.parametrize(("trials", "is_biased"), [(1, False), (20, True)])
def test_page_says_if_the_deciding_score_keeps_a_benefit(
    build_record, build_leaderboard, trials, is_biased
):
    page = render_overview_page([build_leaderboard(build_record("stored", trials=trials))])
    assert ("still biased upward" in page) == is_biased


def test_lower_scores_win_if_the_metric_is_a_loss(build_leaderboard):
    def make_loss_record(system, loss):
        evaluation = evaluate(50).model_copy(update={"scores": {"cross_entropy": loss}})
        seed = {"seed": 1, "best_epoch": 1, "seconds": 1, "validation": evaluation}
        folds = [{"fold_count": 2, "evaluations": [evaluation] * 2}] if system == "middle" else []
        return make_record(system, seeds=[seed], cross_validations=folds)

    records = map(make_loss_record, ["high", "middle", "low"], [0.9, 0.5, 0.3])
    order = build_leaderboard(*records, metric="cross_entropy").selection_order
    assert [(row.name, row.selection_score) for row in order] == [
        ("low", 0.3),
        ("middle", 0.5),
        ("high", 0.9),
    ]


def test_ensemble_loses_the_benefit_of_its_members_by_their_weights(list_names):
    members = [make_record("bilstm", 72, cross_fitted=68), make_record("transformer", 70)]
    assert list_names(*members, make_ensemble(72, members, weights=[1, 0]))[0] == "transformer"
    assert list_names(*members, make_ensemble(72, members, weights=[0.1, 0.9]))[0] == "ensemble"


def test_ensemble_does_not_rise_when_the_record_of_a_member_is_deleted(list_names):
    network, linear = make_record("network", 75, cross_fitted=68), make_record("linear", 70)
    ensemble = make_ensemble(74, [network])
    assert list_names(network, linear, ensemble) == ["linear", "network", "ensemble"]
    assert list_names(linear, ensemble) == ["linear", "ensemble"]


def test_losing_row_with_a_high_validation_score_changes_nothing(list_names):
    records = [make_record("T", 72), make_record("A", 70, folds=(75, 75))]
    assert list_names(*records, make_record("W", 73, folds=(60, 60))) == ["T", "A", "W"]


def test_folds_of_a_current_row_count_whatever_superseded_records_have(build_leaderboard):
    search = {"study": "", "sampler": "tpe", "epochs": 1, "seconds": 1, "importance": {}}
    records = [
        make_record("a", 50 + size, folds=(60,) * count, search=search | {"scores": [0.5] * size})
        for size, count in [(1, 5), (2, 5), (3, 10)]
    ]
    leaderboard = build_leaderboard(*records)
    assert len(leaderboard.superseded_rows) == 2
    assert (leaderboard.fold_count, leaderboard.selected_row.selected_by) == (10, "cv")


PERCENTS = st.integers(60, 66)
FIELDS = st.fixed_dictionaries(
    {
        "validation": PERCENTS,
        "cross_fitted": st.none() | PERCENTS,
        "folds": st.just(()) | st.lists(PERCENTS, min_size=2, max_size=3),
        "noise": st.none() | st.integers(0, 19).map(lambda index: 0.01 * NOISE[index]),
    }
)


@given(st.lists(st.tuples(st.sampled_from("abc"), FIELDS), min_size=2, max_size=8), st.data())
def test_adding_removing_or_reordering_losing_rows_keeps_the_choice(build_leaderboard, rows, data):
    records = [
        make_record(
            system,
            **fields,
            finalist=str(index),
            config={"index": index},
            created=datetime(2020, 1, 1 + index, tzinfo=UTC),
        )
        for index, (system, fields) in enumerate(rows)
    ]
    order = build_leaderboard(*records).selection_order
    incumbent = next((row for row in order if row.cv), order[0])
    winners = {row.record.key: row.record for row in (order[0], incumbent)}
    losers = [record for record in records if record.key not in winners]
    kept = [record for record in losers if data.draw(st.booleans())]
    subset = data.draw(st.permutations([*winners.values(), *kept]))
    assert build_leaderboard(*subset).selected_row.record == order[0].record


def test_rows_without_test_scores_are_ranked_by_adjusted_validation(build_leaderboard):
    leaderboard = build_leaderboard(make_record("lucky", 73, 68), make_record("linear", 70))
    assert [row.name for row in leaderboard.rows] == ["linear", "lucky"]


def test_selected_row_ranks_first_without_test_scores(build_leaderboard):
    leaderboard = build_leaderboard(make_record("quick", 69), make_record("a", 70, folds=(60, 60)))
    assert leaderboard.get_rank(leaderboard.selected_row) == 1


def test_page_and_rows_show_the_score_that_decided(build_leaderboard):
    records = [make_record("linear", 61, folds=(66, 66)), make_record("encoder", 79, 77)]
    leaderboard = build_leaderboard(*records)
    rows = {row["system"]: row for row in to_flat_rows([leaderboard])}
    decided = {name: (row["selected_by"], row["selection_score"]) for name, row in rows.items()}
    assert decided == {"linear": ("cv", 0.66), "encoder": ("validation", 0.77)}
    page = render_overview_page([leaderboard])
    assert "Recommended: encoder (accuracy 0.770), selected on adjusted validation." in page
    assert "| T | encoder | 0.770 |" in page


@pytest.mark.parametrize(
    ("folds", "speed", "is_named"),
    [((68, 73, 69), 400, True), ((68, 73, 69), 50, False), ((50, 52, 51), 400, False)],
)
def test_much_cheaper_system_within_noise_is_named(build_leaderboard, folds, speed, is_named):
    def make_timed_record(system, folds, speed):
        inference = {"texts_per_second": speed, "model_bytes": 1}
        return make_record(system, folds=folds, inference=inference)

    leaderboard = build_leaderboard(
        make_timed_record("encoder", (70, 71, 72), 10), make_timed_record("linear", folds, speed)
    )
    sentence = "linear is within noise of it, and predicts 40 times as fast."
    assert (sentence in render_overview_page([leaderboard])) == is_named
    assert [row["cheaper_alternative"] for row in to_flat_rows([leaderboard])] == [False, is_named]
