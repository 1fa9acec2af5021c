"""Brings an experiment up to date with the workspace's studies, records and language models."""

from collections.abc import Mapping, Sequence

from mlflow.entities import Run

from harness.models.awd_lstm.serialization import read_language_model_metadata
from harness.models.awd_lstm.sizes import SIZES
from harness.models.awd_lstm.store import LanguageModelStore
from harness.reporting.recommendation import describe_recommendation
from harness.results.finalists import has_models
from harness.results.leaderboard import Leaderboard
from harness.results.rows import LeaderboardRow
from harness.search.study import Study
from harness.storage.workspace import Workspace
from harness.tracking.descriptions import render_finalist_description, render_task_description
from harness.tracking.experiment import Experiment, RunSubject, is_deleted
from harness.tracking.finalists import PlotFiles, build_result, describe_finalist, log_finalist
from harness.tracking.migrations import migrate_runs
from harness.tracking.single_runs import describe_point, log_point, log_stage_run
from harness.tracking.store import Store
from harness.tracking.trials import TrialLogger, describe_study, log_best_trial, log_study_file
from harness.tracking.views import log_views

LANGUAGE_MODEL_EXPERIMENT = "language models"  # not a valid task name, as it has a space


def sync_task(
    store: Store, task: str, studies: Sequence[Study], leaderboard: Leaderboard | None
) -> None:
    """Log a task's trials, finalists and curve points, and name its top-level runs.

    Args:
        store: The destination.
        task: The name of the task.
        studies: The task's studies, in order of creation.
        leaderboard: None if the task has no results.

    Raises:
        HarnessError: Some parts failed. All the others have been logged.
    """
    experiment = Experiment(store, task)
    record_error = experiment.failures.record_error
    with record_error("the experiment's views"):
        log_views(experiment, leaderboard)
        if leaderboard:
            experiment.set_description(render_task_description(leaderboard.task))
    trial_logger = TrialLogger(experiment)
    for study in studies:
        with record_error(f"the trials of {study.info.system}"):
            for _ in trial_logger.log_trials(study):
                pass
    current_names = _log_finalists(experiment, studies, leaderboard) if leaderboard else {}
    for point in leaderboard.curve_points if leaderboard else []:
        with record_error(describe_point(point).name):
            current_names[log_point(experiment, point).info.run_id] = describe_point(point).name
    with record_error("the names of runs"):
        # A name that no finalist has goes to the latest study. Each `train` is a separate study.
        for study in reversed(studies):
            subject = describe_study(study)
            if study.info.sampler == "train" or subject.name not in current_names.values():
                current_names.setdefault(experiment.open_run(subject).info.run_id, subject.name)
        experiment.assign_names(current_names)
    with record_error("the runs of earlier releases"):
        migrate_runs(experiment)
    experiment.failures.raise_errors()


def _log_finalists(
    experiment: Experiment, studies: Sequence[Study], leaderboard: Leaderboard
) -> dict[str, str]:
    """Log and rank each subject's finalist. Return the names of the current ones, by run id."""
    workspace = experiment.store.workspace
    studies_by_key = {study.info.key: study for study in studies}
    # Later rows take precedence, both for a subject and for a name.
    finalists: dict[str, tuple[RunSubject, LeaderboardRow]] = {}
    for row in [*leaderboard.superseded_rows, *leaderboard.rows]:
        if subject := _find_subject(row, studies_by_key, workspace):
            finalists.pop(subject.value, None)  # moves the subject to the end
            finalists[subject.value] = subject, row
    plot_files = PlotFiles(leaderboard, workspace)
    record_error = experiment.failures.record_error
    run_ids_by_name = {}
    ranks = {}
    recommended_run_id = None
    for subject, row in finalists.values():
        with record_error(f"the run of {row.name}"):
            run = experiment.log_result(subject, build_result(row))
            is_listed = row in leaderboard.rows
            run_ids_by_name[row.name if is_listed else row.record.system] = run.info.run_id
            if is_listed:
                ranks[run.info.run_id] = (
                    leaderboard.get_rank(row) or leaderboard.rows.index(row) + 1
                )
            if row is leaderboard.selected_row:
                recommended_run_id = run.info.run_id
            if not is_deleted(run):
                log_finalist(experiment, run, row, plot_files)
                study = studies_by_key.get(row.record.study or "")
                _describe_run(experiment, run, row, study)
    with record_error("the ranks"):
        experiment.assign_ranks(ranks)
    with record_error("the recommendation"):
        experiment.assign_recommendation(recommended_run_id, describe_recommendation(leaderboard))
    return {run_id: name for name, run_id in run_ids_by_name.items()}


def _describe_run(
    experiment: Experiment, run: Run, row: LeaderboardRow, study: Study | None
) -> None:
    index = log_best_trial(experiment, run, study, row.record.config) if study else None
    experiment.set_run_description(run, render_finalist_description(row, index))
    if study:
        with experiment.failures.record_error(f"the files of {row.name}"):
            log_study_file(experiment.store, run, study)


def _find_subject(
    row: LeaderboardRow, studies_by_key: Mapping[str, Study], workspace: Workspace
) -> RunSubject | None:
    """Return None for an entry, or for a record that was trained in another clone."""
    if row.record.study:
        study = studies_by_key.get(row.record.study)
        return describe_study(study) if study else None
    return describe_finalist(row) if has_models(row.record, row.task.name, workspace) else None


def sync_language_models(store: Store) -> None:
    size_names = {size: name for name, size in SIZES.items()}
    for path in sorted(LanguageModelStore(store.workspace).stages.glob("*.safetensors")):
        metadata = read_language_model_metadata(path)
        experiment = Experiment(store, LANGUAGE_MODEL_EXPERIMENT)
        size_name = size_names.get(metadata.size, "custom")
        log_stage_run(experiment, metadata.stages[-1], size_name, metadata.seed)
