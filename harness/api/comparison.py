"""`compare`: a paired test between two systems, or between two kinds of embeddings."""

from typing import Any, get_args

from harness.experiments.comparison import choose_split, compare_pairs
from harness.experiments.publishing import refresh_results
from harness.results.comparisons import RowPair, Split
from harness.results.contrasts import filter_by_partition, pair_by_embeddings
from harness.results.leaderboard import read_leaderboard
from harness.results.statistics import DEFAULT_MARGIN
from harness.storage.workspace import Workspace, WorkspaceLike
from harness.utils.errors import HarnessError, format_unknown_name


def compare(
    task: str,
    first: str,
    second: str,
    *,
    on: Split | None = None,
    metric: str | None = None,
    margin: float = DEFAULT_MARGIN,
    pooled: bool = False,
    workspace: WorkspaceLike = None,
) -> dict[str, Any]:
    """Estimate the first system's score minus the second's, with no correction for other tests.

    Args:
        task: The task's name.
        first: A row's name or, with `pooled`, the name of embeddings.
        second: Another.
        on: `cv`, `validation` or `test`. Default: test if both have it, or else cross-validation,
            which `pooled` prefers, or else validation.
        metric: Default: the task's.
        margin: Systems are equivalent if the 90% interval lies within plus or minus this.
        pooled: Average over all architectures that were swept with both embeddings.
        workspace: The directory for results, or a `Workspace`.

    Returns:
        The `difference` with its 95% interval from `low` to `high`, `p`, the smallest
        `detectable_difference` at 80% power, and the `verdict` on `first`: `better`, `worse`,
        `equivalent` or `undecided`. A `reason` says what limits the verdict, if anything does.
    """
    if on not in (None, *get_args(Split)):
        raise HarnessError(format_unknown_name("split", str(on), get_args(Split)))
    if not 0 <= margin <= 1:
        raise HarnessError(f"Invalid margin {margin}: expected 0 to 1.")
    workspace = Workspace.from_argument(workspace)
    refresh_results(task, workspace)
    leaderboard = read_leaderboard(workspace, task)
    if pooled:
        pairs = _list_pooled_pairs(pair_by_embeddings(leaderboard.rows, first, second), on)
    else:
        pairs = [(leaderboard.get_row(first), leaderboard.get_row(second))]
    split = on or choose_split([row for pair in pairs for row in pair], prefers_test=not pooled)
    metric = metric or leaderboard.task.metric
    comparison = compare_pairs(pairs, split, metric, workspace)
    estimate = comparison.estimate
    return {
        "task": task,
        "on": split,
        "metric": metric,
        "systems": [first, second] if pooled else [row.name for row in pairs[0]],
        "architectures": [row.record.family for row, _ in pairs] if pooled else None,
        "scores": list(comparison.scores),
        "difference": estimate.value,
        "low": estimate.low,
        "high": estimate.high,
        "p": estimate.p,
        "detectable_difference": estimate.detectable_difference,
        "margin": margin,
        "verdict": comparison.get_verdict(margin),
        "reason": comparison.caveat,
    }


def _list_pooled_pairs(pairs: list[RowPair], split: Split | None) -> list[RowPair]:
    """Unless another split is requested, pool the cross-validated pairs, if there are any."""
    if not pairs:
        raise HarnessError(
            "No architecture has rows for both embeddings with equal search budgets. "
            "Sweep with both in one command: --embeddings FIRST --embeddings SECOND."
        )
    cross_validated = filter_by_partition(pairs)
    return cross_validated if cross_validated and split in (None, "cv") else pairs
