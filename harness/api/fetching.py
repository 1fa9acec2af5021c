"""`fetch`: downloads data ahead of the commands that need it."""

from pathlib import Path

from harness.datasets.task import load_task
from harness.datasets.task_file import TaskFile
from harness.experiments.downloads import download_inputs
from harness.models.awd_lstm.corpora import get_named_corpus
from harness.models.transformer.sources import find_encoder, get_encoder_path
from harness.storage.workspace import Workspace, WorkspaceLike
from harness.text.embeddings import find_embeddings
from harness.utils.errors import HarnessError
from harness.utils.names import Names, to_name_list


def fetch(
    task: Names = (),
    embeddings: Names = (),
    corpus: Names = (),
    encoder: Names = (),
    *,
    workspace: WorkspaceLike = None,
) -> list[Path]:
    """Download the missing files of tasks, word vectors, corpora and encoders.

    Args:
        task: One or more task names.
        embeddings: One or more names or paths of word vectors.
        corpus: One or more names of pretraining corpora.
        encoder: One or more names of encoders on the Hugging Face Hub.
        workspace: The workspace or its directory. Defaults to `HARNESS_WORKSPACE`, or else the
            current directory.

    Returns:
        The paths of the requested files, including those that were already present.

    Raises:
        HarnessError: If nothing is requested, a name is unknown or a download fails.
    """
    workspace = Workspace.from_argument(workspace)
    task_files = [TaskFile.from_name(name, workspace) for name in to_name_list(task)]
    vector_files = [
        file for name in to_name_list(embeddings) if (file := find_embeddings(name, workspace))
    ]
    if not (task or embeddings or corpus or encoder):
        raise HarnessError("Nothing to fetch: pass one of task, embeddings, corpus and encoder.")
    corpora = [get_named_corpus(name, workspace.data_dir) for name in to_name_list(corpus)]
    corpus_downloads = [download for source in corpora for download in source.downloads]
    vector_downloads = [file.download for file in vector_files if file.download]
    download_inputs(task_files, [*vector_downloads, *corpus_downloads], workspace)
    for task_file in task_files:
        load_task(task_file)
    for vector_file in vector_files:
        vector_file.load(workspace)
    paths = [download.destination for file in task_files for download in file.downloads.values()]
    paths += [path for source in corpora for path in source.files]
    paths += [file.path for file in vector_files]
    encoders = [find_encoder(name, workspace) for name in to_name_list(encoder)]
    paths += [get_encoder_path(reference, workspace) for reference in encoders]
    return list(dict.fromkeys(paths))
