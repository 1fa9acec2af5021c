"""`errors`: per-item predictions, scores by slice, and suspected label errors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from harness.experiments.comparison import Split
from harness.experiments.error_analysis import ErrorRequest, run_error_analysis
from harness.experiments.outputs import is_standard_output
from harness.storage.workspace import PathLike, Workspace, WorkspaceLike
from harness.tables.layout import Column
from harness.utils.errors import HarnessError, format_unknown_name


def errors(
    task: str,
    systems: str | Sequence[str] = (),
    *,
    on: Split | None = None,
    by: Column | Sequence[Column] = (),
    out: PathLike | None = None,
    workspace: WorkspaceLike = None,
) -> dict[str, Any]:
    """Analyse the errors of several systems, and write each table as CSV.

    Args:
        task: The task's name.
        systems: The names of rows. Default: the best three whose predictions are in the workspace.
        on: `cv`, `validation` or `test`. Default: the training split's out-of-fold predictions if
            there are any, or else validation.
        by: Columns of the task's files to score by, or `length` for quartiles of the token count,
            which is the default.
        out: The directory to write to. Default: `.harness/errors/TASK`, which Git ignores.
        workspace: The directory for results, or a `Workspace`.

    Returns:
        The DataFrames `predictions`, `slices` and `label_errors`, and their `files`. The last
        lists training items, whatever `on` is, and comes from the `label_error_systems`.
    """
    if on not in (None, *get_args(Split)):
        raise HarnessError(format_unknown_name("split", str(on), get_args(Split)))
    names = [systems] if isinstance(systems, str) else list(systems)
    columns = list(dict.fromkeys([by] if isinstance(by, str | int) else by))
    request = ErrorRequest(task, names, on, columns, _parse_output_directory(out))
    analysis = run_error_analysis(request, Workspace.from_argument(workspace))
    return {
        "task": task,
        "on": analysis.split,
        "metric": analysis.metric,
        "systems": analysis.systems,
        "label_error_systems": analysis.label_error_systems,
        "files": {name: str(path) for name, path in analysis.paths.items()},
        **analysis.tables,
    }


def _parse_output_directory(out: PathLike | None) -> Path | None:
    if out is None:
        return None
    path = Path(out).expanduser()
    if not path.is_dir() and (is_standard_output(out) or path.exists() or path.suffix == ".csv"):
        raise HarnessError(f"Invalid out {str(out)!r}: expected a directory, for three CSV files.")
    return path
