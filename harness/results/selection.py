"""Selects the recommended system, without test labels."""

from collections.abc import Iterable, Sequence
from math import inf, sqrt

from harness.core.metrics import get_sign
from harness.results.comparisons import compare_on_folds, compare_on_validation
from harness.results.rows import LeaderboardRow
from harness.results.statistics import Estimate

CHEAPER_FACTOR = 10
"""How many times as fast a system must be, to be called much cheaper than another."""


def rank_for_selection(rows: Iterable[LeaderboardRow]) -> list[LeaderboardRow]:
    """Return `rows`, so that each is the one to select once those before it are removed.

    The best row by cross-validation is the incumbent. A row without folds replaces it only by
    winning on adjusted validation by more than one standard error. Of several such rows, or with no
    incumbent, the best adjusted validation score wins. Other exact ties keep their order.
    """
    rows = sorted(rows, key=_get_sort_key, reverse=True)
    challengers = [row for row in rows if not row.cv]
    ranked = []
    for incumbent in (row for row in rows if row.cv):
        winners = [row for row in challengers if _replaces_incumbent(row, incumbent)]
        challengers = [row for row in challengers if row not in winners]
        ranked += [*winners, incumbent]
    return ranked + challengers


def estimate_validation_difference(row: LeaderboardRow, other: LeaderboardRow) -> Estimate | None:
    """Return the adjusted validation score of `row` minus that of `other`, if it can be estimated.

    Formats 1 and 2 have no resamples to pair. The spread of the folds of `other`, or else of `row`,
    then gives one score's standard error, which is the paired one at a correlation of 0.5.
    """
    if comparison := compare_on_validation([(row, other)]):
        return comparison.estimate
    source = other if other.cv else row
    if not source.cross_validation or row.adjusted_score is None:
        return None
    scores = source.compute_fold_scores(row.task.metric)
    fold_size = source.cross_validation.evaluations[0].example_count
    validation_size = source.record.seeds[0].validation.example_count
    standard_error = float(scores.std(ddof=1)) * sqrt(fold_size / validation_size)
    other_score = other.adjusted_score
    if other_score is None:  # The unadjusted score is the harder one to beat.
        other_score = other.validation[row.task.metric]
    difference = row.adjusted_score - other_score
    return Estimate(difference, standard_error, len(scores) - 1, get_sign(row.task.metric))


def find_cheaper_row(order: Sequence[LeaderboardRow]) -> LeaderboardRow | None:
    """Return the first row that is much cheaper than `order[0]`, and not significantly worse."""
    for row in order[1:]:
        if compute_speed_ratio(row, order[0])[0] >= CHEAPER_FACTOR:
            comparison = compare_on_folds([(row, order[0])])
            on_folds = comparison.estimate if comparison else None
            estimate = on_folds or estimate_validation_difference(row, order[0])
            if estimate and estimate.get_verdict() != "worse":
                return row
    return None


def compute_speed_ratio(row: LeaderboardRow, other: LeaderboardRow) -> tuple[float, str]:
    """Return how many times as fast as `other` the row "predicts" or, if unmeasured, "trains"."""
    if row.inference and other.inference:
        return row.inference.texts_per_second / other.inference.texts_per_second, "predicts"
    if row.fit_seconds and other.fit_seconds:
        return other.fit_seconds / row.fit_seconds, "trains"
    return 0, "trains"


def _replaces_incumbent(row: LeaderboardRow, incumbent: LeaderboardRow) -> bool:
    estimate = estimate_validation_difference(row, incumbent)
    return estimate is not None and estimate.sign * estimate.value > estimate.standard_error + 1e-9


def _get_sort_key(row: LeaderboardRow) -> tuple[float, float, bool]:
    """Ties go to the adjusted validation score, and then to a single system."""
    sign = get_sign(row.task.metric)
    scores = (row.cv.get(row.task.metric), row.adjusted_score)
    cv, validation = (-inf if score is None else round(sign * score, 9) for score in scores)
    return cv, validation, row.record.kind == "system"
