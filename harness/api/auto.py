"""`auto`: the best system that fits a time limit."""

import math

import pandas as pd

from harness.api.dataframes import to_dataframe
from harness.api.validation import parse_options
from harness.core.devices import DeviceOption
from harness.experiments.auto.runner import AutoRunner
from harness.reporting.exports import to_flat_rows
from harness.storage.workspace import Workspace, WorkspaceLike
from harness.utils.errors import HarnessError

MIN_TIMEOUT_SECONDS = 30


def auto(
    task: str,
    timeout: float = 600,
    *,
    workers: int | None = None,
    device: DeviceOption = "auto",
    test: bool = True,
    workspace: WorkspaceLike = None,
) -> pd.DataFrame:
    """Choose, train and combine systems within a time limit, and return the leaderboard rows.

    A second call keeps the finished runs, and spends its time on further ones.

    Args:
        task: The task's name.
        timeout: The time limit in seconds, at least 30. Downloads are not counted.
        workers: As in `sweep`, like `device` and `test`.
        workspace: The directory for results, or a `Workspace`.
    """
    options = parse_options(timeout=timeout, workers=workers, device=device, test=test)
    if not MIN_TIMEOUT_SECONDS <= (options.timeout or 0) < math.inf:
        raise HarnessError(
            f"Invalid timeout={timeout}: expected a finite number, at least {MIN_TIMEOUT_SECONDS}."
        )
    leaderboard = AutoRunner(task, options, Workspace.from_argument(workspace)).run_sweeps()
    return to_dataframe(to_flat_rows([leaderboard]))
