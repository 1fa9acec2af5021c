"""A real `mlflow server`, behind a proxy that checks credentials as a team's gateway would."""

import os
import shutil
import threading
import time
from base64 import b64encode
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from safetensors.numpy import load_file, save_file

import harness
from harness.tracking.tracker import Tracker

TOKEN = "s3cret-token"
TEXTS = ["lovely tea", "awful soup", "door rain"]


class GatewayHandler(BaseHTTPRequestHandler):
    """`server.on_upload(path, body)` may delay an upload, or return a status that refuses it."""

    def handle_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding"):  # `requests` sends an empty file as chunks
            assert self.rfile.read(5) == b"0\r\n\r\n"
            del self.headers["Transfer-Encoding"]
        if self.headers.get("Authorization") != self.server.authorization:
            self.send_json(401, b'{"detail": "invalid token"}')
        elif self.command == "PUT" and (status := self.server.on_upload(self.path, body)):
            self.send_json(status, b"{}")
        else:
            with closing(HTTPConnection("127.0.0.1", self.server.mlflow_port)) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                response = connection.getresponse()
                self.send_json(response.status, response.read())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_request

    def send_json(self, status, body):
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def mlflow_port(module_service, new_workspace, free_port):
    port = free_port()
    database = new_workspace() / "mlflow" / "mlflow.db"  # creating one takes seconds
    options = ["--host", "127.0.0.1", "--port", port, "--workers", "1"]
    options += ["--backend-store-uri", f"sqlite:///{database}"]
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    module_service("mlflow", "server", *options, port=port, env=environment)
    return port


@contextmanager
def run_gateway(port, mlflow_port, authorization):
    with ThreadingHTTPServer(("127.0.0.1", port), GatewayHandler) as server:
        server.mlflow_port = mlflow_port
        server.authorization = authorization
        server.on_upload = lambda path, body: None
        server.uri = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def gateway(mlflow_port, monkeypatch, request):
    """Each test logs to an experiment of its own name."""
    with run_gateway(0, mlflow_port, f"Bearer {TOKEN}") as server:
        server.experiment = f"/team/{request.node.name}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
        monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", TOKEN)
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", server.experiment)
        yield server


@pytest.fixture(scope="module")
def small_sweep_once(new_workspace):
    root = new_workspace()
    options = {"trials": 2, "seeds": 1, "folds": 0, "workers": 1}
    harness.sweep("toy", arch=["counting", "majority"], workspace=root, **options)
    return root


@pytest.fixture
def small_sweep(small_sweep_once, tmp_path):
    return shutil.copytree(small_sweep_once, tmp_path / "workspace")


@pytest.fixture
def sync_runs(small_sweep, capsys):
    def sync_and_read_warnings():
        Tracker(harness.Workspace(small_sweep), "toy").sync_runs()
        return capsys.readouterr().err

    return sync_and_read_warnings


def read_model_statuses(client, run):
    models = client.search_logged_models([run.info.experiment_id])
    return sorted((model.tags["system"], str(model.status)) for model in models)


def test_rejected_token_is_named_as_the_cause(gateway, sync_runs, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "s3cret-expired")
    warning = sync_runs()
    assert "rejected the token in MLFLOW_TRACKING_TOKEN with HTTP status 401" in warning
    assert "s3cret" not in warning and gateway.uri not in warning
    monkeypatch.delenv("MLFLOW_TRACKING_TOKEN")
    assert "check MLFLOW_TRACKING_TOKEN" in sync_runs()


def test_large_upload_may_outlast_the_request_timeout(
    gateway, small_sweep, sync_runs, mlflow_runs, use_store, monkeypatch
):
    for path in small_sweep.glob(".harness/tasks/toy/models/*/*/model.safetensors"):
        if "weights" in (arrays := load_file(path)):
            save_file(arrays | {"padding": np.zeros(500_000)}, path)
    delayed_paths = []

    def wait_on_large_upload(path, body):
        if len(body) > 4_000_000:
            delayed_paths.append(path)
            time.sleep(6)

    gateway.on_upload = wait_on_large_upload
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "5")
    assert sync_runs() == ""
    assert len(delayed_paths) == 1

    client, parents, _ = mlflow_runs(gateway.uri, gateway.experiment)
    [run_id] = [run.info.run_id for run in parents if run.info.run_name == "counting"]
    mlflow = use_store(gateway.uri)
    expected = harness.load("toy", "counting", workspace=small_sweep).predict(["lovely tea"])
    for location in (f"runs:/{run_id}/model", client.download_artifacts(run_id, "model")):
        assert_frame_equal(mlflow.pyfunc.load_model(location).predict(["lovely tea"]), expected)


