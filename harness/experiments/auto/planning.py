"""Chooses the sweeps of `auto` from estimates and from scores that used no test label."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from harness.core.metrics import get_sign
from harness.datasets.folds import DEFAULT_FOLD_COUNT
from harness.experiments.auto.portfolio import Candidate, EncoderSize, Portfolio
from harness.results.rows import LeaderboardRow

IsStored = Callable[[Candidate], bool]

_FINE_TUNING_FRACTION = 0.9
_EXPLORATION = 0.04
"""The gain that is expected from more trials, after one. It falls with the count's square root."""
_MAX_TRIALS = 64
_FINAL_SEED_COUNT = 3


def plan_fine_tuning(
    portfolio: Portfolio, encoders: Sequence[EncoderSize], seconds: float, is_stored: IsStored
) -> list[Candidate]:
    """Return the sweeps of the first of `encoders` that can be fine-tuned in time, if any.

    The frozen baseline comes first, and fills the cache that fine-tuning reads.
    """
    plans = (
        [portfolio.build_frozen_encoder(encoder), transformer]
        for encoder in encoders
        for transformer in portfolio.list_transformers(encoder)
    )
    return _find_plan_in_time(plans, _FINE_TUNING_FRACTION * seconds, is_stored)


def plan_frozen_encoder(
    portfolio: Portfolio, encoders: Sequence[EncoderSize], seconds: float, is_stored: IsStored
) -> list[Candidate]:
    """Return the sweep of the first of `encoders` that can be run frozen in time, if any."""
    plans = ([portfolio.build_frozen_encoder(encoder)] for encoder in encoders)
    return _find_plan_in_time(plans, seconds, is_stored)


def _find_plan_in_time(
    plans: Iterable[list[Candidate]], seconds: float, is_stored: IsStored
) -> list[Candidate]:
    """A sweep that `is_stored` takes no time."""
    for plan in plans:
        if sum(item.seconds for item in plan if not is_stored(item)) <= max(seconds, 0):
            return plan
    return []


def choose_extension(
    portfolio: Portfolio, finished: Iterable[tuple[Candidate, LeaderboardRow]], seconds: float
) -> Candidate | None:
    """Return a larger sweep of the most promising system that fits into `seconds`, if any.

    Args:
        portfolio: Estimates the durations.
        finished: Each system's latest sweep, and its row.
        seconds: The time that is left.
    """
    extensions = [
        (_compute_priority(row), extension)
        for candidate, row in finished
        for extension in _iter_extensions(portfolio, candidate, row)
        if extension.seconds <= seconds
    ]
    return max(extensions, key=lambda item: item[0])[1] if extensions else None


def _compute_priority(row: LeaderboardRow) -> float:
    """Return the score that selects the row, plus the gain that is expected from a larger sweep."""
    assert row.selection_score is not None, "the row is a trained system"
    score = get_sign(row.task.metric) * row.selection_score
    return score + _EXPLORATION / math.sqrt(max(row.record.trial_count, len(row.record.seeds)))


def _iter_extensions(
    portfolio: Portfolio, candidate: Candidate, row: LeaderboardRow
) -> Iterator[Candidate]:
    """Yield twice the trials or, without a search to continue, missing folds and another seed."""
    options, record = candidate.options, row.record
    seed_count, fit_seconds = len(record.seeds), record.seeds[0].seconds
    options = replace(options, trials=record.trial_count or None, seeds=seed_count)
    if options.search and record.trial_count < _MAX_TRIALS:
        seconds = portfolio.estimate_search_seconds(fit_seconds, record.trial_count)
        yield Candidate(replace(options, trials=2 * record.trial_count), seconds)
        return
    if options.folds == 0:
        seconds = portfolio.estimate_fold_sweep_seconds(fit_seconds, DEFAULT_FOLD_COUNT)
        yield Candidate(replace(options, folds=DEFAULT_FOLD_COUNT), seconds)
    if seed_count < _FINAL_SEED_COUNT:
        seconds = portfolio.estimate_fold_sweep_seconds(fit_seconds, 1)
        seconds = max(candidate.seconds, fit_seconds) if options.folds == 0 else seconds
        yield Candidate(replace(options, seeds=seed_count + 1), seconds)
