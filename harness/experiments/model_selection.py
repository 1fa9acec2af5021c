"""Selects the saved model that a command uses."""

from dataclasses import dataclass
from pathlib import Path

from harness.datasets.task import Task, load_task
from harness.datasets.task_file import TaskFile
from harness.experiments.test_evaluation import is_trained_on
from harness.reporting.commands import build_retrain_commands
from harness.results.finalists import get_best_model_directory, has_models
from harness.results.leaderboard import Leaderboard, LeaderboardRow, read_leaderboard
from harness.storage import registry
from harness.storage.workspace import Workspace
from harness.utils.console import print_warning
from harness.utils.errors import HarnessError


@dataclass(frozen=True)
class SelectedModel:
    row: LeaderboardRow
    directory: Path


def select_model(task: str, system: str | None, workspace: Workspace) -> SelectedModel:
    """Return the model of `system`, or of the selected row, among those in this workspace."""
    registry.get_entry("task", task, registry.discover_tasks(workspace))
    leaderboard = read_leaderboard(workspace, task)
    requested = leaderboard.get_row(system) if system else leaderboard.selected_row
    if requested is None:
        raise HarnessError(
            f"Task {task} has no finalist on the data last swept or scored. "
            f"Run: harness sweep --task {task}"
        )
    if requested.record.kind == "entry":
        raise HarnessError(f"{requested.name} is a submission, and has no model.")
    row = requested if has_models(requested.record, task, workspace) else None
    if row is None and system != requested.qualified_name:
        name = requested.record.system if system else None
        row = filter_by_saved_models(leaderboard, workspace, name).selected_row
    if row is None:
        message = f"The model of {requested.name} is not in this workspace. This trains it again:"
        raise HarnessError("\n  ".join([message, *build_retrain_commands(requested)]))
    if row.record != requested.record:
        print_warning(
            f"The leaderboard's model of {requested.name} is not in this workspace, so {row.name} "
            f"({row.record.trial_count} trials, {len(row.record.seeds)} seeds) is used."
        )
    return SelectedModel(row, get_best_model_directory(row.record, leaderboard.task, workspace))


def select_runnable_model(task: str, system: str | None, workspace: Workspace) -> SelectedModel:
    """Like `select_model`, for a model that can label any text."""
    model = select_model(task, system, workspace)
    if model.row.record.is_imported:
        raise HarnessError(
            f"{model.row.name} uses imported predictions, so it cannot label new texts. It can be "
            "compared, ensembled and submitted."
        )
    return model


def filter_by_saved_models(
    leaderboard: Leaderboard, workspace: Workspace, system: str | None = None
) -> Leaderboard:
    """Return the leaderboard of the records whose models are here, of one `system` or of all."""
    records = [
        row.record
        for row in [*leaderboard.rows, *leaderboard.superseded_rows]
        if system in (None, row.record.system)
        and has_models(row.record, leaderboard.task.name, workspace)
    ]
    return Leaderboard(leaderboard.task, records)


def load_training_task(row: LeaderboardRow, workspace: Workspace) -> Task:
    """Load the task, unless its data is no longer what `row` was trained on."""
    name = row.task.name
    task = load_task(TaskFile.from_name(name, workspace))
    if not is_trained_on(row.record, task, row.task):
        raise HarnessError(
            f"Task {name}'s data has changed since {row.name} was trained. "
            f"Run: harness sweep --task {name}"
        )
    return task
