"""A parent run for each study, and a child run for each of its trials.

Trials are only ever appended, so a parent's tag counts those logged. Only the next one can be
incomplete, and logging it is idempotent.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from mlflow.entities import Metric, Param, Run

from harness.core.evaluation import MULTI_LABEL_OUTCOMES
from harness.core.metrics import get_sign
from harness.core.run import EpochResult
from harness.search.study import Study, StudyInfo, Trial
from harness.tracking.datasets import build_training_input, log_missing_inputs
from harness.tracking.descriptions import render_trial_description
from harness.tracking.experiment import (
    DESCRIPTION_TAG,
    PARENT_TAG,
    STUDY_TAG,
    TASK_TAG,
    TRIAL_COUNT_TAG,
    Experiment,
    RunSubject,
    is_deleted,
)
from harness.tracking.metric_names import build_label_tags, rename_metrics
from harness.tracking.store import Store

MAX_DETAILED_CLASS_COUNT = 100
"""With more classes, a trial has no per-class metrics and a sparse confusion matrix."""

PRUNED_SUFFIX = " (pruned)"
TRIAL_TAG = "harness.trial"
_MAX_ERROR_LENGTH = 2000
_MISSING_FILES_TAG = "harness.missing_files"
_STUDY_FILE = "study.json"


def describe_study(study: Study) -> RunSubject:
    info = study.info
    name = f"{info.system} (train)" if info.sampler == "train" else info.system
    start_time = min(map(_get_start_time, study.trials), default=None)
    return RunSubject(STUDY_TAG, info.uid, name, _build_study_tags(info), start_time)


def log_study_file(store: Store, parent: Run, study: Study) -> None:
    if _STUDY_FILE not in store.list_artifacts(parent):
        store.log_json(parent, _STUDY_FILE, study.info.model_dump(mode="json"))


def log_best_trial(
    experiment: Experiment, parent: Run, study: Study, config: Mapping[str, object]
) -> int | None:
    """Tag `parent` with the name of the trial that has its `config`, and return the index."""
    for index, trial in enumerate(study.trials):
        if trial.run.state == "complete" and trial.config == config:
            if "best_trial" not in parent.data.tags:
                name = _format_trial_name(study.info, index)
                experiment.client.set_tag(parent.info.run_id, "best_trial", name)
            return index
    return None


class TrialLogger:
    """Caches each study's parent run, so it must not be used after that run is superseded."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._client = experiment.client
        self._cursors: dict[str, tuple[Run, int]] = {}
        self._incomplete_studies: set[str] = set()

    def log_trials(self, study: Study) -> Iterator[None]:
        """Log the trials that MLflow lacks, yielding after each so that the caller can stop."""
        info = study.info
        # Removed while in use, so that after an error the trial count is read from MLflow again.
        cursor = self._cursors.pop(info.uid, None)
        if cursor is None:
            parent = self._experiment.open_run(describe_study(study))
            if is_deleted(parent):
                return
            if parent.info.status != "FINISHED":
                self._client.set_terminated(parent.info.run_id)
            training_input = build_training_input(self._experiment.task, info.data)
            log_missing_inputs(self._client, parent, [training_input])
            self._write_files(parent, info, partial(self._restore_artifacts, parent, study))
        parent, logged_count = cursor or (parent, int(parent.data.tags.get(TRIAL_COUNT_TAG, 0)))
        parent_id = parent.info.run_id
        trial_count = study.count_trials()
        for index in range(logged_count, trial_count):
            run = None
            if index == logged_count and cursor is None:
                condition = f"tags.`{TRIAL_TAG}` = '{info.uid}-{index}'"
                run = next(self._experiment.search_runs(condition), None)
            trial = study.trials[index]
            run = run or self._create_run(info, index, trial, parent_id)
            self._log_trial(run, info, trial)
            self._write_files(parent, info, partial(self._log_confusion_matrix, run, info, trial))
            self._client.set_tag(parent_id, TRIAL_COUNT_TAG, index + 1)
            yield
        if trial_count > logged_count:
            seconds = sum(trial.seconds for trial in study.trials[:trial_count])
            self._experiment.set_duration(parent, seconds)
        self._cursors[info.uid] = parent, max(logged_count, trial_count)

    def _write_files(self, parent: Run, info: StudyInfo, write: Callable[[], None]) -> None:
        """Call `write`. After a failure, the study's metrics go on and its files await a retry."""
        if info.uid in self._incomplete_studies:
            return
        with self._experiment.failures.record_error(f"the files of {info.system}"):
            write()
            return
        self._incomplete_studies.add(info.uid)
        self._client.set_tag(parent.info.run_id, _MISSING_FILES_TAG, "true")

    def _restore_artifacts(self, parent: Run, study: Study) -> None:
        """If the parent's study file is missing, its children's artifacts may be too."""
        store = self._experiment.store
        has_missing_files = _MISSING_FILES_TAG in parent.data.tags
        if not has_missing_files and _STUDY_FILE in store.list_artifacts(parent):
            return
        trials = {f"{study.info.uid}-{index}": trial for index, trial in enumerate(study.trials)}
        for child in self._experiment.list_children(parent):
            trial = trials.get(child.data.tags.get(TRIAL_TAG, ""))
            if trial and not store.list_artifacts(child):
                self._log_confusion_matrix(child, study.info, trial)
        log_study_file(store, parent, study)
        if has_missing_files:
            self._client.delete_tag(parent.info.run_id, _MISSING_FILES_TAG)

    def _create_run(self, info: StudyInfo, index: int, trial: Trial, parent_id: str) -> Run:
        tags = _build_study_tags(info) | {
            PARENT_TAG: parent_id,
            TRIAL_TAG: f"{info.uid}-{index}",
            TASK_TAG: self._experiment.task,
            DESCRIPTION_TAG: render_trial_description(trial),
            "state": trial.run.state,
            "reused": str(trial.reused).lower(),
        }
        tags |= {f"version.{name}": version for name, version in trial.versions.items()}
        if len(info.labels) <= MAX_DETAILED_CLASS_COUNT:
            tags |= build_label_tags(info.labels)
        if trial.run.device:
            tags["device"] = trial.run.device
        if trial.run.error:
            tags["error"] = trial.run.error[:_MAX_ERROR_LENGTH]
        name = _format_trial_name(info, index)
        if trial.run.state == "pruned":
            name += PRUNED_SUFFIX
        return self._client.create_run(self._experiment.id, _get_start_time(trial), tags, name)

    def _log_trial(self, run: Run, info: StudyInfo, trial: Trial) -> None:
        end_time = _get_end_time(trial)
        # MLflow shows a metric's last step, so curves and results have separate names.
        metrics = [
            Metric(f"epoch/{name}", value, _get_epoch_time(trial, epoch), step)
            for step, epoch in enumerate(trial.run.epochs, start=1)
            for name, value in {
                "loss": epoch.loss,
                "val_score": get_sign(info.metric) * epoch.score,
                "val_f1": epoch.macro_f1,
            }.items()
        ]
        results: dict[str, float] = {"epochs_run": len(trial.run.epochs), "seconds": trial.seconds}
        if trial.run.evaluation:
            scores = trial.run.evaluation.compute_all_metrics(info.labels)
            if len(info.labels) > MAX_DETAILED_CLASS_COUNT:
                names = [name for name in scores if ":" not in name]
                scores = {name: scores[name] for name in [*names, info.metric]}
            results |= rename_metrics("val", scores, info.metric)
            results["best_epoch"] = trial.run.best_epoch
        metrics += [Metric(name, value, end_time, 0) for name, value in results.items()]
        values = trial.config | {"seed": trial.seed}
        params = [Param(name, str(value)) for name, value in values.items()]
        self._client.log_batch(run.info.run_id, metrics, params)
        training_input = build_training_input(self._experiment.task, info.data)
        log_missing_inputs(self._client, run, [training_input])
        status = "FAILED" if trial.run.state == "failed" else "FINISHED"
        self._client.set_terminated(run.info.run_id, status, end_time)

    def _log_confusion_matrix(self, run: Run, info: StudyInfo, trial: Trial) -> None:
        if (evaluation := trial.run.evaluation) is None:
            return
        content: dict[str, object] = {"labels": info.labels}
        if evaluation.multi_label:
            content |= {"outcomes": MULTI_LABEL_OUTCOMES, "label_by_outcome": evaluation.confusion}
        elif len(info.labels) <= MAX_DETAILED_CLASS_COUNT:
            content["gold_by_predicted"] = evaluation.confusion
        else:
            content["gold_predicted_count"] = evaluation.cells
        self._experiment.store.log_json(run, "confusion_matrix.json", content)


def build_system_tags(system: str, arch: str, embeddings: str | None, data: str) -> dict[str, str]:
    """Return the tags by which users filter runs. `data` is the task's data fingerprint."""
    return {
        "system": system,
        "arch": arch,
        "embeddings": embeddings or "none",
        "data_fingerprint": data,
    }


def _build_study_tags(info: StudyInfo) -> dict[str, str]:
    tags = build_system_tags(info.system, info.arch, info.embeddings, info.data)
    return tags | {"sampler": info.sampler, "metric": info.metric}


def _format_trial_name(info: StudyInfo, index: int) -> str:
    return f"{info.system} #{index}"


def _get_epoch_time(trial: Trial, epoch: EpochResult) -> int:
    """A trial that reuses another's training has no duration, so its epochs share one time."""
    return min(_get_start_time(trial) + int(1000 * epoch.seconds), _get_end_time(trial))


def _get_start_time(trial: Trial) -> int:
    return _get_end_time(trial) - int(1000 * trial.seconds)


def _get_end_time(trial: Trial) -> int:
    """In milliseconds since the Unix epoch."""
    return int(1000 * trial.finished.timestamp())
