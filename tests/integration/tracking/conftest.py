import shutil

import pytest

from harness.utils.files import build_sqlite_uri


@pytest.fixture
def use_store(monkeypatch):
    """Point MLflow's module-level functions at a workspace or a server, and return the module."""
    import mlflow
    from mlflow.tracking._model_registry import utils as registry_settings
    from mlflow.tracking._tracking_service import utils as tracking_settings

    def set_store_uri(location):
        uri = (
            location
            if isinstance(location, str)
            else build_sqlite_uri(location / "mlflow/mlflow.db")
        )
        # `set_tracking_uri` would also set MLFLOW_TRACKING_URI, which redirects the harness.
        monkeypatch.setattr(tracking_settings, "_tracking_uri", uri)
        monkeypatch.setattr(registry_settings, "_registry_uri", uri)
        return mlflow

    return set_store_uri


@pytest.fixture
def get_named_run(mlflow_runs):
    def get_run(location, name="counting"):
        [run] = [run for run in mlflow_runs(location)[1] if run.info.run_name == name]
        return run

    return get_run


@pytest.fixture
def start_mlflow_server(service, workspace_root, tmp_path):
    """Serve a copy of the workspace's empty database, since creating one takes seconds."""
    database = shutil.copy(workspace_root / "mlflow" / "mlflow.db", tmp_path / "team.db")

    def start_server(port):
        options = ["--host", "127.0.0.1", "--port", port, "--workers", "1"]
        options += ["--backend-store-uri", f"sqlite:///{database}"]
        environment = {
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_MODEL_CATALOG_URI": "",
        }
        service("mlflow", "server", *options, port=port, env=environment)

    return start_server
