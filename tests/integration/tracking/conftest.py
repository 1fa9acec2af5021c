import shutil

import pytest
from matplotlib.figure import Figure
from optional_outputs import save_blank_figure

import harness
from harness.utils.files import build_sqlite_uri


@pytest.fixture(autouse=True)
def blank_figures(function_outputs):
    """Skip the rendering of plots. Fixtures of a wider scope still render theirs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "savefig", save_blank_figure)
        yield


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


@pytest.fixture(scope="session")
def one_trial_once(new_workspace):
    root = new_workspace()
    harness.sweep("toy", arch="counting", trials=1, seeds=1, folds=0, workers=1, workspace=root)
    return root


@pytest.fixture
def one_trial(one_trial_once, tmp_path):
    """A copy of a workspace in which `counting` has one trial, one seed and no folds."""
    return shutil.copytree(one_trial_once, tmp_path / "work space")
