"""`curve`: test score against the number of labels."""

from collections.abc import Sequence

import pandas as pd

from harness.api.dataframes import to_dataframe
from harness.api.validation import parse_options
from harness.core.devices import DeviceOption
from harness.experiments.class_plugins import ArchitecturesLike, register_architectures
from harness.experiments.curves import run_curves
from harness.reporting.exports import to_flat_curve_rows
from harness.search.config import Settings
from harness.storage.workspace import Workspace, WorkspaceLike
from harness.utils.errors import HarnessError
from harness.utils.names import Names


def curve(
    task: str,
    *,
    arch: ArchitecturesLike = (),
    embeddings: Names = (),
    pretrained: Names = (),
    encoder: Names = (),
    sizes: Sequence[int] = (100, 250, 500, 1000),
    seeds: int = 5,
    settings: Settings | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    device: DeviceOption = "auto",
    workspace: WorkspaceLike = None,
) -> pd.DataFrame:
    """Train each system at its defaults on nested subsets of the labels, and score it on test.

    Args:
        task: The task's name.
        arch: As in `sweep`, like `embeddings`, `pretrained`, `encoder`, `workers` and `cluster`.
        sizes: The numbers of labelled texts.
        seeds: The number of subsets, and of models, for each size.
        settings: A value for each hyperparameter that is not to have its default.
        device: As in `sweep`.
        workspace: The directory for results, or a `Workspace`.

    Returns:
        A row for each system and size.
    """
    if seeds < 1 or not sizes:
        raise HarnessError("A curve needs at least one size and one seed.")
    workspace = Workspace.from_argument(workspace)
    options = parse_options(
        arch=register_architectures(arch, workspace),
        embeddings=embeddings,
        pretrained=pretrained,
        encoder=encoder,
        seeds=seeds,
        settings=settings,
        workers=workers,
        cluster=cluster,
        device=device,
        search=False,
    )
    leaderboard = run_curves(task, sizes, options, workspace)
    return to_dataframe(to_flat_curve_rows(leaderboard))
