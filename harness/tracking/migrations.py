"""Updates the runs that earlier formats logged, including those that no record refers to."""

import re
from statistics import fmean

from mlflow.entities import Run, ViewType

from harness.tracking.experiment import DESCRIPTION_TAG, Experiment
from harness.tracking.folds import SERIES_SUFFIX
from harness.tracking.trials import PRUNED_SUFFIX, TRIAL_TAG

_FORMAT_2_FOLDS_TAG = "harness.folds"
_FORMAT_2_RECOMMENDATION = "Recommended. "


def migrate_runs(experiment: Experiment) -> None:
    _finish_pruned_runs(experiment)
    for run in experiment.list_workspace_runs():
        if _FORMAT_2_FOLDS_TAG in run.data.tags:
            _append_fold_means(experiment, run)
        description = run.data.tags.get(DESCRIPTION_TAG, "")
        if description.startswith(_FORMAT_2_RECOMMENDATION):  # a tag says so now
            experiment.set_run_description(run, description.removeprefix(_FORMAT_2_RECOMMENDATION))


def _finish_pruned_runs(experiment: Experiment) -> None:
    """Format 1's pruned trials have the status KILLED, which looks like a failure in the UI."""
    condition = f"status = 'KILLED' and tags.state = 'pruned' and tags.`{TRIAL_TAG}` LIKE '%'"
    for run in list(experiment.search_runs(condition, ViewType.ACTIVE_ONLY)):
        name = run.info.run_name.removesuffix(PRUNED_SUFFIX) + PRUNED_SUFFIX
        experiment.client.update_run(run.info.run_id, name=name)
        experiment.client.set_terminated(run.info.run_id, end_time=run.info.end_time)


def _append_fold_means(experiment: Experiment, run: Run) -> None:
    """Format 2's series of fold scores end with the last fold, which MLflow shows as the score."""
    client, run_id = experiment.client, run.info.run_id
    for name in run.data.metrics:
        if match := re.fullmatch(rf"(\d+){SERIES_SUFFIX}", name):
            scores = {point.step: point.value for point in client.get_metric_history(run_id, name)}
            if len(scores) % int(match[1]) == 0:  # it has no mean yet
                client.log_metric(run_id, name, fmean(scores.values()), step=len(scores) + 1)
    client.delete_tag(run_id, _FORMAT_2_FOLDS_TAG)