def test_failed_uploads_block_nothing_else_and_are_retried(gateway, sync_runs, mlflow_runs):
    def get_upload_status(path, body):
        return 403 if path.endswith(("counting.py", "confusion_matrix.json")) else None

    gateway.on_upload = get_upload_status
    warning = sync_runs()
    assert "the model of counting" in warning and "rejected the token" in warning
    client, parents, children = mlflow_runs(gateway.uri, gateway.experiment)
    assert {run.info.run_name: run.data.metrics["rank"] for run in parents} == {
        "counting": 1,
        "majority": 2,
    }
    assert ["val_f1" in run.data.metrics for run in children] == [True] * 3
    assert read_model_statuses(client, parents[0]) == [
        ("counting", "PENDING"),
        ("majority", "READY"),
    ]

    gateway.on_upload = lambda path, body: None
    assert sync_runs() == ""
    assert read_model_statuses(client, parents[0]) == [("counting", "READY"), ("majority", "READY")]
    assert all(client.list_artifacts(run.info.run_id) for run in children)


def test_tasks_in_one_named_experiment_do_not_supersede_each_other(
    gateway, small_sweep, sync_runs, sweep, mlflow_runs
):
    sync_runs()
    train = small_sweep / "test.csv"
    harness.add_task("other", train=train, text="text", label="label", workspace=small_sweep)
    sweep("other", trials=1, seeds=1, workspace=small_sweep)
    client, parents, _ = mlflow_runs(gateway.uri, gateway.experiment)
    assert client.get_experiment_by_name("other") is None
    assert {
        (run.data.tags["task"], run.info.run_name, run.data.metrics["rank"]) for run in parents
    } == {
        ("toy", "counting", 1),
        ("toy", "majority", 2),
        ("other", "counting", 1),
    }


def test_workspaces_that_share_an_experiment_keep_their_names_and_recommendations(
    gateway, sweep, new_workspace, mlflow_runs
):
    for root in (new_workspace(), new_workspace()):
        sweep(trials=1, seeds=1, workspace=root)
    runs = mlflow_runs(gateway.uri, gateway.experiment)[1]
    assert [(run.info.run_name, run.data.tags["recommended"]) for run in runs] == [
        ("counting", "true")
    ] * 2


def test_registered_model_is_unchanged_by_a_later_sweep(
    gateway, workspace_root, sweep, use_store, mlflow_runs
):
    def sweep_and_find_run(trial_count):
        sweep(trials=trial_count, seeds=1)
        _, parents, children = mlflow_runs(gateway.uri, gateway.experiment)
        [run_id] = [run.info.run_id for run in parents if run.info.run_name == "counting"]
        assert [run.data.tags["mlflow.parentRunId"] for run in children] == [run_id] * trial_count
        return f"runs:/{run_id}/model", harness.load("toy", workspace=workspace_root).predict(TEXTS)

    mlflow = use_store(gateway.uri)
    uri, registered = sweep_and_find_run(1)
    mlflow.register_model(uri, "reviews")
    uri, expected = sweep_and_find_run(6)
    assert not expected.equals(registered)
    assert_frame_equal(mlflow.pyfunc.load_model(uri).predict(TEXTS), expected)
    assert_frame_equal(mlflow.pyfunc.load_model("models:/reviews/1").predict(TEXTS), registered)


def test_unreachable_server_gets_its_runs_later_and_no_password_leaks(
    cli, workspace_root, mlflow_port, free_port, mlflow_runs
):
    port = free_port()
    credentials = "team:s3cret-word"
    environment = os.environ | {"MLFLOW_TRACKING_URI": f"http://{credentials}@127.0.0.1:{port}"}
    arguments = ["sweep", "--task", "toy", "--arch", "counting", "--trials", 2, "--seeds", 1]
    arguments += ["--folds", 0, "--workers", 1]
    offline = cli(*arguments, cwd=workspace_root, env=environment)
    assert "MLflow is not up to date" in offline.stderr
    assert "counting" in (workspace_root / "leaderboard.md").read_text()

    with run_gateway(port, mlflow_port, f"Basic {b64encode(credentials.encode()).decode()}"):
        online = cli(*arguments, cwd=workspace_root, env=environment)
    client, [parent], children = mlflow_runs(f"http://127.0.0.1:{mlflow_port}")
    assert [run.info.status for run in children] == ["FINISHED"] * 2
    assert client.get_logged_model(parent.outputs.model_outputs[0].model_id).status == "READY"
    assert "s3cret" not in offline.stdout + offline.stderr + online.stdout + online.stderr
    files = filter(Path.is_file, workspace_root.rglob("*"))
    assert not [path for path in files if b"s3cret" in path.read_bytes()]
