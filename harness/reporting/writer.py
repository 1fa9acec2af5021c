"""Keeps the pages and their plots consistent with the records, and overwrites no other file."""

from collections.abc import Iterable
from pathlib import Path

from harness.reporting import markdown, plots, task_page
from harness.reporting.overview_page import render_overview_page
from harness.results.leaderboard import Leaderboard, read_leaderboards
from harness.storage.workspace import Workspace
from harness.utils.errors import HarnessError, format_truncated_list
from harness.utils.files import write_text


def check_outputs(workspace: Workspace, tasks: Iterable[str] = ()) -> None:
    """Raise `HarnessError` if publishing would overwrite a file that the harness did not write."""
    directories = [workspace.results / task for task in tasks]
    pages = [workspace.leaderboard, *(directory / task_page.FILE_NAME for directory in directories)]
    foreign_pages = [page for page in pages if not markdown.is_generated(_read_page(page))]
    foreign_plots = filter(plots.is_foreign_image, _list_plot_paths(workspace, directories))
    _check_no_foreign_paths([*foreign_plots, *foreign_pages], "--workspace")


def write_leaderboard(workspace: Workspace) -> list[Leaderboard]:
    # Records are read under the lock, so the last writer includes every other sweep's rows.
    with workspace.get_lock("leaderboard"):
        leaderboards = read_leaderboards(workspace)
        check_outputs(workspace, [leaderboard.task.name for leaderboard in leaderboards])
        for plot_path, plot in _find_stale_plots(workspace, leaderboards).items():
            if plot:
                plot.write_file(plot_path)
            else:
                plot_path.unlink()
        for page_path, text in _find_stale_pages(workspace, leaderboards).items():
            if text:
                write_text(page_path, text)
            else:
                page_path.unlink()
    return leaderboards


def list_stale_files(workspace: Workspace, leaderboards: list[Leaderboard]) -> list[Path]:
    return [
        *_find_stale_pages(workspace, leaderboards),
        *_find_stale_plots(workspace, leaderboards),
    ]


def write_pdf_plots(leaderboards: list[Leaderboard], output_directory: Path) -> list[Path]:
    """Write every plot of `leaderboards` as `embeddings.pdf` or `TASK-NAME.pdf`."""
    plots_by_path = {
        output_directory / f"{'-'.join(path.parts)}.pdf": plot
        for path, plot in plots.list_plots(leaderboards).items()
    }
    _check_no_foreign_paths(list(filter(plots.is_foreign_pdf, plots_by_path)), "--out")
    for path, plot in plots_by_path.items():
        plot.write_file(path)
    return list(plots_by_path)


def _find_stale_pages(workspace: Workspace, leaderboards: list[Leaderboard]) -> dict[Path, str]:
    """Return the expected text of each stale page: empty for a task that has no records left."""
    expected = {workspace.leaderboard: render_overview_page(leaderboards)}
    for path in sorted(workspace.results.glob(f"*/{task_page.FILE_NAME}")):
        if markdown.SIGNATURE in _read_page(path):
            expected[path] = ""
    for leaderboard in leaderboards:
        path = workspace.results / leaderboard.task.name / task_page.FILE_NAME
        expected[path] = task_page.render_task_page(leaderboard)
    return {path: text for path, text in expected.items() if _read_page(path) != text}


def _find_stale_plots(
    workspace: Workspace, leaderboards: list[Leaderboard]
) -> dict[Path, plots.Plot | None]:
    """Return the expected plot at each stale path: None if there is no longer data for it."""
    expected = {
        workspace.results / f"{path}.png": plot
        for path, plot in plots.list_plots(leaderboards).items()
    }
    directories = [workspace.results / leaderboard.task.name for leaderboard in leaderboards]
    return {
        path: expected.get(path)
        for path in _list_plot_paths(workspace, directories)
        if plots.read_input_hash(path) != (expected[path].input_hash if path in expected else None)
    }


def _list_plot_paths(workspace: Workspace, task_directories: list[Path]) -> list[Path]:
    paths = [directory / f"{name}.png" for directory in task_directories for name in plots.CAPTIONS]
    return [workspace.results / f"{plots.EFFECTS_NAME}.png", *paths]


def _read_page(path: Path) -> str:
    return path.read_text("utf-8", errors="replace") if path.exists() else ""


def _check_no_foreign_paths(foreign_paths: list[Path], option: str) -> None:
    if foreign_paths:
        raise HarnessError(
            f"Refusing to overwrite {format_truncated_list(foreign_paths)}, which the harness "
            f"did not write. Rename it, or use another {option}."
        )
