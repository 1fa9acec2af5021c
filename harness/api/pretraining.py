"""`pretrain`: trains a language model on a sequence of corpora."""

import re

import pandas as pd

from harness.api.dataframes import to_dataframe
from harness.core.devices import DeviceOption
from harness.datasets.task_file import TaskFile
from harness.experiments.pretraining import PretrainingConfig, resolve_corpora, run_pretraining
from harness.models.awd_lstm.sizes import SIZES
from harness.storage.workspace import Workspace, WorkspaceLike
from harness.training.devices import resolve_device, use_device
from harness.utils.errors import HarnessError, format_unknown_name
from harness.utils.names import Names, to_name_list


def pretrain(
    task: Names = (),
    *,
    corpus: Names = (),
    hold_back: Names = (),
    size: str = "small",
    name: str | None = None,
    seed: int = 0,
    device: DeviceOption = "auto",
    workspace: WorkspaceLike = None,
) -> pd.DataFrame:
    """Pretrain a language model on each corpus in order, and then on the tasks' training texts.

    The validation and test texts of `task` and `hold_back` are excluded from every stage.

    Args:
        task: Names of the tasks whose training texts form the last stage.
        corpus: Corpus names or text files, in training order. Defaults to all named corpora.
        hold_back: Names of further tasks on which the model will be evaluated.
        size: "small", or "full", which needs a GPU.
        name: The name of the saved model. Each earlier stage is saved as `name.CORPUS`, and a
            different model that has one of these names is renamed. Defaults to the task names, or
            else the name of the last corpus.
        seed: The random seed.
        device: "cpu", "cuda", "mps", or "auto" for a GPU if there is one.
        workspace: The workspace or its directory. Defaults to `HARNESS_WORKSPACE`, or else the
            current directory.

    Returns:
        A row for each stage, with its model name, corpus, token count and held-out perplexity.

    Raises:
        HarnessError: If a task or `size` is unknown, a corpus is repeated, `name` is invalid
            or `device` is not available.
    """
    workspace = Workspace.from_argument(workspace)
    if size not in SIZES:
        raise HarnessError(format_unknown_name("size", size, SIZES))
    training_task_names = to_name_list(task)
    task_names = to_name_list([*training_task_names, *to_name_list(hold_back)])
    task_files = [TaskFile.from_name(task_name, workspace) for task_name in task_names]
    corpora = resolve_corpora([corpus] if isinstance(corpus, str) else corpus, workspace)
    if name is None:
        name = "-".join(training_task_names) or corpora[-1].name
    if not re.fullmatch(r"[^\W_][\w.-]{0,99}", name):
        raise HarnessError(
            f"Invalid model name {name!r}: expected a letter or digit, then up to 99 letters, "
            "digits, '-', '_' or '.'."
        )
    config = PretrainingConfig(name, corpora, task_files, training_task_names, size, seed)
    with use_device(resolve_device(device)):
        return to_dataframe(run_pretraining(config, workspace))
