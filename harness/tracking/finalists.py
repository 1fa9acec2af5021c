"""Logs a finalist's scores, folds, record, model and plots.

They go to the parent run of its study. An ensemble or a system with fixed settings has no study,
and gets a separate top-level run.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath

from mlflow.entities import Run

from harness.reporting import plots
from harness.results.leaderboard import Leaderboard
from harness.results.records import ResultRecord
from harness.results.rows import LeaderboardRow
from harness.storage.workspace import Workspace
from harness.tracking.datasets import log_row_inputs
from harness.tracking.experiment import KEY_TAG, Experiment, RunContent, RunSubject
from harness.tracking.folds import log_folds
from harness.tracking.logged_models import log_model
from harness.tracking.metric_names import build_label_tags, rename_metrics
from harness.tracking.store import Store
from harness.tracking.trials import build_system_tags
from harness.utils.console import print_warning
from harness.utils.errors import HarnessError
from harness.utils.files import hash_json, write_atomically
from harness.utils.serialization import write_json

SELECTION_METRIC = "selection_score"
SELECTED_BY_TAG = "selected_by"
_RECORD_TAG = "harness.record"
_PLOTS_TAG = "harness.plots"
_RECORD_FILE = "record.json"
_CONFUSION_FILE = "confusion_matrix.png"


@dataclass(frozen=True)
class PlotFiles:
    """A leaderboard's up-to-date plots, which are copied to the run of each of its finalists."""

    leaderboard: Leaderboard
    workspace: Workspace

    @cached_property
    def input_hash(self) -> str:
        return plots.hash_plot_inputs(self.leaderboard)

    @cached_property
    def paths(self) -> list[Path]:
        directory = self.workspace.results / self.leaderboard.task.name
        stale_paths = plots.list_stale_plots(self.leaderboard, directory)
        paths = [directory / f"{name}.png" for name in plots.list_plot_names(self.leaderboard)]
        if effects_path := self._update_effects_plot():
            paths.append(effects_path)
        return [path for path in paths if path not in stale_paths]

    def _update_effects_plot(self) -> Path | None:
        """Draw the task's own embeddings plot, if it has one: that in `results/` has every task."""
        plot = plots.list_plots([self.leaderboard]).get(PurePath(plots.EFFECTS_NAME))
        if plot is None:
            return None
        path = self.workspace.get_task_directory(self.leaderboard.task.name) / f"{plot.name}.png"
        if plots.read_input_hash(path) != plot.input_hash:
            plot.write_file(path)
        return path


def describe_finalist(row: LeaderboardRow) -> RunSubject:
    """Return the subject of a finalist that has no study."""
    record = row.record
    tags = {}
    if record.kind == "system":
        tags = build_system_tags(record.system, record.arch, record.embeddings, str(record.data))
    start_time = int(1000 * (record.created.timestamp() - (row.seconds or 0)))
    return RunSubject(KEY_TAG, str(record.finalist), row.name, tags, start_time)


def log_finalist(
    experiment: Experiment, run: Run, row: LeaderboardRow, plot_files: PlotFiles
) -> None:
    """Log whatever `run`, which holds `row`'s result, lacks. The parts fail independently."""
    record_error = experiment.failures.record_error
    with record_error(f"the run of {row.name}"):
        experiment.set_duration(run, row.seconds or 0)
        log_row_inputs(experiment.client, run, row)
        log_folds(experiment.store, run, row)
        _log_selection_score(experiment.store, run, row)
    with record_error(f"the files of {row.name}"):
        _log_record(experiment.store, run, row)
        _log_plots(experiment.store, run, plot_files)
    with record_error(f"the model of {row.name}"):
        _log_model(experiment, run, row)


def build_score_tags(row: LeaderboardRow) -> dict[str, str]:
    """Return the tags that describe what `row`'s metrics measure."""
    tags = {"metric": row.task.metric} | build_label_tags(row.task.labels)
    return tags | ({"test_fingerprint": str(row.task.test)} if row.test else {})


def build_result(row: LeaderboardRow) -> RunContent:
    record = row.record
    metric = row.task.metric
    metrics = rename_metrics("val", row.validation, metric) | {"seeds": len(record.seeds)}
    if row.interval:
        metrics |= rename_metrics("test", row.test, metric)
        metrics |= {"test_low": row.interval[0], "test_high": row.interval[1]}
    if record.vectors:
        metrics["coverage"] = record.vectors.coverage
    tags = {f"best.{name}": str(value) for name, value in record.config.items()}
    # The validation scores determine which seed is exported.
    scores = [
        round(seed.validation.compute_metric(metric, row.task.labels), 10) for seed in record.seeds
    ]
    model_key = hash_json(record.finalist, scores)
    return RunContent(metrics, _build_params(record), tags | build_score_tags(row), model_key)


def _build_params(record: ResultRecord) -> dict[str, object]:
    if record.kind == "ensemble":
        return {"arch": record.arch, "members": ", ".join(record.members)}
    return {**record.config, "arch": record.arch}


def _log_selection_score(store: Store, run: Run, row: LeaderboardRow) -> None:
    """It is not part of the run's immutable result, since it changes when `row` gains folds."""
    score = math.nan if row.selection_score is None else row.selection_score
    store.update_metrics(run, {SELECTION_METRIC: score})
    if row.selected_by and row.selected_by != run.data.tags.get(SELECTED_BY_TAG):
        store.client.set_tag(run.info.run_id, SELECTED_BY_TAG, row.selected_by)


def _log_record(store: Store, run: Run, row: LeaderboardRow) -> None:
    """A longer search that finds the same finalist changes the record and the trial count only."""
    record_hash = hash_json(row.record.model_dump(mode="json"))
    has_files = {_RECORD_FILE, _CONFUSION_FILE} <= store.list_artifacts(run)
    if has_files and run.data.tags.get(_RECORD_TAG) == record_hash:
        return
    from harness.reporting import figures  # matplotlib is slow to import

    with store.write_artifacts(run) as directory:
        with write_atomically(directory / _CONFUSION_FILE) as temporary_path:
            figures.save_figure(figures.plot_confusion_matrix, row, temporary_path)
        write_json(directory / _RECORD_FILE, row.record)
    store.client.log_metric(run.info.run_id, "trials", row.record.trial_count)
    store.client.set_tag(run.info.run_id, _RECORD_TAG, record_hash)


def _log_model(experiment: Experiment, run: Run, row: LeaderboardRow) -> None:
    try:
        log_model(experiment, run, row)
    except HarnessError as error:  # the cause is in the workspace, so a retry would not help
        print_warning(f"The model of {row.name} is not in MLflow. {error}")


def _log_plots(store: Store, run: Run, plot_files: PlotFiles) -> None:
    repository = store.get_repository(run)
    expected = {f"plots/{file.name}": file for file in plot_files.paths}
    logged = store.list_artifacts(run, "plots")
    known = {f"plots/{name}.png" for name in [*plots.CAPTIONS, plots.EFFECTS_NAME]}
    for path in (logged - expected.keys()) & known:
        repository.delete_artifacts(path)
    is_outdated = run.data.tags.get(_PLOTS_TAG) != plot_files.input_hash
    for path, file in expected.items():
        if is_outdated or path not in logged:
            repository.log_artifact(str(file), "plots")
    if is_outdated:
        store.client.set_tag(run.info.run_id, _PLOTS_TAG, plot_files.input_hash)
