"""An experiment's top-level runs: lookup, replacement and naming.

MLflow cannot delete a metric, and a registered model only points at its run's files. A run
therefore holds one result permanently. Another result for the same subject (a study, a finalist
without a study, a curve point or a pretraining stage) goes to a new run with the next generation
number. Cross-validation measures the same model, so it is added to that model's run.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from mlflow import MlflowException
from mlflow.entities import Metric, Param, Run, RunTag, ViewType
from mlflow.utils.time import get_current_time_millis

from harness.tracking.failures import FailureLog
from harness.tracking.store import Store
from harness.utils.files import hash_json

STUDY_TAG = "harness.study"
KEY_TAG = "harness.key"
TRIAL_COUNT_TAG = "harness.delivered"
PARENT_TAG = "mlflow.parentRunId"
TASK_TAG = "task"
MODEL_TAG = "harness.model"
DESCRIPTION_TAG = "mlflow.note.content"
RECOMMENDED_TAG = "recommended"
EXPLANATION_TAG = "recommendation"
RANK_METRIC = "rank"
_DESCRIPTION_HASH_TAG = "harness.description"
_GENERATION_TAG = "harness.generation"
_RESULT_TAG = "harness.result"
_COMPLETE_TAG = "harness.complete"
_NAME_TAG = "harness.name"
_WORKSPACE_TAG = "harness.workspace"
_SUPERSEDED = " (superseded)"
_NO_FINALIST = " (no finalist)"
_MAX_DESCRIPTION_LENGTH = 5000
_MAX_NAME_LENGTH = 230  # MLflow allows 250 characters, including either suffix


@dataclass(frozen=True)
class RunSubject:
    """Identifies a top-level run: all its generations have the tag `tag` = `value`."""

    tag: str
    value: str
    name: str
    tags: Mapping[str, str] = field(default_factory=dict)
    start_time: int | None = None


@dataclass(frozen=True)
class RunContent:
    """The immutable result that a run holds."""

    metrics: Mapping[str, float]
    params: Mapping[str, object] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    model_key: str | None = None

    def compute_hash(self) -> str:
        # Rounded, because the last digits of a mean can differ between NumPy builds.
        metrics = {name: round(value, 10) for name, value in self.metrics.items()}
        return hash_json(metrics, self.params, self.tags, self.model_key)


class Experiment:
    """One task's runs. MLFLOW_EXPERIMENT_NAME can put several tasks in one MLflow experiment."""

    def __init__(self, store: Store, task: str) -> None:
        self.store = store
        self.client = store.client
        self.task = task
        self._name = store.get_experiment_name(task)
        self.is_shared = self._name != task
        self.id = store.open_experiment(self._name)
        self.failures = FailureLog()
        self._opened_subjects: set[tuple[str, str]] = set()

    def search_runs(self, condition: str, view_type: int = ViewType.ALL) -> Iterator[Run]:
        page_token = None
        while True:
            page = self.client.search_runs([self.id], condition, view_type, page_token=page_token)
            yield from page
            if not (page_token := page.token):
                return

    def list_children(self, parent: Run) -> list[Run]:
        condition = f"tags.`{PARENT_TAG}` = '{parent.info.run_id}'"
        return list(self.search_runs(condition, ViewType.ACTIVE_ONLY))

    def open_run(self, subject: RunSubject) -> Run:
        """Return the latest generation of `subject`, creating the first if there is none."""
        self._opened_subjects.add((subject.tag, subject.value))
        runs = self.search_runs(f"tags.`{subject.tag}` = '{subject.value}'")
        *earlier_runs, run = sorted(runs, key=_get_generation) or [self._create_run(subject, {})]
        if not is_deleted(run):
            for earlier_run in earlier_runs:
                self._move_trials(earlier_run, run)
        return run

    def log_result(self, subject: RunSubject, result: RunContent) -> Run:
        """Return the run that holds `result` and no other. A run that a user deleted is skipped."""
        run = self.open_run(subject)
        result_hash = result.compute_hash()
        if is_deleted(run):
            return run
        if _has_result(run) and run.data.tags.get(_RESULT_TAG) != result_hash:
            tags = {_GENERATION_TAG: str(_get_generation(run) + 1)}
            if TRIAL_COUNT_TAG in run.data.tags:
                tags[TRIAL_COUNT_TAG] = run.data.tags[TRIAL_COUNT_TAG]
            self._create_run(subject, tags)
            run = self.open_run(subject)
        if _COMPLETE_TAG not in run.data.tags:
            run_id = run.info.run_id
            now = get_current_time_millis()
            self.client.set_tag(run_id, _RESULT_TAG, result_hash)  # first: a batch is not atomic
            self.client.log_batch(
                run_id,
                [Metric(name, value, now, 0) for name, value in result.metrics.items()],
                [Param(name, str(value)) for name, value in result.params.items()],
                [RunTag(*item) for item in result.tags.items()],
            )
            if run.info.status != "FINISHED":
                self.client.set_terminated(run_id)
            self.client.set_tag(run_id, _COMPLETE_TAG, "true")
            run = self.client.get_run(run_id)
        return run

    def set_duration(self, run: Run, seconds: float) -> None:
        """Systems train interleaved and over several commands, so elapsed time would mislead."""
        end_time = run.info.start_time + round(1000 * seconds)
        if run.info.end_time != end_time:
            self.client.set_terminated(run.info.run_id, end_time=end_time)

    def set_run_description(self, run: Run, description: str) -> None:
        self.client.log_batch(
            run.info.run_id, tags=_list_description_tags(run.data.tags, description)
        )

    def set_description(self, description: str) -> None:
        if not self.is_shared:
            for tag in _list_description_tags(
                self.client.get_experiment(self.id).tags, description
            ):
                self.client.set_experiment_tag(self.id, tag.key, tag.value)

    def assign_ranks(self, ranks: Mapping[str, int]) -> None:
        """Apply `ranks`, by run id. A run that has lost its rank gets NaN, which sorts last."""
        for run in self.list_workspace_runs():
            self.store.update_metrics(run, {RANK_METRIC: ranks.get(run.info.run_id, math.nan)})

    def assign_recommendation(self, run_id: str | None, explanation: str) -> None:
        """Tag the run `run_id` and its model as recommended, and no other of this workspace."""
        tags = {RECOMMENDED_TAG: "true", EXPLANATION_TAG: explanation}
        for run in self.list_workspace_runs():
            for name, value in tags.items():
                expected = value if run.info.run_id == run_id else None
                if run.data.tags.get(name) != expected:
                    self._set_shared_tag(run, name, expected)

    def assign_names(self, current_names: Mapping[str, str]) -> None:
        """Apply `current_names`, by run id, and add a suffix to this workspace's other runs."""
        for tag, run in self._list_top_level_runs():
            if run.info.run_id in current_names:
                name = current_names[run.info.run_id]
                self._set_name(run, name[:_MAX_NAME_LENGTH], is_current=True)
            elif self._is_workspace_run(run, tag):
                name = run.data.tags.get(_NAME_TAG, run.info.run_name)
                name = name.removesuffix(_SUPERSEDED).removesuffix(_NO_FINALIST)
                suffix = _SUPERSEDED if _has_result(run) else _NO_FINALIST
                self._set_name(run, name[:_MAX_NAME_LENGTH] + suffix, is_current=False)

    def list_workspace_runs(self) -> list[Run]:
        """Return this workspace's active top-level runs. A shared server also has other users'."""
        return [run for tag, run in self._list_top_level_runs() if self._is_workspace_run(run, tag)]

    def _list_top_level_runs(self) -> list[tuple[str, Run]]:
        """Return each active top-level run, with the name of the tag that identifies it."""
        return [
            (tag, run)
            for tag in (STUDY_TAG, KEY_TAG)
            for run in self.search_runs(f"tags.`{tag}` LIKE '%'", ViewType.ACTIVE_ONLY)
            if run.data.tags.get(TASK_TAG, self._name) == self.task
        ]

    def _set_name(self, run: Run, name: str, is_current: bool) -> None:
        """A name that a user chose stays until the assigned name changes."""
        if run.data.tags.get(_NAME_TAG) != name:
            self.client.update_run(run.info.run_id, name=name)
            self._set_shared_tag(run, "current", str(is_current).lower())
            self.client.set_tag(run.info.run_id, _NAME_TAG, name)

    def _set_shared_tag(self, run: Run, name: str, value: str | None) -> None:
        """Set a tag on `run` and on its model or, if `value` is None, delete it from both."""
        if model_id := run.data.tags.get(MODEL_TAG):
            try:
                if value is None:
                    self.client.delete_logged_model_tag(model_id, name)
                else:
                    self.client.set_logged_model_tags(model_id, {name: value})
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":  # a user may delete either
                    raise
        if value is None:
            self.client.delete_tag(run.info.run_id, name)
        else:
            self.client.set_tag(run.info.run_id, name, value)

    def _is_workspace_run(self, run: Run, subject_tag: str) -> bool:
        return (
            self.store.artifacts is not None
            or run.data.tags.get(_WORKSPACE_TAG) == self.store.workspace_id
            or (subject_tag, run.data.tags[subject_tag]) in self._opened_subjects
        )

    def _create_run(self, subject: RunSubject, extra_tags: Mapping[str, str]) -> Run:
        tags = {**subject.tags, **extra_tags, subject.tag: subject.value}
        tags |= {_WORKSPACE_TAG: self.store.workspace_id, TASK_TAG: self.task}
        name = subject.name[:_MAX_NAME_LENGTH]
        # A run that already has the name keeps it until the new study has a finalist.
        if subject.tag == STUDY_TAG and any(
            run.info.run_name == name for _, run in self._list_top_level_runs()
        ):
            name += _NO_FINALIST
        elif subject.tag == STUDY_TAG:
            tags["current"] = "true"  # so that the opening view lists a sweep in progress
        return self.client.create_run(self.id, subject.start_time, tags, name)

    def _move_trials(self, source: Run, target: Run) -> None:
        """The trial count is deleted last, so the next call resumes an interrupted move."""
        if TRIAL_COUNT_TAG in source.data.tags and not is_deleted(source):
            for child in self.list_children(source):
                self.client.set_tag(child.info.run_id, PARENT_TAG, target.info.run_id)
            self.client.delete_tag(source.info.run_id, TRIAL_COUNT_TAG)


def is_deleted(run: Run) -> bool:
    return run.info.lifecycle_stage == "deleted"


def _list_description_tags(tags: Mapping[str, str], description: str) -> list[RunTag]:
    """Return the tags that set `description`, or none if a user has written or edited one."""
    existing = tags.get(DESCRIPTION_TAG)
    is_edited = existing is not None and hash_json(existing) != tags.get(_DESCRIPTION_HASH_TAG)
    if is_edited or not description or description == existing:
        return []
    description = description[:_MAX_DESCRIPTION_LENGTH]
    return [
        RunTag(DESCRIPTION_TAG, description),
        RunTag(_DESCRIPTION_HASH_TAG, hash_json(description)),
    ]


def _has_result(run: Run) -> bool:
    """A format-1 run has metrics and no result tag."""
    return _RESULT_TAG in run.data.tags or bool(run.data.metrics)


def _get_generation(run: Run) -> int:
    return int(run.data.tags.get(_GENERATION_TAG, 0))
