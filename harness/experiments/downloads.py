"""Downloads all that a workflow needs before it starts."""

import shlex
from collections.abc import Sequence

from harness.datasets.task_file import TaskFile
from harness.storage.downloads import Download, DownloadUnavailableError, download_missing_files
from harness.storage.workspace import Workspace
from harness.text.embeddings import LEARNT, list_vector_files
from harness.utils.errors import HarnessError


def download_inputs(
    tasks: Sequence[TaskFile], other_downloads: Sequence[Download], workspace: Workspace
) -> None:
    """Download what is missing, or fail with a command that needs none of it."""
    for task in tasks:
        if task.spec.obtain:
            task.locate_source(task.spec.train[0])  # only the user can provide this file
    downloads = [download for task in tasks for download in task.downloads.values()]
    try:
        download_missing_files([*downloads, *other_downloads])
    except DownloadUnavailableError as error:
        arguments = [*_list_offline_arguments(tasks, workspace), *workspace.cli_options]
        command = shlex.join(["harness", "sweep", *arguments])
        raise HarnessError(f"{error}\nThis works right now:\n  {command}") from None


def _list_offline_arguments(tasks: Sequence[TaskFile], workspace: Workspace) -> list[str]:
    if not (tasks and all(task.is_available for task in tasks)):
        return ["--task", "demo"]
    local_vectors = [
        file.name
        for file in list_vector_files(workspace).values()
        if file.path.exists() and file.path.is_relative_to(workspace.data_dir)
    ]
    options = [("--task", task.name) for task in tasks]
    options += [("--embeddings", name) for name in [LEARNT, *local_vectors[:1]]]
    return [argument for option in options for argument in option]
