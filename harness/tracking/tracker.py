"""Keeps MLflow up to date from a thread, so that training never waits for it.

MLflow is only a copy, so none of its errors ends a command. It is imported on first use, which
takes a second or two.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING

from harness.models.awd_lstm.serialization import PretrainingStage
from harness.results.leaderboard import Leaderboard, read_leaderboard
from harness.results.store import ResultStore
from harness.search.study import Study, StudyStore
from harness.storage.workspace import Workspace
from harness.tracking.failures import describe_error
from harness.utils.console import print_warning

if TYPE_CHECKING:
    from harness.tracking.store import Store
    from harness.tracking.trials import TrialLogger

RETRY_INTERVAL_SECONDS = 30
STOP_TIMEOUT_SECONDS = 3

# urllib3's retry warnings quote the tracking URI, which may contain a password.
logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)


class Tracker:
    """Logs one task. What it fails to log, the next command that writes to the task retries."""

    def __init__(self, workspace: Workspace, task: str) -> None:
        self._workspace = workspace
        self._task = task
        self._studies = StudyStore(workspace.get_task_directory(task))
        self._active_studies: dict[str, Study] = {}
        self._queue: SimpleQueue[Study | None] = SimpleQueue()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._log_queued_trials, daemon=True)

    def notify_trial(self, study: Study) -> None:
        """Report that `study` has a new trial."""
        self._active_studies[study.info.uid] = study
        self._queue.put(study)

    @contextmanager
    def log_in_background(self) -> Iterator[None]:
        """Log the trials passed to `notify_trial` from a thread. A normal exit waits for it."""
        self._thread.start()
        try:
            yield
            self._queue.put(None)
            self._thread.join()
        except BaseException:
            self._stopping.set()
            self._queue.put(None)
            self._thread.join(STOP_TIMEOUT_SECONDS)
            raise

    def sync_runs(self, leaderboard: Leaderboard | None = None) -> None:
        """Log this task's missing runs, and rebuild other tasks' lost experiments."""
        retry_command = f"a sweep or train on task {self._task}"
        with _warn_on_error(retry_command):
            from harness.tracking.store import Store

            store = Store(self._workspace)
            with _warn_on_error(retry_command), _lock_experiment(self._workspace, self._task):
                _sync_task(store, self._task, self._list_studies(), leaderboard)
            sync_workspace(store, only_missing=True)

    def _list_studies(self) -> list[Study]:
        return [
            self._active_studies.get(study.info.uid, study)
            for study in self._studies.list_studies()
        ]

    def _log_queued_trials(self) -> None:
        logger = self._open_trial_logger()
        retry_time = 0.0
        while (study := self._queue.get()) and not self._stopping.is_set():
            if logger is None and time.monotonic() >= retry_time:
                retry_time = time.monotonic() + RETRY_INTERVAL_SECONDS
                logger = self._open_trial_logger()
            elif logger and not self._log_trials(logger, study):
                logger = None

    def _open_trial_logger(self) -> "TrialLogger | None":
        """Log the trials so far. Return None on any error, which `sync_runs` will report."""
        try:
            from harness.tracking.experiment import Experiment
            from harness.tracking.store import Store
            from harness.tracking.trials import TrialLogger

            with _lock_experiment(self._workspace, self._task):
                logger = TrialLogger(Experiment(Store(self._workspace), self._task))
            studies = self._list_studies()
        except Exception:
            return None
        return logger if all(self._log_trials(logger, study) for study in studies) else None

    def _log_trials(self, logger: "TrialLogger", study: Study) -> bool:
        """Return whether every trial was logged."""
        try:
            return not any(self._stopping.is_set() for _ in logger.log_trials(study))
        except Exception:
            return False


def sync_workspace(store: "Store", only_missing: bool) -> None:
    """Log every task that no command has claimed, and the language models.

    With `only_missing`, skip the experiments that the store has, and skip a remote store.
    """
    from harness.tracking.sync import LANGUAGE_MODEL_EXPERIMENT, sync_language_models

    workspace = store.workspace
    task_directories = filter(Path.is_dir, workspace.private_directory.glob("tasks/*"))
    for task in sorted(directory.name for directory in task_directories):
        if only_missing and not store.is_missing_experiment(task):
            continue
        with _warn_on_error(f"a sweep or train on task {task}"), _lock_experiment(workspace, task):
            if not workspace.is_claimed(task):
                studies = StudyStore(workspace.get_task_directory(task)).list_studies()
                _sync_task(store, task, studies, leaderboard=None)
    if store.artifacts:
        with _warn_on_error("`harness ui`"), _lock_experiment(workspace, LANGUAGE_MODEL_EXPERIMENT):
            if not (
                only_missing and store.client.get_experiment_by_name(LANGUAGE_MODEL_EXPERIMENT)
            ):
                sync_language_models(store)


def log_stage(workspace: Workspace, stage: PretrainingStage, size: str, seed: int) -> None:
    """Log a pretraining stage of a language model, whose size has the name `size`."""
    with _warn_on_error("this command"):
        from harness.tracking.experiment import Experiment
        from harness.tracking.single_runs import log_stage_run
        from harness.tracking.store import Store
        from harness.tracking.sync import LANGUAGE_MODEL_EXPERIMENT

        store = Store(workspace)
        sync_workspace(store, only_missing=True)
        with _lock_experiment(workspace, LANGUAGE_MODEL_EXPERIMENT):
            log_stage_run(Experiment(store, LANGUAGE_MODEL_EXPERIMENT), stage, size, seed)


def _sync_task(
    store: "Store", task: str, studies: list[Study], leaderboard: Leaderboard | None
) -> None:
    from harness.tracking.sync import sync_task

    if leaderboard is None and ResultStore(store.workspace, task).read_task_metadata():
        with store.workspace.get_lock("leaderboard"):
            leaderboard = read_leaderboard(store.workspace, task)
    if studies or leaderboard:
        sync_task(store, task, studies, leaderboard)


@contextmanager
def _lock_experiment(workspace: Workspace, name: str) -> Iterator[None]:
    """Serialize writes to an experiment: a command on another task may be rebuilding it."""
    with workspace.get_lock(f"mlflow-{name}"):
        yield


@contextmanager
def _warn_on_error(retry_command: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        print_warning(
            f"MLflow is not up to date ({describe_error(error)}). "
            "The results are saved in the workspace. "
            f"Fix the cause, then run {retry_command} to log them."
        )
