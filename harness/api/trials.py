"""`runs`: a task's trials."""

import json
from contextlib import suppress
from typing import Any

import pandas as pd

from harness.api.dataframes import to_dataframe
from harness.core.metrics import get_sign
from harness.search.scheduler import get_running_trials_path
from harness.search.study import StudyInfo, StudyStore, Trial
from harness.storage import registry
from harness.storage.workspace import Workspace, WorkspaceLike


def runs(task: str, *, workspace: WorkspaceLike = None) -> pd.DataFrame:
    """List every trial of every study of a task, including those that are running.

    Args:
        task: The task's name.
        workspace: The directory for results, or a `Workspace`.
    """
    workspace = Workspace.from_argument(workspace)
    registry.get_entry("task", task, registry.discover_tasks(workspace))
    directory = workspace.get_task_directory(task)
    studies = {study.info.key: study for study in StudyStore(directory).list_studies()}
    rows = [
        describe_trial(study.info, number, trial)
        for study in studies.values()
        for number, trial in enumerate(study.trials)
    ]
    with suppress(FileNotFoundError):
        running_trials = json.loads(get_running_trials_path(directory).read_bytes())
        for trial in running_trials if workspace.is_claimed(task) else []:
            if study := studies.get(trial["study"]):
                rows.append(_build_row(study.info, "running", trial["params"]))
    return to_dataframe(rows)


def describe_trial(info: StudyInfo, number: int, trial: Trial) -> dict[str, Any]:
    run, evaluation = trial.run, trial.run.evaluation
    return _build_row(info, run.state, trial.config) | {
        "trial": number,
        "seed": trial.seed,
        "epochs_run": len(run.epochs),
        "epochs_trained": trial.epochs_trained,
        "best_epoch": run.best_epoch,
        "val_score": run.score and get_sign(info.metric) * run.score,
        "val_f1": evaluation.compute_metric("macro_f1", info.labels) if evaluation else None,
        "seconds": trial.seconds,
        "device": run.device,
        "thread_count": run.thread_count,
        "error": run.error,
    }


def _build_row(info: StudyInfo, state: str, params: dict[str, Any]) -> dict[str, Any]:
    row = info.model_dump(include={"system", "arch", "embeddings", "sampler", "data"})
    row |= {"study": info.key, "state": state, "params": params}
    return row | {"epochs_run": None, "val_f1": None}
