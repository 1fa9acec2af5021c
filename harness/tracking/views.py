"""Saved views of MLflow's run table, whose default has no scores and is ordered by start time."""

import json
from collections.abc import Mapping
from typing import Any

from harness.core.metrics import get_sign
from harness.results.leaderboard import Leaderboard
from harness.tracking.experiment import RANK_METRIC, RECOMMENDED_TAG, TASK_TAG, Experiment
from harness.tracking.finalists import SELECTED_BY_TAG, SELECTION_METRIC

_VIEW_TAG_PREFIX = "mlflow.sharedViewState."


def log_views(experiment: Experiment, leaderboard: Leaderboard | None) -> None:
    """Save the views of a task. A shared experiment has them for each of its tasks."""
    states = {
        "Leaderboard": _build_leaderboard_state(leaderboard),
        "Trials": _build_trials_state(leaderboard),
        "Failed trials": _build_failed_trials_state(),
    }
    stored = experiment.client.get_experiment(experiment.id)
    for name, state in states.items():
        if experiment.is_shared:
            name += f" {experiment.task}"
            state["searchFilter"] += f" and tags.{TASK_TAG} = '{experiment.task}'"
        view = {"name": name, "createdAt": stored.creation_time or 0, "state": json.dumps(state)}
        tag = _VIEW_TAG_PREFIX + name.replace(" ", "-")
        if stored.tags.get(tag) != json.dumps(view):
            experiment.client.set_experiment_tag(experiment.id, tag, json.dumps(view))


def read_leaderboard_state(experiment_tags: Mapping[str, str]) -> str | None:
    """Return the JSON state of an experiment's `Leaderboard` view."""
    view = experiment_tags.get(f"{_VIEW_TAG_PREFIX}Leaderboard")
    return view and json.loads(view)["state"]


def _build_leaderboard_state(leaderboard: Leaderboard | None) -> dict[str, Any]:
    suffix = "f1" if leaderboard and leaderboard.task.metric == "macro_f1" else "score"
    columns = [
        *_format_columns("metrics", RANK_METRIC),
        *_format_columns("tags", RECOMMENDED_TAG),
        *_format_columns("metrics", SELECTION_METRIC),
        *_format_columns("tags", SELECTED_BY_TAG),
        *_format_columns("metrics", f"cv_{suffix}", f"val_{suffix}", f"test_{suffix}"),
    ]
    attributes = _format_columns("attributes", "Description", "Dataset", "Models")
    return _build_state("tags.current = 'true'", columns, attributes) | {
        "orderByKey": f"metrics.`{RANK_METRIC}`",
        "orderByAsc": True,
    }


def _build_trials_state(leaderboard: Leaderboard | None) -> dict[str, Any]:
    """Failed trials have no scores, so they would leave gaps in the charts of this view."""
    metrics = _format_columns("metrics", "val_score", "best_epoch", "epochs_run")
    attributes = _format_columns("attributes", "Description")
    return _build_state("tags.state != 'failed'", metrics, attributes) | {
        "orderByKey": "metrics.`val_score`",
        "orderByAsc": leaderboard is not None and get_sign(leaderboard.task.metric) < 0,
    }


def _build_failed_trials_state() -> dict[str, Any]:
    """In its default order, the table would collapse the trials under their parent runs."""
    epochs = "metrics.`epochs_run`"
    error = "tags.`error`"
    return _build_state("tags.state = 'failed'", [epochs], [error]) | {
        "orderByKey": epochs,
        "columnWidths": {error: 600},
    }


def _build_state(
    condition: str, narrow_columns: list[str], wide_columns: list[str]
) -> dict[str, Any]:
    return {
        "searchFilter": condition,
        "selectedColumns": narrow_columns + wide_columns,
        "columnOrder": [*narrow_columns, "duration", *wide_columns],
        "columnWidths": {column: max(95, 7 * len(column)) for column in narrow_columns},
    }


def _format_columns(kind: str, *names: str) -> list[str]:
    return [f"{kind}.`{name}`" for name in names]
