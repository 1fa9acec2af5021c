"""`export_texts` and `import_predictions`, for a model that runs outside the harness."""

from typing import get_args

import pandas as pd

from harness.api.dataframes import to_dataframe
from harness.api.validation import check_name
from harness.datasets.submissions.frames import PredictionSource, open_predictions
from harness.datasets.submissions.reading import MissingPolicy, read_answers
from harness.datasets.task import load_task
from harness.datasets.task_file import SplitName, TaskFile
from harness.experiments.importing import add_imported_row
from harness.experiments.outputs import prepare_output
from harness.experiments.selection import claim_task
from harness.reporting.exports import to_flat_rows
from harness.storage.workspace import PathLike, Workspace, WorkspaceLike
from harness.tables.layout import Layout
from harness.tables.writer import OutputTable
from harness.text.pairs import split_pair
from harness.utils.errors import HarnessError, format_unknown_name


def export_texts(
    task: str, split: SplitName, out: PathLike | None = None, *, workspace: WorkspaceLike = None
) -> pd.DataFrame:
    """Return a split's ids and texts, without its labels.

    Args:
        task: The task's name.
        split: `train`, `validation` or `test`.
        out: A file to write them to, in the format of its extension.
        workspace: The directory for results, or a `Workspace`.

    Returns:
        The columns `id` and `text` or, for text pairs, `id`, `first` and `second`.
    """
    if split not in get_args(SplitName):
        raise HarnessError(format_unknown_name("split", split, get_args(SplitName)))
    workspace = Workspace.from_argument(workspace)
    output = None if out is None else prepare_output(out, workspace)
    loaded_task = load_task(TaskFile.from_name(task, workspace))
    items = loaded_task.get_unlabelled_split(split)
    if loaded_task.spec.is_pair:
        frame = pd.DataFrame(map(split_pair, items.texts), columns=["first", "second"])
    else:
        frame = pd.DataFrame({"text": items.texts})
    frame.insert(0, "id", items.ids)
    if output:
        columns = dict.fromkeys(frame.columns, str)
        output.write_table(OutputTable(split, columns, frame.itertuples(index=False)))
    return frame


def import_predictions(
    task: str,
    name: str,
    validation: PredictionSource,
    *,
    train: PredictionSource | None = None,
    test: PredictionSource | None = None,
    missing: MissingPolicy = "error",
    replace: bool = False,
    layout: Layout | None = None,
    workspace: WorkspaceLike = None,
) -> pd.DataFrame:
    """Add predictions that were made elsewhere to the leaderboard, and return the new row.

    Args:
        task: The task's name.
        name: The row's name.
        validation: A file or DataFrame with `id`, and `label` or `p_LABEL` columns. Without ids, a
            label or a row of probabilities for each text, in the order of `export_texts`.
        train: Likewise for the training split, which gives a cross-validated score. No prediction
            may come from a model that has seen that text's label.
        test: Likewise for the test split.
        missing: `error` refuses missing and invalid answers, and `wrong` counts them as wrong.
        replace: Delete a tested row of this name that has other predictions.
        layout: How to read the files, where that is not to be detected.
        workspace: The directory for results, or a `Workspace`.
    """
    if missing not in get_args(MissingPolicy):
        raise HarnessError(format_unknown_name("policy", missing, get_args(MissingPolicy)))
    check_name(name)
    workspace = Workspace.from_argument(workspace)
    sources = zip(get_args(SplitName), (train, validation, test), strict=True)
    with claim_task(task, workspace):
        loaded_task = load_task(TaskFile.from_name(task, workspace))
        answers = {}
        for split, source in sources:
            if source is not None:
                ids = loaded_task.get_unlabelled_split(split).ids
                with open_predictions(source, split, loaded_task, ids) as path:
                    answers[split] = read_answers(
                        path, loaded_task, ids, layout or Layout(), missing
                    )
        leaderboard = add_imported_row(loaded_task, name, answers, replace, workspace)
    return to_dataframe([row for row in to_flat_rows([leaderboard]) if row["system"] == name])
