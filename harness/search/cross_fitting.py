"""Removes from a search's best score the benefit of choosing the trial on the same texts."""

from collections.abc import Sequence
from statistics import fmean

from harness.core.run import RunResult


def compute_cross_fitted_score(runs: Sequence[RunResult]) -> float | None:
    """Return a search's signed score, without the benefit of choosing its trial and epoch.

    On each division of the validation split, the runs that are best on one side are scored on the
    other. The result is None if there was no choice, or if format 1 or 2 stored the best run.
    """
    best_score = max((run.score for run in runs if run.score is not None), default=None)
    runs = [run for run in runs if run.divisions]
    if len(runs) < 2 or all(run.score != best_score for run in runs):
        return None
    held_out_scores = []
    for scores in zip(*(run.divisions for run in runs), strict=True):
        top_score = max(item.choosing for item in scores)
        held_out_scores.append(
            fmean(item.held_out for item in scores if item.choosing == top_score)
        )
    return fmean(held_out_scores)
