"""The last rows of `auto`. Neither replaces a row, so every earlier test score stays."""

from collections.abc import Sequence

from harness.experiments.ensembling import (
    EnsembleRequest,
    is_member_candidate,
    name_members,
    save_ensemble_row,
)
from harness.results.comparisons import find_shared_partition
from harness.results.leaderboard import Leaderboard
from harness.results.records import build_default_name
from harness.results.rows import LeaderboardRow
from harness.storage.workspace import Workspace

MAX_MEMBER_COUNT = 8


def select_best_systems(
    leaderboard: Leaderboard, test: bool, workspace: Workspace
) -> list[LeaderboardRow]:
    """Return the best systems, the best first.

    A member without the others' folds moves the fit to validation, so it is left out if the best
    two share theirs.
    """
    rows = [row for row in leaderboard.selection_order if is_member_candidate(row, workspace)]
    rows = [row for row in rows if not (test and row.record.test_withheld)]
    if rows and (partition := find_shared_partition(rows[:2])):
        rows = [row for row in rows if row.partition == partition]
    return rows[:MAX_MEMBER_COUNT]


def select_rows_to_tune(rows: Sequence[LeaderboardRow]) -> list[LeaderboardRow]:
    """Return the first row, and the first with folds, on which thresholds are less noisy."""
    return list(dict.fromkeys([*rows[:1], *[row for row in rows if row.cv][:1]]))


def add_greedy_ensemble(
    rows: Sequence[LeaderboardRow], test: bool, workspace: Workspace
) -> LeaderboardRow:
    members = name_members(rows, workspace)
    request = EnsembleRequest("greedy", "auto", members, test, replace=False, is_numbered=True)
    return save_ensemble_row(request, workspace)


def add_thresholds(row: LeaderboardRow, test: bool, workspace: Workspace) -> None:
    members = name_members([row], workspace)
    name = build_default_name(members)
    request = EnsembleRequest("thresholds", name, members, test, replace=False, is_numbered=True)
    save_ensemble_row(request, workspace)
