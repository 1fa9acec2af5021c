"""Saved views of MLflow's run table, whose default has no scores and is ordered by start time."""

import json
from collections.abc import Mapping
from typing import Any

from harness.core.metrics import get_sign
from harness.results.leaderboard import Leaderboard
from harness.tracking.experiment import RANK_METRIC, TASK_TAG, Experiment

_VIEW_TAG_PREFIX = "mlflow.sharedViewState."


def log_views(experiment: Experiment, leaderboard: Leaderboard | None) -> None:
    """Save the views `Leaderboard` and `Trials`. A shared experiment has a pair for each task."""
    states = {
        "Leaderboard": _build_leaderboard_state(leaderboard),
        "Trials": _build_trials_state(leaderboard),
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
    metrics = [RANK_METRIC, f"cv_{suffix}", f"val_{suffix}", f"test_{suffix}"]
    attributes = ["Description", "Dataset", "Models"]
    return _build_state("tags.current = 'true'", metrics, attributes) | {
        "orderByKey": f"metrics.`{RANK_METRIC}`",
        "orderByAsc": True,
    }


def _build_trials_state(leaderboard: Leaderboard | None) -> dict[str, Any]:
    metrics = ["val_score", "best_epoch", "epochs_run"]
    return _build_state("tags.state LIKE '%'", metrics, ["Description"]) | {
        "orderByKey": "metrics.`val_score`",
        "orderByAsc": leaderboard is not None and get_sign(leaderboard.task.metric) < 0,
    }


def _build_state(condition: str, metrics: list[str], attributes: list[str]) -> dict[str, Any]:
    metric_columns = [f"metrics.`{name}`" for name in metrics]
    attribute_columns = [f"attributes.`{name}`" for name in attributes]
    return {
        "searchFilter": condition,
        "selectedColumns": metric_columns + attribute_columns,
        "columnOrder": [*metric_columns, "duration", *attribute_columns],
        "columnWidths": dict.fromkeys(metric_columns, 95),
    }
