"""`leaderboard`, its exports, and `score`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from harness.api.dataframes import to_dataframe
from harness.datasets.submissions.frames import PredictionSource, open_predictions
from harness.datasets.task import load_task
from harness.datasets.task_file import TaskFile
from harness.experiments.entries import score_submission
from harness.experiments.publishing import refresh_results
from harness.reporting.columns import list_column_names
from harness.reporting.exports import render_csv, to_flat_rows
from harness.reporting.latex import render_latex
from harness.reporting.writer import list_stale_files, write_leaderboard, write_pdf_plots
from harness.results.leaderboard import Leaderboard, read_leaderboards
from harness.results.store import ResultStore
from harness.storage.workspace import PathLike, Workspace, WorkspaceLike
from harness.tables.layout import Layout
from harness.utils.errors import HarnessError, format_truncated_list, format_unknown_name


def leaderboard(
    *,
    task: str | Sequence[str] = (),
    check: bool = False,
    format: Literal["latex", "csv"] | None = None,
    columns: str | Sequence[str] = (),
    workspace: WorkspaceLike = None,
) -> Any:
    """Rewrite `leaderboard.md` and each task's page from the records, and return their rows.

    Args:
        task: The tasks whose rows to return. By default, all. The pages always cover all tasks.
        check: Write nothing, and raise `HarnessError` if a page or a plot is out of date.
        format: Return the text that `export_leaderboard` does, in place of a DataFrame.
        columns: As in `export_leaderboard`.
        workspace: The directory for results, or a `Workspace`.
    """
    if columns and format != "latex":
        raise HarnessError("columns applies only to the format latex.")
    workspace = Workspace.from_argument(workspace)
    if check:
        leaderboards = read_leaderboards(workspace)
        if stale_files := list_stale_files(workspace, leaderboards):
            names = format_truncated_list(path.relative_to(workspace.root) for path in stale_files)
            raise HarnessError(f"Out of date with results/: {names}. Run: harness leaderboard")
    else:
        for store in ResultStore.list_stores(workspace):
            refresh_results(store.directory.name, workspace)
        leaderboards = write_leaderboard(workspace)
    if format is not None:
        return export_leaderboard(format, task=task, columns=columns, workspace=workspace)
    return to_dataframe(to_flat_rows(_select_tasks(leaderboards, task)))


def export_leaderboard(
    format: Literal["latex", "csv"],
    *,
    task: str | Sequence[str] = (),
    columns: str | Sequence[str] = (),
    workspace: WorkspaceLike = None,
) -> str:
    """Return the tables of the stored records as text.

    Args:
        format: `latex` for tables that require the booktabs package, or `csv`.
        task: The tasks to export, in this order. By default, all.
        columns: For `latex`, the columns after the system's name. A score is `cv_`, `val_` or
            `test_` followed by `score`, `f1` or a metric's name. The others are `cv_interval`,
            `test_interval`, `test_sd`, `place`, `width`, `trials`, `seeds`, `seconds`, `speed`
            and `size`. A string is split at commas.
        workspace: The directory for results, or a `Workspace`.
    """
    if format not in ("latex", "csv"):
        raise HarnessError(format_unknown_name("format", format, ["latex", "csv"]))
    leaderboards = _select_tasks(read_leaderboards(Workspace.from_argument(workspace)), task)
    if format == "csv":
        if columns:
            raise HarnessError("columns applies only to the format latex.")
        return render_csv(leaderboards)
    if isinstance(columns, str):
        columns = [name.strip() for name in columns.split(",")]
    column_names = [name for name in columns if name != "system"]  # always the first column
    known_names = list_column_names(leaderboards)
    for name in column_names:
        if name not in known_names:
            raise HarnessError(format_unknown_name("column", name, known_names))
    return render_latex(leaderboards, column_names)


def export_plots(
    out: PathLike, *, task: str | Sequence[str] = (), workspace: WorkspaceLike = None
) -> list[Path]:
    """Write the plots of the stored records as PDF files, and return their paths.

    Args:
        out: The output directory. A file that the harness did not write is never overwritten.
        task: The tasks to plot. By default, all.
        workspace: The directory for results, or a `Workspace`.
    """
    leaderboards = _select_tasks(read_leaderboards(Workspace.from_argument(workspace)), task)
    return write_pdf_plots(leaderboards, Path(out))


def score(
    task: str,
    file: PredictionSource,
    *,
    name: str | None = None,
    layout: Layout | None = None,
    workspace: WorkspaceLike = None,
) -> dict[str, Any]:
    """Score a submission on the test set.

    Args:
        task: The task's name.
        file: A file or DataFrame of ids and labels, in any order. Without ids, a label or a row of
            probabilities for each test text, in their order.
        name: Add it to the leaderboard under this name. An earlier entry is superseded.
        layout: How to read `file`, where that is not to be detected.
        workspace: The directory for results, or a `Workspace`.

    Returns:
        Every metric, the 95% interval of the task's `metric` from `low` to `high`, the `place`
        among the competition's teams, and the `confusion` matrix.
    """
    workspace = Workspace.from_argument(workspace)
    loaded_task = load_task(TaskFile.from_name(task, workspace))
    ids = loaded_task.submitted_items.ids
    with open_predictions(file, "predictions", loaded_task, ids) as path:
        row = score_submission(loaded_task, path, layout or Layout(), name, workspace)
    low, high = row.interval or (None, None)
    return row.test | {
        "metric": row.task.metric,
        "low": low,
        "high": high,
        "place": row.competition_rank,
        "labels": list(row.task.labels),
        "confusion": row.evaluations[0].confusion,
    }


def _select_tasks(leaderboards: list[Leaderboard], task: str | Sequence[str]) -> list[Leaderboard]:
    """Return the leaderboards named in `task`, in that order, or all if it is empty."""
    leaderboards_by_name = {leaderboard.task.name: leaderboard for leaderboard in leaderboards}
    names = dict.fromkeys([task] if isinstance(task, str) else task or leaderboards_by_name)
    for name in names:
        if name not in leaderboards_by_name:
            raise HarnessError(
                format_unknown_name("task with results called", name, leaderboards_by_name)
            )
    return [leaderboards_by_name[name] for name in names]
