"""Shares the workers, and any time limit, among the searches of a sweep."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

from harness.execution.dispatch import Executor, PendingJob, dispatch_jobs
from harness.search.search import HyperparameterSearch
from harness.utils.files import write_text


def run_searches(
    searches: Sequence[HyperparameterSearch],
    executor: Executor,
    task_directory: Path,
    deadline: float | None = None,
    final_run_count: int = 0,
) -> None:
    """Always advance the search with the fewest trials, so that a deadline leaves budgets equal.

    Args:
        searches: One for each system.
        executor: Runs the trials.
        task_directory: Where the running trials are listed for `harness runs`.
        deadline: When the sweep should end, on the clock of `time.monotonic`.
        final_run_count: The runs of each best configuration to reserve time for.
    """

    def is_out_of_time() -> bool:
        run_seconds = sum(search.best_trial.run.seconds for search in searches if search.best_trial)
        reserved_seconds = final_run_count * run_seconds / executor.worker_count
        return deadline is not None and time.monotonic() + reserved_seconds >= deadline

    def get_next_job() -> PendingJob | None:
        is_late = deadline is not None and is_out_of_time()
        job = None
        while job is None and (eligible := _list_eligible_searches(searches, is_late)):
            job = min(eligible, key=lambda search: search.asked_count).ask()
        write_text(get_running_trials_path(task_directory), json.dumps(_list_running(searches)))
        return job

    try:
        dispatch_jobs(executor, get_next_job)
    finally:
        get_running_trials_path(task_directory).unlink(missing_ok=True)


def get_running_trials_path(task_directory: Path) -> Path:
    """The list of trials in progress, which is valid only while the task is claimed."""
    return task_directory / "running.json"


def _list_eligible_searches(
    searches: Sequence[HyperparameterSearch], is_late: bool
) -> list[HyperparameterSearch]:
    """Past the deadline, a system still gets a first trial, and as many as its architecture's."""

    def needs_trial(search: HyperparameterSearch) -> bool:
        peers = (other for other in searches if other.system.plugin == search.system.plugin)
        is_behind = any(other.asked_count == search.asked_count + 1 for other in peers)
        return is_behind or not (search.best_trial or search.run_cache.list_waiting_proposals())

    return [s for s in searches if s.remaining_count and (not is_late or needs_trial(s))]


def _list_running(searches: Sequence[HyperparameterSearch]) -> list[dict[str, object]]:
    return [
        {"study": search.study.info.key, "params": proposal.config}
        for search in searches
        for proposal in search.run_cache.list_waiting_proposals()
    ]
