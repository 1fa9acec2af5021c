"""Finds the sweeps of `auto` that are already on the leaderboard."""

from harness.experiments.auto.portfolio import Candidate
from harness.experiments.model_selection import filter_by_saved_models
from harness.experiments.options import SweepOptions
from harness.results.leaderboard import read_leaderboard
from harness.results.records import ResultRecord
from harness.results.rows import LeaderboardRow
from harness.storage.workspace import Workspace


class StoredSweeps:
    """A snapshot of the task's rows that have saved models."""

    def __init__(self, task_name: str, needs_test: bool, workspace: Workspace) -> None:
        leaderboard = read_leaderboard(workspace, task_name)
        self.leaderboard = filter_by_saved_models(leaderboard, workspace)
        self._needs_test = needs_test

    def find_row(self, candidate: Candidate) -> LeaderboardRow | None:
        """Return the row with the candidate's settings and the fewest others, at any budget."""
        rows = [
            row
            for row in self.leaderboard.selection_order
            if row.record.system == candidate.name and _has_settings(row.record, candidate.options)
        ]
        return min(rows, key=lambda row: _get_sort_key(row.record), default=None)

    def contains(self, candidate: Candidate) -> bool:
        """Whether the candidate's sweep would add nothing to its row."""
        options, row = candidate.options, self.find_row(candidate)
        return (
            row is not None
            and row.record.trial_count >= (options.trials or 0)
            and len(row.record.seeds) >= (options.seeds or 0)
            and (options.folds == 0 or bool(row.cv))
            and not (row.record.test_withheld and self._needs_test)
        )


def _has_settings(record: ResultRecord, options: SweepOptions) -> bool:
    is_same_kind = bool(record.trial_count) == options.search
    return is_same_kind and (options.settings or {}).items() <= record.config.items()


def _get_sort_key(record: ResultRecord) -> tuple[int, int]:
    """Order by the number of searched domains that were overridden, then by most trials."""
    settings = record.search.settings if record.search else None
    return len(settings or {}), -record.trial_count
