"""`sweep`, `cross_validate` and `train`."""

import inspect
from dataclasses import fields
from typing import Any

import pandas as pd

from harness.api.dataframes import to_dataframe
from harness.api.trials import describe_trial
from harness.api.validation import parse_options
from harness.core.devices import DeviceOption
from harness.core.metrics import get_sign
from harness.experiments.class_plugins import (
    ArchitectureLike,
    ArchitecturesLike,
    register_architectures,
)
from harness.experiments.cost_estimate import estimate_sweep_cost
from harness.experiments.cross_validation import cross_validate_rows
from harness.experiments.options import SweepOptions
from harness.experiments.single_run import train_once
from harness.experiments.sweep import SweepResult, run_sweeps
from harness.reporting.exports import to_flat_rows
from harness.search.config import Settings
from harness.storage.workspace import Workspace, WorkspaceLike
from harness.utils.errors import HarnessError
from harness.utils.names import Names, to_name_list


def _expose_sweep_options(function: Any) -> Any:
    """Replace `**options` in the signature and docstring by the fields of `SweepOptions`."""
    task, workspace, _ = inspect.signature(function).parameters.values()
    options = [
        item.replace(annotation=ArchitecturesLike) if item.name == "arch" else item
        for item in inspect.signature(SweepOptions).parameters.values()
    ]
    function.__signature__ = inspect.Signature([task, *options, workspace])
    lines = (f"{item.name}: {item.metadata['description']}" for item in fields(SweepOptions))
    function.__doc__ = (inspect.getdoc(function) or "").replace("**options", "\n    ".join(lines))
    return function


@_expose_sweep_options
def sweep(task: Names, *, workspace: WorkspaceLike = None, **options: Any) -> pd.DataFrame:
    """Tune each system, retrain its best configuration on fresh seeds, and publish the results.

    Args:
        task: A task's name, or several.
        **options
        workspace: The directory for results, or a `Workspace`.

    Returns:
        The tasks' leaderboard rows. A system that failed has a row whose `error` gives the cause.
        With `dry_run`, each system's remaining runs and estimated seconds.

    Raises:
        HarnessError: An option is invalid, or no system of a task could be trained.
    """
    workspace = Workspace.from_argument(workspace)
    options["arch"] = register_architectures(options.get("arch", ()), workspace)
    arguments = to_name_list(task), parse_options(**options), workspace
    if options.get("dry_run"):
        return to_dataframe(estimate_sweep_cost(*arguments))
    return to_dataframe([row for result in run_sweeps(*arguments) for row in _list_rows(result)])


def cross_validate(
    task: str,
    systems: Names = (),
    *,
    folds: int | None = None,
    repeats: int = 1,
    workers: int | None = None,
    cluster: str | None = None,
    device: DeviceOption = "auto",
    workspace: WorkspaceLike = None,
) -> pd.DataFrame:
    """Cross-validate the recorded configurations of leaderboard rows, with no new search.

    Args:
        task: The task's name.
        systems: The rows' names. Default: every trained system but transformers without folds.
        folds: As in `sweep`, like `repeats`, `workers`, `cluster` and `device`.
        workspace: The directory for results, or a `Workspace`.

    Returns:
        The task's leaderboard rows, as `sweep` does.
    """
    if folds == 0:
        raise HarnessError("Invalid folds=0: expected at least 2.")
    options = parse_options(
        folds=folds, repeats=repeats, workers=workers, cluster=cluster, device=device
    )
    workspace = Workspace.from_argument(workspace)
    result = cross_validate_rows(task, to_name_list(systems), options, workspace)
    return to_dataframe(_list_rows(SweepResult(*result)))


def _list_rows(result: SweepResult) -> list[dict[str, Any]]:
    task = result.leaderboard.task.name
    rows = [row | {"error": None} for row in to_flat_rows([result.leaderboard])]
    return rows + [{"task": task, "system": k, "error": v} for k, v in result.errors.items()]


def train(
    task: str,
    arch: ArchitectureLike,
    embeddings: str = "learnt",
    *,
    pretrained: str | None = None,
    encoder: str | None = None,
    joint: bool = False,
    settings: Settings | None = None,
    seed: int = 1,
    device: DeviceOption = "auto",
    workspace: WorkspaceLike = None,
) -> dict[str, Any]:
    """Train one configuration once, score it on validation and log it.

    Args:
        task: The task's name.
        arch: The architecture's name or class.
        embeddings: The name or path of word vectors, or `learnt`.
        pretrained: The language model's name. Default: the latest.
        encoder: A Hugging Face encoder's name or directory.
        joint: Train on all levels of the task's hierarchy.
        settings: A value for each hyperparameter that is not to have its default.
        seed: The random seed.
        device: As in `sweep`.
        workspace: The directory for results, or a `Workspace`.

    Returns:
        The trial as `runs` lists it, with its `validation` metrics and its `epochs`.
    """
    if not 0 <= seed < 2**32:
        raise HarnessError(f"Invalid seed {seed}: expected 0 to {2**32 - 1}.")
    workspace = Workspace.from_argument(workspace)
    options = parse_options(
        arch=register_architectures(arch, workspace),
        embeddings=embeddings,
        pretrained=pretrained or (),
        encoder=encoder or (),
        joint=joint,
        settings=settings,
        device=device,
        search=False,
    )
    study = train_once(task, options, seed, workspace)
    [trial] = study.trials
    if trial.run.evaluation is None:
        raise HarnessError(f"{study.info.system} failed: {trial.run.error}")
    sign = get_sign(study.info.metric)
    return describe_trial(study.info, 0, trial) | {
        "validation": trial.run.evaluation.compute_all_metrics(study.info.labels),
        "epochs": [
            epoch.model_dump(exclude={"evaluation"}) | {"score": sign * epoch.score}
            for epoch in trial.run.epochs
        ],
    }
