"""Opens the MLflow store: a team's server, or SQLite under the workspace's `mlflow/`."""

import json
import math
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from mlflow import MlflowClient
from mlflow.entities import Metric, Run
from mlflow.environment_variables import MLFLOW_HTTP_REQUEST_TIMEOUT
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.file_utils import local_file_uri_to_path
from mlflow.utils.rest_utils import http_request
from mlflow.utils.time import get_current_time_millis

from harness.artifacts.loading import MLFLOW_MODEL_FILE
from harness.storage.workspace import Workspace
from harness.tracking.artifacts import DeduplicatingCopier
from harness.tracking.database import is_uri_of, prepare_database
from harness.tracking.failures import REJECTION_STATUSES, describe_rejection
from harness.utils.errors import HarnessError
from harness.utils.files import build_sqlite_uri, write_atomically, write_text

MIN_UPLOAD_BYTES_PER_SECOND = 100_000


def get_remote_uri(workspace: Workspace) -> str | None:
    """MLFLOW_TRACKING_URI, unless `mlflow.set_tracking_uri` pointed it at the local database."""
    uri = os.environ.get("MLFLOW_TRACKING_URI")
    return uri if uri and not is_uri_of(uri, workspace.mlflow / "mlflow.db") else None


class Store:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        remote_uri = get_remote_uri(workspace)
        database = workspace.mlflow / "mlflow.db"
        self.artifacts = None if remote_uri else workspace.mlflow / "artifacts"
        """The local artifact directory. None for a remote store."""
        if self.artifacts:
            prepare_database(workspace, database, self.artifacts)
        self.uri = remote_uri or build_sqlite_uri(database)
        self.client = MlflowClient(self.uri)
        if self.uri.startswith(("http://", "https://")):
            _check_access(self.uri)

    @cached_property
    def workspace_id(self) -> str:
        """Distinguishes this workspace's runs from other users' on a shared server."""
        path = self.workspace.private_directory / "workspace-id"
        with self.workspace.get_lock("mlflow"):
            if not path.exists():
                write_text(path, uuid4().hex)
        return path.read_text(encoding="utf-8", errors="replace")

    def get_experiment_name(self, task: str) -> str:
        return task if self.artifacts else os.environ.get("MLFLOW_EXPERIMENT_NAME") or task

    def open_experiment(self, name: str) -> str:
        """Return the experiment's id, creating or restoring the experiment if necessary."""
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            location = (self.artifacts / name).as_uri() if self.artifacts else None
            tags = {"mlflow.experimentKind": "custom_model_development"}  # the UI opens on its runs
            return self.client.create_experiment(name, location, tags)
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    def is_missing_experiment(self, name: str) -> bool:
        """Whether the store is local and lacks the experiment or its artifact directory."""
        if self.artifacts is None:
            return False
        return not (self.client.get_experiment_by_name(name) and (self.artifacts / name).exists())

    def update_metrics(self, run: Run, values: Mapping[str, float]) -> None:
        """Append each value that differs from the run's latest. NaN stands for no value."""
        now = get_current_time_millis()
        metrics = [
            Metric(name, value, now, 0)
            for name, value in values.items()
            if not _is_same_value(value, run.data.metrics.get(name, math.nan))
        ]
        self.client.log_batch(run.info.run_id, metrics)

    def get_repository(self, run: Run) -> ArtifactRepository:
        """`MlflowClient` caches these by run id, with their paths from before a workspace moved."""
        return get_artifact_repository(run.info.artifact_uri, self.uri, self.uri)

    def list_artifacts(self, run: Run, directory: str | None = None) -> set[str]:
        return {file.path for file in self.get_repository(run).list_artifacts(directory)}

    def list_files(self, location: str) -> set[str]:
        repository = get_artifact_repository(location, self.uri, self.uri)
        return {file.path for file in repository.list_artifacts()}

    def log_model_files(self, directory: Path, location: str) -> None:
        """Copy a model to the artifact URI `location`."""
        if not (self.artifacts and location.startswith("file:")):
            self._upload_directory(directory, location)
            return
        destination = Path(local_file_uri_to_path(location))
        with write_atomically(destination) as copy:
            shutil.copytree(directory, copy, copy_function=DeduplicatingCopier(self.artifacts))
            shutil.rmtree(destination, ignore_errors=True)  # a copy that has lost files

    def log_json(self, run: Run, name: str, content: object) -> None:
        with self.write_artifacts(run) as directory:
            write_text(directory / name, json.dumps(content))

    @contextmanager
    def write_artifacts(self, run: Run) -> Iterator[Path]:
        """Yield a directory whose files become artifacts of `run`."""
        if self.artifacts and run.info.artifact_uri.startswith("file:"):
            yield Path(local_file_uri_to_path(run.info.artifact_uri))
            return
        with TemporaryDirectory() as temporary_directory:
            yield Path(temporary_directory)
            self._upload_directory(Path(temporary_directory), run.info.artifact_uri)

    def _upload_directory(self, root: Path, location: str) -> None:
        repository = get_artifact_repository(location, self.uri, self.uri)
        # MLmodel is uploaded last, so an interrupted upload is not mistaken for a model.
        files = filter(Path.is_file, root.rglob("*"))
        for file in sorted(files, key=lambda path: path.name == MLFLOW_MODEL_FILE):
            directory = "/".join(file.relative_to(root).parent.parts)
            with _extend_timeout(file.stat().st_size // MIN_UPLOAD_BYTES_PER_SECOND):
                repository.log_artifact(str(file), directory or None)


def _is_same_value(first: float, second: float) -> bool:
    """The last digits of a mean can differ between NumPy builds."""
    return math.isclose(first, second) or (math.isnan(first) and math.isnan(second))


@contextmanager
def _extend_timeout(seconds: int) -> Iterator[None]:
    """A server answers an upload once it has stored the file, and MLflow has a single timeout."""
    timeout = MLFLOW_HTTP_REQUEST_TIMEOUT.get()
    MLFLOW_HTTP_REQUEST_TIMEOUT.set(timeout + seconds)
    try:
        yield
    finally:
        MLFLOW_HTTP_REQUEST_TIMEOUT.set(timeout)


def _check_access(uri: str) -> None:
    """MLflow's client loses the status of a proxy's refusal if that has a JSON body."""
    endpoint = "/api/2.0/mlflow/experiments/search"
    response = http_request(get_default_host_creds(uri), endpoint, "POST", json={"max_results": 1})
    if response.status_code in REJECTION_STATUSES:
        raise HarnessError(describe_rejection(response.status_code))
