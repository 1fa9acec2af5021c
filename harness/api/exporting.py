"""`export`."""

from pathlib import Path
from typing import Any

from harness.experiments.exporting import export_model
from harness.experiments.model_selection import select_runnable_model
from harness.experiments.prediction import describe_model
from harness.storage.workspace import PathLike, Workspace, WorkspaceLike


def export(
    task: str,
    out: PathLike,
    *,
    system: str | None = None,
    replace: bool = False,
    workspace: WorkspaceLike = None,
) -> dict[str, Any]:
    """Write a self-contained model directory, for `load`, `predict` and MLflow.

    Args:
        task: The task's name.
        out: A new or empty directory. An export of the same model is left as it is.
        system: The name of one of the task's rows. Default: the selected row.
        replace: Replace an unmodified earlier export in `out`.
        workspace: The directory for results, or a `Workspace`.

    Returns:
        The `system` and `seed` of the model, `out`, and whether the directory was `written`.
    """
    workspace = Workspace.from_argument(workspace)
    source = select_runnable_model(task, system, workspace).directory
    is_written = export_model(source, Path(out).expanduser(), replace, workspace)
    return describe_model(source) | {"out": str(out), "written": is_written}
