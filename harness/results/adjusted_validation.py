"""Gives a new record the validation score that model selection uses."""

from collections.abc import Sequence
from contextlib import suppress

from harness.artifacts.saved_models import read_validation_probabilities
from harness.core.metrics import get_sign
from harness.core.scorer import ScorerError
from harness.core.scoring import ScoredExamples
from harness.core.strata import assign_strata
from harness.datasets.task import Task
from harness.results.finalists import list_model_directories
from harness.results.records import AdjustedValidation, ResultRecord
from harness.results.rows import LeaderboardRow
from harness.results.statistics import compute_bootstrap_scores
from harness.storage.workspace import Workspace

RESAMPLE_COUNT = 200
"""Enough for a standard error to within 5%."""


def add_adjusted_validation(
    row: LeaderboardRow, task: Task, workspace: Workspace, search_score: float | None = None
) -> ResultRecord:
    """Return the record of `row`, whose models are saved, with its adjusted validation score.

    Args:
        row: For an ensemble, it has the members' records.
        task: Has the validation labels.
        workspace: Has the models' validation probabilities.
        search_score: The cross-fitted score of the search, negated if lower is better. It bounds
            the result: fresh seeds lose a trial's luck with its seed, but not with the texts.
    """
    if row.adjusted_score is None:
        return row.record
    metric, sign, score = task.metric, get_sign(task.metric), row.adjusted_score
    members = row.member_weights.items()
    trial_benefit = sum(weight * member.get_trial_benefit(metric) for member, weight in members)
    if search_score is not None:
        trial_benefit = sign * max(sign * score - search_score, 0)
        score -= trial_benefit
    bootstrap: Sequence[float | None] = []
    with suppress(ScorerError):  # The standard error then comes from the folds.
        bootstrap = compute_validation_bootstrap(row.record, task, metric, workspace)
    adjusted = AdjustedValidation(
        metric=metric,
        score=score,
        trial_benefit=trial_benefit,
        is_complete=search_score is not None or row.is_fully_adjusted(metric),
        bootstrap=list(bootstrap),
    )
    return row.record.model_copy(update={"adjusted_validation": adjusted})


def compute_validation_bootstrap(
    record: ResultRecord, task: Task, metric: str, workspace: Workspace
) -> list[float | None]:
    """Return the mean score of the saved models on each resample of the validation split.

    The resamples index the examples in order of class, so their scores reveal no text's label.
    """
    targets = task.validation.targets
    order = assign_strata(targets).argsort(kind="stable")
    directories = list_model_directories(record, task.name, workspace)
    seeds = [
        ScoredExamples.from_probabilities(task.target_type, targets[order], probabilities[order])
        for probabilities in map(read_validation_probabilities, directories)
    ]
    return compute_bootstrap_scores(seeds, metric, seed=0, resample_count=RESAMPLE_COUNT)
