"""`ensemble` and `thresholds`: new leaderboard rows from models that are already trained."""

import pandas as pd

from harness.api.dataframes import to_dataframe
from harness.api.validation import check_name
from harness.experiments.ensembling import (
    EnsembleRequest,
    add_ensemble,
    name_members,
    select_members,
    select_untuned_row,
)
from harness.experiments.selection import claim_task
from harness.reporting.exports import to_flat_rows
from harness.results.records import build_default_name
from harness.storage.workspace import Workspace, WorkspaceLike
from harness.utils.names import Names, to_name_list


def ensemble(
    task: str,
    systems: Names = (),
    *,
    name: str | None = None,
    greedy: bool = False,
    fold_models: bool = False,
    test: bool = True,
    replace: bool = False,
    workspace: WorkspaceLike = None,
) -> pd.DataFrame:
    """Average the probabilities of all seeds of some systems, and return the new row.

    Args:
        task: The task's name.
        systems: The members' names. Default: the three best by cross-validation.
        name: The row is called `ensemble/NAME`. Default: the members' names.
        greedy: Select the members' weights on their folds, instead of using equal ones.
        fold_models: Average the models of each member's folds, instead of its seeds.
        test: Score it on the test set.
        replace: Delete a tested row of this name that has other models.
        workspace: The directory for results, or a `Workspace`.
    """
    workspace = Workspace.from_argument(workspace)
    if name is not None:
        check_name(name)
    with claim_task(task, workspace):
        members = name_members(select_members(task, to_name_list(systems), workspace), workspace)
        name = name or build_default_name(members, fold_models)
        method = "greedy" if greedy else "average"
        request = EnsembleRequest(
            method, name, members, test, replace, uses_fold_models=fold_models
        )
        return _add_row(request, workspace)


def thresholds(
    task: str,
    system: str | None = None,
    *,
    test: bool = True,
    replace: bool = False,
    workspace: WorkspaceLike = None,
) -> pd.DataFrame:
    """Tune a system's decision thresholds on its out-of-fold probabilities, and return the new row.

    Args:
        task: The task's name.
        system: The name of one of the task's rows. Default: the selected row.
        test: Score it on the test set.
        replace: Delete a tested row of this name that has other models.
        workspace: The directory for results, or a `Workspace`.
    """
    workspace = Workspace.from_argument(workspace)
    with claim_task(task, workspace):
        members = name_members([select_untuned_row(task, system, workspace)], workspace)
        request = EnsembleRequest("thresholds", build_default_name(members), members, test, replace)
        return _add_row(request, workspace)


def _add_row(request: EnsembleRequest, workspace: Workspace) -> pd.DataFrame:
    rows = to_flat_rows([add_ensemble(request, workspace)])
    return to_dataframe([row for row in rows if row["system"] == request.system])
