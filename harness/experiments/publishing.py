"""The first and last steps of every command that changes a task's results."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from harness.core.scorer import ScorerError
from harness.datasets.task import Task, load_task
from harness.datasets.task_file import TaskFile
from harness.experiments.test_evaluation import TestEvaluator
from harness.reporting.writer import check_outputs, write_leaderboard
from harness.results.leaderboard import Leaderboard, read_leaderboard
from harness.results.store import ResultStore
from harness.storage import registry
from harness.storage.workspace import Workspace
from harness.utils.console import print_warning
from harness.utils.errors import HarnessError

if TYPE_CHECKING:
    from harness.tracking.tracker import Tracker


def open_results(task: Task, workspace: Workspace, keep_systems: bool = False) -> TestEvaluator:
    """Rescore a task's records if its test set has changed, and return an evaluator of new ones."""
    check_outputs(workspace, [task.name])
    evaluator = TestEvaluator(task, workspace, keep_systems)
    evaluator.update_records()
    return evaluator


def refresh_results(task_name: str, workspace: Workspace) -> None:
    """Rescore after an edit of the test files. A task whose data is absent stays as it is."""
    results = ResultStore(workspace, task_name)
    metadata = results.read_task_metadata()
    if metadata is None or task_name not in registry.discover_tasks(workspace):
        return
    try:
        task_file = TaskFile.from_name(task_name, workspace)
        if not task_file.is_available:
            return
        task = load_task(task_file)
    except HarnessError as error:
        print_warning(f"Task {task_name}'s scores are not checked against its files. {error}")
        return
    try:
        is_changed = open_results(task, workspace, keep_systems=True).metadata != metadata
    except ScorerError as error:  # it must not block the other tasks' pages
        print_warning(f"Task {task_name} is not rescored. {error}")
        return
    if is_changed:
        publish_results(task_name, workspace)


def publish_results(
    task_name: str, workspace: Workspace, tracker: "Tracker | None" = None
) -> Leaderboard:
    """Render the leaderboard from the records, copy them to MLflow, and return the task's rows."""
    from harness.tracking.tracker import Tracker  # imports Optuna

    write_leaderboard(workspace)
    leaderboard = read_leaderboard(workspace, task_name)
    (tracker or Tracker(workspace, task_name)).sync_runs(leaderboard)
    return leaderboard


@contextmanager
def render_on_interruption(workspace: Workspace) -> Iterator[None]:
    """If the block raises, render the records that it has saved, so that no page is stale."""
    try:
        yield
    except BaseException:
        with suppress(OSError, HarnessError):  # the original error is the one to report
            write_leaderboard(workspace)
        raise
